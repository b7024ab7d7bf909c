"""The complete channel dependency graph: a vertex per channel, an edge per turn from one channel into the next."""

from typing import NamedTuple

import numpy as np

from routegen.runtime.arrays import Bools, Ints, ints, runs
from routegen.runtime.compiled import helper, kernel
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_TURNS, NO_ROUTE

_CACHE_LINE = 16  # entries


class Graph(NamedTuple):
    """Switch `v` has channels `first[v]:first[v + 1]`. The turn from channel `a` into `b` has index `turn[a] + b`."""

    first: Ints
    src: Ints  # by channel, the switch that it leaves
    dst: Ints  # the switch that it enters
    port: Ints  # its output port at `src`
    reverse: Ints  # the other direction of its cable
    turn: Ints
    at: Ints  # [switch, port] -> channel, or -1

    @property
    def switches(self) -> int:
        return len(self.first) - 1

    @property
    def channels(self) -> int:
        return len(self.src)

    @property
    def turns(self) -> int:
        return int((np.diff(self.first).astype(np.int64) ** 2).sum())


def make_graph(switches: int, src: Ints, dst: Ints, port: Ints, reverse: Ints) -> Graph:
    first = np.searchsorted(src, np.arange(switches + 1))
    fan_out = np.diff(first)[dst]
    if fan_out.sum() > MAX_TURNS:
        raise InputError(f"the fabric has {fan_out.sum():,} pairs of cables that meet, and the limit is {MAX_TURNS:,}")
    # Rows of a power of two would crowd into a few sets of the processor's cache.
    at = np.full((switches, NO_ROUTE + 1 + _CACHE_LINE), -1, np.int32)
    at[src, port] = np.arange(len(src))
    return Graph(ints(first), src, dst, port, reverse, ints(np.cumsum(fan_out) - fan_out - first[dst]), at)


def turn_ends(graph: Graph, turns: Ints) -> tuple[Ints, Ints]:
    """The channel that each turn leaves, and the one it enters."""
    leaves = np.searchsorted(graph.turn + graph.first[graph.dst], turns, "right") - 1
    return ints(leaves), ints(turns - graph.turn[leaves])


def turns_within(graph: Graph, chosen: Bools) -> Ints:
    """Every turn between two chosen channels, bar U-turns: all that multicast can do on a tree."""
    leaves = np.flatnonzero(chosen)
    fan_out = np.diff(graph.first)[graph.dst[leaves]]
    enters, leaves = runs(graph.first[graph.dst[leaves]], fan_out), np.repeat(leaves, fan_out)
    return ints((graph.turn[leaves] + enters)[chosen[enters] & (graph.reverse[leaves] != enters)])


@helper
def leaving(graph: Graph, switch: int) -> range:
    """The channels that leave a switch."""
    return range(graph.first[switch], graph.first[switch + 1])


def hops_from(graph: Graph, roots: Ints, usable: Bools | None = None) -> Ints:
    """[root, switch] -> the fewest hops over usable channels, or -1."""
    hops = np.full((len(roots), graph.switches), -1, np.int32)
    usable = np.ones(graph.channels, np.bool_) if usable is None else usable
    _breadth_first(graph, ints(roots), usable, hops, np.empty(graph.switches, np.int32))
    return hops


@kernel
def _breadth_first(graph: Graph, roots: Ints, usable: Bools, all_hops: Ints, queue: Ints) -> None:
    """Fill each row of `all_hops`, which starts as -1, by breadth-first search from its root."""
    for row in range(len(roots)):
        hops = all_hops[row]
        queue[0], hops[roots[row]], head, count = roots[row], 0, 0, 1
        while head < count < len(hops):
            for channel in leaving(graph, queue[head]):
                far = graph.dst[channel]
                if hops[far] < 0 and usable[channel]:
                    hops[far], queue[count] = hops[queue[head]] + 1, far
                    count += 1
            head += 1
