"""What LFTs put on the fabric: the load of each channel, and the entries that lead into each turn."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from routegen.algorithms.problem import Problem
from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.cdg.matching import same_channels, same_turns
from routegen.rerouting.mixed_tree import LftChange, MixedTree, make_mixed_tree, sort_lid_tree
from routegen.rerouting.subtrees import sort_broken
from routegen.runtime.arrays import Bools, Bytes, Floats, Ints
from routegen.runtime.compiled import helper, kernel, wide
from routegen.runtime.limits import NO_ROUTE
from routegen.runtime.threads import shards, slices, spread


class Usage(NamedTuple):
    load: Floats  # [LID offset, channel]
    users: Ints  # [VL, turn]: how many entries lead into it

    def copy(self) -> "Usage":
        return Usage(self.load.copy(), self.users.copy())

    def carried(self, old: Graph, new: Graph) -> "Usage":
        """The same counts for the channels and turns of `new`, which has no cable that `old` lacks."""
        return Usage(self.load.take(same_channels(old, new), axis=1), same_turns(old, new, self.users))


def highest_load(problem: Problem, load: Floats) -> float:
    """Per unit of bandwidth."""
    return float((load * problem.inverse_bandwidth).max(initial=0))


def no_usage(problem: Problem) -> Usage:
    graph = problem.graph
    return Usage(np.zeros((1 << problem.fabric.lmc, graph.channels)), np.zeros((problem.lanes, graph.turns), np.int32))


def count_all(problem: Problem, tables: LftChange, rows: Ints, broken: Bools) -> Usage:
    """The usage of many rows, counted on all cores. It changes `tables` and `broken` as `count_usage` does."""
    graph = problem.graph

    def add_up(parts: Sequence[slice]) -> Usage:
        usage = no_usage(problem)
        for part in parts:
            count_usage(graph, tables, rows[part], make_mixed_tree(graph), usage, 1, broken)
        return usage

    (load, users), *others = spread(add_up, shards(slices(len(rows), graph.switches, 1e6) or [slice(0)], 2))
    return Usage(sum((each.load for each in others), load), sum((each.users for each in others), users))


@kernel
def count_usage(
    graph: Graph, tables: LftChange, rows: Ints, mixed: MixedTree, usage: Usage, sign: int, broken: Bools
) -> None:
    """Add these rows to `usage`, or take them off it if `sign` is -1.

    It sets `broken[row]` if some route does not arrive, makes such routes movable, and removes the entries of any
    forwarding loop.
    """
    (out, flow, order, waiting), users = mixed.walk, usage.users
    for row in rows:
        count, load = sort_lid_tree(graph, tables, wide(row), mixed), usage.load[tables.offset[row]]
        broken[row] = count < len(out) - 1
        for switch in range(len(out) if broken[row] else 0):
            tables.movable[row, switch] |= not mixed.arrives[switch]
            if waiting[switch]:
                out[switch], tables.trees.ports[row, switch] = -1, NO_ROUTE
        for switch in range(len(out) if len(users) > 1 else 0):
            mixed.lanes[switch] = tables.source_lanes[tables.kind[row], switch]
        for switch in order[:count]:
            channel = out[switch]
            far = graph.dst[channel]
            load[channel] += sign * flow[switch]
            if out[far] < 0:
                continue
            if len(users) == 1:
                users[0, graph.turn[channel] + out[far]] += sign
                continue
            mixed.lanes[far] |= mixed.lanes[switch]
            for lane in range(len(users)):
                users[lane, graph.turn[channel] + out[far]] += sign * (mixed.lanes[switch] >> lane & 1)


@kernel
def take_off_lost_flow(old: Graph, new: Graph, tables: LftChange, mixed: MixedTree, load: Floats) -> None:
    """For trees that are whole on `old`, take the flow that `new` no longer delivers off the rest of its way.

    `load` is [LID offset, channel of `old`]. The routes that are broken become movable.
    """
    for row in range(len(tables.offset)):
        sort_broken(new, tables, row, mixed)
        ports, movable = tables.trees.ports[row], tables.movable[row]
        for switch in range(len(ports)):
            if not mixed.arrives[switch]:
                movable[switch] = True
                channel = old.at[switch, ports[switch]] if mixed.walk.out[switch] < 0 else -1
                while channel >= 0:
                    load[tables.offset[row], channel] -= mixed.walk.flow[switch]
                    channel = old.at[old.dst[channel], ports[old.dst[channel]]]


@helper
def _count_turns_at(graph: Graph, ports: Bytes, switch: int, users: Ints, sign: int) -> None:
    """Count the turns of one tree into and out of the channel that a switch takes."""
    channel = graph.at[switch, ports[switch]]
    if channel < 0:
        return
    onward = graph.at[graph.dst[channel], ports[graph.dst[channel]]]
    if onward >= 0:
        users[graph.turn[channel] + onward] += sign
    for other in leaving(graph, switch):
        if ports[graph.dst[other]] == graph.port[graph.reverse[other]]:
            users[graph.turn[graph.reverse[other]] + channel] += sign


@kernel
def follow_entries(graph: Graph, counted: Bytes, ports: Bytes, rows: Ints, users: Ints) -> None:
    """On one VL, make these rows of `counted` equal to `ports`, and update `users[turn]` round each changed entry."""
    for row in rows:
        was, now, differs = counted[row], ports[row], 0
        for switch in range(len(was)):  # with no branch, this is done many entries at a time
            differs |= was[switch] ^ now[switch]
        for switch in range(len(was) if differs else 0):
            if was[switch] != now[switch]:
                _count_turns_at(graph, was, switch, users, -1)
                was[switch] = now[switch]
                _count_turns_at(graph, was, switch, users, 1)
