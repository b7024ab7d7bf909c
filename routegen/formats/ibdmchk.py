"""The five files that ibdmchk checks a subnet from, in the form of OpenSM's dumps."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from routegen.fabric import Address, Fabric, Kind, Port
from routegen.formats.lfts import entry_blocks
from routegen.formats.opensm_conf import lane_of_level
from routegen.progress import steps
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID

_SPEEDS = {"SDR": "2.5", "DDR": "5"}  # ibdmchk knows none above QDR's 10, and uses them for nothing


def render(routing: Routing) -> dict[str, Iterator[bytes]]:
    """Each file's name and content."""
    if routing.fabric.lmc:
        routing = _renumbered(routing)
    return {
        "opensm-subnet.lst": _subnet(routing.fabric),
        "opensm.fdbs": _unicast(routing),
        "opensm.mcfdbs": _multicast(routing),
        "opensm.psl": _path_levels(routing),
        "opensm.slvl": _level_lanes(routing),
    }


def _renumbered(routing: Routing) -> Routing:
    """`ibdmchk -l` wants every port, switches too, to have a full range of LIDs that starts one above a multiple."""
    fabric, ends, size = routing.fabric, routing.fabric.endpoints, 1 << routing.fabric.lmc
    if len(ends.ports) * size > MAX_LID:
        raise InputError(f"ibdmchk gives each switch {size} LIDs too, and this fabric would then need too many")
    addresses = {
        port: Address(fabric.addresses[port].guid, 1 + at * size, fabric.lmc) for at, port in enumerate(ends.ports)
    }
    former = ends.lid[:, None] + np.arange(size) % ends.lid_count[:, None]
    return replace(routing, fabric=replace(fabric, addresses=addresses), ports=routing.ports[np.r_[0, former.ravel()]])


def _subnet(fabric: Fabric) -> Iterator[bytes]:
    def end(port: Port) -> str:
        node = fabric.nodes[port.node]
        address = fabric.addresses[Port(node.guid, 0) if node.kind is Kind.SWITCH else port]
        # The GUID stands in for the description, as ibdmchk merges nodes that share one.
        return (
            f"{{ {'SW' if node.kind is Kind.SWITCH else 'CA'} Ports:{node.ports:02X} SystemGUID:{node.guid:016x} "
            f"NodeGUID:{node.guid:016x} PortGUID:{address.guid:016x} VenID:000000 DevID:0000 Rev:00000000 "
            f"{{{node.guid:016x}}} LID:{address.lid:04X} PN:{port.number:02X} }}"
        )

    for port, (far, link) in sorted(fabric.far_end.items()):
        yield f"{end(port)} {end(far)} PHY={link.width}x LOG=ACT SPD={_SPEEDS.get(link.speed, '10')}\n".encode()


def _unicast(routing: Routing) -> Iterator[bytes]:
    blocks = entry_blocks(routing, lambda lid: b"0x%04X : PPP  : HOPS UNKNOWN\n" % lid)
    for node, block in zip(routing.fabric.switches, blocks, strict=True):
        yield f"dump_ucast_routes: Switch {node.guid:#018x}\nLID    : Port : Hops : Optimal\n".encode()
        yield block


def _multicast(routing: Routing) -> Iterator[bytes]:
    """One group that every host has joined, on the branches of the tree that lead to one."""
    fabric, graph, ends = routing.fabric, routing.graph, routing.fabric.endpoints
    if routing.multicast is None:
        return
    tree, members = routing.multicast.copy(), fabric.hosts_by_switch
    while (twigs := tree & (np.bincount(graph.src[tree], minlength=graph.switches) + members == 1)[graph.src]).any():
        tree &= ~(twigs | twigs[graph.reverse])
    ports: list[list[int]] = [[] for _ in fabric.switches]
    switches, exits = (
        np.r_[graph.src[tree], ends.switch[fabric.hosts]],
        np.r_[graph.port[tree], ends.exit[fabric.hosts]],
    )
    for switch, port in sorted(zip(switches.tolist(), exits.tolist(), strict=True)):
        ports[switch].append(port)
    for node, own in zip(fabric.switches, ports, strict=True):
        if own:
            listed = "".join(f" 0x{port:03X} " for port in own)
            yield f"\nSwitch {node.guid:#018x}\nLID    : Out Port(s)\n0xC000 :{listed}\n".encode()


def _path_levels(routing: Routing) -> Iterator[bytes]:
    """ibdmchk takes SL 0 for a node without lines, so on one lane there are none."""
    fabric, (source, target, table) = routing.fabric, routing.levels_in_force
    lids = np.flatnonzero(fabric.lid_owner >= 0)
    text = np.frombuffer(b"@ %d 0\n" * len(lids) % tuple(lids.tolist()), np.uint8).copy()
    digits, senders = np.flatnonzero(text == ord("\n")) - 1, fabric.endpoints.ports if routing.lanes > 1 else ()
    for endpoint, port in enumerate(steps("Writing service levels", senders)):
        text[digits] = ord("0") + table[source[endpoint], target[fabric.lid_owner[lids]]]
        yield text.tobytes().replace(b"@", b"0x%016x" % port.node)


def _level_lanes(routing: Routing) -> Iterator[bytes]:
    lanes = lane_of_level(routing.lanes)
    packed = " ".join(f"0x{even:x}{odd:x}" for even, odd in zip(lanes[::2], lanes[1::2], strict=True))
    for node in routing.fabric.switches:
        ports = [0, *(number for number in range(node.ports + 1) if Port(node.guid, number) in routing.fabric.far_end)]
        yield "".join(f"{node.guid:#018x} {into} {out} {packed}\n" for into in ports for out in ports).encode()
