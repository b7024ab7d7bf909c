"""The cheapest turns to give up, so that others close no cycle: a minimum cut between the two channels of each."""

import numpy as np

from routegen.cdg.graph import Graph, turn_ends
from routegen.runtime.arrays import Ints, ints

KEPT = 1 << 22  # the cost of a turn that must stay. All that leave one channel still add up to an int32


def minimum_cut(graph: Graph, cost: Ints, wanted: int) -> Ints:
    """The cheapest turns whose removal lets the turn `wanted` close no cycle, by the max-flow min-cut theorem.

    The cut parts the channel that `wanted` enters from the one that it leaves. `cost` is by turn, and 0 for those not
    in use.
    """
    from scipy.sparse import csgraph, csr_array  # few repairs come here, and the import takes longer than most

    used = ints(np.flatnonzero(cost))
    (leaves, enters), ((last,), (first,)) = turn_ends(graph, used), turn_ends(graph, ints([wanted]))
    capacity = csr_array((cost[used], (leaves, enters)), shape=(graph.channels, graph.channels))
    spare = capacity - csgraph.maximum_flow(capacity, first, last).flow
    reached = np.zeros(graph.channels, np.bool_)
    reached[csgraph.breadth_first_order(spare > 0, first, return_predecessors=False)] = True
    return used[reached[leaves] & ~reached[enters]]


def turns_to_remove(graph: Graph, cost: Ints, wanted: Ints, limit: int = KEPT) -> Ints | None:
    """A cut for each wanted turn in order, which is then kept. Nothing if they cost `limit` or more."""
    left, given_up = cost.copy(), [wanted[:0]]
    left[wanted[cost[wanted] > 0]] = KEPT
    for turn in wanted[cost[wanted] == 0]:
        given_up.append(cut := minimum_cut(graph, left, turn))
        if (limit := limit - int(left[cut].sum())) <= 0:
            return None
        left[cut], left[turn] = 0, KEPT
    return np.concatenate(given_up)
