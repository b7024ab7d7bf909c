"""The switch with virtual output queues, against queueing theory and against what InfiniBand's switches do."""

import json

import networkx as nx
import pytest

import routegen
from routegen import Router
from routegen.sim.subject import usual_router
from routegen.sim.table_network import TableNetwork
from routegen.sim.traffic import pattern_named
from tests.support.fabrics import shortest_paths


@pytest.fixture(scope="module")
def tree():
    return routegen.route(routegen.generate("fattree2:16x8"))


def one_switch(ports):
    return routegen.route(routegen.from_networkx(nx.empty_graph(1), hosts=ports))


@pytest.mark.parametrize(("ports", "load"), [(2, 0.8), (8, 0.5), (32, 0.9)])
def test_one_switch_waits_as_karol_hluchyj_and_morgan_found_for_output_queues(ports, load):
    """Their mean wait, from IEEE Transactions on Communications 35, 1987, for packets of one slot."""
    router = Router.infiniband(packet_flits=1)
    (point,) = routegen.simulate(one_switch(ports), loads=load, router=router, to_self=True, cycles=100_000).points
    wait = (ports - 1) / ports * load / (2 * (1 - load))
    assert point.latency - router.zero_load_latency(1) == pytest.approx(wait, rel=0.03)


@pytest.mark.parametrize(("ports", "limit"), [(2, 0.75), (4, 0.6553), (8, 0.6184)])
def test_single_queues_block_as_they_found_and_virtual_ones_do_not(ports, limit):
    router = Router.infiniband(packet_flits=1)
    found = routegen.simulate(one_switch(ports), loads=1, router=router, to_self=True, compare=True, cycles=50_000)
    assert found.plain.points[0].accepted == pytest.approx(limit, rel=0.01)
    assert found.points[0].accepted > 0.99


def test_a_non_blocking_tree_carries_nearly_line_rate(tree):
    assert routegen.simulate(tree, loads=(), find_saturation=True).saturation >= 0.85
    shifted = routegen.simulate(tree, "shift", 1, find_saturation=True)
    assert (shifted.points[0].accepted, shifted.saturation) == pytest.approx((1, 1), abs=0.01)


@pytest.mark.parametrize("traffic", ["uniform", "permutation", "hotspot:0.3", "all-reduce", "transpose"])
def test_the_load_bound_is_where_the_busiest_cable_fills(traffic):
    graph = nx.Graph([(0, 1, {"rate": "4xFDR"}), (1, 2), (2, 3), (1, 3)])
    network = TableNetwork(routegen.route(routegen.from_networkx(graph, hosts=3, rate="4xEDR")))
    bound = network.load_bound(pattern_named(traffic, network, 1))
    under, over = routegen.simulate(network.routing, traffic, [bound / 2, min(bound * 1.01, 1)], cycles=400_000).points
    assert under.busiest_link.use == pytest.approx(0.5, rel=0.04)
    assert (under.saturated, over.saturated) == (False, True)


def test_the_search_finds_a_deadlock_that_only_an_overload_brings_about():
    found = routegen.simulate(shortest_paths(routegen.generate("torus:6x6", hosts=4)), loads=(), find_saturation=True)
    assert found.deadlock and found.saturation > 0


def test_a_full_buffer_still_holds_up_the_victims_of_a_hotspot(tree):
    assert routegen.simulate(tree, "incast", 0.5).points[0].victims < 0.5


@pytest.mark.parametrize(
    ("subject", "settings", "router"),
    [
        ("tree.routes", {}, Router.infiniband()),
        ("dragonfly:4x2", {"packet_flits": 4}, Router.infiniband(packet_flits=4)),
        ("tree.routes", {"queues": "single"}, Router()),
        ("tree.routes", {"switching": "wormhole"}, Router("wormhole")),
        ("tree.routes", {"set_aside": 2}, Router(set_aside=2)),
        ("mesh:8x8", {}, Router()),
        ("mesh:8x8", {"queues": "virtual"}, Router.infiniband()),
    ],
)
def test_which_switch_is_the_default(subject, settings, router):
    assert usual_router(subject, **settings) == router


def test_single_queues_give_the_figures_of_the_first_release(cli):
    found = json.loads(cli("simulate", "fattree2:4x2", "--queues", "Single", "--load", 0.3, "--json").stdout)
    (point,) = routegen.simulate("fattree2:4x2", loads=0.3, router=Router()).points
    assert (found["points"][0]["latency"], found["cycles"]) == (point.latency, 10_000)


def test_what_cannot_go_with_them_is_refused():
    for settings in ({"switching": "wormhole"}, {"adaptive_lanes": 1}, {"queues": "many"}):
        with pytest.raises(routegen.InputError, match="single"):
            Router.infiniband(**settings)
    with pytest.raises(routegen.InputError, match="needs two"):
        routegen.simulate("torus:4x4", router=Router.infiniband(), classes=["a:1", "b:1"])
    with pytest.raises(routegen.InputError, match="single queue"):
        routegen.model_router(router=Router(queues="virtual"))
