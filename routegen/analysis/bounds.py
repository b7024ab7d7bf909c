"""Lower bounds on the highest load of any routing, with or without deadlock, and even with flows split at will."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import hops_from
from routegen.routing.cuts import Demand, own_cables, sparsest_cut
from routegen.runtime.arrays import Floats
from routegen.runtime.threads import slices, spread

_LP_FLOWS = 6000  # variables, one per destination switch and channel: the solver takes under a second
_ROUNDING = 1 + 1e-9


class Bound(NamedTuple):
    load: float
    method: str


def least_hops(graph: Graph, demand: Demand) -> float:
    """The hops of all flows, if each takes a shortest path."""
    roots = demand.roots()

    def hops_to(part: slice) -> float:
        return float((hops_from(graph, roots[part]) * demand.to(roots[part])).sum())

    return sum(spread(hops_to, slices(len(roots), graph.channels, 4e6)))


def lower_bound(graph: Graph, inverse_bandwidth: Floats, demand: Demand, hops: float, reached: float = np.inf) -> Bound:
    """The best bound that is quick to find. `hops` is from `least_hops`.

    It depends on the fabric and the traffic alone. `reached`, some routing's highest load, only spares the search for
    a bound above it, as there is none.
    """
    if not hops:
        return Bound(0.0, "no traffic between switches")
    capacity, best = 1 / inverse_bandwidth, Bound(0.0, "")
    methods: dict[str, Callable[[], float]] = {
        "a switch's own cables": lambda: float(own_cables(graph, capacity, demand).max()),
        "mean load of shortest paths": lambda: hops / float(capacity.sum()),
        "a cut round a set of switches": lambda: sparsest_cut(graph, capacity, demand),
    }
    if len(demand.roots()) * graph.channels <= _LP_FLOWS:
        methods["linear programme"] = lambda: concurrent_flow(graph, inverse_bandwidth, demand)
    for method, find in methods.items():
        if best.load * _ROUNDING < reached and (load := find()) > best.load * _ROUNDING**2:
            best = Bound(load, method)
    return best


def concurrent_flow(graph: Graph, inverse_bandwidth: Floats, demand: Demand) -> float:
    """The least highest load of any fractional routing, by OR-Tools' simplex."""
    roots = demand.roots()
    amounts = demand.to(roots)
    channels = zip(graph.src.tolist(), graph.dst.tolist(), inverse_bandwidth.tolist(), strict=True)
    flows = zip(roots.tolist(), map(tuple, (amounts / amounts.max()).tolist()), strict=True)
    return float(_least_highest_load(tuple(channels), tuple(flows)) * amounts.max())


@lru_cache(32)  # a comparison measures many routings of one fabric
def _least_highest_load(
    channels: tuple[tuple[int, int, float], ...], flows: tuple[tuple[int, tuple[float, ...]], ...]
) -> float:
    """Each channel has its two switches and inverse bandwidth, and each flow its root and what all send there."""
    from ortools.linear_solver import pywraplp

    solver = pywraplp.Solver.CreateSolver("GLOP")
    highest = solver.NumVar(0, solver.infinity(), "")
    limits = [solver.Constraint(-solver.infinity(), 0) for _ in channels]
    for limit, (_, _, inverse) in zip(limits, channels, strict=True):
        limit.SetCoefficient(highest, -1 / inverse)
    for root, sent in flows:
        balance = [solver.Constraint(amount, amount) for amount in sent]
        balance[root].SetLb(-solver.infinity())
        for limit, (src, dst, _) in zip(limits, channels, strict=True):
            if src != root:
                flow = solver.NumVar(0, solver.infinity(), "")
                for row, factor in ((limit, 1), (balance[src], 1), (balance[dst], -1)):
                    row.SetCoefficient(flow, factor)
    solver.Minimize(highest)
    if solver.Solve() != pywraplp.Solver.OPTIMAL:
        raise ArithmeticError("the flow problem of a connected fabric always has an optimum")
    return float(highest.solution_value())
