"""Bundles in real OpenSM, judged by ibdmchk and read back with the operators' own tools."""

import re
from itertools import product

import numpy as np
import pytest

import routegen
from routegen.formats import ibnetdiscover, lfts
from routegen.operations.deploy import deploy as deploy_on_host
from routegen.routing.model import Levels, Routing
from tests.support.fabrics import with_lmc, with_shuffled_lids
from tests.support.host import MockHost
from tests.support.opensm import Subnet, has_credit_loop, ibdmchk, renumber_for_ibdmchk

pytestmark = pytest.mark.usefixtures("opensm")

SITE = "sm_priority 7\nsubnet_prefix 0xfe80000000000000\nrouting_engine minhop\nlog_flags 0x43\n"
FABRICS = {
    "torus": lambda: with_shuffled_lids(routegen.generate("torus:5x5", hosts=2)),
    "damaged tree": lambda: with_shuffled_lids(routegen.fail(routegen.generate("fattree3:6"), cables=0.08)),
    "lmc": lambda: with_lmc(routegen.generate("torus:3x5", hosts=2), 1),
    "dragonfly": lambda: with_shuffled_lids(routegen.generate("dragonfly:3x2")),
}


def deploy(subnet, routing, merge=True, site=SITE):
    """Deploy to a mock host whose OpenSM has its files in the subnet's folder, or append the options by hand."""
    members = routing.fabric.endpoints.guid[routing.fabric.hosts].tolist()
    subnet.conf.write_text(f"{site}lmc {routing.fabric.lmc}\n{subnet.join_multicast(members)}")
    bundle, installed = subnet.folder / "bundle", subnet.folder / "installed routes"
    routegen.write_bundle(routing, bundle, install_dir=installed if merge else None)
    if merge:
        with MockHost(subnet.folder, "nvidia", 1).entered() as host:
            host.write("etc/sysconfig/opensm", f"OPTIONS='-F {subnet.conf}'\nOSM_CACHE_DIR={subnet.folder}\n")
            deploy_on_host(bundle, drained=True, discover=f"cat {bundle}/fabric.ibnetdiscover", settle=0)
    else:
        subnet.conf.write_text(subnet.conf.read_text() + (bundle / "opensm.conf").read_text())
        (subnet.folder / "guid2lid").write_text((bundle / "guid2lid").read_text())
    assert subnet.start_opensm()
    return bundle


def live_tables(subnet, fabric):
    """Parsed here, so that a fault shared by our writer and reader cannot hide."""
    table = np.full((len(fabric.lid_owner), len(fabric.switches)), 255, np.uint8)
    for block in subnet.run("dump_fts", "-n").split("Unicast lids")[1:]:
        switch = fabric.switch_index[int(re.search(r"guid (0x\w+)", block)[1], 16)]
        for lid, port in re.findall(r"^0x(\w+) (\d+)", block, re.MULTILINE):
            table[int(lid, 16), switch] = int(port)
    return table


def manager_node(routing):
    return routing.fabric.endpoints.ports[routing.managers[0]].node if routing.managers else None


