"""The routing of a repair, with no proof. `repair` and the controller of a running fabric each add their own."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from routegen.algorithms.problem import Problem
from routegen.analysis.fabric_changes import matching, moved_to
from routegen.analysis.walk import Counted, sending_lanes
from routegen.cdg.graph import hops_from
from routegen.engines import route
from routegen.fabric import Fabric
from routegen.rerouting.damage import Damage, after_loss, assess
from routegen.rerouting.further_steps import NEAR_FRESH, Step
from routegen.rerouting.repair_state import Loads
from routegen.rerouting.reroute import Rerouted, reroute
from routegen.routing.cuts import Demand, own_cables
from routegen.routing.demand import Traffic
from routegen.routing.model import Routing
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Bools, Bytes, Ints, ints
from routegen.runtime.errors import InputError, RoutingError

_FEW = 0.03  # a share of all hosts, or of all cables between switches


@dataclass(frozen=True, eq=False)
class Rerouting:
    """Whole tables for a changed fabric."""

    routing: Routing
    steps: list[Step]  # tables by way of which the transition may be safe
    load_over_usual: float | None  # the highest load, over that before the first repair
    recomputed: bool  # no repair was found, so these are fresh tables with the old LIDs and SLs

    @property
    def waypoints(self) -> list[Bytes]:
        """The steps' entries, as [LID, switch]."""
        return [step.ports for step in self.steps]


class Patch(NamedTuple):
    """The rows that a repair changes."""

    lids: Ints  # in rising order
    rows: Bytes  # [index in `lids`, switch]
    multicast: Bools  # by channel of the new fabric
    waypoints: list[Bytes]  # like `rows`: entries by way of which the transition may be safe
    load_over_usual: float | None  # None for fresh tables
    usual_load: float


def rerouted(
    old: Routing,
    fabric: Fabric,
    *,
    rebalance: bool | None = None,
    traffic: Traffic | None = None,
    may_withdraw: bool = False,
) -> Rerouting:
    """Tables for `fabric`, which has its live LIDs, that differ little from `old`. The options are those of `repair`.

    `old` may be anything that switches hold, with holes, loops and any multicast trees. `may_withdraw` says that
    the caller can load any tables safely. It then gets fresh ones where a repair cannot spread the load as well.
    """
    before = old if fabric is old.fabric else moved_to(old, fabric)
    if not before.graph.channels:
        return replace(recomputed(before, traffic), recomputed=False)
    damage, usual_load, fresh = assessed(before, traffic), noted_usual_load(old), None
    new_hosts, new_cables = _count_new_hosts(before), _count_new_cables(old, before)
    more_load = max(len(fabric.hosts) / max(len(old.fabric.hosts), 1), 1.0) ** 2
    if rebalance or new_hosts or new_cables:
        good_enough = 0.0 if rebalance else _load_before(old, new_hosts, new_cables, traffic) * more_load
        fresh = _FreshTables(before, damage, good_enough)
    elif np.array_equal(old.fabric.channels, fabric.channels):
        rebalance = False
    # The known load has the new hosts as senders, but not yet as destinations.
    expected = min(usual_load * more_load, damage.known_load * more_load**0.5)
    loads = Loads(expected, _load_on_own_cables(damage))
    if not (done := reroute(damage, loads, rebalance, None if rebalance is False else fresh)):
        return recomputed(before, traffic)
    if fresh and may_withdraw and rebalance is not False and done.highest_load > NEAR_FRESH * done.usual_load:
        return recomputed(before, traffic, fresh.routing if fresh.routing.lanes == 1 else None)
    if fresh and rebalance is False and new_hosts:
        done = done._replace(usual_load=max(done.usual_load, fresh.lower_bound))
    elif fresh and not new_hosts:  # other cables may still be down
        done = done._replace(usual_load=min(done.usual_load, max(usual_load, 1.0)))

    def whole(rows: Bytes) -> Bytes:
        ports = before.ports.copy()
        ports[done.lids] = rows
        return ports

    routing = _with_tables(before, whole(done.rows), done.multicast, done.usual_load)
    steps = [Step(whole(rows), tree) for rows, tree in done.steps]
    return Rerouting(routing, steps, _load_over_usual(done), False)


