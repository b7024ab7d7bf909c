import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import routegen
from tests.support.fabrics import fabrics, shortest_paths

FILES = {"opensm-lfts.dump", "opensm-lid-matrix.dump", "guid2lid", "opensm.conf", "report.json", "fabric.ibnetdiscover"}
FILES |= {"opensm-hop-weights.conf"}


def ring(switches=6, **settings):
    return routegen.route(routegen.generate(f"torus:{switches}"), "lash" if settings else "updown", **settings)


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.exists()}


def all_levels(routing):
    source, target, table = routing.levels_in_force
    return table[source][:, target].tolist()


@given(fabrics, st.sampled_from([("lash", False), ("nue", True), ("updown", False)]))
def test_a_bundle_reads_back_whole(tmp_path_factory, fabric, how):
    routing, folder = (
        routegen.route(fabric, how[0], lanes=8, sl_per_direction=how[1]),
        tmp_path_factory.mktemp("bundle"),
    )
    routegen.write_bundle(routing, folder)
    back = routegen.read_bundle(folder)
    assert np.array_equal(back.ports, routing.ports)
    assert np.array_equal(back.multicast, routing.multicast)
    assert all_levels(back) == all_levels(routing)
    assert (back.fabric.addresses, back.managers, back.settings) == (
        routing.fabric.addresses,
        routing.managers,
        routing.settings,
    )
    assert (folder / "opensm.conf").exists() != routing.study_only


def test_a_bundle_of_format_1_opens_whole():
    routing = routegen.read_bundle(Path(__file__).with_name("format-1"))
    assert (routing.lanes, len(routing.fabric.switches), routing.managers) == (2, 5, (5,))
    assert routegen.verify(routing).safe
    assert routegen.measure(routing).max_load == 3


def test_an_unsafe_routing_is_never_written(tmp_path):
    unsafe = replace(shortest_paths(routegen.generate("torus:6")), multicast=ring().multicast)
    with pytest.raises(routegen.RoutingError, match=r"not safe.*Credit loop"):
        routegen.write_bundle(unsafe, tmp_path / "bundle")
    assert not list(tmp_path.iterdir())


def test_replacing_keeps_other_files_and_drops_our_stale_ones(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    routegen.write_bundle(ring(lanes=2), tmp_path)
    assert visible(tmp_path).keys() == FILES | {"qos-policy.conf", "notes.txt"}
    routegen.write_bundle(ring(), tmp_path)
    assert len(list(tmp_path.iterdir())) == len(FILES) + 3
    assert visible(tmp_path)["notes.txt"] == b"mine"


def test_a_file_that_we_did_not_write_is_not_replaced(tmp_path):
    (tmp_path / "opensm.conf").write_text("m_key 0x1\n")
    for target in (tmp_path, tmp_path / "opensm.conf"):
        with pytest.raises(routegen.OutputError, match=r"opensm\.conf: "):
            routegen.write_bundle(ring(), target)
    assert visible(tmp_path) == {"opensm.conf": b"m_key 0x1\n"}


@pytest.mark.parametrize("links", [True, False])
def test_a_copy_opens(tmp_path, links):
    routegen.write_bundle(ring(), tmp_path / "one")
    shutil.copytree(tmp_path / "one", tmp_path / "two", symlinks=links)
    shutil.rmtree(tmp_path / "one")
    assert routegen.verify(routegen.read_bundle(tmp_path / "two")).safe


def test_a_sites_keys_stay_private_and_its_bytes_unchanged(tmp_path):
    (tmp_path / "site.conf").write_bytes(b"# caf\xe9\nm_key 0x1234\n")
    routegen.write_bundle(ring(), tmp_path / "bundle", opensm_conf=tmp_path / "site.conf")
    assert (tmp_path / "bundle" / "opensm.conf").stat().st_mode & 0o077 == 0
    assert (tmp_path / "bundle" / "opensm.conf").read_bytes().startswith(b"# caf\xe9\nm_key 0x1234\n")


def test_runs_into_one_folder_do_not_mix(tmp_path):
    routings = [ring(switches) for switches in range(3, 11)]

    def write_and_read(routing):
        routegen.write_bundle(routing, tmp_path)
        return routegen.verify(routegen.read_bundle(tmp_path)).safe

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, routings * 3))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("opensm-lfts.dump", lambda text: text[:-41], "checksum"),
        ("report.json", lambda text: text[:99], r"report.json:\d+: this is not JSON"),
        ("report.json", lambda text: json.dumps(json.loads(text) | {"format_version": 3}), "newer routegen"),
        ("report.json", lambda text: "[]", "missing or wrong"),
    ],
)
def test_a_damaged_bundle_is_refused(tmp_path, name, change, message):
    routegen.write_bundle(ring(), tmp_path)
    (tmp_path / name).write_text(change((tmp_path / name).read_text()))
    with pytest.raises(routegen.InputError, match=message):
        routegen.read_bundle(tmp_path)
