"""Checking now and then that the fabric is as the controller believes."""

import time
from dataclasses import replace

import numpy as np

from routegen.fabric import Fabric
from routegen.operations.control.journal import Journal
from routegen.operations.control.usable import trunk_changes
from routegen.operations.subnet_manager import ReadBack, discovered
from routegen.routing.model import Routing
from routegen.runtime.threads import Background

_RETRY = 15.0  # seconds until a failed audit is made again
_PAUSE = 10  # times as long as the last audit took, at least, so that a large fabric is not read all the time


class Audit:
    """The commands run beside the controller, so that neither their time nor their failure holds up a repair."""

    def __init__(self, journal: Journal, discover: str | None, read_back: str | None, interval: float) -> None:
        self._journal, self._discover, self._read_back, self._interval = journal, discover, read_back, interval
        self._due, self._began, self._failures = time.monotonic() + interval, 0.0, 0
        self._running: Background[str] | None = None
        self._is_stale = False

    def fabric_changed(self) -> None:
        """An audit that a change overtakes says nothing."""
        self._is_stale = True

    def found_difference(self) -> bool:
        """Start an audit if one is due. Says whether one has just found that OpenSM should look again."""
        controller = self._journal.controller
        if self._running and self._running.outcome.done():
            outcome, self._running = self._running.outcome, None
            if not self._is_stale:
                return self._conclude(str(outcome.exception() or outcome.result()))
            self._due = time.monotonic() + min(self._interval, _RETRY)
        is_wanted = (self._discover or self._read_back) and self._interval and time.monotonic() >= self._due
        if is_wanted and not self._running and controller.proof and controller.seen and self._journal.snapshot.safe:
            seen, tables = controller.seen, replace(controller.in_force, ports=controller.in_force.ports.copy())
            self._running, self._is_stale = Background(lambda: self._difference(seen, tables), lambda: None), False
            self._began = time.monotonic()
        return False

    def _conclude(self, fault: str) -> bool:
        """One failure may be a sweep in passing, so only a second in a row needs attention."""
        self._failures = self._failures + 1 if fault else 0
        pause = max(self._interval, _PAUSE * (time.monotonic() - self._began))
        self._due = time.monotonic() + (min(pause, _RETRY) if self._failures == 1 else pause)
        if not fault:
            self._journal.snapshot.last_audit = time.time()
        if self._failures != 1:
            self._journal.trouble("audit", f"The audit of the switches failed: {fault}" if fault else None)
        return self._failures == 1

    def _difference(self, seen: Fabric, tables: Routing) -> str:
        if self._discover:
            ours, theirs = ({cable[:2] for cable in each} for each in trunk_changes(seen, discovered(self._discover)))
            if ours != theirs:
                return f"{len(ours ^ theirs)} cables between switches are not as OpenSM sees them"
        if not self._read_back:
            return ""
        return ReadBack(self._read_back, 0).difference(
            tables, ~np.isin(tables.fabric.endpoints.guid, seen.endpoints.guid)
        )
