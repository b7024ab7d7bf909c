"""`deploy` on mock hosts. Their OpenSM is a hook that copies the configured LFT file to the file `switches`."""

import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import routegen
from routegen.fabric.failures import trunks_of, without
from routegen.formats import guid2lid
from routegen.formats.opensm_conf import Site
from routegen.operations.deploy import deploy
from routegen.operations.host import reload_command
from tests.conftest import ROOT
from tests.support.host import MockHost, write_programs

SITE = "# ours\nsm_priority 3\nm_key 0x77\nrouting_engine minhop\n"
OFF = "0x00000000000000aa 0x0200 0x0200\n\n"  # a host that is powered off
LOADS = """file=$(sed -n 's/^lfts_file //p' {conf})
test -z "$file" && : > run/switches || cp "$file" run/switches"""


@pytest.fixture(scope="module")
def routing():
    return routegen.route(routegen.generate("fattree2:8x4"))


@pytest.fixture
def package():
    return "debian"


@pytest.fixture
def host(tmp_path, routing, package):
    """OpenSM runs with its own routing, and the bundle `new` waits."""
    fabric = routing.fabric
    host = MockHost(tmp_path / "host", package, int(fabric.endpoints.guid[fabric.hosts[0]]))
    host.conf.write_text(f"{SITE}guid {host.guid:#x}\n")
    host.conf.chmod(0o640)
    host.cache.write_text(f"{OFF}0x00000000000000bb 0x0001 0x0001\n\n")
    host.write(f"run/units/{host.unit}", "")
    host.write("run/switches", "")
    for verb in ("start", "kill"):
        host.write(f"run/after-{verb}", LOADS.format(conf=host.conf))
    write_programs(host.root / "bin", dump_fts=f"cat {host.root}/run/switches", ibnetdiscover=f"cat {tmp_path}/now")
    routegen.write_fabric(fabric, tmp_path / "now")
    host.installed, host.new = host.root / "etc/routes", tmp_path / "new"
    routegen.write_bundle(routing, host.new, install_dir=host.installed)
    with host.entered():
        yield host


def options(conf):
    return Site.read(conf).in_force()


def cut(fabric):
    return without(fabric, trunks_of(fabric)[9:10])


@pytest.mark.parametrize("package", ["debian", "rhel", "nvidia"])
def test_a_dry_run_a_deployment_the_same_again_and_its_undoing(host, routing):
    before = host.state()
    plan = deploy(host.new, dry_run=True, drained=True)
    assert (host.state(), host.calls()) == (before, [])

    done = deploy(host.new, drained=True)
    assert done["files"] == plan["files"] == list(map(str, [host.installed, host.conf, host.cache]))
    assert host.calls() == [f"stop {host.unit}", f"start {host.unit}"]
    assert done["read_back"]
    ours = options(host.new / "opensm.conf")
    assert options(host.conf) == {"sm_priority": "3", "m_key": "0x77", "guid": f"{host.guid:#x}"} | ours
    assert host.conf.stat().st_mode & 0o777 == 0o640
    assert guid2lid.read(host.cache) == guid2lid.lids_of(routing.fabric) | {0xAA: range(0x200, 0x201)}

    deployed = host.state()
    assert not deploy(host.new)["changed"]
    assert (host.state(), host.calls()) == (deployed, [])

    with pytest.raises(routegen.RoutingError, match="--drained"):
        deploy(undo=True)
    deploy(undo=True, drained=True)
    assert host.state() == before
    with pytest.raises(routegen.InputError, match="no deployment to undo"):
        deploy(undo=True, drained=True)


@pytest.mark.parametrize("package", ["rhel"])
def test_a_standby_keeps_its_identity_though_the_bundle_has_the_masters(host, routing, tmp_path):
    (tmp_path / "master.conf").write_text("guid 0x100001\nsm_priority 15\n")
    routegen.write_bundle(routing, host.new, install_dir=host.installed, opensm_conf=tmp_path / "master.conf")
    (host.root / "run/after-start").unlink()
    answer = "sminfo: sm lid 1 sm guid 0x100001, activity count 9 priority 15 state 3 SMINFO_MASTER"
    write_programs(host.root / "bin", sminfo=f"echo {answer}")
    done = deploy(host.new, drained=True)
    assert (done["read_back"], done["master"]) == (False, "0x0000000000100001")
    assert (options(host.conf)["guid"], options(host.conf)["sm_priority"]) == (f"{host.guid:#x}", "3")
    assert not (host.root / "etc/opensm").exists()
    assert not deploy(host.new)["changed"]


