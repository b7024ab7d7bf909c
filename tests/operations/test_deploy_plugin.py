"""`deploy` of the plugin. A stand-in for systemd runs the units that it writes, with the real OpenSM on ibsim."""

import subprocess

import pytest

import routegen
from routegen.formats.opensm_conf import Site
from routegen.runtime.kernel_cache import cache_folder
from tests.conftest import ROOT
from tests.support.host import MockHost
from tests.support.service import ServedSubnet

SITE = "sm_priority 3\nrouting_engine minhop\nevent_plugin_name theirs\n"


@pytest.fixture(autouse=True)
def _warm_kernels(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache_folder().parents[1]))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


def test_the_plugin_takes_over_a_running_fabric_once_and_can_be_undone(opensm, tmp_path, cli):
    fabric = routegen.generate("fattree2:4x2")
    host = MockHost(tmp_path / "host", "debian", int(fabric.endpoints.guid[fabric.hosts[0]]))
    host.conf.write_text(SITE)
    with ServedSubnet(fabric, tmp_path / "subnet") as subnet, pytest.MonkeyPatch.context() as patch:
        host.run_real_opensm(subnet)
        for name, value in (subnet.env | host.environment(subnet.env["PATH"])).items():
            patch.setenv(name, value)
        subprocess.run(["systemctl", "start", host.unit], check=True)
        state = host.root / "var/lib/routegen"
        assert "Would write" in cli("deploy", "--dry-run").stdout
        assert not state.exists()

        assert "The switches hold the service's tables." in cli("deploy").stdout
        options = Site.read(host.conf).in_force()
        assert (options["sm_priority"], options["event_plugin_name"]) == ("3", "theirs routegen")
        assert "routegen tables configured" in (host.root / "run/log").read_text()
        assert not routegen.status(state)["attention"]
        host.calls()
        assert not routegen.deploy()["changed"]
        assert not host.calls()

        with pytest.raises(routegen.RoutingError, match="--drained"):
            routegen.deploy(undo=True)
        routegen.deploy(undo=True, drained=True)
        assert host.conf.read_text() == SITE
        assert not (host.root / "etc/systemd").exists()
        assert not routegen.status(state)["running"]


@pytest.mark.parametrize("package", ["debian", "rhel", "nvidia"])
def test_an_opensm_that_does_not_load_the_plugin_is_put_back(opensm, tmp_path, package, monkeypatch):
    monkeypatch.setattr("routegen.operations.plugin.setup.compile_kernels", lambda _: None)
    host = MockHost(tmp_path / "host", package, 0x1234)
    host.conf.write_text(SITE)
    host.write(f"run/units/{host.unit}", "")
    before = host.state()
    with host.entered(), pytest.raises(routegen.OutputError, match=r"no tables from the service.*as it was"):
        routegen.deploy(settle=0.1)
    assert host.state() == before
    assert host.calls()[-2:] == ["daemon-reload ", f"start {host.unit}"]


def test_a_folder_that_others_can_write_is_refused(opensm, tmp_path):
    host = MockHost(tmp_path / "host", "debian", 0x1234)
    routegen.build_plugin(folder := host.root / "opt/state")
    folder.chmod(0o777)
    with host.entered(), pytest.raises(routegen.InputError, match="other users can write here"):
        routegen.deploy(folder, dry_run=True)


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [("CC", "no-such-compiler", "cannot run the compiler"), ("CFLAGS", "-nostdinc", "did not build.*libopensm-dev")],
)
def test_a_build_that_fails_says_what_to_install(tmp_path, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    with pytest.raises(routegen.InputError, match=cause):
        routegen.build_plugin(tmp_path / "state")
    assert not any(tmp_path.iterdir())
