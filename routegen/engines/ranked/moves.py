"""Local search on destination trees: a switch moves, with its subtree, to the port that costs least.

A unit of flow for destination `d` on a channel costs

    toll  +  (load of other destinations) / scale  +  peak × (load / top) ** (2 ** sharpness - 1)

with loads per unit of bandwidth. The toll keeps paths short, the second term counts collisions, and the third
flattens the highest loads. Flows that take the same turn meet on both channels but collide once, so a turn refunds
that part. An illegal turn is fined.
"""

from typing import NamedTuple

import numpy as np

from routegen.arrays import Bytes, Floats, Ints, Singles
from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.compiled import helper, kernel
from routegen.engines.ranked.lanes import split_by_lane
from routegen.flows.trees import Trees, Walk, add_turn_flow, make_walk, unfold
from routegen.limits import MAX_PORTS

_REAL_FLOW = 0.25  # less is a trickle, whose path matters only as a way on for others
_INDIFFERENT = 0.01
_NO_FLOW = 1e-6  # rounding error, far below a trickle


class Costs(NamedTuple):
    """What stays fixed for a round."""

    slowness: Floats
    per_scale: float
    per_top: float
    peak: float
    sharpness: int
    slack: float  # how much dearer than the present port another may look, before refunds, and still be tried
    turn_flow: Singles  # as the round began
    illegal: Bytes  # by turn, a bit per lane
    fine: float
    history: Singles  # by turn, a factor on the fine
    pair_lane: Bytes  # [switch, switch], or empty on one lane
    siblings: Bytes  # [earlier LID of the same port, destination, switch] -> port
    sibling_toll: float


class Market(NamedTuple):
    """What one thread changes, and its scratch space."""

    load: Floats
    toll: Floats
    price: Floats  # of a little more flow, for a destination that is new to the channel
    turn_flow: Singles  # as the round ends
    walk: Walk
    was_out: Ints
    was_flow: Floats
    ahead: Floats  # by switch, the cost per unit of flow from there to the root, without fines
    fines: Floats  # [switch, lane]: the fines on that path
    through: Floats  # [switch, lane]: the flow that it sends
    step: Floats  # what the switch's own channel adds to `ahead`
    refund: Floats  # and what its turn takes off
    fined_below: Floats  # what its children pay for turning into its channel
    mark: Ints
    children: Ints


def make_market(graph: Graph, toll: float, lanes: int) -> Market:
    (load, price), turn_flow = np.empty((2, graph.channels)), np.zeros(graph.turns, np.float32)
    was_out, mark = np.zeros((2, graph.switches), np.int32)
    was_flow, ahead, *steps = np.zeros((5, graph.switches))
    fines, through = np.zeros((2, graph.switches, lanes))
    scratch = was_out, was_flow, ahead, fines, through, *steps, mark, np.zeros(MAX_PORTS + 1, np.int32)
    return Market(load, np.full(graph.channels, toll), price, turn_flow, make_walk(graph), *scratch)


@helper
def _channel_cost(costs: Costs, market: Market, channel: int, own: float, base: float, flow: float) -> float:
    """The mean cost of raising the load from `base` by `flow`, when `own` of the present load is for this destination."""
    slow = costs.slowness[channel]
    low, high, steep = base * slow * costs.per_top, (base + flow) * slow * costs.per_top, costs.peak
    for _ in range(costs.sharpness):  # the difference quotient of x ** 2 ** sharpness, factored
        steep, low, high = steep * 0.5 * (low + high), low * low, high * high
    return float(market.toll[channel] + (market.load[channel] - own) * slow * costs.per_scale + steep)


@helper
def _reprice(costs: Costs, market: Market, channel: int) -> None:
    market.price[channel] = _channel_cost(costs, market, channel, 0.0, market.load[channel], 0.0)


@helper
def _refund(graph: Graph, costs: Costs, market: Market, leaves: int, enters: int) -> float:
    if enters < 0:
        return 0.0
    near = graph.src[leaves]
    was_own = (market.was_out[near] == leaves) & (market.was_out[graph.dst[leaves]] == enters)
    others = costs.turn_flow[graph.turn[leaves] + enters] - market.was_flow[near] * was_own
    return float(costs.per_scale * others * costs.slowness[leaves])


