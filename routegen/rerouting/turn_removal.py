"""Choosing turns to take out of use, so that a cycle is broken or a multicast tree fits."""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.multicast_tree import grow_tree, shallow_roots
from routegen.cdg.channel_order import PINNED, illegal_lanes, insert_heaviest_first, sift
from routegen.cdg.cuts import KEPT, turns_to_remove
from routegen.cdg.graph import hops_from, turns_within
from routegen.rerouting.multicast_repair import bridges, is_shallow, rejoin
from routegen.rerouting.repair_state import RepairState
from routegen.routing.trees import accumulate_loads
from routegen.runtime.arrays import Bools, Bytes, Ints, Singles, ints

_MOST_BRIDGES, _TURNS_SEARCHED = 64, 1_000_000  # each bridge that is tried costs a few searches of all turns in use
_PRESENT_WEIGHT = 0.001  # of the present flow on a turn, beside the wanted flow


class MulticastCut(NamedTuple):
    """A multicast tree, and the turns in use that form cycles with it."""

    tree: Bools  # by channel
    illegal: Bytes  # by turn, 1 for those that VL 0 must do without


def feedback_arc_set(state: RepairState, starts: Ints, tree: Bools) -> Bytes:
    """Turns of little weight whose removal leaves each VL acyclic: by turn, a bit for each VL.

    The minimum is NP-hard to find, so a greedy order of the channels is improved by sifting. `starts[VL, channel]` is a
    first order. The turns of the multicast `tree` are never chosen.
    """
    return _lightest_to_remove(state, (state.users * state.turn_weight).astype(np.float32), starts, tree)


def turns_in_the_way(state: RepairState, wanted: Bytes, tree: Bools) -> Bytes:
    """The turns to give up on one VL, so that most of the flow of `wanted[LID, switch]` fits beside the `tree`."""
    if state.problem.lanes > 1:
        return np.zeros(state.graph.turns, np.uint8)
    state.hold()
    flow = accumulate_loads(state.graph, state.tables.trees._replace(ports=wanted[state.lids]))[1]
    weight = flow + _PRESENT_WEIGHT * state.turn_flow()
    return _lightest_to_remove(state, weight[None], state.acyclic_turns(tree).rank, tree)


def _lightest_to_remove(state: RepairState, weights: Singles, starts: Ints, tree: Bools) -> Bytes:
    graph, rng, ranks = state.graph, np.random.default_rng(state.problem.seed), []
    for lane, (start, weight) in enumerate(zip(starts, weights, strict=False)):
        if lane == 0:
            weight[turns_within(graph, tree)] = PINNED
        rank = insert_heaviest_first(graph, start, weight)
        for _ in range(3):
            rank = sift(graph, rank, weight, rng)
        ranks.append(rank)
    return illegal_lanes(graph, ints(ranks))


def cut_for_multicast_tree(state: RepairState, forest: Bools) -> MulticastCut:
    """A tree that costs few turns in use, for when `rejoin` has found none that costs nothing."""
    if found := _by_cheapest_bridge(state, forest):
        return found
    graph, turns = state.graph, state.acyclic_turns(forest)
    if (tree := rejoin(graph, turns, forest, "force")) is None:
        central = np.argsort(hops_from(graph, ints(np.arange(graph.switches))).max(axis=1), kind="stable")
        tree = grow_tree(graph, turns.rank[0], shallow_roots(graph, central)[:8])
    return MulticastCut(tree, feedback_arc_set(state, turns.rank[:1], tree))


def _by_cheapest_bridge(state: RepairState, forest: Bools) -> MulticastCut | None:
    """Join a forest of two pieces by the cable whose turns need the cheapest minimum cuts."""
    graph, cost, best, least = state.graph, state.turn_costs(forest), None, KEPT
    affordable = 1 + _TURNS_SEARCHED // (1 + int(np.count_nonzero(cost)))
    for channel in bridges(graph, forest)[: min(affordable, _MOST_BRIDGES)]:
        tree = forest.copy()
        tree[[channel, graph.reverse[channel]]] = True
        cut = turns_to_remove(graph, cost, turns_within(graph, tree), least) if is_shallow(graph, tree) else None
        if cut is not None:
            best, least = MulticastCut(tree, np.zeros(graph.turns, np.uint8)), int(cost[cut].sum())
            best.illegal[cut] = 1
    return best
