"""The cheapest path for some flows to one LID, among those that close no credit loop.

An LFT has one port for each LID. So a path must follow the entry of each switch that carries other flows to that LID,
and is free at every other switch. The search is Bellman and Ford's with a queue, cut off at the cost of the present
path. Turns are added to the acyclic set only when a path is taken, and one that was refused is avoided from then on.
"""

from typing import NamedTuple, Protocol

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import hops_from, leaving
from routegen.rerouting.acyclic_turns import AcyclicTurns, confirm, try_turn
from routegen.rerouting.mixed_tree import LftChange
from routegen.runtime.arrays import Array, Bools, Bytes, Floats, Ints, ints
from routegen.runtime.compiled import helper, kernel, unsigned, wide

_MOST_FURTHER_HOPS = 2
_TRIES = 3  # searches for a path whose turns all fit


class Prices(Protocol):
    """What a search minimises: a `NamedTuple` whose method has `@method`."""

    def price(self, channel: int, is_shared: bool, limit: float) -> float:
        """What the moving flows pay on a channel, or anything from `limit` up if it is that much.

        `is_shared` says that other flows to the same LID take the channel too.
        """


class Terms(NamedTuple):
    """What a path costs beside the prices of its channels."""

    change: float  # for each entry that is not the old one
    detour: float  # for each hop beyond the fewest
    noise: float  # the most that is added at random to each channel
    may_stray: bool  # whether an entry may change to one that is on no shortest path


class Paths(NamedTuple):
    """The rows of the LFTs that may change, and scratch space for searches. Arrays with no comment are by switch."""

    ports: Bytes  # [row, switch]
    old: Bytes  # [row, switch]: what the switches hold now
    movable: Bools  # [row, switch]
    root: Ints  # by row
    hops: Ints  # [index of a root, switch]: the fewest hops to it
    root_index: Ints  # by row
    carried: Ints  # how many sources' flows to the LID in hand pass through. The caller leaves it all 0
    cost: Floats  # of the cheapest path from the start so far
    via: Ints  # the last channel of that path
    further: Ints  # the hops that it has beyond the fewest
    visit: Array  # the number of the search that these three are from
    queue: Ints
    is_queued: Bools
    choices: Ints  # by channel: each switch's own, those of shortest paths first
    shortest_end: Ints  # where those end in `choices`
    sorted_for: Ints  # the root that `choices` is in order for
    has_refused: Bools  # whether some turn there is known to close a cycle
    inward: Ints  # the channels on which old or new entries lead into the switch in hand
    replaced: Bytes  # the entry before the path on trial
    counters: Array  # searches made, channels looked at, and the state of the random numbers


class Network(NamedTuple):
    """All that a search needs."""

    graph: Graph
    paths: Paths
    turns: AcyclicTurns
    width: Floats  # by channel: its bandwidth, in units of a host's


def make_paths(graph: Graph, tables: LftChange, seed: int) -> Paths:
    count, (roots, root_index) = graph.switches, np.unique(tables.trees.root, return_inverse=True)
    carried, via, further, queue, shortest_end, sorted_for = np.zeros((6, count), np.int32)
    is_queued, has_refused = np.zeros((2, count), np.bool_)
    return Paths(
        ports=tables.trees.ports,
        old=tables.old,
        movable=tables.movable,
        root=tables.trees.root,
        hops=hops_from(graph, ints(roots)),
        root_index=ints(root_index),
        carried=carried,
        cost=np.zeros(count),
        via=via,
        further=further,
        visit=np.zeros(count, np.int64),
        queue=queue,
        is_queued=is_queued,
        choices=np.zeros(graph.channels, np.int32),
        shortest_end=shortest_end,
        sorted_for=sorted_for - 1,
        has_refused=has_refused,
        inward=np.zeros(graph.at.shape[1], np.int32),
        replaced=np.zeros(count, np.uint8),
        counters=np.array([0, 0, np.random.default_rng(seed).integers(1 << 62)], np.int64),
    )


