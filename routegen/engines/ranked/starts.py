"""Where a search begins. No start wins everywhere, so each is tried cheaply on one tree per switch."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from routegen.algorithms.multicast_tree import grow_tree, make_legal, shallow_roots
from routegen.algorithms.problem import Problem
from routegen.algorithms.roots import Leaf, best_leaf
from routegen.cdg import Graph
from routegen.cdg.channel_order import PINNED, illegal_lanes, insert_heaviest_first, ranks_by, sift, up_down_ranks
from routegen.cdg.graph import hops_from, turns_within
from routegen.engines.ranked.trunk_trees import route_on_trunks
from routegen.routing.trees import Trees, accumulate_loads
from routegen.runtime.arrays import Array, Bools, Ints, Singles, ints
from routegen.runtime.threads import slices

if TYPE_CHECKING:
    from routegen.fabric.grid import Grid


class Start(NamedTuple):
    """Trees that may hold illegal turns, and ranks that allow every turn of the multicast tree."""

    trees: Trees
    rank: Ints
    multicast: Bools


Starter = Callable[[np.random.Generator], Start]


class Starts:
    """The starts for one fabric. `by_switch` has one tree per switch."""

    def __init__(self, problem: Problem, by_switch: Trees) -> None:
        self.problem, self.graph, self.by_switch = problem, problem.graph, by_switch

    @cached_property
    def _trunk_trees(self) -> tuple[Trees, Singles]:
        trees = self._copy(self.by_switch)
        route_on_trunks(self.graph, self.problem.inverse_bandwidth, trees)
        return trees, accumulate_loads(self.graph, trees)[1]

    @cached_property
    def _best_leaf(self) -> Leaf:
        return best_leaf(self.graph, self.by_switch.root, self._trunk_trees[1])

    @cached_property
    def grid(self) -> "Grid | None":
        from routegen.fabric.grid import find_grid  # brings SciPy, which fat trees never need

        return find_grid(self.problem.fabric)

    def by_promise(self, rng: np.random.Generator) -> list[Starter]:
        """Dimension order where there are dimensions, then whichever start leaves least flow on illegal turns."""
        starters = [self.shuffled, self.by_port, self.from_leaf]
        if self.grid:
            return [self.by_dimension, self.by_dimension, *starters]
        return sorted(starters, key=lambda starter: self._illegal_flow(starter(rng)))

    def from_leaf(self, _: np.random.Generator) -> Start:
        """Balanced shortest paths, and up*/down* from a leaf: on a fat tree, all of them are legal."""
        root = self._best_leaf.root
        return self._pin(self._copy(self._trunk_trees[0]), up_down_ranks(self.graph, root), ints([root]))

    def shuffled(self, rng: np.random.Generator) -> Start:
        """Balanced shortest paths and random ranks, for fabrics with no order to exploit."""
        return self._sifted(
            self._copy(self._trunk_trees[0]), self._trunk_trees[1], ranks_by(rng.random(self.graph.channels)), rng
        )

    def by_port(self, rng: np.random.Generator) -> Start:
        """Shortest paths by the lowest port, and ranks by port: dimension order wherever the cabling is regular."""
        trees = self._shortest_by(self.graph.port, rng)
        rank = ranks_by(self.graph.port, rng.random(self.graph.channels))
        return self._sifted(trees, accumulate_loads(self.graph, trees)[1], rank, rng)

    def by_dimension(self, rng: np.random.Generator) -> Start:
        """Shortest paths in dimension order. The root is the one whose multicast tree misses the fewest cables."""
        from routegen.algorithms.dimension_order import dimension_order

        assert self.grid
        rank, multicast = dimension_order(self.graph, self.grid, rng)[1:]
        trees = self._shortest_by(self.grid.dimension, rng)
        weight = accumulate_loads(self.graph, trees)[1]
        weight[turns_within(self.graph, multicast)] = PINNED
        return Start(trees, insert_heaviest_first(self.graph, rank, weight), multicast)

    def on_lanes(self, grid: "Grid | None", rng: np.random.Generator) -> Start:
        """Ranks for each VL. Those of VL 0 allow the subnet manager's shortest paths, and their tree."""
        from routegen.algorithms.dimension_order import dimension_ranks, lane_roots, route_by_dimension

        graph, lanes, root = self.graph, self.problem.lanes, self.problem.manager_switches[:1]
        if grid:
            trees = self._copy(self.by_switch)
            route_by_dimension(graph, grid, root[0], lanes, trees)
            ranks = [dimension_ranks(graph, grid, each, rng) for each in lane_roots(grid, root[0], lanes)]
        else:
            trees, ranks = (
                self._copy(self._trunk_trees[0]),
                [ranks_by(rng.random(graph.channels)) for _ in range(lanes)],
            )
            ranks[0] = up_down_ranks(graph, root[0])
        start = self._pin(trees, ranks[0], root)
        return start._replace(rank=ints([start.rank, *ranks[1:]]))

    def _sifted(self, trees: Trees, flow: Singles, rank: Ints, rng: np.random.Generator) -> Start:
        for _ in range(6):
            rank = sift(self.graph, rank, flow, rng)
        return self._pin(trees, rank, shallow_roots(self.graph, rng.permutation(self.graph.switches))[:8])

    def _pin(self, trees: Trees, rank: Ints, roots: Ints) -> Start:
        """Grow a multicast tree from the best of these roots, and change the ranks so that its turns are legal."""
        multicast = grow_tree(self.graph, rank, roots)
        return Start(trees, make_legal(self.graph, rank, multicast), multicast)

    def _illegal_flow(self, start: Start) -> float:
        return float(
            accumulate_loads(self.graph, start.trees)[1][illegal_lanes(self.graph, start.rank[None]) > 0].sum()
        )

    def _shortest_by(self, preference: Array, rng: np.random.Generator) -> Trees:
        trees = self._copy(self.by_switch)
        for part in slices(len(trees.root), self.graph.channels, 1e6):
            trees.ports[part] = _first_ports(self.graph, hops_from(self.graph, trees.root[part]), preference, rng)
        return trees

    @staticmethod
    def _copy(trees: Trees) -> Trees:
        return trees._replace(ports=trees.ports.copy())


def _first_ports(graph: Graph, hops: Ints, preference: Array, rng: np.random.Generator) -> Array:
    """For each row of hops, each switch's most preferred port that leads closer; ties fall at random."""
    tie_break = rng.integers(256, size=(len(hops), graph.channels), dtype=np.int32)
    key = (
        (hops[:, graph.dst] >= hops[:, graph.src]) * np.int32(1 << 24)
        + (preference << 16)
        + (tie_break << 8)
        + graph.port
    )
    return np.minimum.reduceat(key, graph.first[:-1], axis=1) & 255
