"""Flows by virtual lane. Each VL has its own ranks, and each unordered pair of switches uses one VL."""

from collections.abc import Sequence

import numpy as np

from routegen.cdg import Graph
from routegen.routing.trees import Trees, Walk, make_walk, sort_tree
from routegen.runtime.arrays import Bytes, Floats, Singles
from routegen.runtime.compiled import helper, kernel
from routegen.runtime.threads import shards, slices, spread


@helper
def split_by_lane(
    graph: Graph, trees: Trees, pair_lane: Bytes, destination: int, walk: Walk, count: int, through: Floats
) -> None:
    """Fill `through[switch, VL]` with the flow that each switch sends on the tree in `walk`."""
    supply, lane_of = trees.supply[trees.row[destination]], pair_lane[trees.root[destination]]
    for switch in range(len(supply)):
        for lane in range(through.shape[1]):
            through[switch, lane] = supply[switch] * (lane == lane_of[switch])
    for switch in walk.order[:count]:
        for lane in range(through.shape[1]):
            through[graph.dst[walk.out[switch]], lane] += through[switch, lane]


def flow_by_lane(graph: Graph, trees: Trees, pair_lane: Bytes, lanes: int) -> Singles:
    """[VL, turn] -> flow."""

    def add_up(parts: Sequence[slice]) -> Singles:
        flows, through = np.zeros((graph.turns, lanes), np.float32), np.empty((graph.switches, lanes))
        for part in parts:
            _add_flows(graph, trees.take(part), pair_lane, make_walk(graph), through, flows)
        return flows

    return np.ascontiguousarray(
        np.add.reduce(spread(add_up, shards(slices(len(trees.root), graph.switches, 1e5), 2))).T
    )


@kernel
def _add_flows(graph: Graph, trees: Trees, pair_lane: Bytes, walk: Walk, through: Floats, flows: Singles) -> None:
    """Add each tree's flow to `flows[turn, VL]`. `walk` and `through` are scratch space."""
    for destination in range(len(trees.root)):
        count = sort_tree(graph, trees, destination, walk)
        split_by_lane(graph, trees, pair_lane, destination, walk, count, through)
        for switch in walk.order[:count]:
            onward = walk.out[graph.dst[walk.out[switch]]]
            for lane in range(through.shape[1] if onward >= 0 else 0):
                flows[graph.turn[walk.out[switch]] + onward, lane] += through[switch, lane]
