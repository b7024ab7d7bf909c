import contextlib
import gzip
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import routegen
from routegen.fabric import Address, Kind, Link, Port
from routegen.formats import files, ibnetdiscover
from tests.support.fabrics import fabrics, seeds

DUMP = """\
#
# Initiated from node 00000000000000a0 port 00000000000000a1

vendid=0x2c9
switchguid=0x10(10)
Switch\t8 "S-0000000000000010"\t\t# "left" enhanced port 0 lid 1 lmc 0
[1]\t"H-00000000000000a0"[1](a1) \t\t# "node one" lid 10 4xHDR
[5]\t"S-0000000000000020"[6]\t\t# "right" lid 2 2xNDR

vendid=0x2c9
switchguid=0x20(21)
Switch\t8 "S-0000000000000020"\t\t# "right" base port 0 lid 2 lmc 0
[1]\t"H-00000000000000a0"[2](a2) \t\t# "node one" lid 12 4xFDR10
[2]\t"R-00000000000000b0"[1](b1) \t\t# "gateway" lid 14 4xEDR
[6]\t"S-0000000000000010"[5]\t\t# "left" lid 1 2xNDR

rtguid=0xb0
Rt\t1 "R-00000000000000b0"\t\t# "gateway"
[1](b1) \t"S-0000000000000020"[2]\t\t# lid 14 lmc 1 "right" lid 2 4xEDR

caguid=0xa0
Ca\t2 "H-00000000000000a0"\t\t# "node one"
[1](a1) \t"S-0000000000000010"[1]\t\t# lid 10 lmc 1 "left" lid 1 4xHDR
[2](a2) \t"S-0000000000000020"[1]\t\t# lid 12 lmc 1 "right" lid 2 4xFDR10
"""


def parse(text):
    return ibnetdiscover.parse(text.split("\n"), "dump")


def content(fabric):
    return dict(fabric.nodes), fabric.cables, dict(fabric.addresses), fabric.origin


def test_reads_routers_dual_ports_lmc_and_rates():
    fabric = parse(DUMP)
    assert fabric.counts() == {"switches": 2, "adapters": 1, "routers": 1, "cables": 4}
    assert fabric.nodes[0xB0].kind is Kind.ROUTER
    assert fabric.addresses[Port(0xA0, 2)] == Address(0xA2, 12, 1)
    assert fabric.addresses[Port(0x20, 0)] == Address(0x21, 2, 0)
    assert fabric.far_end[Port(0x10, 5)] == (Port(0x20, 6), Link(2, "NDR"))
    assert fabric.far_end[Port(0xA0, 2)][1].gbps == 40
    assert (fabric.origin, fabric.lmc, len(fabric.hosts)) == (0xA1, 1, 2)


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.removeprefix("#\n").encode("utf-8-sig"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "tabs lost": lambda text: text.replace("\t", "").encode(),
    "spaces": lambda text: text.replace("\t", "    ").replace("\n", "  \n  ").encode(),
    "no-break spaces": lambda text: text.replace("\t", "\u00a0").encode(),
    "blank rows": lambda text: text.replace("\n", "\n\n").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "banner and prompt": lambda text: f"=~= PuTTY log =~=\n[root@sm ~]# ibnetdiscover\n{text}[root@sm ~]# ".encode(),
    "warnings": lambda text: text.replace("\n[5]", "\nibwarn: [71] mad_rpc: _do_madrpc failed\n[5]").encode(),
    "capitals": lambda text: re.sub(r'"[a-z ]+"|.', lambda m: m[0] if len(m[0]) > 1 else m[0].upper(), text).encode(),
    "records reversed": lambda text: "\n\n".join(reversed(text.split("\n\n"))).encode(),
    "grouped": lambda text: (
        text.replace("vendid", "Chassis 1 (guid 0x10)\nHostname: x\n\n# Spine Nodes\nvendid", 1)
        .replace("[5]", "[5][ext 17]")
        .replace("(10)", "(10)\t# ISR9288 Spine 1 Chip 1")
        .replace("rtguid", "Non-Chassis Nodes\n\nrtguid")
        .encode()
    ),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, way):
    (tmp_path / "dump").write_bytes(SAVED_AS[way](DUMP))
    assert content(routegen.read_fabric(tmp_path / "dump")) == content(parse(DUMP))


def test_full_output_gives_the_lanes_of_the_weaker_port():
    fabric = parse(DUMP.replace("DR\n", "DR s=1 w=2 v=4\n").replace("lid 1 2xNDR s=1 w=2 v=4", "lid 1 2xNDR v=2"))
    assert (fabric.far_end[Port(0x10, 1)][1].lanes, fabric.lanes) == (8, 2)


def test_a_file_for_ibsim_with_plain_names_and_a_short_port_guid():
    fabric = parse(
        'Switch 4 "sw"\n[1] "a"[1](1) w=1 s=3\n[2]"b"[2]\n\nHca 2 "a"\n[1](1) "sw"[1]\nHca 2 "b"\n[2] "sw"[2]\n'
    )
    assert {node.name: node.guid for node in fabric.nodes.values()} == {"sw": 0x200000, "a": 0x100000, "b": 0x100003}
    assert fabric.endpoints.guid.tolist() == [0x200000, 1, 0x100005]
    assert fabric.cables[0].link == Link(1, "DDR")


