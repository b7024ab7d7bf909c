"""The LFTs under repair, with their loads, the turns that they use, and the operations that change them."""

from collections.abc import Sequence

import numpy as np

from routegen.algorithms.problem import Problem
from routegen.cdg.cuts import KEPT
from routegen.cdg.graph import turns_within
from routegen.progress import steps
from routegen.rerouting.acyclic_turns import AcyclicTurns, make_acyclic_turns
from routegen.rerouting.balancing import balance_trees, make_balancing_state
from routegen.rerouting.detours import find_detours, make_candidates
from routegen.rerouting.mixed_tree import LftChange, count_usage, make_mixed_tree, remove_entries
from routegen.rerouting.repair_costs import RepairCosts
from routegen.routing.trees import Trees, accumulate_loads
from routegen.runtime.arrays import Array, Bools, Bytes, Floats, Ints, Singles, ints
from routegen.runtime.limits import MAX_PORTS, NO_ROUTE
from routegen.runtime.threads import shards, slices, spread

_ENTRY_COST = 0.02  # of changing an LFT entry, as a share of the cost of the highest load taking one more hop
# Factors on that cost, round by round. They fall, so that the budget of entries goes to the best moves first.
_DETOUR_ROUNDS = (8.0, 2.0, 1.0)
_RELIEF_ROUNDS = (8.0, 8.0, 4.0, 4.0, 2.0, 1.0)
_REBALANCE_ROUNDS = (8.0, 4.0, 2.0, 1.0, 1.0, 0.5, 0.5, 0.25, 0.25)
# Loads, as multiples of the usual highest load.
_BALANCE_ABOVE = 1.02  # routes that were broken leave a channel with more
_REBALANCE_ABOVE = 1.05  # working routes move to a new cable
_RELIEVE_ABOVE, _RELIEVE_DOWN_TO = 1.15, 1.08  # working routes start, and stop, leaving the most loaded channels
# For `relieve_at_any_cost`.
_MOST_LOADED = 0.95  # of the highest load
_MOST_LOADED_FACTOR = 1.6  # how much fuller than they are such channels are taken to be
_URGENT_ENTRY_COST = 0.5


