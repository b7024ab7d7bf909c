"""What to load into the switches, and when.

The controller works in stages. While some route or the multicast tree is broken, it *restores* them at once, with as
few changes as it can. After that it *balances*: a background thread works out the best tables for the fabric as it is,
from those that it had in the nearest earlier state, and the controller asks to be called again to load them. Last it
fits the tables to the *jobs* that run, if it is told of any. Each change goes out as steps, and each step is proved
against what the switches hold.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from routegen.analysis.fabric_changes import matching, moved_to
from routegen.analysis.running_proof import RunningProof, Step
from routegen.cdg.matching import same_tree
from routegen.engines import route
from routegen.fabric import Fabric
from routegen.operations.control.flaps import Flaps
from routegen.operations.control.job_routes import JobRoutes
from routegen.operations.control.memory import Cabling, Memory, cabling_of, same_end_ports
from routegen.operations.control.usable import Drain, is_drained, trunk_changes, usable_part
from routegen.rerouting.addresses import with_absent
from routegen.routing.model import Routing, graph_of
from routegen.runtime.arrays import Bytes, ints
from routegen.runtime.errors import RoutingError
from routegen.runtime.threads import Background
from routegen.workflows.rerouting import IncrementalRepair, Rerouting, rerouted
from routegen.workflows.safe_steps import MOST_STEPS, plan_transition

_WORTH_BALANCING = 1.15  # of the usual highest load


@dataclass(frozen=True)
class Policy:
    hold: float = 300.0  # seconds that a flapping cable must stay up
    prune: bool = False  # drop the routes of absent hosts
    rebalance: bool | None = None  # False moves no working route for the sake of load, and True any that is worth it
    safe_only: bool = False  # withdraw no working route, even if that leaves others broken
    most_steps: int = MOST_STEPS
    jobs_command: str | None = None  # prints the jobs that run
    jobs_interval: float = 1.0  # seconds between its runs
    patience: float = 2.5  # seconds to wait for the first tables before quick ones are computed


@dataclass(frozen=True)
class Decision:
    """Proved steps, for the LIDs, switches and channels of `Controller.in_force`, which is how they end."""

    purpose: str = ""  # "restore", "balance", "jobs", or nothing if there are no steps
    steps: Sequence[Step] = ()
    changed_entries: int = 0
    withdrawn_entries: int = 0  # that are gone from one step to the next
    load_over_usual: float | None = None
    recomputed: bool = False
    notes: list[str] = field(default_factory=list)  # for the operator


class _Target(NamedTuple):
    fabric: Fabric  # that it was made for: the cabled one, perhaps less some cables between switches
    change: Step  # with its tree on that fabric
    waypoints: Sequence[Bytes]
    settings: dict[str, str | int | bool]
    load_over_usual: float | None
    recomputed: bool = False


class _Balancing(NamedTuple):
    fabric: Fabric
    work: Background[Rerouting]


class Controller:
    def __init__(self, memory: Memory, policy: Policy, wake: Callable[[], None]) -> None:
        """`wake` is called, from another thread, when `decide` has better tables to give."""
        self.memory, self.policy, self._wake = memory, policy, wake
        self.flaps, self.jobs = Flaps(policy.hold), JobRoutes(wake)
        self.drains: Sequence[Drain] = ()
        self.refused: dict[Drain, str] = {}
        self.seen: Fabric | None = None
        self.proof: RunningProof | None = None  # on the fabric that was seen, with the hosts that are only away
        self.routed: Fabric | None = None  # the fabric that the tables in force were made for, if we made them
        self._known: Fabric | None = None  # `routed`, before switches or LIDs changed
        self._settled: Cabling | None = None  # the cabling for which they are final
        self._settings: dict[str, str | int | bool] = {}
        self._incremental: IncrementalRepair | None = None
        self._balancing: _Balancing | None = None
        self._overloaded: Cabling | None = None  # the cabling for which a quick repair left the load high
        self._worth_remembering = False
        self._notes: list[str] = []

    @property
    def in_force(self) -> Routing:
        """What the switches hold once the last decision is loaded. Later decisions change its `ports` in place."""
        assert self.proof
        return replace(self.proof.routing, settings=self._settings)

    @property
    def is_busy(self) -> bool:
        """Whether better tables are being worked out, or wait to be loaded."""
        return self._balancing is not None or self.jobs.is_busy

    @property
    def has_tables_ready(self) -> bool:
        return self._balancing.work.outcome.done() if self._balancing else self.jobs.is_ready

    def decide(self, seen: Fabric, held: Callable[[Fabric], Routing], *, unknown: bool = False) -> Decision:
        """The steps to load now. Call `follow_up` afterwards.

        `seen` is one connected fabric whose ports all have valid LIDs. `held` gives what the switches hold, laid on a
        fabric. It is called if switches or LIDs have changed, or if that is `unknown`, as after a failed step.
        """
        self._notes = []
        try:
            self._observe(seen, held, unknown)
            assert self.proof
            if not self.proof.is_whole or (self._settled and not self.routed) or self.proof.credit_loop():
                return self._decision("restore", self._restored())
            if target := self._balanced():
                return self._decision("balance", target)
            if fitted := self.jobs.take():
                self._notes += fitted.notes
                return self._decision("jobs", self._target(Rerouting(fitted.routing, [], None, False)))
            return Decision(notes=self._notes)
        except BaseException:
            self.proof = None  # it may be ahead of the switches
            self.jobs.drop()
            raise

    def follow_up(self) -> None:
        """Do what no route waits for: remember the tables, prepare the next repair, and start on better tables.

        Call it also now and then, as a drain or the end of a cable's hold needs new tables.
        """
        if not self.proof:
            return
        if self.routed and (self._worth_remembering or not self._incremental):
            routing = self._on(self.routed)
            if self._worth_remembering:
                self.memory.remember(routing)
            elif self.jobs.running:
                self.memory.note_in_force(routing)
            self._worth_remembering, self._incremental = False, self._incremental or IncrementalRepair(routing)
        usable = self._usable()
        if self._balancing and not np.array_equal(self._balancing.fabric.channels, usable.channels):
            self._drop_balancing()
        if not self._balancing and self._settled != cabling_of(usable):
            self._start_balancing(usable)
        if not self._balancing and self.routed and self.jobs.is_due:
            self.jobs.start(self._on(self.routed))

    def close(self) -> None:
        self._drop_balancing()
        self.jobs.drop()

    def _observe(self, seen: Fabric, held: Callable[[Fabric], Routing], unknown: bool) -> None:
        before, self.seen, proof = self.seen, seen, None if unknown else self.proof
        if proof and seen is before:
            return
        lost, gained = trunk_changes(before, seen) if before else ([], [])
        self.flaps.note((each[:2] for each in lost), (each[:2] for each in gained), seen.switch_index, time.time())
        if proof and before and same_end_ports(before, seen):
            cabled = proof.routing.fabric.with_trunks(lost, gained)
        else:
            cabled = self._with_absent_hosts(seen)
        if proof and same_end_ports(proof.routing.fabric, cabled):
            proof.recable(cabled)
            return
        self.proof = RunningProof(held(cabled))
        self.jobs.tables_changed(mostly_kept=True)
        self._known, self.routed = self.routed or self._known, None
        self._incremental = None
        if not (proof and self._settled and cabling_of(self._usable()) <= self._settled):
            self._settled = None  # tables can stay final only through losses
        if (before is None or unknown) and (loop := self.proof.credit_loop()):
            self._notes.append(
                f"The tables that the switches held had a credit loop on one lane, of {len(loop)} cables, through "
                f"{cabled.cable_label(loop[0])}"
            )

    def _with_absent_hosts(self, seen: Fabric) -> Fabric:
        """A host that is off keeps its routes, so that a reboot changes no entry."""
        whole = self.memory.whole
        for earlier in () if self.policy.prune else (self.routed or self._known, whole and whole.routing.fabric):
            seen = with_absent(seen, earlier, range(len(earlier.endpoints.ports))) if earlier else seen
        return seen

    def _usable(self) -> Fabric:
        assert self.proof
        drained = [drain.port for drain in self.drains if drain not in self.refused]
        held_back = sorted(ends[0] for ends in self.flaps.held_back(time.time()))
        return usable_part(self.proof.routing.fabric, tuple(drained), tuple(held_back))

    def _on(self, fabric: Fabric) -> Routing:
        """A copy of the tables in force, on a fabric with fewer cables between switches."""
        assert self.proof
        tree = same_tree(self.proof.routing.graph, graph_of(fabric), self.proof.multicast)
        return replace(self.in_force, fabric=fabric, ports=self.proof.routing.ports.copy(), multicast=tree)

    def _restored(self) -> _Target:
        assert self.proof
        if self.routed and self._incremental:
            rest = self.routed.with_trunks(trunk_changes(self.routed, self.proof.routing.fabric)[0])
            if patch := self._incremental.without(rest):
                self._note_losses_only(rest, patch.load_over_usual)
                settings = self._settings | {"usual_load": round(patch.usual_load)}
                change = Step(patch.lids, patch.rows, patch.multicast)
                return _Target(rest, change, patch.waypoints, settings, patch.load_over_usual)
        usable, known, self._incremental = self._usable(), self.routed or self._known, None
        if known and _has_most_of(known, usable) and self.proof.multicast.any():
            found = rerouted(self._on(usable), usable, rebalance=False)
            self._note_losses_only(usable, found.load_over_usual)
            return self._target(found)
        self._settled = None
        nearest = self.memory.nearest(usable)
        if nearest and _has_most_of(nearest.routing.fabric, usable):
            return self._target(_fitted(nearest.routing, usable))
        if not (self._balancing and np.array_equal(self._balancing.fabric.channels, usable.channels)):
            self._start_balancing(usable)
            assert self._balancing
            wait([self._balancing.work.outcome], self.policy.patience)
        if best := self._balanced():
            return best
        self._notes.append("These are quick tables. Better ones will follow")
        return self._target(Rerouting(route(usable, effort="fast"), [], None, True))

    def _note_losses_only(self, rest: Fabric, load_over_usual: float | None) -> None:
        """Tables that were final stay so after a repair of lost parts, unless its load is high."""
        cabling, settled, self._settled = cabling_of(rest), self._settled, None
        if settled and cabling <= settled:
            is_high = self.policy.rebalance or (load_over_usual or 0) > _WORTH_BALANCING
            self._settled, self._overloaded = (None, cabling) if is_high else (cabling, None)
            self._worth_remembering = True

    def _start_balancing(self, usable: Fabric) -> None:
        self._drop_balancing()
        self.jobs.drop()
        nearest, rebalance = self.memory.nearest(usable), self.policy.rebalance
        overloaded = self._overloaded == cabling_of(usable)
        base = nearest.routing if nearest and _has_most_of(nearest.routing.fabric, usable) else None
        if base and rebalance is False:
            base = self._on(self.in_force.fabric)

        def best_tables() -> Rerouting:
            if not base:
                return Rerouting(route(usable), [], None, True)
            if rebalance is False or (not overloaded and cabling_of(base.fabric) == cabling_of(usable)):
                return _fitted(base, usable)
            # Fresh tables may withdraw many routes, and again when a lost part is back, so only growth is worth them.
            may_withdraw = not (overloaded or self.policy.safe_only)
            return rerouted(base, usable, rebalance=overloaded or rebalance, may_withdraw=may_withdraw)

        self._balancing, self._overloaded = _Balancing(usable, Background(best_tables, self._wake)), None

    def _drop_balancing(self) -> None:
        if self._balancing:
            self._balancing.work.abandon()
        self._balancing = None

    def _balanced(self) -> _Target | None:
        """The background thread's tables, if they are ready and the cables between switches are still the same."""
        if not self._balancing or not self.has_tables_ready:
            return None
        (fabric, work), usable, self._balancing = self._balancing, self._usable(), None
        if not np.array_equal(fabric.channels, usable.channels) or fabric.switches != usable.switches:
            return None
        self._settled, self._incremental = cabling_of(fabric), None
        best = work.outcome.result()
        self._worth_remembering = True
        if same_end_ports(fabric, usable):
            return self._target(best)
        self.memory.remember(best.routing)  # hosts have come meanwhile, and the next search starts from these
        self._worth_remembering = False
        return self._target(_fitted(best.routing, usable))

    def _target(self, found: Rerouting) -> _Target:
        routing, ports = found.routing, self.in_force.ports
        assert routing.multicast is not None
        differs = np.logical_or.reduce([(each != ports).any(axis=1) for each in (routing.ports, *found.waypoints)])
        lids = ints(np.flatnonzero(differs & (routing.fabric.lid_owner >= 0)))
        change, waypoints = Step(lids, routing.ports[lids], routing.multicast), [each[lids] for each in found.waypoints]
        return _Target(routing.fabric, change, waypoints, routing.settings, found.load_over_usual, found.recomputed)

    def _decision(self, purpose: str, target: _Target) -> Decision:
        proof = self.proof
        assert proof
        tree = same_tree(graph_of(target.fabric), proof.routing.graph, target.change.multicast)
        change = target.change._replace(multicast=tree)
        way = plan_transition(proof, change, target.waypoints, self.policy.most_steps)
        if way.withdrawn_entries and not self._may_withdraw(purpose):
            self._worth_remembering = False
            return Decision(notes=self._notes)
        changed = int(np.count_nonzero(proof.routing.ports[change.lids] != change.rows))
        for index, step in enumerate(way.steps):
            proof.take(step, withdraws_only=index == way.withdrawal)
        if not proof.is_whole or (not way.steps and proof.credit_loop()):
            raise RoutingError("the new tables failed their proof, so they were not loaded")
        self.routed, self._settings = target.fabric, target.settings
        if purpose == "jobs":
            self._incremental = None
        elif way.steps:
            self.jobs.tables_changed(mostly_kept=purpose == "restore" and not target.recomputed)
        figures = changed, way.withdrawn_entries, target.load_over_usual, target.recomputed
        return Decision(purpose if way.steps else "", way.steps, *figures, self._notes)

    def _may_withdraw(self, purpose: str) -> bool:
        """A drain is refused if it would cost a packet, as no route is broken yet."""
        if purpose == "restore":
            if self.policy.safe_only:
                raise RoutingError("each repair that was found withdraws working routes for a moment")
            return True
        if purpose == "jobs":
            self._notes.append("The routes for the jobs were not loaded, as that could have lost packets")
            return False
        in_use = self.routed or self.in_force.fabric
        new = [
            drain
            for drain in self.drains
            if not drain.force and drain not in self.refused and not is_drained(in_use, drain)
        ]
        for drain in new:
            self.refused[drain] = "some routes would have to be withdrawn for a moment"
        if self.policy.safe_only and not new:
            self._notes.append("Better tables were found, but no way to them that loses no packet")
        return not new and not self.policy.safe_only


def _has_most_of(known: Fabric, fabric: Fabric) -> bool:
    return bool(2 * (matching(known, fabric)[: len(fabric.switches)] >= 0).sum() > len(fabric.switches))


def _fitted(routing: Routing, fabric: Fabric) -> Rerouting:
    """The tables with no more changes than this fabric needs."""
    is_cabled_alike = cabling_of(routing.fabric) == cabling_of(fabric)
    if is_cabled_alike and routing.fabric.lmc == fabric.lmc and (matching(routing.fabric, fabric) >= 0).all():
        return Rerouting(moved_to(routing, fabric), [], None, False)
    return rerouted(routing, fabric, rebalance=False)
