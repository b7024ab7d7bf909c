"""The routing of a repair, with no proof. `repair` and the controller of a running fabric each add their own."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from routegen.algorithms.problem import Problem
from routegen.analysis.fabric_changes import moved_to
from routegen.analysis.walk import Counted, sending_lanes
from routegen.cdg.graph import hops_from
from routegen.engines import route
from routegen.fabric import Fabric
from routegen.rerouting.damage import Damage, after_loss, assess
from routegen.rerouting.reroute import Rerouted, Step, reroute
from routegen.routing.demand import Traffic
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools, Bytes, Ints, ints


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
    old: Routing, fabric: Fabric, *, rebalance: bool | None = None, traffic: Traffic | None = None
) -> Rerouting:
    """Tables for `fabric`, which has its live LIDs, that differ little from `old`. The options are those of `repair`.

    `old` may be anything that switches hold, with holes, loops and any multicast trees.
    """
    before = old if fabric is old.fabric else moved_to(old, fabric)
    if not before.graph.channels:
        return replace(recomputed(before, traffic), recomputed=False)
    if rebalance is None and np.array_equal(old.fabric.channels, fabric.channels):
        rebalance = False
    growth = max(len(fabric.hosts) / max(len(old.fabric.hosts), 1), 1.0)
    gained = before.graph.channels > old.graph.channels
    if not (done := reroute(_assess(before, traffic), _usual_load(old) * growth**2, rebalance, gained)):
        return recomputed(before, traffic)

    def whole(rows: Bytes) -> Bytes:
        ports = before.ports.copy()
        ports[done.lids] = rows
        return ports

    routing = _with_tables(before, whole(done.rows), done.multicast, done.usual_load)
    steps = [Step(whole(rows), tree) for rows, tree in done.steps]
    return Rerouting(routing, steps, _load_over_usual(done), False)


def recomputed(before: Routing, traffic: Traffic | None) -> Rerouting:
    """Fresh tables with the same LIDs and SLs. Those for one lane are safe whatever SL each pair has."""
    fresh = moved_to(route(before.fabric, traffic=traffic), before.fabric)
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
        counted = _assess(routing, self._traffic)
        ports = counted.whole.trees.ports
        self._intact = counted._replace(whole=counted.whole._replace(old=ports, original=ports))
        self._routing, self._usual_load = replace(routing, ports=ports), _usual_load(routing)

    def damage(self, fabric: Fabric) -> Damage | None:
        """The tables on the present fabric less some cables between switches, or None if that is in pieces."""
        problem = replace(self._intact.problem, fabric=fabric)
        return after_loss(self._intact, problem) if hops_from(problem.graph, ints([0])).min() >= 0 else None

    def without(self, fabric: Fabric, *, rebalance: bool | None = None) -> Patch | None:
        """Repair the tables for the present fabric less some cables between switches, which becomes the present one.

        If it is in pieces, nothing changes and the result is None. `rebalance` is as for `repair`.
        """
        if not (damage := self.damage(fabric)):
            return None
        ports = self._routing.ports
        if not damage.problem.graph.channels or not (done := reroute(damage, self._usual_load, rebalance)):
            self._start_from(recomputed(replace(self._routing, fabric=fabric), self._traffic).routing)
            lids = ints(np.flatnonzero((ports != self._routing.ports).any(axis=1)))
            return Patch(lids, self._routing.ports[lids], self._intact.forest, [], None, self._intact.known_load)
        ports[done.lids], self._usual_load = done.rows, round(done.usual_load)
        self._intact = self._intact._replace(problem=damage.problem, usage=done.usage, forest=done.multicast)
        waypoints = [step.ports for step in done.steps]
        return Patch(done.lids, done.rows, done.multicast, waypoints, _load_over_usual(done), done.usual_load)


def _assess(before: Routing, traffic: Traffic | None) -> Damage:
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


def _usual_load(routing: Routing) -> float:
    return float(routing.settings.get("usual_load", np.inf))


def _load_over_usual(done: Rerouted) -> float:
    return round(done.highest_load / done.usual_load, 2)
