"""Finding a cycle among the turns in use."""

from typing import NamedTuple

import numpy as np

from routegen.cdg.graph import Graph, leaving
from routegen.runtime.arrays import Bools, Ints
from routegen.runtime.compiled import helper, kernel

_UNSEEN, _DONE = -1, -2


class CycleSearch(NamedTuple):
    """A depth-first search that can go on after the caller has removed turns, without starting over."""

    used: Bools  # by turn
    depth: Ints  # by channel, its place on the stack, or _UNSEEN or _DONE
    cursor: Ints  # by channel, the next onward channel to try
    stack: Ints  # the channels of the present path
    state: Ints  # the next root, and the stack's height


def make_cycle_search(graph: Graph, used: Bools) -> CycleSearch:
    depth, stack = np.full((2, graph.channels), _UNSEEN, np.int32)
    return CycleSearch(used, depth, graph.first[graph.dst], stack, np.zeros(2, np.int32))


@kernel
def next_cycle(graph: Graph, search: CycleSearch) -> tuple[int, int]:
    """Where on `search.stack` a cycle starts and ends; nowhere if there is none. It recurs until a turn of it goes."""
    used, depth, cursor, stack, state = search
    root, height = state[0], _unwind(graph, used, depth, stack, state[1])
    while True:
        if height == 0:
            while root < len(depth) and depth[root] == _DONE:
                root += 1
            if root == len(depth):
                state[0], state[1] = root, 0
                return 0, 0
            stack[0], depth[root], height = root, 0, 1
        top = stack[height - 1]
        onward, end = cursor[top], graph.first[graph.dst[top] + 1]
        while onward < end and (not used[graph.turn[top] + onward] or depth[onward] == _DONE):
            onward += 1
        cursor[top] = onward
        if onward == end:
            depth[top] = _DONE
            height -= 1
        elif depth[onward] == _UNSEEN:
            stack[height], depth[onward] = onward, height
            height += 1
        else:
            state[0], state[1] = root, height
            return int(depth[onward]), height


@helper
def _unwind(graph: Graph, used: Bools, depth: Ints, stack: Ints, height: int) -> int:
    """Cut the stack at the first turn that is gone."""
    for kept in range(1, height):
        if not used[graph.turn[stack[kept - 1]] + stack[kept]]:
            for dropped in range(kept, height):
                depth[stack[dropped]] = _UNSEEN
            return kept
    return height


def short_cycle(graph: Graph, used: Bools) -> list[int]:
    """A cycle that a person can follow: the shortest through the first channel found on one. Nothing if acyclic."""
    search = make_cycle_search(graph, used)
    start, end = next_cycle(graph, search)
    if start == end:
        return []
    first = int(search.stack[start])
    before = np.full(graph.channels, -1, np.int32)
    _search_back_to(graph, used, first, before, np.empty(graph.channels + 1, np.int32))
    cycle = [int(before[first])]
    while cycle[-1] != first:
        cycle.append(int(before[cycle[-1]]))
    return cycle[::-1]


@kernel
def _search_back_to(graph: Graph, used: Bools, start: int, before: Ints, queue: Ints) -> None:
    """Search breadth first from `start` until it is reached again, noting in `before` how each channel was."""
    queue[0], head, count = start, 0, 1
    while before[start] < 0:
        channel = queue[head]
        head += 1
        for onward in leaving(graph, graph.dst[channel]):
            if used[graph.turn[channel] + onward] and before[onward] < 0:
                before[onward], queue[count] = channel, onward
                count += 1
