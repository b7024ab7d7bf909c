"""The turns that one step of a repair may use: those in force, and any more that close no cycle with them.

This is the channel dependency graph of each virtual lane (VL), kept acyclic by Pearce and Kelly's method as it grows.
"""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.acyclic import Acyclic, add_turn, make_acyclic
from routegen.cdg.graph import leaving
from routegen.rerouting.landmarks import Landmarks, make_landmarks, note_failure
from routegen.runtime.arrays import Bools, Ints
from routegen.runtime.compiled import helper, kernel, unsigned, wide
from routegen.runtime.limits import MAX_PORTS


class AcyclicTurns(NamedTuple):
    """An acyclic set of turns for each VL. Turns are added on trial, and then all confirmed or all withdrawn."""

    kept: Bools  # [VL, turn]
    rank: Ints  # [VL, channel]: every kept turn leads to a higher rank
    refused: Bools  # [VL, turn]: known to close a cycle
    scratch: Acyclic
    landmarks: Landmarks
    on_trial: Ints  # rows of VL and turn
    trial_size: Ints  # one item: how many rows are filled


def make_acyclic_turns(graph: Graph, used: Bools) -> AcyclicTurns | None:
    """The set of the turns `used[VL, turn]`, or None if those of some VL form a cycle."""
    rank = np.empty((len(used), graph.channels), np.int32)
    for lane, kept in enumerate(used):
        if not _sort(graph, kept, rank[lane], *np.zeros((2, graph.channels + 1), np.int32)):
            return None
    on_trial = np.empty((4 * (graph.switches * len(used) + MAX_PORTS), 2), np.int32)
    scratch = make_acyclic(graph, rank[0]), make_landmarks(graph, len(used))
    return AcyclicTurns(used, rank, np.zeros_like(used), *scratch, on_trial, np.zeros(1, np.int32))


@kernel
def _sort(graph: Graph, kept: Bools, rank: Ints, waiting: Ints, order: Ints) -> bool:
    """Fill `rank` with a topological order of the `kept` turns (Kahn, 1962), and say whether there is one.

    `waiting` and `order` are scratch space by channel, and start as zeros.
    """
    for channel in range(len(rank)):
        for onward in leaving(graph, graph.dst[channel]):
            waiting[unsigned(onward)] += kept[unsigned(graph.turn[channel] + onward)]
    count = head = 0
    for channel in range(len(rank)):
        order[count] = channel
        count += waiting[channel] == 0
    while head < count:
        channel = order[head]
        rank[channel] = head
        head += 1
        for onward in leaving(graph, graph.dst[channel]):
            if kept[unsigned(graph.turn[channel] + onward)]:
                waiting[onward] -= 1
                order[count] = onward
                count += waiting[onward] == 0
    return count == len(rank)


@helper
def confirm(turns: AcyclicTurns) -> None:
    turns.trial_size[0] = 0


@helper
def withdraw(turns: AcyclicTurns) -> None:
    for index in range(turns.trial_size[0]):
        turns.kept[turns.on_trial[index, 0], turns.on_trial[index, 1]] = False
    turns.trial_size[0] = 0


@kernel
def _try_new_turn(graph: Graph, turns: AcyclicTurns, lane: int, leaves: int, enters: int) -> bool:
    """Put a turn that is not yet kept on trial. If it closes a cycle, withdraw the trial and return False."""
    turn, size = graph.turn[leaves] + enters, turns.trial_size[0]
    _, _, seen, found, slots, heap = turns.scratch
    dag = Acyclic(turns.kept[lane], turns.rank[lane], seen, found, slots, heap)
    if add_turn(graph, dag, leaves, enters):
        turns.on_trial[size, 0], turns.on_trial[size, 1], turns.trial_size[0] = lane, turn, size + 1
        return True
    withdraw(turns)
    # It may have clashed only with the others on trial.
    turns.refused[lane, turn] = size == 0 or not add_turn(graph, dag, leaves, enters)
    turns.kept[lane, turn] = False
    if turns.refused[lane, turn]:
        note_failure(graph, turns.landmarks, lane, dag, turns.refused[lane], leaves, enters)
    return False


@helper
def try_turn(graph: Graph, turns: AcyclicTurns, lanes: int, leaves: int, enters: int) -> bool:
    """Put a turn on trial in each VL of a bit mask. If it closes a cycle, the whole trial is withdrawn."""
    if leaves < 0 or enters < 0:
        return True
    turn = graph.turn[leaves] + enters
    for lane in range(len(turns.kept)):
        if lanes >> lane & 1 and not turns.kept[lane, turn]:
            if turns.refused[lane, turn] or enters == graph.reverse[leaves]:
                withdraw(turns)
                return False
            if not _try_new_turn(graph, turns, wide(lane), wide(leaves), wide(enters)):
                return False
    return True


@helper
def is_refused(graph: Graph, turns: AcyclicTurns, lanes: int, leaves: int, enters: int) -> bool:
    """A quick test, which knows only what was tried before."""
    refused = False
    for lane in range(len(turns.kept) if leaves >= 0 and enters >= 0 else 0):
        refused |= lanes >> lane & 1 != 0 and turns.refused[lane, graph.turn[leaves] + enters]
    return refused


@kernel
def join_tree(graph: Graph, turns: AcyclicTurns, tree: Bools, channel: int) -> bool:
    """Add a cable to the multicast `tree` (by channel) if VL 0 can take the turns at both ends, and say so."""
    for out in (channel, wide(graph.reverse[channel])):
        for other in leaving(graph, graph.src[out]):
            for leaves, enters in ((wide(graph.reverse[other]), out), (wide(graph.reverse[out]), wide(other))):
                if tree[other] and not try_turn(graph, turns, 1, leaves, enters):
                    return False
    confirm(turns)
    tree[channel] = tree[graph.reverse[channel]] = True
    return True