def work_done(paths: Paths) -> int:
    """A measure of time that is the same on every machine: about the channels that were priced."""
    return int(paths.counters[1])


@helper
def add_work(paths: Paths, amount: int) -> int:
    paths.counters[1] += amount
    return int(paths.counters[1])


@helper
def uniform(paths: Paths) -> float:
    """A random number from 0 to 1, by Knuth's linear congruential generator for MMIX."""
    paths.counters[2] = paths.counters[2] * 6364136223846793005 + 1442695040888963407
    return float((paths.counters[2] >> 40 & 0xFFFFFF) / 0x1000000)


@helper
def taken(graph: Graph, paths: Paths, row: int, switch: int) -> int:
    """The channel of a switch's entry, or -1 at the root."""
    return wide(graph.at[unsigned(switch), paths.ports[unsigned(row), unsigned(switch)]])


@helper
def shortest_choices(graph: Graph, paths: Paths, row: int, switch: int) -> int:
    """How many of a switch's channels are on shortest paths. It puts them first in `paths.choices`."""
    if paths.sorted_for[switch] != paths.root[row]:
        hops, front, back = paths.hops[paths.root_index[row]], graph.first[switch], graph.first[switch + 1] - 1
        for channel in leaving(graph, switch):
            is_closer = hops[unsigned(graph.dst[channel])] < hops[switch]
            paths.choices[front if is_closer else back] = channel
            front, back = front + is_closer, back - (not is_closer)
        paths.sorted_for[switch], paths.shortest_end[switch] = paths.root[row], front
    return wide(paths.shortest_end[switch] - graph.first[switch])


@helper
def _list_inward(graph: Graph, paths: Paths, row: int, switch: int) -> int:
    """Fill `paths.inward` for a switch, and return how many there are."""
    count = 0
    for channel in leaving(graph, switch):
        back, far = graph.reverse[channel], unsigned(graph.dst[channel])
        paths.inward[count] = back
        count += graph.port[back] == paths.ports[row, far] or graph.port[back] == paths.old[row, far]
    return count


@helper
def _is_barred(graph: Graph, paths: Paths, refused: Bools, row: int, channel: int, inward: int) -> bool:
    """Whether an entry for `channel` would form a turn that is known not to fit, with an old entry or a new one."""
    far = unsigned(graph.dst[channel])
    onward = graph.at[far, paths.old[row, far]]
    barred = onward >= 0 and (onward == graph.reverse[channel] or refused[graph.turn[channel] + onward])
    for index in range(inward):
        barred |= refused[graph.turn[paths.inward[index]] + channel]
    return bool(barred)