@pytest.mark.parametrize(
    ("name", "engine", "lanes"),
    [
        *product(["torus", "damaged tree", "lmc"], ["ranked"], [1]),
        ("dragonfly", "ranked", 8),
        ("torus", "ranked", 4),
        ("damaged tree", "dfsssp", 8),
        ("dragonfly", "dfsssp", 8),
        ("torus", "lash", 8),
        ("lmc", "lash", 8),
        ("torus", "nue", 1),
        ("torus", "dor", 1),
        ("torus", "dor", 4),
        ("dragonfly", "updown", 1),
    ],
)
def test_opensm_holds_our_tables_and_ibdmchk_finds_no_loop(tmp_path, name, engine, lanes):
    fabric = FABRICS[name]()
    routing = routegen.route(fabric, engine, lanes=lanes)
    with Subnet(fabric, tmp_path, manager_node(routing)) as subnet:
        bundle = deploy(subnet, routing)
        assert np.array_equal(live_tables(subnet, routing.fabric), routing.ports)
        assert "priority 7" in subnet.run("sminfo")
        subnet.manager.terminate()
        subnet.manager.wait()
    assert (tmp_path / "opensm.mcfdbs").read_text().count("0xC001") >= len(set(fabric.endpoints.switch[fabric.hosts]))
    routegen.export(bundle, "ibdmchk", tmp_path / "export")
    if fabric.lmc:
        renumber_for_ibdmchk(tmp_path, routing.fabric)
    levels = tmp_path / "export" if routing.lanes > 1 else None
    assert not has_credit_loop(ibdmchk(tmp_path, fabric.lmc, levels))
    assert not has_credit_loop(ibdmchk(tmp_path / "export", fabric.lmc, tmp_path / "export"))
    if routing.lanes > 1:
        assert has_credit_loop(ibdmchk(tmp_path, fabric.lmc)), "these tables need their lanes"


def test_multicast_keeps_to_our_tree_and_closes_a_loop_without_it(tmp_path):
    fabric = FABRICS["torus"]()
    routing = routegen.route(fabric)
    with Subnet(fabric, tmp_path / "ours") as subnet:
        bundle = deploy(subnet, routing, merge=False)
        groups = subnet.run("dump_fts", "-M")
    channels, text = fabric.channels, (tmp_path / "ours" / "opensm.mcfdbs").read_text()
    used = {
        (fabric.switch_index[int(guid, 16)], int(port, 16))
        for guid, ports in re.findall(r"Switch (0x\w+)\n.*\n0xC001 :(.*)", text)
        for port in ports.split()
    }
    assert [pair in used for pair in zip(channels.src, channels.port, strict=True)] == routing.multicast.tolist()
    assert "0xc001" in groups

    with Subnet(routing.fabric, tmp_path / "theirs") as subnet:
        subnet.keep_lids()
        subnet.conf.write_text(SITE + subnet.join_multicast(fabric.endpoints.guid[fabric.hosts].tolist()))
        assert subnet.start_opensm("-R", "file,no_fallback", "-U", bundle / "opensm-lfts.dump")
    assert has_credit_loop(ibdmchk(tmp_path / "theirs"))


def test_saquery_returns_our_levels(tmp_path):
    fabric = routegen.generate("random:40x4", hosts=2)
    routing = routegen.route(fabric, lanes=8)
    ends, seen = routing.fabric.endpoints, set()
    pairs = np.random.default_rng(1).integers(len(ends.ports), size=(80, 2)).tolist()
    with Subnet(fabric, tmp_path, manager_node(routing)) as subnet:
        deploy(subnet, routing)
        for sender, receiver in [*pairs, (routing.managers[0], pairs[0][0])]:
            record = subnet.run("saquery", "--src-to-dst", f"{ends.lid[sender]}:{ends.lid[receiver]}")
            level = int(re.search(r"\bsl\.+(\w+)", record)[1], 16)
            assert level == routing.levels_in_force.between(sender, receiver)
            assert level == routing.levels_in_force.between(receiver, sender)
            seen.add(level)
        mapped = subnet.run("smpquery", "sl2vl", ends.lid[0], 3).splitlines()[-1]
        arbitration = subnet.run("smpquery", "vlarb", ends.lid[0], 3)
    assert len(seen) > 1
    assert re.findall(r"\d+", mapped.partition("|")[2])[: routing.lanes] == list(map(str, range(routing.lanes)))
    assert arbitration.count("0x40") == routing.lanes


