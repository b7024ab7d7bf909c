"""One packet's way through the tables."""

import re
from typing import Any, NamedTuple

from routegen.fabric import Fabric, Port
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_HOPS, NO_ROUTE


class Path(NamedTuple):
    exits: list[Port]  # the switch ports that the packet leaves by
    fault: str  # why it does not arrive, or nothing


def follow(routing: Routing, switch: int, lid: int) -> Path:
    """From the switch with this index to a LID that is in use."""
    fabric = routing.fabric
    goal, guid = fabric.endpoints.ports[fabric.lid_owner[lid]], fabric.switches[switch].guid
    exits: list[Port] = []
    while True:
        port = Port(guid, int(routing.ports[lid, fabric.switch_index[guid]]))
        if port.number == NO_ROUTE:
            return Path(exits, f"{fabric.label(guid)} has no entry for it")
        if port in exits:
            return Path(exits, f"it goes round a forwarding loop through {fabric.port_label(port)}")
        far = fabric.far_end[port][0] if port in fabric.far_end else port
        exits += [port] * (port.number > 0)
        if far == goal:
            hops = len(exits) - (port.number > 0)
            return Path(exits, f"it takes {hops} hops, and {MAX_HOPS} is the limit" if hops > MAX_HOPS else "")
        if far == port and port.number:
            return Path(exits, f"it is sent to {fabric.port_label(port)}, which has no cable")
        if far == port or far.node not in fabric.switch_index:
            return Path(exits, f"it ends at {fabric.port_label(far)}")
        guid = far.node


def trace(routing: Routing, source: str, destination: str) -> dict[str, Any]:
    """Follow the tables from one port to another, as a packet would.

    Parameters
    ----------
    routing : Routing
        The tables, safe or not.
    source, destination : str
        Each a node name, a host name, a GUID or a LID.

    Returns
    -------
    dict
        What `routegen trace --json` prints: `source`, `destination`, `lid`, `sl`, the cables as `hops`, `delivered`,
        and the `fault` if it is not.

    Raises
    ------
    InputError
        If a name stands for no port, or for several.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("mesh:3"))
    >>> path = routegen.trace(routing, "host00000", "host00002")
    >>> path["delivered"], len(path["hops"])
    (True, 4)
    """
    fabric, ends = routing.fabric, routing.fabric.endpoints
    (sender, _), (receiver, lid) = _address(fabric, source), _address(fabric, destination)
    exits, fault = follow(routing, ends.switch[sender], lid) if sender != receiver else Path([], "")
    first = [ends.ports[sender]] * (sender != receiver)
    hops = [(port, *fabric.far_end[port]) for port in (*first, *exits) if port in fabric.far_end]
    return {
        "source": fabric.port_label(ends.ports[sender]),
        "destination": fabric.port_label(ends.ports[receiver]),
        "lid": lid,
        "sl": routing.levels_in_force.between(sender, receiver),
        "hops": [
            {"leaves": fabric.port_label(a), "enters": fabric.port_label(b), "rate": str(link)} for a, b, link in hops
        ],
        "delivered": not fault,
        "fault": fault,
    }


def _address(fabric: Fabric, text: str) -> tuple[int, int]:
    """An endpoint and one of its LIDs."""
    found = fabric.find(text)
    if len(found) > 1:
        choices = ", ".join(
            f"{fabric.port_label(fabric.endpoints.ports[each])} with LID {fabric.endpoints.lid[each]}"
            for each in found[:4]
        )
        raise InputError(f"{text!r} stands for {len(found)} ports, such as {choices}. Give a LID or a port GUID")
    if found:
        return found[0], int(fabric.endpoints.lid[found[0]])
    number = re.fullmatch(r"\s*(?:0x([0-9a-f]{1,4})|([0-9]{1,5}))\s*", text, re.IGNORECASE)
    lid = 0 if not number else int(number[1], 16) if number[1] else int(number[2])
    if lid >= len(fabric.lid_owner) or fabric.lid_owner[lid] < 0:
        raise InputError(f"no port has the name, GUID or LID {text!r}")
    return int(fabric.lid_owner[lid]), lid
