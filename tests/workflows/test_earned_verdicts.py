"""Inputs that look safe unless all of them is read and checked."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import routegen
from routegen.bundle.sources import read_routing, read_sides
from routegen.fabric.failures import trunks_of, without
from tests.support.fabrics import shortest_paths, with_lmc

RING = routegen.generate("torus:5")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    routegen.write_fabric(RING, "ring")


def safe_ports():
    return routegen.route(RING, "updown").ports


def write_fdbs(path, ports, fabric=RING):
    """As ibdiagnet writes them."""
    with path.open("a") as file:
        for node, column in zip(fabric.switches, ports.T, strict=True):
            file.write(f"osm_ucast_mgr_dump_ucast_routes: Switch {node.guid:#018x}\nPLFT_NUM: 0\n")
            file.write("LID    : Port : Hops : Optimal\n")
            for lid, port in list(enumerate(column))[1:]:
                file.write(f"{lid:#06x} : " + ("UNREACHABLE\n" if port == 255 else f"{port:03}  : 00   : yes\n"))
    return path


def messages(found):
    return " ".join(finding["message"] for finding in found["findings"])


def test_a_bundle_is_not_safe_on_ports_with_fewer_lanes():
    routegen.write_bundle(routegen.route(RING, "lash", lanes=8), "bundle")
    narrow = tuple(cable._replace(link=cable.link._replace(lanes=1)) for cable in RING.cables)
    routegen.write_fabric(replace(RING, cables=narrow), "narrow")
    assert routegen.audit("ring", "bundle")["safe"]
    assert not routegen.audit("narrow", "bundle")["safe"]


def test_the_lanes_that_ports_run_now_count_and_not_those_that_they_could(tmp_path):
    held_back = tuple(cable._replace(link=cable.link._replace(lanes=8, operational_lanes=1)) for cable in RING.cables)
    routegen.write_fabric(replace(RING, cables=held_back), "now")
    routegen.write_bundle(routegen.route(RING, "lash", lanes=8), "bundle")
    assert [finding["kind"] for finding in routegen.audit("now", "bundle")["findings"]] == ["lanes"]
    routegen.export("bundle", "ibdmchk", tmp_path / "live")
    assert routegen.audit("ring", "live")["safe"]
    assert not routegen.audit("now", "live")["safe"]

    routegen.write_bundle(routegen.route(routegen.read_fabric("now"), "lash", lanes=8), "bundle")
    assert "run only 1 of the 2 lanes" in routegen.audit("now", "bundle")["unchecked"][-1]


@pytest.mark.parametrize(("made_for", "running"), [(0, 2), (2, 0), (1, 2)])
def test_a_bundle_is_not_safe_under_another_lmc(made_for, running):
    lids = with_lmc(RING, 2).addresses
    old, new = (
        replace(RING, addresses={port: each._replace(lmc=min(each.lmc, lmc)) for port, each in lids.items()})
        for lmc in (made_for, running)
    )
    routegen.write_bundle(routing := routegen.route(old, "updown"), "bundle")
    routegen.write_fabric(new, "now")
    found = routegen.audit("now", "bundle")
    assert not found["safe"]
    assert f"the LMC is {running}, and the tables are for {made_for}" in messages(found)
    for other in (new, routegen.route(new, "updown")):
        assert not routegen.diff(routing, other)["transition_safe"]
        assert not routegen.diff(other, routing)["transition_safe"]


def test_every_file_of_a_bundle_has_a_checksum_that_is_checked(tmp_path):
    report = routegen.write_bundle(routegen.route(RING, "lash", lanes=2), "bundle")
    assert {*report["checksums"], "report.json"} == {path.name for path in (tmp_path / "bundle").glob("[!.]*")}
    for number, name in enumerate(report["checksums"]):
        copy = shutil.copytree("bundle", tmp_path / str(number))
        (copy / name).write_text((copy / name).read_text() + "# edited\n")
        with pytest.raises(routegen.InputError, match=f"{name}: .*its checksum"):
            routegen.audit("ring", copy)
        others = {key: value for key, value in report["checksums"].items() if key != name}
        for version in (1, 2):
            (copy / "report.json").write_text(json.dumps(report | {"checksums": others, "format_version": version}))
            with pytest.raises(routegen.InputError, match="missing or wrong"):
                routegen.audit("ring", copy)


@pytest.mark.parametrize("names", [("a.fdbs", "b.fdbs"), ("a.fdbs", "a.fdbs"), ("a.txt", "opensm.fdbs")])
def test_a_later_table_does_not_hide_an_earlier_one(tmp_path, names):
    (folder := tmp_path / "dumps").mkdir()
    write_fdbs(folder / names[0], shortest_paths(RING).ports)
    write_fdbs(folder / names[1], safe_ports())
    with pytest.raises(routegen.InputError, match=r"another table for .sw-"):
        routegen.audit("ring", folder)


def test_a_virtual_ports_lid_is_checked(tmp_path):
    safe, hosts = safe_ports(), RING.endpoints.lid[RING.hosts]
    assert routegen.audit("ring", write_fdbs(tmp_path / "safe", np.vstack([safe, safe[hosts]])))["safe"]
    looping = np.vstack([safe, shortest_paths(RING).ports[hosts]])
    assert "Credit loop" in messages(routegen.audit("ring", write_fdbs(tmp_path / "looping", looping)))

    off = np.where(looping == 1, 9, looping)  # the same routes, to ports that have no cable
    off[: len(safe)] = safe
    assert "Credit loop" in messages(routegen.audit("ring", write_fdbs(tmp_path / "off", off)))
    round_the_ring = [
        RING.channels.port[(RING.channels.src == at) & (RING.channels.dst == (at + 1) % 5)] for at in range(5)
    ]
    circling = np.vstack([safe, np.ravel(round_the_ring)])
    assert "forwarding loop" in messages(routegen.audit("ring", write_fdbs(tmp_path / "circling", circling)))
    nowhere = routegen.audit("ring", write_fdbs(tmp_path / "nowhere", np.vstack([safe, [9] * 5])))
    assert nowhere["safe"]
    assert "such as 11" in nowhere["unchecked"][-1]


def test_repairs_keep_virtual_lids_even_while_their_host_is_off(tmp_path):
    safe, hosts = safe_ports(), RING.endpoints.lid[RING.hosts]
    write_fdbs(tmp_path / "0", np.vstack([safe, safe[hosts]]))
    last = RING.endpoints.ports[-1]
    host_off = without(RING, [cable for cable in RING.cables if last in cable[:2]])
    for step, fabric in enumerate([RING, without(RING, trunks_of(RING)[:1]), host_off, RING], 1):
        routegen.write_fabric(fabric, "now")
        routegen.repair_bundle("now", str(step - 1), str(step))
        routing = routegen.read_bundle(str(step))
        assert routegen.audit("now", str(step), strict=True)["safe"]
        for lid, host in zip(range(11, 16 - (fabric is host_off)), hosts, strict=False):
            path = routegen.trace(routing, "sw-2", str(lid))
            assert path["delivered"]
            assert path["destination"] == routegen.trace(routing, "sw-2", str(host))["destination"]
    assert "virtual ports lose" in routegen.diff(routing, routegen.route(RING, "updown"))["transition_reasons"][-1]

    report = json.loads((path := tmp_path / "4" / "report.json").read_text())
    path.write_text(json.dumps(report | {"virtual_lids": []}))
    with pytest.raises(routegen.InputError, match='"virtual_lids" is missing or wrong'):
        routegen.read_bundle("4")


def test_a_virtual_lid_that_dump_fts_names_after_its_physical_port(tmp_path):
    ports, guids = safe_ports(), RING.endpoints.guid[RING.lid_owner].tolist()
    with (tmp_path / "fts").open("w") as file:
        for node, column in zip(RING.switches, ports.T, strict=True):
            file.write(f"Unicast lids [0x0-0x14] of switch Lid 1 guid {node.guid:#018x} (x):\n")
            for lid, like in [*zip(range(1, 11), range(1, 11), strict=True), (20, 1)]:
                file.write(f"{lid:#06x} {column[like]:03} : (Channel Adapter portguid {guids[like]:#018x}: 'x')\n")
            file.write("11 valid lids dumped\n")
    assert routegen.read_tables(RING, "fts").fabric.virtual_lids == {20: guids[1]}


def test_the_lid_that_dump_fts_leaves_out_is_unchecked_and_no_difference(tmp_path):
    host = RING.endpoints.ports[-1]
    fabric = replace(RING, addresses={**RING.addresses, host: RING.addresses[host]._replace(lid=64)})
    routing = routegen.route(fabric, "updown")
    with (tmp_path / "fts").open("w") as file:
        for node, column in zip(fabric.switches, routing.ports.T, strict=True):
            file.write(f"Unicast lids [0x0-0x40] of switch Lid 1 guid {node.guid:#018x} (x):\n")
            file.writelines(f"{lid:#06x} {port:03}\n" for lid, port in enumerate(column[:64]) if port != 255)
            file.write("9 valid lids dumped\n")
    live = routegen.read_tables(fabric, "fts")
    assert routegen.verify(live).safe
    assert any("LID 64" in what for what in routegen.verify(live).unchecked)
    assert routegen.diff(routing, live)["changed_entries"] == routegen.diff(live, routing)["changed_entries"] == 0


def test_diff_does_not_pass_tables_that_are_not_whole(tmp_path):
    routing = routegen.route(RING, "updown")
    cut = routegen.read_tables(RING, write_fdbs(tmp_path / "cut", routing.ports[:-2]))
    assert not routegen.diff(cut, routing)["transition_safe"]
    assert not routegen.diff(routing, cut)["transition_safe"]


@pytest.mark.parametrize(("size", "fits"), [(11, True), (10, False)])
def test_lids_must_fit_each_switchs_table(size, fits):
    switch = RING.switches[2]
    small = replace(RING, nodes={**RING.nodes, switch.guid: switch._replace(lft_size=size)})
    routing = routegen.route(RING, "updown")
    assert routegen.verify(replace(routing, fabric=small)).safe == fits
    for job in (lambda: routegen.route(small, "updown"), lambda: routegen.repair(routing, small).routing):
        if fits:
            assert routegen.verify(job()).safe
        else:
            with pytest.raises(routegen.InputError, match=r"LID 10 of .* is beyond the table of .sw-2"):
                job()


def test_ibdiagnets_folder_is_a_fabric_and_its_tables(tmp_path):
    (folder := tmp_path / "ibdiagnet2").mkdir()
    routing = routegen.route(RING, "updown")
    routegen.write_fabric(RING, folder / "ibdiagnet2.ibnetdiscover")
    (folder / "ibdiagnet2.pm").write_text("0x0001 is no entry of a table\n")
    assert isinstance(read_sides(folder)[0], routegen.Fabric)
    with pytest.raises(routegen.InputError, match="ibdiagnet --routing"):
        routegen.audit(folder, folder)

    write_fdbs(folder / "ibdiagnet2.fdbs", routing.ports)
    for tree, is_safe in ((routing.multicast, True), (np.ones_like(routing.multicast), False)):
        with (folder / "ibdiagnet2.mcfdbs").open("w") as file:
            for at, node in enumerate(RING.switches):
                ports = "".join(f" {port:#05x}" for port in [1, *RING.channels.port[tree & (RING.channels.src == at)]])
                file.write(f"\nSwitch {node.guid:#018x}\nLID    : Out Port(s)\n0xc000 :{ports}\n")
        found = routegen.audit(folder, folder)
        assert (found["safe"], found["unchecked"]) == (is_safe, ())
    assert np.array_equal(read_routing(folder).ports, routing.ports)

    (folder / "ibdiagnet2.far").write_text("LFT Definition:\n0x0001 1 Static 0\n0x0002 2 Free 3\n")
    with pytest.raises(routegen.InputError, match=r"far:3: the switches use adaptive routing"):
        routegen.audit(folder, folder)
