import random
from dataclasses import replace

import networkx as nx
import numpy as np
from hypothesis import given

import routegen
from routegen.analysis.transition import multicast_mixture, transition_cycle
from routegen.cdg.graph import turn_ends
from routegen.routing.model import graph_of
from tests.support import naive
from tests.support.fabrics import fabrics, seeds


def random_forest(graph, rng, cables):
    forest, pieces = np.zeros(graph.channels, np.bool_), nx.utils.UnionFind()
    for channel in rng.sample(range(graph.channels), graph.channels):
        if forest.sum() < 2 * cables and pieces[graph.src[channel]] != pieces[graph.dst[channel]]:
            pieces.union(graph.src[channel], graph.dst[channel])
            forest[[channel, graph.reverse[channel]]] = True
    return forest


@given(fabrics, seeds)
def test_a_mixture_of_trees_does_what_some_choice_of_updated_switches_does(fabric, seed):
    graph, rng = graph_of(fabric), random.Random(seed)
    trees = [random_forest(graph, rng, rng.randint(0, graph.switches)) for _ in range(2)]
    exits = ([fabric.exit_of(channel) for channel in np.flatnonzero(tree)] for tree in trees)
    choices, mixture = list(naive.multicast_mixtures(fabric, *exits)), multicast_mixture(graph, *trees)
    turns = zip(*turn_ends(graph, mixture.turns), strict=True)
    assert {tuple(map(fabric.exit_of, turn)) for turn in turns} == {turn for each in choices for turn in each.edges}
    assert bool(mixture.forwarding_loop) != all(map(nx.is_directed_acyclic_graph, choices))


def triangle_without(*cables):
    """Shortest paths on a triangle take no turn, so only multicast can loop."""
    routing = routegen.route(routegen.generate("torus:3"), "updown")
    graph = routing.graph
    pair = graph.src + graph.dst - 1  # numbers the cables
    return routing, [~np.isin(pair, gone) for gone in cables]


def test_two_safe_trees_can_mix_into_a_forwarding_loop_but_a_rejoined_tree_cannot():
    routing, trees = triangle_without([0], [1], [0, 1])
    one, other, cut = (replace(routing, multicast=tree) for tree in trees)
    assert routegen.verify(one).safe
    assert routegen.verify(other).safe
    assert len(transition_cycle(one, other)) == 3
    assert not naive.transition_is_safe(one, other)
    assert transition_cycle(cut, other) == []


def test_a_running_fabrics_groups_mix_only_with_themselves():
    routing, trees = triangle_without([0], [1])
    live = replace(routing, multicast=None, groups=tuple(trees), group_of={0xC000: 0, 0xC001: 1})
    assert transition_cycle(live, live) == []
    assert transition_cycle(live, replace(live, group_of={0xC000: 1, 0xC001: 0}))
    assert transition_cycle(live, replace(routing, multicast=trees[0]))
