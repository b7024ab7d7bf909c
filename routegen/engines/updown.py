"""Up*/down*: no turn up after a turn down (Schroeder et al., "Autonet", IEEE JSAC 9, 1991).

An LFT has one port per destination, whichever way a packet came in. So a switch that can reach the destination going
down only must do so, and any other goes up. Among the shortest such paths, each destination takes the least loaded.
"""

import numpy as np

from routegen.algorithms.multicast_tree import grow_tree
from routegen.algorithms.problem import Plan, Problem
from routegen.algorithms.roots import good_root
from routegen.cdg import Graph
from routegen.cdg.channel_order import ranks_by, up_down_key
from routegen.cdg.graph import hops_from, leaving
from routegen.routing.balanced_trees import Choices, route_balanced
from routegen.runtime.arrays import Bools, Ints, ints
from routegen.runtime.compiled import kernel


def route(problem: Problem) -> Plan:
    graph, trees = problem.graph, problem.trees(problem.every_lid)
    root = ints([good_root(problem) if problem.root is None else problem.root])
    depth = hops_from(graph, root)[0]
    key = up_down_key(graph.src, graph.dst, depth)
    up, downward = key < 0, ints(np.argsort(depth, kind="stable"))

    def choices(roots: Ints) -> Choices:
        found = Choices(hops_from(graph, roots, up), np.empty((len(roots), graph.channels), np.bool_))
        _allow(graph, up, downward, found)
        return found

    route_balanced(graph, problem.inverse_bandwidth, trees, problem.sequence, choices)
    return Plan(problem.table(trees.ports), grow_tree(graph, ranks_by(key), root))


@kernel
def _allow(graph: Graph, up: Bools, downward: Ints, choices: Choices) -> None:
    """Fill `choices` with the channels of the shortest up*/down* paths to each root.

    `up` is by channel, and `downward` lists the switches from the top. `level` comes with the hops of the switches that
    can go down all the way. Those of the others are filled in here.
    """
    for row in range(len(choices.level)):
        level, allowed = choices.level[row], choices.allowed[row]
        for switch in downward:
            if level[switch] < 0:
                least = len(level)
                for channel in leaving(graph, switch):
                    least = min(least, level[graph.dst[channel]] if up[channel] else least)
                level[switch] = least + 1
                for channel in leaving(graph, switch):
                    allowed[channel] = up[channel] & (level[graph.dst[channel]] == least)
            else:
                for channel in leaving(graph, switch):
                    allowed[channel] = (
                        (level[graph.dst[channel]] == level[switch] - 1) & (level[switch] > 0) & ~up[channel]
                    )
