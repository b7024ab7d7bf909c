"""The operator's guide, run against OpenSM on ibsim. A stand-in for systemd runs the units that `deploy` writes."""

import re
import subprocess
import sys

import pytest

import routegen
from routegen.formats.opensm_conf import Site
from tests.conftest import ROOT
from tests.support.host import MockHost, write_programs
from tests.support.opensm import wait_for
from tests.support.service import ServedSubnet

SITE = "sm_priority 3\nrouting_engine minhop\nevent_plugin_name theirs\n"
SECTIONS = {
    section.partition("\n")[0].split()[0]: "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    for section in (ROOT / "docs" / "operating.md").read_text().split("\n## ")[1:]
}


@pytest.mark.usefixtures("opensm", "warm_kernels")
def test_every_command_of_the_guide(tmp_path):
    """There is no standby here; test_serve.py has one take over."""
    fabric = routegen.generate("fattree2:4x3", hosts=3)
    host = MockHost(tmp_path / "host", "debian", int(fabric.endpoints.guid[fabric.hosts[0]]))
    host.conf.write_text(SITE)
    write_programs(host.root / "bin", routegen=f'exec {sys.executable} {ROOT / "cli.py"} "$@"', ssh="true")
    state, log = host.root / "var/lib/routegen", host.root / "run/log"

    def run(script, code=0):
        command = ["bash", "-eo", "pipefail", "-c", script.replace("/var/lib/routegen", str(state))]
        env = subnet.env | host.environment(subnet.env["PATH"])
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    with ServedSubnet(fabric, tmp_path / "subnet") as subnet:
        host.run_real_opensm(subnet)
        run(f"systemctl start {host.unit}")
        wait_for(lambda: "SUBNET UP" in log.read_text(), "OpenSM")
        assert list(SECTIONS) == ["Audit", "Deploy", "Check", "Plan", "Roll"]
        assert "The switches hold the service's tables." in run(SECTIONS["Audit"] + SECTIONS["Deploy"])
        options = Site.read(host.conf).in_force()
        assert (options["sm_priority"], options["event_plugin_name"]) == ("3", "theirs routegen")
        assert "routegen tables configured" in log.read_text()
        host.calls()
        assert "nothing changes" in run("routegen deploy")
        assert not host.calls()

        assert "Nothing is drained" in run(SECTIONS["Check"] + SECTIONS["Plan"])
        run("routegen deploy --undo", code=1)
        run(SECTIONS["Roll"])
        assert host.conf.read_text() == SITE
        assert not (host.root / "etc/systemd").exists()
        assert not routegen.status(state)["running"]


def test_the_readme_gives_the_guides_steps_in_their_order():
    steps = re.search(r"## Deploy\n.*?```\w*\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1].splitlines()
    guide = "".join(SECTIONS.values()).splitlines()
    assert [line for line in dict.fromkeys(guide) if line in steps] == steps
