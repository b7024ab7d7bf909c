"""What a tree costs.

A unit of flow for destination `d` on a channel costs

    toll  +  (load of other destinations) / scale  +  peak * (load / top) ** (2 ** sharpness - 1)

with loads per unit of bandwidth. The toll keeps paths short, the second term counts collisions, and the third
flattens the highest loads. Flows that take the same turn meet on both channels but collide once, so a turn refunds
that part. An illegal turn is fined.
"""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.engines.ranked.lanes import split_by_lane
from routegen.routing.trees import Trees, Walk, make_walk
from routegen.runtime.arrays import Bytes, Floats, Ints, Singles
from routegen.runtime.compiled import helper
from routegen.runtime.limits import MAX_PORTS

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
    def by_switch() -> Floats:
        return np.zeros(graph.switches)

    return Market(
        load=np.empty(graph.channels),
        toll=np.full(graph.channels, toll),
        price=np.empty(graph.channels),
        turn_flow=np.zeros(graph.turns, np.float32),
        walk=make_walk(graph),
        was_out=np.zeros(graph.switches, np.int32),
        was_flow=by_switch(),
        ahead=by_switch(),
        fines=np.zeros((graph.switches, lanes)),
        through=np.zeros((graph.switches, lanes)),
        step=by_switch(),
        refund=by_switch(),
        fined_below=by_switch(),
        mark=np.zeros(graph.switches, np.int32),
        children=np.zeros(MAX_PORTS + 1, np.int32),
    )


@helper
def channel_cost(costs: Costs, market: Market, channel: int, own: float, base: float, flow: float) -> float:
    """The mean cost of raising the load from `base` by `flow`. `own` of the present load is this destination's."""
    slow = costs.slowness[channel]
    low, high, steep = base * slow * costs.per_top, (base + flow) * slow * costs.per_top, costs.peak * slow
    for _ in range(costs.sharpness):  # the difference quotient of x ** 2 ** sharpness, factored
        steep, low, high = steep * 0.5 * (low + high), low * low, high * high
    return float(market.toll[channel] + (market.load[channel] - own) * slow * costs.per_scale + steep)


@helper
def reprice(costs: Costs, market: Market, channel: int) -> None:
    market.price[channel] = channel_cost(costs, market, channel, 0.0, market.load[channel], 0.0)


@helper
def turn_refund(graph: Graph, costs: Costs, market: Market, leaves: int, enters: int) -> float:
    if enters < 0:
        return 0.0
    near = graph.src[leaves]
    was_own = (market.was_out[near] == leaves) & (market.was_out[graph.dst[leaves]] == enters)
    others = costs.turn_flow[graph.turn[leaves] + enters] - market.was_flow[near] * was_own
    return float(costs.per_scale * others * costs.slowness[leaves])


@helper
def turn_fine(graph: Graph, costs: Costs, market: Market, leaves: int, enters: int, switch: int, extra: float) -> float:
    """What the flow through `switch`, and `extra` in each lane of it, pays for a turn."""
    if enters < 0 or not costs.illegal[graph.turn[leaves] + enters]:
        return 0.0
    turn, fined = graph.turn[leaves] + enters, 0.0
    for lane in range(market.through.shape[1]):
        flow = market.through[switch, lane]
        fined += (flow + extra) * (costs.illegal[turn] >> lane & 1) * (flow > _NO_FLOW)
    return float(costs.fine * costs.history[turn] * fined)


@helper
def fines_ahead(market: Market, switch: int, start: int) -> float:
    """What the flow through `switch` pays from `start` on."""
    total = 0.0
    for lane in range(market.through.shape[1]):
        total += market.fines[start, lane] * market.through[switch, lane] * (market.through[switch, lane] > _NO_FLOW)
    return total


@helper
def add_fines(graph: Graph, costs: Costs, market: Market, switch: int) -> None:
    channel = market.walk.out[switch]
    parent = graph.dst[channel]
    turn = graph.turn[channel] + market.walk.out[parent]
    illegal = costs.illegal[turn] if market.walk.out[parent] >= 0 else 0
    for lane in range(market.through.shape[1]):
        fine = costs.fine * costs.history[turn] if illegal >> lane & 1 else 0.0
        market.fines[switch, lane] = market.fines[parent, lane] + fine


@helper
def price_step(graph: Graph, costs: Costs, market: Market, switch: int) -> None:
    """Price the channel that a switch takes, and its turn into the next."""
    channel, flow = market.walk.out[switch], market.walk.flow[switch]
    parent = graph.dst[channel]
    market.step[switch] = market.price[channel] - flow * costs.slowness[channel] * costs.per_scale
    market.refund[switch] = turn_refund(graph, costs, market, channel, market.walk.out[parent])
    market.ahead[switch] = market.ahead[parent] + market.step[switch] - market.refund[switch]
    add_fines(graph, costs, market, switch)


@helper
def survey(graph: Graph, trees: Trees, costs: Costs, market: Market, destination: int, count: int) -> None:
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
        price_step(graph, costs, market, switch)
        parent = graph.dst[out[switch]]
        market.fined_below[parent] += turn_fine(graph, costs, market, out[switch], out[parent], switch, 1.0)


@helper
def charge_siblings(graph: Graph, costs: Costs, market: Market, destination: int, toll: float) -> None:
    for sibling in range(len(costs.siblings)):
        for switch in range(len(market.ahead)):
            channel = graph.at[switch, costs.siblings[sibling, destination, switch]]
            if channel >= 0:
                market.toll[channel] += toll
                market.price[channel] += toll
