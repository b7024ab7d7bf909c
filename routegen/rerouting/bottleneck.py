"""Opening a bottleneck that no move can relieve, as the turns of every way round it close a cycle.

The turns that would help most are wished for. For each, a minimum cut finds the cheapest turns to give up.
"""

import numpy as np

from routegen.cdg.cuts import KEPT, cheapest_cut, in_the_way
from routegen.rerouting.draft import Draft
from routegen.rerouting.turns import Turns
from routegen.runtime.arrays import Bools, Bytes, Ints, ints

_WISHES = 8
_LEAST_MERIT = 0.03  # of the best wish's
_FLAT_COST = 10  # of any wish, so that one for which nothing must go is still judged by its flow
_ATTEMPTS = 2  # at a cut; the next goes round the turns that some route could not leave


def make_way(draft: Draft, turns: Turns, tree: Bools) -> None:
    """Take one step that leaves room for the wishes in the next. Nothing in it may have changed yet."""
    wishes, ports, kept, cost = _wishes(draft, tree), draft.ports.copy(), turns.kept.copy(), draft.turn_costs(tree)
    given_up = np.zeros(draft.graph.turns, np.uint8)

    def still_used(illegal: Bytes) -> Bools:
        draft.ports[:], turns.kept[:], turns.refused[:] = ports, kept, False
        draft.recount()
        draft.vacate(turns, illegal)
        draft.recount()
        return np.asarray((illegal > 0) & (draft.users[0] > 0))

    for wish in wishes:
        for _ in range(_ATTEMPTS):
            if (cut := in_the_way(draft.graph, cost, ints([wish]))) is None:
                break
            illegal = given_up.copy()
            illegal[cut] = 1
            if not (stuck := still_used(illegal)).any():
                given_up, cost[cut], cost[wish] = illegal, 0, KEPT
                break
            cost[stuck & (given_up == 0)] = KEPT
    still_used(given_up)


def _wishes(draft: Draft, tree: Bools) -> Ints:
    """Relieve the hottest channels by any turn at all, see which new ones carry most for their cost, and undo it."""
    ports, cost = draft.ports.copy(), draft.turn_costs(tree)
    draft.flee(draft.no_turns(tree))
    flow = draft.turn_flow() * (cost == 0)
    draft.ports[:] = ports
    draft.recount()
    most = np.argsort(-flow, kind="stable")[: min(_WISHES, np.count_nonzero(flow))]
    merit = flow[most] / [_FLAT_COST + cost[cheapest_cut(draft.graph, cost, each)].sum() for each in most]
    best = np.argsort(-merit, kind="stable")
    return ints(most[best[merit[best] >= _LEAST_MERIT * merit.max(initial=0)]])
