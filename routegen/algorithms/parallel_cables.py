"""From paths between switches to a tree for every LID."""

import numpy as np

from routegen.algorithms.problem import Problem
from routegen.routing.balanced_trees import Choices, route_balanced
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Ints


def spread_over_cables(problem: Problem, by_switch: Trees) -> Trees:
    """Each of `every_lid` passes the same switches as its switch's tree, on the least loaded of parallel cables."""
    graph, trees = problem.graph, problem.trees(problem.every_lid)
    if not ((np.diff(graph.src) == 0) & (np.diff(graph.dst) == 0)).any():
        return trees._replace(ports=by_switch.ports[trees.root])

    def choices(roots: Ints) -> Choices:
        rows = np.arange(len(roots))[:, None]
        parent = graph.dst[graph.at[np.arange(graph.switches), by_switch.ports[roots]]]
        parent[rows[:, 0], roots] = roots
        level, above = (parent != np.arange(graph.switches)).astype(np.int32), parent
        while (above != roots[:, None]).any():  # pointer jumping
            level, above = level + level[rows, above], above[rows, above]
        return Choices(level, parent[:, graph.src] == graph.dst)

    route_balanced(graph, problem.inverse_bandwidth, trees, problem.sequence, choices)
    return trees
