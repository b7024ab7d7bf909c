import re
from dataclasses import replace
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings

import routegen
from routegen.analysis.walk import undelivered_rows
from routegen.fabric import Port
from routegen.routing.model import Levels
from routegen.runtime.arrays import ints
from tests.support import naive
from tests.support.fabrics import fabrics, seeds, shortest_paths


@settings(max_examples=150)
@given(fabrics, seeds)
def test_the_verdict_on_corrupted_routings_is_the_naive_one(fabric, seed):
    rng = np.random.default_rng(seed)
    routing = routegen.route(fabric, "updown") if seed % 2 else shortest_paths(fabric, seed)
    lids, graph = np.flatnonzero(routing.fabric.lid_owner >= 0), routing.graph
    for _ in range(rng.integers(3)):
        switch = rng.integers(graph.switches)
        routing.ports[rng.choice(lids), switch] = rng.choice([0, 255, 1, *graph.port[graph.src == switch].tolist() * 3])
    if seed % 3 == 0:
        groups = ints(rng.integers(3, size=(2, len(fabric.addresses))))
        routing = replace(routing, levels=Levels(*groups, rng.integers(3, size=(3, 3), dtype=np.uint8)), managers=(0,))
    assert routegen.verify(routing).safe == naive.is_safe(routing)


@given(fabrics, seeds)
def test_new_rows_are_undelivered_exactly_if_a_naive_packet_is_lost(fabric, seed):
    rng, routing = np.random.default_rng(seed), shortest_paths(fabric, seed)
    fabric = routing.fabric
    lids, changed = ints(np.flatnonzero(fabric.lid_owner >= 0)[::2]), replace(routing, ports=routing.ports.copy())
    changed.ports[lids[::2], rng.integers(len(fabric.switches))] = rng.integers(4)
    receivers = [fabric.endpoints.ports[owner] for owner in fabric.lid_owner[lids]]
    assert undelivered_rows(routing, lids, changed.ports[lids]).tolist() == [
        any(naive.path(changed, Port(guid, 0), receiver, lid) is None for guid in fabric.switch_index)
        for lid, receiver in zip(lids, receivers, strict=True)
    ]


def port_in(label):
    guid, number = re.search(r"\((0x\w+)\)(?: port (\d+))?", label).groups()
    return Port(int(guid, 16), int(number or 0))


def test_a_credit_loop_names_its_cables_and_a_host_pair_for_each_turn():
    routing = shortest_paths(routegen.generate("torus:7"))
    finding, other_way = routegen.verify(routing).findings
    assert (finding.kind, finding.lesser, len(finding.cycle)) == ("credit_loop", False, 7)
    assert {step.leaves for step in finding.cycle} == {step.enters for step in other_way.cycle}
    for step, following in pairwise(finding.cycle + finding.cycle[:1]):
        assert step.leaves.startswith('"sw-')
        assert routing.fabric.far_end[port_in(step.leaves)][0] == port_in(step.enters)
        assert step.cause.count('"host') == 2
        taken = naive.path(routing, *map(port_in, step.cause.split(" to ")))
        assert (port_in(step.leaves), port_in(following.leaves)) in pairwise(taken)


@pytest.mark.parametrize(
    ("port", "fault"),
    [
        (255, "has no entry"),
        (9, "port 9, which has no cable"),
        (1, 'ends at "host00001'),
        (0, 'ends at "sw-1"'),
        (2, "forwarding loop"),
    ],
)
def test_a_lost_pair_is_named_with_where_it_ends(port, fault):
    routing = routegen.route(routegen.generate("mesh:3"))
    routing.ports[3, 1] = port
    (finding,) = routegen.verify(routing).findings
    assert re.search(f'2 routes to 1 LID.*"host00000.* to "host00002.*{fault}', finding.message)
    with pytest.raises(routegen.InputError, match="do not deliver"):
        routegen.measure(routing)


def test_a_loop_that_only_switches_close_is_a_lesser_finding():
    ring = nx.cycle_graph(5)
    nx.set_node_attributes(ring, {0: 2}, "hosts")
    findings = routegen.verify(shortest_paths(routegen.from_networkx(ring))).findings
    assert [(finding.kind, finding.lesser) for finding in findings] == [("credit_loop", True)] * 2


def test_multicast_can_close_a_loop_and_must_be_one_tree():
    routing = routegen.route(routegen.generate("torus:6"), "updown")
    graph = routing.graph
    trees = [~np.isin(np.arange(graph.channels), [cut, graph.reverse[cut]]) for cut in range(graph.channels)]
    verdicts = [routegen.verify(replace(routing, multicast=tree)) for tree in trees]
    assert [verdict.safe for verdict in verdicts] == [naive.is_safe(replace(routing, multicast=tree)) for tree in trees]
    assert "multicast" in {step.cause for verdict in verdicts for finding in verdict.findings for step in finding.cycle}
    for broken in (trees[0] & trees[5], trees[0] | trees[5]):
        assert routegen.verify(replace(routing, multicast=broken)).findings[0].kind == "multicast"
    assert routegen.verify(replace(routing, multicast=None)).unchecked


def test_replies_and_a_manager_elsewhere_can_close_a_loop():
    study = routegen.route(routegen.generate("torus:5x5"), "nue", lanes=8, sl_per_direction=True)
    assert {finding.kind for finding in routegen.verify(study).findings} == {"reply_loop"}
    assert naive.is_safe(study, replies=False)
    routing = routegen.route(routegen.generate("torus:8"), "dor", lanes=2)
    assert routegen.verify(routing).safe
    assert not routegen.verify(replace(routing, managers=tuple(routing.fabric.hosts.tolist()))).safe


@pytest.mark.parametrize(("switches", "kinds"), [(64, []), (65, ["multicast", "undelivered"])])
def test_paths_and_the_tree_stay_under_64_hops(switches, kinds):
    verdict = routegen.verify(routegen.route(routegen.generate(f"mesh:{switches}"), "updown"))
    assert [finding.kind for finding in verdict.findings] == kinds


def test_a_loop_of_host_traffic_is_shown_before_one_that_needs_a_switch():
    rings = nx.disjoint_union(nx.cycle_graph(5), nx.cycle_graph(7))
    rings.add_edge(0, 5)
    nx.set_node_attributes(rings, dict.fromkeys([0, 2, *range(5, 12)], 1), "hosts")
    finding, _ = routegen.verify(shortest_paths(routegen.from_networkx(rings))).findings
    assert [step.cause.count('"host') for step in finding.cycle] == [2] * 7
