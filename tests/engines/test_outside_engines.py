"""Engines, ports and graphs across the package's boundary."""

import json
import os
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import routegen
from routegen.engines import ENGINES
from tests.conftest import ROOT
from tests.support import naive
from tests.support.fabrics import fabrics, shortest_paths


@pytest.fixture(autouse=True)
def forget_engines():
    own = set(ENGINES)
    yield
    for name in set(ENGINES) - own:
        del ENGINES[name]


def host_ports(routing):
    return routing.ports[routing.fabric.endpoints.lid[routing.fabric.hosts]]


def shortest(problem):
    """Random shortest paths."""
    return host_ports(shortest_paths(problem.fabric, problem.seed))


@settings(max_examples=40)
@given(fabrics, st.sampled_from([1, 2, 8]))
def test_given_paths_are_kept_and_made_safe_or_refused(fabric, lanes):
    given = shortest_paths(fabric)
    try:
        routing = routegen.complete_routing(fabric, host_ports(given), lanes=lanes)
    except routegen.RoutingError as error:
        assert "lanes" in str(error)
        return
    assert naive.is_safe(routing)
    assert routing.lanes <= lanes
    assert np.array_equal(routegen.channel_loads(routing), routegen.channel_loads(given))


@pytest.mark.parametrize("engine", ["updown", "nue", "ranked"])
@pytest.mark.parametrize("shape", ["torus:5x4", "fattree3:4", "dragonfly:3x1", "dragonflyplus:2x3", "random:20x3"])
def test_paths_that_fit_one_lane_get_a_multicast_tree_that_fits_too(shape, engine):
    fabric = routegen.fail(routegen.generate(shape, hosts=2), cables=2)
    given = routegen.route(fabric, engine, effort="fast")
    routing = routegen.complete_routing(fabric, host_ports(given))
    assert naive.is_safe(routing)
    assert np.array_equal(routegen.channel_loads(routing), routegen.channel_loads(given))


def test_entries_that_no_host_uses_may_be_left_out():
    fabric = routegen.generate("fattree2:3x2")
    spine = np.flatnonzero(fabric.hosts_by_switch == 0)[0]
    src, dst, port, *_ = fabric.channels
    ports = np.zeros((len(fabric.hosts), len(fabric.switches)), int)
    ports[:, src[dst == spine]] = port[dst == spine]
    ports[:, spine] = [port[(src == spine) & (dst == leaf)][0] for leaf in fabric.endpoints.switch[fabric.hosts]]
    routing = routegen.complete_routing(fabric, ports)
    assert naive.is_safe(routing)
    assert np.count_nonzero(routegen.channel_loads(routing)) == 6


@pytest.mark.parametrize(
    ("ports", "message"),
    [
        ([[0, 2, 2]], "a row for each of the 3 hosts"),
        ([[0, 2, 2], [2], [2, 3, 0]], "a row for each"),
        (np.full((3, 3), 2.0), "whole numbers"),
        (None, "whole numbers"),
        ([[0, 2, 2], [2, 0, 2], [2, 259, 0]], r'from "sw-0".*ports\[2, 1\] is 259, but that port of "sw-1"'),
        ([[0, 2, 2], [2, 0, 2], [2, 2, 0]], "goes round in a circle"),
    ],
)
def test_ports_that_lead_nowhere_are_named(ports, message):
    with pytest.raises(routegen.InputError, match=message):
        routegen.complete_routing(routegen.generate("mesh:3"), ports)


def test_too_few_lanes_are_refused_with_the_number_that_does():
    routegen.register_engine("shortest", shortest)
    with pytest.raises(routegen.RoutingError, match="shortest needs 2 lanes"):
        routegen.route(routegen.generate("torus:7"), "shortest")
    assert routegen.route(routegen.generate("torus:7"), "shortest", lanes=2).lanes == 2


@pytest.mark.parametrize("name", ["ranked", "Mine", "", "a b", "=x"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(routegen.InputError, match="cannot be called"):
        routegen.register_engine(name, shortest)


def looping(problem):
    return replace(routegen.route(problem.fabric, "updown"), ports=shortest_paths(problem.fabric).ports)


def refusing(problem):
    raise routegen.RoutingError("no")


def test_the_conformance_checks_find_each_kind_of_fault(tmp_path):
    seeds = iter(range(10**6))
    faulty = {
        "Credit loop": looping,
        "the same seed gives different tables": lambda problem: shortest(replace(problem, seed=next(seeds))),
        "ZeroDivisionError": lambda problem: 1 / 0,
        "it refuses them all": refusing,
    }
    for fault, function in faulty.items():
        routegen.register_engine("mine", function)
        assert any(fault in check.reason for check in routegen.check_engine("mine") if check.outcome == "failed")
    routegen.register_engine("mine", shortest)
    assert {check.outcome for check in routegen.check_engine("mine")} == {"passed", "refused"}
    routegen.register_engine("mine", looping)
    with pytest.raises(routegen.RoutingError):
        routegen.compute("torus:7", tmp_path / "bundle", engine="mine")
    assert not (tmp_path / "bundle").exists()


def test_an_entry_point_reaches_the_command_line_and_a_broken_one_harms_no_other(cli, tmp_path):
    (info := tmp_path / "site" / "mine-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[routegen.engines]\nmine = {__name__}:shortest\nbroken = absent:route\n")
    env = {"PYTHONPATH": os.pathsep.join([str(info.parent), str(ROOT)])}
    made = json.loads(cli("compute", "torus:7", "--engine", "mine", "--vls", 2, "--json", env=env).stdout)
    assert (made["engine"], made["safe"], made["lanes"]) == ("mine", True, 2)
    assert "does not load from absent:route" in cli("compute", "torus:7", "--engine", "broken", env=env, code=2).stderr
    assert cli("engines", "--check", "mine", env=env).stdout.endswith("0 failed.\n")


@settings(max_examples=25)
@given(fabrics)
def test_the_dependency_graph_has_the_turns_of_the_hosts_paths(fabric):
    routing = shortest_paths(fabric)
    fabric, graph, turns = routing.fabric, routing.graph, set()
    ends, ports = fabric.endpoints, range(len(fabric.switches), len(fabric.endpoints.ports))
    for lid in np.flatnonzero(np.isin(fabric.lid_owner, ports)):
        for at in set(ends.switch[ports]):
            path = []
            while at != ends.switch[fabric.lid_owner[lid]]:
                path.append((int(graph.at[at, routing.ports[lid, at]]), 0))
                at = graph.dst[path[-1][0]]
            turns |= set(nx.utils.pairwise(path))
    assert set(routegen.dependency_graph(routing, hosts_only=True).edges) == turns
    assert nx.is_directed_acyclic_graph(routegen.dependency_graph(routing)) == naive.is_safe(routing)


def test_each_lane_has_its_own_part_of_the_dependency_graph():
    routing = routegen.route(routegen.generate("torus:7"), "lash", lanes=2)
    graph = routegen.dependency_graph(routing)
    assert routegen.dependency_matrix(routing).shape == (28, 28)
    assert {(held[1], wanted[1]) for held, wanted in graph.edges} == {(0, 0), (1, 1)}
    assert nx.is_directed_acyclic_graph(graph)
    assert not nx.is_directed_acyclic_graph(nx.relabel_nodes(graph, lambda node: node[0]))
