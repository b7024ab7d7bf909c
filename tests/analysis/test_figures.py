from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import routegen
from routegen.analysis import bounds
from routegen.fabric import Port
from routegen.fabric.lids import with_lmc
from routegen.routing import cuts
from routegen.routing.demand import Traffic, all_to_all, inverse_bandwidth
from routegen.routing.model import graph_of
from routegen.routing.trees import unrouted
from tests.support import naive
from tests.support.fabrics import fabrics, shortest_paths


@given(fabrics)
def test_loads_and_stretch_are_those_of_walking_every_pair(fabric):
    routing = routegen.route(fabric, "updown")
    fabric, expected, figures = routing.fabric, naive.loads(routing), routegen.measure(routing)
    exits = [
        Port(fabric.switches[src].guid, port)
        for src, port in zip(fabric.channels.src, fabric.channels.port, strict=True)
    ]
    assert routegen.channel_loads(routing).tolist() == [expected[port] for port in exits]
    hops = dict(nx.shortest_path_length(naive.switch_graph(fabric)))
    fewest = sum(
        hops[one][other] for one, other in permutations([naive.switch_of(fabric, h) for h in naive.hosts(fabric)], 2)
    )
    assert figures.stretch == pytest.approx(expected.total() / fewest if fewest else 1)
    assert figures.lower_bound <= figures.max_load * (1 + 1e-6)


def cheap_and_exact_bounds(fabric, traffic=None):
    graph, (row, supply) = graph_of(fabric), traffic or all_to_all(fabric)
    demand = cuts.Demand.of(unrouted(fabric.endpoints.switch[fabric.hosts], row[fabric.hosts], supply))
    capacity = 1 / inverse_bandwidth(fabric)
    return (
        cuts.own_cables(graph, capacity, demand).max(),
        bounds.least_hops(graph, demand) / capacity.sum(),
        cuts.sparsest_cut(graph, capacity, demand),
        bounds.concurrent_flow(graph, 1 / capacity, demand),
    )


@given(fabrics.filter(lambda fabric: len(set(fabric.endpoints.switch[fabric.hosts])) > 1), st.integers(0, 99))
def test_the_cheap_bounds_never_pass_the_linear_programme(fabric, seed):
    rng = np.random.default_rng(seed)
    uneven = Traffic(rng.integers(4, size=len(fabric.endpoints.ports)), rng.random((4, len(fabric.switches))) ** 4)
    for traffic in (None, uneven):
        *cheap, exact = cheap_and_exact_bounds(fabric, traffic)
        assert max(cheap) <= exact * (1 + 1e-6)


@pytest.mark.parametrize(
    "shape", ["enclosures:3x2x3x8x2", "islands:3x3x2x1", "xgft:3x3x4x1", "dragonfly:3x1", "mesh:5x3", "rails:2x4x3x2x1"]
)
@pytest.mark.parametrize("failed", [0, 0.1])
def test_the_cheap_bounds_come_close_to_the_linear_programme(shape, failed):
    *cheap, exact = cheap_and_exact_bounds(routegen.fail(routegen.generate(shape), cables=failed))
    assert 0.97 * exact <= max(cheap) <= exact * (1 + 1e-6)


def test_bounds_on_fabrics_with_a_known_optimum():
    assert cheap_and_exact_bounds(routegen.generate("torus:6", hosts=2)) == pytest.approx((10, 18, 18, 18))
    two_cliques = nx.barbell_graph(4, 0)
    two_cliques.add_edge(0, 7, rate="1xEDR")
    assert cheap_and_exact_bounds(routegen.from_networkx(two_cliques))[2:] == pytest.approx([16 / 1.25] * 2)


def test_the_bound_is_the_cut_round_an_enclosure_whatever_the_routing():
    fabric = routegen.generate("enclosures:6x2x8x24x4")
    inside, uplinks = 8 * 8, 8 * 4
    for routing in (routegen.route(fabric, "updown"), shortest_paths(fabric)):
        figures = routegen.measure(routing)
        assert figures.lower_bound == pytest.approx(inside * 5 * inside / uplinks)
        assert figures.bound_method == "a cut round a set of switches"


@pytest.mark.parametrize(("shape", "lmc"), [("torus:4x3", 1), ("fattree2:4x3", 2), ("slimfly:3", 1)])
def test_path_diversity_is_that_of_following_every_lid(shape, lmc):
    routing = routegen.route(with_lmc(routegen.generate(shape, hosts=2), lmc), "updown")
    graph, ends = routing.graph, routing.fabric.endpoints

    def path(switch, root, lid):
        channel = graph.at[switch, routing.ports[lid, switch]]
        return () if switch == root else (channel, *path(graph.dst[channel], root, lid))

    counts = [
        len({path(ends.switch[one], ends.switch[other], ends.lid[other] + offset) for offset in range(1 << lmc)})
        for one, other in permutations(routing.fabric.hosts, 2)
        if ends.switch[one] != ends.switch[other]
    ]
    assert 0 < routegen.measure(routing).path_diversity == pytest.approx(np.mean(np.array(counts) > 1))
    assert routegen.measure(routegen.route(routegen.generate(shape), "updown")).path_diversity is None


def test_a_spine_without_a_route_that_no_host_needs_leaves_the_figures_alone():
    routing = routegen.route(routegen.generate("fattree2:2x2", hosts=1))
    before, graph = routegen.measure(routing), routing.graph
    (idle,) = set(graph.dst[graph.src == 0]) - {graph.dst[graph.at[0, routing.ports[2, 0]]]}
    routing.ports[2, idle] = 255
    assert routegen.measure(routing) == before
    assert not routegen.verify(routing).safe
