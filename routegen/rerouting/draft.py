"""Tables under repair, with their loads and the turns that they use."""

from collections.abc import Sequence

import numpy as np

from routegen.algorithms.problem import Problem
from routegen.cdg.cuts import KEPT
from routegen.cdg.graph import turns_within
from routegen.progress import steps
from routegen.rerouting.detours import find_detours, make_offers
from routegen.rerouting.mixture import Tables, make_mixture, strike_out, survey
from routegen.rerouting.prices import Prices
from routegen.rerouting.relief import make_outlook, relieve
from routegen.rerouting.turns import Turns, make_turns
from routegen.routing.trees import Trees, tally
from routegen.runtime.arrays import Array, Bools, Bytes, Floats, Ints, Singles, ints
from routegen.runtime.limits import MAX_PORTS, NO_ROUTE
from routegen.runtime.threads import shards, slices, spread

_ENTRY = 0.02  # what a changed entry costs, as a share of the highest load taking one more hop
_RELIEF = (8.0, 2.0, 1.0)  # that cost's factor in each round, so that the budget goes to the best moves
_SHEDDING = (8.0, 8.0, 4.0, 4.0, 2.0, 1.0)
_REBALANCING = (8.0, 4.0, 2.0, 1.0, 1.0, 0.5, 0.5, 0.25, 0.25)
# Of the usual highest load: where broken routes look further, and where working ones start and stop giving way.
_UNHARMED, _OVERLOAD, _RELIEVED = 1.02, 1.15, 1.08
_RAISED = 1.05  # and above which they move to a new cable
_HOTTEST = 0.95  # of the highest load
_DREAD, _FLEEING = 1.6, 0.5  # how much fuller than that those channels seem, and the cost of an entry, as for `_ENTRY`


