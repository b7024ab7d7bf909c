"""New LFTs for a changed fabric that differ little from the old, and a safe way from those to these."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from routegen.algorithms.problem import Problem
from routegen.analysis.fabric_changes import matching, moved_to
from routegen.analysis.transition import transition_cycle
from routegen.analysis.verify import acceptable, verify
from routegen.analysis.walk import Counted, sending_lanes
from routegen.engines import route
from routegen.fabric import Fabric
from routegen.rerouting.addresses import with_absent, with_live_lids
from routegen.rerouting.reroute import Damage, Rerouted, Step, reroute
from routegen.routing.demand import Traffic
from routegen.routing.model import Routing
from routegen.runtime.arrays import ints
from routegen.runtime.errors import InputError, RoutingError
from routegen.runtime.limits import NO_ROUTE


@dataclass(frozen=True, eq=False)
class Repair:
    """The result of `repair`. `routing` and each of `steps` are proved safe."""

    before: Routing  # the old tables on the new fabric
    routing: Routing
    transition_safe: bool  # straight from the old tables to the new
    steps: tuple[Routing, ...]  # if not, any tables for the old fabric to load first, so that each transition is safe
    recomputed: bool  # no repair was found, so these are fresh tables with the old LIDs and SLs
    seconds: dict[str, float]
    load_over_usual: float | None  # the highest load, over that before the first repair

    @property
    def changed_entries(self) -> int:
        """The number of LFT entries that are new or differ."""
        return int(np.count_nonzero(self.before.ports != self.routing.ports))

    @property
    def entries(self) -> int:
        """The number of entries in the new LFTs."""
        return int(np.count_nonzero(self.routing.ports != NO_ROUTE))

    @property
    def safe_steps(self) -> int | None:
        """How many safe transitions lead to the new tables, if any do."""
        return len(self.steps) + 1 if self.transition_safe or self.steps else None

    def as_json(self) -> dict[str, Any]:
        return {
            "entries": self.entries,
            "changed_entries": self.changed_entries,
            "transition_safe": self.transition_safe,
            "safe_steps": self.safe_steps,
            "recomputed": self.recomputed,
            "load_over_usual": self.load_over_usual,
            "host_on_top": None,  # kept for programs that read it
            "unchecked": ["the old multicast trees"] * (not self.before.multicast_known),
        }


def repair(old: Routing, fabric: Fabric, *, rebalance: bool | None = None, traffic: Traffic | None = None) -> Repair:
    """Repair the forwarding tables (LFTs) of a bundle, or of a running fabric, after the fabric has changed.

    Few entries change. No live LID changes, and no pair's SL.

    Parameters
    ----------
    old : Routing
        The tables in force, from `route`, `read_bundle` or `read_tables`.
    fabric : Fabric
        The fabric as it is now. Cables, switches and hosts may have been lost, added or moved.
    rebalance : bool, optional
        By default a working route moves only for safety, to leave an overloaded channel, or to use a new cable while
        the load is high. True moves any route that is worth it, and False moves none for the sake of load.
    traffic : Traffic, optional
        The traffic to balance in place of all-to-all. Read it for `repaired_fabric(old, fabric)`.

    Returns
    -------
    Repair
        Its `routing` is proved safe. `transition_safe` says whether it can be loaded straight over the old tables. If
        not, `steps` holds the tables to load first, and `safe_steps` is None if no safe way was found.

    Raises
    ------
    InputError
        If the fabric is in pieces or has another LMC, or if `old` is a running fabric's and uses several SLs.
    RoutingError
        If some port now has too few VLs, or no safe repair exists.

    Examples
    --------
    >>> old = routegen.route(routegen.generate("fattree2:8x4"))
    >>> done = routegen.repair(old, routegen.fail(old.fabric, cables=1))
    >>> routegen.verify(done.routing).safe, done.changed_entries < done.entries / 10
    (True, True)
    """
    began = time.perf_counter()
    before = moved_to(old, repaired_fabric(old, fabric))
    if rebalance is None and np.array_equal(old.fabric.channels, before.fabric.channels):
        rebalance = False
    settings = dict(old.settings or {"engine": "file"})
    growth = max(len(before.fabric.hosts) / max(len(old.fabric.hosts), 1), 1.0)
    usual_load = float(settings.pop("usual_load", np.inf)) * growth**2
    routing = replace(before, groups=None, damaged={}, settings=settings)
    gained = before.graph.channels > old.graph.channels
    if rerouted := _rerouted(before, usual_load, gained, rebalance, traffic):
        noted = settings | {"usual_load": round(rerouted.usual_load)}
        repaired = replace(routing, ports=rerouted.ports, multicast=rerouted.multicast, settings=noted)
    routed = time.perf_counter()
    if rerouted and acceptable(repaired, verify(repaired)):
        routing = repaired
    else:
        routing, rerouted = _recomputed(routing, traffic), None
        routed = time.perf_counter()
    direct = not transition_cycle(before, routing)
    steps = () if direct or not rerouted else _safe_steps(old, before, rerouted.steps, routing)
    seconds = {"route": routed - began, "transition": time.perf_counter() - routed}
    raised = round(rerouted.highest_load / rerouted.usual_load, 2) if rerouted else None
    return Repair(before, routing, direct, steps, not rerouted and bool(before.graph.channels), seconds, raised)


def repaired_fabric(old: Routing, fabric: Fabric) -> Fabric:
    """The fabric as the repaired tables will have it. On several lanes it keeps each manager, whose SL is its own."""
    if old.lanes > 1 and old.multicast is None:
        raise InputError("these tables use several SLs, which a bundle could not keep. Use `compute --vls`")
    if old.lanes > (fabric.lanes or old.lanes):
        raise RoutingError(f"the tables need {old.lanes} lanes, and some ports can now run only {fabric.lanes}")
    fabric = with_live_lids(fabric, old.fabric)
    return with_absent(fabric, old.fabric, old.managers) if old.lanes > 1 else fabric


def _rerouted(
    before: Routing, usual_load: float, gained: bool, rebalance: bool | None, traffic: Traffic | None
) -> Rerouted | None:
    fabric, graph = before.fabric, before.graph
    if not graph.channels:
        return None
    if before.lanes == 1:
        source_lanes, kind = np.ones((1, graph.switches), np.uint16), ints(np.zeros(len(fabric.endpoints.ports)))
    else:
        from_ends, from_switch, kind = sending_lanes(
            before, Counted.NOTHING_ELSE if before.study_only else Counted.REPLIES
        )
        source_lanes = from_ends | from_switch
    forest = np.zeros(graph.channels, np.bool_) if before.multicast is None else before.multicast
    problem = Problem(fabric, before.lanes, 1, "normal", before.managers, traffic, None, before.study_only)
    damage = Damage(before.ports, forest, before.groups or (), source_lanes, kind, usual_load, gained)
    return reroute(problem, damage, rebalance)


def _recomputed(routing: Routing, traffic: Traffic | None) -> Routing:
    """Tables for one lane are safe whatever SL each pair has."""
    fresh = moved_to(route(routing.fabric, traffic=traffic), routing.fabric)
    routing = replace(routing, ports=fresh.ports, multicast=fresh.multicast)
    if not acceptable(routing, verdict := verify(routing)):
        raise RoutingError(f"no safe repair was found. {verdict.findings[0].message}")
    return routing


def _safe_steps(old: Routing, before: Routing, planned: list[Step], final: Routing) -> tuple[Routing, ...]:
    """The fewest of the planned steps whose transitions are all proved safe, or none if that fails.

    While some routes still lead into what was lost, a step is written for the old fabric, on which it is whole.
    """
    if old.multicast is None or not planned:
        return ()
    known = matching(before.fabric, old.fabric)[: len(old.fabric.switches)] >= 0

    def as_routing(step: Step) -> Routing:
        if step.multicast is not None:
            return replace(final, ports=step.ports, multicast=step.multicast)
        back = moved_to(replace(before, ports=step.ports), old.fabric).ports
        return replace(old, ports=np.where((back != NO_ROUTE) & known, back, old.ports))

    # Go as far at a time as is safe, by way of steps that are safe in themselves.
    steps = [step for step in map(as_routing, planned) if verify(step).safe]
    way, taken, at = [before, *(moved_to(step, before.fabric) for step in steps), final], [], 0
    while at < len(steps) + 1:
        ahead = range(len(way) - 1, at, -1)
        if not (at := next((to for to in ahead if not transition_cycle(way[at], way[to])), 0)):
            return ()
        taken += steps[at - 1 : at]
    return tuple(taken)
