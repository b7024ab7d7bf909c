"""Follow the linear forwarding tables (LFTs) as a packet would, with none of the engines' code."""

from collections.abc import Sequence
from enum import Flag, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from routegen.cdg import Graph
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools, Bytes, Ints, ints
from routegen.runtime.compiled import helper, kernel, unsigned
from routegen.runtime.limits import MAX_HOPS, SERVICE_LEVELS
from routegen.runtime.threads import shards, slices, spread

Masks = NDArray[np.uint16]  # a bit per service level (SL)

_UNKNOWN, _LOST = -1, -2


class Counted(Flag):
    """Traffic to count besides that which starts or ends at an end port."""

    NOTHING_ELSE = 0
    REPLIES = auto()  # on the requester's SL
    BETWEEN_SWITCHES = auto()
    NO_SWITCHES = auto()  # not even that, unless it runs between two end ports


class Walked(NamedTuple):
    turn_levels: Masks  # by turn, the SLs of the traffic that takes it
    failures: Ints  # by LID: the switches from which it is lost, or too far
    culprit: Ints  # by LID: one of them; if there is a choice, one with hosts, or else with end ports


class _Tables(NamedTuple):
    ports: Bytes  # [LID, switch]: the output port
    owner: Ints  # by LID, its endpoint or -1
    switch: Ints  # by endpoint
    exit: Ints  # by endpoint, the port of its switch
    witness_rank: Ints  # by switch: 0 alone, 1 with end ports, 2 with hosts
    from_ends: Masks  # [kind of destination, switch]: the SLs on which the switch's end ports send to it
    from_switch: Masks  # likewise for the switch itself
    kind: Ints  # by endpoint
    between_switches: bool
    no_switches: bool


class _Scratch(NamedTuple):
    """Room for one LID at a time."""

    out: Ints  # by switch, the channel that it forwards to, or -1
    onward: Ints  # by switch, the next switch, if it has a channel
    hops: Ints  # by switch, to the LID's switch
    trail: Ints  # the switches of the path that is being followed; later, by switch, its turn
    finished: Ints  # the switches whose packets arrive, each after its next hop
    lanes: Masks  # by switch, the SLs of the traffic that passes it


def _make_scratch(switches: int) -> _Scratch:
    out, onward, hops, trail, finished = np.empty((5, switches), np.int32)
    return _Scratch(out, onward, hops, trail, finished, np.empty(switches, np.uint16))


def sending_lanes(routing: Routing, counted: Counted) -> tuple[Masks, Masks, Ints]:
    """`from_ends`, `from_switch` and `kind` of `_Tables`: where traffic starts, and on which SLs.

    Endpoints are of one kind if they have the same SLs to and from all others.
    """
    ends, switches = routing.fabric.endpoints, len(routing.fabric.switches)
    source, target, table = routing.levels_in_force
    groups, kind = np.unique(source.astype(np.int64) * table.shape[1] + target, return_inverse=True)
    source, target = np.divmod(groups, table.shape[1])
    bit = (1 << np.arange(SERVICE_LEVELS)).astype(np.uint16)

    def lanes_from(senders: slice) -> Masks:
        lanes = np.zeros((switches, len(groups)), np.uint16)
        for switch, sender in set(zip(ends.switch[senders].tolist(), kind[senders].tolist(), strict=True)):
            lanes[switch] |= bit[table[source[sender], target]]
            if Counted.REPLIES in counted:
                lanes[switch] |= bit[table[source, target[sender]]]
        return np.ascontiguousarray(lanes.T)

    return lanes_from(slice(switches, None)), lanes_from(slice(switches)), ints(kind)


def _tables(routing: Routing, counted: Counted) -> _Tables:
    ends, switches = routing.fabric.endpoints, len(routing.fabric.switches)
    witness_rank, lanes = np.zeros(switches, np.int32), sending_lanes(routing, counted)
    witness_rank[ends.switch[switches:]] = 1
    witness_rank[ends.switch[routing.fabric.hosts]] = 2
    flags = Counted.BETWEEN_SWITCHES in counted, Counted.NO_SWITCHES in counted
    return _Tables(routing.ports, routing.fabric.lid_owner, ends.switch, ends.exit, witness_rank, *lanes, *flags)


