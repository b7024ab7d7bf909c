"""Choosing turns to give up, so that others fit."""

from typing import NamedTuple

import numpy as np

from routegen.arrays import Bools, Bytes, Ints, ints
from routegen.cdg.graph import hops_from, turns_within
from routegen.cdg.ranks import PINNED, illegal_lanes, insert_heaviest_first, sift
from routegen.engines.mending.draft import Draft
from routegen.engines.mending.tree import rejoin
from routegen.engines.multicast import grow_tree, shallow_roots

_WISH = 32.0  # a factor on the cost of an entry, so that only the few best moves ask for turns
_WISHED_TURN = 8.0  # and one on the worth of those turns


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
    tree = rejoin(graph, turns, forest, force=True)
    if tree is None:
        central = np.argsort(hops_from(graph, ints(np.arange(graph.switches))).max(axis=1), kind="stable")
        tree = grow_tree(graph, turns.rank[0], shallow_roots(graph, central)[:8])
    return Room(tree, least_missed(draft, turns.rank[:1], tree))


def room_for_relief(draft: Draft, tree: Bools) -> Bytes:
    """Let the hottest channels shed load by any turn at all, see which turns are in the way of that, and undo it."""
    rank, ports, unused = draft.acyclic_turns(tree).rank, draft.ports.copy(), draft.users == 0
    draft.start_from(ports)
    draft.shed(draft.no_turns(tree), draft.ports.size, (_WISH,))
    draft.recount()
    draft.worth[:] = np.where(unused, _WISHED_TURN, 1)
    illegal = least_missed(draft, rank, tree)
    draft.ports[:] = ports
    draft.recount()
    return illegal