@pytest.mark.parametrize(("shape", "loops"), [("torus:6", True), ("torus:5x5", True), ("mesh:6", False)])
def test_the_verifier_agrees_with_ibdmchk_on_minhop(tmp_path, shape, loops):
    fabric = routegen.generate(shape, hosts=2)
    with Subnet(fabric, tmp_path) as subnet:
        subnet.keep_lids()
        subnet.conf.write_text(SITE)
        assert subnet.start_opensm()
        (tmp_path / "fts").write_text(subnet.run("dump_fts"))
    ports = lfts.read(tmp_path / "opensm-lfts.dump", fabric)
    assert np.array_equal(ports, lfts.read(tmp_path / "fts", fabric))
    verdict = routegen.verify(Routing(fabric, ports, Levels.single(fabric)))
    assert has_credit_loop(ibdmchk(tmp_path)) == loops
    assert {finding.kind for finding in verdict.findings} == ({"credit_loop"} if loops else set())


@pytest.mark.parametrize("options", [[], ["-g"], ["--full"]])
def test_we_read_what_ibnetdiscover_prints(tmp_path, options):
    fabric = routegen.fail(routegen.generate("dragonflyplus:3x3", rate="4xQDR", parallel=2), cables=4)
    with Subnet(fabric, tmp_path, attach=max(fabric.nodes)) as subnet:
        subnet.keep_lids()
        assert subnet.start_opensm()
        found = ibnetdiscover.parse(subnet.run("ibnetdiscover", *options).split("\n"))
    assert (found.nodes, found.addresses, found.origin) == (fabric.nodes, fabric.addresses, max(fabric.nodes) + 1)
    assert [(a, b, str(link)) for a, b, link in found.cables] == [(a, b, str(link)) for a, b, link in fabric.cables]
    assert found.lanes == (8 if options == ["--full"] else None)


def test_a_file_with_plain_names_gets_the_guids_that_ibsim_gives_it(tmp_path):
    file = tmp_path / "plain.net"
    file.write_text(
        'Switch 8 "left"\n[1] "a"[2]\n[3] "right"[3]\n\nHca 2 "a"\n[2] "left"[1]\n\n'
        'Switch 8 "right"\n[1] "b"[1]\n[3] "left"[3]\n\nHca 1 "b"\n[1] "right"[1]\n'
    )
    routing = routegen.route(routegen.read_fabric(file))
    with Subnet(routing.fabric, tmp_path, topology=file) as subnet:
        deploy(subnet, routing)
        assert np.array_equal(live_tables(subnet, routing.fabric), routing.ports)


@pytest.mark.parametrize(
    "shape",
    ["fattree2:4x2", "kary:2x3", "hypercube:3", "hyperx:3x3", "slimfly:3", "kautz:2x2", "random:8x3", "mesh:2x3"],
)
def test_ibsim_loads_every_generated_shape(tmp_path, shape):
    fabric = routegen.generate(shape)
    with Subnet(fabric, tmp_path) as subnet:
        found = ibnetdiscover.parse(subnet.run("ibnetdiscover").split("\n"))
    assert [cable[:2] for cable in found.cables] == [cable[:2] for cable in fabric.cables]


def test_opensm_does_not_fall_back_to_minhop_on_a_broken_file(tmp_path):
    fabric = FABRICS["torus"]()
    routegen.write_bundle(routegen.route(fabric), tmp_path / "bundle")
    tables = tmp_path / "bundle" / "opensm-lfts.dump"
    tables.write_text(tables.read_text().replace(" 001 #", " 255 #"))
    with Subnet(fabric, tmp_path) as subnet:
        subnet.conf.write_text((tmp_path / "bundle" / "opensm.conf").read_text())
        assert not subnet.start_opensm()
    assert "minhop" not in subnet.log.read_text()


def test_appended_options_undo_a_sites_folding_of_lanes(tmp_path):
    routing = routegen.route(FABRICS["torus"](), "dor", lanes=4)
    with Subnet(routing.fabric, tmp_path, manager_node(routing)) as subnet:
        deploy(subnet, routing, merge=False, site=f"{SITE}max_op_vls 1\nqos_swe_sl2vl {'0,' * 15}0\n")
        mapped = subnet.run("smpquery", "sl2vl", routing.fabric.endpoints.lid[0], 3).splitlines()[-1]
    assert re.findall(r"\d+", mapped.partition("|")[2])[:4] == ["0", "1", "2", "3"]
