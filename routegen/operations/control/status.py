"""`status`: the state of `serve` or `watch`, for the people on call."""

from dataclasses import asdict
from typing import Any

from routegen.formats.files import Source, writing
from routegen.operations.control import files
from routegen.operations.control.files import Snapshot
from routegen.runtime.errors import InputError


def status(folder: Source) -> dict[str, Any]:
    """Tell how the fabric under `serve` or `watch` is doing.

    Parameters
    ----------
    folder : path
        The folder that the controller was started on. It need not be running.

    Returns
    -------
    dict
        What ``routegen status --json`` prints. ``attention`` lists what someone should look at, and is empty if all is
        well. ``safe`` is the verdict on the tables in force, or None if the controller cannot vouch for them.

    Raises
    ------
    InputError
        If no controller has ever run on the folder, or its state is damaged.

    Examples
    --------
    >>> events = routegen.serve("state")
    >>> next(events).reason
    'Waiting for OpenSM'
    >>> routegen.status("state")["attention"]
    ['OpenSM is not running, or has not loaded the plugin']
    >>> events.close()
    """
    path = files.control_folder(folder) / files.STATUS
    if not path.exists():
        raise InputError("neither `routegen serve` nor `routegen watch` has run on this folder", str(folder))
    with writing(folder):
        return status_of(files.read_stored(path, Snapshot), running=files.is_running(folder))


def status_of(snapshot: Snapshot, *, running: bool) -> dict[str, Any]:
    """What is no longer running can vouch for nothing."""
    down = {kind: snapshot.down.get(kind, []) for kind in ("switches", "cables", "hosts")}
    attention = [f"`routegen {snapshot.mode}` is not running"] * (not running)
    if running and snapshot.opensm is False:
        attention.append("OpenSM is not running" + ", or has not loaded the plugin" * (snapshot.mode == "serve"))
    attention += snapshot.troubles.values()
    attention += [f"Switch {part} is down" for part in down["switches"]]
    attention += [f"Cable {part} is down" for part in down["cables"]]
    attention += [f"Cable {part} keeps dropping, and is held back" for part in snapshot.held]
    attention += [f"{each.order.label} is not drained: {each.reason}" for each in snapshot.drains if each.reason]
    return {
        "mode": snapshot.mode,
        "running": running,
        "opensm": snapshot.opensm if running else None,
        "safe": snapshot.safe if running else None,
        "settled": snapshot.settled and running,
        "attention": attention,
        "switches": snapshot.switches,
        "hosts": snapshot.hosts,
        "down": down,
        "held": snapshot.held,
        "drained": [{"part": each.order.label, "state": each.state} for each in snapshot.drains],
        "load_over_usual": snapshot.load_over_usual,
        "last_audit": snapshot.last_audit,
        "event_counts": snapshot.counts,
        "events": [asdict(event) for event in snapshot.events],
    }
