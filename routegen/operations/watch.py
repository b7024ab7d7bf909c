"""`watch`: the controller for an OpenSM that takes its tables from a bundle's files."""

import time
import traceback
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from routegen.analysis.fabric_changes import matching, moved_to
from routegen.analysis.multicast import multicast_findings
from routegen.analysis.running_proof import Step
from routegen.analysis.verdict import Finding
from routegen.analysis.walk import undelivered_rows
from routegen.bundle import layout
from routegen.bundle.in_service import BundleInService
from routegen.bundle.jobs import jobs_in
from routegen.bundle.manifest import Report
from routegen.fabric import Fabric
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source, writing
from routegen.operations.control import memory
from routegen.operations.control.audit import Audit
from routegen.operations.control.controller import Decision, Policy
from routegen.operations.control.files import Event, control_folder, controlling
from routegen.operations.control.journal import Journal
from routegen.operations.control.usable import trunk_changes
from routegen.operations.control.warm_up import warm_up, warm_up_jobs
from routegen.operations.host import reload_command
from routegen.operations.loading import Loading
from routegen.operations.sightings import Sightings, is_same_fabric
from routegen.operations.subnet_manager import Manager, ReadBack, discovered
from routegen.operations.sweeps import Sweeps
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools
from routegen.runtime.errors import InputError, RoutegenError, RoutingError
from routegen.runtime.limits import NO_ROUTE
from routegen.runtime.threads import Background

_UNLOADED = ".unloaded"  # stands from before a swap until the switches have it, so that a killed run is made good
_TICK = 0.01  # seconds between checks of the subnet list
_IDLE = 0.25  # seconds between checks of the drains
_PATIENCE = 3.0  # seconds that an event waits for better tables, so that one change is told of once
# Each step costs a sweep. While routes are broken, a short withdrawal is better than many more steps.
_MOST_STEPS_TO_RESTORE = 4
_warm_up_once, _warm_up_jobs_once = cache(warm_up), cache(warm_up_jobs)


def watch(
    bundle: Source,
    reload: str | None = None,
    *,
    discover: str | None = None,
    file: Source | None = None,
    interval: float = 10.0,
    hold: float = 300.0,
    read_back: str | None = None,
    settle: float | None = None,
    prune: bool = False,
    rebalance: bool | None = None,
    safe_only: bool = False,
    subnet_list: Source | None = None,
    audit_interval: float = 60.0,
    jobs_command: str | None = None,
    jobs_interval: float = 1.0,
    once: bool = False,
) -> Generator[Event, None, None]:
    """Repair the bundle that OpenSM runs whenever the fabric has changed, without end.

    It wakes when OpenSM has swept, and polls the fabric only for what it would otherwise miss.

    Parameters
    ----------
    bundle : path
        The bundle that OpenSM reads.
    reload, read_back, settle
        As for `install`.
    discover : str, optional
        A shell command that prints the fabric, such as ``ibnetdiscover``.
    file : path, optional
        In place of `discover`, a dump that something else keeps fresh.
    interval : float
        Seconds between polls.
    hold : float
        Seconds that a cable which keeps dropping must stay up before it is used again.
    prune : bool
        Drop the routes and LIDs of absent hosts.
    rebalance : bool, optional
        As for `repair`.
    safe_only : bool
        Make no repair that withdraws a working route for a moment.
    subnet_list : path, optional
        OpenSM's ``opensm-subnet.lst``. By default the running OpenSM's own settings say where that is.
    audit_interval : float
        Seconds between audits of what the switches really hold, or 0 for none.
    jobs_command, jobs_interval
        As for `serve`. Without a command, the rings of the jobs that the bundle keeps are put right after each repair.
    once : bool
        End when the first poll has been dealt with.

    Yields
    ------
    Event
        One for each poll, and one for each thing that happens between polls. Nothing is repaired while the caller
        holds one.

    Raises
    ------
    InputError
        If the bundle cannot be read, is not where OpenSM reads it, or is watched already.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("fattree2:4x2"), "updown")
    >>> report = routegen.write_bundle(routing, "watched.routes")
    >>> routegen.write_fabric(routing.fabric, "now.ibnetdiscover")
    >>> [event.kind for event in routegen.watch("watched.routes", "true", file="now.ibnetdiscover", once=True)]
    ['unchanged']
    """
    if (discover is None) == (file is None) or str(file) == "-":
        raise InputError("give either a command with --discover, or a file that can be read again with --file")
    manager = Manager(reload or reload_command(), ReadBack.chosen(read_back, settle))
    in_service = BundleInService(Path(bundle))
    sweeps = Sweeps(Path(bundle), Path(subnet_list) if subnet_list else None)
    poll = (lambda: read_fabric(file)) if file else (lambda: discovered(str(discover)))
    sightings = Sightings(sweeps, poll, interval, may_be_stale=bool(file))
    policy = Policy(hold=hold, prune=prune, rebalance=rebalance, safe_only=safe_only)
    policy = replace(policy, jobs_command=jobs_command, jobs_interval=jobs_interval)
    with controlling(bundle), closing(_Watcher(in_service, manager, sightings, policy, audit_interval)) as watcher:
        if once:
            watcher.wait_for_scheduler()
        while True:
            watcher.work()
            if not (events := watcher.events(hold_back=once)):
                time.sleep(_TICK)
                continue
            yield from events
            if once:
                return
            _warm_up_once()
            if jobs_command:
                _warm_up_jobs_once()


