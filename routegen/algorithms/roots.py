"""Good roots for up*/down* ranks and spanning trees."""

from functools import partial
from typing import NamedTuple

import numpy as np

from routegen.algorithms.multicast_tree import shallow_roots
from routegen.algorithms.problem import Problem
from routegen.cdg import Graph
from routegen.cdg.channel_order import up_down_key
from routegen.cdg.graph import hops_from, turn_ends
from routegen.routing.balanced_trees import route_balanced, shortest
from routegen.routing.trees import accumulate_loads
from routegen.runtime.arrays import Ints, Singles, ints

_LEAVES_TRIED = 16


class Leaf(NamedTuple):
    root: int
    forbidden: float  # the share of the turning flow that up*/down* from it forbids

    @property
    def tree_like(self) -> bool:
        return self.forbidden < 0.05


def best_leaf(graph: Graph, leaves: Ints, turn_flow: Singles) -> Leaf:
    """On a fat tree, up*/down* from a leaf that lacks no cable allows every shortest path, and reaches every switch."""
    used = ints(np.flatnonzero(turn_flow))
    (before, after), flow = turn_ends(graph, used), turn_flow[used]
    cables = np.diff(graph.first)
    nearby = np.bincount(graph.src, cables[graph.dst])
    roots = shallow_roots(graph, leaves[np.argsort(-nearby[leaves], kind="stable")])[:_LEAVES_TRIED]
    tried = []
    for root, depth in zip(roots.tolist(), hops_from(graph, roots), strict=True):
        key = up_down_key(graph.src, graph.dst, depth)
        tried.append(Leaf(root, float(flow[key[before] > key[after]].sum() / max(flow.sum(), 1))))
        if tried[-1].forbidden < 1e-4:
            break
    return min(tried, key=lambda leaf: leaf.forbidden)


def leaf_root(problem: Problem) -> Leaf | None:
    """The best leaf, if some switches have no hosts and up*/down* from it allows most shortest paths."""
    graph, hosts, leaves = problem.graph, problem.fabric.hosts, ints(np.flatnonzero(problem.has_hosts))
    if len(leaves) in (0, graph.switches):
        return None
    sample = problem.trees(hosts[:: max(len(hosts) // 256, 1)])
    route_balanced(
        graph, problem.inverse_bandwidth, sample, ints(np.arange(len(sample.root))), partial(shortest, graph)
    )
    leaf = best_leaf(graph, leaves, accumulate_loads(graph, sample)[1])
    return leaf if leaf.forbidden < 0.5 else None


def good_root(problem: Problem) -> int:
    """A leaf where the fabric is like a fat tree, and else the switch with the fewest hops to the hosts' switches."""
    if leaf := leaf_root(problem):
        return leaf.root
    return int(hops_from(problem.graph, ints(np.flatnonzero(problem.has_hosts))).sum(axis=0).argmin())