def test_lids_that_opensm_saves_as_it_stops_are_kept(host):
    host.write("run/after-stop", f"printf '0xcc 0x0300 0x0300\\n\\n' >> {host.cache}")
    deploy(host.new, drained=True)
    assert guid2lid.read(host.cache)[0xCC] == range(0x300, 0x301)


def test_undo_keeps_what_the_site_and_opensm_have_added_since(host):
    deploy(host.new, drained=True)
    host.conf.write_text(host.conf.read_text() + "log_flags 0x07\n")
    host.cache.write_text(host.cache.read_text() + "0xcc 0x0300 0x0300\n\n")
    assert not deploy(host.new)["changed"]
    deploy(undo=True, drained=True)
    assert host.conf.read_text() == f"{SITE}guid {host.guid:#x}\nlog_flags 0x07\n"
    assert guid2lid.read(host.cache).items() >= {0xBB: range(1, 2), 0xCC: range(0x300, 0x301)}.items()


ONCE = "rm run/before-start; "


@pytest.mark.parametrize(
    ("hook", "script", "error"),
    [
        ("before-start", f"{ONCE}echo no port >&2; false", "exited with 1: no port"),
        ("before-stop", "rm run/before-stop; false", "`systemctl stop"),
        ("after-start", "rm run/after-start run/units/*", "did not stay up"),
        ("after-start", "true", "do not hold the new tables"),
        ("after-stop", "echo false > bin/dump_fts", "`dump_fts` exited with 1"),
    ],
)
def test_a_failure_half_way_leaves_the_host_as_it_was(host, hook, script, error):
    host.write(f"run/{hook}", script)
    before = host.state()
    with pytest.raises(routegen.OutputError, match=f"{error}.*The host is as it was"):
        deploy(host.new, drained=True, read_back="dump_fts", settle=0)
    assert host.state() == before


def test_tables_that_were_there_before_do_not_pass_for_an_opensm_that_is_up(host):
    shutil.copy(host.new / "opensm-lfts.dump", host.root / "run/switches")
    write_programs(host.root / "bin", sminfo=f"echo sm guid {host.guid:#x}, state 3 SMINFO_MASTER")
    host.write("run/after-stop", "echo false > bin/sminfo")
    with pytest.raises(routegen.OutputError, match=r"no OpenSM is master.*The host is as it was"):
        deploy(host.new, drained=True, read_back="dump_fts", settle=0)


@pytest.mark.parametrize("how", ["INT", "TERM", "HUP"])
def test_so_does_a_signal_even_if_it_comes_again_during_the_roll_back(host, how):
    host.conf.unlink()  # as Debian installs it
    host.write("run/before-start", f"test -e run/again && {{ {ONCE} }}; touch run/again; kill -{how} $PPID; sleep 0.1")
    before, handler = host.state(), signal.getsignal(signal.SIGTERM)
    with pytest.raises(KeyboardInterrupt):
        deploy(host.new, drained=True)
    assert host.state() == before
    assert signal.getsignal(signal.SIGTERM) == handler


@pytest.mark.parametrize("finished", [False, True])
def test_a_killed_run_can_be_undone_or_finished(host, finished):
    before = host.state()
    host.write("run/before-start", f"{ONCE}kill -KILL $PPID; false")
    killed = subprocess.run([sys.executable, ROOT / "cli.py", "deploy", host.new, "--drained"], check=False)
    assert killed.returncode == -signal.SIGKILL
    if finished:
        assert deploy(host.new, drained=True)["read_back"]
    deploy(undo=True, drained=finished)
    assert host.state() == before


