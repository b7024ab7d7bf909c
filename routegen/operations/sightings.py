"""The fabric as it was last seen: by OpenSM's sweep, or by a poll beside the loop."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from routegen.analysis.fabric_changes import matching
from routegen.fabric import Fabric
from routegen.fabric.lids import moved_ports
from routegen.operations.control.memory import cabling_of
from routegen.operations.control.usable import without_unaddressed
from routegen.operations.sweeps import Sweeps, completed, with_known_links
from routegen.routing.model import Routing
from routegen.runtime.errors import RoutegenError, RoutingError
from routegen.runtime.threads import Background
from routegen.workflows.repair import repaired_fabric

_BUSY_INTERVAL = 1.0  # the fewest seconds between polls during a repair


class Sighting(NamedTuple):
    is_poll: bool
    failure: str = ""  # of the poll
    refusal: str | None = None  # why the fabric cannot be routed, "" if it can, and None if nothing was learnt


class Sightings:
    def __init__(self, sweeps: Sweeps, poll: Callable[[], Fabric], interval: float, *, may_be_stale: bool) -> None:
        """A `poll` that `may_be_stale` overrules OpenSM's list only when it has something new to say."""
        self.sweeps, self._poll, self._interval, self._may_be_stale = sweeps, poll, interval, may_be_stale
        self.changed_at = 0.0  # seconds since 1970
        self.start_afresh()

    def start_afresh(self) -> None:
        self.seen: Fabric | None = None  # a new object only if it has changed
        self._polling: Background[Fabric] | None = None
        self._polled: Fabric | None = None
        self._poll_ended: float | None = None
        self._is_from_list = self._overtaken = False
        self._overruled_at: float | None = None  # when a poll last showed what the list did not

    @property
    def is_polling(self) -> bool:
        return self._polling is not None

    def next_sighting(self, installed: Routing, whole: Fabric | None, may_poll: bool, is_idle: bool) -> Sighting | None:
        """Take in a new list or a finished poll, and start a poll if one is due."""
        known = list(filter(None, (self.seen, installed.fabric, whole)))
        if listed := self.sweeps.changed_fabric(installed.fabric):
            before = self.seen
            refusal = self._take(lambda: completed(listed, known), installed, self.sweeps.last_end)
            if self.seen is not before:
                self._is_from_list, self._overtaken = True, True
            self._overruled_at = None
            return Sighting(False, refusal=refusal)
        # A list like the last may be out of date, or may mean that what a poll has found since is over.
        if self.sweeps.has_unread_news() or (self._overruled_at and self.sweeps.since(self._overruled_at)):
            self._poll_ended = self._overruled_at = None
        if self._polling and self._polling.outcome.done():
            return self._conclude(self._polling, installed)
        if may_poll and not self._polling and self._is_poll_due(is_idle):
            self._polling, self._overtaken = Background(self._intact_poll, lambda: None), False
        return None

    def _is_poll_due(self, is_idle: bool) -> bool:
        """During a repair, a poll would compete with OpenSM's sweeps, which tell as much."""
        if not self._poll_ended:
            return True
        if is_idle or not self.seen:
            return time.monotonic() >= self._poll_ended + self._interval
        pause = max(self._interval, _BUSY_INTERVAL)
        return time.monotonic() >= self._poll_ended + pause and not self.sweeps.since(time.time() - pause)

    def _intact_poll(self) -> Fabric:
        fabric = self._poll()
        fabric.require_routable()
        return fabric

    def _conclude(self, polling: Background[Fabric], installed: Routing) -> Sighting:
        self._polling, self._poll_ended = None, time.monotonic()
        try:
            fabric = polling.outcome.result()
        except RoutegenError as error:
            return Sighting(True, str(error))
        earlier, self._polled = self._polled, fabric
        is_old = self._may_be_stale and self._is_from_list and earlier and is_same_fabric(earlier, fabric)
        if self._overtaken or is_old:
            return Sighting(True)
        before, self._is_from_list = self.seen, False
        refusal = self._take(lambda: fabric, installed, time.time())
        if before and self.seen is not before:
            self._overruled_at = self.changed_at
        return Sighting(True, refusal=refusal)

    def _take(self, found: Callable[[], Fabric], installed: Routing, moment: float) -> str:
        """Returns why the fabric is refused, if it is."""
        try:
            fabric = with_known_links(_routable(found(), installed), self.seen or installed.fabric)
        except RoutegenError as error:
            return str(error)
        if not (self.seen and is_same_fabric(self.seen, fabric)):
            self.seen, self.changed_at = fabric, moment
        return ""


def is_same_fabric(one: Fabric, other: Fabric) -> bool:
    """In all that tables depend on."""
    return one.addresses == other.addresses and cabling_of(one) == cabling_of(other)


def _routable(found: Fabric, installed: Routing) -> Fabric:
    """With the LIDs that the tables must have, and without the end ports to which OpenSM has yet to give one."""
    old, fabric = installed.fabric, repaired_fabric(installed, found)
    if 2 * (matching(fabric, old)[: len(old.switches)] >= 0).sum() < len(old.switches):
        raise RoutingError("most switches are out of sight. If they are gone, use `repair`")
    known = set(old.addresses.values())
    waiting = {
        port: address._replace(lid=0)
        for port in moved_ports(fabric)
        if port.number and (address := fabric.addresses[port]) not in known
    }
    return without_unaddressed(replace(fabric, addresses={**fabric.addresses, **waiting})) if waiting else fabric
