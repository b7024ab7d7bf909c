"""Detours for broken routes: the cheapest path to a switch whose route arrives, by turns that close no cycle.

A dead end is a switch with no usable LFT entry for a LID, as when its cable is gone.
"""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.link_cost import HOP_COST
from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.cdg.heap import Heap, make_heap, pop, push
from routegen.rerouting.acyclic_turns import AcyclicTurns, is_refused, try_turn, withdraw
from routegen.rerouting.mixed_tree import LftChange, MixedTree, add_old_entries, enters_by, reserve_turns
from routegen.rerouting.repair_costs import RepairCosts, channel_cost
from routegen.rerouting.subtrees import reattach, sort_broken
from routegen.runtime.arrays import Bools, Floats, Ints
from routegen.runtime.compiled import helper, kernel, wide

_WORKING_ENTRY = 1e6  # the cost, in broken entries, of changing one that works: only if nothing else will do
_NEW_TURN = 0.5  # likewise: each narrows the choice for later detours
_VISITS = 2  # per switch, by different channels
_MOST_VISITS = 64


class Candidates(NamedTuple):
    """The paths that a search has found from one switch. Each is the path `before` and one more channel; 0 is empty."""

    channel: Ints
    before: Ints
    lanes: Ints  # a bit for each VL that may come down the path
    cost: Floats
    heap: Heap  # of 2 * candidate, plus 1 if the path is to end there
    visits: Ints  # by switch, how often the search has gone on from it
    on_path: Bools  # by switch, whether the path in hand passes it
    path: Ints  # the switches of the path that is being taken
    undo: Ints  # and the channels that they had


def make_candidates(graph: Graph) -> Candidates:
    capacity = 1 + (_MOST_VISITS + 1) * int(np.diff(graph.first).max())
    channel, before, lanes = np.zeros((3, capacity), np.int32)
    visits, path, undo = np.zeros((3, graph.switches), np.int32)
    on_path = np.zeros(graph.switches, np.bool_)
    return Candidates(channel, before, lanes, np.zeros(capacity), make_heap(2 * capacity), visits, on_path, path, undo)


@helper
def _mark_path(graph: Graph, candidates: Candidates, candidate: int, mark: bool) -> None:
    while candidate:
        candidates.on_path[graph.src[candidates.channel[candidate]]] = mark
        candidate = candidates.before[candidate]


@helper
def _can_go_on(graph: Graph, turns: AcyclicTurns, mixed: MixedTree, candidates: Candidates, candidate: int) -> bool:
    """Whether all traffic that comes to the candidate's last switch can turn into its last channel."""
    channel, lanes = candidates.channel[candidate], candidates.lanes[candidate]
    fits = try_turn(graph, turns, lanes, channel, mixed.old[graph.dst[channel]])
    for other in leaving(graph, graph.src[channel]):
        into = graph.reverse[other]
        on_path = into == candidates.channel[candidates.before[candidate]]
        if fits and (on_path or (graph.dst[other] != graph.dst[channel] and enters_by(graph, mixed, other))):
            coming = candidates.lanes[candidates.before[candidate]] if on_path else mixed.lanes[graph.dst[other]]
            fits = try_turn(graph, turns, coming, into, channel)
    withdraw(turns)
    return fits


@helper
def _take(
    graph: Graph,
    tables: LftChange,
    turns: AcyclicTurns,
    load: Floats,
    lid: int,
    mixed: MixedTree,
    candidates: Candidates,
    candidate: int,
) -> bool:
    """Write the candidate's path into the LFTs if all its turns can be reserved, and say whether they could."""
    out, length = mixed.walk.out, 0
    while candidate:
        switch = graph.src[candidates.channel[candidate]]
        candidates.path[length], candidates.undo[length], out[switch] = (
            switch,
            out[switch],
            candidates.channel[candidate],
        )
        candidate, length = candidates.before[candidate], length + 1
    taken = reserve_turns(graph, turns, mixed, candidates.path[:length])
    for index in range(length):
        switch = candidates.path[index]
        if taken:
            tables.trees.ports[lid, switch] = graph.port[out[switch]]
        out[switch] = candidates.undo[index]
    supply = tables.trees.supply[tables.trees.row[lid]]
    for switch in candidates.path[: length * taken]:  # from the far end, so that each joins a route that arrives
        reattach(graph, supply, mixed, load, wide(switch), wide(graph.at[switch, tables.trees.ports[lid, switch]]))
    if not taken and len(turns.kept) > 1:
        add_old_entries(graph, tables, lid, mixed, len(turns.kept))
    return taken