@pytest.mark.parametrize(
    ("raw", "name"),
    [
        (b'say "hi" lid 9 lmc 3 1xSDR', 'say "hi" lid 9 lmc 3 1xSDR'),
        (b"rack #4", "rack #4"),
        (b"caf\xe9", "caf\\xe9"),
        (b"\x1b[2J\x1b[31mred\x0b\xc2\x85", "\\x1b[2Jred\\x0b\\x85"),
        (b"gateway", "gateway"),
        (b"", ""),
    ],
)
def test_odd_descriptions_stay_names(tmp_path, raw, name):
    (tmp_path / "dump").write_bytes(DUMP.encode().replace(b"node one", raw).replace(b"left", raw))
    fabric, clean = routegen.read_fabric(tmp_path / "dump"), parse(DUMP)
    assert fabric.nodes[0xA0].name == fabric.nodes[0x10].name == name
    assert content(fabric)[1:] == content(clean)[1:]
    assert content(parse("".join(ibnetdiscover.render(fabric)))) == content(fabric)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"S-0000000000000020"[6]', '"S-0000000000000020"[2]', r"dump:8: the ends of a cable disagree.*line 14"),
        ('"S-0000000000000020"[6]', '"S-0000000000000020"[7]', r"dump:8: .*port 7 of \"right\", whose record lacks it"),
        ("[1](a1) \t\t#", "[1](a9) \t\t#", r"dump:7: .*another port GUID"),
        ("[2]\t", "[1]\t", r"dump:14: port 1 of \"right\" is used twice: line 13"),
        ('Switch\t8 "S-0000000000000020"', 'Switch\t8 "S-0000000000000010"', "dump:12: duplicate GUID.*line 6"),
        ('[1](b1) \t"S', '[1](a2) \t"S', "dump:24: duplicate port GUID.*line 19"),
        ("[5]\t", "[9]\t", "dump:8: .*ports 1 to 8"),
        ("Switch\t8", "Switch\t300", "dump:6: a node has 1 to 254 ports"),
        ("lid 14 lmc 1", "lid 14 lmc 9", "dump:19: LMC is at most 7"),
        ('[5]\t"S-0000000000000020"[6]', '[5]\t"S-00000000', "dump:8: this is not a whole node or cable line"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(old, new, message):
    assert old in DUMP
    with pytest.raises(routegen.InputError, match=message):
        parse(DUMP.replace(old, new))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"\x7fELF\n\x00\x01", ":2: .*binary"),
        (DUMP.encode("utf-16"), "UTF-16"),
        (b"hello\nworld\n", "not ibnetdiscover"),
        (gzip.compress(DUMP.encode())[:-30], "cut off"),
    ],
    ids=range(5),
)
def test_files_that_are_no_dump(tmp_path, data, message):
    (tmp_path / "dump").write_bytes(data)
    with pytest.raises(routegen.InputError, match=message):
        routegen.read_fabric(tmp_path / "dump")


def test_the_size_limit_counts_after_decompression(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 1 << 20)
    (tmp_path / "dump").write_bytes(gzip.compress(b"\n" * (2 << 20)))
    with pytest.raises(routegen.InputError, match="limit of 1 MiB"):
        routegen.read_fabric(tmp_path / "dump")


def routable(text):
    with contextlib.suppress(routegen.InputError):
        fabric = parse(text)
        fabric.require_routable()
        return fabric
    return None


def test_no_cut_of_a_dump_is_taken_for_the_fabric():
    passed = {DUMP[end:]: content(fabric) for end in range(len(DUMP)) if (fabric := routable(DUMP[:end]))}
    assert passed == {"\n": content(parse(DUMP)), "10\n": content(parse(DUMP))}  # the far end still says FDR10


def test_no_run_of_lost_lines_is_taken_for_another_fabric():
    lines, whole = DUMP.split("\n"), parse(DUMP)
    for start in range(len(lines)):
        for end in range(start + 1, len(lines)):
            fabric = routable("\n".join(lines[:start] + lines[end:]))
            assert not fabric or fabric.cables == whole.cables, (start, end)


@given(fabrics)
def test_what_is_written_reads_back(fabric):
    assert content(parse("".join(ibnetdiscover.render(fabric)))) == content(fabric)


@settings(max_examples=400)
@given(seeds, st.lists(st.text('"#[]()=x0 19\n\t-SHf\u0663', max_size=20), min_size=1, max_size=3))
def test_a_mangled_dump_is_refused_or_consistent(seed, pieces):
    rng, text = random.Random(seed), DUMP
    for piece in pieces:
        at = rng.randrange(len(text))
        text = text[:at] + piece + text[at + rng.randrange(4) :]
    if fabric := routable(text):
        assert content(parse("".join(ibnetdiscover.render(fabric))))[:3] == content(fabric)[:3]


@pytest.mark.parametrize(
    ("name", "counts"),
    {
        "qdr-cluster": (8, 144, 192),
        "ndr-pod": (40, 582, 1114),
        "hdr-directors": (400, 2328, 8723),
        "selene-compute": (666, 4341, 12852),
        "lab-loopbacks": (2, 13, 16),
        "mixed-lmc": (2, 4, 7),
        "no-switch": (0, 1, 0),
    }.items(),
)
def test_real_dumps(real_dumps, name, counts):
    info = routegen.describe(routegen.read_fabric(real_dumps / f"{name}.ibnetdiscover"))
    assert (info["switches"], info["adapters"], info["cables"]) == counts
