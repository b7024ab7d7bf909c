from typing import NamedTuple

import networkx as nx
import numba
import numpy as np
import pytest
from hypothesis import given

from routegen.algorithms.link_cost import peak_cost
from routegen.algorithms.subtree_moves import improve_tree
from routegen.routing.model import graph_of
from routegen.routing.shortest_paths import route_lightest
from routegen.routing.trees import accumulate_loads, make_walk, sort_tree, unrouted
from routegen.runtime.compiled import method
from tests.support.fabrics import fabrics, seeds


class EveryPort(NamedTuple):
    """Fixed weights, and each port proposed in turn, even one that closes a forwarding loop."""

    weight: np.ndarray
    load: np.ndarray

    @method
    def propose_move(self, graph, switch, floor):
        channel = int(max(floor + 1, graph.first[switch]))
        return channel if channel < graph.first[switch + 1] else -1, float(channel), 0.0

    @method
    def cost_of_adding(self, graph, switch, channel):
        return self.weight[channel]

    @method
    def gain_of_removing(self, graph, switch, channel):
        return self.weight[channel]

    @method
    def admit_move(self, graph, switch, new):
        return True

    @method
    def add_channel_load(self, channel, flow):
        self.load[channel] += flow

    @method
    def add_switch_flow(self, switch, passed, sign):
        pass

    @method
    def record_move(self, graph, switch, old):
        pass


@numba.njit
def one_round(graph, trees, objective, walk, mark):
    return improve_tree(graph, objective, walk, sort_tree(graph, trees, 0, walk), trees.ports[0], mark, 256)


@given(fabrics.filter(lambda fabric: len(fabric.switches) > 1), seeds)
def test_under_fixed_weights_the_moves_end_at_the_shortest_paths_and_keep_true_loads(fabric, seed):
    graph, rng = graph_of(fabric), np.random.default_rng(seed)
    trees = unrouted([0], [0], np.ones((1, graph.switches)))
    route_lightest(graph, 0.1 + rng.random(graph.channels), trees)
    objective = EveryPort(rng.integers(1, 20, graph.channels).astype(float), accumulate_loads(graph, trees)[0])
    while one_round(graph, trees, objective, make_walk(graph), np.empty(graph.switches, np.int32)):
        assert objective.load == pytest.approx(accumulate_loads(graph, trees)[0])
    backwards = nx.MultiDiGraph()
    backwards.add_weighted_edges_from(zip(graph.dst.tolist(), graph.src.tolist(), objective.weight, strict=True))
    assert objective.load @ objective.weight == sum(nx.single_source_dijkstra_path_length(backwards, 0).values())


@pytest.mark.parametrize("squarings", [3, 4, 5])
def test_the_peak_cost_is_the_mean_slope_of_the_power(squarings):
    n, cost = 2**squarings, peak_cost.py_func
    assert cost(2.0, 0.7, 1.1, squarings) == pytest.approx(2 * (1.1**n - 0.7**n) / 0.4 / n)
    assert cost(2.0, 0.9, 0.9, squarings) == pytest.approx(2 * 0.9 ** (n - 1))
