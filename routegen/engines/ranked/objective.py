"""The subtree moves of `ranked`: which port a switch tries, and what that move is worth."""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.subtree_moves import HOST_FLOW, improve_tree
from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.engines.ranked.costs import (
    Costs,
    SearchState,
    channel_cost,
    charge_siblings,
    evaluate_hop,
    evaluate_tree,
    penalties_from,
    turn_discount,
    turn_penalty,
    update_marginal,
    update_penalties,
)
from routegen.routing.trees import Trees, add_turn_flow, sort_tree
from routegen.runtime.arrays import Ints
from routegen.runtime.compiled import helper, kernel, method, unsigned, wide

_LEAST_GAIN = 0.01  # for moving a switch that carries no host's traffic, whose path matters only as a way for others


@helper
def _cheapest_other(graph: Graph, state: SearchState, switch: int) -> float:
    """A lower bound, before discounts, on the cost to the root by any port but the present one."""
    least, old = np.inf, state.walk.out[switch]
    for channel in range(unsigned(graph.first[switch]), unsigned(graph.first[switch + 1])):
        cost = state.marginal[channel] + state.to_go[unsigned(graph.dst[channel])]
        least = min(least, cost if channel != old else np.inf)
    return least


@helper
def _list_children(graph: Graph, state: SearchState, switch: int) -> int:
    """Put the channels by which the tree enters a switch in `state.children`, and return their number."""
    count = 0
    for channel in leaving(graph, switch):
        state.children[count] = graph.reverse[channel]
        count += state.walk.out[graph.dst[channel]] == graph.reverse[channel]
    return count


@helper
def _local_cost(graph: Graph, costs: Costs, state: SearchState, channel: int, children: int) -> float:
    """The penalties of the turns at both ends of a switch's channel, less the discounts of its children.

    Each illegal turn pays as if one more host used it, so that the lightest flows give way too.
    """
    out, flow, _, _ = state.walk
    cost = turn_penalty(graph, costs, state, channel, out[graph.dst[channel]], graph.src[channel], 1.0)
    for into in state.children[:children]:
        child = graph.src[into]
        cost += turn_penalty(graph, costs, state, into, channel, child, 1.0)
        cost -= flow[child] * turn_discount(graph, costs, state, into, channel)
    return cost


@helper
def _best_channel(graph: Graph, costs: Costs, state: SearchState, switch: int, margin: float) -> tuple[int, float]:
    """The cheapest channel within `margin` of the present one, and how it changes `_local_cost`."""
    out, to_go, marginal = state.walk.out, state.to_go, state.marginal
    flow, old = state.walk.flow[switch], out[switch]
    plain = to_go[graph.dst[old]] + channel_cost(costs, state, old, flow, state.load[old] - flow, flow)
    limit, choice, choice_local, old_local, least, children = plain + margin, old, 0.0, 0.0, 0.0, -1
    for channel in range(unsigned(graph.first[switch]), unsigned(graph.first[switch + 1])):
        far = unsigned(graph.dst[channel])
        if marginal[channel] + to_go[far] >= limit or channel == old or out[far] == graph.reverse[channel]:
            continue
        new = wide(channel)
        penalties = penalties_from(state, switch, far) / flow
        if (
            marginal[channel]
            + to_go[far]
            + penalties
            + turn_penalty(graph, costs, state, new, out[far], switch, 0.0) / flow
            >= limit
        ):
            continue
        if children < 0:
            children = _list_children(graph, state, switch)
            old_local = choice_local = _local_cost(graph, costs, state, old, children)
            least = flow * (plain - state.discount[switch]) + penalties_from(state, switch, graph.dst[old]) + old_local
        onward = to_go[far] + channel_cost(costs, state, new, 0.0, state.load[channel], flow) + penalties
        local = _local_cost(graph, costs, state, new, children)
        total = flow * (onward - turn_discount(graph, costs, state, new, out[far])) + local
        if total < least:
            choice, choice_local, least = new, local, total
            limit = min(limit, onward + min(margin, costs.slack) + max(0.0, local) / flow)
    return choice, choice_local - old_local


