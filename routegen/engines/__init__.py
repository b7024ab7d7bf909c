"""The routing engines, and the one way in to all of them."""

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

import numpy as np

from routegen.algorithms.multicast_tree import shorten
from routegen.algorithms.problem import Plan, Problem
from routegen.fabric import Fabric
from routegen.fabric.lids import assign_lids
from routegen.routing.demand import Traffic
from routegen.routing.model import Levels, Routing
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LANES, NO_ROUTE

EFFORTS = ("fast", "normal", "best")


class Engine(NamedTuple):
    """A module of this package, of the same name, with a function `route(problem) -> Plan`."""

    suits: str
    lanes: str
    options: tuple[str, ...] = ()


ENGINES = {
    "ranked": Engine("Every fabric, whole or damaged. The default", "1; more can lower the load"),
    "dfsssp": Engine(
        "Balanced shortest paths on fat trees and small fabrics of low diameter",
        "1 on most fat trees, 2 to 8 or more elsewhere",
        ("sl_per_direction",),
    ),
    "lash": Engine(
        "Shortest paths with few lanes; one path per pair of switches", "1 on most fat trees, 2 to 8 or more elsewhere"
    ),
    "nue": Engine("Every fabric; uneven on large tori", "1; up to 8 with --sl-per-direction", ("sl_per_direction",)),
    "dor": Engine(
        "Meshes, tori, hypercubes and HyperX", "1; for shortest paths on a torus, 2 per ring multiplied: 8 in 3D"
    ),
    "updown": Engine("Every fabric; good on trees, crowded near the root elsewhere", "1", ("root",)),
}


def route(
    fabric: Fabric,
    engine: str = "ranked",
    *,
    lanes: int = 1,
    effort: str = "normal",
    seed: int = 1,
    managers: Sequence[str] = (),
    traffic: Traffic | None = None,
    root: str | None = None,
    sl_per_direction: bool = False,
) -> Routing:
    """Compute deadlock-free linear forwarding tables (LFTs) for a fabric.

    The same fabric and settings give the same tables on any number of cores.

    Parameters
    ----------
    fabric : Fabric
        One connected subnet, as from `read_fabric` or `generate`.
    engine : {"ranked", "dfsssp", "lash", "nue", "dor", "updown"}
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
    traffic : Traffic, optional
        The traffic to balance, from `read_traffic`. The default is all-to-all.
    root : str, optional
        The GUID or name of the root switch, for `updown`.
    sl_per_direction : bool
        Let `dfsssp` and `nue` give the two directions of a pair different SLs, as published. Replies can then close a
        credit loop, so such tables are for study only.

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
    if engine not in ENGINES:
        raise InputError(f"there is no engine {engine!r}; choose from {', '.join(ENGINES)}")
    if effort not in EFFORTS:
        raise InputError(f"there is no effort {effort!r}; choose from {', '.join(EFFORTS)}")
    if not 1 <= lanes <= MAX_LANES:
        raise InputError(f"the number of lanes is 1 to {MAX_LANES}, not {lanes}")
    if seed < 0:
        raise InputError(f"the seed is 0 or more, not {seed}")
    for option, given in {"root": root is not None, "sl_per_direction": sl_per_direction}.items():
        if given and option not in ENGINES[engine].options:
            takers = " and ".join(name for name, each in ENGINES.items() if option in each.options)
            raise InputError(f"--{option.replace('_', '-')} is for {takers}, not {engine}")
    fabric.require_routable()
    fabric = assign_lids(fabric)
    # A study is never deployed, and the published methods know no manager.
    pinned = () if sl_per_direction else _managers(fabric, managers)
    lanes = min(lanes, fabric.lanes or lanes)
    problem = Problem(fabric, lanes, seed, effort, pinned, traffic, _root(fabric, root), sl_per_direction)

    owner, ends = fabric.lid_owner, fabric.endpoints
    if len(fabric.switches) == 1:
        plan = Plan(np.zeros((len(owner), 1), np.uint8), np.zeros(0, np.bool_))
    else:
        plan = import_module(f"{__name__}.{engine}").route(problem)
    lids = np.flatnonzero(owner >= 0)
    plan.ports[lids, ends.switch[owner[lids]]] = ends.exit[owner[lids]]
    plan.ports[owner < 0] = NO_ROUTE
    levels = plan.levels or Levels.single(fabric)
    if not levels.table.any():
        shorten(problem.graph, fabric, plan.ports, plan.multicast)
    settings: dict[str, str | int | bool] = {"engine": engine, "effort": effort, "seed": seed}
    settings["sl_per_direction"] = sl_per_direction
    return Routing(fabric, plan.ports, levels, plan.multicast, problem.managers, settings)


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
