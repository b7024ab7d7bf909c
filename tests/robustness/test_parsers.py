"""The quick, seeded version of `fuzz`, and the faults that must not come back."""

import gzip
import json
import random
import re
import shutil
from functools import cache

import networkx as nx
import pytest
from hypothesis import given, settings

import routegen
from routegen.bundle import layout
from routegen.sim.arbitration import TrafficClass
from tests.robustness import samples
from tests.robustness.parsers import PARSERS, exercise
from tests.robustness.samples import damaged, exported, in_bundle
from tests.support.fabrics import seeds


@cache
def samples_of(name):
    return PARSERS[name].samples()


@pytest.mark.parametrize("name", PARSERS)
def test_samples_are_read_and_damaged_ones_read_soundly_or_refused(name, tmp_path):
    assert all(exercise(name, sample, tmp_path) for sample in samples_of(name))

    @settings(max_examples=150)
    @given(seeds)
    def damage(seed):
        rng = random.Random(seed)
        data = rng.choice(samples_of(name))
        for _ in range(rng.choice([1, 1, 2, 3])):
            data = damaged(data, rng)
        exercise(name, data, tmp_path)

    damage()


def read(name, data, folder):
    (folder / PARSERS[name].file).write_bytes(data)
    return PARSERS[name].read(folder / PARSERS[name].file)


def second_heading_as(heading):
    first, second, rest = exported("opensm.mcfdbs").split(b"Switch", 2)
    return first + b"Switch" + second + heading + rest[19:]


def report_with(**entries):
    return json.dumps(json.loads(in_bundle(layout.REPORT)) | entries).encode()


def checksums_without(name):
    return {key: value for key, value in json.loads(in_bundle(layout.REPORT))["checksums"].items() if key != name}


REFUSED = [
    ("port list", lambda: b"CA 6 0 0x0200000200000002 4x QDR - SW 8 3 0x0200000100000000 ( 'a' - 'b' )", ":1: .*port"),
    ("iblinkinfo", lambda: b'"a" 1 1[ ] ==( )==> 1 1[ ] "" (' * 3000 + b"x", ":1: this line is over the limit"),
    ("edge list", lambda: b"a b {1, 2}", ":1: expected"),
    ("edge list", lambda: b"a b {" + b"-" * 50_000 + b"1: 1}", ":1: expected"),
    ("graphml", lambda: re.sub(rb"<(node|edge).*\n", b"", samples.GRAPHML), "no node"),
    ("graphml", lambda: samples.GRAPHML.replace(b">2<", b">-2<"), "-2 is no number of hosts"),
    ("graphml", lambda: samples.GRAPHML.replace(b">2<", b">2.5<").replace(b'"int"', b'"float"'), "no number of hosts"),
    ("multicast tables", lambda: second_heading_as(b""), ":8: .*is a heading lost"),
    ("multicast tables", lambda: second_heading_as(b"Switch 0x0200000100000100 (sw-1)"), ":6: .*GUID alone"),
    ("sl2vl", lambda: samples.under_a_heading(f"1 2 :{' 0' * 16}\n1 2 :{' 1' * 16}\n"), ":5: .*is a heading lost"),
    ("path levels", lambda: exported("opensm.psl").decode().encode("utf-16"), ":1: .*UTF-16"),
    ("qos policy", lambda: in_bundle(layout.POLICY).replace(b"sl: 1", b"sl: 16"), "not as routegen writes it"),
    ("qos policy", lambda: in_bundle(layout.POLICY).replace(b"0x02", b"9" * 5000), "not as routegen writes it"),
    ("qos policy", lambda: in_bundle(layout.POLICY).replace(b"source: ", b"source: x"), "not defined"),
    ("report", lambda: b"[" * 50_000, "nesting too deep"),
    ("report", lambda: report_with(lanes=1), '"lanes" is missing or wrong'),
    ("report", lambda: report_with(lanes=1, checksums=checksums_without(layout.POLICY)), '"lanes" is missing or wrong'),
    ("report", lambda: report_with(study_only=True), '"study_only" is missing or wrong'),
    ("report", lambda: report_with(managers=["0x1"]), '"managers" is missing or wrong'),
    ("report", lambda: report_with(install_dir="a\0"), '"install_dir" is missing or wrong'),
    ("report", lambda: report_with(merged_conf=7), '"merged_conf" is missing or wrong'),
    ("report", lambda: report_with(usual_load=float("nan")), '"usual_load" is missing or wrong'),
    ("report", lambda: report_with(steps=None), '"steps" is missing or wrong'),
]


@pytest.mark.parametrize(("name", "data", "message"), REFUSED)
def test_what_is_refused(name, data, message, tmp_path):
    with pytest.raises(routegen.InputError, match=message):
        read(name, data(), tmp_path)


@pytest.mark.parametrize(
    ("name", "odd", "clean"),
    [
        ("edge list", b"a b\f\nb c {'note': '\\q'}", b"a b\nb c"),
        ("graphml", samples.GRAPHML.replace(b' attr.type="int"', b""), samples.GRAPHML),
    ],
)
def test_what_changes_nothing(name, odd, clean, tmp_path):
    assert read(name, odd, tmp_path) == read(name, clean, tmp_path)


def test_an_edge_list_is_read_without_counting_its_edges_at_each_line(tmp_path, monkeypatch):
    monkeypatch.setattr(nx.reportviews.MultiEdgeView, "__len__", None)
    (tmp_path / "ring.edges").write_text("a b\nb c\nc a\n")
    assert len(routegen.read_fabric(tmp_path / "ring.edges", hosts=0).cables) == 3


@pytest.mark.parametrize("text", ["a:1e-320", "a:2,5", "a:1,high=no", "a:1,load=0.1,load=0.2"])
def test_an_ambiguous_class_is_refused(text):
    with pytest.raises(routegen.InputError, match="class"):
        TrafficClass.parse(text)


def test_a_message_spells_out_control_characters():
    assert str(routegen.InputError("a\x1b[2J", "b\n")) == r"b\n: a\x1b[2J"


def test_a_name_too_long_for_a_file_gets_a_message(cli):
    assert "there is no traffic" in cli("simulate", "torus:3", "--traffic", "x" * 300, code=2).stderr
    assert "too long" in cli("report", "x" * 300, code=2).stderr


def test_a_copy_on_one_lane_opens_beside_the_policy_of_an_earlier_one(tmp_path):
    routegen.write_bundle(routegen.route(routegen.generate("mesh:2x2"), "updown"), tmp_path / "new")
    for source in (samples.BUNDLE, tmp_path / "new"):
        shutil.copytree(source, tmp_path / "copy", dirs_exist_ok=True)
    assert routegen.read_bundle(tmp_path / "copy").lanes == 1


def test_a_bundle_with_gzipped_tables_is_refused_as_opensm_would_not_load_it(tmp_path):
    shutil.copytree(samples.BUNDLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / layout.TABLES).write_bytes(gzip.compress(in_bundle(layout.TABLES)))
    with pytest.raises(routegen.InputError, match="checksum"):
        routegen.read_bundle(tmp_path)
