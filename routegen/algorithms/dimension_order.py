"""Dimension order on a grid, as channel ranks that also allow a multicast tree."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import depth_first_order, shortest_path

from routegen.algorithms.multicast_tree import grow_tree, illegal_turns, shallow_roots
from routegen.cdg import Graph
from routegen.cdg.channel_order import ranks_by, up_down_key
from routegen.cdg.graph import leaving
from routegen.cdg.heap import Heap, make_heap
from routegen.fabric.grid import Grid
from routegen.routing.shortest_paths import dijkstra
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Bools, Floats, Ints, ints
from routegen.runtime.compiled import kernel
from routegen.runtime.threads import slices, spread

_ROOTS_TRIED = 24


def dimension_order(graph: Graph, grid: Grid, rng: np.random.Generator) -> tuple[int, Ints, Bools]:
    """A root, its ranks and its multicast tree, chosen so that missing cables force the fewest illegal turns on it."""
    tried = []
    for root in shallow_roots(graph, rng.permutation(graph.switches))[:_ROOTS_TRIED].tolist():
        rank = dimension_ranks(graph, grid, grid.coordinates[:, root], rng)
        multicast = grow_tree(graph, rank, ints([root]))
        tried.append((illegal_turns(graph, rank, multicast), root, rank, multicast))
        if not tried[-1][0]:
            break
    return min(tried, key=lambda trial: trial[0])[1:]


def dimension_ranks(graph: Graph, grid: Grid, root: Ints, rng: np.random.Generator) -> Ints:
    """One dimension after another, with up*/down* from the root's coordinate within each line or ring.

    Plain ranks by dimension forbid every spanning tree, which must turn both from x into y and from y into x. But
    traffic for the root's own plane arrives on x-channels that lead up, so that plane can rank before those that lead
    down. Done for each dimension in turn, this makes the dimension-order tree to the root legal both ways.
    """
    phase, within = np.zeros((2, graph.channels), np.int64)
    last = 4 * len(grid.hops)
    for dimension, along in enumerate(grid.coordinates):
        own = np.flatnonzero(grid.dimension == dimension)
        depth = grid.hops[dimension][root[dimension]]
        within[own] = up_down_key(along[graph.src[own]], along[graph.dst[own]], depth)
        astray = grid.coordinates[:, graph.src[own]] != root[:, None]
        astray[dimension] = True
        first_astray = astray.argmax(axis=0)
        in_root_plane = np.where(within[own] < 0, dimension, last - 2 * dimension)
        phase[own] = np.where(first_astray == dimension, in_root_plane, last - 2 * first_astray + 1)
    return ranks_by(phase, grid.dimension, within, rng.random(graph.channels))


def lane_roots(grid: Grid, root: int, lanes: int) -> list[Ints]:
    """The coordinates of a root for each lane. Bit `i` of the lane's number moves it half way round the i-th ring.

    No path passes the switch opposite a lane's root: that is its dateline. A shortest path cannot pass both that
    switch and the root, so it fits the lane whose bits say which of lane 0's datelines it crosses.
    """
    roots = np.tile(grid.coordinates[:, root], (lanes, 1))
    for bit, dimension in enumerate(_free_rings(grid, lanes)):
        roots[np.arange(lanes) >> bit & 1 > 0, dimension] = grid.hops[dimension][roots[0, dimension]].argmax()
    return list(roots)


def _free_rings(grid: Grid, lanes: int) -> list[int]:
    """The rings for which there are lanes enough to take shortest paths; the longest gain most."""
    return sorted(grid.rings, key=lambda ring: -len(grid.hops[ring]))[: lanes.bit_length() - 1]


class _Order(NamedTuple):
    coordinates: Ints  # [switch, dimension]
    dimension: Ints
    steps: Ints  # [dimension, coordinate, target] -> the next coordinate
    hops: Ints  # and how many steps are left


def _order(grid: Grid, root: int, lanes: int) -> _Order:
    table, left = np.zeros((2, len(grid.hops), *[max(map(len, grid.hops))] * 2), np.int32)
    for dimension, hops in enumerate(grid.hops):
        size, cost = len(hops), np.where(hops == 1, 1.0, np.inf)
        if dimension in grid.rings and dimension not in _free_rings(grid, lanes):
            cost[:, ranks_by(hops[grid.coordinates[dimension, root]]).argmax()] *= size
        distance = shortest_path(cost)
        left[dimension, :size, :size] = distance
        table[dimension, :size, :size] = [(row[:, None] + distance).argmin(axis=0) for row in cost]
        if dimension in _free_rings(grid, lanes) and size % 2 == 0:
            # Opposite switches take the same half of the ring both ways, so that one lane suits both.
            ring = depth_first_order(hops == 1, 0, return_predecessors=False)
            place = np.arange(size)
            way = np.where((place % (size // 2) % 2 == 0) == (place < size // 2), 1, -1)
            table[dimension, ring, np.roll(ring, size // 2)] = ring[(place + way) % size]
    return _Order(ints(grid.coordinates.T), grid.dimension, table, left)


def route_by_dimension(graph: Graph, grid: Grid, root: int, lanes: int, trees: Trees) -> None:
    """Correct one dimension after another. Round a missing cable, leave that order as seldom and as late as can be."""
    order = _order(grid, root, lanes)

    def route(part: slice) -> None:
        scratch = np.empty(graph.channels), np.empty(graph.switches), make_heap(graph.channels)
        _route(graph, order, trees.take(part), *scratch)

    spread(route, slices(len(trees.root), graph.channels, 2e5))


@kernel
def _route(graph: Graph, order: _Order, trees: Trees, weight: Floats, distance: Floats, heap: Heap) -> None:
    """Fill `trees.ports` in dimension order. Where a cable is missing, use Dijkstra's algorithm instead.

    `weight` is scratch space by channel, in which leaving dimension order costs most.
    """
    coordinates, along, steps, hops = order
    for destination in range(len(trees.root)):
        root, ports, whole = trees.root[destination], trees.ports[destination], True
        for switch in range(len(ports)):
            due, remaining = 0, 0
            for dimension in range(len(steps) - 1, -1, -1):
                here, there = coordinates[switch, dimension], coordinates[root, dimension]
                due, remaining = dimension if here != there else due, remaining + hops[dimension, here, there]
            found = switch == root
            for channel in leaving(graph, switch):
                dimension = along[channel]
                here, there = coordinates[switch, dimension], coordinates[root, dimension]
                closer = here != there and coordinates[graph.dst[channel], dimension] == steps[dimension, here, there]
                weight[channel] = 1e4 * (2 - closer) + 16 * remaining + (dimension - due) % len(steps) / 16
                if closer and dimension == due:
                    weight[channel], ports[switch], found = 1.0, graph.port[channel], True
            whole &= found
        if not whole:
            dijkstra(graph, weight, root, ports, distance, heap)
