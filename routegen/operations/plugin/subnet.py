"""The fabric in the plugin's request."""

from dataclasses import replace
from functools import cache

import numpy as np

from routegen.fabric import Address, Cable, Fabric, Kind, Link, Node, Port
from routegen.fabric.lids import assign_lids
from routegen.fabric.links import WIDTH_BY_CODE
from routegen.operations.control.usable import without_unaddressed
from routegen.operations.plugin.protocol import LINK, ROUTER, SWITCH, Request
from routegen.runtime.arrays import Records
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LMC, MAX_PORTS
from routegen.runtime.text import printable

# The codes of PortInfo: LinkSpeedActive and LinkSpeedExtActive.
_SPEED = {1: "SDR", 2: "DDR", 4: "QDR"}
_EXTENDED_SPEED = {1: "FDR", 2: "EDR", 4: "HDR", 8: "NDR"}
_KIND = {SWITCH: Kind.SWITCH, ROUTER: Kind.ROUTER}


class SubnetReader:
    """It keeps the last fabric, so that one which differs only in its cables between switches is quick to make."""

    def __init__(self) -> None:
        self._fabric: Fabric | None = None
        self._ends, self._links = b"", np.zeros(0, LINK)

    def read(self, request: Request) -> Fabric:
        """Raises `InputError` unless the request is one connected subnet. Ports with no usable LID are left out."""
        ends = request.ends.copy()
        ends["uplink"] = 0
        old, self._fabric = self._fabric, None
        fabric = _with_other_trunks(old, self._links, request.links) if old and ends.tobytes() == self._ends else None
        self._fabric = fabric or _fabric(request)
        self._ends, self._links = ends.tobytes(), request.links
        return self._fabric


@cache
def _link(width: int, speed: int, extended_speed: int, fdr10: int) -> Link:
    """A rate only weighs in the balance, so a code that OpenSM could not read does not hold up the routing."""
    name = _EXTENDED_SPEED.get(extended_speed) or ("FDR10" if fdr10 & 1 else _SPEED.get(speed, "SDR"))
    return Link(WIDTH_BY_CODE.get(width, 4), name)


def _cables(links: Records, switches: set[int]) -> list[Cable]:
    """A cable between switches is listed from both ends, and counts only if they agree."""
    found = {
        Port(node, port): (Port(peer, peer_port), _link(*rate))
        for node, peer, port, peer_port, *rate, _ in links.tolist()
    }
    return [
        Cable(min(near, far), max(near, far), link)
        for near, (far, link) in found.items()
        if far.node not in switches or (near < far and found.get(far, (None,))[0] == near)
    ]


def _with_other_trunks(fabric: Fabric, old: Records, new: Records) -> Fabric | None:
    """Nothing if the links differ by more than lost cables between switches."""
    if len(old) == len(new):
        return fabric if old.tobytes() == new.tobytes() else None
    keys = [links["node"] * np.uint64(257) + links["port"] for links in (old, new)]
    stays = np.isin(*keys)
    switches = set(fabric.switch_index)
    if old[stays].tobytes() != new.tobytes() or not switches.issuperset(old["peer"][~stays].tolist()):
        return None
    lost = _cables(old[~stays], switches)
    return fabric.with_trunks(lost) if 2 * len(lost) == len(old) - len(new) else None


def _fabric(request: Request) -> Fabric:
    nodes, addresses = {}, {}
    for guid, node, lid, lft_size, kind, ports, port, lmc, _, _, name in request.ends.tolist():
        if not (
            guid and 1 <= ports <= MAX_PORTS and port <= ports and lmc <= MAX_LMC and (kind == SWITCH) == (not port)
        ):
            raise InputError(f"OpenSM describes port {guid:#018x} in a way that is not possible")
        text = printable(name.partition(b"\0")[0].decode(errors="backslashreplace"))
        nodes[node] = Node(node, _KIND.get(kind, Kind.ADAPTER), text, ports, lft_size)
        addresses[Port(node, port)] = Address(guid, lid, lmc if port else 0)
    switches = {guid for guid, node in nodes.items() if node.kind is Kind.SWITCH and Port(guid, 0) in addresses}

    def exists(port: Port) -> bool:
        return 0 < port.number <= nodes[port.node].ports if port.node in switches else port in addresses

    cables = sorted(cable for cable in _cables(request.links, switches) if exists(cable.a) and exists(cable.b))
    plugs = {port for cable in cables for port in cable[:2]}
    if len(plugs) < 2 * len(cables) or any(nodes[guid].kind is Kind.SWITCH for guid in nodes.keys() - switches):
        raise InputError("OpenSM describes a port twice, in ways that disagree")
    addresses = {port: address for port, address in addresses.items() if port.node in switches or port in plugs}
    fabric = Fabric({port.node: nodes[port.node] for port in addresses}, tuple(cables), addresses)
    fabric = without_unaddressed(fabric)
    replace(fabric, source="the subnet that OpenSM found").require_routable()
    return assign_lids(fabric)
