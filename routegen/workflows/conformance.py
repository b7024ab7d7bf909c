"""What every routing engine must do, checked on small fabrics of many kinds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from routegen.analysis.verify import verify
from routegen.engines import route
from routegen.engines.registry import engine_named
from routegen.fabric import Address, Fabric
from routegen.fabric.failures import fail, shuffle_ports
from routegen.fabric.generate import generate
from routegen.progress import steps
from routegen.routing.model import Routing
from routegen.runtime.errors import RoutingError
from routegen.runtime.limits import MAX_LANES

GRIDS = ("torus:6", "torus:5x3", "mesh:4x3", "hypercube:4", "hyperx:4x3")
OTHER_SHAPES = (
    *("fattree2:4x3", "fattree3:4", "kary:2x3", "dragonfly:3x1", "dragonflyplus:2x3"),
    *("slimfly:3", "kautz:2x3", "random:12x3"),
)


class Check(NamedTuple):
    """One fabric and budget of lanes. The `outcome` is `passed`, `refused` or `failed`."""

    case: str
    outcome: str
    reason: str = ""


def check_engine(name: str) -> list[Check]:
    """Run an engine through the conformance checks, as ``routegen engines --check NAME`` does.

    The fabrics are small ones of many shapes, whole and damaged, with parallel cables, mixed speeds and several LIDs
    for each port. Each is routed on one lane and on eight. The engine may refuse with `RoutingError`. Otherwise its
    tables must be safe, give both directions of a pair one service level, and be the same for the same seed.

    Parameters
    ----------
    name : str
        One of routegen's engines, or one that was registered.

    Returns
    -------
    list of Check
        Each has a `case`, an `outcome` of ``"passed"``, ``"refused"`` or ``"failed"``, and a `reason`. An engine that
        refuses everything fails a last check.

    Raises
    ------
    InputError
        If there is no such engine.

    Examples
    --------
    >>> {check.outcome for check in routegen.check_engine("updown")}
    {'passed'}
    """
    engine_named(name)
    checks = [
        Check(f"{label}, --vls {lanes}", *_outcome(name, fabric, lanes))
        for label, fabric in steps("Checking", list(_fabrics()))
        for lanes in (1, MAX_LANES)
    ]
    if all(check.outcome == "refused" for check in checks):
        checks.append(Check("any fabric", "failed", "it refuses them all"))
    return checks


def _fabrics() -> Iterator[tuple[str, Fabric]]:
    for shape in GRIDS + OTHER_SHAPES:
        whole = generate(shape, hosts=2)
        yield shape, whole
        yield f"{shape} less a cable, with ports in no order", shuffle_ports(fail(whole, cables=1))
    for shape in ("torus:3x3", "fattree2:4x2"):
        yield f"{shape} with parallel cables of two speeds", generate(shape, hosts=2, parallel=2, slow_cables=3)
        yield f"{shape} with hosts on every switch, less a switch", fail(generate(shape, upper_hosts=1), switches=1)
        yield f"{shape} with an LMC of 1", _with_two_lids(generate(shape, hosts=2))


def _with_two_lids(fabric: Fabric) -> Fabric:
    ports = enumerate(sorted(fabric.addresses), 1)
    addresses = {port: Address(fabric.addresses[port].guid, 2 * at, int(port.number > 0)) for at, port in ports}
    return replace(fabric, addresses=addresses)


def _outcome(name: str, fabric: Fabric, lanes: int) -> tuple[str, str]:
    try:
        routing, again = (route(fabric, name, lanes=lanes, effort="fast") for _ in range(2))
        fault = next(_faults(routing, again, lanes), "")
    except RoutingError as error:
        return "refused", str(error)
    except Exception as error:  # a fault of the engine is what this looks for
        return "failed", f"{type(error).__name__}: {error}"
    return "failed" if fault else "passed", fault


def _faults(routing: Routing, again: Routing, lanes: int) -> Iterator[str]:
    yield from (finding.message for finding in verify(routing).findings)
    if routing.lanes > lanes:
        yield f"it uses {routing.lanes} lanes"
    levels, levels_again = (each.levels.table[np.ix_(*each.levels[:2])] for each in (routing, again))
    if not np.array_equal(levels, levels.T):
        yield "the two directions of a pair have different SLs"
    if not np.array_equal(routing.ports, again.ports) or not np.array_equal(levels, levels_again):
        yield "the same seed gives different tables"
