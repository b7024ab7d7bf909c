import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

import routegen
from routegen.formats import lfts
from tests.support import naive_lfts
from tests.support.fabrics import fabrics, seeds, shortest_paths, with_lmc, with_shuffled_lids


def text_of(routing):
    return b"".join(lfts.render(routing))


@given(fabrics)
def test_the_text_is_what_plain_formatting_gives(fabric):
    routing = shortest_paths(fabric)
    routing.ports[-1, 0] = 255
    addresses = sorted(routing.fabric.addresses.items(), key=lambda each: (each[0].number == 0, each[1].lid))
    expected = [
        f"{offset:#06x} {column[address.lid + offset]:03} # portguid {address.guid:#018x}"
        for column in routing.ports.T
        for _, address in addresses
        for offset in reversed(range(1 << address.lmc))
        if column[address.lid + offset] != 255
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


@pytest.mark.parametrize(
    "entry", [b"0x0002 256", b"0x0002", b"0x12345 001", b"0x0002 1x", b"0x 001", b"0x0002 1 2", b"0xc000 001"]
)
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
    with pytest.raises(routegen.InputError, match=r"b:1: there is another table for .sw-0.* at .*a:1"):
        routegen.read_tables(fabric, tmp_path)


def ring_as_dumped(lmc=0):
    """A routing, and its tables as `dump_fts` prints them."""
    routing = shortest_paths(with_lmc(routegen.generate("torus:4"), lmc))
    fabric, lines = routing.fabric, []
    for node, column in zip(fabric.switches, routing.ports.T, strict=True):
        lines += [f"Unicast lids [0x0-0x8] of switch Lid 1 guid {node.guid:#018x} (x):", "  Lid  Out   Destination"]
        for lid in np.flatnonzero(fabric.lid_owner >= 0):
            guid = fabric.endpoints.guid[fabric.lid_owner[lid]]
            lines.append(f"{lid:#06x} {column[lid]:03} : (Channel Adapter portguid {guid:#018x}: 'x')")
        lines.append("8 valid lids dumped ")
    return routing, lines


@pytest.mark.parametrize("lmc", [0, 2])
def test_a_port_guid_outranks_the_lid(tmp_path, lmc):
    routing, lines = ring_as_dumped(lmc)
    old = routing.fabric
    new = replace(old, addresses={port: each._replace(lid=100 + each.lid) for port, each in old.addresses.items()})
    new = new if lmc else with_shuffled_lids(old)
    for text in ("\n".join(lines).encode(), text_of(routing)):
        (tmp_path / "lfts").write_bytes(text)
        ports = lfts.read(tmp_path / "lfts", new)
        for port, was in old.addresses.items():
            size, now = 1 << was.lmc, new.addresses[port]
            assert np.array_equal(ports[now.lid :][:size], routing.ports[was.lid :][:size])


@pytest.mark.parametrize(
    ("at", "line", "cause"),
    [
        (3, "0x0001 004", "lines 3 and 4 give LID 1 different ports"),
        (3, "0x0002 0Unicast lids of switch guid 0x0200000100000100", "not a LID and a port"),
        (3, "x0002 001", "neither a heading nor an entry"),
        (3, "PLFT_NUM: 1", "several private tables"),
        (0, "Groups Definition:", "adaptive routing"),
        (11, "Unicast lids [0x0-0x8] of switch Lid 1 gu", "neither a heading nor an entry"),
        (11, "0x0001 001", "in no switch's table"),
        (3, "\0", "NUL bytes"),
    ],
)
def test_no_line_that_may_matter_is_passed_over(tmp_path, at, line, cause):
    routing, lines = ring_as_dumped()
    (tmp_path / "lfts").write_text("\n".join([*lines[:at], line, *lines[at:]]))
    with pytest.raises(routegen.InputError, match=f"lfts:{at + 1}: .*{cause}"):
        lfts.read(tmp_path / "lfts", routing.fabric)


@pytest.mark.parametrize(
    "line", ["ibwarn: [12] mad_rpc: failed", "root@node01:~# dump_fts", "# 4 Jan 2027", "PLFT_NUM: 0", "\x1b[0m"]
)
def test_remarks_are_passed_over(tmp_path, line):
    routing, lines = ring_as_dumped()
    (tmp_path / "lfts").write_text("\n".join([line, *lines[:4], line, *lines[4:], line]))
    assert np.array_equal(lfts.read(tmp_path / "lfts", routing.fabric), routing.ports)


def test_a_port_number_that_is_cut_off_is_not_taken_for_another(tmp_path):
    routing, lines = ring_as_dumped()
    (tmp_path / "lfts").write_text("\n".join([*lines[:-2], "0x0008 01"]))
    with pytest.raises(routegen.InputError, match="cut off in the middle of this entry"):
        lfts.read(tmp_path / "lfts", routing.fabric)


@given(seeds)
def test_a_mangled_dump_is_refused_or_read_as_opensm_would(tmp_path_factory, seed):
    rng, path = random.Random(seed), tmp_path_factory.mktemp("mangled") / "lfts"
    routing, dumped = ring_as_dumped(rng.choice([0, 1]))
    for _ in range(10):
        lines = rng.choice([dumped.copy(), text_of(routing).decode().splitlines()])
        one, other = rng.sample(range(len(lines)), 2)
        match rng.randrange(5):
            case 0:
                del lines[one : one + rng.randint(1, 12)]
            case 1:
                lines[one], lines[other] = lines[other], lines[one]
            case 2:
                lines[one:one] = lines[other : other + rng.randint(1, 12)]
            case 3:
                lines[one] = lines[one][: rng.randrange(60)]
            case _:
                lines[one] = lines[one][: rng.randrange(60)] + lines[other]
        path.write_text("\n".join(lines))
        try:
            ports = lfts.read(path, routing.fabric)
        except routegen.InputError:
            continue
        assert np.array_equal(ports, naive_lfts.read(path, routing.fabric))
