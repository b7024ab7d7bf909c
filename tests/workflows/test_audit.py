"""Judging and comparing what operators have, with samples made by the real tools."""

import json
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given

import routegen
from routegen.analysis.transition import transition_cycle
from routegen.fabric.failures import without
from routegen.formats import lfts
from tests.support import naive
from tests.support.fabrics import fabrics, seeds, shortest_paths, with_lmc
from tests.support.opensm import Subnet, has_credit_loop, ibdmchk

LISTS = {"ports": ["ibnetdiscover", "-p"], "links": ["iblinkinfo"], "lines": ["iblinkinfo", "--line"]}


@pytest.fixture(scope="module", params=[0, 1], ids=["lmc0", "lmc1"])
def live(request, opensm, tmp_path_factory):
    """A damaged torus under minhop, with every kind of dump of it."""
    whole = routegen.generate("torus:5x5", hosts=2, rate="4xQDR")
    wide = {guid: node._replace(ports=65) if node.ports > 1 else node for guid, node in whole.nodes.items()}
    fabric = with_lmc(routegen.fail(replace(whole, nodes=wide), cables=2), request.param)
    folder = tmp_path_factory.mktemp("live")
    (folder / "routes").mkdir()
    with Subnet(fabric, folder) as subnet:
        subnet.keep_lids()
        members = subnet.join_multicast(fabric.endpoints.guid[fabric.hosts].tolist())
        subnet.conf.write_text(f"log_flags 0x43\nlmc {fabric.lmc}\n{members}")
        assert subnet.start_opensm()
        for name, command in (LISTS | {"fts": ["dump_fts"]}).items():
            (folder / name).write_text(f"ibwarn: [1] a diagnostic\n{subnet.run(*command)}")
        for lid in fabric.endpoints.lid[: len(fabric.switches)]:
            (folder / "routes" / f"{lid}.txt").write_text(subnet.run("ibroute", lid))
    return fabric, folder


@pytest.mark.parametrize("name", [*LISTS, "opensm-subnet.lst"])
def test_every_list_of_cables_gives_the_fabric_and_no_cut_of_it_does(live, tmp_path, name):
    fabric, folder = live
    assert routegen.diff(fabric, routegen.read_fabric(folder / name)) == {"changes": {}}
    text = (folder / name).read_text()
    for end in np.random.default_rng(1).integers(len(text) - 200, size=40):
        (tmp_path / "cut").write_text(text[:end])
        try:
            changes = routegen.diff(fabric, routegen.read_fabric(tmp_path / "cut"))["changes"]
        except routegen.InputError:
            continue
        assert not changes, "only ports that are down were cut off"


@pytest.mark.parametrize(
    ("listed", "tables"), [("ports", "fts"), ("links", "routes"), ("lines", "opensm.fdbs"), ("opensm-subnet.lst", ".")]
)
def test_every_dump_of_the_tables_gives_the_same_routing_and_its_loop(live, listed, tables):
    fabric, folder = live
    routing = routegen.read_tables(routegen.read_fabric(folder / listed), folder / tables)
    assert routing.fabric.lmc == fabric.lmc
    assert np.array_equal(routing.ports, lfts.read(folder / "opensm-lfts.dump", fabric))
    verdict = routegen.verify(routing)
    assert {finding.kind for finding in verdict.findings} == {"credit_loop"}
    assert bool(verdict.unchecked) == (tables != ".")


def test_a_missing_or_cut_table_is_named(cli, tmp_path):
    routing = routegen.route(routegen.generate("mesh:3"))
    routegen.write_fabric(routing.fabric, tmp_path / "fabric")
    parts = list(lfts.render(routing))
    (tmp_path / "tables").write_bytes(b"".join(parts[:3]) + parts[3][: 41 * 4])
    out = cli("verify", "fabric", "tables", code=1).stdout
    assert 'The table of "sw-1" (0x0200000100000100), LID 5, is corrupt: it breaks off after LID 4' in out
    assert 'The table of "sw-2" (0x0200000100000200), LID 6, is missing' in out


def test_real_tables(real_dumps):
    avakas = routegen.read_fabric(real_dumps / "avakas.ports")
    assert list(avakas.counts().values()) == [25, 281, 0, 569]
    found = routegen.audit(real_dumps / "avakas.ports", real_dumps / "avakas.ibroutes")
    assert found["figures"]["stretch"] == 1
    assert "table" not in [finding["kind"] for finding in found["findings"]]
    found = routegen.audit(real_dumps / "plafrim2.ports", real_dumps / "plafrim2.ibroutes")
    assert not found["safe"]
    assert ["LID 60, is corrupt" in each["message"] for each in found["findings"] if each["kind"] == "table"] == [True]


