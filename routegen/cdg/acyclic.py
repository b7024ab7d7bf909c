"""Sets of turns that stay acyclic as they grow (Pearce and Kelly, "A dynamic topological sort algorithm", 2006)."""

from typing import NamedTuple

import numpy as np

from routegen.cdg.graph import Graph, leaving
from routegen.cdg.heap import Heap, make_heap, pop, push
from routegen.runtime.arrays import Bools, Ints
from routegen.runtime.compiled import helper, kernel, wide


class Acyclic(NamedTuple):
    """Every kept turn leads to a channel of higher rank. The rest is scratch space."""

    kept: Bools  # by turn
    rank: Ints  # by channel
    seen: Bools
    found: Ints
    slots: Ints
    heap: Heap


def make_acyclic(graph: Graph, rank: Ints) -> Acyclic:
    """An empty set. It copies `rank`, and changes that order as little as it can."""
    count = graph.channels
    found, slots = np.empty((2, count), np.int32)
    return Acyclic(
        np.zeros(graph.turns, np.bool_), rank.copy(), np.zeros(count, np.bool_), found, slots, make_heap(count)
    )


@helper
def _gather(graph: Graph, dag: Acyclic, start: int, bound: int, forward: bool, count: int) -> int:
    """Append what `start` reaches (or what reaches it) without passing rank `bound`. Stops early at `bound` itself."""
    head = count
    dag.found[count], dag.seen[start] = start, True
    count += 1
    while head < count:
        channel = dag.found[head]
        head += 1
        for out in leaving(graph, graph.dst[channel] if forward else graph.src[channel]):
            other = out if forward else graph.reverse[out]
            if dag.seen[other] or (dag.rank[other] > bound if forward else dag.rank[other] < bound):
                continue
            if dag.kept[graph.turn[channel] + other if forward else graph.turn[other] + channel]:
                dag.found[count], dag.seen[other] = other, True
                count += 1
                if dag.rank[other] == bound:
                    return count
    return count


@kernel
def add_turn(graph: Graph, dag: Acyclic, leaves: int, enters: int) -> bool:
    """Keep the turn from channel `leaves` into `enters` unless it would close a cycle, and say whether it is kept.

    If the rank falls on it, only channels with ranks between its two are searched and reordered.
    """
    if dag.rank[leaves] > dag.rank[enters]:
        later = count = _gather(graph, dag, enters, dag.rank[leaves], True, 0)
        closes = dag.seen[leaves]
        if not closes:
            count = _gather(graph, dag, leaves, dag.rank[enters], False, later)
        for index in range(count):
            dag.seen[dag.found[index]] = False
        if closes:
            return False
        # Both sets keep their inner order and share out their ranks, the set that reaches `leaves` first.
        for index in range(count):
            push(dag.heap, index, dag.rank[dag.found[index]], index)
        earlier_at, later_at = 0, count - later
        for slot in range(count):
            index = pop(dag.heap, count - slot)
            if index < later:
                dag.slots[index] = later_at
                later_at += 1
            else:
                dag.slots[index] = earlier_at
                earlier_at += 1
            dag.heap.item[count - slot - 1] = dag.rank[dag.found[index]]
        for index in range(count):
            dag.rank[dag.found[index]] = dag.heap.item[count - 1 - dag.slots[index]]
    dag.kept[graph.turn[leaves] + enters] = True
    return True


@kernel
def add_turns(graph: Graph, dag: Acyclic, leaves: Ints, enters: Ints) -> None:
    """Call `add_turn` for each pair of channels, in order."""
    for index in range(len(leaves)):
        add_turn(graph, dag, wide(leaves[index]), wide(enters[index]))
