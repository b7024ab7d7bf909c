"""OpenSM with the bundle of a whole fabric, while parts of that fabric are off."""

from dataclasses import replace

import numpy as np
import pytest

import routegen
from routegen.fabric.failures import without
from routegen.formats import lfts
from routegen.runtime.limits import NO_ROUTE
from tests.support.opensm import Subnet, wait_for

pytestmark = pytest.mark.usefixtures("opensm")


def spread_out(lmc):
    """The switches have the lowest LIDs, on which absent ports' entries land. The hosts' lie far apart."""
    fabric = routegen.generate("fattree2:3x2", hosts=2)
    switches, addresses = len(fabric.switches), {}
    for index, port in enumerate(fabric.endpoints.ports):
        lid = index + 1 if index < switches else 1024 * (index - switches + 1) + (1 << lmc)
        addresses[port] = fabric.addresses[port]._replace(lid=lid, lmc=lmc * (port.number > 0))
    return replace(fabric, addresses=addresses)


def start(subnet, routing):
    routegen.write_bundle(routing, bundle := subnet.folder / "bundle")
    (subnet.folder / "guid2lid").write_text((bundle / "guid2lid").read_text())
    subnet.conf.write_text((bundle / "opensm.conf").read_text() + "sweep_interval 1\n")
    assert subnet.start_opensm()


def holds(subnet, routing, nodes):
    """Whether the switches among these nodes have the routing's entry for each LID of these nodes."""
    assert subnet.manager.poll() is None, "OpenSM has died"
    fabric = routing.fabric
    (subnet.folder / "fts").write_text(subnet.run("dump_fts", "-n"))
    if "Unicast" not in (subnet.folder / "fts").read_text():
        return False
    on = np.array([port.node in nodes for port in fabric.endpoints.ports])
    lids = np.flatnonzero((fabric.lid_owner >= 0) & on[fabric.lid_owner])
    cells = np.ix_(lids[(lids % 64 > 0) | (lids < lids.max())], np.flatnonzero(on[: len(fabric.switches)]))
    assert (routing.ports[cells] != NO_ROUTE).all()
    return np.array_equal(lfts.read(subnet.folder / "fts", fabric)[cells], routing.ports[cells])


@pytest.mark.parametrize("lmc", [0, 2, 7])
def test_opensm_starts_on_one_leaf_and_the_rest_comes_later(tmp_path, lmc):
    routing = routegen.route(fabric := spread_out(lmc))
    host = fabric.endpoints.ports[fabric.hosts[0]]
    leaf = fabric.far_end[host][0].node
    others = [port for port, (far, _) in fabric.far_end.items() if port.node == leaf and far != host]
    with Subnet(fabric, tmp_path, host.node) as subnet:
        for port in others:
            subnet.console("Unlink", port)
        wait_for(lambda: subnet.run("ibnetdiscover").count("\nCa") == 1, "the cables to go")
        start(subnet, routing)
        assert holds(subnet, routing, {leaf, host.node})
        for port in others:
            subnet.console("ReLink", port)
        wait_for(lambda: holds(subnet, routing, fabric.nodes), "the whole fabric's tables", 60)


@pytest.mark.parametrize("lmc", [0, 2])
def test_opensm_starts_without_a_host_that_a_repair_added(tmp_path, lmc):
    whole = spread_out(lmc)
    last = whole.endpoints.ports[whole.lid_owner[-1]]
    first = without(whole, [cable for cable in whole.cables if last in cable[:2]])
    routing = routegen.repair(routegen.route(first), whole).routing
    with Subnet(first, tmp_path) as subnet:
        start(subnet, routing)
        assert holds(subnet, routing, first.nodes)
        (tmp_path / "now").write_text(subnet.run("ibnetdiscover"))
        (tmp_path / "fts").write_text(subnet.run("dump_fts"))
    for tables in ("fts", "bundle", "bundle/opensm-lfts.dump"):
        assert routegen.audit(tmp_path / "now", tmp_path / tables, strict=True)["safe"]