def recomputed(before: Routing, traffic: Traffic | None, fresh: Routing | None = None) -> Rerouting:
    """Fresh tables with the same LIDs and SLs. Those for one lane are safe whatever SL each pair has."""
    fresh = fresh or moved_to(route(before.fabric, traffic=traffic), before.fabric)
    assert fresh.multicast is not None
    return Rerouting(_with_tables(before, fresh.ports, fresh.multicast, None), [], None, True)


class IncrementalRepair:
    """Whole and safe tables with their loads and turns counted, so that a lost cable costs only the LIDs that used it.

    It keeps its own copy of the tables.
    """

    def __init__(self, routing: Routing, traffic: Traffic | None = None) -> None:
        self._routing, self._traffic = routing, traffic
        self._start_from(routing)

    def _start_from(self, routing: Routing) -> None:
        counted = assessed(routing, self._traffic)
        ports = counted.whole.trees.ports
        self._intact = counted._replace(whole=counted.whole._replace(old=ports, original=ports))
        self._routing, self._usual_load = replace(routing, ports=ports), noted_usual_load(routing)

    def without(self, fabric: Fabric, *, rebalance: bool | None = None) -> Patch | None:
        """Repair the tables for the present fabric less some cables between switches, which becomes the present one.

        If it is in pieces, nothing changes and the result is None. `rebalance` is as for `repair`.
        """
        problem = replace(self._intact.problem, fabric=fabric)
        if hops_from(problem.graph, ints([0])).min() < 0:
            return None
        if problem.graph.channels == self._intact.problem.graph.channels:  # the cable led back to its own switch
            rebalance = bool(rebalance)
        damage, ports = after_loss(self._intact, problem), self._routing.ports
        if not damage.problem.graph.channels or not (
            done := reroute(damage, loads_after_loss(damage, self._usual_load), rebalance)
        ):
            self._start_from(recomputed(replace(self._routing, fabric=fabric), self._traffic).routing)
            lids = ints(np.flatnonzero((ports != self._routing.ports).any(axis=1)))
            return Patch(lids, self._routing.ports[lids], self._intact.forest, [], None, self._intact.known_load)
        ports[done.lids], self._usual_load = done.rows, round(done.usual_load)
        self._intact = self._intact._replace(problem=damage.problem, usage=done.usage, forest=done.multicast)
        waypoints = [step.ports for step in done.steps]
        return Patch(done.lids, done.rows, done.multicast, waypoints, _load_over_usual(done), done.usual_load)


@dataclass
class _FreshTables:
    """The `Yardstick` of a repair: what the engine that made the old tables makes of the new fabric."""

    before: Routing
    damage: Damage
    good_enough: float  # a highest load that is not worth going below

    @cached_property
    def lower_bound(self) -> float:
        return max(_load_on_own_cables(self.damage), self.good_enough)

    @cached_property
    def highest_load(self) -> float:
        return max(assessed(self.routing, self.damage.problem.traffic).known_load, self.lower_bound)

    @property
    def ports(self) -> Bytes:
        return self.routing.ports

    @cached_property
    def routing(self) -> Routing:
        fabric, settings, traffic = self.before.fabric, self.before.settings, self.damage.problem.traffic
        effort = "fast" if settings.get("effort") == "fast" else "normal"
        try:
            fresh = route(fabric, str(settings.get("engine")), lanes=self.before.lanes, effort=effort, traffic=traffic)
        except (InputError, RoutingError):  # the engine is not ours, or does not take this fabric
            fresh = route(fabric, traffic=traffic)
        return moved_to(fresh, fabric)


