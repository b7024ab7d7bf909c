import networkx as nx
import pytest

import routegen
from routegen.sim.table_network import TableNetwork

FABRIC = routegen.generate("mesh:2", hosts=2)  # host00000 and host00001, then host00002 and host00003


def received(tmp_path, text):
    (tmp_path / "traffic.csv").write_text(text)
    row, supply = routegen.read_traffic(tmp_path / "traffic.csv", FABRIC)
    return supply[row[FABRIC.hosts]].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "host00000,host00002,2.5\nhost00001,host00002,2.5\nhost00003,host00000\n",
        'Last week\n\nSource;Destination;Bytes\r\n"HOST0000[01]"; host00002 hca-1 ;2.5\r\n;;\r\n*3;host00000;1\r\n',
        "# GUIDs\n0x0200000200000001\t0x0200000200000201\t5\n0200000200000300\thost00000\t.5\n*3\t*0\t5e-1\n",
        "job,Amount,to,from\n7,5,host*2,host*0\n8,1,host*0,host*3\n",
        ",host00000,host00002\nhost00000,,5\nhost00003,1,0\n",
        "Title,,,,\n,\x1b[32mhost00000\x1b[0m,,host00002,5\n,host00003,,host00000,1\n",
    ],
)
def test_rows_groups_and_matrices(tmp_path, text):
    assert received(tmp_path, text) == [[0, 1], [0, 0], [5, 0], [0, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host*,host*\nhost*,nas*\n", ':2: no host matches "nas\\*"'),
        ("sw-0,host*\n", "no host matches"),
        ("host*;host*;1,5\n", ":1: the amount"),
        ("host*,host*,-1\n", "the amount"),
        ("host*,host*,nan\n", "the amount"),
        ("host*,host*,1,000\n", "the row has 4"),
        ("host*,host*\nhost00001\n", ":2: .*the row has 1"),
        ("host00000 host00001 3\nhost00002,host00003\n", ":1: .*the row has 1"),
        ("source,destination,amount\nhost*,host*,\n", ":2: the amount"),
        ("host00000,host*,\nhost00001,host*,500\n", ":1: the amount is missing"),
        ("source,destination,amount\nhost*\n", ":2: expected a cell for each heading"),
        ("host*,host*,0\n", "no traffic"),
        ("", "no traffic"),
        (",host00000,host00002\n", "no traffic"),
        ("source,destination,amount\nhost00000,host00002,1,500\nhost00001,host00002,40\n", ":2: .*the row has 4"),
        ("source,destination\nhost00000,host00002,5\n", ":2: .*the row has 3"),
        ("source,destination,job\nhost00000,host00002,4711\n", ":1: name one column"),
        ("host00000 host00002\nhost00001,host00003\n", ":1: .*the row has 1"),
        ("host00000\nhost00001,host00003\n", ":1: .*the row has 1"),
        (",host00000,host00001\nhost00002,1\n", ":2: expected a cell for each heading"),
        ("host[00000-00004],host*\n", ':1: no host matches "host00004"'),
        ("host[1-99999999999],host*\n", ":1: .*over the limit"),
    ],
)
def test_bad_rows_are_named(tmp_path, text, message):
    with pytest.raises(routegen.InputError, match=message):
        received(tmp_path, text)


@pytest.mark.parametrize(
    ("cell", "senders"),
    [
        ("node[1-16]", range(1, 17)),
        ("NODE[2,10-11]", [2, 10, 11]),
        ('"node3,node[12-13],node3"', [3, 12, 13]),
        ("node[1-3]", [1, 2, 3]),
        ("node[0-2]", [1, 2]),  # a pattern, as there is no node0
        ("node[35]", [3, 5]),  # likewise
        ("node[10-11] hca*", [10, 11]),
        ("node[12]", None),
    ],
)
def test_node_lists(tmp_path, cell, senders):
    graph = nx.path_graph(20)
    graph.add_nodes_from((f"node{at + 1} HCA-1" for at in range(20)), kind="adapter")
    graph.add_edges_from((at, f"node{at + 1} HCA-1") for at in range(20))
    (tmp_path / "traffic.csv").write_text(f"source,destination,amount\n{cell},node20,1\n")
    if senders is None:
        with pytest.raises(routegen.InputError, match=r":2: .*a number or a choice of digits"):
            routegen.read_traffic(tmp_path / "traffic.csv", routegen.from_networkx(graph))
    else:
        supply = routegen.read_traffic(tmp_path / "traffic.csv", routegen.from_networkx(graph)).supply.sum(axis=0)
        assert supply.tolist() == [at + 1 in senders for at in range(20)]


def delays(tmp_path, text):
    (tmp_path / "delays.csv").write_text(text)
    return set(TableNetwork(routegen.route(FABRIC), tmp_path / "delays.csv").wires(range(2)).delay.tolist()) - {0}


@pytest.mark.parametrize(
    "text",
    [
        "sw-0,sw-1,20",
        "Switch A;Switch B;Cycles\nsw-1;sw-0;20",
        "delay,to,from\n20,sw-0,sw-1",
        "cycles,switch,note,switch\n20,sw-0,long,sw-1",
        ",sw-0,sw-1\nsw-0,,20",
    ],
)
def test_cable_delays_under_any_heading(tmp_path, text):
    assert delays(tmp_path, text) == {20}


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "no delays"), ("switch,switch,cycles\n", "no delays"), ("sw-0,sw-1\n", ":1: the amount is missing")],
)
def test_a_missing_delay_is_not_guessed(tmp_path, text, message):
    with pytest.raises(routegen.InputError, match=message):
        delays(tmp_path, text)
