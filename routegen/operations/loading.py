"""Having OpenSM load the files of one step, and learning that it has. Nothing here waits."""

import time
from collections.abc import Callable

from routegen.operations.subnet_manager import LEAST_TRIES, Manager
from routegen.operations.sweeps import Sweeps
from routegen.runtime.errors import RoutegenError
from routegen.runtime.threads import Background

_SWEEP = 2.0  # seconds that a sweep is given where none is seen to end
_SLOW_READ = 1.0  # seconds, after which a second sweep may be the quicker witness
_RETRY = 5.0  # seconds between tries once the step is overdue


class Loading:
    """A step counts as loaded when the switches are read back and hold it, or when OpenSM has swept twice.

    One sweep proves nothing, as it may have read the files before they were replaced.
    """

    def __init__(self, manager: Manager, sweeps: Sweeps, wrong_tables: Callable[[], str], *, cuts_tree: bool) -> None:
        """`wrong_tables` reads the switches back. That shows no multicast, so not that the step `cuts_tree`."""
        self._manager, self._sweeps, self._wrong_tables, self._cuts_tree = manager, sweeps, wrong_tables, cuts_tree
        self.is_urgent = False  # ask for the second sweep at once
        self._written, self._signalled = time.time(), 0.0
        self._next_signal, self._signal_fault = 0.0, ""
        self._has_asked_again = False
        self._reading: Background[str] | None = None
        self._next_read, self._read_after_sweeps, self._tries = 0.0, 0, 0
        self._difference: str | None = None  # as of the last read-back that worked
        self._read_fault = ""

    @property
    def is_done(self) -> bool:
        if self._difference or (self._sweeps.is_running is False and self._difference is None):
            return False
        if self._sweeps.since(self._written) > 1:
            return True
        if self._difference is None:
            return self.is_overdue
        return not self._cuts_tree or self._has_had_time()

    @property
    def may_be_replaced(self) -> bool:
        """Whether a repair may start from this step. If OpenSM skipped it, no proof would cover the next."""
        if self.is_done or self._sweeps.since(self._written) > 1:
            return True
        return self._sweeps.is_running is not False and self._has_had_time()

    @property
    def is_overdue(self) -> bool:
        read_back = self._manager.read_back
        has_tried = not read_back.command or self._tries >= LEAST_TRIES
        return bool(self._signalled) and has_tried and time.time() >= self._signalled + read_back.settle

    @property
    def fault(self) -> str:
        if self._signal_fault or not self.is_overdue or not (cause := self._difference or self._read_fault):
            return self._signal_fault
        after = f"after {self._manager.read_back.settle:g} s: {cause}"
        if self._difference:
            return f"the switches do not hold the new tables {after}. See OpenSM's log"
        return f"the switches could not be read back {after}"

    def tend(self) -> None:
        now, sweeps, command = time.time(), self._sweeps.since(self._written), self._manager.read_back.command
        if self._reading and self._reading.outcome.done():
            self._conclude(self._reading)
        if self.is_done:
            return
        if sweeps == 1 and not self._has_asked_again:
            is_unread = not command or self._tries or now > self._sweeps.last_end + _SLOW_READ
            if self.is_urgent or self._cuts_tree or is_unread:
                self._has_asked_again, self._next_signal = True, now
        if now >= self._next_signal:
            self._signal()
        is_due = sweeps > self._read_after_sweeps or now >= self._next_read
        if command and self._signalled and is_due and not self._reading and self._difference != "":
            self._reading, self._read_after_sweeps = Background(self._wrong_tables, lambda: None), sweeps

    def _has_had_time(self) -> bool:
        settle = self._manager.read_back.settle
        return time.time() >= self._written + (settle if self._sweeps.are_in_sight else min(settle, _SWEEP))

    def _signal(self) -> None:
        try:
            self._manager.signal()
        except RoutegenError as error:
            self._signal_fault, self._next_signal = str(error), time.time() + _SLOW_READ
            return
        self._signal_fault, self._next_signal = "", time.time() + max(self._manager.read_back.settle, _RETRY)
        if not self._signalled:
            self._signalled = time.time()
            # A read-back before the sweep has ended would only slow that down.
            self._next_read = self._signalled + min(self._manager.read_back.settle, _RETRY) * self._sweeps.are_in_sight

    def _conclude(self, reading: Background[str]) -> None:
        error, self._reading = reading.outcome.exception(), None
        self._tries, self._read_fault = self._tries + 1, str(error or "")
        self._difference = self._difference if error else reading.outcome.result()
        if error and self._read_after_sweeps > 1:
            self._difference = None  # it was found before the sweep that counts
        self._next_read = time.time() + (_RETRY if self.is_overdue else min(self._manager.read_back.settle / 30, 1))
