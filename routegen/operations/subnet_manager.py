"""The running OpenSM, as far as shell commands reach it."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile

from routegen.fabric import Fabric
from routegen.formats import lfts
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import writing
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools
from routegen.runtime.errors import InputError
from routegen.runtime.limits import NO_ROUTE

_LONGEST_COMMAND = 600  # seconds
LEAST_TRIES = 3  # on a large fabric, one read-back can outlast the whole wait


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


def discovered(command: str) -> Fabric:
    """The fabric that a command such as `ibnetdiscover` prints."""
    with output_of(command) as dump:
        return replace(read_fabric(dump), source="")


def master_guid() -> int | None:
    """The port of the master subnet manager, if one answers."""
    with suppress(InputError), output_of("sminfo") as answer:
        if found := re.search(r"sm guid (0x[0-9a-f]+).*SMINFO_MASTER", answer.read_text(errors="replace")):
            return int(found[1], 16)
    return None


@dataclass(frozen=True)
class ReadBack:
    """How to learn that the switches have taken new LFTs."""

    command: str | None  # prints the switches' tables; with none, the wait is blind
    settle: float  # the seconds that the switches get

    @classmethod
    def chosen(cls, command: str | None, settle: float | None, usual: float = 30.0) -> "ReadBack":
        """From the user's options. A time without a command asks for a blind wait."""
        return cls(command or "dump_fts -n", usual) if settle is None else cls(command, settle)

    def difference(self, routing: Routing, may_be_off: Bools | None = None) -> str:
        """Why the switches are not known to hold these tables now, or nothing if they do."""
        try:
            return self.wrong_tables(routing, may_be_off)
        except InputError as error:
            return str(error)

    def wrong_tables(self, routing: Routing, may_be_off: Bools | None = None, *, exact: bool = False) -> str:
        """Says how many switches hold other tables, if any do. Raises `InputError` if they cannot be read.

        OpenSM loads no route to a port that is off, so the endpoints in `may_be_off` may have none at all. If `exact`,
        a switch must also lack each entry that these tables lack.
        """
        if not self.command:
            raise InputError("they were not read back")
        with output_of(self.command) as dump:
            found = lfts.read_all([dump], routing.fabric, str(dump))
        live, named = found.ports[: len(routing.ports)], routing.ports != NO_ROUTE
        named[routing.fabric.lid_owner >= 0] |= exact
        named[found.hidden_lid] = False
        if may_be_off is not None:
            named[may_be_off[routing.fabric.lid_owner] & (live == NO_ROUTE).all(axis=1)] = False
        wrong = int(((live != routing.ports) & named).any(axis=0).sum())
        return f"the tables of {wrong} of {len(routing.fabric.switches)} differ" if wrong else ""

    def wait_for(
        self, routing: Routing, may_be_off: Bools | None = None, unless: Callable[[], object] = lambda: False
    ) -> bool:
        """Wait until the switches hold these tables, or `unless()` holds. Returns whether they were seen to.

        A read-back that fails counts as "not yet", since switches miss queries during a sweep.
        """
        if not self.command:
            time.sleep(self.settle)
            return False
        for _ in self._tries():
            if not (difference := self.difference(routing, may_be_off)):
                return True
            if unless():
                return False
        cause = f"the switches do not hold the new tables after {self.settle:g} s: {difference}"
        raise InputError(f"{cause}. See OpenSM's log")

    def wait_for_master(self) -> None:
        if not any(master_guid() for _ in self._tries()):
            raise InputError(f"no OpenSM is master after {self.settle:g} s. See its log")

    def _tries(self) -> Iterator[int]:
        deadline, tries = time.monotonic() + self.settle, 0
        while tries < LEAST_TRIES or time.monotonic() < deadline:
            time.sleep(min(self.settle / 30, 1) if tries else 0)
            yield (tries := tries + 1)


@dataclass(frozen=True)
class Manager:
    """An OpenSM that runs a bundle."""

    reload: str  # a command that makes it read its files again
    read_back: ReadBack

    def signal(self) -> None:
        with output_of(self.reload):
            pass
