"""Evening out the load after a repair: a switch moves, with all behind it, where that is worth a changed entry."""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.rerouting.mixture import Mixture, Tables, claim, recall, unfold_tree
from routegen.rerouting.prices import TOLL, Prices, price
from routegen.rerouting.turns import Turns, is_refused
from routegen.runtime.arrays import Floats, Ints
from routegen.runtime.compiled import helper, kernel, wide

_REAL_FLOW = 0.25  # less is what switches themselves send
_TRIES = 4  # ports per switch
_LEAST_GAIN = 0.02  # per unit of flow, for an entry that has changed anyway


class Outlook(NamedTuple):
    """Scratch space."""

    margin: Floats  # [plane, channel]: the price of a little more flow
    ahead: Floats  # by switch, those prices from there to the root
    mark: Ints
    moved: Ints


def make_outlook(graph: Graph, prices: Prices) -> Outlook:
    return Outlook(
        np.empty_like(prices.load), np.empty(graph.switches), np.empty(graph.switches, np.int32), np.empty(1, np.int32)
    )


@helper
def _meeting(graph: Graph, mix: Mixture, outlook: Outlook, switch: int, new: int) -> int:
    """Where the new path joins the present one. That is the switch itself if it would close a forwarding loop."""
    out, at = mix.walk.out, switch
    outlook.mark[at] = switch
    while out[at] >= 0:
        at = graph.dst[out[at]]
        outlook.mark[at] = switch
    at = graph.dst[new]
    while outlook.mark[at] != switch:
        at = graph.dst[out[at]]
    return int(at)


@helper
def _path_cost(graph: Graph, prices: Prices, load: Floats, out: Ints, channel: int, end: int, flow: float) -> float:
    """Of adding flow from a channel on. Taking it away has a negative cost."""
    cost = flow * price(prices, channel, load[channel], flow)
    while graph.dst[channel] != end:
        channel = out[graph.dst[channel]]
        cost += flow * price(prices, channel, load[channel], flow)
    return cost


@helper
def _shift(
    graph: Graph, prices: Prices, plane: int, mix: Mixture, outlook: Outlook, channel: int, end: int, flow: float
) -> None:
    while True:
        prices.load[plane, channel] += flow
        outlook.margin[plane, channel] = price(prices, channel, prices.load[plane, channel], 0.0)
        if graph.dst[channel] == end:
            return
        mix.walk.flow[graph.dst[channel]] += flow
        channel = mix.walk.out[graph.dst[channel]]


@kernel
def relieve(
    graph: Graph, tables: Tables, turns: Turns, prices: Prices, lids: Ints, mix: Mixture, outlook: Outlook, budget: int
) -> int:
    """Visit each whole tree from the root outward. Returns what is left of a budget of entries to change."""
    out, flows, order, _ = mix.walk
    ahead = outlook.ahead
    for plane in range(len(prices.load)):
        for channel in range(len(graph.src)):
            outlook.margin[plane, channel] = price(prices, channel, prices.load[plane, channel], 0.0)
    for each in lids:
        lid, plane, recalled = wide(each), tables.plane[each], False
        count, margin, load = unfold_tree(graph, tables, lid, mix), outlook.margin[plane], prices.load[plane]
        ahead[tables.trees.root[lid]], outlook.mark[:] = 0.0, -1
        for sweep in range(2 if count == len(out) - 1 else 0):
            for position in range(count - 1, -1, -1):
                switch = order[position]
                old, flow = out[switch], flows[switch]
                ahead[switch] = margin[old] + ahead[graph.dst[old]]
                spends = tables.original[lid, switch] == graph.port[old]
                if not sweep or not tables.free[lid, switch] or (spends and budget <= 0):
                    continue
                worth, floor, dearest = prices.entry if spends else _LEAST_GAIN * flow, -np.inf, np.inf
                if spends and flow < _REAL_FLOW:
                    # Moving an idle switch gains nothing, but a short way by a quiet cable lets others follow.
                    worth, dearest = 0.4 * flow * ahead[switch], TOLL + 0.3
                for _ in range(_TRIES):
                    new, least = -1, ahead[switch] - worth / flow
                    for channel in leaving(graph, switch):
                        cost = margin[channel] + ahead[graph.dst[channel]]
                        if floor < cost < least and channel != old and margin[channel] < dearest:
                            onward = out[graph.dst[channel]]
                            if onward != graph.reverse[channel] and not is_refused(graph, turns, 1, channel, onward):
                                new, least = channel, cost
                    if new < 0:
                        break
                    floor, end = least, _meeting(graph, mix, outlook, switch, new)
                    if end == switch:
                        continue
                    change = _path_cost(graph, prices, load, out, new, end, flow)
                    if change + _path_cost(graph, prices, load, out, old, end, -flow) > -worth:
                        continue
                    if not recalled:
                        recall(graph, tables, lid, mix, len(turns.kept))
                    out[switch], outlook.moved[0] = new, switch
                    taken = claim(graph, turns, mix, outlook.moved)
                    recalled = taken or len(turns.kept) == 1
                    if not taken:
                        out[switch] = old
                        continue
                    _shift(graph, prices, plane, mix, outlook, old, end, -flow)
                    _shift(graph, prices, plane, mix, outlook, new, end, flow)
                    tables.trees.ports[lid, switch] = graph.port[new]
                    ahead[switch] = margin[new] + ahead[graph.dst[new]]
                    budget += int(tables.original[lid, switch] == graph.port[new]) - int(spends)
                    break
    return budget
