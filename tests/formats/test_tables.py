from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

import routegen
from routegen.formats import lfts
from tests.support.fabrics import fabrics, shortest_paths


def text_of(routing):
    return b"".join(lfts.render(routing))


@given(fabrics)
def test_the_text_is_what_plain_formatting_gives(fabric):
    routing = shortest_paths(fabric)
    routing.ports[-1, 0] = 255
    owner, guids = routing.fabric.lid_owner, routing.fabric.endpoints.guid
    expected = [
        f"{lid:#06x} {port:03} # portguid {guids[owner[lid]]:#018x}"
        for column in routing.ports.T
        for lid, port in enumerate(column)
        if port != 255
    ]
    assert [line for line in text_of(routing).decode().splitlines() if not line.startswith("Unicast")] == expected


@pytest.mark.parametrize(
    "change", [bytes, bytes.upper, bytes.rstrip, lambda text: b"log\n" + text.replace(b"\n", b"\r\n\r\n ")]
)
def test_tables_read_back_across_chunks(tmp_path, monkeypatch, change):
    monkeypatch.setattr(lfts, "_CHUNK", 199)
    routing = shortest_paths(routegen.generate("torus:3x3"))
    (tmp_path / "lfts").write_bytes(change(text_of(routing)))
    assert np.array_equal(lfts.read(tmp_path / "lfts", routing.fabric), routing.ports)


@pytest.mark.parametrize("entry", [b"0x0002 256", b"0x0002", b"0x12345 001", b"0x0002 1x", b"0x 001"])
def test_a_broken_entry_is_named(tmp_path, entry):
    routing = shortest_paths(routegen.generate("mesh:2"))
    lines = text_of(routing).split(b"\n")
    (tmp_path / "lfts").write_bytes(b"\n".join([*lines[:2], entry, *lines[3:]]))
    with pytest.raises(routegen.InputError, match="lfts:3: "):
        lfts.read(tmp_path / "lfts", routing.fabric)


def test_a_name_cannot_break_or_fake_a_line():
    fabric = routegen.generate("mesh:2")
    name = "a\n0x0001 007 # portguid 0x1 guid 0x2" + "\U0001f600" * 2000
    fabric = replace(fabric, nodes={guid: node._replace(name=name) for guid, node in fabric.nodes.items()})
    lines = text_of(shortest_paths(fabric)).splitlines()
    assert len(lines) == 2 * 5
    assert all(len(line) < 1000 and line.count(b"guid 0x") == 1 for line in lines)


def test_two_files_may_hold_the_same_table_for_a_switch_but_not_different_ones(tmp_path):
    fabric = routegen.generate("mesh:2")
    table = f"Unicast lids of switch guid {fabric.switches[0].guid:#018x}:\n0x0001 %03d\n1 lids dumped\n"
    (tmp_path / "a").write_text(table % 1)
    (tmp_path / "b").write_text(table % 1)
    assert routegen.read_tables(fabric, tmp_path).ports[1, 0] == 1
    (tmp_path / "b").write_text(table % 2)
    with pytest.raises(routegen.InputError, match=r"b: an earlier file has another table for .sw-0"):
        routegen.read_tables(fabric, tmp_path)
