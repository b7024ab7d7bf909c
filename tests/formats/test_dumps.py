"""The dumps and plans other than ibnetdiscover's. All samples but `planes` show the same ring of five switches."""

import gzip
import re
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import routegen
from routegen.fabric import Kind, Link, Port
from tests.robustness import samples

SAMPLES = Path(__file__).parent / "samples"
RING = routegen.read_fabric(SAMPLES / "ring.ibnetdiscover")
DB_CSV, NET_DUMP, ONCE = "ibdiagnet2.db_csv", "ibdiagnet2.net_dump", "each-cable-once.lst"
BY_LID, BY_GUID, LABELS = "heading-without-colon.iblinkinfo", "switches-only.iblinkinfo", "port-labels.iblinkinfo"
WITH_GUIDS = [DB_CSV, NET_DUMP, ONCE, "no-speed.lst", BY_GUID, LABELS]


def text_of(name):
    return (SAMPLES / name).read_text()


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "dump").write_text(text)
        return routegen.read_fabric(tmp_path / "dump")

    return read


def cabling(fabric):
    def end(port):
        return fabric.nodes[port.node].name.split()[0], fabric.nodes[port.node].kind, port.number

    return {frozenset(map(end, cable[:2])) for cable in fabric.cables}


def content(fabric):
    return dict(fabric.nodes), fabric.cables, dict(fabric.addresses)


@pytest.mark.parametrize("name", [*WITH_GUIDS, BY_LID, "ring.topo", "ring.ibnetdiscover"])
def test_each_form_is_the_ring_however_it_was_saved(read, name):
    fabric = routegen.read_fabric(SAMPLES / name)
    assert cabling(fabric) == cabling(RING)
    assert {cable.link for cable in fabric.cables} == {Link(4, "SDR" if name == "no-speed.lst" else "EDR")}
    assert name not in WITH_GUIDS or fabric.addresses == RING.addresses
    coloured = re.sub(r"(?m)^.+$|sw0", lambda found: f"\x1b[32m{found[0]}\x1b(B\x1b[m\n", text_of(name))
    assert content(read(f"=~= PuTTY log =~=\n[root@sm ~]# cat {name}\n{coloured}")) == content(fabric)


@pytest.mark.parametrize("name", [DB_CSV, NET_DUMP, "no-speed.lst", LABELS])
def test_no_cut_is_taken_for_another_fabric(read, name):
    text = text_of(name)
    for end in range(1, len(text) - 1, 29):
        with suppress(routegen.InputError):
            assert cabling(read(text[:end])) == cabling(RING), end


def test_the_folder_of_ibdiagnet_is_read_from_its_most_telling_file(tmp_path):
    with pytest.raises(routegen.InputError, match=r"has none of ibdiagnet2\.db_csv"):
        routegen.read_fabric(tmp_path)
    shutil.copy(SAMPLES / NET_DUMP, tmp_path)
    assert not routegen.read_fabric(tmp_path).lmc_known
    (tmp_path / f"{DB_CSV}.gz").write_bytes(gzip.compress(text_of(DB_CSV).encode()))
    assert content(routegen.read_fabric(tmp_path)) == content(RING)


def test_db_csv_gives_lanes_and_table_sizes_and_the_writers_keep_them(read, tmp_path):
    text = text_of(DB_CSV).replace("PortState\n", "PortState,OpVLs,VLCap\n").replace(",5,4\n", ",5,4,3,4\n")
    sizes = "START_SWITCHES\nLinearFDBCap,NodeGUID\n1024,0xa1b2c30000001010\nEND_SWITCHES\nSTART_PM\nx\ny,z\nEND_PM\n"
    fabric = read(sizes + text.replace(",5,4,3,4\n", ",5,4,2,5\n", 1))
    assert [node.lft_size for node in fabric.switches] == [0, 1024, 0, 0, 0]
    assert fabric.far_end[Port(0xA1B2C30000002000, 1)][1] == Link(4, "EDR", lanes=8, operational_lanes=2)
    assert fabric.far_end[Port(0xA1B2C30000002010, 1)][1] == Link(4, "EDR", lanes=8, operational_lanes=4)
    for name in ("copy", "copy.graphml"):
        routegen.write_fabric(fabric, tmp_path / name)
        assert content(routegen.read_fabric(tmp_path / name)) == content(fabric)


@pytest.mark.parametrize(
    ("codes", "rate"),
    {"1,1": "1xSDR", "4,4": "8xQDR", "8,256": "12xFDR", "16,2048": "2xNDR", "2,65536": "4xFDR10"}.items(),
)
def test_the_codes_of_db_csv(read, codes, rate):
    assert {str(cable.link) for cable in read(text_of(DB_CSV).replace(",2,512,", f",{codes},")).cables} == {rate}


def test_net_dump_with_labels_of_the_front_panel_and_ports_that_lead_nowhere(read):
    text = re.sub(r"(?m)^  (\d) ", r"  1/\g<1>0/2 ", text_of(NET_DUMP))
    text = re.sub(r': (\d) (: \d+ : "ring)', r": 1/\g<1>0/2 \2", text).replace(": 1 : 1 :", ": B12D0F0/1/1 : 1 :")
    idle = (
        "  1/7/1 : 4 : DOWN : POLL : N/A : N/A : N/A : N/A : N/A : : : :\n1/16/1:31:INI:LINK UP:5:4x:100:X:NO-RTR::::\n"
    )
    fabric = read((text + idle).replace("ring-sw0", "MF0;a:MQM9700/U1"))
    assert (fabric.cables, fabric.switches[0].name) == (RING.cables, "MF0;a:MQM9700/U1")


