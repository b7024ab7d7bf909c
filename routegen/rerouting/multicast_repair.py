"""Making one multicast tree again from what is left of it."""

from heapq import heappop, heappush
from typing import Literal

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import hops_from
from routegen.rerouting.acyclic_turns import AcyclicTurns, join_tree
from routegen.runtime.arrays import Bools, Ints, ints
from routegen.runtime.limits import MAX_HOPS


def is_whole(graph: Graph, forest: Bools) -> bool:
    return bool(forest.sum() == 2 * (graph.switches - 1))


def is_forest(graph: Graph, channels: Bools) -> bool:
    """Whether these channels can be part of a multicast tree: whole cables, with no loop and no path too long."""
    if (channels != channels[graph.reverse]).any():
        return False
    piece, depth = _pieces(graph, channels)
    has_no_loop = channels.sum() == 2 * (graph.switches - len(np.unique(piece)))
    return bool(has_no_loop and 2 * depth.max() <= MAX_HOPS + 1 and is_shallow(graph, channels))


def _from_centre(graph: Graph, forest: Bools, switch: int) -> Ints:
    """Hops from the middle of the piece that this switch is in; -1 outside it."""
    one = hops_from(graph, ints([hops_from(graph, ints([switch]), forest).argmax()]), forest)[0]
    other = hops_from(graph, ints([one.argmax()]), forest)[0]
    centre = np.where(one >= 0, np.maximum(one, other), graph.switches).argmin()
    return ints(hops_from(graph, ints([centre]), forest)[0])


def _pieces(graph: Graph, forest: Bools) -> tuple[Ints, Ints]:
    """By switch, a member of its piece, and its hops from the middle of that."""
    piece, depth = ints(np.arange(graph.switches)), np.zeros(graph.switches, np.int32)
    waiting = np.bincount(graph.src[forest], minlength=graph.switches) > 0
    while waiting.any():
        hops = _from_centre(graph, forest, first := int(waiting.argmax()))
        piece[hops >= 0], depth[hops >= 0], waiting[hops >= 0] = first, hops[hops >= 0], False
    return piece, depth


def bridges(graph: Graph, forest: Bools) -> Ints:
    """If a forest is in two pieces, the channels from one to the other, those nearest their middles first."""
    if forest.sum() != 2 * (graph.switches - 2):
        return ints([])
    piece, depth = _pieces(graph, forest)
    across = np.flatnonzero(piece[graph.src] < piece[graph.dst])
    return ints(across[np.argsort(depth[graph.src[across]] + depth[graph.dst[across]], kind="stable")])


def is_shallow(graph: Graph, tree: Bools) -> bool:
    """Whether no path on it has too many hops."""
    end = hops_from(graph, ints([0]), tree).argmax(axis=1)
    return bool(hops_from(graph, ints(end), tree).max() <= MAX_HOPS)


def rejoin(
    graph: Graph, turns: AcyclicTurns, forest: Bools, fallback: Literal["regrow", "force"] | None = None
) -> Bools | None:
    """Hang the pieces onto the largest, as near its middle as VL 0 allows. None if no tree of few enough hops fits.

    Only a tree that keeps all the forest's cables can be loaded safely: with a dropped cable, a mixture of old and new
    multicast entries has a forwarding loop. Where no cable fits, "regrow" drops the cables of the remaining pieces and
    hangs their switches on one by one, and "force" takes a cable although its turns close a cycle.
    """
    piece, depth = _pieces(graph, forest)
    joined, tree, kept = piece == np.bincount(piece).argmax(), forest.copy(), turns.kept[0].copy()
    _grow(graph, turns, tree, joined, depth, force=False)
    if fallback == "regrow":
        tree &= joined[graph.src]
        depth[~joined] = 0
    if fallback:
        _grow(graph, turns, tree, joined, depth, force=fallback == "force")
    if joined.all() and is_shallow(graph, tree):
        return tree
    turns.kept[0], turns.refused[0] = kept, False
    return None


def _grow(graph: Graph, turns: AcyclicTurns, tree: Bools, joined: Bools, depth: Ints, force: bool) -> None:
    """Grow `tree` by Prim's algorithm, a whole piece at a time. `joined` and `depth` are by switch."""
    queue: list[tuple[int, int]] = []
    fresh, refused = joined.copy(), []
    while not joined.all():
        channels = np.flatnonzero(fresh[graph.src] & ~joined[graph.dst])
        for candidate in zip(
            (depth[graph.src[channels]] + depth[graph.dst[channels]]).tolist(), channels.tolist(), strict=True
        ):
            heappush(queue, candidate)
        while queue:
            channel = heappop(queue)[1]
            if not joined[graph.dst[channel]]:
                if join_tree(graph, turns, tree, channel):
                    break
                refused.append(channel)
        else:
            if not force:
                return
            channel = next(each for each in refused if not joined[graph.dst[each]])
            tree[channel] = tree[graph.reverse[channel]] = True
        hops = hops_from(graph, graph.dst[channel : channel + 1], tree & ~joined[graph.dst])[0]
        fresh = hops >= 0
        joined[fresh], depth[fresh] = True, depth[graph.src[channel]] + 1 + hops[fresh]
