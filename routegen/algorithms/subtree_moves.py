"""Local search on a destination's tree, by subtree moves.

A move changes one LFT entry: a switch takes another output port, and so does all the flow that passes through it. Only
the channels between that switch and the junction of its old and new paths change their load, so the exact change of
cost takes a few steps to find. A move never closes a forwarding loop. Whether it may close a credit loop is for the
`Objective` to decide: `ranked` charges a penalty for illegal turns, and a repair refuses them.
"""

from typing import Protocol

import numpy as np

from routegen.cdg import Graph
from routegen.routing.trees import Walk
from routegen.runtime.arrays import Bytes, Ints
from routegen.runtime.compiled import helper, wide

HOST_FLOW = 0.25  # a smaller flow is only what switches themselves send
_ROUNDING = 1e-7


class Objective(Protocol):
    """What a search minimises: a `NamedTuple` whose methods have `@method`. Costs are per unit of the moving flow."""

    def propose_move(self, graph: Graph, switch: int, floor: float) -> tuple[int, float, float]:
        """The channel to try next or -1, its estimated cost, and what the move costs apart from the two paths.

        `floor` is the estimate of the switch's last proposal, which failed, or minus infinity at first.
        """

    def cost_of_adding(self, graph: Graph, switch: int, channel: int) -> float:
        """What the flow through `switch` would pay on a channel of its new path."""

    def gain_of_removing(self, graph: Graph, switch: int, channel: int) -> float:
        """What the flow through `switch` pays on a channel of its old path."""

    def admit_move(self, graph: Graph, switch: int, new: int) -> bool:
        """Whether a move that lowers the cost may be made. If so, it will be."""

    def add_channel_load(self, channel: int, flow: float) -> None:
        """Note that a channel's load changes by `flow`."""

    def add_switch_flow(self, switch: int, passed: int, sign: int) -> None:
        """Note that the flow through `switch` starts (1) or stops (-1) going through the switch `passed`."""

    def record_move(self, graph: Graph, switch: int, old: int) -> None:
        """Note that a switch has left the channel `old`."""


@helper
def improve_tree(
    graph: Graph, objective: Objective, walk: Walk, count: int, ports: Bytes, mark: Ints, tries: int
) -> int:
    """Visit each switch of a whole tree from the root outward, and make the first of `tries` moves that pays.

    `walk` and `count` are from `sort_tree`, `ports` is the tree's LFT entry at each switch, and `mark` is scratch space
    by switch. Returns the number of moves that carry hosts' traffic.
    """
    moves = 0
    for switch in range(len(mark)):
        mark[switch] = -1
    for position in range(count - 1, -1, -1):
        switch, estimate = wide(walk.order[position]), -np.inf
        for _ in range(tries):
            new, estimate, surcharge = objective.propose_move(graph, switch, estimate)
            if new < 0:
                break
            old, junction = wide(walk.out[switch]), _junction(graph, walk, mark, switch, new)
            if junction == switch:
                continue
            change = surcharge + _change_of_cost(graph, objective, walk, switch, new, junction)
            if change <= -_ROUNDING and objective.admit_move(graph, switch, new):
                _move_flow(graph, objective, walk, switch, new, junction)
                walk.out[switch], ports[switch] = new, graph.port[new]
                objective.record_move(graph, switch, old)
                moves += walk.flow[switch] > HOST_FLOW
                break
    return moves


@helper
def _junction(graph: Graph, walk: Walk, mark: Ints, switch: int, new: int) -> int:
    """Where the path by `new` joins the present one. That is `switch` itself if it would close a forwarding loop."""
    at, mark[switch] = switch, switch
    while walk.out[at] >= 0:
        at = graph.dst[walk.out[at]]
        mark[at] = switch
    at = graph.dst[new]
    while mark[at] != switch:
        at = graph.dst[walk.out[at]]
    return int(at)


@helper
def _change_of_cost(graph: Graph, objective: Objective, walk: Walk, switch: int, new: int, junction: int) -> float:
    """The cost of the new path less that of the old one, as far as their junction."""
    change, at = 0.0, switch
    while at != junction:
        channel = new if at == switch else walk.out[at]
        change += objective.cost_of_adding(graph, switch, channel)
        at = graph.dst[channel]
    at = switch
    while at != junction:
        change -= objective.gain_of_removing(graph, switch, wide(walk.out[at]))
        at = graph.dst[walk.out[at]]
    return change


@helper
def _move_flow(graph: Graph, objective: Objective, walk: Walk, switch: int, new: int, junction: int) -> None:
    """Take the flow through `switch` off its old path, and put it on the new one."""
    for sign in (-1, 1):
        channel, flow = new if sign > 0 else walk.out[switch], sign * walk.flow[switch]
        while True:
            objective.add_channel_load(channel, flow)
            passed = graph.dst[channel]
            if passed == junction:
                break
            walk.flow[passed] += flow
            objective.add_switch_flow(switch, passed, sign)
            channel = walk.out[passed]
