"""Choosing turns to give up, so that others fit."""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.multicast_tree import grow_tree, shallow_roots
from routegen.cdg.channel_order import PINNED, illegal_lanes, insert_heaviest_first, sift
from routegen.cdg.cuts import KEPT, in_the_way
from routegen.cdg.graph import hops_from, turns_within
from routegen.rerouting.draft import Draft
from routegen.rerouting.multicast_repair import bridges, is_shallow, rejoin
from routegen.runtime.arrays import Bools, Bytes, Ints, ints

_MOST_BRIDGES, _TURNS_SEARCHED = 64, 1_000_000  # each bridge that is tried costs a few searches of all turns in use


class Room(NamedTuple):
    tree: Bools
    illegal: Bytes  # the turns that lane 0 must do without


def least_missed(draft: Draft, starts: Ints, tree: Bools) -> Bytes:
    """By turn, a bit for each lane that must give it up to have no cycle. `starts` has a first order for each lane."""
    graph, rng, ranks = draft.graph, np.random.default_rng(draft.problem.seed), []
    for lane, start in enumerate(starts):
        weight = (draft.users[lane] * draft.worth[lane]).astype(np.float32)
        if lane == 0:
            weight[turns_within(graph, tree)] = PINNED
        rank = insert_heaviest_first(graph, start, weight)
        for _ in range(3):
            rank = sift(graph, rank, weight, rng)
        ranks.append(rank)
    return illegal_lanes(graph, ints(ranks))


def room_for_tree(draft: Draft, forest: Bools) -> Room:
    graph, turns = draft.graph, draft.acyclic_turns(forest)
    if (tree := rejoin(graph, turns, forest)) is not None:
        return Room(tree, np.zeros(graph.turns, np.uint8))
    if room := _by_cheapest_bridge(draft, forest):
        return room
    if (tree := rejoin(graph, turns, forest, force=True)) is None:
        central = np.argsort(hops_from(graph, ints(np.arange(graph.switches))).max(axis=1), kind="stable")
        tree = grow_tree(graph, turns.rank[0], shallow_roots(graph, central)[:8])
    return Room(tree, least_missed(draft, turns.rank[:1], tree))


def _by_cheapest_bridge(draft: Draft, forest: Bools) -> Room | None:
    graph, cost, best, least = draft.graph, draft.turn_costs(forest), None, KEPT
    affordable = 1 + _TURNS_SEARCHED // (1 + int(np.count_nonzero(cost)))
    for channel in bridges(graph, forest)[: min(affordable, _MOST_BRIDGES)]:
        tree = forest.copy()
        tree[[channel, graph.reverse[channel]]] = True
        cut = in_the_way(graph, cost, turns_within(graph, tree), least) if is_shallow(graph, tree) else None
        if cut is not None:
            best, least = Room(tree, np.zeros(graph.turns, np.uint8)), int(cost[cut].sum())
            best.illegal[cut] = 1
    return best
