"""Up*/down*: no turn up after a turn down (Schroeder et al., "Autonet", IEEE JSAC 9, 1991).

An LFT has one port per destination, whichever way a packet came in. So a switch that can reach the destination going
down only must do so, and any other goes up. Among the shortest such paths, each destination takes the least loaded.

Which end of a cable is up follows from an order of the switches. A few orders are tried, and the lowest load wins.
"""

from collections.abc import Iterator
from heapq import heappop, heappush

import numpy as np

from routegen.algorithms.problem import Plan, Problem
from routegen.cdg import Graph
from routegen.cdg.graph import hops_from, leaving
from routegen.routing.balanced_trees import Choices, route_balanced
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Bools, Ints, ints
from routegen.runtime.compiled import kernel
from routegen.runtime.limits import MAX_HOPS

_CENTRES = 3  # that are tried as the root


def route(problem: Problem) -> Plan:
    graph, least, tried = problem.graph, np.inf, set()
    for order in _orders(problem):
        if (orientation := _leads_up(graph, order).tobytes()) not in tried:
            tried.add(orientation)
            trees = problem.trees(problem.every_lid)
            if (highest := _route(problem, order, trees, least)) < least:
                least, chosen, ports = highest, order, trees.ports
    return Plan(problem.table(ports), _spanning_tree(graph, chosen)[0])


def _orders(problem: Problem) -> Iterator[Ints]:
    """Lists of the switches from the top. Each but the first has a neighbour before it."""
    graph, leaves = problem.graph, ints(np.flatnonzero(problem.has_hosts))

    def breadth_first(root: int) -> Ints:
        return ints(np.argsort(hops_from(graph, ints([root]))[0], kind="stable"))

    if problem.root is not None or not len(leaves):
        yield breadth_first(problem.root or 0)
        return
    hops = hops_from(graph, leaves)
    centres = np.lexsort((hops.sum(axis=0), np.maximum(hops.max(axis=0), MAX_HOPS // 2)))
    # A switch with few hosts may be a leaf or a spine with storage on it, so both readings are tried.
    hosts, cables = problem.fabric.hosts_by_switch[leaves], np.diff(graph.first)
    is_full = 2 * hosts > np.median(np.repeat(hosts, hosts))
    levels = [hops[is_full].min(axis=0), *[hops.min(axis=0)] * (not is_full.all())]
    for level in filter(np.any, levels):
        leaf = int((np.bincount(graph.src, cables[graph.dst]) * (level == 0)).argmax())
        for order in (_highest_first(graph, level, leaf), breadth_first(leaf)):
            if _spanning_tree(graph, order)[1] <= MAX_HOPS // 2:
                yield order
    yield from map(breadth_first, centres[: _CENTRES if problem.has_hosts.all() else 1].tolist())


def _highest_first(graph: Graph, level: Ints, root: int) -> Ints:
    """From a leaf, always on to the neighbour of highest level. A tree then keeps its own sense of up.

    Ranking by level alone, as OpenSM does, leaves no path from one top switch to another, nor a tree for multicast.
    """
    first, far, levels = graph.first.tolist(), graph.dst.tolist(), level.tolist()
    order, waiting, seen = [], [(0, 0, root)], {root}
    while waiting:
        order.append(switch := heappop(waiting)[2])
        for neighbour in far[first[switch] : first[switch + 1]]:
            if neighbour not in seen:
                seen.add(neighbour)
                heappush(waiting, (-levels[neighbour], len(seen), neighbour))
    return ints(order)


def _leads_up(graph: Graph, order: Ints) -> Bools:
    place = np.argsort(order)
    return np.asarray(place[graph.dst] < place[graph.src])


def _spanning_tree(graph: Graph, order: Ints) -> tuple[Bools, int]:
    """The channels of a tree in which each switch hangs on one above it, so that all turns are legal, and its depth."""
    up = _leads_up(graph, order)
    depth = hops_from(graph, order[:1], ~up)[0]
    nearer = np.flatnonzero(up & (depth[graph.dst] < depth[graph.src]))
    chosen, tree = nearer[np.unique(graph.src[nearer], return_index=True)[1]], np.zeros(graph.channels, np.bool_)
    tree[chosen] = tree[graph.reverse[chosen]] = True
    return tree, int(depth.max())


def _route(problem: Problem, order: Ints, trees: Trees, give_up_at: float) -> float:
    graph, up = problem.graph, _leads_up(problem.graph, order)

    def choices(roots: Ints) -> Choices:
        found = Choices(hops_from(graph, roots, up), np.empty((len(roots), graph.channels), np.bool_))
        _allow(graph, up, order, found)
        return found

    return route_balanced(graph, problem.inverse_bandwidth, trees, problem.sequence, choices, give_up_at)


@kernel
def _allow(graph: Graph, up: Bools, downward: Ints, choices: Choices) -> None:
    """Fill `choices` with the channels of the shortest up*/down* paths to each root.

    `up` is by channel, and `downward` lists the switches from the top. `level` comes with the hops of the switches that
    can go down all the way. Those of the others are filled in here.
    """
    for row in range(len(choices.level)):
        level, allowed = choices.level[row], choices.allowed[row]
        for switch in downward:
            if level[switch] < 0:
                least = len(level)
                for channel in leaving(graph, switch):
                    least = min(least, level[graph.dst[channel]] if up[channel] else least)
                level[switch] = least + 1
                for channel in leaving(graph, switch):
                    allowed[channel] = up[channel] & (level[graph.dst[channel]] == least)
            else:
                for channel in leaving(graph, switch):
                    allowed[channel] = (
                        (level[graph.dst[channel]] == level[switch] - 1) & (level[switch] > 0) & ~up[channel]
                    )
