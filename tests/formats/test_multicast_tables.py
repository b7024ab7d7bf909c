import re

import networkx as nx
import pytest

import routegen
from routegen.analysis.verdict import Verdict
from routegen.fabric.failures import without
from routegen.formats.multicast_tables import read_mfts, with_multicast
from tests.support.fabrics import shortest_paths
from tests.support.opensm import Subnet

# On each switch of the triangle, port 1 has a host, and ports 2 and 3 lead to the other switches in order.
TREE = {0: [1, 2, 3], 1: [1, 2], 2: [1, 2]}


@pytest.fixture(scope="module")
def routing():
    return shortest_paths(routegen.from_networkx(nx.complete_graph(3)))


def as_lists(routing, group):
    return "".join(
        f"\nSwitch {routing.fabric.switches[switch].guid:#018x}\nLID    : Out Port(s) \n0xC000 :"
        + "".join(f" 0x{port:03X}" for port in ports)
        + "\n"
        for switch, ports in group.items()
    )


def as_grids(routing, group):
    return "".join(
        f"Multicast mlids [0xc000-0xc3ff] of switch Lid 1 guid {routing.fabric.switches[switch].guid:#018x} (sw):\n"
        f"     Ports: 0 1 2 3 \n MLid\n0xc000      {''.join('x ' if port in ports else '  ' for port in range(4))}\n"
        "1 valid mlids dumped \n"
        for switch, ports in group.items()
    )


def verdict_on(routing, text, folder):
    (folder / "mfts").write_bytes(text.encode())
    return routegen.verify(with_multicast(routing, folder / "mfts"))


@pytest.mark.parametrize("form", [as_lists, as_grids])
@pytest.mark.parametrize(
    "saved",
    [
        str,
        str.upper,
        str.rstrip,
        lambda text: text * 2,
        lambda text: f"2027-01-04 on the manager\n$ dump\n{text}$ \n".replace("\n", "\r\n\r\n   "),
        lambda text: re.sub(r"(?m)^ +| +$", "", text),
    ],
)
def test_a_whole_dump_however_it_was_saved(routing, form, saved, tmp_path):
    assert verdict_on(routing, saved(form(routing, TREE)), tmp_path) == Verdict(())
    tables = read_mfts(tmp_path / "mfts", routing.fabric)
    assert {switch: sorted(table[0xC000]) for switch, table in tables.items()} == TREE


@pytest.mark.parametrize("form", [as_lists, as_grids])
@pytest.mark.parametrize(
    ("group", "message"),
    [
        (dict.fromkeys(TREE, (1, 2, 3)), "group 0xc000 has a forwarding loop of 3 cables"),
        (TREE | {2: [1]}, "in one direction only"),
        (TREE | {0: [1, 2], 2: [1]}, "is in pieces"),
    ],
)
def test_a_faulty_group_is_a_finding(routing, form, group, message, tmp_path):
    finding = verdict_on(routing, form(routing, group), tmp_path).findings[0]
    assert (finding.kind, finding.lesser) == ("multicast", False)
    assert message in finding.message


def test_a_port_with_a_loopback_cable_or_none_is_a_finding(tmp_path):
    graph = nx.MultiGraph([(0, 0), (0, 1)])
    routing = shortest_paths(routegen.from_networkx(graph))
    fabric = routing.fabric
    port = next(cable.a.number for cable in fabric.cables if cable.a.node == cable.b.node)
    assert "forwarding loop" in verdict_on(routing, as_lists(routing, {0: [1, port]}), tmp_path).findings[0].message
    unplugged = shortest_paths(without(fabric, [c for c in fabric.cables if c.a.node == c.b.node]))
    assert "has no cable" in verdict_on(unplugged, as_lists(routing, {0: [1, port]}), tmp_path).findings[0].message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lambda routing: as_lists(routing, {0: TREE[0], 1: TREE[1]}), "is missing .1 in all.: the file is cut off"),
        (lambda routing: as_grids(routing, {0: [1, 2], 1: [1, 2]}), "is missing"),
        (lambda routing: as_lists(routing, TREE) + as_lists(routing, {1: [1]}), ":14: there is another table"),
        (lambda routing: as_lists(routing, TREE | {1: [1, 2, 9]}), ":8: .* has no port 9"),
        (lambda routing: as_lists(routing, TREE).replace("\n0xC", "\n> 0xC"), ":4: this is not a multicast LID"),
        (lambda routing: as_grids(routing, TREE).rpartition("1 valid")[0], ":11: this table is cut off"),
        (lambda routing: as_grids(routing, TREE).replace("1 valid", "2 valid"), ":5: .*1 groups, not 2"),
        (lambda routing: as_grids(routing, TREE).replace("[0xc000", "[0xc001"), ":1: .*leaves out"),
        (lambda routing: re.sub(" +", " ", as_grids(routing, TREE)), ":4: an x stands in no port's column"),
        (lambda _: "a,b,1\n", ":1: the file holds no multicast table"),
    ],
)
def test_a_dump_that_is_not_whole_is_refused(routing, text, message, tmp_path):
    with pytest.raises(routegen.InputError, match=message):
        verdict_on(routing, text(routing), tmp_path)


def test_switches_that_a_dump_leaves_out_are_not_called_checked(routing, tmp_path):
    assert "does not list (1)" in verdict_on(routing, as_lists(routing, {0: [1, 2], 1: [1, 2]}), tmp_path).unchecked[0]


@pytest.mark.usefixtures("opensm")
def test_the_real_tools_agree_on_switches_of_over_a_hundred_ports(tmp_path):
    graph = nx.cycle_graph(3)
    nx.set_node_attributes(graph, {0: 120, 1: 34, 2: 2}, "hosts")
    fabric = routegen.from_networkx(graph)
    with Subnet(fabric, tmp_path) as subnet:
        subnet.keep_lids()
        subnet.conf.write_text("log_flags 0x43\n" + subnet.join_multicast(fabric.endpoints.guid[3::7].tolist()))
        assert subnet.start_opensm()
        (tmp_path / "dump_fts").write_text(subnet.run("dump_fts", "-M"))
        (tmp_path / "ibroute").write_text(
            "".join(subnet.run("ibroute", "-Ma", lid) for lid in fabric.endpoints.lid[:3])
        )
    listed = read_mfts(tmp_path / "opensm.mcfdbs", fabric)
    assert listed[0][0xC001] == {*range(1, 121, 7), 121, 122}
    assert read_mfts(tmp_path / "dump_fts", fabric) == read_mfts(tmp_path / "ibroute", fabric) == listed