@dataclass
class _Transition:
    """A decision on its way into the switches."""

    decision: Decision
    steps: deque[Step]  # that are not yet in the folder
    tables: Routing  # as of the last one that is
    began: float


class _Watcher:
    def __init__(
        self, bundle: BundleInService, manager: Manager, sightings: Sightings, policy: Policy, audit_interval: float
    ) -> None:
        self._manager, self._sightings, self._policy, self._audit_interval = manager, sightings, policy, audit_interval
        self._events: list[Event] = []
        self._faults: dict[str, Event] = {}  # that stand, by what met them
        self._unanswered = False  # a poll has had no event yet
        self._is_answered_early = False  # the poll under way began before the last event, so it may be out of date
        self._busy_since: float | None = None
        self._start_from(bundle, is_loaded=not (bundle.folder / _UNLOADED).exists())

    def _start_from(self, bundle: BundleInService, *, is_loaded: bool) -> None:
        """The memory of earlier runs holds only for a bundle that they wrote."""
        if not bundle.is_own:
            with writing(bundle.folder):
                for name in (memory.WHOLE, memory.IN_FORCE):
                    (control_folder(bundle.folder) / name).unlink(missing_ok=True)
        self._bundle, self._journal = bundle, Journal(bundle.folder, "watch", self._policy, lambda: None)
        self._controller, self._journal.reported = self._journal.controller, bundle.routing.fabric
        if not self._controller.memory.states and bundle.report.get("safe"):
            self._controller.memory.remember(bundle.routing)
            with suppress(RoutegenError):  # the journal tries again, and reports it
                self._controller.memory.store()
        self._controller.jobs.take_over(jobs_in(bundle.report))
        self._audit = Audit(self._journal, None, self._manager.read_back.command, self._audit_interval)
        self._transition: _Transition | None = None
        self._loading = None if is_loaded else self._load(bundle.routing, bundle.routing)
        self._staging: tuple[Routing, Background[Report]] | None = None
        self._is_ahead = False  # the controller counts on steps that were given up
        self._checked: Fabric | None = None  # the controller's fabric when the bundle was last found to be final
        self._is_halted, self._next_tend = False, 0.0
        self._sightings.start_afresh()

    def wait_for_scheduler(self) -> None:
        if self._journal.scheduler:
            self._journal.scheduler.has_answered.wait()

    def close(self) -> None:
        self._journal.close()
        if self._staging:
            self._staging[1].outcome.exception()

    def work(self) -> None:
        """Do what can be done now. After a failure that is nothing until the fabric has been seen again."""
        if self._bundle.is_replaced and not self._is_halted:
            with self._attempt("bundle"):
                bundle = BundleInService(self._bundle.folder)
                self.close()
                self._faults.clear()
                self._events += self._journal.new_events()
                self._start_from(bundle, is_loaded=False)
        self._observe()
        if not self._is_halted and not self._bundle.is_replaced:
            with self._attempt("routing"):
                self._go_on()
        if time.monotonic() >= self._next_tend:
            self._tend()

    def events(self, *, hold_back: bool) -> list[Event]:
        """What there is to tell. While the controller is at work, that waits a little, or to the end if `hold_back`."""
        has_failed = bool(self._faults)
        if not self._is_at_rest and not (has_failed and (self._is_halted or self._loading or not self._sightings.seen)):
            self._busy_since = self._busy_since or time.monotonic()
            if hold_back or not self._sightings.seen or time.monotonic() < self._busy_since + _PATIENCE:
                return []
        elif self._is_at_rest and self._journal.reported is not self._controller.seen:
            self._journal.loaded(Decision(), 0)
        # A change that needed no new route is an answer to its poll.
        events = [
            replace(event, kind="unchanged", reason="") if event.kind == "notice" and event.changes else event
            for event in (*self._events, *self._journal.new_events())
        ]
        if self._unanswered and all(event.kind == "notice" for event in events):
            standing = next(iter(self._faults.values()), Event("unchanged" if self._is_at_rest else "waiting"))
            events.append(replace(standing, time=time.time()))
        if events:
            self._events, self._unanswered, self._busy_since = [], False, None
            self._is_answered_early = self._sightings.is_polling and self._is_at_rest
            self._tend()
        return events

    @property
    def _is_at_rest(self) -> bool:
        controller = self._controller
        is_busy = self._loading or self._transition or controller.is_busy or self._is_ahead or not controller.proof
        return not is_busy and controller.seen is self._sightings.seen and self._checked is controller.in_force.fabric

    @contextmanager
    def _attempt(self, source: str) -> Iterator[None]:
        """Whatever goes wrong, the last safe bundle stays, and the next poll starts afresh from it."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, RoutegenError):
                traceback.print_exception(error)
            self._is_halted, self._is_ahead, self._transition = True, True, None
            message = str(error) if isinstance(error, RoutegenError) else f"Internal error: {error!r}"
            if source == "bundle" or not self._bundle.is_replaced:
                self._fault(source, message, "refused" if isinstance(error, RoutingError) else "failed")
            else:
                self._is_halted = False

    def _fault(self, source: str, message: str, kind: str = "failed") -> None:
        """It stands until an empty message clears it."""
        self._journal.trouble(source, message or None, kind)
        self._faults.pop(source, None)
        if message:
            self._faults[source] = Event(kind, message)

    def _observe(self) -> None:
        sightings, whole = self._sightings, self._controller.memory.whole
        may_poll = not self._unanswered or not self._is_at_rest
        if sighting := sightings.next_sighting(
            self._bundle.routing, whole and whole.routing.fabric, may_poll, self._is_at_rest
        ):
            self._is_halted = False
            if sighting.is_poll:
                self._unanswered, self._is_answered_early = self._unanswered or not self._is_answered_early, False
                self._fault("discovery", sighting.failure)
            if sighting.refusal is not None:
                self._fault("cabling", sighting.refusal, "refused")
        is_running, snapshot = sightings.sweeps.is_running, self._journal.snapshot
        if is_running is False and snapshot.opensm:
            self._journal.record(Event("failed", "OpenSM has ended"))
        elif is_running and snapshot.opensm is False:
            self._journal.record(Event("notice", "OpenSM is running again"))
        snapshot.opensm = is_running

    def _go_on(self) -> None:
        if self._loading and not self._has_finished_with(self._loading):
            return
        if transition := self._transition:
            if transition.steps and not self._is_overtaken():
                self._put_step(transition)
                return
            self._transition, self._is_ahead = None, bool(transition.steps)
            if not transition.steps:
                self._journal.loaded(transition.decision, time.time() - transition.began)
                self._controller.follow_up()
        seen, controller = self._sightings.seen, self._controller
        if seen and (seen is not controller.seen or self._is_ahead or controller.has_tables_ready):
            self._decide(seen)
        elif seen and not controller.is_busy:
            self._complete_bundle()

    def _has_finished_with(self, loading: Loading) -> bool:
        is_overtaken = self._is_overtaken()
        loading.is_urgent |= is_overtaken
        loading.tend()
        self._fault("loading", loading.fault)
        if not (loading.is_done or (is_overtaken and loading.may_be_replaced)):
            return False
        self._loading = None
        self._faults.pop("loading", None)
        self._journal.trouble("loading", None)
        if loading.is_done:
            with writing(self._bundle.folder):
                (self._bundle.folder / _UNLOADED).unlink(missing_ok=True)
        return True

    def _is_overtaken(self) -> bool:
        """Whether the fabric has changed so that the steps under way must give way. Hosts that boot stop no repair."""
        seen, transition = self._sightings.seen, self._transition
        planned = transition.tables.fabric if transition else self._bundle.routing.fabric
        if not seen or seen is self._controller.seen:
            return False
        if any(trunk_changes(planned, seen)):
            return True
        is_repair = transition and transition.decision.purpose == "restore" and "loading" not in self._faults
        return not is_repair and not set(planned.cables).issuperset(seen.cables)

    def _decide(self, seen: Fabric) -> None:
        controller, is_news = self._controller, seen is not self._controller.seen
        most_steps = _MOST_STEPS_TO_RESTORE if is_news or self._is_ahead else self._policy.most_steps
        controller.policy = replace(self._policy, most_steps=most_steps)
        decision = controller.decide(seen, self._held, unknown=self._is_ahead)
        self._is_ahead, self._checked, self._next_tend = False, None, 0.0
        self._audit.fabric_changed()
        if decision.steps:
            tables = replace(self._held(controller.in_force.fabric), settings=controller.in_force.settings)
            self._transition = _Transition(decision, deque(decision.steps), tables, self._sightings.changed_at)
            self._put_step(self._transition)
        else:
            for note in decision.notes:
                self._journal.record(Event("notice", note))
            self._journal.snapshot.safe = True
            controller.follow_up()
        self._fault("routing", "")

    def _held(self, fabric: Fabric) -> Routing:
        """What OpenSM makes of the files on this fabric. A port that is back has the SLs that it had."""
        held, whole = moved_to(self._bundle.routing, fabric), self._controller.memory.whole
        if held.lanes > 1 and whole and (matching(self._bundle.routing.fabric, fabric) < 0).any():
            held = replace(held, levels=moved_to(whole.routing, fabric).levels)
        return replace(held, damaged={})

    def _put_step(self, transition: _Transition) -> None:
        step, before = transition.steps.popleft(), transition.tables
        tables = transition.tables = replace(before, ports=before.ports.copy(), multicast=step.multicast)
        tables.ports[step.lids] = step.rows
        findings = _left_broken(tables, transition.steps)
        self._mark_unloaded()
        self._bundle.put_step(tables, findings)
        self._loading = self._load(before, tables)
        self._loading.is_urgent = bool(findings and transition.decision.withdrawn_entries)
        self._loading.tend()

    def _mark_unloaded(self) -> None:
        with writing(self._bundle.folder):
            (self._bundle.folder / _UNLOADED).touch()

    def _load(self, before: Routing, tables: Routing) -> Loading:
        """Both are on one fabric. A port that had routes and now has none at all may be off."""
        assert before.multicast is not None and tables.multicast is not None

        def wrong_tables() -> str:
            seen = self._sightings.seen or tables.fabric
            return self._manager.read_back.wrong_tables(moved_to(tables, seen), _may_be_off(before, seen), exact=True)

        cuts_tree = bool((before.multicast & ~tables.multicast).any())
        return Loading(self._manager, self._sightings.sweeps, wrong_tables, cuts_tree=cuts_tree)

    def _complete_bundle(self) -> None:
        """Put an ordinary bundle in the place of a step, or of one for other cabling. It is made beside the loop."""
        bundle, final = self._bundle, self._controller.in_force
        if self._staging:
            tables, staging = self._staging
            if not staging.outcome.done():
                return
            self._staging = None
            if tables.fabric is final.fabric and _same_entries(tables, final):
                loaded = bundle.report["checksums"][layout.TABLES]
                bundle.put_staged(tables, staging.outcome.result())
                self._checked = final.fabric
                if bundle.report["checksums"][layout.TABLES] != loaded:  # entries have only gone, as by --prune
                    self._signal()
        elif self._checked is not final.fabric:
            if not bundle.is_step and is_same_fabric(bundle.routing.fabric, final.fabric):
                self._checked = final.fabric
                return
            tables, jobs = replace(final, ports=final.ports.copy()), self._controller.jobs.running
            self._staging = tables, Background(lambda: bundle.stage(tables, jobs), lambda: None)

    def _signal(self) -> None:
        with suppress(RoutegenError):  # OpenSM's next sweep does as well
            self._manager.signal()

    def _tend(self) -> None:
        """The journal goes by the controller, so it is not tended while that is ahead of the switches."""
        self._next_tend, snapshot = time.monotonic() + _IDLE, self._journal.snapshot
        if self._loading or self._transition or self._is_ahead:
            snapshot.safe, snapshot.settled = None, False
            with suppress(RoutegenError):
                self._journal.write_status()
            return
        with self._attempt("routing"):
            self._journal.tend(has_work_left=not self._is_at_rest)
        if self._audit.found_difference():
            self._signal()


def _may_be_off(before: Routing, seen: Fabric) -> Bools:
    """By endpoint of `seen`. OpenSM loads no route to a port that is off, but a step's new port must show its own."""
    old = before.fabric
    is_routed = np.append((before.ports[old.endpoints.lid] != NO_ROUTE).any(axis=1), False)
    return np.asarray(is_routed[matching(old, seen)] & (seen.endpoints.exit > 0))


def _same_entries(one: Routing, other: Routing) -> bool:
    return np.array_equal(one.ports, other.ports) and np.array_equal(one.multicast, other.multicast)  # type: ignore[arg-type]


def _left_broken(tables: Routing, later: deque[Step]) -> list[Finding]:
    """The last step is proved whole, so only a LID that a later step changes can lack a route."""
    if not later:
        return []
    lids = np.unique(np.concatenate([step.lids for step in later]))
    broken = int(undelivered_rows(tables, lids, tables.ports[lids]).sum())
    message = f"This is a step of a transition, in which some switch does not reach {broken:,} of the LIDs"
    return [Finding("undelivered", message)] * bool(broken) + multicast_findings(tables)
