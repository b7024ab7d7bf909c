"""Sharing the pairs of switches out over virtual lanes (VLs), so that each VL's dependencies are acyclic."""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.multicast_tree import illegal_turns
from routegen.cdg import Graph
from routegen.cdg.acyclic import Acyclic, add_turn, add_turns, make_acyclic
from routegen.cdg.channel_order import illegal_lanes
from routegen.cdg.graph import turn_ends, turns_within
from routegen.routing.trees import Trees, Walk, make_walk, sort_tree
from routegen.runtime.arrays import Bools, Bytes, Ints, Singles, ints
from routegen.runtime.compiled import helper, kernel, wide
from routegen.runtime.limits import MAX_LANES
from routegen.runtime.threads import slices


class _Paths(NamedTuple):
    """The trees that end at switch `v` are `by_root[first[v]:first[v + 1]]`."""

    by_root: Ints
    first: Ints
    blocked: Bools  # turns known to close a cycle
    added: Ints  # the turns of the pair in hand, to take back if it does not fit


class Lane:
    """One VL's acyclic set of turns, which grows as pairs of switches are put into it."""

    def __init__(self, graph: Graph, trees: Trees, rank: Ints, multicast: Bools | None = None) -> None:
        """An empty lane, or one that holds the multicast tree. It is quickest if `rank` allows most that is offered."""
        self._graph, self._trees, self.dag = graph, trees, make_acyclic(graph, rank)
        by_root = ints(np.argsort(trees.root, kind="stable"))
        first = ints(np.searchsorted(trees.root[by_root], np.arange(graph.switches + 1)))
        self._paths = _Paths(by_root, first, np.zeros(graph.turns, np.bool_), np.empty(graph.turns, np.int32))
        if multicast is not None:
            add_turns(graph, self.dag, *turn_ends(graph, turns_within(graph, multicast)))

    def offer(self, pairs: Ints, likely: bool = False) -> Bools:
        """Take each pair, in order, whose paths there and back all fit. Returns which did.

        Unless they are `likely` to fit, a quick look for turns known to be blocked comes first.
        """
        taken = np.zeros(len(pairs), np.bool_)
        for part in slices(len(pairs), 1, 2e4):
            _offer(self._graph, self._trees, self.dag, self._paths, pairs[part], likely, taken[part])
        return taken


def all_pairs(switches: int) -> Ints:
    return ints(np.transpose(np.triu_indices(switches, 1)))


def involving(pairs: Ints, switches: Ints) -> Bools:
    return np.isin(pairs[:, 0], switches) | np.isin(pairs[:, 1], switches)


@helper
def _walk(graph: Graph, trees: Trees, dag: Acyclic, paths: _Paths, pair: Ints, adding: bool) -> tuple[bool, int]:
    """Look for a blocked turn on the pair's paths, or else add their turns. Returns success and how many were new."""
    added = 0
    for way in range(2):
        source, root = pair[way], pair[1 - way]
        for tree in paths.by_root[paths.first[root] : paths.first[root + 1]]:
            channel = graph.at[source, trees.ports[tree, source]]
            while graph.dst[channel] != root:
                onward = graph.at[graph.dst[channel], trees.ports[tree, graph.dst[channel]]]
                turn = graph.turn[channel] + onward
                if paths.blocked[turn]:
                    return False, added
                if adding and not dag.kept[turn]:
                    if not add_turn(graph, dag, wide(channel), wide(onward)):
                        paths.blocked[turn] = added == 0  # otherwise the cycle may pass a turn that is taken back
                        return False, added
                    paths.added[added] = turn
                    added += 1
                channel = onward
    return True, added


@kernel
def _offer(graph: Graph, trees: Trees, dag: Acyclic, paths: _Paths, pairs: Ints, likely: bool, taken: Bools) -> None:
    """Add the turns of each pair of switches whose paths all fit into `dag`, and set `taken` for it."""
    for index in range(len(pairs)):
        for attempt in range(int(likely), 2):
            taken[index], added = _walk(graph, trees, dag, paths, pairs[index], attempt == 1)
            if not taken[index]:
                for turn in paths.added[:added]:
                    dag.kept[turn] = False
                break


