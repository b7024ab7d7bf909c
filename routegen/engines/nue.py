"""Nue (Domke, Hoefler, Matsuoka, "Routing on the dependency graph", HPDC 2016).

The destinations are shared out over the lanes. Each lane first keeps the turns of a spanning tree, as escape paths.
Each destination then runs Dijkstra's search on the complete dependency graph, and a turn that would close a cycle is
blocked for good. At an impasse a neighbour is rerouted to let the stranded switch in; failing that, the destination
takes the paths that the lane's present order allows, which include the escape paths. A lane per destination gives
the two directions of a pair different SLs, so without `sl_per_direction` there is one lane.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from routegen.algorithms.legal_trees import route_legally
from routegen.algorithms.multicast_tree import grow_tree, shallow_roots
from routegen.algorithms.problem import Plan, Problem
from routegen.algorithms.roots import leaf_root
from routegen.cdg import Graph
from routegen.cdg.acyclic import Acyclic, add_turn, add_turns, make_acyclic
from routegen.cdg.channel_order import up_down_ranks
from routegen.cdg.graph import leaving, turn_ends, turns_within
from routegen.cdg.heap import Heap, make_heap, pop, push
from routegen.progress import steps
from routegen.routing.balanced_trees import route_balanced, shortest
from routegen.routing.model import Levels
from routegen.routing.trees import Trees, Walk, accumulate_loads, add_load, make_walk, sort_tree
from routegen.runtime.arrays import Bools, Floats, Ints, ints
from routegen.runtime.compiled import helper, kernel, wide
from routegen.runtime.threads import slices

# The weights of `_Search`, in units of the load that one hop per pair would put on each channel.
_ON_MESH = 0.25, 0.5, 1.5
_ON_LANES = 1000.0, 0.02, 0.06
_ON_TREE = 1000.0, 0.02, 3000.0  # up*/down* from a leaf already allows the paths that a fat tree needs
_UNREACHED, _ROOT = -1, -2


class _Lane(NamedTuple):
    dag: Acyclic
    blocked: Bools  # by turn


class _Search(NamedTuple):
    hop: float  # the weight of an idle channel
    new_turn: float  # of a turn that is not yet kept
    reordering: float  # and of one for which the order must change
    inverse_bandwidth: Floats
    load: Floats  # by channel
    out: Ints  # by switch, its channel, or _UNREACHED or _ROOT
    offer: Ints  # the channel that an unreached switch would take next
    distance: Floats
    added: Ints  # the turns kept for this destination; slot 0 counts them
    heap: Heap
    walk: Walk


def route(problem: Problem) -> Plan:
    graph, trees, rng = problem.graph, problem.trees(problem.every_lid), np.random.default_rng(problem.seed)
    count = min(problem.lanes, len(problem.destinations)) if problem.sl_per_direction else 1
    lane_of, sequence = rng.permutation(len(problem.destinations)) % count, problem.interleaved
    leaf, share = leaf_root(problem), float(trees.supply.sum(axis=1)[trees.row].sum() / graph.channels)
    weights = _ON_TREE if leaf and (leaf.tree_like or count == 1) else _ON_MESH if count == 1 else _ON_LANES
    hop, new_turn, reordering = (share * weight for weight in weights)
    out, offer = np.empty((2, graph.switches), np.int32)
    scratch = np.empty(graph.switches), np.empty(graph.turns + 1, np.int32), make_heap(4 * graph.channels)
    search = _Search(
        hop,
        new_turn,
        reordering,
        problem.inverse_bandwidth,
        np.zeros(graph.channels),
        out,
        offer,
        *scratch,
        make_walk(graph),
    )

    escapes = []
    for number in range(count):
        own = sequence[lane_of[problem.tree_of[problem.every_lid[sequence]]] == number]
        root = _most_between(problem, trees.take(own).by_switch()) if leaf is None else leaf.root
        rank = up_down_ranks(graph, root)
        escapes.append(grow_tree(graph, rank, ints([root])))
        lane = _Lane(make_acyclic(graph, rank), np.zeros(graph.turns, np.bool_))
        add_turns(graph, lane.dag, *turn_ends(graph, turns_within(graph, escapes[-1])))
        to_host = problem.fabric.endpoints.is_host[problem.every_lid[own]]
        for part in steps("Routing", slices(int(to_host.sum()), graph.channels, 5e5)):
            waiting = own[to_host][part]
            while (done := _route(graph, trees, waiting, lane, search)) < len(waiting):
                _escape(graph, trees, waiting[done : done + 1], lane, search)
                waiting = waiting[done + 1 :]
        _escape(graph, trees, own[~to_host], lane, search)
    anyone = np.zeros_like(problem.tree_of)
    levels = Levels(anyone, ints(lane_of[problem.tree_of]), np.arange(count, dtype=np.uint8)[None])
    return Plan(problem.table(trees.ports), escapes[0], levels)


def _escape(graph: Graph, trees: Trees, which: Ints, lane: _Lane, search: _Search) -> None:
    """Take the lightest paths that the lane's present order allows. The escape paths are always among those."""
    routed = trees.take(which)
    route_legally(graph, lane.dag.rank, search.hop + search.load * search.inverse_bandwidth, routed)
    load, turn_flow = accumulate_loads(graph, routed)
    trees.ports[which] = routed.ports
    search.load[:] += load
    lane.dag.kept[turn_flow > 0] = True