def loads_after_loss(damage: Damage, usual_load: float) -> Loads:
    return Loads(min(usual_load, damage.known_load), _load_on_own_cables(damage))


def _load_on_own_cables(damage: Damage) -> float:
    """A lower bound on the highest load."""
    problem, (root, row, supply, ports) = damage.problem, damage.whole.trees
    lids = problem.fabric.endpoints.lid[problem.fabric.hosts]
    if not len(lids):
        return 1.0
    demand = Demand.of(Trees(root[lids], row[lids], supply, ports))
    return float(own_cables(problem.graph, 1 / problem.inverse_bandwidth, demand).max(initial=1))


def _load_before(old: Routing, new_hosts: int, new_cables: int, traffic: Traffic | None) -> float:
    """The highest load of `old`, if so little is new that to keep it is enough. Otherwise 0.

    A few cables must have come back after a repair, and must not relieve a switch that was limited by its own.
    """
    fabric, usual_load = old.fabric, noted_usual_load(old)
    if traffic or not old.graph.channels or new_hosts > _FEW * len(fabric.hosts):
        return 0.0
    counted = assessed(old, None)
    if not new_cables:
        return counted.known_load
    have_returned = np.isfinite(usual_load) and new_cables <= max(_FEW * old.graph.channels / 2, 1)
    return usual_load if have_returned and NEAR_FRESH * _load_on_own_cables(counted) < usual_load else 0.0


def _count_new_hosts(before: Routing) -> int:
    """Those that their switch does not deliver to: they are new, or have moved."""
    ends, hosts = before.fabric.endpoints, before.fabric.hosts
    return int(np.count_nonzero(before.ports[ends.lid[hosts], ends.switch[hosts]] != ends.exit[hosts]))


def _count_new_cables(old: Routing, before: Routing) -> int:
    """Those between switches that are new, or faster than they were."""
    graph, known = before.graph, old.graph
    if old.fabric is before.fabric or not known.channels:
        return (graph.channels - known.channels) // 2
    switch = matching(old.fabric, before.fabric)[: graph.switches]
    near = switch[graph.src]
    was = np.where((near >= 0) & (near < known.switches), known.at[near.clip(0, known.switches - 1), graph.port], -1)
    is_known = (was >= 0) & (known.dst[was] == switch[graph.dst])
    is_known &= before.fabric.channels.gbps <= old.fabric.channels.gbps[was]
    return int(np.count_nonzero(~(is_known & is_known[graph.reverse]))) // 2


def assessed(before: Routing, traffic: Traffic | None) -> Damage:
    """The tables as a repair starts from them, with their loads and turns counted."""
    fabric = before.fabric
    if before.lanes == 1:
        source_lanes, kind = np.ones((1, len(fabric.switches)), np.uint16), ints(np.zeros(len(fabric.endpoints.ports)))
    else:
        counted = Counted.NOTHING_ELSE if before.study_only else Counted.REPLIES
        from_ends, from_switch, kind = sending_lanes(before, counted)
        source_lanes = from_ends | from_switch
    problem = Problem(fabric, before.lanes, 1, "normal", before.managers, traffic, None, before.study_only)
    trees = before.groups or () if before.multicast is None else (before.multicast,)
    return assess(problem, before.ports, trees, source_lanes, kind, is_tree=before.multicast is not None)


def _with_tables(before: Routing, ports: Bytes, multicast: Bools, usual_load: float | None) -> Routing:
    settings = {key: value for key, value in (before.settings or {"engine": "file"}).items() if key != "usual_load"}
    if usual_load:
        settings["usual_load"] = round(usual_load)
    return Routing(before.fabric, ports, before.levels, multicast, before.managers, settings)


def noted_usual_load(routing: Routing) -> float:
    """The highest load before the first repair, or infinity if there has been none."""
    return float(routing.settings.get("usual_load", np.inf))


def _load_over_usual(done: Rerouted) -> float:
    return round(done.highest_load / done.usual_load, 2)