def walk_tables(routing: Routing, counted: Counted, last_hops: Masks | None = None) -> Walked:
    """Send the counted traffic from every switch to every LID.

    If given, `last_hops[channel, port]` gains the SLs of the traffic that the next switch delivers by that port.
    """
    graph, tables = routing.graph, _tables(routing, counted)
    failures, culprit = np.zeros((2, len(tables.owner)), np.int32)
    last_hops = np.zeros((graph.channels, 0), np.uint16) if last_hops is None else last_hops

    def walk(parts: Sequence[slice]) -> tuple[Masks, Masks]:
        found, delivered = Walked(np.zeros(graph.turns, np.uint16), failures, culprit), np.zeros_like(last_hops)
        scratch = _make_scratch(graph.switches)
        for part in parts:
            _walk(graph, tables, part.start, part.stop, scratch, found, delivered)
        return found.turn_levels, delivered

    turn_levels, delivered = zip(*spread(walk, shards(slices(len(tables.owner), graph.switches, 3e5))), strict=True)
    last_hops |= np.bitwise_or.reduce(delivered)
    return Walked(np.bitwise_or.reduce(turn_levels), failures, culprit)


def undelivered_rows(routing: Routing, lids: Ints, rows: Bytes) -> Bools:
    """For each of these LIDs, whether some switch would fail to reach it if `rows` took the place of its entries."""
    graph, fabric, ends = routing.graph, routing.fabric, routing.fabric.endpoints
    everywhere, one_kind = np.ones((1, graph.switches), np.uint16), np.zeros(len(ends.ports), np.int32)
    rows, owner, no_rank = np.ascontiguousarray(rows), fabric.lid_owner[lids], np.zeros(graph.switches, np.int32)
    tables = _Tables(rows, owner, ends.switch, ends.exit, no_rank, everywhere, everywhere, one_kind, True, False)
    failures, culprit = np.zeros((2, len(lids)), np.int32)
    found, no_last_hops = Walked(np.zeros(graph.turns, np.uint16), failures, culprit), np.zeros((0, 0), np.uint16)
    _walk(graph, tables, 0, len(lids), _make_scratch(graph.switches), found, no_last_hops)
    return failures > 0


@helper
def _measure_hops(scratch: _Scratch, root: int, delivers: bool) -> int:
    """Count each switch's hops, or mark it lost. Those that arrive go into `finished`, each after its next hop."""
    out, onward, hops, trail, finished, _ = scratch
    hops[root], count = 0 if delivers else _LOST, 0
    for start in range(len(out)):
        at, length = unsigned(start), 0
        while hops[at] == _UNKNOWN:
            hops[at] = _LOST  # which also ends a forwarding loop
            if out[at] < 0:
                break
            trail[unsigned(length)], at = at, unsigned(onward[at])
            length += 1
        reached = hops[at]
        for step in range(length if reached != _LOST else 0):
            switch = unsigned(trail[unsigned(length - 1 - step)])
            finished[unsigned(count)], hops[switch] = switch, reached + step + 1
            count += 1
    return count


@kernel
def _walk(
    graph: Graph, tables: _Tables, first_lid: int, end_lid: int, scratch: _Scratch, found: Walked, last_hops: Masks
) -> None:
    """For each LID of a range, count the switches that fail to reach it, and mark the turns that its traffic takes.

    One LID's entries form a tree towards its switch. SLs are passed from the leaves inwards, so a LID costs one step
    per switch rather than one per hop of every path.
    """
    out, onward, hops, turns, finished, lanes = scratch
    for lid in range(first_lid, end_lid):
        endpoint = tables.owner[lid]
        if endpoint < 0 or (tables.no_switches and tables.exit[endpoint] == 0):
            continue
        root, kind, ports = tables.switch[endpoint], tables.kind[endpoint], tables.ports[lid]
        switches_send = tables.between_switches or (tables.exit[endpoint] > 0 and not tables.no_switches)
        for switch in range(len(out)):
            out[switch], hops[switch] = graph.at[switch, ports[switch]], _UNKNOWN
            onward[switch] = graph.dst[unsigned(out[switch])] if out[switch] >= 0 else -1
        for switch in range(len(out)):
            lanes[switch] = tables.from_ends[kind, switch] | tables.from_switch[kind, switch] * switches_send
        count = _measure_hops(scratch, root, ports[root] == tables.exit[endpoint])
        for switch in range(len(out)):
            if lanes[switch] and not 0 <= hops[switch] <= MAX_HOPS:
                if not found.failures[lid] or tables.witness_rank[switch] > tables.witness_rank[found.culprit[lid]]:
                    found.culprit[lid] = switch
                found.failures[lid] += 1
        for position in range(count - 1, -1, -1):
            switch = unsigned(finished[unsigned(position)])
            near, turns[switch] = unsigned(onward[switch]), -1
            if near != root:
                lanes[near] |= lanes[switch]
                turns[switch] = graph.turn[unsigned(out[switch])] + out[near]
            elif ports[root] < last_hops.shape[1]:
                last_hops[out[switch], ports[root]] |= lanes[switch]
        # The turns are too many for the processor's cache, and in a loop of their own it waits for many at once.
        for position in range(count):
            switch = unsigned(finished[position])
            if turns[switch] >= 0:
                found.turn_levels[unsigned(turns[switch])] |= lanes[switch]
