"""Checks for fabrics with SL2VL maps, which may move a packet to another virtual lane (VL) at any switch.

A hop is a way through a switch: [switch, in port, out port], with port 0 for the switch itself.
"""

from collections.abc import Iterator

import networkx as nx
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from routegen.analysis.multicast import multicast_level
from routegen.analysis.verdict import Finding
from routegen.analysis.walk import Counted, Masks, walk_tables
from routegen.cdg.graph import turn_ends
from routegen.fabric import Port
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools, Bytes, ints
from routegen.runtime.limits import SERVICE_LEVELS

_DATA_VLS = 15  # VL 15 is for subnet management, and drops data
_BIT = (1 << np.arange(SERVICE_LEVELS)).astype(np.uint16)


def _first_hops(routing: Routing, ports: int, counted: Counted) -> Masks:
    """By hop, a bit for each SL on which the counted traffic starts with it."""
    fabric, (source, target, table) = routing.fabric, routing.levels_in_force
    ends, switches = fabric.endpoints, len(fabric.switches)
    every_lid = np.flatnonzero(fabric.lid_owner >= 0)
    from_switch = (
        every_lid if Counted.BETWEEN_SWITCHES in counted else every_lid[ends.exit[fabric.lid_owner[every_lid]] > 0]
    )
    hops = np.zeros((switches, ports, routing.graph.at.shape[1]), np.uint16)
    alike: dict[tuple[int, int, int, bool], int] = {}  # senders that differ only in their port, and the first one's
    for sender, (switch, port) in enumerate(zip(ends.switch.tolist(), ends.exit.tolist(), strict=True)):
        first = alike.setdefault((switch, source[sender], target[sender], port == 0), port)
        if first == port:
            lids = every_lid if port else from_switch
            receivers = fabric.lid_owner[lids]
            levels = _BIT[table[source[sender], target[receivers]]]
            if Counted.REPLIES in counted:
                levels |= _BIT[table[source[receivers], target[sender]]]
            np.bitwise_or.at(hops[switch, port], routing.ports[lids, switch], levels)
        hops[switch, port] = hops[switch, first]
    hops[:, np.arange(ports), np.arange(ports)] = 0  # nothing sends to itself through a switch
    return hops[:, :, :ports]


def _multicast_hops(routing: Routing, ports: int) -> Bools:
    """By hop, whether a group may take it. Any host counts as a member of the groups that pass its switch."""
    fabric, graph, (held, wanted) = routing.fabric, routing.graph, turn_ends(routing.graph, routing.multicast_turns)
    in_group, to_host = np.zeros((2, graph.switches, ports), np.bool_)
    for tree in routing.groups or () if routing.multicast is None else [routing.multicast]:
        in_group[graph.src[tree], graph.port[tree]] = True
    to_host[fabric.endpoints.switch[fabric.hosts], fabric.endpoints.exit[fabric.hosts]] = True
    hops = in_group[:, :, None] & to_host[:, None, :] | to_host[:, :, None] & in_group[:, None, :]
    hops[graph.dst[held], graph.port[graph.reverse[held]], graph.port[wanted]] = True
    return np.asarray(hops)


def _hops_in_use(routing: Routing, ports: int, counted: Counted) -> Bools:
    """[switch, in port, out port, SL] -> whether traffic leaves a switch this way by a cable."""
    graph = routing.graph
    walked = walk_tables(routing, counted, last_hops := np.zeros((graph.channels, ports), np.uint16))
    hops, entry = _first_hops(routing, ports, counted), graph.port[graph.reverse]
    held, wanted = turn_ends(graph, turns := ints(np.flatnonzero(walked.turn_levels)))
    hops[graph.dst[held], entry[held], graph.port[wanted]] = walked.turn_levels[turns]
    hops[graph.dst, entry] |= last_hops
    hops[_multicast_hops(routing, ports)] |= _BIT[multicast_level(routing)]
    hops[:, :, 0] = 0
    return np.asarray(hops[..., None] & _BIT > 0)


