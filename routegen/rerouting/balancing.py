"""The subtree moves of a repair, which even out the load where that is worth a changed LFT entry."""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.link_cost import HOP_COST
from routegen.algorithms.subtree_moves import HOST_FLOW, improve_tree
from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.rerouting.acyclic_turns import AcyclicTurns, is_refused
from routegen.rerouting.mixed_tree import LftChange, MixedTree, add_old_entries, reserve_turns
from routegen.rerouting.repair_costs import RepairCosts, channel_cost
from routegen.rerouting.subtrees import sort_movable
from routegen.runtime.arrays import Bools, Floats, Ints, ints
from routegen.runtime.compiled import helper, kernel, method, wide

_TRIES = 4  # ports per switch
_LEAST_GAIN = 0.02  # per unit of flow, for an entry that has changed anyway
# Moving an idle switch gains nothing by itself, but a much shorter path by a quiet channel lets other switches follow.
_IDLE_GAIN, _QUIET = 0.4, HOP_COST + 0.3


class BalancingState(NamedTuple):
    marginal: Floats  # [LID offset, channel]: the cost of a little more flow
    to_go: Floats  # by switch, the sum of those costs from there to the root
    mark: Ints  # scratch space for `improve_tree`
    moved: Ints  # one item: the switch that is to move
    budget: Ints  # one item: how many more entries may change
    has_old_entries: Bools  # one item: whether `add_old_entries` holds for the tree in hand


def make_balancing_state(graph: Graph, costs: RepairCosts, budget: int) -> BalancingState:
    to_go, mark = np.empty(graph.switches), np.empty(graph.switches, np.int32)
    return BalancingState(np.empty_like(costs.load), to_go, mark, ints([0]), ints([budget]), np.zeros(1, np.bool_))


class _SafeMoves(NamedTuple):
    """The `Objective` of a repair, for one LID. A move is made only if its turns close no cycle with those in use."""

    tables: LftChange
    turns: AcyclicTurns
    costs: RepairCosts
    mixed: MixedTree
    state: BalancingState
    lid: int
    load: Floats  # the row of `costs.load` for this LID's offset
    marginal: Floats  # and that of `state.marginal`

    @method
    def propose_move(self, graph: Graph, switch: int, floor: float) -> tuple[int, float, float]:
        """The cheapest port above `floor` that seems to gain more than the change of an entry costs."""
        out, to_go, marginal = self.mixed.walk.out, self.state.to_go, self.marginal
        old, flow = out[switch], self.mixed.walk.flow[switch]
        _update_to_go(graph, self, switch)
        is_unchanged = self.tables.original[self.lid, switch] == graph.port[old]
        if not self.tables.movable[self.lid, switch] or (is_unchanged and self.state.budget[0] <= 0):
            return -1, floor, 0.0
        least_gain, ceiling = self.costs.entry / flow if is_unchanged else _LEAST_GAIN, np.inf
        if is_unchanged and flow < HOST_FLOW:
            least_gain, ceiling = _IDLE_GAIN * to_go[switch], _QUIET
        new, least = -1, to_go[switch] - least_gain
        for channel in leaving(graph, switch):
            cost = marginal[channel] + to_go[graph.dst[channel]]
            if floor < cost < least and channel != old and marginal[channel] < ceiling:
                onward = out[graph.dst[channel]]
                if onward != graph.reverse[channel] and not is_refused(graph, self.turns, 1, channel, onward):
                    new, least = channel, cost
        return new, least, least_gain

    @method
    def cost_of_adding(self, graph: Graph, switch: int, channel: int) -> float:
        return channel_cost(self.costs, channel, self.load[channel], self.mixed.walk.flow[switch])

    @method
    def gain_of_removing(self, graph: Graph, switch: int, channel: int) -> float:
        return channel_cost(self.costs, channel, self.load[channel], -self.mixed.walk.flow[switch])

    @method
    def admit_move(self, graph: Graph, switch: int, new: int) -> bool:
        """Reserve every turn that old and new entries could form together after the move, if they all fit."""
        out, lanes, state = self.mixed.walk.out, len(self.turns.kept), self.state
        if not state.has_old_entries[0]:
            add_old_entries(graph, self.tables, self.lid, self.mixed, lanes)
        old, out[switch], state.moved[0] = out[switch], new, switch
        fits = reserve_turns(graph, self.turns, self.mixed, state.moved)
        out[switch], state.has_old_entries[0] = old, fits or lanes == 1
        return fits

    @method
    def add_channel_load(self, channel: int, flow: float) -> None:
        self.load[channel] += flow
        self.marginal[channel] = channel_cost(self.costs, channel, self.load[channel], 0.0)

    @method
    def add_switch_flow(self, switch: int, passed: int, sign: int) -> None:
        """Nothing to note: `reserve_turns` has marked the VLs on the new path."""

    @method
    def record_move(self, graph: Graph, switch: int, old: int) -> None:
        original, new = self.tables.original[self.lid, switch], self.mixed.walk.out[switch]
        self.state.budget[0] += int(original == graph.port[new]) - int(original == graph.port[old])
        _update_to_go(graph, self, switch)


@helper
def _update_to_go(graph: Graph, moves: _SafeMoves, switch: int) -> None:
    channel, to_go = moves.mixed.walk.out[switch], moves.state.to_go
    to_go[switch] = moves.marginal[channel] + to_go[graph.dst[channel]]


@helper
def _fill_to_go(graph: Graph, moves: _SafeMoves, count: int) -> None:
    """Fill `to_go` for the `count` sorted switches and their neighbours."""
    (out, _, order, _), to_go, path = moves.mixed.walk, moves.state.to_go, moves.mixed.pending
    to_go[:] = -1.0
    to_go[moves.tables.trees.root[moves.lid]] = 0.0
    for position in range(count - 1, -1, -1):
        if count == len(out) - 1:
            _update_to_go(graph, moves, wide(order[position]))
            continue
        for channel in leaving(graph, order[position]):
            at, length = graph.dst[channel], 0
            while to_go[at] < 0:
                path[length], at, length = at, graph.dst[out[at]], length + 1
            for step in range(length - 1, -1, -1):
                _update_to_go(graph, moves, wide(path[step]))
        _update_to_go(graph, moves, wide(order[position]))


@kernel
def balance_trees(
    graph: Graph,
    tables: LftChange,
    turns: AcyclicTurns,
    costs: RepairCosts,
    lids: Ints,
    mixed: MixedTree,
    state: BalancingState,
) -> None:
    """Improve the trees of `lids`, which are whole. It updates the LFTs, `turns`, `costs.load` and `state.budget`."""
    for offset in range(len(costs.load)):
        for channel in range(len(graph.src)):
            state.marginal[offset, channel] = channel_cost(costs, channel, costs.load[offset, channel], 0.0)
    for each in lids:
        lid, offset = wide(each), tables.offset[each]
        count = sort_movable(graph, tables, lid, mixed)
        moves = _SafeMoves(tables, turns, costs, mixed, state, lid, costs.load[offset], state.marginal[offset])
        state.has_old_entries[0] = False
        _fill_to_go(graph, moves, count)
        improve_tree(graph, moves, mixed.walk, count, tables.trees.ports[lid], state.mark, _TRIES)
