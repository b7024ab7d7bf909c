"""Trees routed one after another, each on the channels that those before it have loaded least.

This is the balancing of SSSP routing (Hoefler, Schneider and Lumsdaine, Hot Interconnects 2009).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import hops_from, leaving
from routegen.progress import steps
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Bools, Floats, Ints, ints
from routegen.runtime.compiled import kernel, unsigned
from routegen.runtime.threads import slices


class Choices(NamedTuple):
    """For each of some roots, the channels that a tree may take. Each leads to a lower level."""

    level: Ints  # [root, switch]
    allowed: Bools  # [root, channel]


def shortest(graph: Graph, roots: Ints) -> Choices:
    """The choices that allow every shortest path."""
    hops = hops_from(graph, roots)
    narrow = hops.astype(np.int16)
    return Choices(hops, np.take(narrow, graph.dst, axis=1) < np.take(narrow, graph.src, axis=1))


class _Scratch(NamedTuple):
    load: Floats
    listed: Ints  # the allowed channels, from the root outward
    out: Ints
    cost: Floats
    flow: Floats


def route_balanced(
    graph: Graph,
    inverse_bandwidth: Floats,
    trees: Trees,
    sequence: Ints,
    choices: Callable[[Ints], Choices],
    give_up_at: float = np.inf,
) -> float:
    """Route the destinations in `sequence`, and return the highest load. It stops once that reaches `give_up_at`.

    `choices(roots)` is asked for a few roots at a time.
    """
    listed, out = np.empty(graph.channels + 1, np.int32), np.empty(graph.switches, np.int32)
    scratch = _Scratch(np.zeros(graph.channels), listed, out, np.empty(graph.switches), np.empty(graph.switches))
    highest, per_slice = 0.0, 2e7 if give_up_at == np.inf else np.clip(len(sequence) * graph.channels / 8, 2e5, 2e7)
    for part in steps("Routing", slices(len(sequence), graph.channels, per_slice)):
        roots, row = np.unique(trees.root[sequence[part]], return_inverse=True)
        level, allowed = choices(ints(roots))
        outward = ints(np.argsort(level.astype(np.int16), axis=1, kind="stable"))
        _balance(
            graph, inverse_bandwidth, trees, sequence[part], ints(row), outward, np.ascontiguousarray(allowed), scratch
        )
        if (highest := float((scratch.load * inverse_bandwidth).max(initial=0))) >= give_up_at:
            break
    return highest


@kernel
def _balance(
    graph: Graph,
    inverse_bandwidth: Floats,
    trees: Trees,
    which: Ints,
    row: Ints,
    outward: Ints,
    allowed: Bools,
    scratch: _Scratch,
) -> None:
    """Give each destination in `which` its least loaded allowed paths, and add their flow to `scratch.load`.

    `row[i]` is the row for `which[i]` in `allowed`, and in `outward`, which lists the switches by rising level.
    """
    load, listed, out, cost, flow = scratch
    count = 0
    for position in range(len(which)):
        destination, order = which[position], outward[row[position]]
        if position == 0 or row[position] != row[position - 1]:
            count = 0
            for switch in order[1:]:
                for channel in leaving(graph, switch):
                    listed[count] = channel
                    count += allowed[row[position], channel]
        supply = trees.supply[trees.row[destination]]
        for switch in range(len(order)):
            cost[switch], flow[switch] = np.inf, supply[switch]
        cost[order[0]] = 0.0
        for index in range(count):
            channel = unsigned(listed[index])
            near = unsigned(graph.src[channel])
            total = cost[unsigned(graph.dst[channel])] + (load[channel] + 1) * inverse_bandwidth[channel]
            out[near] = channel if total < cost[near] else out[near]
            cost[near] = min(cost[near], total)
        for index in range(len(order) - 1, 0, -1):
            switch = order[index]
            load[out[switch]] += flow[switch]
            flow[graph.dst[out[switch]]] += flow[switch]
            trees.ports[destination, switch] = graph.port[out[switch]]
