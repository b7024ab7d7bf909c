from itertools import permutations

import networkx as nx
import pytest
from hypothesis import given

import routegen
from routegen.analysis import bounds
from routegen.fabric import Port
from routegen.routing.demand import all_to_all, slowness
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


def three_bounds(fabric):
    routing, (row, supply) = shortest_paths(fabric), all_to_all(fabric)
    trees = unrouted(fabric.endpoints.switch[fabric.hosts], row[fabric.hosts], supply).by_switch()
    given = routing.graph, slowness(fabric), trees
    return (
        bounds.own_cables(*given),
        bounds.lagrangian(*given, routegen.channel_loads(routing)),
        bounds.concurrent_flow(*given),
    )


@given(fabrics.filter(lambda fabric: len(set(fabric.endpoints.switch[fabric.hosts])) > 1))
def test_the_cheap_bounds_never_pass_the_linear_programme(fabric):
    *cheap, tight = three_bounds(fabric)
    assert max(cheap) <= tight * (1 + 1e-6)


def test_bounds_on_fabrics_with_a_known_optimum():
    assert three_bounds(routegen.generate("torus:6", hosts=2)) == pytest.approx((10, 18, 18))
    two_cliques = nx.barbell_graph(4, 0)
    two_cliques.add_edge(0, 7, rate="1xEDR")
    _, lagrangian, tight = three_bounds(routegen.from_networkx(two_cliques))
    assert tight == pytest.approx(16 / 1.25)
    assert lagrangian > 0.9 * tight


def test_a_spine_without_a_route_that_no_host_needs_leaves_the_figures_alone():
    routing = routegen.route(routegen.generate("fattree2:2x2", hosts=1))
    before, graph = routegen.measure(routing), routing.graph
    (idle,) = set(graph.dst[graph.src == 0]) - {graph.dst[graph.at[0, routing.ports[2, 0]]]}
    routing.ports[2, idle] = 255
    assert routegen.measure(routing) == before
    assert not routegen.verify(routing).safe