@helper
def _search(
    graph: Graph, paths: Paths, refused: Bools, prices: Prices, terms: Terms, row: int, start: int, bound: float
) -> bool:
    """Whether some path from `start` costs less than `bound`. If so, `paths.via` leads back along it from the root."""
    cost, via, further, visit, queue = paths.cost, paths.via, paths.further, paths.visit, paths.queue
    hops, root, number = paths.hops[paths.root_index[row]], paths.root[row], paths.counters[0] + 1
    paths.counters[0], queue[0], head, waiting, looked = number, start, 0, 1, 0
    cost[start], via[start], further[start], visit[start] = 0.0, -1, 0, number
    while waiting:
        switch, head, waiting = wide(queue[head]), head + 1 if head + 1 < len(queue) else 0, waiting - 1
        paths.is_queued[switch], so_far, came_by = False, cost[switch], via[switch]
        if so_far >= bound:
            continue
        is_shared, first, count, inward = paths.carried[switch] > 0, graph.first[switch], 1, 0
        is_free = not is_shared and paths.movable[row, switch]
        if is_free:
            count = shortest_choices(graph, paths, row, switch)
            if terms.may_stray and so_far + terms.detour < bound and further[switch] < _MOST_FURTHER_HOPS:
                count = graph.first[switch + 1] - first
            if paths.has_refused[switch]:
                inward = _list_inward(graph, paths, row, switch)
        present, old_port = taken(graph, paths, row, switch), paths.old[row, switch]
        looked += count
        for index in range(count):
            channel = wide(paths.choices[unsigned(first + index)]) if is_free else present
            far = unsigned(graph.dst[unsigned(channel)])
            more = 1 + hops[far] - hops[switch]
            limit = min(bound, cost[far]) if visit[far] == number else bound
            total = so_far + terms.change * (graph.port[unsigned(channel)] != old_port) + terms.noise * uniform(paths)
            if more:
                total += more * terms.detour
                if channel != present and further[switch] + more > _MOST_FURTHER_HOPS:
                    continue
            if total >= limit:
                continue
            total += prices.price(channel, is_shared, limit - total)
            if total >= limit or (came_by >= 0 and refused[graph.turn[came_by] + channel]):
                continue
            if channel != present and _is_barred(graph, paths, refused, row, channel, inward):
                continue
            cost[far], via[far], further[far], visit[far] = total, channel, further[switch] + more, number
            if far == root:
                bound = total
            elif not paths.is_queued[far]:
                tail = head + waiting
                queue[tail if tail < len(queue) else tail - len(queue)] = far
                paths.is_queued[far], waiting = True, waiting + 1
    add_work(paths, looked)
    return bool(visit[root] == number)


@kernel
def _take_path(graph: Graph, paths: Paths, turns: AcyclicTurns, row: int, start: int) -> bool:
    """Write the path that `_search` found into the row if all its turns fit, whichever switches take it first."""
    ports, fits, at = paths.ports[row], True, paths.root[row]
    while at != start:
        channel = paths.via[at]
        at = graph.src[channel]
        paths.replaced[at], ports[at] = ports[at], graph.port[channel]
    while at != paths.root[row] and fits:
        channel = taken(graph, paths, row, at)
        far = graph.dst[channel]
        if ports[at] != paths.replaced[at]:
            for onward in (taken(graph, paths, row, far), wide(graph.at[far, paths.old[row, far]])):
                fits = fits and try_turn(graph, turns, 1, channel, onward)
            paths.has_refused[far] |= not fits
            for index in range(_list_inward(graph, paths, row, at) if fits else 0):
                fits = fits and try_turn(graph, turns, 1, wide(paths.inward[index]), channel)
            paths.has_refused[at] |= not fits
        at = far
    confirm(turns)
    at = paths.root[row]
    while at != start and not fits:
        at = graph.src[paths.via[at]]
        ports[at] = paths.replaced[at]
    return fits


@helper
def _is_present_path(graph: Graph, paths: Paths, row: int, start: int) -> bool:
    at = paths.root[row]
    while at != start and paths.via[at] == taken(graph, paths, row, graph.src[paths.via[at]]):
        at = graph.src[paths.via[at]]
    return bool(at == start)


@helper
def reroute(
    graph: Graph, paths: Paths, turns: AcyclicTurns, prices: Prices, terms: Terms, row: int, start: int
) -> bool:
    """Give the flows from `start`, which are counted nowhere, their cheapest path. Say whether it is a new one."""
    hops, bound, at = paths.hops[paths.root_index[row]], 0.0, start
    while at != paths.root[row]:
        channel = taken(graph, paths, row, at)
        far = wide(graph.dst[channel])
        bound += prices.price(channel, paths.carried[at] > 0, np.inf) + terms.noise * uniform(paths)
        bound += terms.change * (paths.ports[row, at] != paths.old[row, at])
        bound += (1 + hops[far] - hops[at]) * terms.detour
        at = far
    for _ in range(_TRIES):
        found = bound > 0 and _search(graph, paths, turns.refused[0], prices, terms, row, start, bound)
        if not found or _is_present_path(graph, paths, row, start):
            break
        if _take_path(graph, paths, turns, row, start):
            return True
    return False
