"""`save`: the tables in force under `serve`, as an ordinary bundle."""

import time

from routegen.bundle.manifest import Report
from routegen.bundle.write import write_bundle
from routegen.formats.files import Source
from routegen.operations.control.memory import stored_states
from routegen.operations.control.status import status
from routegen.runtime.errors import InputError

_POLL = 0.1  # seconds


def save_bundle(folder: Source, output: Source, *, wait: float = 600.0) -> Report:
    """Write the tables that a controller has put in force as a bundle, for `verify`, `report` or `deploy`.

    Parameters
    ----------
    folder : path
        The folder of `serve`. If that is not running, its last final tables are written.
    output : path
        The bundle.
    wait : float
        The most seconds to wait while better tables are on their way.

    Returns
    -------
    dict
        The content of the bundle's report.json.

    Raises
    ------
    InputError
        If the controller has no final tables.
    OutputError
        If the bundle cannot be written.

    Examples
    --------
    >>> events = routegen.serve("state")
    >>> _ = next(events), events.close()
    >>> routegen.save_bundle("state", "now.routes")
    Traceback (most recent call last):
    routegen.runtime.errors.InputError: state: the controller has not routed a fabric yet
    """
    deadline = time.monotonic() + wait
    while (found := status(folder))["safe"] and not found["settled"]:
        if time.monotonic() > deadline:
            raise InputError("the controller is still changing the tables", str(folder))
        time.sleep(_POLL)
    return write_bundle(stored_states(folder)[-1].routing, output)
