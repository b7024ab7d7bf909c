"""`drain` and `undrain`: emptying a cable or a switch before planned work, and taking it back."""

import fcntl
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from routegen.fabric import Fabric, Port
from routegen.formats.files import Source, writing
from routegen.operations.control import files
from routegen.operations.control.files import DrainOrder, Drains, Snapshot
from routegen.operations.control.memory import stored_states
from routegen.operations.control.status import status
from routegen.runtime.errors import InputError, RoutingError
from routegen.workflows.whatif import named_failure

_POLL = 0.1  # seconds


def drain(
    folder: Source,
    cables: Sequence[str] = (),
    switches: Sequence[str] = (),
    *,
    force: bool = False,
    wait: float = 600.0,
) -> dict[str, Any]:
    """Have `serve` or `watch` move all routes off some cables or switches, with no pair of ports ever lost.

    The drain stays in force, through restarts and while the part is off, until `undrain`. A drained switch keeps one
    cable for its own LID and its hosts, and no route passes through it.

    Parameters
    ----------
    folder : path
        The folder of the running controller.
    cables : sequence of str
        Each cable between switches by either of its ends, as ``NODE:PORT``. A node is given by name or GUID.
    switches : sequence of str
        Each switch by name or GUID.
    force : bool
        Go on even if some routes must be withdrawn for a moment.
    wait : float
        The most seconds to wait until the switches hold the new tables.

    Returns
    -------
    dict
        The `status` afterwards.

    Raises
    ------
    InputError
        If no controller runs, or a name fits no part.
    RoutingError
        If the parts cannot be emptied without loss, or not in time. They are then taken back.

    Examples
    --------
    >>> routegen.drain("nowhere", switches=["spine-1"])
    Traceback (most recent call last):
    routegen.runtime.errors.InputError: nowhere: neither `routegen serve` nor `routegen watch` has run on this folder
    """
    if not status(folder)["running"]:
        raise InputError("its controller is not running, so nothing would move the routes", str(folder))
    wanted = _orders(folder, cables, switches, force=force)
    with _editing(folder) as drains:
        new = [order for order in wanted if order not in drains.orders]
        replaced = [order for order in drains.orders if _part(order) in map(_part, new)]
        drains.orders = [*(order for order in drains.orders if order not in replaced), *new]
    deadline, fault = time.monotonic() + wait, ""
    while not fault:
        states = [each for each in _snapshot(folder).drains if each.order in wanted]
        if sum(each.state in ("drained", "down") for each in states) == len(wanted):
            return status(folder)
        fault = next((f"{each.order.label} cannot be drained: {each.reason}" for each in states if each.reason), "")
        if time.monotonic() > deadline or not files.is_running(folder):
            fault = fault or "the controller has not moved the routes. See `routegen status`"
        time.sleep(_POLL)
    with _editing(folder) as drains:
        drains.orders = [*(order for order in drains.orders if order not in new), *replaced]
    raise RoutingError(fault)


def undrain(
    folder: Source, cables: Sequence[str] = (), switches: Sequence[str] = (), *, wait: float = 600.0
) -> dict[str, Any]:
    """Let `serve` or `watch` use drained cables or switches again.

    Parameters
    ----------
    folder : path
        The folder of the controller. If that is not running, it takes the parts back when it starts.
    cables, switches : sequence of str
        As for `drain`. With neither, all drained parts are taken back.
    wait : float
        The most seconds to wait until the switches hold the new tables.

    Returns
    -------
    dict
        The `status` afterwards.

    Raises
    ------
    InputError
        If a name fits no part that is drained.

    Examples
    --------
    >>> events = routegen.serve("state")
    >>> _ = next(events), events.close()
    >>> routegen.undrain("state")["drained"]
    []
    """
    status(folder)
    named = _orders(folder, cables, switches) if cables or switches else None
    with _editing(folder) as drains:
        for order in named or ():
            if _part(order) not in map(_part, drains.orders):
                raise InputError(f"{order.label} is not drained")
        ended = [order for order in drains.orders if named is None or _part(order) in map(_part, named)]
        drains.orders = [order for order in drains.orders if order not in ended]
    deadline = time.monotonic() + wait
    while ended and files.is_running(folder) and time.monotonic() < deadline:
        snapshot = _snapshot(folder)
        if not any(each.order in ended for each in snapshot.drains) and (snapshot.settled or not snapshot.safe):
            break
        time.sleep(_POLL)
    return status(folder)


def _part(order: DrainOrder) -> Port:
    return Port(order.node, order.port)


def _snapshot(folder: Source) -> Snapshot:
    return files.read_stored(files.control_folder(folder) / files.STATUS, Snapshot)


@contextmanager
def _editing(folder: Source) -> Iterator[Drains]:
    path = files.control_folder(folder) / files.DRAINS
    with writing(path), path.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield (drains := files.read_stored(path, Drains))
        files.write_stored(path, drains)


def _orders(folder: Source, cables: Sequence[str], switches: Sequence[str], *, force: bool = False) -> list[DrainOrder]:
    """Names are looked up in the fabric as it is, and then in the whole one, which has the parts that are off."""
    if not (cables or switches):
        raise InputError("name a cable with --cable NODE:PORT, or a switch with --switch NODE")
    fabrics = [state.routing.fabric for state in reversed(stored_states(folder))]

    def looked_up(among: list[Fabric], cable: list[str], switch: list[str]) -> DrainOrder:
        fabric = among[0]
        try:
            found = named_failure(fabric, cable, switch)
        except InputError:
            if len(among) == 1:
                raise
            return looked_up(among[1:], cable, switch)
        if found.switches:
            return DrainOrder(f"Switch {fabric.label(found.switches[0])}", found.switches[0], 0, force)
        a, b, _ = found.cables[0]
        label = f"Cable {fabric.port_label(a)} - {fabric.port_label(b)}"
        if not {a.node, b.node} <= fabric.switch_index.keys():
            raise InputError(f"{label} is the only way to its host port. Drain that node in the scheduler")
        return DrainOrder(label, *a, force)

    orders = [looked_up(fabrics, [each], []) for each in cables] + [looked_up(fabrics, [], [each]) for each in switches]
    return list(dict.fromkeys(orders))
