"""The running OpenSM, as far as the operator's own shell commands reach it."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile

from routegen.formats import lfts
from routegen.formats.files import writing
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError
from routegen.runtime.limits import NO_ROUTE

_LONGEST_COMMAND = 600  # seconds


@contextmanager
def output_of(command: str) -> Iterator[Path]:
    """A file with what a shell command printed. It is an error if the command fails."""
    with ExitStack() as stack:
        with writing("the folder for temporary files"):
            output, errors = stack.enter_context(NamedTemporaryFile()), stack.enter_context(TemporaryFile())
        try:
            code = subprocess.call(
                command, shell=True, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, timeout=_LONGEST_COMMAND
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"`{command}` did not end in {_LONGEST_COMMAND} s") from None
        if code:
            errors.seek(0)
            last = errors.read().decode(errors="replace").strip().rpartition("\n")[2][:200]
            raise InputError(f"`{command}` exited with {code}{': ' if last else ''}{last}")
        try:
            yield Path(output.name)
        except InputError as error:
            raise InputError(str(error).replace(output.name, f"the output of `{command}`")) from None


@dataclass(frozen=True)
class Manager:
    reload: str  # a command that makes OpenSM read its files again
    read_back: str | None = None  # one that prints the switches' tables
    settle: float = 30.0  # the seconds that the switches get to take new tables

    def signal(self) -> None:
        with output_of(self.reload):
            pass

    def wait_for(self, routing: Routing) -> None:
        """Until the switches hold these tables. With no way to read them back, for all of `settle`."""
        if not self.read_back:
            time.sleep(self.settle)
            return
        deadline = time.monotonic() + self.settle
        while not _holds(self.read_back, routing):
            if time.monotonic() > deadline:
                raise InputError(f"the switches do not hold the new tables after {self.settle:g} s; see OpenSM's log")
            time.sleep(min(self.settle / 30, 1))


def _holds(read_back: str, routing: Routing) -> bool:
    with output_of(read_back) as dump:
        live = lfts.read(dump, routing.fabric)
    named = routing.ports != NO_ROUTE
    named[-1] &= (len(named) - 1) % 64 > 0  # dump_fts hides a top LID that starts a block
    return bool((live == routing.ports)[named].all())
