"""What a tree costs in `ranked`.

A unit of flow pays `link_cost` on each channel, where its contention is the load of the other destinations. Flows that
take the same turn meet on both channels but collide only once, so a turn earns a discount for the flow that shares it.
An illegal turn pays a penalty, times its history cost. Loads count per unit of bandwidth.
"""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.link_cost import peak_cost
from routegen.cdg import Graph
from routegen.engines.ranked.lane_flows import split_by_lane
from routegen.routing.trees import Trees, Walk, make_walk
from routegen.runtime.arrays import Bytes, Floats, Ints, Singles
from routegen.runtime.compiled import helper
from routegen.runtime.limits import MAX_PORTS

_NO_FLOW = 1e-6  # rounding error, far below a switch's own traffic


class Costs(NamedTuple):
    """What stays fixed for a round of moves."""

    inverse_bandwidth: Floats  # by channel
    per_scale: float  # one over the load at which contention costs 1
    per_top: float  # one over the highest load
    peak_factor: float  # as for `link_cost`
    squarings: int  # likewise
    slack: float  # how much more than the present port another may cost, before discounts, and still be tried
    turn_flow: Singles  # by turn, as the round began
    illegal: Bytes  # by turn, a bit for each VL on which the rank falls
    penalty: float  # for a unit of flow on an illegal turn
    history: Singles  # by turn, a factor on the penalty that grows while the turn is violated
    pair_lane: Bytes  # [switch, switch] -> VL, or empty on one VL
    siblings: Bytes  # [earlier LID of the same port, destination, switch] -> port
    sibling_cost: float  # of a channel that such a LID uses


class SearchState(NamedTuple):
    """One thread's view of the loads, and the costs of the tree in hand. Costs are per unit of flow."""

    load: Floats  # by channel
    hop_cost: Floats  # by channel
    marginal: Floats  # by channel, the cost of a little more flow, for a destination that is new to it
    turn_flow: Singles  # by turn, of the trees that this thread has finished
    walk: Walk  # the tree in hand
    was_out: Ints  # `walk.out` before any move
    was_flow: Floats  # `walk.flow` before any move
    to_go: Floats  # by switch, the cost from there to the root, without penalties
    penalties: Floats  # [switch, VL]: the penalties on that path
    through: Floats  # [switch, VL]: the flow that it sends
    own_cost: Floats  # by switch, what its own channel adds to `to_go`
    discount: Floats  # by switch, what its turn takes off
    child_penalties: Floats  # by switch, what all its children pay for turning into its channel
    mark: Ints  # scratch space for `improve_tree`
    children: Ints  # the channels by which the switch in hand is entered


def make_search_state(graph: Graph, hop_cost: float, lanes: int) -> SearchState:
    def by_switch() -> Floats:
        return np.zeros(graph.switches)

    return SearchState(
        load=np.empty(graph.channels),
        hop_cost=np.full(graph.channels, hop_cost),
        marginal=np.empty(graph.channels),
        turn_flow=np.zeros(graph.turns, np.float32),
        walk=make_walk(graph),
        was_out=np.zeros(graph.switches, np.int32),
        was_flow=by_switch(),
        to_go=by_switch(),
        penalties=np.zeros((graph.switches, lanes)),
        through=np.zeros((graph.switches, lanes)),
        own_cost=by_switch(),
        discount=by_switch(),
        child_penalties=by_switch(),
        mark=np.zeros(graph.switches, np.int32),
        children=np.zeros(MAX_PORTS + 1, np.int32),
    )


@helper
def channel_cost(costs: Costs, state: SearchState, channel: int, own: float, base: float, flow: float) -> float:
    """The mean cost of raising the load from `base` by `flow`. `own` of the present load is this destination's."""
    inverse, top = costs.inverse_bandwidth[channel], costs.per_top
    peak = peak_cost(costs.peak_factor * inverse, base * inverse * top, (base + flow) * inverse * top, costs.squarings)
    # Calling `link_cost` for this sum would round it differently, and so break ties between equal paths differently.
    return float(state.hop_cost[channel] + (state.load[channel] - own) * inverse * costs.per_scale + peak)


@helper
def update_marginal(costs: Costs, state: SearchState, channel: int) -> None:
    """Bring a channel's marginal cost up to date with its load."""
    state.marginal[channel] = channel_cost(costs, state, channel, 0.0, state.load[channel], 0.0)