def test_a_subnet_list_that_types_switches_as_adapters(read):
    assert content(read(text_of(ONCE).replace("{ SW", "{ CA"))) == content(RING)


def test_the_start_of_a_list_from_opensm_is_not_one_with_each_cable_once(read):
    lines = list(samples.subnet_list(RING))
    with pytest.raises(routegen.InputError, match="cut off"):
        read("".join(lines[:3]))
    once = [line for line in lines if sorted(guids := re.findall(r"NodeGUID:\w+", line)) == guids]
    assert read("".join(once)).counts() == RING.counts()


def test_adapters_without_guids_serve_for_study_but_not_for_opensm(tmp_path):
    assert sorted(routegen.read_fabric(SAMPLES / BY_LID).endpoints.lid) == sorted(RING.endpoints.lid)
    with pytest.raises(routegen.InputError, match="does not show the GUIDs of adapters"):
        routegen.compute(SAMPLES / BY_LID, tmp_path / "routes", engine="updown")
    assert not (tmp_path / "routes").exists()


def test_planes_that_share_lids_are_named_as_the_cause(read):
    fabric = routegen.read_fabric(SAMPLES / "planes.ibnetdiscover")
    with pytest.raises(routegen.InputError, match="several planes that share LIDs"):
        routegen.route(fabric)
    with pytest.raises(routegen.InputError, match="several planes that share LIDs"):
        read("".join(samples.port_list(fabric)).replace("4x QDR", "1x XDR"))


def test_a_plan_with_both_ends_unknown_types_and_several_adapters_in_a_host(read):
    plan = "X1 leaf\n U1/P7 -> Y2 node mlx5_0/P1\n U1/P8 -12X-5G-> Y2 node mlx5_1/P1\n"
    fabric = read(f"{plan}Y2 node\n mlx5_0/P1 -> X1 leaf U1/P7\n")
    assert {node.name: node.kind for node in fabric.nodes.values()} == {
        "leaf": Kind.SWITCH,
        "node mlx5_0": Kind.ADAPTER,
        "node mlx5_1": Kind.ADAPTER,
    }
    assert [(cable.a.number, str(cable.link)) for cable in fabric.cables] == [(7, "4xSDR"), (8, "12xDDR")]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("ring.ibnetdiscover", "4xEDR", "4xGDR", r"dump:\d+: '4xGDR' is no link rate"),
        ("ring.ibnetdiscover", "4xEDR", "undefined (7)", r"dump:\d+: 'undefined' is no link rate"),
        ("ring.ibnetdiscover", "4xEDR", "3xEDR", r"dump:\d+: '3xEDR' is no link rate"),
        (DB_CSV, ",2,512,", ",2,4096,", "dump:17: .*4096 is no link rate"),
        (NET_DUMP, ": 25 ", ": 400 ", "dump:3: '4x 400' is no link rate"),
        (ONCE, "SPD=25", "SPD=??", "dump:1: .* is no link rate"),
        (LABELS, "25.78125", "425.0", "dump:2: .* is no link rate"),
        (LABELS, "25.78125 Gbps", "undefined", "dump:2: .* is no link rate"),
        ("ring.topo", "25G", "26G", "dump:2: .* is no link rate"),
        (DB_CSV, "0xa1b2c30000001000,1,0xa1b2c30000002000,1\n", "", "dump:23: this port is active"),
        (DB_CSV, "START_LINKS\n", "", "no START_LINKS"),
        (DB_CSV, "END_PORTS\n", "", "dump:15: .*no END_PORTS"),
        (DB_CSV, ",LID,", ",Lead,", "dump:16: .*no column LID"),
        (DB_CSV, '"ring-sw0"', "ring,sw0", "dump:3: this row has 14 cells"),
        (DB_CSV, "END_LINKS\n", "END_LINKS\nSTART_NODES\n", "second NODES section"),
        (NET_DUMP, ' 0xa1b2c30000002000 : 1 : 1 : "box0 mlx5_0"', ":::", "dump:3: this port is active"),
        (NET_DUMP, ": ACT  : LINK UP : 5 ", "", "dump:3: this line is damaged"),
        (ONCE, "{ SW Ports", "W Ports", "dump:1: this line is damaged"),
        (ONCE, " SPD=25", "", "dump:1: this line is damaged"),
        (BY_GUID, "==(", "=(", "dump:1: this line is damaged"),
        (LABELS, "2[  ] ==", "1/7/2[  ] ==", "dump:3: .*label of the front panel"),
        (BY_LID, "Switch 0xa1b2c30000001010 ring-sw1:\n", "", "dump:5: .*another LID"),
        ("ring.topo", "P1 -4x", "L1/P1 -4x", 'dump:2: "ring-sw0" .* is a chassis'),
        ("ring.topo", "ring-sw1 P3", "ring-sw1 P1", "dump:6: .*used twice: line 3"),
        ("ring.topo", "ring-sw1 P3", "ring-sw1", "dump:3: expected"),
        ("planes.ibnetdiscover", '[2](a1b2c30000002002) \t"S', '[2](a1b2c30000002001) \t"S', "several planes"),
    ],
)
def test_the_message_names_the_line_and_the_true_cause(read, name, old, new, message):
    assert old in text_of(name)
    with pytest.raises(routegen.InputError, match=message):
        read(text_of(name).replace(old, new, 1))


def test_the_samples_that_come_with_ibutils(opensm):
    (folder,) = Path("/usr/lib").glob("*/ibdm*/ibnl")
    for name, counts in {
        "RhinoBased512.lst": (216, 512, 0, 2752),
        "subnet.lst": (62, 3, 0, 172),
        "Buffalo8.topo": (6, 14, 0, 30),
    }.items():
        assert tuple(routegen.read_fabric(folder / name).counts().values()) == counts
