"""The LFTs under repair, with their loads, the turns that they use, and the operations that change them."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from routegen.cdg.cuts import KEPT
from routegen.cdg.graph import turn_ends, turns_within
from routegen.progress import steps
from routegen.rerouting.acyclic_turns import AcyclicTurns, make_acyclic_turns
from routegen.rerouting.adoption import adopted
from routegen.rerouting.balancing import balance_trees, make_balancing_state
from routegen.rerouting.damage import Damage, lids_using
from routegen.rerouting.detours import find_detours, make_candidates
from routegen.rerouting.mixed_tree import make_mixed_tree, remove_entries
from routegen.rerouting.repair_costs import RepairCosts
from routegen.rerouting.usage import Usage, count_usage, follow_entries, highest_load
from routegen.routing.trees import accumulate_loads
from routegen.runtime.arrays import Array, Bools, Bytes, Floats, Ints, Singles, ints
from routegen.runtime.limits import MAX_PORTS, NO_ROUTE
from routegen.runtime.threads import slices, spread, stop_if_abandoned

_ENTRY_COST = 0.02  # of changing an LFT entry, as a share of the cost of the highest load taking one more hop
# Factors on that cost, round by round. They fall, so that the budget of entries goes to the best moves first.
_DETOUR_ROUNDS = (8.0, 2.0, 1.0)
_RELIEF_ROUNDS = (8.0, 8.0, 4.0, 4.0, 2.0, 1.0)
_REBALANCE_ROUNDS = (8.0, 4.0, 2.0, 1.0, 1.0, 0.5, 0.5, 0.25, 0.25)
# Loads, as multiples of the usual highest load.
_BALANCE_ABOVE = 1.02  # routes that were broken leave a channel with more
_RELIEVE_ABOVE, _RELIEVE_DOWN_TO = 1.15, 1.08  # working routes start, and stop, leaving the most loaded channels
_NEAR_LEAST = 1.06  # times a lower bound: too little to gain for working routes to move
# For `relieve_at_any_cost`.
_MOST_LOADED = 0.95  # of the highest load
_MOST_LOADED_FACTOR = 1.6  # how much fuller than they are such channels are taken to be
_URGENT_ENTRY_COST = 0.5


class Loads(NamedTuple):
    """What a repair holds its highest load against."""

    usual: float  # that before the first repair, so that it cannot creep up from one to the next
    least: float  # a lower bound for the fabric as it is now


class RepairState:
    """LFTs under repair. It holds only the rows of `lids`, and adds a LID's row when an operation comes to need it.

    `ports[row, switch]` is changed in place; whoever does so from outside calls `recount`. `load[LID offset, channel]`
    and `users[VL, turn]` count all LIDs, held or not. By row, `broken` says that some switch's route does not arrive,
    and `touched` that this was so at some time, or that the LID is new.
    """

    def __init__(self, damage: Damage, loads: Loads) -> None:
        self.problem, self.graph, self._whole = damage.problem, damage.problem.graph, damage.whole
        self.lids, self.tables = damage.lids, damage.tables.take(ints(np.arange(len(damage.lids))))
        self.load, self.users = damage.usage.copy()
        self.broken, self.touched = damage.broken.copy(), np.ones(len(self.lids), np.bool_)
        self._is_left = self.problem.fabric.lid_owner >= 0  # by LID: in use, and not held
        self.lid_count = int(np.count_nonzero(self._is_left))
        self._is_left[self.lids] = False
        self._counted, self._rng = self.ports.copy(), np.random.default_rng(self.problem.seed)
        self._minds_transition, self._are_all_movable = True, False
        self._tree_turns: dict[bytes, Ints] = {}
        self.usual_load, self._least_load = max(loads.usual, 1.0), loads.least

    @property
    def ports(self) -> Bytes:
        return self.tables.trees.ports

    @property
    def highest_load(self) -> float:
        return highest_load(self.problem, self.load)

    def limit(self, times_usual: float) -> float:
        """That multiple of the usual load, unless no LFTs could do much better."""
        return max(times_usual * self.usual_load, _NEAR_LEAST * self._least_load)

    @cached_property
    def turn_weight(self) -> Singles:
        """[VL, turn]: a factor on its `users`."""
        return np.ones(self.users.shape, np.float32)

    def hold(self, wanted: Bools | bool = True) -> None:
        """Add the rows of these LIDs, or of all."""
        if not len(lids := ints(np.flatnonzero(self._is_left & wanted))):
            return
        more, unbroken = self._whole.take(lids), np.zeros(len(lids), np.bool_)
        more.movable[:] = self._are_all_movable
        if not self._minds_transition:
            more = more._replace(old=np.full_like(more.old, NO_ROUTE))
        self.lids, self.tables, self._is_left[lids] = np.r_[self.lids, lids], self.tables.joined(more), False
        self.broken, self.touched = np.r_[self.broken, unbroken], np.r_[self.touched, unbroken]
        self._counted = np.concatenate([self._counted, more.trees.ports])

    def padded(self, ports: Bytes) -> Bytes:
        """An earlier copy of `ports`, with the rows that were added since as they were then."""
        return np.concatenate([ports, self.tables.original[len(ports) :]])

    def restore(self, ports: Bytes) -> None:
        """Go back to an earlier copy of `ports`."""
        self.ports[:] = self.padded(ports)
        self.recount()

    def turn_flow(self) -> Singles:
        others = self._whole.trees.take(self._is_left)
        return accumulate_loads(self.graph, self.tables.trees)[1] + accumulate_loads(self.graph, others)[1]

    def turn_costs(self, tree: Bools) -> Ints:
        """What it costs to remove each turn of VL 0, by its entries and its flow alike. `tree`'s must stay."""
        users, flow = self.users[0], self.turn_flow()
        cost = np.ceil((users + flow * users.sum() / max(flow.sum(), 1)) * (users > 0) * self.turn_weight[0])
        cost = cost.clip(max=KEPT // (MAX_PORTS + 1))
        cost[turns_within(self.graph, tree)] = KEPT
        return ints(cost)

    def recount(self) -> None:
        """Bring `load`, `users` and `broken` up to date with the entries."""
        self._recount(ints(np.flatnonzero((self._counted != self.ports).any(axis=1))), self.load)

    def _recount(self, rows: Ints, load: Floats) -> None:
        counted = self.tables._replace(trees=self.tables.trees._replace(ports=self._counted))
        usage, mixed = Usage(load, self.users), make_mixed_tree(self.graph)
        for part in slices(len(rows), self.graph.switches, 2e6):
            count_usage(self.graph, counted, rows[part], mixed, usage, -1, self.broken)
            count_usage(self.graph, self.tables, rows[part], mixed, usage, 1, self.broken)
        self._counted[rows] = self.ports[rows]
        self.touched |= self.broken

    def _recount_turns(self, rows: Ints) -> None:
        """As `recount`, after a kernel that has kept `load` and `broken` up to date."""
        if len(self.users) == 1:
            follow_entries(self.graph, self._counted, self.ports, rows, self.users[0])
        else:
            self._recount(rows[(self._counted[rows] != self.ports[rows]).any(axis=1)], self.load.copy())

    def turns(self, *trees: Bools) -> AcyclicTurns | None:
        """The turns of the LFTs and of these multicast trees. None if they have a cycle."""
        return self._turns(self.users > 0, trees)

    def _turns(self, used: Bools, trees: Sequence[Bools]) -> AcyclicTurns | None:
        for tree in trees:
            if (key := tree.tobytes()) not in self._tree_turns:
                self._tree_turns[key] = turns_within(self.graph, tree)
            used[0, self._tree_turns[key]] = True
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

    def next_step(self) -> Bytes:
        """Begin a new step, from the present entries, which the switches are taken to hold by then. Returns those."""
        self.tables, self._minds_transition = self.tables._replace(old=self.ports.copy()), True
        return self.tables.old

    def ignore_transition(self) -> None:
        """From now on only the new entries must be free of credit loops, and not their mixtures with the old."""
        self.tables, self._minds_transition = self.tables._replace(old=np.full_like(self.ports, NO_ROUTE)), False

    def _costs(self, factor: float) -> RepairCosts:
        full = max(self.usual_load, 0.8 * self.highest_load)
        return RepairCosts(self.load, self.problem.inverse_bandwidth / full, factor * _ENTRY_COST * full)

    def find_detours(self, turns: AcyclicTurns) -> int:
        """Give broken routes detours whose turns fit into `turns`, and count those made."""
        graph, costs, rows = self.graph, self._costs(1.0), ints(np.flatnonzero(self.broken))
        scratch = make_mixed_tree(graph), make_candidates(graph)
        made = sum(
            find_detours(graph, self.tables, turns, costs, rows[part], *scratch, self.broken)
            for part in steps("Finding detours", slices(len(rows), graph.channels))
        )
        self._recount_turns(rows)
        return made

    def remove_entries(self, illegal: Bytes) -> None:
        """Remove the entries that lead into an illegal turn. `illegal` is by turn, a bit for each VL."""
        in_use = np.flatnonzero((illegal > 0) & self.users.any(axis=0))
        graph, rows = self.graph, self._using(*turn_ends(self.graph, ints(in_use)))
        parts = slices(len(rows), graph.switches, 1e6)
        spread(lambda part: remove_entries(graph, self.tables, rows[part], make_mixed_tree(graph), illegal), parts)
        self.recount()

    def avoid_turns(self, turns: AcyclicTurns, illegal: Bytes) -> int:
        """Refuse these turns of VL 0 from now on, and count the detours made round them. A route with none stays."""
        turns.refused[0] |= illegal > 0
        self.remove_entries(illegal)
        made = self.find_detours(turns)
        # Only the entries that the step began with are sure to fit with the detours.
        np.copyto(self.ports, self.tables.old, where=self.ports == NO_ROUTE)
        self.recount()
        return made

    def balance(self, turns: AcyclicTurns, most: int, rebalance: bool | None) -> None:
        """Even out the load, while fewer than `most` entries have changed in all.

        Routes that were broken may always move. Working routes move freely if `rebalance` is true, and never if it is
        false. If it is None, they only leave overloaded channels.
        """
        for factor in _DETOUR_ROUNDS:
            rows = self._held_using(np.flatnonzero(self._relative_load() > _BALANCE_ABOVE * self.usual_load))
            self._sweep(turns, rows[self.touched[rows]], self._costs(factor), most)
        if rebalance:
            self.spread(turns, most)
        elif rebalance is None and self.highest_load > self.limit(_RELIEVE_ABOVE):
            self.relieve(turns, most, _REBALANCE_ROUNDS)

    def spread(
        self, turns: AcyclicTurns, most: int, enough: float = 0, factors: Sequence[float] = _REBALANCE_ROUNDS
    ) -> None:
        """Move any route that is worth it, until the highest load is low `enough`."""
        self.hold()
        self.tables.movable[:] = self._are_all_movable = True
        for factor in steps("Balancing", factors):
            if self.highest_load > enough:
                self._sweep(turns, ints(np.arange(len(self.lids))), self._costs(factor), most)

    def adopt(self, turns: AcyclicTurns, wanted: Bytes) -> None:
        """In a step with no changes yet, take each entry of `wanted[LID, switch]` that fits."""
        self.hold()
        root, lanes = self.tables.trees.root, (self.tables.kind, self.tables.source_lanes)
        self.ports[:] = adopted(self.graph, turns, self.ports, wanted[self.lids], root, *lanes)
        self.recount()

    def relieve(self, turns: AcyclicTurns, most: int, factors: Sequence[float] = _RELIEF_ROUNDS) -> None:
        """Relieve the most loaded channels, by moving any route of the LIDs that use them."""
        for factor in factors:
            hot = self._relative_load() > max(_RELIEVE_DOWN_TO * self.usual_load, 0.9 * self.highest_load)
            self._sweep(turns, self._set_free(hot), self._costs(factor), most)

    def relieve_at_any_cost(self, turns: AcyclicTurns) -> None:
        """Take load off the very most loaded channels however long the paths get, and move little else."""
        highest = self.highest_load
        hot = self._relative_load() > _MOST_LOADED * highest
        weight = self.problem.inverse_bandwidth / highest * np.where(hot, _MOST_LOADED_FACTOR, 1)
        rows = self._set_free(hot)
        self._sweep(turns, rows, RepairCosts(self.load, weight, _URGENT_ENTRY_COST * highest), self.ports.size)

    def _set_free(self, channels: Bools) -> Ints:
        """The rows whose trees hold any of these channels. All routes may move from now on."""
        rows = self._using(np.flatnonzero(channels))
        self.tables.movable[:] = self._are_all_movable = True
        return rows

    def _sweep(self, turns: AcyclicTurns, rows: Ints, costs: RepairCosts, most: int) -> None:
        """One round of subtree moves over these rows, in random order."""
        if not len(rows):
            return
        graph, rows = self.graph, self._rng.permutation(rows[~self.broken[rows]])
        budget = most - int(np.count_nonzero(self.ports != self.tables.original))
        scratch = make_mixed_tree(graph), make_balancing_state(graph, costs, budget)
        for part in slices(len(rows), graph.channels):
            stop_if_abandoned()
            balance_trees(graph, self.tables, turns, costs, rows[part], *scratch)
        self._recount_turns(rows)

    def _relative_load(self) -> Floats:
        """By channel, the load per unit of bandwidth, at the LID offset where it is highest."""
        return np.asarray((self.load * self.problem.inverse_bandwidth).max(axis=0))

    def _using(self, *path: Array) -> Ints:
        """The rows of all LIDs whose trees take one of these channels or turns, given as for `lids_using`."""
        self.hold(len(path[0]) > self.graph.switches or lids_using(self.graph, self._whole.trees.ports, *path))
        return self._held_using(*path)

    def _held_using(self, *path: Array) -> Ints:
        if len(path[0]) > self.graph.switches:  # nearly all do, and looking would take more memory than the tables
            return ints(np.arange(len(self.lids)))
        return ints(np.flatnonzero(lids_using(self.graph, self.ports, *path)))
