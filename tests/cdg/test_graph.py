"""Each kernel against NetworkX or a plain loop."""

from itertools import pairwise

import networkx as nx
import numpy as np
from hypothesis import given

from routegen.algorithms.multicast_tree import grow_tree, make_legal
from routegen.cdg.acyclic import add_turn, make_acyclic
from routegen.cdg.channel_order import PINNED, _sift, illegal_lanes, sift
from routegen.cdg.cuts import KEPT, minimum_cut, turns_to_remove
from routegen.cdg.cycles import short_cycle
from routegen.cdg.graph import hops_from, turn_ends, turns_within
from routegen.routing.model import graph_of
from routegen.runtime.arrays import ints
from tests.support import naive
from tests.support.fabrics import fabrics, seeds


def all_turns(graph):
    return [(a, b) for a in range(graph.channels) for b in range(graph.channels) if graph.dst[a] == graph.src[b]]


def ends(graph):
    return turn_ends(graph, ints(np.arange(graph.turns)))


@given(fabrics)
def test_turns_are_numbered_in_order(fabric):
    graph = graph_of(fabric)
    assert list(zip(*ends(graph), strict=True)) == all_turns(graph)
    assert [graph.turn[a] + b for a, b in all_turns(graph)] == list(range(graph.turns))


@given(fabrics)
def test_hops(fabric):
    lengths = dict(nx.shortest_path_length(naive.switch_graph(fabric)))
    expected = [[lengths[one][other] for other in fabric.switch_index] for one in fabric.switch_index]
    assert hops_from(graph_of(fabric), ints(range(len(expected)))).tolist() == expected


@given(fabrics, seeds)
def test_a_cycle_is_found_exactly_when_there_is_one(fabric, seed):
    graph, rng = graph_of(fabric), np.random.default_rng(seed)
    used = rng.random(graph.turns) < rng.random() * 0.4
    twin = nx.DiGraph([turn for turn, taken in zip(all_turns(graph), used, strict=True) if taken])
    cycle = short_cycle(graph, used)
    assert bool(cycle) != nx.is_directed_acyclic_graph(twin)
    assert all(twin.has_edge(*turn) for turn in pairwise(cycle + cycle[:1]))


@given(fabrics, seeds)
def test_a_turn_is_refused_exactly_when_it_closes_a_cycle(fabric, seed):
    graph, rng = graph_of(fabric), np.random.default_rng(seed)
    dag, twin = make_acyclic(graph, ints(rng.permutation(graph.channels))), nx.empty_graph(graph.channels, nx.DiGraph)
    for a, b in rng.permutation(all_turns(graph)).tolist():
        assert add_turn(graph, dag, a, b) != nx.has_path(twin, b, a)
        if dag.kept[graph.turn[a] + b]:
            twin.add_edge(a, b)
    assert all(dag.rank[a] < dag.rank[b] for a, b in twin.edges)
    assert sorted(dag.rank) == list(range(graph.channels))


@given(fabrics, seeds)
def test_sifting_keeps_pins_and_finds_each_channels_best_gap(fabric, seed):
    graph, rng = graph_of(fabric), np.random.default_rng(seed)
    rank, (leaves, enters) = ints(rng.permutation(graph.channels)), ends(graph)
    tree = grow_tree(graph, rank, ints([0]))
    assert tree.sum() == 2 * (graph.switches - 1)
    assert hops_from(graph, ints([0]), tree).min() == 0
    weight = rng.integers(3, size=graph.turns).astype(np.float32)
    weight[graph.src[leaves] == graph.dst[enters]] = 0  # no tree turns back
    weight[turns_within(graph, tree)] = PINNED

    def cost(order):
        return weight[order[leaves] > order[enters]].sum()

    rank = make_legal(graph, rank, tree)
    assert np.array_equal(illegal_lanes(graph, rank[None]), rank[leaves] > rank[enters])
    assert cost(sift(graph, rank, weight, rng)) <= cost(rank) < np.inf
    for channel in range(graph.channels):
        place, is_it = rank.astype(float), np.arange(graph.channels) == channel
        _sift(graph, weight, place, ints([channel]), np.full(graph.channels, 0.5), *np.empty((2, 512)))
        assert cost(place) == min(cost(np.where(is_it, gap - 0.5, rank)) for gap in range(graph.channels + 1))


@given(fabrics, seeds)
def test_a_cut_is_the_cheapest_way_to_make_room_for_a_turn(fabric, seed):
    graph, rng = graph_of(fabric), np.random.default_rng(seed)
    turns, rank = all_turns(graph), rng.permutation(graph.channels)
    cost = ints([rng.choice([0, 1, 2, 7, KEPT]) * (rank[a] < rank[b]) for a, b in turns])
    wanted = ints(rng.permutation([at for at, (a, b) in enumerate(turns) if rank[a] > rank[b]])[:3])
    twin = nx.empty_graph(graph.channels, nx.DiGraph)
    twin.add_edges_from((*turn, {"capacity": int(each)}) for turn, each in zip(turns, cost, strict=True) if each)
    for turn in wanted:
        least = nx.minimum_cut_value(twin, *turns[turn][::-1])
        assert cost[minimum_cut(graph, cost, turn)].sum() == least
        assert (turns_to_remove(graph, cost, ints([turn])) is None) == (least >= KEPT)
    if (given_up := turns_to_remove(graph, cost, wanted)) is not None:
        twin.remove_edges_from(turns[each] for each in given_up)
        twin.add_edges_from(turns[each] for each in wanted)
        assert nx.is_directed_acyclic_graph(twin)
