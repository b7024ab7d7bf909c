"""LASH (Skeie, Lysne, Theiss, "Layered shortest path routing in irregular system area networks", IPDPS 2002).

All ports of a switch are reached by the same shortest paths. Each pair of switches, both directions together, goes
into the first lane that stays acyclic, and then the lanes are evened out. The paper leaves the choice of shortest paths
open: here it is dimension order on a grid and the least loaded elsewhere, spread over parallel cables.
"""

import numpy as np

from routegen.algorithms.lane_assignment import Lane, all_pairs, involving
from routegen.algorithms.layered_routing import LaneZero, layered_plan
from routegen.algorithms.parallel_cables import spread_over_cables
from routegen.algorithms.problem import MOST_LANES_TRIED, Plan, Problem
from routegen.progress import steps
from routegen.routing.balanced_trees import Choices, route_balanced, shortest
from routegen.routing.model import Levels
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Array, Ints, ints


def route(problem: Problem) -> Plan:
    graph, grid = problem.graph, None
    if (problem.has_hosts[graph.src] & problem.has_hosts[graph.dst]).any():  # or else it is built like a tree
        from routegen.fabric.grid import find_grid  # whose import takes longer than routing most trees

        grid = find_grid(problem.fabric)

    def choices(roots: Ints) -> Choices:
        level, allowed = shortest(graph, roots)
        if grid:
            dimension = np.where(allowed, grid.dimension, len(grid.hops))
            allowed &= dimension == np.minimum.reduceat(dimension, graph.first[:-1], axis=1)[:, graph.src]
        return Choices(level, allowed)

    by_switch = problem.trees(problem.destinations).by_switch()
    route_balanced(graph, problem.inverse_bandwidth, by_switch, ints(np.arange(graph.switches)), choices)
    trees = spread_over_cables(problem, by_switch)
    return layered_plan(problem, trees, lambda lane_zero: _layer(problem, lane_zero, trees))


def _layer(problem: Problem, lane_zero: LaneZero, trees: Trees) -> Levels:
    graph, pairs, trees = problem.graph, all_pairs(problem.graph.switches), trees.distinct()
    managed = involving(pairs, problem.manager_switches)
    lanes, lane_of = [Lane(graph, trees, lane_zero.rank, lane_zero.multicast)], np.zeros(len(pairs), np.uint8)
    if not lanes[0].offer(pairs[managed]).all():
        raise problem.managers_clash("lash")
    left = np.flatnonzero(~managed)
    for number in steps("Filling lanes", range(MOST_LANES_TRIED)):
        left = left[~lanes[number].offer(pairs[left])]
        if not len(left):
            break
        lane_of[left] += 1
        lanes.append(Lane(graph, trees, lane_zero.rank))
    if len(lanes) > problem.lanes:
        raise problem.too_few_lanes("lash", len(lanes))
    _even_out(lanes, pairs, lane_of, ~managed)
    pair_lane = np.zeros((graph.switches,) * 2, np.uint8)
    pair_lane[*pairs.T] = lane_of
    return problem.levels(pair_lane + pair_lane.T)


def _even_out(lanes: list[Lane], pairs: Ints, lane_of: Array, movable: Array) -> None:
    """Offer pairs of the lanes that have more than their share to those that have less."""
    share = len(pairs) // len(lanes)
    for emptier in reversed(range(1, len(lanes))):
        for fuller in range(emptier):
            sizes = np.bincount(lane_of, minlength=len(lanes))
            offered = np.flatnonzero((lane_of == fuller) & movable)[
                : max(min(sizes[fuller] - share, share - sizes[emptier]), 0)
            ]
            lane_of[offered[lanes[emptier].offer(pairs[offered])]] = emptier