def mapped_lanes(routing: Routing, sl2vl: Bytes) -> int:
    """How many data VLs carry traffic."""
    vls = sl2vl[_hops_in_use(routing, sl2vl.shape[1], Counted.NOTHING_ELSE)]
    return len(np.unique(vls[vls < _DATA_VLS]))


def dropped_by_maps(routing: Routing, sl2vl: Bytes) -> Iterator[Finding]:
    """A finding if a map puts traffic on VL 15, or on a VL that the cable does not run."""
    fabric, running = routing.fabric, np.full(sl2vl.shape[:2], _DATA_VLS)
    for port, (_, link) in fabric.far_end.items():
        if link.lanes and port.node in fabric.switch_index:
            running[fabric.switch_index[port.node], port.number] = link.lanes
    if not (drops := sl2vl >= running[:, None, :, None]).any():
        return
    for counted in (Counted.REPLIES, Counted.REPLIES | Counted.BETWEEN_SWITCHES):
        if (dropped := drops & _hops_in_use(routing, sl2vl.shape[1], counted)).any():
            switch, into, out, level = map(int, np.unravel_index(dropped.argmax(), dropped.shape))
            vl, leaves = sl2vl[switch, into, out, level], Port(fabric.switches[switch].guid, out)
            yield Finding(
                "lanes",
                f"The SL2VL maps drop traffic on {dropped.any(axis=3).sum():,} ways through switches. For one, SL "
                f"{level} from port {into} to {fabric.port_label(leaves)} is mapped to VL {vl}, which "
                + ("carries no data" if vl == _DATA_VLS else "that port does not run"),
                lesser=Counted.BETWEEN_SWITCHES in counted,
            )
            return


def mapped_cycle(routing: Routing, sl2vl: Bytes, turn_levels: Masks) -> list[tuple[int, int, int]]:
    """A cycle as (channel, VL, an SL that goes on from there to the next), or nothing.

    A packet's VL on a channel depends on the port it came in by. Any port counts that a turn of its SL comes from,
    and any end port. That may join parts of different paths, so it errs on the side of finding a loop.
    """
    graph, ends, size = routing.graph, routing.fabric.endpoints, routing.graph.channels * SERVICE_LEVELS
    starts = np.zeros(sl2vl.shape[:2], np.bool_)
    starts[ends.switch, ends.exit] = True
    starting, start_port = np.nonzero(starts[graph.src])
    edges = []
    for level in range(SERVICE_LEVELS):
        held, wanted = turn_ends(graph, ints(np.flatnonzero(turn_levels >> level & 1)))
        lane = sl2vl[graph.src[wanted], graph.port[graph.reverse[held]], graph.port[wanted], level]
        runs_on = np.zeros((graph.channels, SERVICE_LEVELS), np.bool_)
        runs_on[wanted, lane] = True
        runs_on[starting, sl2vl[graph.src[starting], start_port, graph.port[starting], level]] = True
        turn, held_lane = np.nonzero(runs_on[held])
        pairs = held[turn] * SERVICE_LEVELS + held_lane, wanted[turn] * SERVICE_LEVELS + lane[turn]
        edges.append(np.c_[*pairs, np.full(len(turn), level)])
    one, other, levels = np.vstack(edges).T
    dependencies = coo_array((np.ones(len(one)), (one, other)), (size, size))
    component = connected_components(dependencies, connection="strong")[1]
    on_cycle = np.flatnonzero(component[one] == component[other])
    if not len(on_cycle):
        return []
    inside: nx.DiGraph[int] = nx.DiGraph()
    inside.add_edges_from((int(one[at]), int(other[at]), {"level": int(levels[at])}) for at in on_cycle.tolist())
    path = nx.shortest_path(inside, int(other[on_cycle[0]]), int(one[on_cycle[0]]))
    steps = zip(path, [*path[1:], path[0]], strict=True)
    return [(*divmod(here, SERVICE_LEVELS), inside.edges[here, there]["level"]) for here, there in steps]
