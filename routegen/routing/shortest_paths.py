"""Shortest-path trees under channel weights."""

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.cdg.heap import Heap, make_heap, pop, push
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Bytes, Floats
from routegen.runtime.compiled import helper, kernel
from routegen.runtime.threads import slices, spread


@helper
def dijkstra(graph: Graph, weight: Floats, root: int, ports: Bytes, distance: Floats, heap: Heap) -> None:
    """Point each switch along its lightest path to the root. The heap must be able to hold every channel."""
    for switch in range(len(distance)):
        distance[switch] = np.inf
    distance[root], size = 0.0, 1
    push(heap, 0, 0.0, root)
    while size:
        reached, near = heap.key[0], pop(heap, size)
        size -= 1
        if reached == distance[near]:
            for out in leaving(graph, near):
                far, channel = graph.dst[out], graph.reverse[out]
                if reached + weight[channel] < distance[far]:
                    distance[far], ports[far] = reached + weight[channel], graph.port[channel]
                    push(heap, size, distance[far], far)
                    size += 1


@kernel
def _lightest_trees(graph: Graph, weight: Floats, trees: Trees, distance: Floats, heap: Heap) -> None:
    """Fill `trees.ports` by Dijkstra's algorithm. `weight` is by channel, and the rest is scratch space."""
    for destination in range(len(trees.root)):
        dijkstra(graph, weight, trees.root[destination], trees.ports[destination], distance, heap)


def route_lightest(graph: Graph, weight: Floats, trees: Trees) -> None:
    """Give every destination its lightest paths."""

    def route(part: slice) -> None:
        _lightest_trees(graph, weight, trees.take(part), np.empty(graph.switches), make_heap(graph.channels))

    spread(route, slices(len(trees.root), graph.channels, 5e5))
