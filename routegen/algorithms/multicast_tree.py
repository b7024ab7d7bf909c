"""The spanning tree that multicast is confined to. All its turns are legal, so it also gives every pair a way out."""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.channel_order import ranks_by
from routegen.cdg.graph import hops_from, leaving, turn_ends, turns_within
from routegen.cdg.heap import Heap, make_heap, pop, push
from routegen.fabric import Fabric
from routegen.routing.shortest_paths import route_lightest
from routegen.routing.trees import Trees, deeper_than
from routegen.runtime.arrays import Array, Bools, Bytes, Floats, Ints, ints
from routegen.runtime.compiled import helper, kernel
from routegen.runtime.limits import MAX_HOPS
from routegen.runtime.threads import slices

_NEVER_TOO_DEEP = 6  # hops across a fabric; no detour on such a one comes near the limit, so it is not looked for


class _Growth(NamedTuple):
    on_tree: Bools  # by channel
    depth: Ints  # -1 until a switch has joined
    deepest: Ints  # by switch, the greatest depth at which it may join
    last_in: Floats  # the highest rank of a tree channel into each switch
    first_out: Floats  # and the lowest of one out of it


def shallow_roots(graph: Graph, roots: Array) -> Ints:
    """These roots in order, less those whose tree could be too many hops across, unless there are no better."""
    if hops_from(graph, ints(roots[:1])).max() <= MAX_HOPS // 4:
        return ints(roots)
    depth = [hops_from(graph, ints(roots[part])).max(axis=1) for part in slices(len(roots), graph.channels)]
    risk = np.maximum(np.concatenate(depth), MAX_HOPS // 2)
    return ints(roots[risk == risk.min()])


def grow_tree(graph: Graph, rank: Ints, roots: Ints) -> Bools:
    """The channels of a spanning tree whose turns `rank` allows as far as can be, from the best of `roots`."""
    grown: list[tuple[float, Bools]] = []
    for root, hops in zip(roots.tolist(), hops_from(graph, roots), strict=True):
        spare = int(hops.max() < MAX_HOPS // 2)  # a deeper tree would chain too many ranks together
        bounds = np.full((2, graph.switches), [[-np.inf], [np.inf]])
        growth = _Growth(np.zeros(graph.channels, np.bool_), ints(np.full(len(hops), -1)), hops + spare, *bounds)
        conflict = _grow(graph, rank, root, growth, make_heap(graph.channels))
        grown.append((conflict, growth.on_tree))
    return min(grown, key=lambda each: each[0])[1]


@helper
def _rank_conflict(graph: Graph, rank: Ints, growth: _Growth, down: int) -> float:
    """How far the ranks must give for this cable to join the tree at its near end."""
    parent, up = graph.src[down], graph.reverse[down]
    return float(max(0.0, rank[up] - growth.first_out[parent]) + max(0.0, growth.last_in[parent] - rank[down]))


@helper
def _cable_cost(graph: Graph, rank: Ints, growth: _Growth, down: int) -> float:
    """Cables that fit come first, and of those the one whose ranks are closest, which leaves most choice below."""
    conflict, span = _rank_conflict(graph, rank, growth, down), rank[down] - rank[graph.reverse[down]]
    return float((2 * len(rank) + conflict if conflict else span) + 2 * max(0, -span))


@kernel
def _grow(graph: Graph, rank: Ints, root: int, growth: _Growth, heap: Heap) -> float:
    """Fill `growth` with a spanning tree by Prim's algorithm, and return the sum of its rank conflicts.

    A cable's cost only rises as the tree grows, so it is computed again when the cable leaves the heap.
    """
    depth, size, total, joined = growth.depth, 0, 0.0, root
    depth[root] = 0
    for _ in range(len(depth) - 1):
        for down in leaving(graph, joined):
            if depth[graph.dst[down]] < 0 and depth[joined] < growth.deepest[graph.dst[down]]:
                push(heap, size, _cable_cost(graph, rank, growth, down), down)
                size += 1
        while True:
            queued, down = heap.key[0], pop(heap, size)
            size -= 1
            if depth[graph.dst[down]] < 0:
                cost = _cable_cost(graph, rank, growth, down)
                if cost <= queued:
                    break
                push(heap, size, cost, down)
                size += 1
        parent, joined, up = graph.src[down], graph.dst[down], graph.reverse[down]
        total += _rank_conflict(graph, rank, growth, down)
        depth[joined], growth.on_tree[down], growth.on_tree[up] = depth[parent] + 1, True, True
        growth.last_in[joined], growth.first_out[joined] = rank[down], rank[up]
        growth.last_in[parent] = max(growth.last_in[parent], rank[up])
        growth.first_out[parent] = min(growth.first_out[parent], rank[down])
    return total


def illegal_turns(graph: Graph, rank: Ints, tree: Bools) -> int:
    """How many of the tree's turns `rank` forbids."""
    leaves, enters = turn_ends(graph, turns_within(graph, tree))
    return int(np.count_nonzero(rank[leaves] > rank[enters]))


def make_legal(graph: Graph, rank: Ints, tree: Bools) -> Ints:
    """Ranks near `rank` that allow the tree's turns: the mean of pushing channels later and pulling them earlier."""
    leaves, enters = turn_ends(graph, turns_within(graph, tree))
    later, earlier, nudge = rank.astype(np.float64), rank.astype(np.float64), 2.0**-10
    while (later[leaves] >= later[enters]).any() or (earlier[leaves] >= earlier[enters]).any():
        np.maximum.at(later, enters, later[leaves] + nudge)
        np.minimum.at(earlier, leaves, earlier[enters] - nudge)
    return ranks_by(later + earlier)


def shorten(graph: Graph, fabric: Fabric, ports: Bytes, multicast: Bools) -> None:
    """On one VL, put each LID with a path of too many hops onto the multicast tree, whose paths are legal."""
    if graph.switches <= MAX_HOPS + 1 or hops_from(graph, ints([0])).max() <= _NEVER_TOO_DEEP:
        return
    owner = fabric.lid_owner
    trees = Trees(fabric.endpoints.switch[owner], np.zeros_like(owner), np.zeros((1, graph.switches)), ports)
    too_deep = deeper_than(graph, trees, MAX_HOPS)
    rerouted = trees.take(too_deep)
    route_lightest(graph, np.where(multicast, 1.0, np.inf), rerouted)
    ports[too_deep] = rerouted.ports
