"""Coordinates of a mesh, torus, hypercube or HyperX, from the cabling alone.

These are products of lines, rings and cliques. Two cables of different dimensions span exactly one square, whose
opposite sides run in parallel (Imrich and Klavžar's square property). A ring of four is itself a square, so it counts
as two dimensions of two, which is the better way to route it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components, shortest_path

from routegen.fabric.model import Fabric
from routegen.runtime.arrays import Array, Ints, ints, runs
from routegen.runtime.limits import MAX_HOPS

_FULL_ENOUGH = 0.75  # the share of a grid's switches, and of a clique's cables, that must be there


class Grid(NamedTuple):
    """The dimensions that miss the fewest cables come first, where a detour is hardest to make safe."""

    coordinates: Ints  # [dimension, switch]
    dimension: Ints  # by channel
    hops: list[Ints]  # by dimension: the distance between two coordinates

    @property
    def rings(self) -> list[int]:
        """The dimensions in which shortest paths alone close a cycle."""
        return [each for each, hops in enumerate(self.hops) if len(hops) > 3 and ((hops == 1).sum(axis=1) == 2).all()]


def find_grid(fabric: Fabric) -> Grid | None:
    """The grid that the fabric is, allowing for parallel and missing cables, or None."""
    count, channels = len(fabric.switches), fabric.channels
    edges = np.unique(channels.src.astype(np.int64) * count + channels.dst)
    if not len(edges):
        return None
    if grid := _checked(fabric, ints([np.arange(count)])):
        return grid
    # In two dimensions a missing cable cuts a row in two, so holes are filled in and the search is repeated.
    for _ in range(3):
        src, dst = np.divmod(edges, count)
        dimension, squares = _dimensions(edges, count)
        if (dimension >= 0).mean() < _FULL_ENOUGH or not 0 < dimension.max() < count.bit_length():
            return None
        across = [(dimension != each) & (dimension >= 0) for each in range(dimension.max() + 1)]
        if grid := _checked(fabric, ints([_components(src[other], dst[other], count) for other in across])):
            return grid
        edges = np.union1d(edges, _holes(edges, count, dimension, squares))
    return None


def _relation(one: Array, other: Array, size: int) -> csr_array:
    return coo_array((np.ones(len(one)), (one, other)), (size, size)).tocsr()


def _components(one: Array, other: Array, size: int) -> Ints:
    return ints(connected_components(_relation(one, other, size), directed=False)[1])


def _onward(src: Array, at: Array) -> tuple[Array, Array]:
    """Each index of `at`, paired with every edge that leaves that switch."""
    first, end = np.searchsorted(src, at), np.searchsorted(src, at, "right")
    return np.repeat(np.arange(len(at)), end - first), runs(first, end - first)


def _dimensions(edges: Array, count: int) -> tuple[Array, csr_array]:
    """Each edge's dimension (-1 if it is in no square), and the pairs of edges that leave a corner of a square."""
    src, dst = np.divmod(edges, count)
    near, far = _onward(src, dst)
    diagonal = src[near] * count + dst[far]
    order = np.argsort(diagonal, kind="stable")
    distinct, first, paths = np.unique(diagonal[order], return_index=True, return_counts=True)
    first = first[(paths == 2) & ~np.isin(distinct, edges) & (distinct // count != distinct % count)]
    first = first[~np.isin(dst[near[order[first]]] * count + dst[near[order[first + 1]]], edges)]
    left, right = order[np.r_[first, first + 1]], order[np.r_[first + 1, first]]

    reverse = np.searchsorted(edges, dst * count + src)
    parallel = _components(np.r_[near[left], np.arange(len(edges))], np.r_[far[right], reverse], len(edges))
    squares = _relation(near[left], near[right], len(edges))
    # Edges share a dimension if a third makes a square with both, and their parallels never make one together.
    one, other = (parallel[side].astype(np.int64) for side in (squares @ squares).nonzero())
    crossing = parallel[near[left]].astype(np.int64) * len(edges) + parallel[near[right]]
    aligned = ~np.isin(one * len(edges) + other, crossing)
    group = _components(one[aligned], other[aligned], len(edges))[parallel]
    dimension, known = np.full(len(edges), -1), np.unique(near[left])
    dimension[known] = np.unique(group[known], return_inverse=True)[1]
    return dimension, squares


def _holes(edges: Array, count: int, dimension: Array, squares: csr_array) -> Array:
    """The missing side of each square of which three sides are there."""
    src, dst = np.divmod(edges, count)
    base, arm = _onward(src, src)
    lone = (dimension[base] != dimension[arm]) & (dimension[base] >= 0) & (squares[base, arm] == 0)
    tip = np.full(len(edges), -1)
    tip[base[lone]] = dst[arm[lone]]
    tip[np.bincount(base[lone], minlength=len(edges)) != 1] = -1
    other_tip = tip[np.searchsorted(edges, dst * count + src)]
    # Two gaps on opposite sides of a cable look like a hole too, but its tips lack no cable.
    cables = np.bincount(src, minlength=count)
    lacking = np.flatnonzero(cables < cables.max())
    holes: Array = (tip * count + other_tip)[np.isin(tip, lacking) & np.isin(other_tip, lacking) & (tip != other_tip)]
    return holes


def _checked(fabric: Fabric, coordinates: Ints) -> Grid | None:
    count, src, dst = len(fabric.switches), fabric.channels.src, fabric.channels.dst
    sizes = coordinates.max(axis=1) + 1
    differs = coordinates[:, src] != coordinates[:, dst]
    if np.prod(sizes, dtype=float) * _FULL_ENOUGH > count or (differs.sum(axis=0) != 1).any():
        return None
    if len(np.unique(np.ravel_multi_index(tuple(coordinates), tuple(sizes)))) < count:
        return None
    hops, missing = [], []
    for along, size, moves in zip(coordinates, sizes, differs, strict=True):
        pairs = np.unique(along[src[moves]].astype(np.int64) * size + along[dst[moves]])
        if np.bincount(pairs // size, minlength=1).max() > 2 and len(pairs) < _FULL_ENOUGH * size * (size - 1):
            return None
        if size > 2 * MAX_HOPS + 1 and len(pairs) <= 2 * size:
            return None
        hops.append(ints(shortest_path(_relation(pairs // size, pairs % size, size), unweighted=True)))
        cabled = len(np.unique(src[moves].astype(np.int64) * count + dst[moves]))
        missing.append(1 - cabled * size / max(len(pairs) * count, 1))
    order = np.argsort(missing, kind="stable")
    return Grid(coordinates[order], ints(differs[order].argmax(axis=0)), [hops[dimension] for dimension in order])


def missing_cables(fabric: Fabric, grid: Grid) -> Iterator[tuple[int, int | None]]:
    """Switches that lack the cable to a neighbour in the grid, with that neighbour unless it is missing too."""
    at = {tuple(place): switch for switch, place in enumerate(grid.coordinates.T.tolist())}
    cabled = set(zip(fabric.channels.src.tolist(), fabric.channels.dst.tolist(), strict=True))
    for place, switch in at.items():
        for dimension, hops in enumerate(grid.hops):
            for step in np.flatnonzero(hops[place[dimension]] == 1).tolist():
                other = at.get((*place[:dimension], step, *place[dimension + 1 :]))
                if other is None or (switch < other and (switch, other) not in cabled):
                    yield switch, other