@kernel
def _detour(
    graph: Graph,
    tables: LftChange,
    turns: AcyclicTurns,
    costs: RepairCosts,
    lid: int,
    start: int,
    mixed: MixedTree,
    candidates: Candidates,
) -> bool:
    """Reroute the switch `start` for one LID, by best-first search, and say whether a detour was found.

    A path costs its flow's link costs and its changed entries. Testing turns for cycles is slow, so a candidate's are
    tested only when it is the cheapest left.
    """
    out, flow, load = mixed.walk.out, mixed.walk.flow[start], costs.load[tables.offset[lid]]
    candidates.visits[:] = 0
    candidates.channel[0], candidates.lanes[0], candidates.cost[0] = -1, 0, 0.0
    push(candidates.heap, 0, 0.0, 0)
    size, count, visited = 1, 1, 0
    while size:
        candidate, ends = divmod(pop(candidates.heap, size), 2)
        size -= 1
        if ends:
            if _take(graph, tables, turns, load, lid, mixed, candidates, candidate):
                return True
            continue
        into = candidates.channel[candidate]
        near = graph.dst[into] if candidate else start
        if visited > _MOST_VISITS or candidates.visits[near] == _VISITS:
            continue
        if candidate and not _can_go_on(graph, turns, mixed, candidates, candidate):
            continue
        candidates.visits[near] += 1
        visited += 1
        _mark_path(graph, candidates, candidate, True)
        candidates.on_path[near], lanes = True, candidates.lanes[candidate] | mixed.lanes[near]
        for channel in leaving(graph, near):
            far = graph.dst[channel]
            if candidates.on_path[far] or (mixed.old[far] >= 0 and graph.dst[mixed.old[far]] == near):
                continue
            if is_refused(graph, turns, candidates.lanes[candidate], into, channel):
                continue
            cost = candidates.cost[candidate] + flow * channel_cost(costs, channel, load[channel], flow)
            candidates.channel[count], candidates.before[count], candidates.lanes[count] = channel, candidate, lanes
            rest, at = 0.0 if mixed.arrives[far] else flow * HOP_COST, far
            while mixed.arrives[far] and out[at] >= 0 and not candidates.on_path[at]:
                rest += flow * channel_cost(costs, out[at], load[out[at]], flow)
                at = graph.dst[out[at]]
            if (
                mixed.arrives[far]
                and not candidates.on_path[at]
                and not is_refused(graph, turns, lanes, channel, out[far])
            ):
                is_new = out[far] >= 0 and not turns.kept[0, graph.turn[channel] + out[far]]
                push(candidates.heap, size, cost + rest + is_new * _NEW_TURN * costs.entry, 2 * count + 1)
                size += 1
            if far != tables.trees.root[lid]:
                candidates.cost[count] = cost + costs.entry * (1.0 if tables.movable[lid, far] else _WORKING_ENTRY)
                push(candidates.heap, size, candidates.cost[count] + rest, 2 * count)
                size += 1
            count += 1
        _mark_path(graph, candidates, candidate, False)
        candidates.on_path[near] = False
    return False


@kernel
def find_detours(
    graph: Graph,
    tables: LftChange,
    turns: AcyclicTurns,
    costs: RepairCosts,
    lids: Ints,
    mixed: MixedTree,
    candidates: Candidates,
    broken: Bools,
) -> int:
    """Reroute the broken routes of these LIDs, and count the detours. It updates `broken` and `costs.load`.

    If a dead end has no detour, as many as can of the switches behind it are routed away from it.
    """
    made = 0
    for each in lids:
        lid, arrives = wide(each), mixed.arrives
        count, switches, stuck = sort_broken(graph, tables, lid, mixed), len(arrives), 0
        add_old_entries(graph, tables, lid, mixed, len(turns.kept))
        # First the dead ends, whose detour serves all behind them, and then the nearest behind.
        for turn in range(switches + count):
            start = turn if turn < switches else wide(mixed.walk.order[switches + count - 1 - turn])
            if not arrives[start] and (turn >= switches or mixed.walk.out[start] < 0):
                found = _detour(graph, tables, turns, costs, lid, start, mixed, candidates)
                made, stuck = made + found, stuck + (not found)
        broken[lid] = False
        for switch in range(switches if stuck else 0):
            broken[lid] |= not arrives[switch]
    return made
