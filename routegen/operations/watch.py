"""Polling the fabric, and repairing the installed bundle when it has changed."""

import fcntl
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from routegen.analysis.fabric_changes import fabric_changes, matching, moved_to
from routegen.bundle import layout
from routegen.bundle.read import reading
from routegen.bundle.write import Destination, publish
from routegen.fabric import Fabric
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source, writing
from routegen.operations.flaps import Flaps
from routegen.operations.host import reload_command
from routegen.operations.subnet_manager import Manager, ReadBack, discovered
from routegen.rerouting.addresses import newly_assigned, with_absent
from routegen.runtime.errors import InputError, RoutegenError, RoutingError
from routegen.workflows.repair import repair, repaired_fabric

_LOCK = ".watched"
_UNLOADED = ".unloaded"  # stands from before a swap until the switches have it, so that a killed run is made good


@dataclass(frozen=True)
class Event:
    """What came of one poll."""

    kind: str  # "unchanged", "waiting", "repaired", "refused" or "failed"
    reason: str = ""  # of the last two
    changes: dict[str, list[str]] = field(default_factory=dict)
    repair: dict[str, Any] | None = None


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
) -> Iterator[Event]:
    """Poll the fabric without end, and repair the bundle that OpenSM runs whenever the fabric has changed.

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
        Seconds that a cable must be back before it is used.
    prune : bool
        Drop the routes and LIDs of absent hosts.
    rebalance : bool, optional
        As for `repair`.
    safe_only : bool
        Make no repair whose transition is unsafe.

    Yields
    ------
    Event
        One for each poll.

    Raises
    ------
    InputError
        If the bundle cannot be read, is not where OpenSM reads it, or is watched already.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("fattree2:4x2"), "updown")
    >>> report = routegen.write_bundle(routing, "watched.routes")
    >>> routegen.write_fabric(routing.fabric, "now.ibnetdiscover")
    >>> next(routegen.watch("watched.routes", "true", file="now.ibnetdiscover")).kind
    'unchanged'
    """
    if (discover is None) == (file is None) or str(file) == "-":
        raise InputError("give either a command with --discover, or a file that can be read again with --file")
    manager = Manager(reload or reload_command(), ReadBack.chosen(read_back, settle))
    watcher = _Watcher(Path(bundle), manager, Flaps(hold), prune, rebalance, safe_only)
    with writing(bundle):
        lock = (Path(bundle) / _LOCK).open("a")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("another `routegen watch` has this bundle", str(bundle)) from None
        while True:
            try:
                event = watcher.poll(discovered(str(discover)) if file is None else read_fabric(file))
            except RoutegenError as error:
                watcher.last = event = Event("failed", str(error))
            yield event
            time.sleep(interval)


@dataclass
class _Watcher:
    folder: Path
    manager: Manager
    flaps: Flaps
    prune: bool
    rebalance: bool | None
    safe_only: bool

    def __post_init__(self) -> None:
        self.last = Event("unchanged")
        self._read()

    def _read(self) -> None:
        with reading(self.folder) as (self.routing, report):
            self.to, self.version = Destination.like(self.folder, report, self.folder), self._version()
        if self.routing.study_only:
            raise InputError("this bundle is for study only", str(self.folder))
        if self.to.installed.resolve() != self.folder.resolve():
            raise InputError(f"OpenSM reads this bundle from {self.to.installed}, so watch that", str(self.folder))

    def _version(self) -> Path:
        return (self.folder / layout.REPORT).resolve()

    def poll(self, seen: Fabric) -> Event:
        seen.require_routable()
        if self._version() != self.version:
            self._read()
        if (self.folder / _UNLOADED).exists():
            self._load(seen)
        self.last = self._judge(seen)
        return self.last

    def _judge(self, seen: Fabric) -> Event:
        old = self.routing.fabric
        try:
            fabric = repaired_fabric(self.routing, seen)
        except RoutegenError as error:
            return Event("refused", str(error))
        fabric = self.flaps.steady_part(fabric, old, time.monotonic())
        if not self.prune:
            fabric = with_absent(fabric, old, range(len(old.endpoints.ports)))
        if not (changes := fabric_changes(old, fabric)):
            return Event("unchanged")
        if changes != self.last.changes:
            return Event("waiting", changes=changes)
        if unaddressed := newly_assigned(fabric, old):
            return Event("refused", f"OpenSM would need a restart to give a LID to {unaddressed[0]}", changes)
        if 2 * (matching(fabric, old)[: len(old.switches)] >= 0).sum() < len(old.switches):
            return Event("refused", "most switches are out of sight. If they are gone, use `repair`", changes)
        try:
            done = repair(self.routing, fabric, rebalance=self.rebalance)
        except RoutingError as error:
            return Event("refused", str(error), changes)
        if self.safe_only and not (done.transition_safe or done.steps):
            return Event(
                "refused", "no repair with a safe transition was found. Drain the jobs and use `repair`", changes
            )
        for routing in (*done.steps, done.routing):
            if self._version() != self.version:
                return Event("waiting", changes=changes)  # someone put another bundle there meanwhile
            with writing(self.folder):
                (self.folder / _UNLOADED).touch()
            publish(routing, self.to, None, done.seconds, **done.as_json() if routing is done.routing else {})
            self.routing, self.version = routing, self._version()
            self._load(seen)
        return Event("repaired", changes=changes, repair=done.as_json())

    def _load(self, seen: Fabric) -> None:
        self.manager.signal()
        self.manager.read_back.wait_for(moved_to(self.routing, seen))
        with writing(self.folder):
            (self.folder / _UNLOADED).unlink()
