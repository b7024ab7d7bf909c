"""Choosing the LMC: from the option to the LIDs that a real OpenSM gives out."""

import os
import subprocess
from unittest.mock import patch

import numpy as np
import pytest

import routegen
from routegen.formats.opensm_conf import Site
from routegen.report.terminal import computed_lines
from tests.bundle.test_in_opensm import live_tables
from tests.support.host import MockHost
from tests.support.opensm import Subnet, wait_for


@pytest.fixture
def dump(tmp_path):
    routegen.write_fabric(routegen.generate("fattree2:4x4"), tmp_path / "dump")
    return tmp_path / "dump"


def test_each_host_gets_its_lids_and_the_user_is_told(dump, tmp_path):
    routing, report = routegen.compute(dump, folder := tmp_path / "routes", lmc=2)
    ends = routing.fabric.endpoints
    assert set(ends.lid_count[routing.fabric.hosts]) == {4}
    assert not (ends.lid % ends.lid_count).any()
    assert (report["safe"], report["fabric"]["lmc"], report["figures"]["path_diversity"]) == (True, 2, 1)
    assert Site.read(folder / "opensm.conf").in_force()["lmc"] == "2"
    assert np.array_equal(routegen.read_bundle(folder).ports, routing.ports)
    shown = "\n".join(computed_lines(routing, report, folder, 1))
    assert "gives each end port 4 LIDs, and the base LID changes for 12 end ports" in shown
    assert "100.0% of the host pairs" in shown


def test_a_lower_lmc_keeps_the_base_lids():
    wide = routegen.route(routegen.generate("torus:3x3"), "updown", lmc=2).fabric
    narrow = routegen.route(wide, "updown", lmc=0).fabric
    assert narrow.lmc == 0
    assert np.array_equal(narrow.endpoints.lid, wide.endpoints.lid)


def test_a_sites_other_lmc_gives_way_only_if_one_is_asked_for(dump, tmp_path):
    (site := tmp_path / "site.conf").write_text("lmc 3\n")
    with pytest.raises(routegen.InputError, match=r"`lmc 3` conflicts.*--lmc"):
        routegen.compute(dump, tmp_path / "routes", opensm_conf=site)
    routegen.compute(dump, tmp_path / "routes", opensm_conf=site, lmc=1)
    assert Site.read(tmp_path / "routes/opensm.conf").in_force()["lmc"] == "1"


@pytest.mark.parametrize(("lmc", "cause"), [(8, "0 to 7, not 8"), (-1, "0 to 7"), (7, "needs 51,242 LIDs")])
def test_an_lmc_that_cannot_be(lmc, cause):
    with pytest.raises(routegen.InputError, match=cause):
        routegen.route(routegen.generate("fattree2:40x2", hosts=10), lmc=lmc)


def test_deploy_changes_the_lmc_of_a_running_opensm(opensm, tmp_path):
    fabric = routegen.generate("fattree2:4x2", rate="4xQDR")
    port = fabric.endpoints.ports[fabric.hosts[0]]
    host = MockHost(tmp_path / "host", "debian", fabric.addresses[port].guid)
    with Subnet(fabric, tmp_path, port.node) as subnet, patch.dict(os.environ, subnet.env), host.entered():
        host.run_real_opensm(subnet)
        host.conf.write_text("sweep_interval 1\nlmc 0\n")
        subprocess.run(["systemctl", "start", host.unit], check=True)
        wait_for(lambda: "SUBNET UP" in (host.root / "run/log").read_text(), "OpenSM's own routing")
        (dump := tmp_path / "dump").write_text(subnet.run("ibnetdiscover"))
        routing, _ = routegen.compute(dump, bundle := host.root / "routes", lmc=2)

        with pytest.raises(routegen.RoutingError, match="end ports change their LIDs"):
            routegen.deploy(bundle)
        assert routegen.deploy(bundle, drained=True)["read_back"]
        dump.write_text(subnet.run("ibnetdiscover"))
        live = routegen.read_fabric(dump)
        assert live.lmc == 2
        assert np.array_equal(live.endpoints.lid, routing.fabric.endpoints.lid)
        assert np.array_equal(live_tables(subnet, routing.fabric), routing.ports)


@pytest.mark.parametrize(("shape", "lmc"), [("slimfly:7", 1), ("slimfly:5", 2), ("dragonfly:4x2", 2)])
def test_nine_pairs_in_ten_have_several_paths_where_the_shortest_is_unique(shape, lmc):
    routing = routegen.route(routegen.generate(shape, hosts=2), lmc=lmc, effort="fast")
    assert routegen.verify(routing).safe
    assert routegen.measure(routing).path_diversity >= 0.9
