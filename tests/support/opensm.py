"""Real OpenSM and its tools on a fabric that ibsim emulates. Everything stays on local sockets."""

import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from uuid import uuid4

from routegen.fabric import Kind
from routegen.formats.fabrics import write_fabric

PROGRAMS = ("ibsim", "ibsim-run", "opensm", "ibdmchk", "dump_fts", "saquery", "ibnetdiscover")
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin"
_FAILED = "No routing engine able"


def missing_programs():
    return [name for name in PROGRAMS if not shutil.which(name, path=_PATH)]


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return result


@contextmanager
def _running(command, log, **options):
    with log.open("a") as output, subprocess.Popen(command, stdout=output, stderr=output, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Subnet(ExitStack):
    """An emulated fabric. `folder` stands in for /etc/opensm, /var/cache/opensm and /var/log."""

    def __init__(self, fabric, folder, attach=None, topology=None):
        """Programs run at the node with GUID `attach`, or else at the first switch."""
        super().__init__()
        self.fabric, self.folder, self.topology = fabric, folder, topology
        self.conf, self.log = folder / "opensm.conf", folder / "opensm.log"
        self.socket = f"routegen{uuid4().hex[:10]}"
        self.env = os.environ | {"PATH": _PATH, "IBSIM_SOCKNAME": self.socket}
        self.env |= {"OSM_CACHE_DIR": str(folder), "OSM_TMP_DIR": str(folder)}
        if attach:
            self.env["SIM_HOST"] = self._id(attach)

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self.topology:
            write_fabric(self.fabric, self.folder / "emulated.ibnetdiscover")
        nodes = self.fabric.nodes.values()
        room = {"-N": len(nodes), "-S": len(self.fabric.switches), "-P": sum(node.ports + 1 for node in nodes)}
        sizes = [str(word) for flag, count in room.items() for word in (flag, count + 16)]
        command = ["ibsim", "-s", "-L", "49152", *sizes, self.topology or self.folder / "emulated.ibnetdiscover"]
        with ExitStack() as starting:
            running = _running(command, self.folder / "ibsim.log", env=self.env, stdin=subprocess.PIPE, bufsize=0)
            emulator = self.emulator = starting.enter_context(running)
            wait_for(lambda: emulator.poll() is not None or self.socket in Path("/proc/net/unix").read_text(), "ibsim")
            assert emulator.poll() is None, (self.folder / "ibsim.log").read_text()[-2000:]
            self.push(starting.pop_all())
        return self

    def console(self, command, port):
        """Type `Unlink` or `ReLink` for a port into ibsim's console."""
        self.emulator.stdin.write(f'{command} "{self._id(port.node)}"[{port.number}]\n'.encode())

    def _id(self, guid):
        return f"{'S' if self.fabric.nodes[guid].kind is Kind.SWITCH else 'H'}-{guid:016x}"

    def run(self, *command):
        done = subprocess.run(
            ["ibsim-run", *map(str, command)],
            env=self.env,
            cwd=self.folder,
            capture_output=True,
            timeout=120,
            check=True,
        )
        return done.stdout.decode()

    def start_opensm(self, *options, seconds=120):
        """Start it with `conf`, and return whether it brought the subnet up."""
        self.conf.touch()
        self.log.write_text("")
        command = ["ibsim-run", "opensm", "-F", self.conf, "-f", self.log, "-d", "2", *map(str, options)]
        self.manager = self.enter_context(_running(command, self.folder / "opensm.out", env=self.env, cwd=self.folder))
        with self.log.open(errors="replace") as log:
            seen = ""

            def settled():
                nonlocal seen
                seen = seen[-100:] + log.read()
                return "SUBNET UP" in seen or _FAILED in seen or self.manager.poll() is not None

            wait_for(settled, "OpenSM", seconds)
        return "SUBNET UP" in seen and self.manager.poll() is None

    def route_with(self, engine, options=""):
        """Start OpenSM with an engine of its own, and have it dump all but the huge matrix."""
        self.keep_lids()
        (self.folder / "levels").write_text("osm_dump.c 0x42\n")
        (self.folder / "opensm-lid-matrix.dump").symlink_to("/dev/null")
        self.conf.write_text(f"{options}per_module_logging_file levels\ntransaction_timeout 60000\n")
        return self.start_opensm("-R", f"{engine},no_fallback")

    def keep_lids(self):
        """Have OpenSM keep the fabric's LIDs."""
        ends = self.fabric.endpoints
        ranges = zip(ends.guid.tolist(), ends.lid.tolist(), (ends.lid + ends.lid_count - 1).tolist(), strict=True)
        (self.folder / "guid2lid").write_text(
            "".join("0x{:016x} 0x{:04x} 0x{:04x}\n\n".format(*each) for each in ranges)
        )

    def join_multicast(self, guids):
        """Write an SA database in which these ports are in one group, and return the option that loads it."""
        group = (
            "MC Group 0xc001 : mgid=0xff12000100000000:0x0000000000000001 "
            "port_gid=0x0000000000000000:0x0000000000000000 "
            "qkey=0x00000b1b mlid=0xc001 mtu=0x84 tclass=0x00 pkey=0xffff rate=0x82 pkt_life=0x92 "
            "sl_flow_hop=0x00000000 scope_state=0x21 proxy_join=0x0\n"
        )
        member = "mcm_port: port_gid=0xfe80000000000000:0x{:016x} scope_state=0x21 proxy_join=0x0\n"
        (self.folder / "groups").write_text(group + "".join(map(member.format, guids)))
        return f"sa_db_file {self.folder / 'groups'}\n"

    def engine_seconds(self):
        """From the start of routing to the first table that is sent, in a log kept with `TIMING_LEVELS`."""
        text = self.log.read_text(errors="replace")
        began = text.index("building routing with")
        lines = (text[text.rfind("\n", 0, at) + 1 : at] for at in (began, text.index("osm_prepare_req_set", began)))
        first, last = (datetime.strptime(re.search(r"\d+:\d+:\d+ \d+", line)[0], "%H:%M:%S %f") for line in lines)
        return (last - first).total_seconds() % 86400


# Per-module log levels that mark the engine's start and end and dump the tables, without slowing the engine.
TIMING_LEVELS = "osm_ucast_mgr.c 0x04\nosm_req.c 0x10\nosm_dump.c 0x40\n"


def renumber_for_ibdmchk(folder, fabric):
    """Rewrite OpenSM's dumps with the LIDs that `ibdmchk -l` can handle: it fails on ranges that are aligned."""
    ends, size, new = fabric.endpoints, 1 << fabric.lmc, {}
    for index, (lid, count) in enumerate(zip(ends.lid.tolist(), ends.lid_count.tolist(), strict=True)):
        for offset in range(size):
            new.setdefault(lid + offset % count, []).append(1 + index * size + offset)

    def entries(found):
        return "".join(f"0x{lid:04X}{found[2]}" for lid in new.get(int(found[1], 16), ()))

    subnet, tables = folder / "opensm-subnet.lst", folder / "opensm.fdbs"
    subnet.write_text(re.sub(r"LID:(\w+)", lambda found: f"LID:{new[int(found[1], 16)][0]:04X}", subnet.read_text()))
    tables.write_text(re.sub(r"(?m)^0x(\w+)( : .*\n)", entries, tables.read_text()))


def ibdmchk(folder, lmc=0, levels=None):
    """Its report on the dumps in `folder`, with the SL files of `levels`. Its exit code means nothing."""
    command = [
        "ibdmchk",
        "-s",
        "opensm-subnet.lst",
        "-f",
        "opensm.fdbs",
        "-m",
        "opensm.mcfdbs",
        "-a",
        "-M",
        "-l",
        str(lmc),
    ]
    if levels:
        command += ["-c", levels / "opensm.psl", "-d", levels / "opensm.slvl"]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": _PATH}, capture_output=True, timeout=300, check=False
    )
    return done.stdout.decode(errors="replace")


def has_credit_loop(report):
    clean, looping = "-I- no credit loops found" in report, "-E- credit loops in routing" in report
    assert clean != looping, report[-3000:]
    return looping
