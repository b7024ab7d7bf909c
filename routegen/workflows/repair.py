"""New LFTs for a changed fabric that differ little from the old, and a safe way from those to these."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from routegen.analysis.fabric_changes import matching, moved_to
from routegen.analysis.transition import transition_cycle
from routegen.analysis.verify import acceptable, verify
from routegen.fabric import Fabric, Port
from routegen.fabric.failures import without
from routegen.rerouting.addresses import with_absent, with_live_lids
from routegen.rerouting.further_steps import Step
from routegen.routing.demand import Traffic
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError, RoutingError
from routegen.runtime.limits import NO_ROUTE
from routegen.workflows.rerouting import recomputed, rerouted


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
        By default a working route moves only for safety, to leave an overloaded channel, or to spread the load over
        new parts until it is near that of fresh tables. True moves any route that is worth it, and False moves none
        for the sake of load.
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
    done = rerouted(old, before.fabric, rebalance=rebalance, traffic=traffic)
    routed = time.perf_counter()
    if not acceptable(done.routing, verdict := verify(done.routing)) and not done.recomputed:
        done = recomputed(before, traffic)
        routed, verdict = time.perf_counter(), verify(done.routing)
    if not acceptable(done.routing, verdict):
        raise RoutingError(f"no safe repair was found. {verdict.findings[0].message}")
    direct = not transition_cycle(before, done.routing)
    steps = () if direct else _safe_steps(old, before, done.steps, done.routing)
    seconds = {"route": routed - began, "transition": time.perf_counter() - routed}
    return Repair(before, done.routing, direct, steps, done.recomputed, seconds, done.load_over_usual)


def repaired_fabric(old: Routing, fabric: Fabric) -> Fabric:
    """The fabric as the repaired tables will have it. On several lanes it keeps each manager, whose SL is its own."""
    if old.lanes > 1 and old.multicast is None:
        raise InputError("these tables use several SLs, which a bundle could not keep. Use `compute --vls`")
    if old.lanes > (fabric.lanes or old.lanes):
        raise RoutingError(f"the tables need {old.lanes} lanes, and some ports can now run only {fabric.lanes}")
    fabric = with_live_lids(fabric, old.fabric)
    return with_absent(fabric, old.fabric, old.managers) if old.lanes > 1 else fabric


def _safe_steps(old: Routing, before: Routing, planned: list[Step], final: Routing) -> tuple[Routing, ...]:
    """The fewest of the planned steps whose transitions are all proved safe, or none if that fails.

    While some routes still lead into what was lost, a step is written for the old fabric, on which it is whole.
    """
    if old.multicast is None:
        return ()
    # No route to a moved host works, and each is in the way of its new one. So the first step leaves that host out.
    if leaves_out := _moved_ports(old, before.fabric):
        less = without(old.fabric, [cable for cable in old.fabric.cables if leaves_out & {*cable[:2]}])
        old = moved_to(old, replace(less, virtual_lids=old.fabric.virtual_lids))
    known = matching(before.fabric, old.fabric)[: len(old.fabric.switches)] >= 0

    def as_routing(step: Step) -> Routing:
        if step.multicast is not None:
            return replace(final, ports=step.ports, multicast=step.multicast)
        back = moved_to(replace(before, ports=step.ports), old.fabric).ports
        return replace(old, ports=np.where((back != NO_ROUTE) & known, back, old.ports), host_order=None)

    steps = [old] * bool(leaves_out) + [step for step in map(as_routing, planned) if verify(step).safe]
    way = [before, *(moved_to(step, before.fabric) for step in steps), final]
    stops = fewest_stops(len(way), lambda at, to: not transition_cycle(way[at], way[to]))
    return tuple(steps[stop - 1] for stop in stops)


def _moved_ports(old: Routing, fabric: Fabric) -> set[Port]:
    """The end ports of `old` that are on another switch now. A manager whose SL is its own cannot be left out."""
    same, was, now = matching(old.fabric, fabric), old.fabric.endpoints, fabric.endpoints
    moved = same[(same >= 0) & (was.switch[same] != same[now.switch])]
    if len(moved) == len(old.fabric.cables) or (old.lanes > 1 and np.isin(moved, old.managers).any()):
        return set()
    return {was.ports[endpoint] for endpoint in moved.tolist()}


def fewest_stops(places: int, is_safe: Callable[[int, int], bool]) -> list[int]:
    """Where to stop between the first and the last of some tables, going as far at a time as `is_safe(from, to)`.

    The way straight to the last is known not to be safe. The result is empty if there is no other.
    """
    stops: list[int] = []
    at = 0
    while at := next((to for to in range(places - 1 - (not at), at, -1) if is_safe(at, to)), 0):
        if at == places - 1:
            return stops
        stops.append(at)
    return []
