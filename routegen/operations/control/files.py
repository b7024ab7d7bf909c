"""The files by which a running controller and the commands for the people on call reach each other."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from routegen.formats.files import Source, replace_files, writing
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_TEXT_BYTES

Stored = TypeVar("Stored")

FORMAT_VERSION = 1
STATUS, DRAINS, METRICS = "status.json", "drains.json", "metrics.prom"
_LOCK = ".watched"


@dataclass(frozen=True)
class Event:
    """Something that the controller saw or did."""

    kind: str  # "unchanged", "waiting", "repaired", "refused", "failed" or "notice"
    reason: str = ""  # of the last three
    changes: dict[str, list[str]] = field(default_factory=dict)
    repair: dict[str, Any] | None = None
    time: float = field(default_factory=time.time, compare=False)  # seconds since 1970
    outage: float | None = None  # seconds from the first sign of a fault until the switches had new routes


class DrainOrder(msgspec.Struct, frozen=True):
    """A part that the operator wants emptied: a cable by one of its ends, or a switch by its port 0."""

    label: str
    node: int
    port: int
    force: bool = False


class Drains(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    orders: list[DrainOrder] = []


class DrainState(msgspec.Struct):
    order: DrainOrder
    state: str  # "draining", "drained", "down" or "refused"
    reason: str = ""


class FlapRecord(msgspec.Struct):
    ends: tuple[int, int, int, int]  # each end's node GUID and port
    drops: list[float]
    is_held: bool
    up_since: float | None


class Snapshot(msgspec.Struct):
    """The controller's state, as of its last change."""

    format_version: int = FORMAT_VERSION
    mode: str = ""  # "serve" or "watch"
    safe: bool | None = None  # unknown before the first tables, and while OpenSM routes without us
    settled: bool = False  # no better tables are on their way
    opensm: bool | None = None  # whether it runs, if that is known
    troubles: dict[str, str] = {}  # by what found them
    switches: int = 0
    hosts: int = 0
    down: dict[str, list[str]] = {}  # "switches", "cables" and "hosts"
    held: list[str] = []
    drains: list[DrainState] = []
    flaps: list[FlapRecord] = []
    load_over_usual: float | None = None
    last_audit: float | None = None
    counts: dict[str, int] = {}  # of all events, by kind
    events: list[Event] = []  # the last ones


def control_folder(folder: Source) -> Path:
    return Path(folder, "control")


def read_stored(path: Path, kind: type[Stored]) -> Stored:
    """An empty one if the file does not exist."""
    try:
        with path.open("rb") as stream:  # not as an input, which could not be written again
            stored = msgspec.json.decode(stream.read(MAX_TEXT_BYTES), type=kind)
    except FileNotFoundError:
        return kind()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", str(path)) from None
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"this file is damaged: {error}", str(path)) from None
    if (version := stored.format_version) > FORMAT_VERSION:  # type: ignore[attr-defined]
        raise InputError(f"its format is version {version}, which needs a newer routegen", str(path))
    return stored


def write_stored(path: Path, stored: msgspec.Struct) -> None:
    replace_files({path: [msgspec.json.format(msgspec.json.encode(stored)), b"\n"]})


@contextmanager
def controlling(folder: Source) -> Iterator[None]:
    """Be the folder's only controller until the block ends."""
    with ExitStack() as stack:
        with writing(folder):
            control_folder(folder).mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(Path(folder, _LOCK).open("a"))
            alive = os.open(control_folder(folder), os.O_RDONLY)
            stack.callback(os.close, alive)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("another `routegen watch` or `routegen serve` has this folder", str(folder)) from None
        fcntl.flock(alive, fcntl.LOCK_EX)  # a second lock, so that a test by `is_running` never turns a start away
        yield


def is_running(folder: Source) -> bool:
    descriptor = os.open(control_folder(folder), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