def test_a_running_fabric_is_not_harmed(host, routing, tmp_path):
    def refused(message, bundle=host.new, **more):
        before = host.state()
        assert message in deploy(bundle, dry_run=True, **more)["refusal"]
        with pytest.raises(routegen.RoutingError, match=message):
            deploy(bundle, **more)
        assert (host.state(), host.calls()) == (before, [])

    refused("multicast trees and SLs are not known")
    deploy(host.new, drained=True)
    host.calls()
    routegen.write_fabric(cut(routing.fabric), tmp_path / "now")
    refused("does not fit the fabric", drained=True)
    routegen.repair_bundle(tmp_path / "now", host.installed, tmp_path / "repaired")
    refused("routegen install", tmp_path / "repaired")
    deploy(tmp_path / "repaired", drained=True)
    with pytest.raises(routegen.RoutingError, match="does not fit"):
        deploy(undo=True, drained=True)
    routegen.write_fabric(routing.fabric, tmp_path / "now")
    assert deploy(undo=True, drained=True)["read_back"]
    assert (routegen.read_bundle(host.installed).ports == routing.ports).all()

    host.calls()
    port, addresses = routing.fabric.endpoints.ports[-1], dict(routing.fabric.addresses)
    addresses[port] = addresses[port]._replace(lid=900)
    routegen.write_fabric(replace(routing.fabric, addresses=addresses), tmp_path / "now")
    refused("end ports change their LIDs")


def test_a_safe_transition_needs_no_draining(host, routing, tmp_path):
    deploy(host.new, drained=True)
    routegen.write_bundle(routing, tmp_path / "moved")
    plan = deploy(tmp_path / "moved", root=host.root, dry_run=True)
    assert (plan["changed"], plan["refusal"]) == (True, None)


def test_a_damaged_bundle_or_an_unseen_fabric_changes_nothing(host):
    before = host.state()
    with pytest.raises(routegen.InputError, match="cannot be checked against the fabric"):
        deploy(host.new, drained=True, discover="false")
    assert deploy(host.new, dry_run=True, discover="false")["unchecked"]
    (host.new / "guid2lid").write_text("")
    with pytest.raises(routegen.InputError, match="damaged"):
        deploy(host.new, drained=True)
    assert (host.state(), host.calls()) == (before, [])


DROP_IN = "etc/systemd/system/opensm@.service.d/site.conf"


@pytest.mark.parametrize(
    ("package", "name", "text", "message"),
    [
        ("nvidia", "etc/opensm/opensm.conf", "routing_engine ar_updn\n", "`routing_engine ar_updn`"),
        ("nvidia", "etc/sysconfig/opensm", 'OPTIONS="-R ftree"\n', "`routing_engine ftree`, which outranks"),
        (
            "debian",
            DROP_IN,
            "[Service]\nExecStart=\nExecStart=/usr/sbin/opensm -g %I \\\n --sweep=0\n",
            "sweep_interval 0",
        ),
        ("debian", "var/cache/opensm/guid2lid", "0x12 0x0001\n", "guid2lid:1: this is not"),
        ("rhel", "etc/rdma/opensm.conf", "lmc 2\n", "opensm.conf:1: `lmc 2` conflicts"),
    ],
)
def test_a_host_that_would_not_run_the_bundle_is_refused(host, name, text, message):
    host.write(name, text)
    with pytest.raises(routegen.InputError, match=message):
        deploy(host.new, drained=True)
    assert not host.calls()


def test_a_second_subnet_must_not_get_these_tables(host):
    host.add_port(0x999, "2: Polling")
    assert len(deploy(host.new, dry_run=True)["units"]) == 2
    host.add_port(0x999)
    with pytest.raises(routegen.InputError, match="0x0000000000000999, which is not in this fabric"):
        deploy(host.new, drained=True)
    own = "[Service]\nEnvironment=CONF=/etc/b.conf\nExecStart=\nExecStart=/usr/sbin/opensm -g %I -F ${CONF}\n"
    host.write(DROP_IN.replace("@", "@0x0000000000000999"), own)
    assert deploy(host.new, drained=True)["units"] == [host.unit]
    assert not (host.root / "etc/b.conf").exists()


@pytest.mark.parametrize("package", ["rhel"])
def test_of_rhels_numbered_files_it_takes_the_one_for_this_fabric(host):
    host.write("etc/rdma/opensm.conf.1", "guid 0x999\n")
    host.write("etc/rdma/opensm.conf.2", f"guid {host.guid:#x}\n")
    assert deploy(host.new, dry_run=True)["confs"] == [f"{host.conf}.2"]


