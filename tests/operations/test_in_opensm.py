"""A cable pulled under real OpenSM, and today's tables of a real cluster."""

import json
import os
import signal
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest

import routegen
from routegen.fabric.failures import trunks_of
from routegen.operations.deploy import deploy as deploy_on_host
from tests.bundle.test_in_opensm import FABRICS, deploy, live_tables, manager_node
from tests.conftest import ROOT
from tests.support import naive
from tests.support.fabrics import emulable
from tests.support.host import MockHost
from tests.support.opensm import Subnet, has_credit_loop, ibdmchk, wait_for

pytestmark = pytest.mark.usefixtures("opensm")


def audit_live(subnet):
    (subnet.folder / "now").write_text(subnet.run("ibnetdiscover"))
    (subnet.folder / "now.fts").write_text(subnet.run("dump_fts"))
    return routegen.audit(subnet.folder / "now", subnet.folder / "now.fts", strict=True)


@pytest.mark.parametrize(("name", "engine", "lanes"), [("damaged tree", "ranked", 1), ("torus", "dor", 4)])
def test_watch_brings_every_pair_back_after_a_cable_is_pulled(tmp_path, name, engine, lanes):
    routing = routegen.route(FABRICS[name](), engine, lanes=lanes)
    on_tree = naive.multicast_exits(routing)
    cable = [cable for cable in trunks_of(routing.fabric) if cable.a in on_tree][-1]
    installed, events = tmp_path / "installed routes", tmp_path / "events"

    def lost_routes():
        return [finding for finding in audit_live(subnet)["findings"] if finding["kind"] == "undelivered"]

    def seen(kind):
        assert watcher.poll() is None
        return [each for each in map(json.loads, events.read_text().split("\n")[:-1]) if each["kind"] == kind]

    with Subnet(routing.fabric, tmp_path, manager_node(routing)) as subnet:
        deploy(subnet, routing)
        assert not lost_routes()
        reload = f"kill -HUP {subnet.manager.pid}"
        options = {"--discover": "ibsim-run ibnetdiscover", "--read-back": "ibsim-run dump_fts -n", "--reload": reload}
        command = [sys.executable, ROOT / "cli.py", "watch", installed, "--interval", "9999", "--json"]
        output = subnet.enter_context(events.open("w"))
        watcher = subprocess.Popen(
            [*command, *sum(options.items(), ())], stdout=output, env=subnet.env, cwd=tmp_path, start_new_session=True
        )
        subnet.enter_context(watcher)
        subnet.callback(os.killpg, watcher.pid, signal.SIGKILL)  # with any discovery under way
        wait_for(lambda: seen("unchanged"), "the first poll")

        watcher.send_signal(signal.SIGSTOP)  # long enough to see that OpenSM does not reroute
        subnet.console("Unlink", cable.a)
        wait_for(lost_routes, "routes to be lost")
        watcher.send_signal(signal.SIGCONT)
        event, *_ = wait_for(lambda: seen("repaired"), "the repair, on OpenSM's sweep alone", 300)
        wait_for(lambda: routegen.status(installed)["settled"], "the last step")
        assert list(event["changes"]) == ["cables_lost"]
        assert not lost_routes()
        repaired = routegen.read_bundle(installed)
        assert len(repaired.fabric.cables) == len(routing.fabric.cables) - 1
        assert np.array_equal(live_tables(subnet, repaired.fabric), repaired.ports)

        routegen.export(installed, "ibdmchk", tmp_path / "export")
        dumped = tmp_path / "opensm.mcfdbs"
        swept = dumped.stat().st_mtime_ns
        subnet.manager.send_signal(signal.SIGHUP)
        wait_for(lambda: dumped.stat().st_mtime_ns > swept, "OpenSM's dumps")
        subnet.manager.terminate()
        assert routegen.status(installed)["opensm"] is not None
        subnet.manager.wait()
        wait_for(lambda: "OpenSM is not running" in routegen.status(installed)["attention"], "its end to be noticed")
    (group,) = routegen.read_tables(repaired.fabric, tmp_path).groups
    assert group.any()
    assert not (group & ~repaired.multicast).any()
    report = ibdmchk(tmp_path, levels=tmp_path / "export" if lanes > 1 else None)
    assert not has_credit_loop(report)
    assert "-E-" not in report


def test_from_a_dump_through_deploy_to_a_start_on_one_leaf_alone(tmp_path):
    fabric = routegen.generate("fattree2:4x2", rate="4xQDR")
    port = fabric.endpoints.ports[fabric.hosts[0]]
    leaf = fabric.far_end[port][0].node
    uplinks = [end for end, (far, _) in fabric.far_end.items() if end.node == leaf and far != port]
    host = MockHost(tmp_path / "host", "debian", fabric.addresses[port].guid)

    def is_up():
        return "SUBNET UP" in (host.root / "run/log").read_text()

    def systemctl(verb):
        subprocess.run(["systemctl", verb, host.unit], check=True)

    with Subnet(fabric, tmp_path, port.node) as subnet, patch.dict(os.environ, subnet.env), host.entered():
        host.run_real_opensm(subnet)
        host.conf.write_text("sweep_interval 1\n")
        systemctl("start")
        wait_for(is_up, "OpenSM's own routing")
        (tmp_path / "dump").write_text(subnet.run("ibnetdiscover"))
        routing, _ = routegen.compute(tmp_path / "dump", bundle := host.root / "routes")
        assert deploy_on_host(bundle, drained=True)["read_back"]

        systemctl("stop")
        for end in uplinks:
            subnet.console("Unlink", end)
        wait_for(lambda: subnet.run("ibnetdiscover").count("\nSwitch") == 1, "the power cut")
        systemctl("start")
        wait_for(is_up, "OpenSM on one leaf")
        for end in uplinks:
            subnet.console("ReLink", end)
        wait_for(lambda: np.array_equal(live_tables(subnet, routing.fabric), routing.ports), "all the tables")
        assert audit_live(subnet)["safe"]
        assert not deploy_on_host(bundle)["changed"]


def test_the_folder_of_an_opensm_that_was_started_by_hand_is_guarded(tmp_path):
    routing = routegen.route(FABRICS["torus"]())
    with Subnet(routing.fabric, tmp_path) as subnet:
        bundle = deploy(subnet, routing, merge=False)
        with pytest.raises(routegen.RoutingError, match="OpenSM reads"):
            routegen.write_bundle(other := routegen.route(routing.fabric, "updown"), bundle)
    routegen.write_bundle(other, bundle)


def test_minhops_credit_loop_on_a_real_cluster_is_found_and_repaired(real_dumps, tmp_path):
    fabric = emulable(routegen.read_fabric(real_dumps / "selene-compute.ibnetdiscover"))
    with Subnet(fabric, tmp_path) as subnet:
        assert subnet.route_with("minhop")
    live = routegen.read_tables(fabric, tmp_path / "opensm-lfts.dump")
    assert {(each.kind, each.lesser) for each in routegen.verify(live).findings} == {("credit_loop", False)}
    done = routegen.repair(live, fabric)
    assert routegen.verify(done.routing).safe
    assert done.changed_entries < 0.1 * done.entries
    assert routegen.measure(done.routing).max_load <= routegen.measure(live).max_load
