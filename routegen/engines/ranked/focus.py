"""Shortest-path trees that each keep to as few channels as they can."""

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
    load: Floats
    queue: Ints
    taken: Ints  # the channel of each switch in the queue
    flow: Floats
    seen: Bools
    offers: Ints  # the channels into the switch in hand, sorted by `keys`
    keys: Floats


def route_focused(graph: Graph, slowness: Floats, trees: Trees) -> None:
    """Breadth first from each root, along its least loaded channels first, so that all senders agree on one trunk.

    On a fat tree this gives each destination a way down of its own, however the ports are cabled.
    """
    load, (queue, taken) = np.full(graph.channels, 2.0**-20), np.empty((2, graph.switches), np.int32)
    seen, offers = np.empty(graph.switches, np.bool_), np.empty(MAX_PORTS, np.int32)
    scratch = _Scratch(load, queue, taken, np.empty(graph.switches), seen, offers, np.empty(MAX_PORTS))
    for part in steps("Laying first routes", slices(len(trees.root), graph.channels, 1e8)):
        _focus(graph, slowness, trees.take(part), scratch)


@kernel
def _focus(graph: Graph, slowness: Floats, trees: Trees, scratch: _Scratch) -> None:
    load, queue, taken, flow, seen, offers, keys = scratch
    for destination in range(len(trees.root)):
        for switch in range(len(seen)):
            seen[switch] = False
        queue[0], seen[trees.root[destination]], head, count = trees.root[destination], True, 0, 1
        while count < len(seen):
            offered = 0
            for out in leaving(graph, queue[head]):
                if not seen[unsigned(graph.dst[out])]:
                    channel, slot = graph.reverse[out], offered
                    key = load[channel] * slowness[channel]
                    while slot and keys[slot - 1] > key:
                        offers[slot], keys[slot] = offers[slot - 1], keys[slot - 1]
                        slot -= 1
                    offers[slot], keys[slot] = channel, key
                    offered += 1
            for channel in offers[:offered]:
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
