"""Failures rehearsed: what is lost until the repair, and what the repair would be."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from routegen.analysis.fabric_changes import moved_to
from routegen.analysis.figures import channel_loads
from routegen.fabric import Cable, Fabric, Port
from routegen.fabric.failures import trunks_of, without
from routegen.routing.demand import slowness
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError, RoutingError
from routegen.runtime.limits import MAX_HOPS
from routegen.runtime.mpi import spread_over_ranks
from routegen.workflows.repair import repair


class Failure(NamedTuple):
    """Parts that fail together."""

    cables: tuple[Cable, ...] = ()
    switches: tuple[int, ...] = ()  # GUIDs


@dataclass(frozen=True)
class Effect:
    """What one failure does. Pairs are ordered pairs of host ports. The last four are None if there is no repair."""

    failure: str
    pairs_lost: int  # until the repair
    pairs_cut_off: int  # of those, for good
    changed_entries: int | None = None
    max_load: float | None = None
    transition_safe: bool | None = None
    safe_steps: int | None = None


def named_failure(fabric: Fabric, cables: Sequence[str] = (), switches: Sequence[str] = ()) -> Failure:
    """Describe the loss of some cables and switches at the same time.

    Parameters
    ----------
    fabric : Fabric
        The fabric before the failure.
    cables : sequence of str
        Each cable by either of its ends, as ``NODE:PORT``. A node is given by name or GUID.
    switches : sequence of str
        Each switch by name or GUID.

    Returns
    -------
    Failure
        For `effect_of` or `whatif`.

    Raises
    ------
    InputError
        If a name fits no node or several, or a port has no cable.

    Examples
    --------
    >>> failure = routegen.named_failure(routegen.generate("fattree2:8x4"), switches=["leaf-3"])
    >>> len(failure.cables), len(failure.switches)
    (0, 1)
    """

    def node(text: str, among: Iterable[int], what: str) -> int:
        found = {fabric.endpoints.ports[endpoint].node for endpoint in fabric.find(text)}.intersection(among)
        if len(found) != 1:
            raise InputError(f"one {what} must have the name or GUID {text!r}, but {len(found)} do")
        return found.pop()

    def cable(text: str) -> Cable:
        name, _, number = text.rpartition(":")
        if not number.strip().isdecimal():
            raise InputError(f"a cable is given as NODE:PORT, not {text!r}")
        port = Port(node(name, fabric.nodes, "node"), int(number))
        if port not in fabric.far_end:
            raise InputError(f"port {port.number} of {fabric.label(port.node)} has no cable")
        return next(each for each in fabric.cables if port in (each.a, each.b))

    gone = {node(text, fabric.switch_index, "switch") for text in switches}
    return Failure(tuple(sorted(set(map(cable, cables)))), tuple(sorted(gone)))


def single_failures(fabric: Fabric, *, cables: bool = True, switches: bool = True) -> list[Failure]:
    """List the loss of each cable between two switches, and of each switch.

    Parameters
    ----------
    fabric : Fabric
        The fabric before any failure.
    cables, switches : bool
        Whether to list the failures of that kind.

    Returns
    -------
    list of Failure
        The cables first, and then the switches.

    Examples
    --------
    >>> len(routegen.single_failures(routegen.generate("fattree2:8x4"), cables=False))
    12
    """
    return [Failure(cables=(cable,)) for cable in trunks_of(fabric) if cables] + [
        Failure(switches=(guid,)) for guid in fabric.switch_index if switches
    ]


def effect_of(routing: Routing, failure: Failure) -> Effect:
    """Find what one failure breaks, and what its repair would change.

    If the fabric falls apart, the largest piece is what remains. The arguments are not changed.

    Parameters
    ----------
    routing : Routing
        The tables in force.
    failure : Failure
        From `named_failure` or `single_failures`.

    Returns
    -------
    Effect
        `pairs_lost` counts the ordered pairs of host ports with no route until the repair, and `pairs_cut_off` those
        that stay so. `changed_entries`, `max_load`, `transition_safe` and `safe_steps` describe the repair, and are
        None if there is none.

    Raises
    ------
    InputError
        If `repair` does not take these tables.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("fattree2:8x4"))
    >>> routegen.effect_of(routing, routegen.named_failure(routing.fabric, switches=["leaf-3"])).pairs_cut_off
    236
    """
    whole = routing.fabric
    labels = [f"{whole.port_label(a)} - {whole.port_label(b)}" for a, b, _ in failure.cables]
    label = ", ".join([*labels, *map(whole.label, failure.switches)])
    fabric = without(whole, *failure)
    if len(fabric.pieces) > 1:
        fabric = without(fabric, switches=fabric.switch_index.keys() - set(fabric.pieces[0]))
    cut_off = _pairs(whole) - _pairs(fabric)
    if not fabric.switches or not fabric.cables:
        return Effect(label, cut_off, cut_off)
    lost = cut_off + _pairs_lost(moved_to(routing, fabric))
    try:
        done = repair(routing, fabric)
    except RoutingError:
        return Effect(label, lost, cut_off)
    load = highest_load(done.routing)
    return Effect(label, lost, cut_off, done.changed_entries, load, done.transition_safe, done.safe_steps)


def whatif(routing: Routing, failures: Sequence[Failure] | None = None) -> list[Effect]:
    """Rehearse failures, and rank them by their effect.

    Each failure costs one repair. They run on all cores, and on all MPI ranks inside `on_all_ranks`.

    Parameters
    ----------
    routing : Routing
        The tables in force.
    failures : sequence of Failure, optional
        The default is all of `single_failures`.

    Returns
    -------
    list of Effect
        As from `effect_of`, the worst first: those with no repair, and then by `pairs_cut_off`, `max_load` and
        `pairs_lost`.

    Raises
    ------
    InputError
        If `repair` does not take these tables.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("fattree2:4x2"))
    >>> effects = routegen.whatif(routing)
    >>> len(effects), effects[0].pairs_cut_off, effects[-1].pairs_cut_off
    (14, 26, 0)
    """
    failures = single_failures(routing.fabric) if failures is None else failures
    effects = spread_over_ranks(partial(effect_of, routing), failures, "Trying failures")
    return sorted(
        effects,
        key=lambda each: (each.max_load is not None, -each.pairs_cut_off, -(each.max_load or 0), -each.pairs_lost),
    )


def highest_load(routing: Routing) -> float:
    return round(float((channel_loads(routing) * slowness(routing.fabric)).max(initial=0)), 4)


def _pairs(fabric: Fabric) -> int:
    return len(fabric.hosts) * (len(fabric.hosts) - 1)


def _pairs_lost(routing: Routing) -> int:
    """Those whose path to the base LID comes to a port with no cable."""
    graph, ends, hosts = routing.graph, routing.fabric.endpoints, routing.fabric.hosts
    switches, root = np.arange(graph.switches), ends.switch[hosts]
    out = graph.at[switches, routing.ports[ends.lid[hosts]]]
    hit = np.count_nonzero(out < 0, axis=1) > 1
    reached = np.where(out[hit] >= 0, np.r_[graph.dst, 0][out[hit]], switches)
    for _ in range(MAX_HOPS.bit_length()):  # each round doubles the hops taken
        reached = np.take_along_axis(reached, reached, axis=1)
    return int(((reached != root[hit, None]) * routing.fabric.hosts_by_switch).sum())
