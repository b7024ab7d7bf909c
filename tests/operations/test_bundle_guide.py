"""The guide to bundles, run against OpenSM on ibsim. Scripts stand in for systemctl and ssh, and folders for hosts."""

import re
import subprocess
import sys

import pytest

import routegen
from routegen.fabric.failures import trunks_of
from tests.conftest import ROOT
from tests.support.host import MockHost, write_programs
from tests.support.opensm import Subnet, wait_for

SECTIONS = {
    section.partition("\n")[0]: re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
    for section in (ROOT / "docs" / "operating-with-bundles.md").read_text().split("\n## ")[1:]
}


@pytest.mark.timeout(600)
@pytest.mark.usefixtures("opensm")
def test_every_command_of_the_guide(tmp_path):
    """Only the master's OpenSM runs. The standby sees the fabric from another port, and its files are checked."""
    fabric = routegen.fail(routegen.generate("fattree2:6x3", rate="4xQDR"), cables=1)
    cable, ends = trunks_of(fabric)[4], fabric.endpoints
    master = MockHost(tmp_path / "master", "debian", int(ends.guid[-1]))
    standby = MockHost(tmp_path / "standby", "rhel", int(ends.guid[-2]))
    master.conf.write_text("sm_priority 7\n")
    standby.conf.write_text("sm_priority 3\n")
    on_standby = f"ROUTEGEN_ROOT={standby.root} SIM_HOST=H-{ends.ports[-2].node:016x}"
    write_programs(
        master.root / "bin",
        routegen=f'exec {sys.executable} {ROOT / "cli.py"} "$@"',
        ssh=f'shift; cd {standby.root}; {on_standby} exec sh -c "$*"',
    )

    def run(*blocks):
        script = "".join(blocks).replace("/etc/opensm", f"{master.root}/etc/opensm")
        env = subnet.env | master.environment(subnet.env["PATH"])
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script], cwd=master.root, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def cables():
        return run("ibnetdiscover").count("\n[") // 2

    def logged(text):
        return text in (master.root / "run/log").read_text()

    with Subnet(fabric, tmp_path / "subnet", ends.ports[-1].node) as subnet:
        master.run_real_opensm(subnet)
        run(f"systemctl start {master.unit}")
        wait_for(lambda: logged("SUBNET UP"), "OpenSM")
        assert list(SECTIONS) == ["Audit", "Compute", "Deploy", "Read back", "Repair", "Watch", "Roll back"]
        run(*SECTIONS["Audit"], *SECTIONS["Compute"])
        said = run(*SECTIONS["Deploy"])
        assert re.search(r"on another host.*The switches hold the bundle's tables", said, re.DOTALL)
        assert re.search(r"^sm_priority 3\n.*routing_engine file", standby.conf.read_text(), re.DOTALL)
        assert "nothing changes" in run("routegen deploy topo.routes", "\n", *SECTIONS["Read back"])

        subnet.console("Unlink", cable.a)
        wait_for(lambda: cables() < len(fabric.cables), "the cable to go")
        assert "The bundle no longer fits" in run(*SECTIONS["Repair"])
        subnet.console("ReLink", cable.a)
        wait_for(lambda: cables() == len(fabric.cables), "the cable to return")
        assert "Cables added (1)" in run(*SECTIONS["Watch"])
        run(*SECTIONS["Roll back"])
        wait_for(lambda: logged("minhop tables configured"), "OpenSM's own routing")
        assert (master.conf.read_text(), standby.conf.read_text()) == ("sm_priority 7\n", "sm_priority 3\n")
