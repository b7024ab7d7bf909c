"""Threads for kernels. Callers split work by its size alone, so results do not depend on the number of cores."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue
from types import FrameType
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Thread(threading.local):
    abandoned: threading.Event | None = None  # never set on the main thread


_thread = _Thread()


class _Abandoned(BaseException):
    """Unwinds a job whose caller was interrupted. Numba would take an `Exception` for a fault in the kernel."""


def cores() -> int:
    """The threads to use: `ROUTEGEN_THREADS`, or every core that this process may run on."""
    chosen = os.environ.get("ROUTEGEN_THREADS", "")
    if chosen.isdecimal() and int(chosen) > 0:
        return int(chosen)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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


class Background(Generic[Result]):
    """A job on one thread of its own, so that it never holds up the pool. `on_end` is called from that thread."""

    def __init__(self, job: Callable[[], Result], on_end: Callable[[], None]) -> None:
        self.outcome: Future[Result] = Future()
        self._abandoned = threading.Event()

        def work() -> None:
            _thread.abandoned = self._abandoned
            try:
                self.outcome.set_result(job())
            except _Abandoned:
                return
            except Exception as error:
                self.outcome.set_exception(error)
            on_end()

        with uninterrupted():
            threading.Thread(target=work, name="routegen-background", daemon=True).start()

    def abandon(self) -> None:
        """Have the job end at its next `spread` or `stop_if_abandoned`."""
        self._abandoned.set()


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
    """Divide parts among a few groups, for jobs that each need a large accumulator of their own."""
    count = min(most, len(parts))
    return [parts[first::count] for first in range(count)]
