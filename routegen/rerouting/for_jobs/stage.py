"""The rows of some hosts' LIDs while they are fitted to flows, with the turns and loads of all other rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from routegen.algorithms.problem import Problem
from routegen.cdg.graph import hops_from, turns_within
from routegen.progress import steps
from routegen.rerouting.acyclic_turns import make_acyclic_turns
from routegen.rerouting.balancing import balance_trees, make_balancing_state
from routegen.rerouting.damage import assess
from routegen.rerouting.for_jobs.annealing import anneal
from routegen.rerouting.for_jobs.ejection import Rings
from routegen.rerouting.for_jobs.flows import Flows, Phase, collect
from routegen.rerouting.for_jobs.paths import Network, make_paths
from routegen.rerouting.mixed_tree import make_mixed_tree
from routegen.rerouting.repair_costs import RepairCosts
from routegen.rerouting.usage import count_usage, highest_load
from routegen.routing.model import Routing
from routegen.routing.trees import deeper_than
from routegen.runtime.arrays import Array, Bools, Ints, commonest, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_HOPS
from routegen.runtime.threads import slices, stop_if_abandoned

# Loads under all-to-all of all hosts, as multiples of the highest one of tables that know no jobs.
_MOST_LOAD = 1.2  # that the entries of jobs may bring, since no other entry can make up for those
_EVEN_ENOUGH, _TOO_HIGH = 1.08, 1.3
_BALANCING_ROUNDS, _LEAST_PROGRESS = 10, 0.995
_ENTRY_COST = 0.002  # as in a repair, but lower, as only the jobs' own LIDs change


class Stage:
    """Whole and safe LFTs on one lane, of which the rows of some hosts' base LIDs are to change."""

    def __init__(self, routing: Routing, hosts: Ints, is_fixed: Bools, seed: int) -> None:
        """`hosts` are endpoints, and `is_fixed` says of each that its row is only to be read."""
        fabric, self._routing, self._is_fixed = routing.fabric, routing, is_fixed
        self._problem = Problem(fabric, 1, seed, "normal", routing.managers, None, None, False)
        graph = self._problem.graph
        one_lane = np.ones((1, graph.switches), np.uint16), ints(np.zeros(len(fabric.endpoints.ports)))
        assert routing.multicast is not None
        counted = assess(self._problem, routing.ports, (routing.multicast,), *one_lane, is_tree=True)
        used = counted.usage.users > 0
        used[0, turns_within(graph, routing.multicast)] = True
        if len(counted.lids) or not (turns := make_acyclic_turns(graph, used)):
            raise InputError("these tables are not safe, so they cannot be fitted to jobs. Repair them first")
        self._usage, self._lids = counted.usage, fabric.endpoints.lid[hosts]
        self._highest_at_start = max(self._highest_load, 1.0)
        self._plain_load = float(routing.settings.get("load_without_jobs", self._highest_at_start))
        self._tables = counted.whole.take(self._lids)
        self._tables.movable[:] = ~is_fixed[:, None]
        self._free_rows, self._rng = ints(np.flatnonzero(~is_fixed)), np.random.default_rng(seed)
        self._count_usage(-1)
        self._row = np.full(len(fabric.endpoints.ports), -1, np.int32)
        self._row[hosts] = np.arange(len(hosts))
        width = fabric.channels.gbps / commonest(fabric.endpoints.gbps[hosts], 1.0)
        self._network = Network(graph, make_paths(graph, self._tables, seed), turns, width)
        self._height = hops_from(graph, ints(np.flatnonzero(self._problem.has_hosts))).min(axis=0)

    def flows(self, jobs: Iterable[Sequence[Phase]]) -> Flows:
        return collect(jobs, self._routing.fabric.endpoints.switch, self._row, self._is_fixed)

    def anneal(self, flows: Flows, budget: float, most_strays: float) -> None:
        headroom = _MOST_LOAD * self._plain_load / self._problem.inverse_bandwidth - self._usage.load[0]
        anneal(self._network, flows, headroom, self._routing.fabric.hosts_by_switch, budget, self._rng, most_strays)

    def rings(self, flows: Flows) -> Rings:
        return Rings(self._network, flows, self._height)

    def pin(self, flows: Flows) -> None:
        """Keep the entries that these flows use as they are from now on."""
        self.pin_paths(np.repeat(flows.row, np.diff(flows.first_group)), flows.source)

    def pin_paths(self, rows: Array, switches: Array) -> None:
        graph = self._network.graph
        while len(rows):
            self._tables.movable[rows, switches] = False
            channel = graph.at[switches, self._tables.trees.ports[rows, switches]]
            rows, switches = rows[channel >= 0], graph.dst[channel[channel >= 0]]

    def finish(self, *, was_even: bool = True) -> Routing:
        """Balance all-to-all traffic with the entries that are not pinned, and give the whole routing.

        If the tables `was_even` at the start, that goes only as far as the highest load has grown.
        """
        graph, tables = self._network.graph, self._tables
        self._count_usage(1)
        enough, last = was_even * _EVEN_ENOUGH * min(self._plain_load, self._highest_at_start), np.inf
        for _ in steps("Balancing", range(_BALANCING_ROUNDS)):
            if not enough < self._highest_load < _LEAST_PROGRESS * last:
                break
            last = self._highest_load
            costs = RepairCosts(self._usage.load, self._problem.inverse_bandwidth / (0.9 * last), _ENTRY_COST * last)
            scratch = make_mixed_tree(graph), make_balancing_state(graph, costs, tables.old.size)
            rows = self._rng.permutation(self._free_rows)
            for part in slices(len(rows), graph.channels):
                stop_if_abandoned()
                balance_trees(graph, tables, self._network.turns, costs, rows[part], *scratch)
        if graph.switches > MAX_HOPS + 1:
            too_deep = deeper_than(graph, tables.trees, MAX_HOPS)
            tables.trees.ports[too_deep] = tables.old[too_deep]
        ports = self._routing.ports.copy()
        ports[self._lids] = tables.trees.ports
        # Later jobs measure the load against this, so that it cannot creep up from one to the next.
        noted = {"load_without_jobs": round(self._plain_load)} if was_even else {}
        if usual := float(self._routing.settings.get("usual_load", 0)):  # a repair is not to undo what jobs need
            noted["usual_load"] = round(max(usual, min(self._highest_load, _MOST_LOAD * self._plain_load)))
        return replace(self._routing, ports=ports, settings=self._routing.settings | noted, host_order=None)

    @property
    def is_overloaded(self) -> bool:
        """After `finish`: whether the highest load has grown beyond what jobs may cost."""
        return self._highest_load > max(_TOO_HIGH * self._plain_load, self._highest_at_start)

    @property
    def _highest_load(self) -> float:
        return highest_load(self._problem, self._usage.load)

    def _count_usage(self, sign: int) -> None:
        graph, broken = self._problem.graph, np.zeros(len(self._lids), np.bool_)
        count_usage(graph, self._tables, self._free_rows, make_mixed_tree(graph), self._usage, sign, broken)
