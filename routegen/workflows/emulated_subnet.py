"""The installed OpenSM on a fabric that ibsim emulates. Everything stays on local sockets."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar
from uuid import uuid4

from routegen.fabric import Fabric, Kind
from routegen.formats import guid2lid
from routegen.formats.fabrics import write_fabric
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID
from routegen.runtime.threads import stop_if_abandoned

Result = TypeVar("Result")

SEARCH_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin"
_FAILED = "No routing engine able"


def not_installed(programs: Iterable[str]) -> list[str]:
    return [name for name in programs if not shutil.which(name, path=SEARCH_PATH)]


def wait_for(condition: Callable[[], Result], what: str, seconds: float = 120) -> Result:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        stop_if_abandoned()
        time.sleep(0.02)
    return result


class EmulatedSubnet(ExitStack):
    """An emulated fabric, for a `with` block. `folder` stands in for /etc/opensm, /var/cache/opensm and /var/log."""

    def __init__(self, fabric: Fabric, folder: Path, attach: int | None = None, topology: Path | None = None) -> None:
        """Programs run at the node with GUID `attach`, or else at the first switch. `topology` is the fabric's dump."""
        super().__init__()
        self.fabric, self.folder, self.topology = fabric, folder, topology
        self.conf, self.log = folder / "opensm.conf", folder / "opensm.log"
        self.socket = f"routegen{uuid4().hex[:10]}"
        # Debian's ibsim-run loses its library if LD_PRELOAD is set, and the program would then see the real adapters.
        inherited = ("LD_PRELOAD", "SIM_", "IBSIM_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(inherited)}
        self.env |= {"PATH": SEARCH_PATH, "IBSIM_SOCKNAME": self.socket}
        self.env |= {"OSM_CACHE_DIR": str(folder), "OSM_TMP_DIR": str(folder)}
        if attach:
            self.env["SIM_HOST"] = self.node_id(attach)

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        dump, log = self.topology or self.folder / "emulated.ibnetdiscover", self.folder / "ibsim.log"
        if not self.topology:
            write_fabric(self.fabric, dump)
        nodes = self.fabric.nodes.values()
        room = {"-N": len(nodes), "-S": len(self.fabric.switches), "-P": sum(node.ports + 1 for node in nodes)}
        sizes = [word for flag, count in room.items() for word in (flag, count + 16)]
        with ExitStack() as starting:
            command = ["ibsim", "-s", "-L", MAX_LID + 1, *sizes, dump]
            emulator = self.emulator = starting.enter_context(
                self.running(command, log, stdin=subprocess.PIPE, bufsize=0)
            )
            wait_for(lambda: emulator.poll() is not None or self.socket in Path("/proc/net/unix").read_text(), "ibsim")
            if emulator.poll() is not None:
                raise InputError(f"ibsim cannot emulate this fabric: {last_line(log)}", self.fabric.source)
            self.push(starting.pop_all())
        return self

    def node_id(self, guid: int) -> str:
        """What ibsim calls a node."""
        return f"{'S' if self.fabric.nodes[guid].kind is Kind.SWITCH else 'H'}-{guid:016x}"

    @contextmanager
    def running(self, command: Sequence[object], log: Path, **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
        """A program that ends with the block, or with this process if that is killed."""
        words = ["setpriv", "--pdeathsig", "KILL", *map(str, command)]
        with (
            log.open("a") as output,
            subprocess.Popen(words, stdout=output, stderr=output, env=self.env, process_group=0, **options) as process,
        ):
            try:
                yield process
            finally:
                process.kill()

    def start_opensm(self, *options: object, seconds: float = 120) -> bool:
        """Start it with `conf`, and return whether it brought the subnet up."""
        self.conf.touch()
        self.log.write_text("")
        command = ["ibsim-run", "opensm", "-F", self.conf, "-f", self.log, "-d", "2", *options]
        self.manager = self.enter_context(self.running(command, self.folder / "opensm.out", cwd=self.folder))
        with self.log.open(errors="replace") as log:
            seen = ""

            def settled() -> bool:
                nonlocal seen
                seen = seen[-100:] + log.read()
                return "SUBNET UP" in seen or _FAILED in seen or self.manager.poll() is not None

            wait_for(settled, "OpenSM", seconds)
        return "SUBNET UP" in seen and self.manager.poll() is None

    def keep_lids(self) -> None:
        """Have OpenSM keep the fabric's LIDs."""
        (self.folder / "guid2lid").write_text("".join(guid2lid.render(self.fabric)))


def last_line(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2]
