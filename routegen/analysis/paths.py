"""One packet's way through the tables."""

from typing import NamedTuple

from routegen.fabric import Port
from routegen.limits import MAX_HOPS, NO_ROUTE
from routegen.routing import Routing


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
