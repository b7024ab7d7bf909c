"""Refusing many turns at once, by landmarks.

Showing that one turn closes a cycle takes a search of the channel dependency graph, and on a fat tree a repair meets
thousands of such turns. But their cycles all pass a few channels. With those as landmarks, a turn closes a cycle if the
channel that it enters leads to a landmark, and that landmark leads to the channel that it leaves. This is a partial
2-hop cover (Cohen, Halperin, Kaplan and Zwick, "Reachability and distance queries via 2-hop labels", 2003).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from routegen.cdg import Graph
from routegen.cdg.acyclic import Acyclic
from routegen.cdg.heap import pop, push
from routegen.runtime.arrays import Bools, Floats, Ints
from routegen.runtime.compiled import helper, kernel, unsigned

_SAMPLE = 16  # failed turns, which cost about as much as one use of landmarks
_LANDMARKS = 64  # the bits of a label
_MOST_PATHS = 1e100


class Landmarks(NamedTuple):
    failed: Ints  # [VL, item]: a count, and then the two channels of each turn that has failed since the last use
    paths: Floats  # [0, channel]: how many lead there from the failed turns. [1, channel]: from there to them
    labels: NDArray[np.int64]  # likewise, a bit for each landmark that leads there, and for each that it leads to


def make_landmarks(graph: Graph, lanes: int) -> Landmarks:
    failed = np.zeros((lanes, 1 + 2 * _SAMPLE), np.int32)
    return Landmarks(failed, np.empty((2, graph.channels)), np.empty((2, graph.channels), np.int64))


@helper
def note_failure(
    graph: Graph, landmarks: Landmarks, lane: int, dag: Acyclic, refused: Bools, leaves: int, enters: int
) -> None:
    """Note that a turn closes a cycle in `dag`. After enough such, mark in `refused` those that close like cycles."""
    failed = landmarks.failed[lane]
    failed[1 + 2 * failed[0]], failed[2 + 2 * failed[0]] = leaves, enters
    failed[0] = (failed[0] + 1) % _SAMPLE
    if failed[0] == 0:
        _refuse_by_landmarks(graph, landmarks, failed, dag, refused)


@helper
def _onward(graph: Graph, channel: int) -> tuple[int, int, int]:
    """The first turn out of a channel, the channel that it enters, and how many there are."""
    first = graph.first[graph.dst[channel]]
    return graph.turn[channel] + first, first, graph.first[graph.dst[channel] + 1] - first


@kernel
def _refuse_by_landmarks(graph: Graph, landmarks: Landmarks, failed: Ints, dag: Acyclic, refused: Bools) -> None:
    """Take for landmarks the channels on most cycles of the `failed` turns, and refuse each turn that they can."""
    kept, order, channels = dag.kept, dag.slots, len(dag.rank)
    paths_to, paths_from = landmarks.paths[0], landmarks.paths[1]
    comes_from, leads_to = landmarks.labels[0], landmarks.labels[1]
    for channel in range(channels):
        order[dag.rank[channel]] = channel
        paths_to[channel] = paths_from[channel] = 0.0
        comes_from[channel] = leads_to[channel] = 0
    for index in range(_SAMPLE):
        paths_from[failed[1 + 2 * index]] = paths_to[failed[2 + 2 * index]] = 1.0
    for channel in order:
        (turn, first, count), paths = _onward(graph, channel), min(paths_to[channel], _MOST_PATHS)
        for step in range(count if paths else 0):
            paths_to[unsigned(first + step)] += paths * kept[unsigned(turn + step)]
    size = 0
    for channel in order[::-1]:
        (turn, first, count), paths = _onward(graph, channel), paths_from[channel]
        for step in range(count if paths_to[channel] else 0):
            paths += paths_from[unsigned(first + step)] * kept[unsigned(turn + step)]
        paths_from[channel] = min(paths, _MOST_PATHS)
        if paths * paths_to[channel]:
            push(dag.heap, size, -paths * paths_to[channel], channel)
            size += 1
    for bit in range(min(size, _LANDMARKS)):
        landmark = pop(dag.heap, size - bit)
        comes_from[landmark] = leads_to[landmark] = 1 << bit
    for channel in order:
        (turn, first, count), label = _onward(graph, channel), comes_from[channel]
        for step in range(count if label else 0):
            comes_from[unsigned(first + step)] |= label * kept[unsigned(turn + step)]
    for channel in order[::-1]:
        (turn, first, count), label = _onward(graph, channel), leads_to[channel]
        for step in range(count):
            label |= leads_to[unsigned(first + step)] * kept[unsigned(turn + step)]
        leads_to[channel] = label
    for channel in range(channels):
        (turn, first, count), label = _onward(graph, channel), comes_from[channel]
        for step in range(count if label else 0):
            refused[unsigned(turn + step)] |= label & leads_to[unsigned(first + step)] != 0
