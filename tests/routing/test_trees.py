from collections import Counter
from functools import partial
from itertools import pairwise, permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given

import routegen
from routegen.routing.balanced_trees import route_balanced, shortest
from routegen.routing.bisection import bisection_bandwidth
from routegen.routing.model import graph_of
from routegen.routing.shortest_paths import route_lightest
from routegen.routing.trees import accumulate_loads, deeper_than, trees_using, unrouted
from routegen.runtime.arrays import ints
from tests.support import naive
from tests.support.fabrics import fabrics, seeds


def random_trees(graph, rng):
    roots = np.sort(rng.integers(graph.switches, size=6))
    return unrouted(roots, rng.integers(2, size=6), rng.integers(4, size=(2, graph.switches)).astype(float))


def channels_on(graph, trees, tree, switch):
    while switch != trees.root[tree]:
        yield (channel := graph.at[switch, trees.ports[tree, switch]])
        switch = graph.dst[channel]


def weighted(graph, weight, allowed):
    twin = nx.empty_graph(graph.switches, nx.MultiDiGraph)
    twin.add_weighted_edges_from(zip(graph.src[allowed], graph.dst[allowed], weight[allowed], strict=True))
    return twin


@given(fabrics, seeds)
def test_lightest_trees_and_their_loads(fabric, seed):
    graph, rng = graph_of(fabric), np.random.default_rng(seed)
    trees, weight = random_trees(graph, rng), rng.integers(1, 9, graph.channels).astype(float)
    marked = rng.random(graph.turns) < 0.1
    route_lightest(graph, weight, trees)
    load, turn_flow, takers = np.zeros(graph.channels), np.zeros(graph.turns), set()
    for tree, root in enumerate(trees.root):
        lightest = nx.shortest_path_length(weighted(graph, weight, weight > 0), target=root, weight="weight")
        for switch, sent in enumerate(trees.supply[trees.row[tree]]):
            path = list(channels_on(graph, trees, tree, switch))
            assert weight[path].sum() == lightest[switch]
            turns = [graph.turn[a] + b for a, b in pairwise(path)]
            load[path] += sent
            turn_flow[turns] += sent
            takers |= {tree} if marked[turns].any() else set()
    assert [each.tolist() for each in accumulate_loads(graph, trees)] == [load.tolist(), turn_flow.tolist()]
    deepest = [max(len(list(channels_on(graph, trees, tree, at))) for at in range(graph.switches)) for tree in range(6)]
    assert deeper_than(graph, trees, 2).tolist() == [tree for tree, hops in enumerate(deepest) if hops > 2]
    assert trees_using(graph, trees, marked).tolist() == sorted(takers)


@given(fabrics, seeds)
def test_each_balanced_tree_is_the_least_loaded_of_the_shortest(fabric, seed):
    graph, rng = graph_of(fabric), np.random.default_rng(seed)
    trees, inverse_bandwidth = random_trees(graph, rng), rng.integers(1, 4, graph.channels).astype(float)
    route_balanced(graph, inverse_bandwidth, trees, ints(range(6)), partial(shortest, graph))
    for tree, root in enumerate(trees.root):
        weight = 1e6 + (accumulate_loads(graph, trees.take(slice(tree)))[0] + 1) * inverse_bandwidth
        lightest = nx.shortest_path_length(weighted(graph, weight, weight > 0), target=root, weight="weight")
        assert {switch: weight[list(channels_on(graph, trees, tree, switch))].sum() for switch in lightest} == lightest


def test_bisection_bandwidth_is_the_mean_over_all_pairings():
    routing = routegen.route(routegen.generate("mesh:3", hosts=2))
    fabric, shares = routing.fabric, []
    for order in permutations(naive.hosts(fabric)):
        paths = [naive.path(routing, sender, order[place ^ 1]) for place, sender in enumerate(order)]
        crowd = Counter(cable for path in paths for cable in path)
        shares += [1 / max([1, *(crowd[cable] for cable in path)]) for path in paths]
    estimate = bisection_bandwidth(fabric, routing.graph, routing.ports, fabric.endpoints.lid[fabric.hosts])
    assert estimate == pytest.approx(np.mean(shares), abs=0.01)
