"""How often the several LIDs of a port, at an LMC above 0, take different paths."""

import numpy as np

from routegen.cdg import Graph
from routegen.routing.model import Routing
from routegen.routing.trees import Trees, Walk, make_walk, sort_tree
from routegen.runtime.arrays import Bools
from routegen.runtime.compiled import kernel
from routegen.runtime.limits import NO_ROUTE
from routegen.runtime.threads import slices, spread


def path_diversity(routing: Routing, base: Trees) -> float | None:
    """The share of the pairs of hosts on different switches that have more than one path, or None at LMC 0.

    `base` has the tree of each host's base LID.
    """
    fabric, graph, senders = routing.fabric, routing.graph, routing.fabric.hosts_by_switch
    pairs = len(fabric.hosts) ** 2 - int((senders.astype(np.int64) ** 2).sum())
    if not (fabric.lmc and pairs):
        return None
    first, count = fabric.endpoints.lid[fabric.hosts], fabric.endpoints.lid_count[fabric.hosts]

    def diverse_pairs(part: slice) -> int:
        trees = base.take(part)
        parts_ways = np.zeros(trees.ports.shape, np.bool_)
        for offset in range(1, 1 << fabric.lmc):
            ports = routing.ports[first[part] + offset % count[part]]
            parts_ways |= (ports != trees.ports) & (ports != NO_ROUTE)
        _pass_to_leaves(graph, trees, make_walk(graph), parts_ways)
        return int(parts_ways.sum(axis=0) @ senders)

    return sum(spread(diverse_pairs, slices(len(first), graph.switches << fabric.lmc, 1e6))) / pairs


@kernel
def _pass_to_leaves(graph: Graph, trees: Trees, walk: Walk, marked: Bools) -> None:
    """Set `marked[destination, switch]` wherever it is set for a switch on the path from there, the root excepted."""
    for destination in range(len(marked)):
        marked[destination, trees.root[destination]] = False
        for position in range(sort_tree(graph, trees, destination, walk) - 1, -1, -1):
            switch = walk.order[position]
            marked[destination, switch] |= marked[destination, graph.dst[walk.out[switch]]]
