"""Failures rehearsed: what is lost until the repair, and what the repair would be."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from routegen.analysis.figures import channel_loads
from routegen.cdg.graph import hops_from
from routegen.fabric import Cable, Fabric, Port
from routegen.fabric.failures import trunks_of, without
from routegen.rerouting.damage import Damage
from routegen.routing.demand import inverse_bandwidth
from routegen.routing.model import Routing
from routegen.runtime.arrays import ints
from routegen.runtime.errors import InputError, RoutingError
from routegen.runtime.mpi import spread_over_ranks
from routegen.workflows.rehearsal import Outcome, Rehearsal
from routegen.workflows.repair import repair


class Failure(NamedTuple):
    """Parts that fail together."""

    cables: tuple[Cable, ...] = ()
    switches: tuple[int, ...] = ()  # GUIDs


@dataclass(frozen=True)
class Effect:
    """What one failure does. Pairs are ordered pairs of host ports.

    The four figures of the repair are None if there is none.
    """

    failure: str
    pairs_lost: int  # until the repair
    pairs_cut_off: int  # of those, for good
    changed_entries: int | None = None
    max_load: float | None = None
    transition_safe: bool | None = None
    safe_steps: int | None = None
    multicast_pairs_lost: int | None = None  # until the repair. None if the tables have no tree for all groups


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
        None if there is none. `multicast_pairs_lost` counts the pairs that the multicast tree, and with it ARP, does
        not join until the repair.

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
    return _effect(Rehearsal(routing), failure)


def _effect(rehearsal: Rehearsal, failure: Failure) -> Effect:
    routing, whole = rehearsal.routing, rehearsal.routing.fabric
    labels = [f"{whole.port_label(a)} - {whole.port_label(b)}" for a, b, _ in failure.cables]
    label, fabric = ", ".join([*labels, *map(whole.label, failure.switches)]), _remainder(routing, failure)
    cut_off, has_tree = _pairs(len(whole.hosts)) - _pairs(len(fabric.hosts)), routing.multicast is not None
    if not fabric.switches or not fabric.cables:
        return Effect(label, cut_off, cut_off, multicast_pairs_lost=cut_off if has_tree else None)
    damage = rehearsal.damage(fabric)
    effect = partial(Effect, label, cut_off + _pairs_lost(damage), cut_off)
    multicast = _pairs(len(whole.hosts)) - _pairs_on_one_tree(damage) if has_tree else None
    if not (outcome := rehearsal.outcome(damage)):
        try:
            done = repair(routing, fabric)
        except RoutingError:
            return effect(multicast_pairs_lost=multicast)
        outcome = Outcome(done.changed_entries, highest_load(done.routing), done.transition_safe, done.safe_steps)
    return effect(*outcome, multicast)


def _remainder(routing: Routing, failure: Failure) -> Fabric:
    """The largest piece of the fabric without these parts."""
    whole, graph = routing.fabric, routing.graph
    ends = [(whole.switch_index.get(end.node, -1), end.number) for cable in failure.cables for end in cable[:2]]
    if not failure.switches and all(switch >= 0 for switch, _ in ends):
        lost = [graph.at[end] for end in ends if graph.at[end] >= 0]
        usable = np.ones(graph.channels, np.bool_)
        usable[lost] = False
        if hops_from(graph, ints([0]), usable).min() >= 0:
            return whole.with_trunks(failure.cables)
    fabric = without(whole, *failure)
    if len(fabric.pieces) > 1:
        return without(fabric, switches=fabric.switch_index.keys() - set(fabric.pieces[0]))
    return fabric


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
        As from `effect_of`, the worst first: those with no repair, and then by `pairs_cut_off`, `max_load`,
        `pairs_lost` and `multicast_pairs_lost`.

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
    effects = spread_over_ranks(partial(_effect, Rehearsal(routing)), failures, "Trying failures")
    return sorted(
        effects,
        key=lambda each: (
            each.max_load is not None,
            -each.pairs_cut_off,
            -(each.max_load or 0),
            -each.pairs_lost,
            -(each.multicast_pairs_lost or 0),
        ),
    )


def highest_load(routing: Routing) -> float:
    return round(float((channel_loads(routing) * inverse_bandwidth(routing.fabric)).max(initial=0)), 4)


def _pairs(hosts: int) -> int:
    return hosts * (hosts - 1)


def _pairs_lost(damage: Damage) -> int:
    """Those whose path to the base LID does not arrive. Just such routes are movable before a repair."""
    fabric = damage.problem.fabric
    ends, owner = fabric.endpoints, fabric.lid_owner[damage.lids]
    to_hosts = damage.tables.movable[ends.is_host[owner] & (ends.lid[owner] == damage.lids)]
    return int(to_hosts.sum(axis=0) @ fabric.hosts_by_switch)


def _pairs_on_one_tree(damage: Damage) -> int:
    """Those in the same piece of what is left of the multicast tree."""
    graph, hosts, pairs = damage.problem.graph, damage.problem.fabric.hosts_by_switch.copy(), 0
    while hosts.any():
        piece = hops_from(graph, ints([hosts.argmax()]), damage.forest)[0] >= 0
        pairs, hosts[piece] = pairs + _pairs(int(hosts[piece].sum())), 0
    return pairs
