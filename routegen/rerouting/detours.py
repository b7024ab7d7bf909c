"""Ways round a dead end: the cheapest path to a switch whose route arrives, by turns that close no cycle."""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.cdg.heap import Heap, make_heap, pop, push
from routegen.rerouting.mixture import Mixture, Tables, claim, enters_by, recall, unfold_tree
from routegen.rerouting.prices import TOLL, Prices, price
from routegen.rerouting.turns import Turns, is_refused, try_turn, withdraw
from routegen.runtime.arrays import Bools, Floats, Ints
from routegen.runtime.compiled import helper, kernel, wide

_WORKING_ENTRY = 1e6  # in broken entries: one that works moves only if nothing else will do
_NEW_TURN = 0.5  # likewise: each narrows the choice for later detours
_VISITS = 2  # per switch, by different channels
_MOST_VISITS = 64


class Offers(NamedTuple):
    """Paths from one switch, each the path `before` and one more channel. The rest is scratch space."""

    channel: Ints
    before: Ints
    lanes: Ints
    cost: Floats
    heap: Heap  # of 2 * offer, plus 1 if the path is to end there
    visits: Ints
    on_path: Bools
    path: Ints
    undo: Ints
    tried: Bools


def make_offers(graph: Graph) -> Offers:
    room = 1 + (_MOST_VISITS + 1) * int(np.diff(graph.first).max())
    channel, before, lanes = np.zeros((3, room), np.int32)
    visits, path, undo = np.zeros((3, graph.switches), np.int32)
    on_path, tried = np.zeros((2, graph.switches), np.bool_)
    return Offers(channel, before, lanes, np.zeros(room), make_heap(2 * room), visits, on_path, path, undo, tried)


@helper
def _mark_path(graph: Graph, offers: Offers, offer: int, mark: bool) -> None:
    while offer:
        offers.on_path[graph.src[offers.channel[offer]]] = mark
        offer = offers.before[offer]


@helper
def _can_go_on(graph: Graph, turns: Turns, mix: Mixture, offers: Offers, offer: int) -> bool:
    """Whether all that comes to the offer's last switch can turn into its last channel."""
    channel, lanes = offers.channel[offer], offers.lanes[offer]
    fits = try_turn(graph, turns, lanes, channel, mix.was[graph.dst[channel]])
    for other in leaving(graph, graph.src[channel]):
        into = graph.reverse[other]
        on_path = into == offers.channel[offers.before[offer]]
        if fits and (on_path or (graph.dst[other] != graph.dst[channel] and enters_by(graph, mix, other))):
            coming = offers.lanes[offers.before[offer]] if on_path else mix.lanes[graph.dst[other]]
            fits = try_turn(graph, turns, coming, into, channel)
    withdraw(turns)
    return fits


@helper
def _take(graph: Graph, tables: Tables, turns: Turns, lid: int, mix: Mixture, offers: Offers, offer: int) -> bool:
    out, length = mix.walk.out, 0
    while offer:
        switch = graph.src[offers.channel[offer]]
        offers.path[length], offers.undo[length], out[switch] = switch, out[switch], offers.channel[offer]
        offer, length = offers.before[offer], length + 1
    taken = claim(graph, turns, mix, offers.path[:length])
    for index in range(length):
        switch = offers.path[index]
        if taken:
            tables.trees.ports[lid, switch] = graph.port[out[switch]]
        out[switch] = offers.undo[index]
    if not taken and len(turns.kept) > 1:
        recall(graph, tables, lid, mix, len(turns.kept))
    return taken