@pytest.mark.parametrize(("engine", "lanes"), [("dor", 4), ("lash", 8)])
def test_lanes_from_ibdmchks_files_and_folded_ones(opensm, tmp_path, engine, lanes):
    routegen.write_bundle(routegen.route(routegen.generate("torus:5x5"), engine, lanes=lanes), tmp_path / "bundle")
    routegen.export(tmp_path / "bundle", "ibdmchk", tmp_path)
    for folded in (False, True):
        if folded:
            (tmp_path / "opensm.slvl").write_text((tmp_path / "opensm.slvl").read_text().replace(" 0x01 ", " 0x00 "))
        found = routegen.audit(tmp_path / "opensm-subnet.lst", tmp_path, strict=True)
        assert has_credit_loop(ibdmchk(tmp_path, levels=tmp_path)) == folded != found["safe"]


def test_opensms_sl2vl_dump(opensm, tmp_path):
    fabric = routegen.generate("mesh:3")
    with Subnet(fabric, tmp_path) as subnet:
        subnet.keep_lids()
        subnet.conf.write_text(f"log_flags 0x43\nqos TRUE\nqos_sl2vl 3,2,1{',0' * 13}\n")
        assert subnet.start_opensm()
    assert routegen.read_tables(fabric, tmp_path).sl2vl[1, 2, 3].tolist() == [3, 2, 1] + [0] * 13


def test_maps_that_differ_by_switch():
    swapping = np.tile(np.arange(16, dtype=np.uint8), (7, 4, 4, 1))
    swapping[0, :, :, :2] = 1, 0
    fabric = routegen.generate("torus:7")
    assert routegen.verify(replace(routegen.route(fabric, "dor", lanes=2), sl2vl=swapping)).safe
    finding, _ = routegen.verify(replace(shortest_paths(fabric), sl2vl=swapping)).findings
    assert sorted(step.lane for step in finding.cycle) == [0] * 6 + [1]


def test_the_preflight_check_lists_changes_and_whether_the_tables_hold(cli, tmp_path):
    fabric = routegen.generate("torus:3x3", hosts=2)
    routegen.write_bundle(routegen.route(fabric), tmp_path / "bundle")
    for name, cable, code in (("host", fabric.cables[0], 0), ("trunk", fabric.cables[2], 1)):
        routegen.write_fabric(without(fabric, [cable]), tmp_path / name)
        found = json.loads(cli("verify", name, "bundle", "--json", code=code).stdout)
        assert len(found["changes"]["cables_lost"]) == 1
        assert found["changes"].keys() == ({"cables_lost"} if code else {"cables_lost", "end_ports_lost"})
    assert "which has no cable" in found["findings"][-1]["message"]
    routegen.write_fabric(routegen.generate("torus:3x3", hosts=3), tmp_path / "grown")
    assert "End ports added (9)" in cli("verify", "grown", "bundle", code=1).stdout


def test_a_lesser_finding_fails_only_when_strict(cli, tmp_path):
    ring = nx.cycle_graph(5)
    nx.set_node_attributes(ring, {0: 2}, "hosts")
    routing = shortest_paths(routegen.from_networkx(ring))
    routegen.write_fabric(routing.fabric, tmp_path / "fabric")
    (tmp_path / "tables").write_bytes(b"".join(lfts.render(routing)))
    assert "Lesser finding. Credit loop" in cli("verify", "fabric", "tables").stdout
    assert "NOT SAFE. Credit loop" in cli("verify", "fabric", "tables", "--strict", code=1).stdout


@given(fabrics, seeds)
def test_a_transition_is_safe_exactly_when_no_mixture_has_a_cycle(fabric, seed):
    old, new = routegen.route(fabric, "updown"), routegen.route(fabric, "nue" if seed % 2 else "updown")
    assert bool(transition_cycle(old, new)) != naive.transition_is_safe(old, new)


def test_diff_of_a_bundle_against_tables_read_back_and_against_another(cli, tmp_path):
    fabric = routegen.generate("torus:6")
    one, other = (routegen.route(fabric, "updown", root=root) for root in ("sw-0", "sw-3"))
    routegen.write_bundle(one, tmp_path / "one")
    routegen.write_bundle(other, tmp_path / "other")
    (tmp_path / "back").write_bytes(b"".join(lfts.render(one)))
    assert "The tables are the same.\nThe transition is safe." in cli("diff", "one", "back").stdout
    found = json.loads(cli("diff", "back", "other", "--json", code=1).stdout)
    assert found["changed_entries"] == (one.ports != other.ports).sum() > 0
    assert "drain the jobs" in cli("diff", "one", "other", code=1).stdout
    assert "--fabric" in cli("diff", "back", "back", code=2).stderr


