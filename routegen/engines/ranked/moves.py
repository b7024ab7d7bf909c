"""Local search on destination trees: a switch moves, with its subtree, to the port that costs least."""

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.engines.ranked.costs import (
    Costs,
    Market,
    add_fines,
    channel_cost,
    charge_siblings,
    fines_ahead,
    price_step,
    reprice,
    survey,
    turn_fine,
    turn_refund,
)
from routegen.routing.trees import Trees, add_turn_flow, unfold
from routegen.runtime.arrays import Ints
from routegen.runtime.compiled import helper, kernel, unsigned, wide

_REAL_FLOW = 0.25  # less is a trickle, whose path matters only as a way on for others
_INDIFFERENT = 0.01


@helper
def _cheapest_other(graph: Graph, market: Market, switch: int) -> float:
    """A lower bound, before refunds, on the cost-to-go by any port but the present one."""
    least, old = np.inf, market.walk.out[switch]
    for channel in range(unsigned(graph.first[switch]), unsigned(graph.first[switch + 1])):
        cost = market.price[channel] + market.ahead[unsigned(graph.dst[channel])]
        least = min(least, cost if channel != old else np.inf)
    return least


@helper
def _list_children(graph: Graph, market: Market, switch: int) -> int:
    count = 0
    for channel in leaving(graph, switch):
        market.children[count] = graph.reverse[channel]
        count += market.walk.out[graph.dst[channel]] == graph.reverse[channel]
    return count


@helper
def _local_cost(graph: Graph, costs: Costs, market: Market, channel: int, children: int) -> float:
    """What the turns at both ends of a channel add, beyond the flow's refund on its own.

    Each fined turn also pays as if one more host used it, so that the lightest flows give way too.
    """
    out, flow, _, _ = market.walk
    cost = turn_fine(graph, costs, market, channel, out[graph.dst[channel]], graph.src[channel], 1.0)
    for into in market.children[:children]:
        child = graph.src[into]
        cost += turn_fine(graph, costs, market, into, channel, child, 1.0)
        cost -= flow[child] * turn_refund(graph, costs, market, into, channel)
    return cost


@helper
def _best_channel(graph: Graph, costs: Costs, market: Market, switch: int, margin: float) -> tuple[int, float]:
    """The best port by cost-to-go of those within `margin` of the present one, and its change to `_local_cost`."""
    out, ahead, price = market.walk.out, market.ahead, market.price
    flow, old = market.walk.flow[switch], out[switch]
    plain = ahead[graph.dst[old]] + channel_cost(costs, market, old, flow, market.load[old] - flow, flow)
    limit, choice, choice_local, old_local, least, children = plain + margin, old, 0.0, 0.0, 0.0, -1
    for channel in range(unsigned(graph.first[switch]), unsigned(graph.first[switch + 1])):
        far = unsigned(graph.dst[channel])
        if price[channel] + ahead[far] >= limit or channel == old or out[far] == graph.reverse[channel]:
            continue
        new = wide(channel)
        fines = fines_ahead(market, switch, far) / flow
        if (
            price[channel] + ahead[far] + fines + turn_fine(graph, costs, market, new, out[far], switch, 0.0) / flow
            >= limit
        ):
            continue
        if children < 0:
            children = _list_children(graph, market, switch)
            old_local = choice_local = _local_cost(graph, costs, market, old, children)
            least = flow * (plain - market.refund[switch]) + fines_ahead(market, switch, graph.dst[old]) + old_local
        onward = ahead[far] + channel_cost(costs, market, new, 0.0, market.load[channel], flow) + fines
        local = _local_cost(graph, costs, market, new, children)
        total = flow * (onward - turn_refund(graph, costs, market, new, out[far])) + local
        if total < least:
            choice, choice_local, least = new, local, total
            limit = min(limit, onward + min(margin, costs.slack) + max(0.0, local) / flow)
    return choice, choice_local - old_local


@helper
def _try_move(graph: Graph, costs: Costs, market: Market, switch: int, new: int, local_change: float) -> bool:
    """Price the old and new paths exactly, to where they meet, and move if that pays and closes no forwarding loop."""
    out, flow, _, _ = market.walk
    moving, at = flow[switch], switch
    while out[at] >= 0:
        at = graph.dst[out[at]]
        market.mark[at] = switch
    change, channel, own = local_change / moving, new, 0.0
    while True:
        meet = graph.dst[channel]
        if meet == switch:
            return False
        change += channel_cost(costs, market, channel, own, market.load[channel], moving)
        change -= turn_refund(graph, costs, market, channel, out[meet])
        if channel != new:
            change += turn_fine(graph, costs, market, channel, out[meet], switch, 0.0) / moving
        if market.mark[meet] == switch:
            break
        channel, own = out[meet], flow[meet]
    at = switch
    while at != meet:
        channel = out[at]
        change -= channel_cost(costs, market, channel, flow[at], market.load[channel] - moving, moving)
        at = graph.dst[channel]
        change += turn_refund(graph, costs, market, channel, out[at])
        if channel != out[switch]:
            change -= turn_fine(graph, costs, market, channel, out[at], switch, 0.0) / moving
    if change > -1e-7:
        return False

    for side in range(2):
        channel, amount = (new, moving) if side else (out[switch], -moving)
        while True:
            market.load[channel] += amount
            reprice(costs, market, channel)
            at = graph.dst[channel]
            if at == meet:
                break
            flow[at] += amount
            for lane in range(market.through.shape[1]):
                market.through[at, lane] += market.through[switch, lane] * (2 * side - 1)
            channel = out[at]
    out[switch] = new
    return True


@kernel
def improve(graph: Graph, trees: Trees, which: Ints, costs: Costs, market: Market) -> int:
    """Visit each tree from the root outward, and count the moves that carry more than a trickle."""
    moves = 0
    for channel in range(len(market.load)):
        reprice(costs, market, channel)
    for destination in which:
        count = unfold(graph, trees, destination, market.walk)
        charge_siblings(graph, costs, market, destination, costs.sibling_toll)
        survey(graph, trees, costs, market, destination, count)
        for position in range(count - 1, -1, -1):
            switch = market.walk.order[position]
            old, flow = market.walk.out[switch], market.walk.flow[switch]
            parent = graph.dst[old]
            if market.walk.out[parent] != market.was_out[parent]:
                price_step(graph, costs, market, switch)
            plain = market.ahead[parent] + market.step[switch]
            market.ahead[switch] = plain - market.refund[switch]
            add_fines(graph, costs, market, switch)
            own_fine = turn_fine(graph, costs, market, old, market.walk.out[parent], switch, 1.0)
            margin = (fines_ahead(market, switch, parent) + own_fine + market.fined_below[switch]) / flow
            margin += costs.slack if flow > _REAL_FLOW else -_INDIFFERENT
            if _cheapest_other(graph, market, switch) < plain + margin:
                new, local_change = _best_channel(graph, costs, market, switch, margin)
                if new != old and _try_move(graph, costs, market, switch, new, local_change):
                    trees.ports[destination, switch] = graph.port[new]
                    price_step(graph, costs, market, switch)
                    moves += flow > _REAL_FLOW
        charge_siblings(graph, costs, market, destination, -costs.sibling_toll)
        add_turn_flow(graph, market.walk, market.turn_flow)
    return moves
