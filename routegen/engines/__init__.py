"""The routing engines, and the one way in to all of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from os import PathLike
from typing import Any

import numpy as np

from routegen.algorithms.multicast_tree import shorten
from routegen.algorithms.problem import Plan, Problem
from routegen.engines.registry import ENGINES, engine_named
from routegen.fabric import Fabric
from routegen.fabric.lids import with_lmc
from routegen.routing.demand import Traffic
from routegen.routing.model import Levels, Routing
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LANES, NO_ROUTE

__all__ = ["EFFORTS", "ENGINES", "complete_routing", "route"]

EFFORTS = ("fast", "normal", "best")


def route(
    fabric: Fabric,
    engine: str = "ranked",
    *,
    lanes: int = 1,
    effort: str = "normal",
    seed: int = 1,
    managers: Sequence[str] = (),
    traffic: Traffic | str | PathLike[str] | None = None,
    root: str | None = None,
    sl_per_direction: bool = False,
    lmc: int | None = None,
) -> Routing:
    """Compute deadlock-free linear forwarding tables (LFTs) for a fabric.

    The same fabric and settings give the same tables on any number of cores.

    Parameters
    ----------
    fabric : Fabric
        One connected subnet, as from `read_fabric` or `generate`.
    engine : {"ranked", "dfsssp", "lash", "nue", "dor", "updown"}, or a name from `register_engine`
        The routing method. No engine falls back to another.
    lanes : int
        The most virtual lanes (VLs) to use, from 1 to 8. An engine uses only those that it needs.
    effort : {"fast", "normal", "best"}
        How long `ranked` searches.
    seed : int
        The seed of all random choices.
    managers : sequence of str
        The GUIDs or names of the ports that run a subnet manager. They matter on more than one VL. The default is the
        port that the dump was taken from, or else the first host.
    traffic : str, path or Traffic, optional
        The traffic to balance: a pattern such as ``"shift:3"``, a CSV file, or what `read_traffic` returns. The default
        is all-to-all.
    root : str, optional
        The GUID or name of the root switch, for `updown`.
    sl_per_direction : bool
        Let `dfsssp` and `nue` give the two directions of a pair different SLs, as published. Replies can then close a
        credit loop, so such tables are for study only.
    lmc : int, optional
        Give each end port ``2 ** lmc`` LIDs, from 0 to 7, which changes LIDs unless the fabric has that LMC. The
        default is the dump's LMC.

    Returns
    -------
    Routing
        The tables, SLs and multicast tree. Its `fabric` has the LIDs that the tables assume.

    Raises
    ------
    InputError
        If a setting is invalid, or the fabric is not one subnet with a switch in it.
    RoutingError
        If the engine cannot route this fabric on so few VLs.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("torus:4x4"))
    >>> routing.lanes, routegen.verify(routing).safe
    (1, True)
    """
    chosen = engine_named(engine)
    if effort not in EFFORTS:
        raise InputError(f"there is no effort {effort!r}; choose from {', '.join(EFFORTS)}")
    if seed < 0:
        raise InputError(f"the seed is 0 or more, not {seed}")
    for option, given in {"root": root is not None, "sl_per_direction": sl_per_direction}.items():
        if given and option not in chosen.options:
            takers = " and ".join(name for name, each in ENGINES.items() if option in each.options)
            raise InputError(f"--{option.replace('_', '-')} is for {takers}, not {engine}")
    fabric, lanes = _prepared(fabric, lanes, lmc)
    demand = None
    if traffic:
        from routegen.sim.traffic import traffic_for

        demand = traffic_for(fabric, traffic, seed)
    # A study is never deployed, and the published methods know no manager.
    pinned = () if sl_per_direction else _managers(fabric, managers)
    problem = Problem(fabric, lanes, seed, effort, pinned, demand, _root(fabric, root), sl_per_direction)
    settings: dict[str, str | int | bool] = {"engine": engine, "effort": effort, "seed": seed}
    settings["sl_per_direction"] = sl_per_direction
    if lmc is not None:
        settings["lmc"] = lmc
    if not (function := chosen.function):
        solve = import_module(f"{__name__}.{engine}").route
        if demand is None or engine != "ranked":  # the others stay as published
            return _solved(problem, solve, settings)
        from routegen.rerouting.for_jobs.fitting import fit_to_traffic

        return fit_to_traffic(lambda each: _solved(replace(problem, traffic=each), solve, settings), demand, seed)
    return _solved(problem, lambda problem: _completed(problem, function(problem), engine), settings)


def complete_routing(fabric: Fabric, ports: Any, *, lanes: int = 1, managers: Sequence[str] = ()) -> Routing:
    """Turn your own paths between hosts into deadlock-free tables that OpenSM can load.

    The paths stay as they are. routegen adds the routes to the switches' own LIDs, a multicast tree, and the service
    levels that keep each virtual lane (VL) free of credit loops.

    Parameters
    ----------
    fabric : Fabric
        One connected subnet.
    ports : array_like of int
        ``ports[host, switch]`` is the port by which `fabric.switches[switch]` sends to `fabric.hosts[host]`. The entry
        for the host's own switch is ignored. Entries that no path between hosts uses may be 0, and may be changed.
    lanes : int, default 1
        The most VLs to use, from 1 to 8.
    managers : sequence of str, optional
        As for `route`.

    Returns
    -------
    Routing

    Raises
    ------
    InputError
        If the array has another shape, or a path between hosts does not arrive. The message names the entry.
    RoutingError
        If no way is found to fit the paths into so few VLs. The search is greedy, and may miss one.

    Examples
    --------
    >>> fabric = routegen.generate("mesh:2")
    >>> fabric.channels.port.tolist()
    [2, 2]
    >>> routegen.verify(routegen.complete_routing(fabric, [[0, 2], [2, 0]])).safe
    True
    """
    fabric, lanes = _prepared(fabric, lanes)
    problem = Problem(fabric, lanes, 1, "normal", _managers(fabric, managers), None, None, False)
    return _solved(problem, lambda problem: _completed(problem, ports, "this routing"), {"engine": "given"})


def _prepared(fabric: Fabric, lanes: int, lmc: int | None = None) -> tuple[Fabric, int]:
    """The fabric with valid LIDs, and as many of the lanes as its ports can run."""
    if not 1 <= lanes <= MAX_LANES:
        raise InputError(f"the number of lanes is 1 to {MAX_LANES}, not {lanes}")
    fabric.require_routable()
    return with_lmc(fabric, lmc), min(lanes, fabric.lanes or lanes)


def _completed(problem: Problem, result: Any, name: str) -> Plan:
    from routegen.engines.completion import complete

    return complete(problem, result, name)


def _solved(problem: Problem, solve: Callable[[Problem], Plan], settings: dict[str, str | int | bool]) -> Routing:
    fabric = problem.fabric
    owner, ends = fabric.lid_owner, fabric.endpoints
    if len(fabric.switches) == 1:
        plan = Plan(np.zeros((len(owner), 1), np.uint8), np.zeros(0, np.bool_))
    else:
        plan = solve(problem)
    lids = np.flatnonzero(owner >= 0)
    plan.ports[lids, ends.switch[owner[lids]]] = ends.exit[owner[lids]]
    plan.ports[owner < 0] = NO_ROUTE
    levels = plan.levels or Levels.single(fabric)
    if not levels.table.any():
        shorten(problem.graph, fabric, plan.ports, plan.multicast)
    return Routing(fabric, plan.ports, levels, plan.multicast, problem.managers, settings, host_order=plan.host_order)


def _managers(fabric: Fabric, names: Sequence[str]) -> tuple[int, ...]:
    """Those named; else the port that the dump was taken from; else the first host."""
    for name in names:
        if not fabric.find(name):
            raise InputError(f"no port has the GUID or name {name!r}, so it cannot be a subnet manager", fabric.source)
    named = {endpoint for name in names for endpoint in fabric.find(name)}
    origin = fabric.with_guid(fabric.origin) if fabric.origin else []
    return tuple(sorted(named or origin or fabric.hosts[:1].tolist() or [0]))


def _root(fabric: Fabric, name: str | None) -> int | None:
    if name is None:
        return None
    found = [endpoint for endpoint in fabric.find(name) if endpoint < len(fabric.switches)]
    if len(found) != 1:
        raise InputError(f"the root is one switch, but {len(found)} have the GUID or name {name!r}", fabric.source)
    return found[0]