def choose_lanes(graph: Graph, trees: Trees, illegal: Bytes, history: Singles, pair_lane: Bytes, lanes: int) -> Bools:
    """Move each pair to the VL on which its paths, there and back, pay the least penalty.

    Ties go to the lowest lane, which keeps the others sparse and their ranks free to suit the hard cases.
    Returns the pairs that are still penalised.
    """
    penalties = np.zeros((graph.switches, graph.switches, MAX_LANES), np.float32)
    walk, path = make_walk(graph), np.empty((graph.switches, MAX_LANES), np.float32)
    for part in slices(len(trees.root), graph.switches):
        _add_penalties(graph, trees.take(part), illegal, history, walk, path, penalties)
    penalised = np.zeros(pair_lane.shape, np.bool_)
    _take_cheapest(penalties, lanes, pair_lane, penalised)
    return penalised


@kernel
def _add_penalties(
    graph: Graph, trees: Trees, illegal: Bytes, history: Singles, walk: Walk, path: Singles, penalties: Singles
) -> None:
    """Add to `penalties[root, switch, VL]` the history costs of the illegal turns on that path.

    `walk` and `path[switch, VL]` are scratch space.
    """
    for destination in range(len(trees.root)):
        for position in range(sort_tree(graph, trees, destination, walk) - 1, -1, -1):
            switch = walk.order[position]
            parent = graph.dst[walk.out[switch]]
            turn = graph.turn[walk.out[switch]] + walk.out[parent]
            for lane in range(MAX_LANES):
                penalty = (
                    path[parent, lane] + history[turn] * (illegal[turn] >> lane & 1) if walk.out[parent] >= 0 else 0
                )
                path[switch, lane] = penalty
                penalties[trees.root[destination], switch, lane] += penalty


@kernel
def _take_cheapest(penalties: Singles, lanes: int, pair_lane: Bytes, penalised: Bools) -> None:
    """Fill `pair_lane` with each pair's VL of least penalty both ways, and `penalised` with whether it has any."""
    for one in range(len(penalties)):
        for other in range(one):
            best = 0
            for lane in range(1, lanes):
                if (
                    penalties[one, other, lane] + penalties[other, one, lane]
                    < penalties[one, other, best] + penalties[other, one, best]
                ):
                    best = lane
            pair_lane[one, other] = pair_lane[other, one] = best
            penalised[one, other] = penalised[other, one] = (
                penalties[one, other, best] + penalties[other, one, best] > 0
            )


def pack_lanes(graph: Graph, trees: Trees, ranks: Ints, multicast: Bools, managers: Ints) -> tuple[Bytes, Ints] | None:
    """A lane for each pair, and ranks that allow all its paths there, or None if some pair fits nowhere.

    A pair goes where `ranks` allows it, or else into the first lane in which it closes no cycle. The pairs of the
    managers' switches share lane 0 with the multicast tree.
    """
    pair_lane, pairs = np.zeros((graph.switches,) * 2, np.uint8), all_pairs(graph.switches)
    penalised = choose_lanes(
        graph, trees, illegal_lanes(graph, ranks), np.ones(graph.turns, np.float32), pair_lane, len(ranks)
    )
    if not penalised.any() and not pair_lane[managers].any() and not illegal_turns(graph, ranks[0], multicast):
        return pair_lane, ranks
    managed = involving(pairs, managers)
    preferred = np.where(penalised[*pairs.T] | managed, -1, pair_lane[*pairs.T].astype(np.int32))
    lanes = [Lane(graph, trees, rank, None if number else multicast) for number, rank in enumerate(ranks)]
    if not lanes[0].offer(pairs[managed]).all():
        return None
    pair_lane[:], left = 0, pairs[(preferred < 0) & ~managed]
    for number, lane in enumerate(lanes):
        listed = np.vstack([own := pairs[preferred == number], left])
        taken = np.r_[lane.offer(own, likely=True), lane.offer(left)]
        pair_lane[*listed[taken].T], left = number, listed[~taken]
    return None if len(left) else (pair_lane + pair_lane.T, ints([lane.dag.rank for lane in lanes]))
