"""What `repair` would make of a loss, worked out on the rows that change, for `whatif`."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from routegen.analysis.fabric_changes import matching, moved_to
from routegen.analysis.transition import multicast_mixture
from routegen.cdg import Graph
from routegen.cdg.cycles import make_cycle_search, next_cycle
from routegen.cdg.matching import same_channels
from routegen.fabric import Fabric
from routegen.rerouting.damage import Damage, after_loss
from routegen.rerouting.reroute import Rerouted, reroute
from routegen.rerouting.usage import follow_entries
from routegen.routing.demand import all_to_all
from routegen.routing.model import Routing
from routegen.routing.trees import Trees, accumulate_loads
from routegen.runtime.arrays import Bools, Bytes, Floats, Ints, ints
from routegen.runtime.limits import NO_ROUTE
from routegen.workflows.repair import fewest_stops
from routegen.workflows.rerouting import assessed, loads_after_loss, noted_usual_load


class Outcome(NamedTuple):
    changed_entries: int
    max_load: float
    transition_safe: bool
    safe_steps: int | None


class Rehearsal:
    """Tables whose loads and turns are counted once, for many losses. Threads may share it."""

    def __init__(self, routing: Routing) -> None:
        self.routing, self._intact = routing, assessed(routing, None)
        self._is_whole = routing.multicast is not None and not len(self._intact.lids)
        lids = routing.fabric.endpoints.lid[routing.fabric.hosts]
        self._host_load = _host_load(routing.fabric, routing.graph, lids, routing.ports[lids])

    def damage(self, fabric: Fabric) -> Damage:
        """The tables on a part of their fabric, in one piece."""
        if self._has_lost_only_trunks(fabric):
            return after_loss(self._intact, replace(self._intact.problem, fabric=fabric))
        return assessed(moved_to(self.routing, fabric), None)

    def outcome(self, damage: Damage) -> Outcome | None:
        """None where it takes `repair` itself to tell: on several VLs, for tables with faults, and for fresh ones."""
        has_lost_channels = 0 < damage.problem.graph.channels < self.routing.graph.channels
        if not (self._is_whole and self.routing.lanes == 1 and has_lost_channels):
            return None
        if not (done := reroute(damage, loads_after_loss(damage, noted_usual_load(self.routing)), None)):
            return None
        changed = int(np.count_nonzero(damage.whole.original[done.lids] != done.rows))
        steps = self._safe_steps(damage, done)
        return Outcome(changed, self._max_load(damage, done), steps == 1, steps)

    def _has_lost_only_trunks(self, fabric: Fabric) -> bool:
        return self._is_whole and fabric.endpoints is self.routing.fabric.endpoints

    def _max_load(self, damage: Damage, done: Rerouted) -> float:
        fabric, graph, old = damage.problem.fabric, damage.problem.graph, self.routing
        if self._has_lost_only_trunks(fabric):
            others = self._host_load - _host_load(fabric, old.graph, done.lids, old.ports[done.lids])
            others = others[same_channels(old.graph, graph)]
        else:
            lids = ints(np.setdiff1d(fabric.endpoints.lid[fabric.hosts], done.lids))
            others = _host_load(fabric, graph, lids, damage.whole.original[lids])
        load = others + _host_load(fabric, graph, done.lids, done.rows)
        return round(float((load * damage.problem.inverse_bandwidth).max()), 4)

    def _safe_steps(self, damage: Damage, done: Rerouted) -> int | None:
        graph, first = damage.problem.graph, damage.whole.original[done.lids]
        way, trees = [first, done.rows], [damage.forest, done.multicast]

        @cache
        def multicast(was_joined: bool, is_joined: bool) -> Ints | None:
            mixture = multicast_mixture(graph, trees[was_joined], trees[is_joined])
            return None if mixture.forwarding_loop else mixture.turns

        def is_safe(at: int, to: int) -> bool:
            if (tree_turns := multicast(joined[at], joined[to])) is None:
                return False
            used = _used(graph, damage.usage.users, first, way[at]) | _used(graph, damage.usage.users, first, way[to])
            used[tree_turns] = used[_mixed_turns(graph, way[at], way[to])] = True
            return _is_acyclic(graph, used)

        joined = [False, True]
        if is_safe(0, 1):
            return 1
        steps = [
            step
            for step in done.steps
            if step.multicast is not None or self._is_safe_before(damage.problem.fabric, done.lids, step.ports)
        ]
        way[1:1], joined[1:1] = [step.ports for step in steps], [step.multicast is not None for step in steps]
        stops = fewest_stops(len(way), is_safe)
        return len(stops) + 1 if stops else None

    def _is_safe_before(self, fabric: Fabric, lids: Ints, rows: Bytes) -> bool:
        """Whether a step is safe on the fabric before the loss, for which `repair` would write it."""
        old = self.routing
        before = old.ports[lids]
        if self._has_lost_only_trunks(fabric):
            ports = rows
        else:
            ports = before.copy()
            ports[:, matching(old.fabric, fabric)[: len(fabric.switches)]] = rows
        used = _used(old.graph, self._intact.usage.users, before, np.where(ports == NO_ROUTE, before, ports))
        used[old.multicast_turns] = True
        return _is_acyclic(old.graph, used)


def _host_load(fabric: Fabric, graph: Graph, lids: Ints, rows: Bytes) -> Floats:
    """The all-to-all flow on each channel to those of these LIDs that are hosts' base LIDs."""
    ends, owner, (row, supply) = fabric.endpoints, fabric.lid_owner[lids], all_to_all(fabric)
    trees = Trees(ends.switch[owner], row[owner], supply, rows)
    return accumulate_loads(graph, trees.take(ends.is_host[owner] & (ends.lid[owner] == lids)), turns=False)[0]


def _used(graph: Graph, users: Ints, counted: Bytes, rows: Bytes) -> Bools:
    """The turns that are in use once `rows` have replaced `counted`, which `users[0, turn]` includes."""
    counts = users[0].copy()
    if rows is not counted:
        follow_entries(graph, counted.copy(), rows, ints(np.arange(len(rows))), counts)
    return np.asarray(counts > 0)


def _mixed_turns(graph: Graph, one: Bytes, other: Bytes) -> Ints:
    """The turns from a switch's entry in one of two tables into the next switch's in the other, that neither has."""
    row, switch = np.divmod(np.flatnonzero(one != other), graph.switches)
    leaves = graph.at[switch, np.array([one[row, switch], other[row, switch]])]
    far = graph.dst[leaves]
    enters = graph.at[far, np.array([other[row, far[0]], one[row, far[1]]])]
    return ints((graph.turn[leaves] + enters)[(leaves >= 0) & (enters >= 0)])


def _is_acyclic(graph: Graph, used: Bools) -> bool:
    start, end = next_cycle(graph, make_cycle_search(graph, used))
    return start == end
