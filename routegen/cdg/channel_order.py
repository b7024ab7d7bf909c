"""Orders of channels. A turn is legal if the rank rises, and legal turns alone can never form a credit loop.

The turns that an order makes illegal are a feedback arc set of the dependency graph. Finding the lightest is NP-hard,
so `sift` and `insert_heaviest_first` are heuristics: a local search and a greedy one.
"""

import numpy as np

from routegen.cdg.acyclic import add_turns, make_acyclic
from routegen.cdg.graph import Graph, hops_from, leaving, turn_ends
from routegen.runtime.arrays import Array, Bytes, Floats, Ints, Singles, ints
from routegen.runtime.compiled import kernel
from routegen.runtime.limits import MAX_PORTS
from routegen.runtime.threads import slices

PINNED = np.inf  # the weight of a turn that is legal and must stay so


def ranks_by(*keys: Array) -> Ints:
    """Ranks from sort keys, the most significant first."""
    order = np.lexsort(keys[::-1]) if len(keys) > 1 else np.argsort(keys[0], kind="stable")
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    return rank


def up_down_key(src: Array, dst: Array, depth: Array) -> Array:
    """Negative for channels towards depth 0, deepest first; positive for those that lead away, shallowest first."""
    height = ranks_by(depth)
    return np.where(height[dst] < height[src], -height[src], 1 + height[src])


def up_down_ranks(graph: Graph, root: int) -> Ints:
    """Towards the root first, then away from it. They allow the root's shortest paths, and any tree of those."""
    return ranks_by(up_down_key(graph.src, graph.dst, hops_from(graph, ints([root]))[0]))


def illegal_lanes(graph: Graph, ranks: Ints) -> Bytes:
    """For each turn, a bit for each VL on which it is illegal. `ranks` is [VL, channel]."""
    illegal = np.zeros(graph.turns, np.uint8)
    _mark_illegal(graph, ranks, illegal)
    return illegal


@kernel
def _mark_illegal(graph: Graph, ranks: Ints, illegal: Bytes) -> None:
    """Set the bits of `illegal_lanes` in an array of zeros."""
    for lane in range(len(ranks)):
        rank = ranks[lane]
        for channel in range(len(rank)):
            for onward in leaving(graph, graph.dst[channel]):
                illegal[graph.turn[channel] + onward] |= (rank[channel] > rank[onward]) << lane


def sift(graph: Graph, rank: Ints, weight: Singles, rng: np.random.Generator) -> Ints:
    """Move each channel to the gap among its neighbours' ranks that leaves the least weight on illegal turns.

    Its place within the gap is random, which lets chains of channels drift past each other.
    """
    place, (at, step) = rank.astype(np.float64), np.empty((2, 2 * MAX_PORTS))
    _sift(graph, weight, place, ints(rng.permutation(len(rank))), rng.uniform(0.25, 0.75, len(rank)), at, step)
    return ranks_by(place)


@kernel
def _sift(
    graph: Graph, weight: Singles, place: Floats, channels: Ints, within: Floats, at: Floats, step: Floats
) -> None:
    """Move each of `channels` to its best `place`, a fractional rank. `weight` is by turn.

    `within[channel]` says where in the best gap it lands. `at` and `step` are scratch space, for the places of its
    neighbours and the change of illegal weight on passing each.
    """
    for channel in channels:
        low, high, last_in, first_out = -1.0, float(len(place)), -1.0, float(len(place))
        for out in leaving(graph, graph.src[channel]):
            before = graph.reverse[out]
            turn_weight = weight[graph.turn[before] + channel]
            last_in = max(last_in, place[before] if turn_weight > 0 else -1.0)
            low = max(low, place[before] if turn_weight == PINNED else -1.0)
        for after in leaving(graph, graph.dst[channel]):
            turn_weight = weight[graph.turn[channel] + after]
            first_out = min(first_out, place[after] if turn_weight > 0 else len(place))
            high = min(high, place[after] if turn_weight == PINNED else len(place))

        if last_in < first_out:
            low, high = last_in, first_out
        else:
            # Only neighbours between the first one out and the last one in are in dispute. Sort those.
            count = 0
            for side in range(2):
                for out in leaving(graph, graph.dst[channel] if side else graph.src[channel]):
                    other = out if side else graph.reverse[out]
                    change = weight[graph.turn[channel] + out] if side else -weight[graph.turn[other] + channel]
                    if change != 0 and low < place[other] < high and first_out <= place[other] <= last_in:
                        slot = count
                        while slot and at[slot - 1] > place[other]:
                            at[slot], step[slot] = at[slot - 1], step[slot - 1]
                            slot -= 1
                        at[slot], step[slot] = place[other], change
                        count += 1
            gap, cost, least = 0, 0.0, 0.0
            for slot in range(count):
                cost += step[slot]
                if cost < least:
                    gap, least = slot + 1, cost
            low = at[gap - 1] if gap else max(low, first_out - 1.0)
            high = at[gap] if gap < count else min(high, last_in + 1.0)
        chosen = low + (high - low) * within[channel]
        if low < chosen < high:
            place[channel] = chosen


def insert_heaviest_first(graph: Graph, rank: Ints, weight: Singles) -> Ints:
    """An order near `rank` in which a turn is illegal only if it closes a cycle with heavier ones."""
    used = np.flatnonzero(weight)
    dag = make_acyclic(graph, rank)
    leaves, enters = turn_ends(graph, ints(used[np.argsort(-weight[used], kind="stable")]))
    for part in slices(len(used), 1, 2e4):
        add_turns(graph, dag, leaves[part], enters[part])
    return dag.rank
