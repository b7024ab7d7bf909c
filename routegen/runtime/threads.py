"""Threads for kernels. Callers split work by its size alone, so results do not depend on the number of cores."""

import os
import resource
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue
from types import FrameType
from typing import TypeVar

from routegen.runtime.limits import MIN_ADDRESS_SPACE

Item = TypeVar("Item")
Result = TypeVar("Result")

_ROOM_PER_THREAD = 512 << 20  # a thread reserves 72 MiB of address space for its stack and heap; the rest is for data


class _Thread(threading.local):
    abandoned: threading.Event | None = None  # set on pool threads only


_thread = _Thread()


class _Abandoned(BaseException):
    """Unwinds a job whose caller was interrupted. Numba would take an `Exception` for a fault in the kernel."""


def address_space() -> int | None:
    """The bytes that `ulimit -v` allows."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def cores() -> int:
    """The threads to use: `ROUTEGEN_THREADS`, or every core that this process may run on and has the room for."""
    chosen = os.environ.get("ROUTEGEN_THREADS", "")
    if chosen.isdecimal() and int(chosen) > 0:
        return int(chosen)
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(count, 1 + max(room - MIN_ADDRESS_SPACE, 0) // _ROOM_PER_THREAD) if (room := address_space()) else count


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(threads, "routegen")


@contextmanager
def uninterrupted() -> Iterator[Callable[[], None]]:
    """Put off Ctrl-C until the block ends, or calls what this gives."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield stop_if_abandoned
        return
    caught: list[FrameType | None] = []

    def deliver() -> None:
        if caught:
            handler(signal.SIGINT, caught.pop())

    try:
        signal.signal(signal.SIGINT, lambda _, frame: caught.append(frame))
        yield deliver
    finally:
        signal.signal(signal.SIGINT, handler)
        deliver()


def begin(job: Callable[[Item], Result], items: Sequence[Item], threads: int = 1) -> Callable[[], list[Result]]:
    """Start the jobs beside this thread. Call what this returns, once, to wait for their results.

    Ctrl-C inside the code of `threading` leaves its locks held, and the pool hung. `SimpleQueue` alone is safe.
    """
    finished: SimpleQueue[Future[Result]] = SimpleQueue()
    with uninterrupted():
        futures = [_pool(threads, os.getpid()).submit(job, item) for item in items]
        for future in futures:
            future.add_done_callback(finished.put)

    def results() -> list[Result]:
        for _ in futures:
            finished.get()
        with uninterrupted():
            return [future.result() for future in futures]

    return results


def stop_if_abandoned() -> None:
    """Long jobs call this now and then, as Ctrl-C reaches only the main thread."""
    if _thread.abandoned and _thread.abandoned.is_set():
        raise _Abandoned


def spread(job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[job(item) for item in items]` on all cores. Inside a job it runs on that job's thread."""
    stop_if_abandoned()
    threads = cores()
    if _thread.abandoned or min(threads, len(items)) < 2:
        return [job(item) for item in items]

    abandoned = threading.Event()

    def work(item: Item) -> Result:
        _thread.abandoned = abandoned
        stop_if_abandoned()
        return job(item)

    try:
        return begin(work, items, threads)()
    finally:
        abandoned.set()


def slices(count: int, work_each: float, work_per_slice: float = 2e7) -> list[slice]:
    """Cut `range(count)` so that each part is about `work_per_slice` steps: short enough for Ctrl-C to answer."""
    step = max(1, int(work_per_slice / max(work_each, 1)))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def shards(parts: Sequence[Item], most: int = 8) -> list[Sequence[Item]]:
    """Deal parts into a few hands, for jobs that each need a large accumulator of their own."""
    count = min(most, len(parts))
    return [parts[first::count] for first in range(count)]
