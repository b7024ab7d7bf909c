"""The operator's guide, run against OpenSM on ibsim. Scripts stand in for systemctl and ssh, and folders for hosts."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

import routegen
from routegen.fabric.failures import trunks_of
from tests.conftest import ROOT
from tests.support.opensm import Subnet, wait_for

SECTIONS = {
    section.partition("\n")[0]: re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    for section in (ROOT / "docs" / "operating.md").read_text().split("\n## ")[1:]
}

# Only the master's OpenSM runs. The standby's files are checked.
SYSTEMCTL = """test -n "$ON_STANDBY" && exit
cd "$OSM_CACHE_DIR"
case $1 in
kill) kill -HUP $(cat pid);;
stop) kill $(cat pid); timeout 60 tail -s 0.05 --pid $(cat pid) -f /dev/null; rm pid;;
start) : > log; ibsim-run opensm -F ../etc/opensm.conf -f log -d 2 > out 2>&1 & echo $! > pid
       timeout 60 sh -c 'until grep -q "SUBNET UP" log; do sleep 0.05; done';;
esac"""


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("opensm")
def test_every_command_of_the_guide(tmp_path):
    master, standby, programs = (tmp_path / name for name in ("master", "standby", "bin"))
    for host, priority in ((master, 7), (standby, 3)):
        (host / "cache").mkdir(parents=True)
        (host / "etc").mkdir()
        (host / "etc" / "opensm.conf").write_text(f"sm_priority {priority}\n")
    programs.mkdir()
    scripts = {
        "routegen": f'exec {sys.executable} {ROOT / "cli.py"} "$@"',
        "systemctl": SYSTEMCTL,
        "ssh": f'shift; cd {standby}; ON_STANDBY=1 exec sh -c "$(echo "$*" | sed s,{master},{standby},g)"',
        **{tool: f'PATH=${{PATH#*:}} exec ibsim-run {tool} "$@"' for tool in ("ibnetdiscover", "dump_fts")},
    }
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)

    def run(*blocks):
        script = "".join(blocks).replace("/etc/opensm", f"{master}/etc").replace("/var/cache/opensm", f"{master}/cache")
        env = subnet.env | {"PATH": f"{programs}:{subnet.env['PATH']}"}
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script], cwd=master, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def stop_opensm():
        with suppress(OSError):
            os.kill(int((master / "cache" / "pid").read_text()), signal.SIGKILL)

    def cables():
        return run("ibnetdiscover").count("\n[") // 2

    fabric = routegen.generate("fattree2:6x3", rate="4xQDR")
    cable = trunks_of(fabric)[4]
    with Subnet(fabric, master / "cache") as subnet:
        subnet.callback(stop_opensm)
        run("systemctl start opensm")
        assert list(SECTIONS) == ["Audit", "Compute", "Deploy", "Read back", "Repair", "Watch", "Roll back"]
        run(*SECTIONS["Audit"], *SECTIONS["Compute"], *SECTIONS["Deploy"], *SECTIONS["Read back"])
        assert re.search(r"^sm_priority 3\n.*routing_engine file", (standby / "etc" / "opensm.conf").read_text(), re.S)
        assert routegen.verify(routegen.read_bundle(standby / "etc" / "routes")).safe

        subnet.console("Unlink", cable.a)
        wait_for(lambda: cables() < len(fabric.cables), "the cable to go")
        assert "The bundle no longer fits" in run(*SECTIONS["Repair"])
        subnet.console("ReLink", cable.a)
        wait_for(lambda: cables() == len(fabric.cables), "the cable to return")
        assert "Cables added (1)" in run(*SECTIONS["Watch"])
        run(*SECTIONS["Roll back"])
        assert "minhop tables configured" in (master / "cache" / "log").read_text()
        assert (standby / "etc" / "opensm.conf").read_text() == "sm_priority 3\n"
