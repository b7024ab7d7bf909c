"""DFSSSP (Domke, Hoefler, Nagel, "Deadlock-free oblivious routing for arbitrary topologies", IPDPS 2011).

Each destination takes the least loaded shortest paths, and adds its flow to their weights. Then, lane by lane, while
there is a cycle, the paths of its weakest dependency move on to the next lane. What moves together is all paths
between two switches, or, as published, one switch's path to one port.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from routegen.algorithms.layered_routing import LaneZero, layered_plan
from routegen.algorithms.problem import MOST_LANES_TRIED, Plan, Problem
from routegen.cdg import Graph
from routegen.cdg.cycles import CycleSearch, make_cycle_search, next_cycle
from routegen.cdg.graph import turns_within
from routegen.progress import steps
from routegen.routing.balanced_trees import route_balanced, shortest
from routegen.routing.model import Levels
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Bools, Bytes, Ints, ints
from routegen.runtime.compiled import kernel
from routegen.runtime.errors import RoutingError
from routegen.runtime.threads import slices

_PINNED = 1 << 30  # on a turn's count, so that it is never the weakest


def route(problem: Problem) -> Plan:
    graph, trees, switches = problem.graph, problem.trees(problem.every_lid), np.arange(problem.graph.switches)
    # On a fat tree the hosts of a leaf must share out its cables, which they do best one after another.
    sequence = problem.interleaved if problem.has_hosts.all() else problem.sequence
    route_balanced(graph, problem.inverse_bandwidth, trees, sequence, partial(shortest, graph))

    def by_pair(lane_zero: LaneZero) -> Levels:
        unit = ints(np.minimum.outer(switches, switches) * len(switches) + np.maximum.outer(switches, switches))
        lanes = _layer(problem, lane_zero, trees, unit[trees.root], unit[problem.manager_switches].ravel())
        return problem.levels(lanes[unit])

    def by_direction(lane_zero: LaneZero) -> Levels:
        unit = ints(np.arange(len(problem.destinations) * len(switches))).reshape(-1, len(switches))
        lanes = _layer(problem, lane_zero, trees, unit[problem.tree_of[problem.every_lid]], ints([]))
        return Levels(problem.fabric.endpoints.switch, problem.tree_of, np.ascontiguousarray(lanes[unit].T))

    return layered_plan(problem, trees, by_direction if problem.sl_per_direction else by_pair)


class _Sparse(NamedTuple):
    """Compressed rows: row `i` is `items[first[i]:first[i + 1]]`."""

    first: Ints
    items: Ints


def _layer(problem: Problem, lane_zero: LaneZero, trees: Trees, unit: Ints, in_lane_0: Ints) -> Bytes:
    """A lane for each unit, where `unit[tree, switch]` is that of the switch's path in the tree."""
    graph, turns = problem.graph, _turns_by_unit(problem.graph, trees, unit)
    lanes, units = np.zeros(turns.shape[0], np.uint8), np.arange(turns.shape[0])
    pinned = np.r_[turns_within(graph, lane_zero.multicast), turns[in_lane_0].indices]
    for lane in steps("Breaking cycles", range(MOST_LANES_TRIED)):
        users, moved = turns.tocsc(), np.zeros(len(units), np.bool_)
        count = ints(np.diff(users.indptr))
        if lane == 0:
            count[pinned] += _PINNED
        search = make_cycle_search(graph, count > 0)
        lists = _Sparse(ints(turns.indptr), ints(turns.indices)), _Sparse(ints(users.indptr), ints(users.indices))
        while (status := _break_cycles(graph, search, count, *lists, moved)) > 0:
            pass
        if status < 0:
            raise problem.managers_clash("dfsssp")
        if not moved.any():
            break
        units, turns = units[moved], turns[moved]
        lanes[units] += 1
    if lanes.max() >= problem.lanes:
        raise problem.too_few_lanes("dfsssp", int(lanes.max()) + 1)
    return lanes


def _turns_by_unit(graph: Graph, trees: Trees, unit: Ints) -> csr_array:
    def walk(cursor: Ints, listed: Ints) -> None:
        for part in slices(len(trees.root), graph.switches, 3e6):
            _list_turns(graph, trees.take(part), unit[part], cursor, listed)

    sizes = np.zeros(unit.max() + 1, np.int32)
    walk(sizes, ints([]))
    if sizes.sum() >= _PINNED:
        raise RoutingError("dfsssp keeps every path's turns in memory, and this fabric has over a billion. Use ranked")
    first, listed = ints(np.r_[0, np.cumsum(sizes)]), np.empty(sizes.sum(), np.int32)
    walk(first[:-1].copy(), listed)
    return csr_array((np.ones(len(listed), np.bool_), listed, first), (len(first) - 1, graph.turns))


@kernel
def _list_turns(graph: Graph, trees: Trees, unit: Ints, cursor: Ints, listed: Ints) -> None:
    """Advance each unit's cursor by its turns, and write them unless `listed` is empty."""
    for tree in range(len(trees.root)):
        ports, root = trees.ports[tree], trees.root[tree]
        for source in range(len(ports)):
            channel = graph.at[source, ports[source]]
            while source != root and graph.dst[channel] != root:
                onward = graph.at[graph.dst[channel], ports[graph.dst[channel]]]
                if len(listed):
                    listed[cursor[unit[tree, source]]] = graph.turn[channel] + onward
                cursor[unit[tree, source]] += 1
                channel = onward


@kernel
def _break_cycles(graph: Graph, search: CycleSearch, count: Ints, turns: _Sparse, users: _Sparse, moved: Bools) -> int:
    """For each cycle, mark as `moved` the units that use its weakest turn, and take all their turns away.

    `count` is the number of units by turn, `turns` lists each unit's turns, and `users` each turn's units. Returns 0
    when no cycle is left, -1 at a cycle of pinned turns, and 1 to let Python answer Ctrl-C.
    """
    for _ in range(10_000):
        start, end = next_cycle(graph, search)
        if start == end:
            return 0
        weakest = graph.turn[search.stack[end - 1]] + search.stack[start]
        for position in range(start + 1, end):
            turn = graph.turn[search.stack[position - 1]] + search.stack[position]
            weakest = turn if count[turn] < count[weakest] else weakest
        if count[weakest] >= _PINNED:
            return -1
        for unit in users.items[users.first[weakest] : users.first[weakest + 1]]:
            if not moved[unit]:
                moved[unit] = True
                for turn in turns.items[turns.first[unit] : turns.first[unit + 1]]:
                    count[turn] -= 1
                    search.used[turn] = count[turn] > 0
    return 1