class _Negotiation(NamedTuple):
    """The `Objective` of `ranked`. Any move is allowed, and illegal turns pay their penalty."""

    costs: Costs
    state: SearchState

    @method
    def propose_move(self, graph: Graph, switch: int, floor: float) -> tuple[int, float, float]:
        """Bring the switch's costs up to date with the moves nearer the root, and then look for a cheaper port."""
        costs, state = self
        old, flow = state.walk.out[switch], state.walk.flow[switch]
        parent = graph.dst[old]
        if state.walk.out[parent] != state.was_out[parent]:
            evaluate_hop(graph, costs, state, switch)
        plain = state.to_go[parent] + state.own_cost[switch]
        state.to_go[switch] = plain - state.discount[switch]
        update_penalties(graph, costs, state, switch)
        # Another port may cost more than this one by as much as the penalties that a move could save.
        own_penalty = turn_penalty(graph, costs, state, old, state.walk.out[parent], switch, 1.0)
        margin = (penalties_from(state, switch, parent) + own_penalty + state.child_penalties[switch]) / flow
        margin += costs.slack if flow > HOST_FLOW else -_LEAST_GAIN
        if _cheapest_other(graph, state, switch) < plain + margin:
            new, local_change = _best_channel(graph, costs, state, switch, margin)
            if new != old:
                return new, floor, local_change / flow
        return -1, floor, 0.0

    @method
    def cost_of_adding(self, graph: Graph, switch: int, channel: int) -> float:
        near = graph.src[channel]
        own = 0.0 if near == switch else self.state.walk.flow[near]
        return _path_cost(graph, self.costs, self.state, switch, channel, own, self.state.load[channel])

    @method
    def gain_of_removing(self, graph: Graph, switch: int, channel: int) -> float:
        flow = self.state.walk.flow
        base = self.state.load[channel] - flow[switch]
        return _path_cost(graph, self.costs, self.state, switch, channel, flow[graph.src[channel]], base)

    @method
    def admit_move(self, graph: Graph, switch: int, new: int) -> bool:
        return True

    @method
    def add_channel_load(self, channel: int, flow: float) -> None:
        self.state.load[channel] += flow
        update_marginal(self.costs, self.state, channel)

    @method
    def add_switch_flow(self, switch: int, passed: int, sign: int) -> None:
        through = self.state.through
        for lane in range(through.shape[1]):
            through[passed, lane] += through[switch, lane] * sign

    @method
    def record_move(self, graph: Graph, switch: int, old: int) -> None:
        evaluate_hop(graph, self.costs, self.state, switch)


@helper
def _path_cost(
    graph: Graph, costs: Costs, state: SearchState, switch: int, channel: int, own: float, base: float
) -> float:
    """What a unit of the flow through `switch` pays for a channel and the turn at its far end."""
    flow, onward = state.walk.flow[switch], state.walk.out[graph.dst[channel]]
    cost = channel_cost(costs, state, channel, own, base, flow) - turn_discount(graph, costs, state, channel, onward)
    if graph.src[channel] != switch:  # `_local_cost` has the penalty of the first turn
        cost += turn_penalty(graph, costs, state, channel, onward, switch, 0.0) / flow
    return cost


@kernel
def improve(graph: Graph, trees: Trees, which: Ints, costs: Costs, state: SearchState) -> int:
    """Improve the trees of the destinations `which` in place, and count the moves that carry hosts' traffic.

    `state.load` follows the moves, and the turns of each finished tree are added to `state.turn_flow`.
    """
    moves, objective = 0, _Negotiation(costs, state)
    for channel in range(len(state.load)):
        update_marginal(costs, state, channel)
    for destination in which:
        count = sort_tree(graph, trees, destination, state.walk)
        charge_siblings(graph, costs, state, destination, costs.sibling_cost)
        evaluate_tree(graph, trees, costs, state, destination, count)
        moves += improve_tree(graph, objective, state.walk, count, trees.ports[destination], state.mark, 1)
        charge_siblings(graph, costs, state, destination, -costs.sibling_cost)
        add_turn_flow(graph, state.walk, state.turn_flow)
    return moves