class RepairState:
    """LFTs under repair. `ports[lid, switch]` is changed in place, and `recount` updates what follows from it.

    `load` is [LID offset, channel], and `users[VL, turn]` counts the entries that lead into each turn. By LID, `broken`
    says that some switch's route does not arrive, and `touched` that this was so at some time.
    """

    def __init__(self, problem: Problem, original: Bytes, ports: Bytes, source_lanes: Array, kind: Ints) -> None:
        """`source_lanes[kind[endpoint], switch]` has a bit for each VL on which that switch's ports send to it."""
        self.problem, self.graph = problem, problem.graph
        owner, ends = problem.fabric.lid_owner, problem.fabric.endpoints
        self.lids, self.ports = ints(np.flatnonzero(owner >= 0)), ports
        row, supply = problem.demand
        # A virtual port's LID weighs no more than a switch's, or its host's traffic would count twice.
        trees = Trees(
            ends.switch[owner],
            ints(np.where(problem.fabric.is_virtual_lid, len(supply) - 1, row[owner])),
            supply,
            ports,
        )
        offset = problem.fabric.lid_offset
        movable = np.zeros(ports.shape, np.bool_)
        self.tables = LftChange(trees, original, original, movable, offset, kind[owner], source_lanes)
        self.broken, self.touched = np.zeros((2, len(owner)), np.bool_)
        self.load, self.users = self._count_usage(self.tables, self.lids)
        self.turn_weight = np.ones(self.users.shape, np.float32)  # [VL, turn]: a factor on its `users`
        self._counted, self._rng = (ports.copy(), self.load.copy()), np.random.default_rng(problem.seed)
        self.touched |= self.broken
        self.usual_load = max(self.highest_load, 1.0)  # about what it was before the fabric changed

    @property
    def highest_load(self) -> float:
        return float(self._relative_load().max())

    def turn_flow(self) -> Singles:
        return accumulate_loads(self.graph, self.tables.trees.take(self.lids))[1]

    def turn_costs(self, tree: Bools) -> Ints:
        """What it costs to remove each turn of VL 0, by its entries and its flow alike. `tree`'s must stay."""
        users, flow = self.users[0], self.turn_flow()
        cost = np.ceil((users + flow * users.sum() / max(flow.sum(), 1)) * (users > 0) * self.turn_weight[0])
        cost = cost.clip(max=KEPT // (MAX_PORTS + 1))
        cost[turns_within(self.graph, tree)] = KEPT
        return ints(cost)

    def _count_usage(self, tables: LftChange, lids: Ints) -> tuple[Floats, Ints]:
        graph, problem = self.graph, self.problem

        def add_up(parts: Sequence[slice]) -> tuple[Floats, Ints]:
            load = np.zeros((1 << problem.fabric.lmc, graph.channels))
            users = np.zeros((problem.lanes, graph.turns), np.int32)
            for part in parts:
                count_usage(graph, tables, lids[part], make_mixed_tree(graph), load, users, self.broken)
            return load, users

        (load, users), *others = spread(add_up, shards(slices(len(lids), graph.switches, 1e5) or [slice(0)], 2))
        return sum((each for each, _ in others), load), sum((each for _, each in others), users)

    def recount(self) -> None:
        """Bring `load`, `users` and `broken` up to date with the entries."""
        ports, load = self._counted
        lids = ints(np.flatnonzero((ports != self.ports).any(axis=1)))
        gone, no_longer = self._count_usage(self.tables._replace(trees=self.tables.trees._replace(ports=ports)), lids)
        come, now = self._count_usage(self.tables, lids)
        self.users += now - no_longer
        load += come - gone
        ports[lids], self.load = self.ports[lids], load.copy()
        self.touched |= self.broken

    def turns(self, *trees: Bools) -> AcyclicTurns | None:
        """The turns of the LFTs as last counted, and of these multicast trees. None if they have a cycle."""
        return self._turns(self.users > 0, trees)

    def _turns(self, used: Bools, trees: Sequence[Bools]) -> AcyclicTurns | None:
        for tree in trees:
            used[0, turns_within(self.graph, tree)] = True
        return make_acyclic_turns(self.graph, used)

    def acyclic_turns(self, tree: Bools) -> AcyclicTurns:
        """As `turns`, where they are known to have no cycle."""
        turns = self.turns(tree)
        assert turns, "only turns that close no cycle are in use"
        return turns

    def no_turns(self, tree: Bools) -> AcyclicTurns:
        """A set in which nearly any route fits, as it has only the turns of the multicast tree."""
        turns = self._turns(np.zeros(self.users.shape, np.bool_), [tree])
        assert turns, "a tree has no cycle"
        return turns

    def start_from(self, old: Bytes) -> None:
        """Begin a new step, from LFTs that the switches are taken to hold by then."""
        self.tables = self.tables._replace(old=old)

    def _costs(self, factor: float) -> RepairCosts:
        full = max(self.usual_load, 0.8 * self.highest_load)
        return RepairCosts(self.load, self.problem.inverse_bandwidth / full, factor * _ENTRY_COST * full)

    def find_detours(self, turns: AcyclicTurns) -> int:
        """Give broken routes detours whose turns fit into `turns`, and count those made."""
        graph, costs, lids = self.graph, self._costs(1.0), ints(np.flatnonzero(self.broken))
        scratch = make_mixed_tree(graph), make_candidates(graph)
        return sum(
            find_detours(graph, self.tables, turns, costs, lids[part], *scratch, self.broken)
            for part in steps("Finding detours", slices(len(lids), graph.channels))
        )

    def remove_entries(self, illegal: Bytes) -> None:
        """Remove the entries that lead into an illegal turn. `illegal` is by turn, a bit for each VL."""
        graph, parts = self.graph, slices(len(self.lids), self.graph.switches, 1e5)
        spread(lambda part: remove_entries(graph, self.tables, self.lids[part], make_mixed_tree(graph), illegal), parts)
        self.recount()

    def avoid_turns(self, turns: AcyclicTurns, illegal: Bytes) -> int:
        """Refuse these turns of VL 0 from now on, and count the detours made round them. A route with none stays."""
        turns.refused[0] |= illegal > 0
        before = self.ports.copy()
        self.remove_entries(illegal)
        made = self.find_detours(turns)
        np.copyto(self.ports, before, where=self.ports == NO_ROUTE)
        return made

    def balance(self, turns: AcyclicTurns, most: int, rebalance: bool | None, gained: bool) -> None:
        """Even out the load, while fewer than `most` entries have changed in all.

        Routes that were broken may always move. Working routes move freely if `rebalance` is true, and never if it is
        false. If it is None, they only leave overloaded channels, or use cables that were `gained` while the load is
        high. Without that last rule, the detours of all past failures would add up.
        """
        for factor in _DETOUR_ROUNDS:
            lids = self._using(self._relative_load() > _BALANCE_ABOVE * self.usual_load)
            self._sweep(turns, lids[self.touched[lids]], self._costs(factor), most)
        if rebalance or (rebalance is None and gained and self.highest_load > _REBALANCE_ABOVE * self.usual_load):
            self.tables.movable[:] = True
            for factor in steps("Balancing", _REBALANCE_ROUNDS):
                self._sweep(turns, self.lids, self._costs(factor), most)
        elif rebalance is None and self.highest_load > _RELIEVE_ABOVE * self.usual_load:
            self.relieve(turns, most, _REBALANCE_ROUNDS)

    def relieve(self, turns: AcyclicTurns, most: int, factors: Sequence[float] = _RELIEF_ROUNDS) -> None:
        """Relieve the most loaded channels, by moving any route of the LIDs that use them."""
        self.tables.movable[:] = True
        for factor in factors:
            hot = self._relative_load() > max(_RELIEVE_DOWN_TO * self.usual_load, 0.9 * self.highest_load)
            self._sweep(turns, self._using(hot), self._costs(factor), most)

    def relieve_at_any_cost(self, turns: AcyclicTurns) -> None:
        """Take load off the very most loaded channels however long the paths get, and move little else."""
        self.tables.movable[:], highest = True, self.highest_load
        hot = self._relative_load() > _MOST_LOADED * highest
        weight = self.problem.inverse_bandwidth / highest * np.where(hot, _MOST_LOADED_FACTOR, 1)
        self._sweep(
            turns, self._using(hot), RepairCosts(self.load, weight, _URGENT_ENTRY_COST * highest), self.ports.size
        )

    def _sweep(self, turns: AcyclicTurns, lids: Ints, costs: RepairCosts, most: int) -> None:
        """One round of subtree moves over these LIDs, in random order."""
        if not len(lids):
            return
        graph, lids = self.graph, self._rng.permutation(lids)
        budget = most - int(np.count_nonzero(self.ports != self.tables.original))
        scratch = make_mixed_tree(graph), make_balancing_state(graph, costs, budget)
        for part in slices(len(lids), graph.channels):
            balance_trees(graph, self.tables, turns, costs, lids[part], *scratch)

    def _relative_load(self) -> Floats:
        """By channel, the load per unit of bandwidth, at the LID offset where it is highest."""
        return np.asarray((self.load * self.problem.inverse_bandwidth).max(axis=0))

    def _using(self, chosen: Bools) -> Ints:
        """The LIDs whose trees hold any of these channels."""
        if chosen.sum() > self.graph.switches:
            return self.lids  # nearly all do, and looking would take more memory than the tables
        return ints(np.flatnonzero((self.ports[:, self.graph.src[chosen]] == self.graph.port[chosen]).any(axis=1)))
