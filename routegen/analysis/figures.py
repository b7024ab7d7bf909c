"""How well a routing spreads traffic."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from routegen.analysis.bounds import lower_bound
from routegen.analysis.walk import Counted, walk_tables
from routegen.cdg.graph import hops_from
from routegen.routing.bisection import bisection_bandwidth
from routegen.routing.demand import Traffic, all_to_all, slowness
from routegen.routing.model import Routing
from routegen.routing.trees import Trees, tally
from routegen.runtime.arrays import Floats
from routegen.runtime.errors import InputError


@dataclass(frozen=True)
class Figures:
    """Loads count host pairs under all-to-all, or the given traffic, per unit of the usual cable's bandwidth."""

    max_load: float
    mean_load: float
    lower_bound: float
    bound_method: str
    gap: float  # how far `max_load` is above the bound, as a share of it
    ebb: float  # effective bisection bandwidth, as a share of line rate
    stretch: float  # hops over those of shortest paths

    def as_json(self) -> dict[str, Any]:
        return {key: round(value, 4) if isinstance(value, float) else value for key, value in asdict(self).items()}


def require_delivery(routing: Routing) -> None:
    """Raise unless every host reaches every host's base LID, which is what jobs use unless they ask for more."""
    fabric, hosts = routing.fabric, routing.fabric.hosts
    lids = fabric.endpoints.lid[hosts]
    _, failures, culprit = walk_tables(routing, Counted.NOTHING_ELSE)
    if np.isin(culprit[lids][failures[lids] > 0], fabric.endpoints.switch[hosts]).any():
        raise InputError("these tables do not deliver between all hosts, so they cannot be measured; see `verify`")


def _host_trees(routing: Routing, traffic: Traffic | None) -> Trees:
    require_delivery(routing)
    fabric, hosts = routing.fabric, routing.fabric.hosts
    lids = fabric.endpoints.lid[hosts]
    row, supply = traffic or all_to_all(fabric)
    return Trees(fabric.endpoints.switch[hosts], row[hosts], supply, routing.ports[lids])


def channel_loads(routing: Routing, traffic: Traffic | None = None) -> Floats:
    """The flow on each of `routing.fabric.channels`."""
    return tally(routing.graph, _host_trees(routing, traffic), turns=False)[0]


def measure(routing: Routing, traffic: Traffic | None = None) -> Figures:
    fabric, graph, trees = routing.fabric, routing.graph, _host_trees(routing, traffic)
    load, slow, coarse = tally(graph, trees, turns=False)[0], slowness(fabric), trees.by_switch()
    highest, bound = float((load * slow).max(initial=0)), lower_bound(graph, slow, coarse, load)
    shortest = float((hops_from(graph, coarse.root) * coarse.supply).sum())
    return Figures(
        max_load=highest,
        mean_load=float(load.sum() / (1 / slow).sum()) if graph.channels else 0.0,
        lower_bound=bound.load,
        bound_method=bound.method,
        gap=max(highest / bound.load - 1, 0.0) if bound.load else 0.0,
        ebb=bisection_bandwidth(fabric, graph, trees.ports, np.arange(len(trees.root), dtype=np.int32)),
        stretch=float(load.sum()) / shortest if shortest else 1.0,
    )
