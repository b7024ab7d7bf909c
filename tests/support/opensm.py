"""Real OpenSM and its tools on a fabric that ibsim emulates. Everything stays on local sockets."""

import os
import re
import subprocess

from routegen.workflows.emulated_subnet import SEARCH_PATH, EmulatedSubnet, not_installed
from routegen.workflows.emulated_subnet import wait_for as wait_for

PROGRAMS = ("ibsim", "ibsim-run", "opensm", "ibdmchk", "dump_fts", "saquery", "ibnetdiscover")


def missing_programs():
    return not_installed(PROGRAMS)


class Subnet(EmulatedSubnet):
    """With the tools and the console that tests need."""

    def console(self, command, port):
        """Type `Unlink` or `ReLink` for a port into ibsim's console."""
        self.emulator.stdin.write(f'{command} "{self.node_id(port.node)}"[{port.number}]\n'.encode())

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

    def route_with(self, engine, options=""):
        """Start OpenSM with an engine of its own, and have it dump all but the huge matrix."""
        self.keep_lids()
        (self.folder / "levels").write_text("osm_dump.c 0x42\n")
        (self.folder / "opensm-lid-matrix.dump").symlink_to("/dev/null")
        self.conf.write_text(f"{options}per_module_logging_file levels\ntransaction_timeout 60000\n")
        return self.start_opensm("-R", f"{engine},no_fallback")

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
        command, cwd=folder, env=os.environ | {"PATH": SEARCH_PATH}, capture_output=True, timeout=300, check=False
    )
    return done.stdout.decode(errors="replace")


def has_credit_loop(report):
    clean, looping = "-I- no credit loops found" in report, "-E- credit loops in routing" in report
    assert clean != looping, report[-3000:]
    return looping