class Draft:
    def __init__(self, problem: Problem, original: Bytes, ports: Bytes, sending: Array, kind: Ints) -> None:
        """`sending[kind[endpoint], switch]` has a bit for each lane on which that switch's ports send to it."""
        self.problem, self.graph = problem, problem.graph
        owner, ends = problem.fabric.lid_owner, problem.fabric.endpoints
        self.lids, self.ports = ints(np.flatnonzero(owner >= 0)), ports
        trees = Trees(ends.switch[owner], problem.demand.row[owner], problem.demand.supply, ports)
        plane = ints(np.arange(len(owner)) - ends.lid[owner])
        free = np.zeros(ports.shape, np.bool_)
        self.tables = Tables(trees, original, original, free, plane, kind[owner], sending)
        self.broken, self.touched = np.zeros((2, len(owner)), np.bool_)
        self.load, self.users = self._survey(self.tables, self.lids)
        self.worth = np.ones(self.users.shape, np.float32)  # by lane and turn, a factor on its users
        self._counted, self._rng = (ports.copy(), self.load.copy()), np.random.default_rng(problem.seed)
        self.touched |= self.broken
        self.usual_load = max(self.highest_load, 1.0)  # about what it was before the fabric changed

    @property
    def highest_load(self) -> float:
        return float(self._use().max())

    def turn_flow(self) -> Singles:
        return tally(self.graph, self.tables.trees.take(self.lids))[1]

    def turn_costs(self, tree: Bools) -> Ints:
        """Of giving up each turn of lane 0. Its entries and its flow count alike."""
        users, flow = self.users[0], self.turn_flow()
        cost = np.ceil((users + flow * users.sum() / max(flow.sum(), 1)) * (users > 0) * self.worth[0])
        cost = cost.clip(max=KEPT // (MAX_PORTS + 1))
        cost[turns_within(self.graph, tree)] = KEPT
        return ints(cost)

    def _survey(self, tables: Tables, lids: Ints) -> tuple[Floats, Ints]:
        graph, problem = self.graph, self.problem

        def add_up(parts: Sequence[slice]) -> tuple[Floats, Ints]:
            load = np.zeros((1 << problem.fabric.lmc, graph.channels))
            users = np.zeros((problem.lanes, graph.turns), np.int32)
            for part in parts:
                survey(graph, tables, lids[part], make_mixture(graph), load, users, self.broken)
            return load, users

        (load, users), *others = spread(add_up, shards(slices(len(lids), graph.switches, 1e5) or [slice(0)], 2))
        return sum((each for each, _ in others), load), sum((each for _, each in others), users)

    def recount(self) -> None:
        """Bring `load`, `users` and `broken` up to date with the entries."""
        ports, load = self._counted
        lids = ints(np.flatnonzero((ports != self.ports).any(axis=1)))
        gone, no_longer = self._survey(self.tables._replace(trees=self.tables.trees._replace(ports=ports)), lids)
        come, now = self._survey(self.tables, lids)
        self.users += now - no_longer
        load += come - gone
        ports[lids], self.load = self.ports[lids], load.copy()
        self.touched |= self.broken

    def turns(self, *trees: Bools) -> Turns | None:
        """Those of the tables as last counted, and of these multicast trees. Nothing if they have a cycle."""
        return self._turns(self.users > 0, trees)

    def _turns(self, used: Bools, trees: Sequence[Bools]) -> Turns | None:
        for tree in trees:
            used[0, turns_within(self.graph, tree)] = True
        return make_turns(self.graph, used)

    def acyclic_turns(self, tree: Bools) -> Turns:
        turns = self.turns(tree)
        assert turns, "only turns that close no cycle are in use"
        return turns

    def no_turns(self, tree: Bools) -> Turns:
        """A set in which nearly any route fits, as it has only the turns of the multicast tree."""
        turns = self._turns(np.zeros(self.users.shape, np.bool_), [tree])
        assert turns, "a tree has no cycle"
        return turns

    def start_from(self, was: Bytes) -> None:
        self.tables = self.tables._replace(was=was)

    def _prices(self, factor: float) -> Prices:
        full = max(self.usual_load, 0.8 * self.highest_load)
        return Prices(self.load, self.problem.slowness / full, factor * _ENTRY * full)

    def find_detours(self, turns: Turns) -> int:
        """Count those made."""
        graph, prices, lids = self.graph, self._prices(1.0), ints(np.flatnonzero(self.broken))
        scratch = make_mixture(graph), make_offers(graph)
        return sum(
            find_detours(graph, self.tables, turns, prices, lids[part], *scratch, self.broken)
            for part in steps("Finding detours", slices(len(lids), graph.channels))
        )

    def strike_out(self, illegal: Bytes) -> None:
        graph, parts = self.graph, slices(len(self.lids), self.graph.switches, 1e5)
        spread(lambda part: strike_out(graph, self.tables, self.lids[part], make_mixture(graph), illegal), parts)
        self.recount()

    def vacate(self, turns: Turns, illegal: Bytes) -> int:
        """Find detours round these turns of lane 0 too, and take no more like them. A route that has none stays."""
        turns.refused[0] |= illegal > 0
        before = self.ports.copy()
        self.strike_out(illegal)
        made = self.find_detours(turns)
        np.copyto(self.ports, before, where=self.ports == NO_ROUTE)
        return made

    def relieve(self, turns: Turns, most: int, rebalance: bool | None, gained: bool) -> None:
        """Even out the load while fewer than `most` entries have changed in all.

        Routes that work move too if `rebalance` is set. If it is None, they only leave channels that are overloaded,
        or use cables that were `gained` while the load is high. Else the detours of all failures would add up.
        """
        for factor in _RELIEF:
            lids = self._using(self._use() > _UNHARMED * self.usual_load)
            self._sweep(turns, lids[self.touched[lids]], self._prices(factor), most)
        if rebalance or (rebalance is None and gained and self.highest_load > _RAISED * self.usual_load):
            self.tables.free[:] = True
            for factor in steps("Balancing", _REBALANCING):
                self._sweep(turns, self.lids, self._prices(factor), most)
        elif rebalance is None and self.highest_load > _OVERLOAD * self.usual_load:
            self.shed(turns, most, _REBALANCING)

    def shed(self, turns: Turns, most: int, factors: Sequence[float] = _SHEDDING) -> None:
        """Move any route of the LIDs that use the hottest channels."""
        self.tables.free[:] = True
        for factor in factors:
            hot = self._use() > max(_RELIEVED * self.usual_load, 0.9 * self.highest_load)
            self._sweep(turns, self._using(hot), self._prices(factor), most)

    def flee(self, turns: Turns) -> None:
        """Take load off the very hottest channels at nearly any cost, and move little else."""
        self.tables.free[:], highest = True, self.highest_load
        hot = self._use() > _HOTTEST * highest
        weight = self.problem.slowness / highest * np.where(hot, _DREAD, 1)
        self._sweep(turns, self._using(hot), Prices(self.load, weight, _FLEEING * highest), self.ports.size)

    def _sweep(self, turns: Turns, lids: Ints, prices: Prices, most: int) -> None:
        if not len(lids):
            return
        graph, lids = self.graph, self._rng.permutation(lids)
        budget = most - int(np.count_nonzero(self.ports != self.tables.original))
        scratch = make_mixture(graph), make_outlook(graph, prices)
        for part in slices(len(lids), graph.channels):
            budget = relieve(graph, self.tables, turns, prices, lids[part], *scratch, budget)

    def _use(self) -> Floats:
        return np.asarray((self.load * self.problem.slowness).max(axis=0))

    def _using(self, chosen: Bools) -> Ints:
        """The LIDs whose trees hold any of these channels."""
        if chosen.sum() > self.graph.switches:
            return self.lids  # nearly all do, and looking would take more memory than the tables
        return ints(np.flatnonzero((self.ports[:, self.graph.src[chosen]] == self.graph.port[chosen]).any(axis=1)))