def test_several_lanes_need_this_hosts_partitions_on_lane_0(host, tmp_path):
    routing = routegen.route(routegen.generate("torus:5x5"), "dor", lanes=4)
    routegen.write_bundle(routing, host.new)
    host.write("etc/opensm/partitions.conf", "Default=0x7fff, ipoib, sl=1 : ALL=full;\n")
    with pytest.raises(routegen.InputError, match=r"partitions.conf:1: `sl=1`"):
        deploy(host.new, dry_run=True)


def test_a_bundle_of_format_1_gets_hop_weights(host, tmp_path):
    old = shutil.copytree(ROOT / "tests/bundle/format-1", tmp_path / "old")
    shutil.copy(old / "fabric.ibnetdiscover", tmp_path / "now")
    manager = json.loads((old / "report.json").read_text())["managers"][0]
    host.write("etc/default/opensm", f"PORTS={manager}\n")
    for name in (f"run/units/{host.unit}", "run/after-start"):
        (host.root / name).unlink()
    (installed, *_) = deploy(old, drained=True, settle=0)["files"]
    assert (Path(installed) / "opensm-hop-weights.conf").exists()
    assert (routegen.read_bundle(installed).ports == routegen.read_bundle(old).ports).all()
    assert not deploy(old, settle=0)["changed"]


@pytest.mark.parametrize("package", ["debian", "rhel", "nvidia"])
def test_the_default_reload_reaches_opensm_itself(host, package):
    by_unit = f"systemctl kill --signal=HUP {host.unit}"
    assert reload_command() == (by_unit if package == "debian" else "pkill --signal HUP --exact opensm")


def test_install_reads_back_each_step_and_tries_a_failed_read_back_again(host, routing, tmp_path):
    deploy(host.new, drained=True)
    routegen.write_fabric(cut(routing.fabric), tmp_path / "now")
    routegen.repair_bundle(tmp_path / "now", host.installed, tmp_path / "repaired")
    flaky = f"cd {host.root}/run; echo read >> calls; rm failed 2> /dev/null && exec cat switches; touch failed; exit 1"
    write_programs(host.root / "bin", dump_fts=flaky)
    host.calls()
    routegen.install(tmp_path / "repaired")
    assert host.calls() == [f"kill --signal=HUP {host.unit}", "read", "read"] * 2


def test_install_does_not_wait_for_the_routes_to_a_host_that_is_off(host, routing):
    deploy(host.new, drained=True)
    guid = routing.fabric.endpoints.guid[-1]
    assert routegen.install(host.new, read_back=f"dump_fts | grep -v {guid:#018x}", settle=0)


@pytest.mark.parametrize("call", ["compute", "repair", "write_bundle"])
def test_the_folder_that_opensm_reads_takes_no_unsafe_transition(host, routing, tmp_path, call):
    routegen.write_fabric(cut(routing.fabric), dump := tmp_path / "cut")
    repaired = routegen.repair(routing, cut(routing.fabric)).routing
    write = {
        "compute": lambda folder, **more: routegen.compute(dump, folder, **more),
        "repair": lambda folder, **more: routegen.repair_bundle(dump, host.installed, folder, **more),
        "write_bundle": lambda folder, **more: routegen.write_bundle(repaired, folder, **more),
    }[call]
    deploy(host.new, drained=True)
    before = host.state()
    (tmp_path / "link").symlink_to(host.installed)
    for folder in (host.installed, tmp_path / "link"):
        with pytest.raises(routegen.RoutingError, match=r"OpenSM reads .* --drained"):
            write(folder)
    assert host.state() == before
    write(host.new)
    routegen.write_bundle(routing, host.installed)
    write(host.installed, drained=True)
    assert len(routegen.read_bundle(host.installed).fabric.cables) == len(routing.fabric.cables) - 1


def test_the_command_line(host, cli):
    assert "Would be refused" in cli("deploy", "new", "--dry-run", code=1).stdout
    assert json.loads(cli("deploy", "new", "--drained", "--json").stdout)["read_back"]
