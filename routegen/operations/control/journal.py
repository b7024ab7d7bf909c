"""What a controller keeps on disk: its memory, the operator's drains, and its state for `status`."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from routegen.analysis.fabric_changes import fabric_changes
from routegen.fabric import Cable, Fabric, Kind, Port
from routegen.formats.files import Source, replace_files
from routegen.operations.control import files
from routegen.operations.control.controller import Controller, Decision, Policy
from routegen.operations.control.files import DrainOrder, Drains, DrainState, Event, FlapRecord, Snapshot
from routegen.operations.control.memory import Memory, same_end_ports
from routegen.operations.control.metrics import metrics_text
from routegen.operations.control.scheduler import Scheduler
from routegen.operations.control.status import status_of
from routegen.operations.control.usable import Drain, is_drained, trunk_changes, trunks_at
from routegen.runtime.errors import InputError, RoutegenError
from routegen.runtime.threads import Background

_EVENTS_KEPT, _PARTS_KEPT = 50, 20
_REFRESH = 15.0  # seconds, after which the metrics are written again to show that we run


class Journal:
    """It makes the controller from what an earlier run left. No fault of the disk holds up the routing."""

    def __init__(self, folder: Source, mode: str, policy: Policy, wake: Callable[[], None]) -> None:
        self.folder, self._unreported = files.control_folder(folder), list[Event]()
        self.snapshot, memory = Snapshot(mode=mode), Memory(self.folder)
        earlier = Snapshot()
        try:
            memory = Memory.load(self.folder)
            earlier = files.read_stored(self.folder / files.STATUS, Snapshot)
        except InputError as error:
            self._unreported.append(Event("notice", f"{error}. Going on without it"))
        self.snapshot.events, self.snapshot.counts = earlier.events, earlier.counts
        self.controller = Controller(memory, policy, wake)
        for (a, a_port, b, b_port), drops, is_held, up_since in map(msgspec.structs.astuple, earlier.flaps):
            self.controller.flaps.drops[ends := (Port(a, a_port), Port(b, b_port))] = drops
            self.controller.flaps.held |= {ends: up_since} if is_held else {}
        self._orders: list[DrainOrder] = []
        self._storing: Background[None] | None = None
        self.reported: Fabric | None = None  # the fabric that the last event told of
        self._described: tuple[object, ...] = ()  # what `snapshot.down` was made from
        self._written, self._written_at = b"", 0.0
        self._read_drains()
        command = policy.jobs_command
        self.scheduler = Scheduler(command, policy.jobs_interval, self.folder, wake) if command else None

    def record(self, event: Event) -> None:
        """Keep an event for `status` and `new_events`."""
        self._unreported.append(event)
        if event.kind not in ("unchanged", "waiting"):
            brief = replace(event, changes={kind: parts[:_PARTS_KEPT] for kind, parts in event.changes.items()})
            self.snapshot.events = [*self.snapshot.events, brief][-_EVENTS_KEPT:]
            self.snapshot.counts[event.kind] = self.snapshot.counts.get(event.kind, 0) + 1

    def new_events(self) -> list[Event]:
        events, self._unreported = self._unreported, []
        return events

    def trouble(self, source: str, message: str | None, kind: str = "failed") -> None:
        """Note what needs attention until it is cleared with `None`. The same message again is no new event."""
        if message is None:
            self.snapshot.troubles.pop(source, None)
        elif self.snapshot.troubles.get(source) != message:
            self.snapshot.troubles[source] = message
            self.record(Event(kind, message))

    def loaded(self, decision: Decision, seconds: float) -> None:
        """Record a decision that the switches have taken, `seconds` after the first sign of its cause."""
        before, seen = self.reported, self.controller.seen
        assert seen
        changes, self.reported = _changes(before, seen) if before and before is not seen else {}, seen
        self.snapshot.safe = True
        self.trouble("routing", None)
        for note in decision.notes:
            self.record(Event("notice", note))
        if not decision.steps:
            if changes or not before:
                self.record(Event("notice", "No route had to change", changes) if changes else Event("unchanged"))
            return
        if decision.purpose != "jobs":
            self.snapshot.load_over_usual = decision.load_over_usual
        tables = self.controller.in_force
        repair = {
            "purpose": decision.purpose,
            "entries": int(np.count_nonzero(tables.fabric.lid_owner >= 0)) * len(tables.fabric.switches),
            "changed_entries": decision.changed_entries,
            "withdrawn_entries": decision.withdrawn_entries,
            "transition_safe": len(decision.steps) == 1,
            "safe_steps": len(decision.steps),
            "recomputed": decision.recomputed,
            "load_over_usual": decision.load_over_usual,
            "host_on_top": None,
            "unchecked": [],
        }
        outage = round(seconds, 3) if decision.purpose == "restore" and before else None
        self.record(Event("repaired", "", changes, repair, outage=outage))

    def tend(self, *, has_work_left: bool = False) -> None:
        """Take up new drains and jobs, let the controller follow up, and write what has changed. Call it when idle."""
        self._read_drains()
        if self.scheduler:
            self.controller.jobs.running = self.scheduler.jobs
            self.trouble("scheduler", self.scheduler.fault)
        self.controller.follow_up()
        self._store_memory()
        self._describe()
        self.snapshot.settled &= not has_work_left
        try:
            self.write_status()
        except RoutegenError as error:
            self.trouble("status", str(error))

    def close(self) -> None:
        self.controller.close()
        if self.scheduler:
            self.scheduler.close()
        if self._storing:
            self._storing.outcome.exception()
        with suppress(RoutegenError):
            if not self.controller.memory.is_stored:
                self.controller.memory.store()
            self.write_status()

    def _read_drains(self) -> None:
        try:
            self._orders = files.read_stored(self.folder / files.DRAINS, Drains).orders
            self.trouble("drains", None)
        except InputError as error:
            self.trouble("drains", str(error))
        drains = self.controller.drains = [_drain(order) for order in self._orders]
        self.controller.refused = {drain: why for drain, why in self.controller.refused.items() if drain in drains}

    def _store_memory(self) -> None:
        if self._storing and self._storing.outcome.done():
            error, self._storing = self._storing.outcome.exception(), None
            self.trouble("memory", str(error) if error else None)
        if not self._storing and not self.controller.memory.is_stored:
            self._storing = Background(self.controller.memory.store, lambda: None)

    def _describe(self) -> None:
        controller, snapshot, flaps = self.controller, self.snapshot, self.controller.flaps
        seen, whole = controller.seen, controller.memory.whole
        snapshot.settled = bool(controller.routed) and not controller.is_busy and controller.memory.is_stored
        snapshot.flaps = [
            FlapRecord((*ends[0], *ends[1]), flaps.drops.get(ends, []), ends in flaps.held, flaps.held.get(ends))
            for ends in sorted(flaps.drops.keys() | flaps.held.keys())
        ]
        held_back = sorted(flaps.held_back(time.time()))
        described = seen, whole and whole.name, controller.routed, self._orders, dict(controller.refused), held_back
        if not seen or (described, controller.is_busy) == self._described:
            return
        self._described = described, controller.is_busy
        snapshot.switches, snapshot.hosts = len(seen.switches), len(seen.hosts)
        snapshot.held = [_label(seen, cable) for cable in trunks_at(seen, [ends[0] for ends in held_back])]
        snapshot.drains = [self._drain_state(order, seen) for order in self._orders]
        snapshot.down = _down(whole.routing.fabric, seen, list(controller.drains)) if whole else {}

    def _drain_state(self, order: DrainOrder, seen: Fabric) -> DrainState:
        controller, drain = self.controller, _drain(order)
        if not trunks_at(seen, [drain.port]):
            return DrainState(order, "down")
        if drain in controller.refused:
            return DrainState(order, "refused", f"{controller.refused[drain]}. Pass --force to allow that")
        if controller.routed and is_drained(controller.routed, drain):
            return DrainState(order, "drained")
        if controller.routed and not controller.is_busy:
            return DrainState(order, "refused", "the fabric would be in pieces without it")
        return DrainState(order, "draining")

    def write_status(self) -> None:
        data = msgspec.json.encode(self.snapshot)
        if data != self._written or time.monotonic() > self._written_at + _REFRESH:
            files.write_stored(self.folder / files.STATUS, self.snapshot)
            replace_files({Path(self.folder, files.METRICS): [metrics_text(status_of(self.snapshot, running=True))]})
            self._written, self._written_at = data, time.monotonic()
            self.trouble("status", None)


def _drain(order: DrainOrder) -> Drain:
    return Drain(Port(order.node, order.port), order.force)


def _label(fabric: Fabric, cable: Cable) -> str:
    return f"{fabric.port_label(cable.a)} - {fabric.port_label(cable.b)}"


def _changes(old: Fabric, new: Fabric) -> dict[str, list[str]]:
    """As `fabric_changes`, but quick where only cables between switches differ."""
    if old.endpoints is not new.endpoints:
        return fabric_changes(old, new)
    lost, gained = trunk_changes(old, new)
    changes = {"cables_lost": [_label(old, each) for each in lost], "cables_added": [_label(new, c) for c in gained]}
    return {kind: parts for kind, parts in changes.items() if parts}


def _down(whole: Fabric, seen: Fabric, drains: list[Drain]) -> dict[str, list[str]]:
    """A part that is drained is not down, and neither is a cable that went with its switch or was plugged elsewhere."""
    drained = {drain.port.node for drain in drains if not drain.port.number}
    gone = [] if same_end_ports(whole, seen) else sorted(whole.addresses.keys() - seen.addresses.keys())
    lost = [cable for cable in trunk_changes(whole, seen)[0] if not any(drain.covers(cable) for drain in drains)]
    return {
        "switches": [whole.label(port.node) for port in gone if not port.number and port.node not in drained],
        "cables": [
            _label(whole, cable)
            for cable in lost
            if all(port.node in seen.switch_index for port in cable[:2]) and not trunks_at(seen, cable[:2])
        ],
        "hosts": [whole.port_label(port) for port in gone if whole.nodes[port.node].kind is not Kind.SWITCH],
    }
