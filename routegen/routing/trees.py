"""Destination trees, and the load that they put on channels and turns.

The entries for one LID in all the switches' linear forwarding tables (LFTs) form a tree. Its root is the switch that
the destination is cabled to.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.runtime.arrays import Array, Bools, Bytes, Floats, Ints, Singles, ints
from routegen.runtime.compiled import helper, kernel
from routegen.runtime.threads import shards, slices, spread


class Trees(NamedTuple):
    """Switch `v` sends `supply[row[d], v]` to destination `d`, which hangs on switch `root[d]`, by `ports[d, v]`."""

    root: Ints
    row: Ints
    supply: Floats
    ports: Bytes

    def take(self, which: Array | slice) -> "Trees":
        return Trees(self.root[which], self.row[which], self.supply, self.ports[which])

    def distinct(self) -> "Trees":
        """Without those that repeat the tree before them, for work that needs the paths but not their flow."""
        return self.take(np.r_[True, (np.diff(self.root) != 0) | (self.ports[1:] != self.ports[:-1]).any(axis=1)])

    def by_switch(self) -> "Trees":
        """One unrouted tree per root, with the traffic of all the destinations there."""
        roots, merged = np.unique(self.root, return_inverse=True)
        supply = np.zeros((len(roots), self.supply.shape[1]))
        pairs, counts = np.unique(merged * len(self.supply) + self.row, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            supply[pair // len(self.supply)] += count * self.supply[pair % len(self.supply)]
        return unrouted(roots, np.arange(len(roots)), supply)


def unrouted(root: Array, row: Array, supply: Floats) -> Trees:
    return Trees(ints(root), ints(row), supply, np.zeros((len(root), supply.shape[1]), np.uint8))


class Walk(NamedTuple):
    """One tree in topological order: `order` has each switch before its parent, and leaves out the root."""

    out: Ints  # the channel that each switch takes; -1 at the root
    flow: Floats  # what it sends there, its subtree's share included
    order: Ints
    waiting: Ints  # scratch space, which is left above 0 for the switches on a forwarding loop


def make_walk(graph: Graph) -> Walk:
    out, order, waiting = np.zeros((3, graph.switches), np.int32)
    return Walk(out, np.zeros(graph.switches), order, waiting)


@helper
def sort_tree(graph: Graph, trees: Trees, destination: int, walk: Walk) -> int:
    """Fill `walk` by Kahn's topological sort, and return how many switches are in its order.

    That is all but the root, unless some have no entry or are on a forwarding loop.
    """
    out, flow, order, waiting = walk
    ports, supply, root = trees.ports[destination], trees.supply[trees.row[destination]], trees.root[destination]
    for switch in range(len(out)):
        out[switch], flow[switch], waiting[switch] = graph.at[switch, ports[switch]], supply[switch], 0
    out[root] = -1
    for switch in range(len(out)):
        if out[switch] >= 0:
            waiting[graph.dst[out[switch]]] += 1
    count = 0
    for switch in range(len(out)):
        order[count] = switch
        count += (waiting[switch] == 0) & (out[switch] >= 0)
    head = 0
    while head < count:
        parent = graph.dst[out[order[head]]]
        flow[parent] += flow[order[head]]
        waiting[parent] -= 1
        order[count] = parent
        count += (waiting[parent] == 0) & (out[parent] >= 0)
        head += 1
    return count


@helper
def add_load(walk: Walk, load: Floats) -> None:
    """Add the tree's flow to `load`, which is by channel."""
    for switch in range(len(walk.out)):
        if walk.out[switch] >= 0:
            load[walk.out[switch]] += walk.flow[switch]


@helper
def add_turn_flow(graph: Graph, walk: Walk, turn_flow: Singles) -> None:
    """Add the tree's flow to `turn_flow`, which is by turn."""
    for switch in range(len(walk.out)):
        channel = walk.out[switch]
        if channel >= 0 and walk.out[graph.dst[channel]] >= 0:
            turn_flow[graph.turn[channel] + walk.out[graph.dst[channel]]] += walk.flow[switch]


@kernel
def _accumulate(graph: Graph, trees: Trees, walk: Walk, load: Floats, turn_flow: Singles) -> None:
    """Add every tree's flow to `load`, and to `turn_flow` unless that is empty."""
    for destination in range(len(trees.root)):
        sort_tree(graph, trees, destination, walk)
        add_load(walk, load)
        if len(turn_flow):
            add_turn_flow(graph, walk, turn_flow)


def accumulate_loads(graph: Graph, trees: Trees, turns: bool = True) -> tuple[Floats, Singles]:
    """The flow on each channel, and on each turn if asked."""

    def add_up(parts: Sequence[slice]) -> tuple[Floats, Singles]:
        load, turn_flow = np.zeros(graph.channels), np.zeros(graph.turns * turns, np.float32)
        for part in parts:
            _accumulate(graph, trees.take(part), make_walk(graph), load, turn_flow)
        return load, turn_flow

    sums = spread(add_up, shards(slices(len(trees.root), graph.switches, 3e5) or [slice(0)], 4))
    return np.add.reduce([load for load, _ in sums]), np.add.reduce([turn_flow for _, turn_flow in sums])


def trees_using(graph: Graph, trees: Trees, turns: Bools) -> Ints:
    """The destinations whose trees hold any of these turns."""
    found = np.zeros(len(trees.root), np.bool_)
    spread(lambda part: _find(graph, trees.take(part), turns, found[part]), slices(len(found), graph.switches, 1e6))
    return ints(np.flatnonzero(found))


@kernel
def _find(graph: Graph, trees: Trees, turns: Bools, found: Bools) -> None:
    """Set `found[destination]` if its tree takes a turn that is set in `turns`."""
    for destination in range(len(found)):
        ports, root = trees.ports[destination], trees.root[destination]
        for switch in range(len(ports)):
            channel = graph.at[switch, ports[switch]]
            if switch != root and graph.dst[channel] != root:
                onward = graph.at[graph.dst[channel], ports[graph.dst[channel]]]
                found[destination] |= turns[graph.turn[channel] + onward]


def deeper_than(graph: Graph, trees: Trees, hops: int) -> Ints:
    """The destinations that some switch takes more hops to reach."""
    depth = np.zeros(len(trees.root), np.int32)
    parts = slices(len(depth), graph.switches, 1e6)
    spread(lambda part: _measure_depth(graph, trees.take(part), make_walk(graph), depth[part]), parts)
    return ints(np.flatnonzero(depth > hops))


@kernel
def _measure_depth(graph: Graph, trees: Trees, walk: Walk, depth: Ints) -> None:
    """Fill `depth[destination]` with the hops of its tree's longest path."""
    for destination in range(len(depth)):
        # The order goes by height above the leaves, so the deepest path is the last to arrive.
        count, height = sort_tree(graph, trees, destination, walk), walk.waiting
        for switch in walk.order[:count]:
            height[graph.dst[walk.out[switch]]] = height[switch] + 1
        depth[destination] = height[trees.root[destination]]