@helper
def turn_discount(graph: Graph, costs: Costs, state: SearchState, leaves: int, enters: int) -> float:
    """The contention on channel `enters` that was already paid on `leaves`: other trees' flow on that turn."""
    if enters < 0:
        return 0.0
    near = graph.src[leaves]
    was_own = (state.was_out[near] == leaves) & (state.was_out[graph.dst[leaves]] == enters)
    others = costs.turn_flow[graph.turn[leaves] + enters] - state.was_flow[near] * was_own
    return float(costs.per_scale * others * costs.inverse_bandwidth[leaves])


@helper
def turn_penalty(
    graph: Graph, costs: Costs, state: SearchState, leaves: int, enters: int, switch: int, extra: float
) -> float:
    """The penalty that the flow through `switch`, plus `extra` on each VL that it uses, pays for a turn."""
    if enters < 0 or not costs.illegal[graph.turn[leaves] + enters]:
        return 0.0
    turn, offending = graph.turn[leaves] + enters, 0.0
    for lane in range(state.through.shape[1]):
        flow = state.through[switch, lane]
        offending += (flow + extra) * (costs.illegal[turn] >> lane & 1) * (flow > _NO_FLOW)
    return float(costs.penalty * costs.history[turn] * offending)


@helper
def penalties_from(state: SearchState, switch: int, start: int) -> float:
    """The penalties that the flow through `switch` would pay on the path from `start` to the root."""
    total = 0.0
    for lane in range(state.through.shape[1]):
        total += state.penalties[start, lane] * state.through[switch, lane] * (state.through[switch, lane] > _NO_FLOW)
    return total


@helper
def update_penalties(graph: Graph, costs: Costs, state: SearchState, switch: int) -> None:
    """Compute a switch's row of `penalties` from its parent's."""
    channel = state.walk.out[switch]
    parent = graph.dst[channel]
    turn = graph.turn[channel] + state.walk.out[parent]
    illegal = costs.illegal[turn] if state.walk.out[parent] >= 0 else 0
    for lane in range(state.through.shape[1]):
        penalty = costs.penalty * costs.history[turn] if illegal >> lane & 1 else 0.0
        state.penalties[switch, lane] = state.penalties[parent, lane] + penalty


@helper
def evaluate_hop(graph: Graph, costs: Costs, state: SearchState, switch: int) -> None:
    """Compute the cost of a switch's own channel and turn, and from its parent's, its cost to the root."""
    channel, flow = state.walk.out[switch], state.walk.flow[switch]
    parent = graph.dst[channel]
    state.own_cost[switch] = state.marginal[channel] - flow * costs.inverse_bandwidth[channel] * costs.per_scale
    state.discount[switch] = turn_discount(graph, costs, state, channel, state.walk.out[parent])
    state.to_go[switch] = state.to_go[parent] + state.own_cost[switch] - state.discount[switch]
    update_penalties(graph, costs, state, switch)


@helper
def evaluate_tree(graph: Graph, trees: Trees, costs: Costs, state: SearchState, destination: int, count: int) -> None:
    """Fill all the arrays of `state` that go by switch, for the tree that `sort_tree` has put in its `walk`."""
    out, flow, order, _ = state.walk
    root, lanes = trees.root[destination], state.through.shape[1]
    for switch in range(len(out)):
        state.was_out[switch], state.was_flow[switch] = out[switch], flow[switch]
        state.child_penalties[switch], state.through[switch, 0] = 0.0, flow[switch]
    if lanes > 1:
        split_by_lane(graph, trees, costs.pair_lane, destination, state.walk, count, state.through)
    state.to_go[root] = 0.0
    for lane in range(lanes):
        state.penalties[root, lane] = 0.0
    for position in range(count - 1, -1, -1):
        switch = order[position]
        evaluate_hop(graph, costs, state, switch)
        parent = graph.dst[out[switch]]
        state.child_penalties[parent] += turn_penalty(graph, costs, state, out[switch], out[parent], switch, 1.0)


@helper
def charge_siblings(graph: Graph, costs: Costs, state: SearchState, destination: int, hop_cost: float) -> None:
    """Add `hop_cost` to each channel that the trees of the port's earlier LIDs use, so that paths differ."""
    for sibling in range(len(costs.siblings)):
        for switch in range(len(state.to_go)):
            channel = graph.at[switch, costs.siblings[sibling, destination, switch]]
            if channel >= 0:
                state.hop_cost[channel] += hop_cost
                state.marginal[channel] += hop_cost
