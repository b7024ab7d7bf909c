"""Shortest-path trees that each use as few channels as they can, so that all senders share one trunk."""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.progress import steps
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Bools, Floats, Ints
from routegen.runtime.compiled import kernel, unsigned
from routegen.runtime.limits import MAX_PORTS
from routegen.runtime.threads import slices


class _Scratch(NamedTuple):
    load: Floats  # by channel
    queue: Ints  # the switches in breadth-first order
    taken: Ints  # the channel of each switch in the queue
    flow: Floats  # by switch
    seen: Bools
    inward: Ints  # the channels into the switch in hand, sorted by `keys`
    keys: Floats  # their loads per unit of bandwidth


def route_on_trunks(graph: Graph, inverse_bandwidth: Floats, trees: Trees) -> None:
    """Route each tree breadth first from its root, along the least loaded channels first.

    On a fat tree this gives each destination a way down of its own, however the ports are cabled.
    """
    load, (queue, taken) = np.full(graph.channels, 2.0**-20), np.empty((2, graph.switches), np.int32)
    seen, inward = np.empty(graph.switches, np.bool_), np.empty(MAX_PORTS, np.int32)
    scratch = _Scratch(load, queue, taken, np.empty(graph.switches), seen, inward, np.empty(MAX_PORTS))
    for part in steps("Finding first routes", slices(len(trees.root), graph.channels, 1e8)):
        _route(graph, inverse_bandwidth, trees.take(part), scratch)


@kernel
def _route(graph: Graph, inverse_bandwidth: Floats, trees: Trees, scratch: _Scratch) -> None:
    """Fill `trees.ports`, and add each tree's flow to `scratch.load` before the next is routed."""
    load, queue, taken, flow, seen, inward, keys = scratch
    for destination in range(len(trees.root)):
        for switch in range(len(seen)):
            seen[switch] = False
        queue[0], seen[trees.root[destination]], head, count = trees.root[destination], True, 0, 1
        while count < len(seen):
            listed = 0
            for out in leaving(graph, queue[head]):
                if not seen[unsigned(graph.dst[out])]:
                    channel, slot = graph.reverse[out], listed
                    key = load[channel] * inverse_bandwidth[channel]
                    while slot and keys[slot - 1] > key:
                        inward[slot], keys[slot] = inward[slot - 1], keys[slot - 1]
                        slot -= 1
                    inward[slot], keys[slot] = channel, key
                    listed += 1
            for channel in inward[:listed]:
                switch = graph.src[channel]
                if not seen[switch]:
                    seen[switch], queue[count], trees.ports[destination, switch] = True, switch, graph.port[channel]
                    taken[count] = channel
                    count += 1
            head += 1
        supply = trees.supply[trees.row[destination]]
        for switch in range(len(flow)):
            flow[switch] = supply[switch]
        for position in range(count - 1, 0, -1):
            channel = taken[position]
            load[channel] += flow[queue[position]]
            flow[graph.dst[channel]] += flow[queue[position]]
