"""Lower bounds on the highest load of any routing, with or without deadlock, and even with flows split at will."""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.routing.shortest_paths import route_lightest
from routegen.routing.trees import Trees, accumulate_loads
from routegen.runtime.arrays import Floats

_LP_FLOWS = 6000  # variables, one per destination switch and channel: the solver takes under a second
_SEARCH_STEPS = 2e7  # channels relaxed, over all rounds of the Lagrangian bound


class Bound(NamedTuple):
    load: float
    method: str


def lower_bound(graph: Graph, inverse_bandwidth: Floats, trees: Trees, load: Floats) -> Bound:
    """The best bound that is quick to find. `trees` has one per destination switch; `load` is a known routing's."""
    highest = float((load * inverse_bandwidth).max(initial=0))
    if not highest:
        return Bound(0.0, "no traffic between switches")
    best = Bound(own_cables(graph, inverse_bandwidth, trees), "a switch's own cables")
    if best.load < highest:
        best = max(
            best, Bound(lagrangian(graph, inverse_bandwidth, trees, load), "Lagrangian"), key=lambda bound: bound.load
        )
    if best.load < 0.995 * highest and len(trees.root) * graph.channels <= _LP_FLOWS:
        best = Bound(concurrent_flow(graph, inverse_bandwidth, trees), "linear programme")
    return best


def _demand(trees: Trees) -> Floats:
    """[destination, switch], without what stays on the switch."""
    demand = trees.supply[trees.row]
    demand[np.arange(len(trees.root)), trees.root] = 0
    return demand


def own_cables(graph: Graph, inverse_bandwidth: Floats, trees: Trees) -> float:
    """All that a switch's hosts send or receive crosses its own cables."""
    demand, capacity = _demand(trees), np.bincount(graph.src, 1 / inverse_bandwidth, graph.switches)
    return float(max((demand.sum(axis=0) / capacity).max(), (demand.sum(axis=1) / capacity[trees.root]).max()))


def lagrangian(graph: Graph, inverse_bandwidth: Floats, trees: Trees, load: Floats) -> float:
    """Under any channel weights, no routing weighs less than shortest paths do.

    Equal weights give the mean load of shortest paths. After that, weight goes to the channels that stay hot while the
    known routing is blended with those shortest paths (the method of Frank and Wolfe).
    """
    rounds = int(np.clip(_SEARCH_STEPS // (len(trees.root) * graph.channels), 2, 24))
    best, weight, use = 0.0, np.ones(graph.channels), load * inverse_bandwidth
    for number in range(rounds):
        route_lightest(graph, weight, trees)
        lightest = accumulate_loads(graph, trees, turns=False)[0]
        best = max(best, float((weight * lightest).sum() / (weight / inverse_bandwidth).sum()))
        sharpness = 40.0 * (1 + number % 3) / use.max()
        if number:
            blends = [use + share * (lightest * inverse_bandwidth - use) for share in 2.0 ** -np.arange(2, 12)]
            use = min(blends, key=lambda blend: float(np.logaddexp.reduce(sharpness * blend)))
        weight = inverse_bandwidth * (np.exp(sharpness * (use - use.max())) + 1e-9)
    return best


def concurrent_flow(graph: Graph, inverse_bandwidth: Floats, trees: Trees) -> float:
    """The least highest load of any fractional routing, by OR-Tools' simplex."""
    from ortools.linear_solver import pywraplp

    solver = pywraplp.Solver.CreateSolver("GLOP")
    demand = _demand(trees)
    unit, highest = demand.max(), solver.NumVar(0, solver.infinity(), "")
    limits = [solver.Constraint(-solver.infinity(), 0) for _ in range(graph.channels)]
    for limit, inverse in zip(limits, inverse_bandwidth.tolist(), strict=True):
        limit.SetCoefficient(highest, -1 / inverse)
    for root, sent in zip(trees.root.tolist(), (demand / unit).tolist(), strict=True):
        balance = [solver.Constraint(amount, amount) for amount in sent]
        balance[root].SetLb(-solver.infinity())
        for limit, src, dst in zip(limits, graph.src.tolist(), graph.dst.tolist(), strict=True):
            if src != root:
                flow = solver.NumVar(0, solver.infinity(), "")
                for row, factor in ((limit, 1), (balance[src], 1), (balance[dst], -1)):
                    row.SetCoefficient(flow, factor)
    solver.Minimize(highest)
    if solver.Solve() != pywraplp.Solver.OPTIMAL:
        raise ArithmeticError("the flow problem of a connected fabric always has an optimum")
    return float(highest.solution_value() * unit)
