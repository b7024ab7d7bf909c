"""How well a routing spreads traffic."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from routegen.analysis.bounds import least_hops, lower_bound
from routegen.analysis.diversity import path_diversity
from routegen.analysis.walk import Counted, walk_tables
from routegen.formats.files import Source
from routegen.routing.bisection import bisection_bandwidth
from routegen.routing.cuts import Demand
from routegen.routing.demand import Traffic, all_to_all, inverse_bandwidth
from routegen.routing.model import Routing
from routegen.routing.trees import Trees, accumulate_loads
from routegen.runtime.arrays import Floats
from routegen.runtime.errors import InputError
from routegen.sim.traffic import traffic_for


@dataclass(frozen=True)
class Figures:
    """How well a routing spreads traffic, as `measure` finds it.

    Loads count host pairs under all-to-all, or the given traffic, per unit of the usual cable's bandwidth.

    Attributes
    ----------
    max_load, mean_load : float
        The highest and the mean load of the channels between switches.
    lower_bound : float
        No routing has a lower `max_load`, even with credit loops or split flows. It depends on the fabric and the
        traffic alone.
    bound_method : str
        How the bound was found.
    gap : float
        How far `max_load` is above the bound, as a share of it.
    ebb : float
        The effective bisection bandwidth: the mean share of line rate when hosts exchange in random pairs.
    stretch : float
        The hops of all flows, over those of shortest paths.
    path_diversity : float or None
        The share of the pairs of hosts on different switches whose destination's LIDs do not all take the same path.
        It is None at LMC 0.

    Examples
    --------
    >>> routegen.measure(routegen.route(routegen.generate("fattree2:8x4"))).gap
    0.0
    """

    max_load: float
    mean_load: float
    lower_bound: float
    bound_method: str
    gap: float
    ebb: float
    stretch: float
    path_diversity: float | None = None

    def as_json(self) -> dict[str, Any]:
        return {key: round(value, 4) if isinstance(value, float) else value for key, value in asdict(self).items()}


def require_delivery(routing: Routing) -> None:
    """Raise unless every host reaches every host's base LID, which is what jobs use unless they ask for more."""
    fabric, hosts = routing.fabric, routing.fabric.hosts
    lids = fabric.endpoints.lid[hosts]
    _, failures, culprit = walk_tables(routing, Counted.NOTHING_ELSE)
    if np.isin(culprit[lids][failures[lids] > 0], fabric.endpoints.switch[hosts]).any():
        raise InputError("these tables do not deliver between all hosts, so they cannot be measured; see `verify`")


def _host_trees(routing: Routing, traffic: Traffic | Source | None) -> Trees:
    fabric, hosts = routing.fabric, routing.fabric.hosts
    lids = fabric.endpoints.lid[hosts]
    row, supply = traffic_for(fabric, traffic) or all_to_all(fabric)
    return Trees(fabric.endpoints.switch[hosts], row[hosts], supply, routing.ports[lids])


def channel_loads(routing: Routing, traffic: Traffic | Source | None = None) -> Floats:
    """Compute the flow on each channel, which is one direction of a cable between two switches.

    Parameters
    ----------
    routing : Routing
        The tables to judge. Only the routes to each host's base LID count.
    traffic : Traffic, str or path, optional
        A pattern such as "shift:3", a CSV file, or what `read_traffic` returns. The default is one unit from each host
        to each other.

    Returns
    -------
    numpy.ndarray
        The flow on each of `routing.fabric.channels`. It is not divided by the channel's bandwidth.

    Raises
    ------
    InputError
        If the tables do not deliver between all hosts.

    Examples
    --------
    >>> loads = routegen.channel_loads(routegen.route(routegen.generate("fattree2:8x4")))
    >>> len(loads), float(loads.max())
    (64, 28.0)
    """
    require_delivery(routing)
    return accumulate_loads(routing.graph, _host_trees(routing, traffic), turns=False)[0]


def measure(routing: Routing, traffic: Traffic | Source | None = None) -> Figures:
    """Measure a routing's loads, path lengths and effective bisection bandwidth.

    Parameters
    ----------
    routing : Routing
        The tables to judge. Only the routes to each host's base LID count.
    traffic : Traffic, str or path, optional
        A pattern such as "shift:3", a CSV file, or what `read_traffic` returns. The default is one unit from each host
        to each other.

    Returns
    -------
    Figures
        The figures, with a lower bound on the highest load of any routing.

    Raises
    ------
    InputError
        If the tables do not deliver between all hosts.

    Examples
    --------
    >>> figures = routegen.measure(routegen.route(routegen.generate("fattree2:8x4")))
    >>> figures.max_load, figures.lower_bound, figures.stretch
    (28.0, 28.0, 1.0)
    """
    require_delivery(routing)
    return measure_verified(routing, traffic)


def measure_verified(routing: Routing, traffic: Traffic | Source | None) -> Figures:
    """As `measure`, for tables that are already known to deliver."""
    fabric, graph, trees = routing.fabric, routing.graph, _host_trees(routing, traffic)
    load, per_unit, demand = accumulate_loads(graph, trees, turns=False)[0], inverse_bandwidth(fabric), Demand.of(trees)
    highest, shortest = float((load * per_unit).max(initial=0)), least_hops(graph, demand)
    bound = lower_bound(graph, per_unit, demand, shortest, highest)
    return Figures(
        max_load=highest,
        mean_load=float(load.sum() / (1 / per_unit).sum()) if graph.channels else 0.0,
        lower_bound=bound.load,
        bound_method=bound.method,
        gap=max(highest / bound.load - 1, 0.0) if bound.load else 0.0,
        ebb=bisection_bandwidth(fabric, graph, trees.ports, np.arange(len(trees.root), dtype=np.int32)),
        stretch=float(load.sum()) / shortest if shortest else 1.0,
        path_diversity=path_diversity(routing, trees),
    )