@helper
def _fine(graph: Graph, costs: Costs, market: Market, leaves: int, enters: int, switch: int, extra: float) -> float:
    """What the flow through `switch`, and `extra` in each lane of it, pays for a turn."""
    if enters < 0 or not costs.illegal[graph.turn[leaves] + enters]:
        return 0.0
    turn, fined = graph.turn[leaves] + enters, 0.0
    for lane in range(market.through.shape[1]):
        flow = market.through[switch, lane]
        fined += (flow + extra) * (costs.illegal[turn] >> lane & 1) * (flow > _NO_FLOW)
    return float(costs.fine * costs.history[turn] * fined)


@helper
def _fines_ahead(market: Market, switch: int, start: int) -> float:
    """What the flow through `switch` pays from `start` on."""
    total = 0.0
    for lane in range(market.through.shape[1]):
        total += market.fines[start, lane] * market.through[switch, lane] * (market.through[switch, lane] > _NO_FLOW)
    return total


@helper
def _add_fines(graph: Graph, costs: Costs, market: Market, switch: int) -> None:
    channel = market.walk.out[switch]
    parent = graph.dst[channel]
    turn = graph.turn[channel] + market.walk.out[parent]
    illegal = costs.illegal[turn] if market.walk.out[parent] >= 0 else 0
    for lane in range(market.through.shape[1]):
        fine = costs.fine * costs.history[turn] if illegal >> lane & 1 else 0.0
        market.fines[switch, lane] = market.fines[parent, lane] + fine


@helper
def _price_step(graph: Graph, costs: Costs, market: Market, switch: int) -> None:
    """Price the channel that a switch takes, and its turn into the next."""
    channel, flow = market.walk.out[switch], market.walk.flow[switch]
    parent = graph.dst[channel]
    market.step[switch] = market.price[channel] - flow * costs.slowness[channel] * costs.per_scale
    market.refund[switch] = _refund(graph, costs, market, channel, market.walk.out[parent])
    market.ahead[switch] = market.ahead[parent] + market.step[switch] - market.refund[switch]
    _add_fines(graph, costs, market, switch)


@helper
def _survey(graph: Graph, trees: Trees, costs: Costs, market: Market, destination: int, count: int) -> None:
    """Price the unfolded tree as it stands."""
    out, flow, order, _ = market.walk
    root, lanes = trees.root[destination], market.through.shape[1]
    for switch in range(len(out)):
        market.was_out[switch], market.was_flow[switch] = out[switch], flow[switch]
        market.fined_below[switch], market.mark[switch], market.through[switch, 0] = 0.0, -1, flow[switch]
    if lanes > 1:
        split_by_lane(graph, trees, costs.pair_lane, destination, market.walk, count, market.through)
    market.ahead[root] = 0.0
    for lane in range(lanes):
        market.fines[root, lane] = 0.0
    for position in range(count - 1, -1, -1):
        switch = order[position]
        _price_step(graph, costs, market, switch)
        parent = graph.dst[out[switch]]
        market.fined_below[parent] += _fine(graph, costs, market, out[switch], out[parent], switch, 1.0)


@helper
def _cheapest_other(graph: Graph, market: Market, switch: int) -> float:
    """A lower bound, before refunds, on the cost-to-go by any port but the present one."""
    least, old = np.inf, market.walk.out[switch]
    for channel in range(np.uint32(graph.first[switch]), np.uint32(graph.first[switch + 1])):
        cost = market.price[channel] + market.ahead[np.uint32(graph.dst[channel])]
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
    cost = _fine(graph, costs, market, channel, out[graph.dst[channel]], graph.src[channel], 1.0)
    for into in market.children[:children]:
        child = graph.src[into]
        cost += _fine(graph, costs, market, into, channel, child, 1.0)
        cost -= flow[child] * _refund(graph, costs, market, into, channel)
    return cost


