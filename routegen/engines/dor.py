"""Dimension-order routing (Dally, Seitz, IEEE Transactions on Computers 36, 1987).

Coordinates come from the cabling alone. Each doubling of the lanes frees one ring for shortest paths: the SL says
which datelines a pair crosses. In every other ring, no path passes through one switch. A way round a missing cable is
kept if its pairs fit some lane.
"""

from itertools import islice

import numpy as np

from routegen.algorithms.dimension_order import dimension_order, dimension_ranks, lane_roots, route_by_dimension
from routegen.algorithms.lane_assignment import pack_lanes
from routegen.algorithms.layered_routing import is_acyclic
from routegen.algorithms.multicast_tree import grow_tree
from routegen.algorithms.parallel_cables import spread_over_cables
from routegen.algorithms.problem import Plan, Problem
from routegen.fabric.grid import Grid, find_grid, missing_cables
from routegen.runtime.arrays import ints


def route(problem: Problem) -> Plan:
    """Tries the whole budget first, and then half of it, as a ring without a dateline leaves more lanes for detours."""
    if not (grid := find_grid(problem.fabric)):
        raise problem.refusal("dor needs a mesh, torus, hypercube or HyperX, and finds none in this cabling")
    rng = np.random.default_rng(problem.seed)
    for bits in range(min(problem.lanes.bit_length() - 1, len(grid.rings)), -1, -1):
        if problem.lanes > 1 and (plan := _on_lanes(problem, grid, 1 << bits, rng)):
            return plan
    if plan := _on_one_lane(problem, grid, rng):
        return plan
    fabric, names = problem.fabric, []
    for switch, other in islice(missing_cables(fabric, grid), 3):
        far = "a switch that is missing" if other is None else fabric.label(fabric.switches[other].guid)
        names.append(f"{fabric.label(fabric.switches[switch].guid)} to {far}")
    lanes = f"{problem.lanes} lanes" if problem.lanes > 1 else "1 lane; more may do"
    raise problem.refusal(f"dor finds no safe way round the missing cables on {lanes}. They include {'; '.join(names)}")


def _on_one_lane(problem: Problem, grid: Grid, rng: np.random.Generator) -> Plan | None:
    graph, by_switch = problem.graph, problem.trees(problem.destinations).by_switch()
    root, _, multicast = dimension_order(graph, grid, rng)
    route_by_dimension(graph, grid, root, 1, by_switch)
    trees = spread_over_cables(problem, by_switch)
    return Plan(problem.table(trees.ports), multicast) if is_acyclic(graph, trees.distinct(), multicast) else None


def _on_lanes(problem: Problem, grid: Grid, with_datelines: int, rng: np.random.Generator) -> Plan | None:
    graph, by_switch, root = problem.graph, problem.trees(problem.destinations).by_switch(), problem.manager_switches[0]
    route_by_dimension(graph, grid, root, with_datelines, by_switch)
    trees, roots = spread_over_cables(problem, by_switch), lane_roots(grid, root, with_datelines)
    ranks = [dimension_ranks(graph, grid, each, rng) for each in roots]
    multicast = grow_tree(graph, ranks[0], ints([root]))
    ranks = [ranks[lane % len(ranks)] for lane in range(problem.lanes)]
    packed = pack_lanes(graph, trees.distinct(), ints(ranks), multicast, problem.manager_switches)
    return packed and Plan(problem.table(trees.ports), multicast, problem.levels(packed[0]))
