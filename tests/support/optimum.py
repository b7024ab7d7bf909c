"""The best deadlock-free tables of a tiny fabric, by CP-SAT."""

from itertools import product

import numpy as np
from ortools.sat.python import cp_model

from routegen.routing.model import graph_of


def least_highest_load(fabric):
    """Over all tables for hosts whose turns fit one order of the channels. Multicast is left out, so it is a bound."""
    graph, model = graph_of(fabric), cp_model.CpModel()
    roots = fabric.endpoints.switch[fabric.hosts].tolist()
    supply, channels = np.bincount(roots, minlength=graph.switches).tolist(), range(graph.channels)
    rank = [model.new_int_var(0, graph.channels, "") for _ in channels]
    flows = []
    for root in roots:
        takes = [model.new_bool_var("") for _ in channels]
        flows.append([model.new_int_var(0, len(roots), "") for _ in channels])
        for channel in channels:
            model.add(flows[-1][channel] <= len(roots) * takes[channel])
        for switch in range(graph.switches):
            out, into = np.flatnonzero(graph.src == switch), np.flatnonzero(graph.dst == switch)
            model.add(sum(takes[channel] for channel in out) == (switch != root))
            if switch != root:
                model.add(
                    sum(flows[-1][each] for each in out) == supply[switch] + sum(flows[-1][each] for each in into)
                )
                for before, after in product(into, out):
                    model.add(rank[before] < rank[after]).only_enforce_if(takes[before], takes[after])
    highest = model.new_int_var(0, len(roots) ** 2, "")
    for channel in channels:
        model.add(sum(flow[channel] for flow in flows) <= highest)
    model.minimize(highest)
    solver = cp_model.CpSolver()
    assert solver.solve(model) == cp_model.OPTIMAL
    return round(solver.objective_value)