def test_trace_by_name_guid_or_lid(cli, tmp_path):
    routing = routegen.route(routegen.generate("mesh:3"))
    by_name = routegen.trace(routing, "HOST00000", "host00002 HCA-1")
    assert [hop["enters"].split('"')[1] for hop in by_name["hops"]] == ["sw-0", "sw-1", "sw-2", "host00002 HCA-1"]
    assert by_name == routegen.trace(routing, "0x0200000200000001", "3") == routegen.trace(routing, "1", "0x3")
    routegen.write_bundle(routing, tmp_path / "bundle")
    assert cli("trace", "bundle", "1", "sw-2").stdout.endswith("It arrives.\n")
    assert "no port has" in cli("trace", "bundle", "1", "99", code=2).stderr
    routing.ports[3, 1] = 255
    assert "has no entry" in routegen.trace(routing, "1", "3")["fault"]


def test_info_points_out_missing_uplinks_and_single_cables():
    tree = routegen.generate("fattree2:5x2")
    uplink = next(cable for cable in tree.cables if cable.b.node in tree.switch_index)
    bridges, short = routegen.describe(without(tree, [uplink]))["oddities"]
    assert bridges.startswith('Single cables whose loss would split the fabric (1): "leaf-0"')
    assert '"leaf-0" (0x0200000100000000) has 1 of 2' in short


def test_a_list_that_may_hide_an_lmc_is_refused_by_route_too(live):
    fabric, folder = live
    listed = routegen.read_fabric(folder / "ports")
    if fabric.lmc:
        with pytest.raises(routegen.InputError, match="does not show the LMC"):
            routegen.route(listed)
    else:
        assert routegen.verify(routegen.route(listed)).safe


def test_a_changed_switch_lid_fails_the_preflight_check_and_a_changed_host_lid_does_not(tmp_path):
    routing = routegen.route(routegen.generate("torus:3x3"))
    routegen.write_bundle(routing, tmp_path / "bundle")
    fabric = routing.fabric
    for port, kinds in ((fabric.endpoints.ports[0], ["multicast"]), (fabric.endpoints.ports[-1], [])):
        moved = {**fabric.addresses, port: fabric.addresses[port]._replace(lid=99)}
        routegen.write_fabric(replace(fabric, addresses=moved), tmp_path / "moved")
        found = routegen.audit(tmp_path / "moved", tmp_path / "bundle")
        assert list(found["changes"]) == ["lids_changed"]
        assert [finding["kind"] for finding in found["findings"]] == kinds
        assert found["safe"] == (not kinds)


def test_every_format_names_both_ends_of_a_cable_that_disagree(tmp_path):
    line = "SW {0} {1} 0x{0:016x} 4x QDR - SW {2} {3} 0x{2:016x} ( 's{0}' - 's{2}' )\n".format
    record = 'Switch 2 "s{}"\n[1] "s{}"[{}]\n'.format
    for text in (line(1, 1, 2, 1) + line(2, 1, 1, 2), record(1, 2, 1) + record(2, 1, 2)):
        (tmp_path / "dump").write_text(text)
        with pytest.raises(routegen.InputError, match=r'port 1 of "s1" leads to port 1 of "s2", but .* port 2 of "s1"'):
            routegen.read_fabric(tmp_path / "dump")


@pytest.mark.parametrize(
    ("old", "new"), [("\n", "\r"), ("\n", "\r\n"), (" ", "\u00a0"), ("Switch", "\x1b[1;31mSwitch\x1b[0m")], ids=repr
)
def test_dumps_as_terminals_and_editors_save_them(live, tmp_path, old, new):
    fabric, folder = live
    maps = "".join(f"{into} {out} : {'3 ' * 16}\n" for into in range(8) for out in range(1, 8))
    (tmp_path / "lanes").write_text(
        "".join(f"Switch {node.guid:#018x}, base LID 1\n{maps}" for node in fabric.switches)
    )
    files = {"tables": folder / "fts", "multicast": folder / "opensm.mcfdbs", "sl2vl": tmp_path / "lanes"}
    for name, path in files.items():
        text = path.read_text()
        (tmp_path / name).write_bytes(text.replace(old, new).encode())
    clean, saved = (routegen.read_tables(fabric, **each) for each in (files, {name: tmp_path / name for name in files}))
    assert saved.sl2vl[1, 1, 2, 0] == 3
    assert np.array_equal(saved.ports, clean.ports)
    assert np.array_equal(saved.groups, clean.groups)


def test_an_empty_multicast_dump_is_no_check_of_multicast(live, tmp_path):
    fabric, folder = live
    (tmp_path / "empty").touch()
    assert routegen.verify(routegen.read_tables(fabric, folder / "fts", multicast=tmp_path / "empty")).unchecked
