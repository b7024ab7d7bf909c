"""Asking the scheduler which jobs run, beside the controller, which neither its time nor its failure holds up."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from routegen.formats.squeue import parse_queue
from routegen.routing.jobs import Job
from routegen.runtime.errors import InputError

WAKE_FILE = "jobs-changed"  # a file in the controller's folder. Touching it has the scheduler asked at once
TIME_OUT = 10.0  # seconds that the command may take
MAX_OUTPUT = 64 << 20  # bytes
_TICK = 0.05  # seconds between checks of that file


class Scheduler:
    """`jobs` is the last good answer, and `fault` says what was wrong with the latest one, if anything."""

    def __init__(self, command: str, interval: float, folder: Path, wake: Callable[[], None]) -> None:
        """It asks each `interval` seconds from now on, and calls `wake` when either attribute has changed."""
        self.jobs: list[Job] = []
        self.fault: str | None = None
        self._command, self._interval, self._bell, self._wake = command, interval, folder / WAKE_FILE, wake
        self.has_answered = threading.Event()
        self._closed, self._process = threading.Event(), 0
        with suppress(OSError):
            self._bell.touch()  # so that a site can hand it to the prolog's user
        threading.Thread(target=self._follow, name="routegen-scheduler", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._end_command()

    def _follow(self) -> None:
        while not self._closed.is_set():
            rung, before = self._last_ring(), (self.jobs, self.fault)
            try:
                self.jobs, self.fault = parse_queue(self._output(), "its output"), None
            except (InputError, OSError) as error:
                self.fault = f"`{self._command}` gave no jobs, so their routes stay as they are: {error}"
            self.has_answered.set()
            if (self.jobs, self.fault) != before:
                self._wake()
            due = time.monotonic() + self._interval
            while not self._closed.wait(_TICK) and time.monotonic() < due and self._last_ring() == rung:
                pass

    def _last_ring(self) -> int | None:
        with suppress(OSError):
            return self._bell.stat().st_mtime_ns
        return None

    def _output(self) -> str:
        with TemporaryFile() as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": errors}
            with subprocess.Popen(self._command, shell=True, start_new_session=True, **streams) as process:  # type: ignore[call-overload]
                self._process, began = process.pid, time.monotonic()
                timer = threading.Timer(TIME_OUT, self._end_command)
                timer.daemon = True
                timer.start()
                output: bytes = process.stdout.read(MAX_OUTPUT + 1)
                if len(output) > MAX_OUTPUT:
                    self._end_command()
                process.wait()
                timer.cancel()
                self._process = 0
            if len(output) > MAX_OUTPUT:
                raise InputError(f"it printed more than {MAX_OUTPUT >> 20} MiB")
            if time.monotonic() - began >= TIME_OUT:
                raise InputError(f"it did not end in {TIME_OUT:g} s")
            if process.returncode:
                errors.seek(0)
                last = errors.read(1 << 16).decode(errors="replace").strip().rpartition("\n")[2][:200]
                raise InputError(f"it exited with {process.returncode}{': ' if last else ''}{last}")
        return output.decode(errors="replace")

    def _end_command(self) -> None:
        """With all that it has started, which could keep its output open."""
        if group := self._process:
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)