@helper
def _best_channel(graph: Graph, costs: Costs, market: Market, switch: int, margin: float) -> tuple[int, float]:
    """The best port by cost-to-go of those within `margin` of the present one, and its change to `_local_cost`."""
    out, ahead, price = market.walk.out, market.ahead, market.price
    flow, old = market.walk.flow[switch], out[switch]
    plain = ahead[graph.dst[old]] + _channel_cost(costs, market, old, flow, market.load[old] - flow, flow)
    limit, choice, choice_local, old_local, least, children = plain + margin, old, 0.0, 0.0, 0.0, -1
    for channel in range(np.uint32(graph.first[switch]), np.uint32(graph.first[switch + 1])):
        far = np.uint32(graph.dst[channel])
        if price[channel] + ahead[far] >= limit or channel == old or out[far] == graph.reverse[channel]:
            continue
        new = np.int32(channel)
        fines = _fines_ahead(market, switch, far) / flow
        if (
            price[channel] + ahead[far] + fines + _fine(graph, costs, market, new, out[far], switch, 0.0) / flow
            >= limit
        ):
            continue
        if children < 0:
            children = _list_children(graph, market, switch)
            old_local = choice_local = _local_cost(graph, costs, market, old, children)
            least = flow * (plain - market.refund[switch]) + _fines_ahead(market, switch, graph.dst[old]) + old_local
        onward = ahead[far] + _channel_cost(costs, market, new, 0.0, market.load[channel], flow) + fines
        local = _local_cost(graph, costs, market, new, children)
        total = flow * (onward - _refund(graph, costs, market, new, out[far])) + local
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
        change += _channel_cost(costs, market, channel, own, market.load[channel], moving)
        change -= _refund(graph, costs, market, channel, out[meet])
        if channel != new:
            change += _fine(graph, costs, market, channel, out[meet], switch, 0.0) / moving
        if market.mark[meet] == switch:
            break
        channel, own = out[meet], flow[meet]
    at = switch
    while at != meet:
        channel = out[at]
        change -= _channel_cost(costs, market, channel, flow[at], market.load[channel] - moving, moving)
        at = graph.dst[channel]
        change += _refund(graph, costs, market, channel, out[at])
        if channel != out[switch]:
            change -= _fine(graph, costs, market, channel, out[at], switch, 0.0) / moving
    if change > -1e-7:
        return False

    for side in range(2):
        channel, amount = (new, moving) if side else (out[switch], -moving)
        while True:
            market.load[channel] += amount
            _reprice(costs, market, channel)
            at = graph.dst[channel]
            if at == meet:
                break
            flow[at] += amount
            for lane in range(market.through.shape[1]):
                market.through[at, lane] += market.through[switch, lane] * (2 * side - 1)
            channel = out[at]
    out[switch] = new
    return True


@helper
def _charge_siblings(graph: Graph, costs: Costs, market: Market, destination: int, toll: float) -> None:
    for sibling in range(len(costs.siblings)):
        for switch in range(len(market.ahead)):
            channel = graph.at[switch, costs.siblings[sibling, destination, switch]]
            if channel >= 0:
                market.toll[channel] += toll
                market.price[channel] += toll


@kernel
def improve(graph: Graph, trees: Trees, which: Ints, costs: Costs, market: Market) -> int:
    """Visit each tree from the root outward, and count the moves that carry more than a trickle."""
    moves = 0
    for channel in range(len(market.load)):
        _reprice(costs, market, channel)
    for destination in which:
        count = unfold(graph, trees, destination, market.walk)
        _charge_siblings(graph, costs, market, destination, costs.sibling_toll)
        _survey(graph, trees, costs, market, destination, count)
        for position in range(count - 1, -1, -1):
            switch = market.walk.order[position]
            old, flow = market.walk.out[switch], market.walk.flow[switch]
            parent = graph.dst[old]
            if market.walk.out[parent] != market.was_out[parent]:
                _price_step(graph, costs, market, switch)
            plain = market.ahead[parent] + market.step[switch]
            market.ahead[switch] = plain - market.refund[switch]
            _add_fines(graph, costs, market, switch)
            own_fine = _fine(graph, costs, market, old, market.walk.out[parent], switch, 1.0)
            margin = (_fines_ahead(market, switch, parent) + own_fine + market.fined_below[switch]) / flow
            margin += costs.slack if flow > _REAL_FLOW else -_INDIFFERENT
            if _cheapest_other(graph, market, switch) < plain + margin:
                new, local_change = _best_channel(graph, costs, market, switch, margin)
                if new != old and _try_move(graph, costs, market, switch, new, local_change):
                    trees.ports[destination, switch] = graph.port[new]
                    _price_step(graph, costs, market, switch)
                    moves += flow > _REAL_FLOW
        _charge_siblings(graph, costs, market, destination, -costs.sibling_toll)
        add_turn_flow(graph, market.walk, market.turn_flow)
    return moves
