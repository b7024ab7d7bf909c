"""A quick search round the damage in a fat tree: only the switches whose paths cross a crowded channel try to move.

The ranks stay fixed, and each switch keeps to its `Choices`, so no turn need be counted or checked.
"""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.link_cost import HOP_COST, peak_cost
from routegen.algorithms.problem import Problem
from routegen.algorithms.subtree_moves import improve_tree
from routegen.cdg import Graph
from routegen.engines.ranked.formula import Choices, follow_tree
from routegen.routing.trees import Trees, Walk, make_walk
from routegen.runtime.arrays import Floats, Ints, ints
from routegen.runtime.compiled import helper, kernel, method, unsigned, wide
from routegen.runtime.threads import stop_if_abandoned

_SQUARINGS = 5
_CROWDED = 0.5  # the peak cost of a path from which its switches look for another
_LEAST_GAIN = 0.05
_PEAK_FACTOR = 6.0  # the peak cost of a channel whose load is at the goal
_STEP = 1.05  # the goal is this much below the highest load, and is set anew for each batch
_BATCHES = 32


class _Relief(NamedTuple):
    """The `Objective`: as in `costs`, a unit of flow pays for hops, for the load of other trees, and for the peak."""

    load: Floats  # by channel
    per_goal: Floats  # by channel, one over the load that it should stay below
    pressure: Floats  # by channel, the peak cost of a little more flow
    walk: Walk
    to_go: Floats  # by switch, the cost of its path when it was last looked at
    crowding: Floats  # by switch, the peak costs in that
    stage: Ints
    floor: Ints  # the row of `Choices.floor` for the tree in hand

    @method
    def propose_move(self, graph: Graph, switch: int, floor: float) -> tuple[int, float, float]:
        old = unsigned(self.walk.out[unsigned(switch)])
        parent = unsigned(graph.dst[old])
        present = self.to_go[parent] + _marginal(self, old, self.walk.flow[unsigned(switch)])
        self.to_go[unsigned(switch)], self.crowding[unsigned(switch)] = (
            present,
            self.crowding[parent] + self.pressure[old],
        )
        if self.crowding[unsigned(switch)] < _CROWDED:
            return -1, floor, 0.0
        for _ in range(3):  # moves since may have made the cheapest path dearer
            best, least, lowest = -1, present - _LEAST_GAIN, self.floor[switch]
            for channel in range(unsigned(graph.first[switch]), unsigned(graph.first[switch + 1])):
                far = unsigned(graph.dst[channel])
                if lowest <= self.stage[channel] < self.floor[far]:
                    cost = self.to_go[far] + _marginal(self, channel, 0.0)
                    if cost < least:
                        best, least = wide(channel), cost
            if best < 0 or _look_again(graph, self, wide(graph.dst[best])) < _LEAST_GAIN:
                break
        return best, floor, 0.0

    @method
    def cost_of_adding(self, graph: Graph, switch: int, channel: int) -> float:
        own = 0.0 if graph.src[channel] == switch else self.walk.flow[graph.src[channel]]
        return _mean_cost(self, channel, own, self.load[channel], self.walk.flow[switch])

    @method
    def gain_of_removing(self, graph: Graph, switch: int, channel: int) -> float:
        flow = self.walk.flow
        return _mean_cost(self, channel, flow[graph.src[channel]], self.load[channel] - flow[switch], flow[switch])

    @method
    def admit_move(self, graph: Graph, switch: int, new: int) -> bool:
        return True

    @method
    def add_channel_load(self, channel: int, flow: float) -> None:
        self.load[channel] += flow
        _update_pressure(self, channel)

    @method
    def add_switch_flow(self, switch: int, passed: int, sign: int) -> None:
        pass

    @method
    def record_move(self, graph: Graph, switch: int, old: int) -> None:
        for changed in (wide(graph.dst[old]), switch):
            _look_again(graph, self, changed)


@helper
def _marginal(relief: _Relief, channel: int, own: float) -> float:
    """The cost of a little more flow on a channel, where `own` of the load is this destination's."""
    return float(HOP_COST + (relief.load[channel] - own) * relief.per_goal[channel] + relief.pressure[channel])


@helper
def _mean_cost(relief: _Relief, channel: int, own: float, base: float, flow: float) -> float:
    """The mean cost of raising a channel's load from `base` by `flow`."""
    per_goal = relief.per_goal[channel]
    peak = peak_cost(_PEAK_FACTOR, base * per_goal, (base + flow) * per_goal, _SQUARINGS)
    return float(HOP_COST + (relief.load[channel] - own) * per_goal + peak)


@helper
def _update_pressure(relief: _Relief, channel: int) -> None:
    share = relief.load[channel] * relief.per_goal[channel]
    relief.pressure[channel] = peak_cost(_PEAK_FACTOR, share, share, _SQUARINGS)


@helper
def _look_again(graph: Graph, relief: _Relief, switch: int) -> float:
    """Bring a switch's `to_go` and `crowding` up to date, and return by how much its path has become dearer."""
    at, cost, crowding = unsigned(switch), 0.0, 0.0
    while relief.walk.out[at] >= 0:
        channel = unsigned(relief.walk.out[at])
        cost += _marginal(relief, channel, relief.walk.flow[at])
        crowding += relief.pressure[channel]
        at = unsigned(graph.dst[channel])
    rise = cost - relief.to_go[switch]
    relief.to_go[switch], relief.crowding[switch] = cost, crowding
    return float(rise)


@kernel
def _relieve(graph: Graph, trees: Trees, choices: Choices, which: Ints, relief: _Relief) -> None:
    """Improve the trees of the destinations `which` in place. `relief.load` follows the moves."""
    walk = relief.walk
    for channel in range(len(relief.load)):
        _update_pressure(relief, channel)
    for destination in which:
        follow_tree(graph, trees, choices, destination, walk)
        floor = choices.floor[choices.row[destination]]
        for switch in range(len(floor)):
            relief.floor[switch] = floor[switch]
        relief.to_go[trees.root[destination]] = relief.crowding[trees.root[destination]] = 0.0
        improve_tree(graph, relief, walk, len(floor) - 1, trees.ports[destination], walk.waiting, wide(1))


def relieve(
    problem: Problem, trees: Trees, choices: Choices, load: Floats, bound: float, rng: np.random.Generator
) -> None:
    """Make one round of moves over all trees, towards a highest load of `bound`. `load` follows the moves."""
    graph, inverse_bandwidth = problem.graph, problem.inverse_bandwidth
    (to_go, crowding), (per_goal, pressure) = np.zeros((2, graph.switches)), np.empty((2, graph.channels))
    floor = np.empty(graph.switches, np.int32)
    relief = _Relief(load, per_goal, pressure, make_walk(graph), to_go, crowding, choices.stage, floor)
    for which in np.array_split(ints(rng.permutation(len(trees.root))), _BATCHES):
        stop_if_abandoned()
        per_goal[:] = inverse_bandwidth / max(bound, (load * inverse_bandwidth).max() / _STEP)
        _relieve(graph, trees, choices, which, relief)