def _most_between(problem: Problem, trees: Trees) -> int:
    """The switch that most shortest paths between these destinations touch: the centre of their convex subgraph."""
    graph = problem.graph
    trees = trees._replace(supply=trees.supply * np.isin(np.arange(graph.switches), trees.root))
    route_balanced(graph, problem.inverse_bandwidth, trees, ints(np.arange(len(trees.root))), partial(shortest, graph))
    between = np.bincount(graph.dst, accumulate_loads(graph, trees, turns=False)[0])
    return int(shallow_roots(graph, np.argsort(-between, kind="stable"))[0])


@helper
def _keep(graph: Graph, lane: _Lane, search: _Search, leaves: int, enters: int) -> bool:
    """Whether the turn may be taken. It is kept if so, and blocked if not."""
    turn = graph.turn[leaves] + enters
    if enters == _ROOT or lane.dag.kept[turn]:
        return True
    if not lane.blocked[turn] and add_turn(graph, lane.dag, wide(leaves), wide(enters)):
        search.added[0] += 1
        search.added[search.added[0]] = turn
        return True
    lane.blocked[turn] = True
    return False


@helper
def _take_back(lane: _Lane, search: _Search, down_to: int) -> None:
    for turn in search.added[down_to + 1 : search.added[0] + 1]:
        lane.dag.kept[turn] = False
    search.added[0] = down_to


@helper
def _relax(graph: Graph, lane: _Lane, search: _Search, channel: int) -> bool:
    """Offer a channel to its unreached switch, and say whether it is the best so far."""
    near, far = graph.src[channel], graph.dst[channel]
    distance = search.distance[far] + search.hop + (search.load[channel] + 1) * search.inverse_bandwidth[channel]
    if search.out[far] == _UNREACHED or distance >= search.distance[near]:
        return False
    if search.out[far] != _ROOT and not lane.dag.kept[graph.turn[channel] + search.out[far]]:
        distance += search.reordering if lane.dag.rank[channel] > lane.dag.rank[search.out[far]] else search.new_turn
        if lane.blocked[graph.turn[channel] + search.out[far]] or distance >= search.distance[near]:
            return False
    search.distance[near], search.offer[near] = distance, channel
    return True


@helper
def _reach_from(graph: Graph, lane: _Lane, search: _Search, start: int) -> int:
    """Dijkstra's search from a switch just reached. Returns how many more it reaches."""
    out, distance, size, reached, switch = search.out, search.distance, 0, 0, start
    while True:
        for channel in leaving(graph, switch):
            if out[switch] == _UNREACHED:
                _relax(graph, lane, search, channel)
            elif out[graph.dst[channel]] == _UNREACHED and _relax(graph, lane, search, graph.reverse[channel]):
                push(search.heap, size, distance[graph.dst[channel]], graph.dst[channel])
                size += 1
        if out[switch] == _UNREACHED and distance[switch] < np.inf:
            push(search.heap, size, distance[switch], switch)
            size += 1
        while True:
            if not size:
                return reached
            offered, switch = search.heap.key[0], pop(search.heap, size)
            size -= 1
            if out[switch] == _UNREACHED and offered == distance[switch]:
                break
        if _keep(graph, lane, search, search.offer[switch], out[graph.dst[search.offer[switch]]]):
            out[switch] = search.offer[switch]
            reached += 1
        else:
            distance[switch] = np.inf


@helper
def _let_in(graph: Graph, lane: _Lane, search: _Search, entry: int) -> bool:
    """Local backtracking: find the far switch another channel that suits `entry` and all that already turn into it."""
    out, neighbour, kept = search.out, graph.dst[entry], search.added[0]
    for other in leaving(graph, neighbour):
        onward = out[graph.dst[other]]
        if onward == _UNREACHED or lane.blocked[graph.turn[entry] + other]:
            continue
        fits = _keep(graph, lane, search, entry, other) and _keep(graph, lane, search, other, onward)
        for channel in leaving(graph, neighbour):
            if fits and out[graph.dst[channel]] == graph.reverse[channel]:
                fits = _keep(graph, lane, search, graph.reverse[channel], other)
        if fits:  # a forwarding loop would have closed a cycle of turns
            out[neighbour], out[graph.src[entry]] = other, entry
            search.distance[graph.src[entry]] = search.distance[neighbour] + 2 * search.hop
            return True
        _take_back(lane, search, kept)
    return False


@helper
def _break_impasse(graph: Graph, lane: _Lane, search: _Search) -> int:
    """A stranded switch that backtracking has reached, or -1."""
    for switch in range(len(search.out)):
        if search.out[switch] == _UNREACHED:
            for entry in leaving(graph, switch):
                if search.out[graph.dst[entry]] >= 0 and _let_in(graph, lane, search, entry):
                    return switch
    return -1


@kernel
def _route(graph: Graph, trees: Trees, which: Ints, lane: _Lane, search: _Search) -> int:
    """Route the destinations `which` on one VL, and add their flow to `search.load`.

    Returns how many it routed before an impasse that it could not break.
    """
    for done in range(len(which)):
        root, ports = trees.root[which[done]], trees.ports[which[done]]
        for switch in range(len(ports)):
            search.out[switch], search.distance[switch] = _UNREACHED, np.inf
        search.out[root], search.distance[root], search.added[0] = _ROOT, 0.0, 0
        start, left = root, len(ports)
        while start >= 0:
            left -= 1 + _reach_from(graph, lane, search, start)
            start = _break_impasse(graph, lane, search) if left else -1
        if left:
            _take_back(lane, search, 0)
            return done
        for switch in range(len(ports)):
            ports[switch] = graph.port[search.out[switch]] if switch != root else 0
        sort_tree(graph, trees, which[done], search.walk)
        add_load(search.walk, search.load)
    return len(which)