@kernel
def _detour(
    graph: Graph, tables: Tables, turns: Turns, prices: Prices, lid: int, start: int, mix: Mixture, offers: Offers
) -> bool:
    """A best-first search. An offer's turns are tried only when it is the cheapest left."""
    out, flow, load = mix.walk.out, mix.walk.flow[start], prices.load[tables.plane[lid]]
    offers.visits[:] = 0
    offers.channel[0], offers.lanes[0], offers.cost[0] = -1, 0, 0.0
    push(offers.heap, 0, 0.0, 0)
    size, count, visited = 1, 1, 0
    while size:
        offer, ends = divmod(pop(offers.heap, size), 2)
        size -= 1
        if ends:
            if _take(graph, tables, turns, lid, mix, offers, offer):
                return True
            continue
        into = offers.channel[offer]
        near = graph.dst[into] if offer else start
        if visited > _MOST_VISITS or offers.visits[near] == _VISITS:
            continue
        if offer and not _can_go_on(graph, turns, mix, offers, offer):
            continue
        offers.visits[near] += 1
        visited += 1
        _mark_path(graph, offers, offer, True)
        offers.on_path[near], lanes = True, offers.lanes[offer] | mix.lanes[near]
        for channel in leaving(graph, near):
            far = graph.dst[channel]
            if offers.on_path[far] or (mix.was[far] >= 0 and graph.dst[mix.was[far]] == near):
                continue
            if is_refused(graph, turns, offers.lanes[offer], into, channel):
                continue
            cost = offers.cost[offer] + flow * price(prices, channel, load[channel], flow)
            offers.channel[count], offers.before[count], offers.lanes[count] = channel, offer, lanes
            rest, at = 0.0 if mix.arrives[far] else flow * TOLL, far
            while mix.arrives[far] and out[at] >= 0 and not offers.on_path[at]:
                rest += flow * price(prices, out[at], load[out[at]], flow)
                at = graph.dst[out[at]]
            if mix.arrives[far] and not offers.on_path[at] and not is_refused(graph, turns, lanes, channel, out[far]):
                is_new = out[far] >= 0 and not turns.kept[0, graph.turn[channel] + out[far]]
                push(offers.heap, size, cost + rest + is_new * _NEW_TURN * prices.entry, 2 * count + 1)
                size += 1
            if far != tables.trees.root[lid]:
                offers.cost[count] = cost + prices.entry * (1.0 if tables.free[lid, far] else _WORKING_ENTRY)
                push(offers.heap, size, offers.cost[count] + rest, 2 * count)
                size += 1
            count += 1
        _mark_path(graph, offers, offer, False)
        offers.on_path[near] = False
    return False


@helper
def _add_flow(mix: Mixture, load: Floats, sign: float) -> None:
    for switch in range(len(mix.was)):
        if mix.walk.out[switch] >= 0:
            load[mix.walk.out[switch]] += sign * mix.walk.flow[switch]


@helper
def _next_to_try(mix: Mixture, count: int, tried: Bools) -> int:
    """Dead ends first, as one detour from there serves all behind them. Then those behind, nearest first."""
    for switch in range(len(tried)):
        if mix.walk.out[switch] < 0 and not mix.arrives[switch] and not tried[switch]:
            return switch
    for position in range(count - 1, -1, -1):
        if not mix.arrives[mix.walk.order[position]] and not tried[mix.walk.order[position]]:
            return int(mix.walk.order[position])
    return -1


@kernel
def find_detours(
    graph: Graph, tables: Tables, turns: Turns, prices: Prices, lids: Ints, mix: Mixture, offers: Offers, broken: Bools
) -> int:
    """Count the detours made, and update `broken`. A dead end that has none is left with as few behind it as can be."""
    made = 0
    for each in lids:
        lid = wide(each)
        count, load = unfold_tree(graph, tables, lid, mix), prices.load[tables.plane[lid]]
        recall(graph, tables, lid, mix, len(turns.kept))
        offers.tried[:] = False
        for _ in range(len(mix.was)):
            start = _next_to_try(mix, count, offers.tried)
            if start < 0:
                break
            offers.tried[start] = True
            if _detour(graph, tables, turns, prices, lid, wide(start), mix, offers):
                _add_flow(mix, load, -1.0)
                count = unfold_tree(graph, tables, lid, mix)
                _add_flow(mix, load, 1.0)
                made += 1
        broken[lid] = count < len(mix.was) - 1
    return made
