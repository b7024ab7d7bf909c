"""What the engines that put shortest paths on virtual lanes (VLs) share: VL 0, and the switches' own traffic."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from routegen.algorithms.legal_trees import Keep, route_legally
from routegen.algorithms.multicast_tree import grow_tree
from routegen.algorithms.problem import Plan, Problem
from routegen.algorithms.roots import good_root
from routegen.cdg import Graph
from routegen.cdg.channel_order import PINNED, illegal_lanes, insert_heaviest_first, up_down_ranks
from routegen.cdg.cycles import short_cycle
from routegen.cdg.graph import turns_within
from routegen.routing.model import Levels
from routegen.routing.trees import Trees, accumulate_loads, trees_using
from routegen.runtime.arrays import Bools, Ints, ints


class LaneZero(NamedTuple):
    """The multicast tree, which is pinned on VL 0 before any path is placed, and ranks that allow it."""

    rank: Ints
    multicast: Bools


def layered_plan(problem: Problem, trees: Trees, layer: Callable[[LaneZero], Levels]) -> Plan:
    """One lane if that is enough, and else the levels that `layer` finds, with the tree rooted at the manager."""
    shortest = trees.ports.copy()
    lane_zero = _prepare_lane_zero(problem, trees, good_root(problem), ints([]))
    if is_acyclic(problem.graph, trees, lane_zero.multicast):
        return Plan(problem.table(trees.ports), lane_zero.multicast)
    if problem.managers:
        trees.ports[:] = shortest
        lane_zero = _prepare_lane_zero(problem, trees, problem.manager_switches[0], problem.manager_switches)
    return Plan(problem.table(trees.ports), lane_zero.multicast, layer(lane_zero))


def is_acyclic(graph: Graph, trees: Trees, multicast: Bools) -> bool:
    used = accumulate_loads(graph, trees)[1] > 0
    used[turns_within(graph, multicast)] = True
    return not short_cycle(graph, used)


def _prepare_lane_zero(problem: Problem, trees: Trees, root: int, managers: Ints) -> LaneZero:
    """Where only a switch's own traffic flows, shortest paths would cost lanes for nothing. It goes by the ranks."""
    graph, rank = problem.graph, up_down_ranks(problem.graph, root)
    multicast = grow_tree(graph, rank, ints([root]))
    has_hosts = problem.has_hosts
    if not has_hosts.all():
        hosts_only = trees._replace(row=ints(has_hosts[trees.root]), supply=np.outer([0.0, 1.0], has_hosts))
        weight = accumulate_loads(graph, hosts_only)[1]
        if len(managers):
            from_managers = hosts_only._replace(supply=hosts_only.supply * np.isin(np.arange(graph.switches), managers))
            for managed in (from_managers, trees.take(np.isin(trees.root, managers))):
                weight[accumulate_loads(graph, managed)[1] > 0] = np.finfo(weight.dtype).max
        weight[turns_within(graph, multicast)] = PINNED
        rank = insert_heaviest_first(graph, rank, weight)
        which = trees_using(graph, trees, illegal_lanes(graph, rank[None]) > 0)
        rerouted = hosts_only.take(which)
        route_legally(graph, rank, np.ones(graph.channels), rerouted, Keep.BUSY_SWITCHES)
        trees.ports[which] = rerouted.ports
    return LaneZero(rank, multicast)
