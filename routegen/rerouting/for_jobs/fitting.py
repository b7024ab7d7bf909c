"""Tables that are fitted to jobs, or to given traffic."""

from collections.abc import Callable, Container, Sequence
from itertools import count, takewhile

import numpy as np

from routegen.rerouting.for_jobs.flows import Flows, Phase
from routegen.rerouting.for_jobs.stage import Stage
from routegen.routing.collectives import ALL_TO_ALL, COLLECTIVES, Round
from routegen.routing.demand import Traffic
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.arrays import Ints, ints
from routegen.runtime.errors import InputError

_WORTH = {"ring": 3.0, "halving-doubling": 2.0, "all-to-all": 1.0}  # of line rate, for each port
# All-to-all has a flow for each pair of ranks. Beyond these limits it is left to the balance of the tables.
_LEAST_FLOWS, _FLOWS_PER_PORT = 1 << 19, 16
# Work, as `work_done` counts it. It grows with the size of the LFTs, as the time of the engines does.
_LEAST_WORK, _WORK_PER_ENTRY = 2.4e7, 2.0
# A longer path takes other hosts' traffic along. If no free entry can make up for that, the search runs without any.
_STRAYS = (0.5, 0.0)
_MOSTLY = 0.9  # of the entries at hosts' switches: traffic that uses more leaves too few to balance with


def fit_to_jobs(
    routing: Routing,
    new: Sequence[Job],
    kept: Sequence[Job] = (),
    fixed: Sequence[Job] = (),
    seed: int = 1,
    effort: float = 1.0,
) -> Routing:
    """Tables that differ from these only in the rows of the jobs' LIDs, and are safe to load straight over them.

    `new` jobs are routed for all their collectives. `kept` ones were so before, and only have their rings put right.
    The rows of `fixed` ones do not change, and their rings get no slower. Nodes that the fabric lacks are left out.
    `effort` is a factor on the time that the search takes.
    """
    if routing.lanes > 1 or routing.multicast is None:
        raise InputError("routing for jobs needs tables on one lane, with a multicast tree that routegen has chosen")
    listed = [(job, ports) for job in (*fixed, *kept, *new) if _talks(ports := job.ports(routing.fabric))]
    if not routing.graph.channels or all(job in fixed for job, _ in listed):
        return routing
    budget = effort * (_LEAST_WORK + _WORK_PER_ENTRY * routing.ports.size)
    for most_strays in _STRAYS:
        fitted, is_overloaded = _fit(routing, listed, set(new), set(fixed), seed, budget, most_strays)
        if not is_overloaded:
            break
    return fitted


def _fit(
    routing: Routing,
    listed: Sequence[tuple[Job, Ints]],
    new: set[Job],
    fixed: set[Job],
    seed: int,
    budget: float,
    most_strays: float,
) -> tuple[Routing, bool]:
    """The tables, and whether annealing has left their highest load too high. `listed` has each job's ports."""

    def hosts_of(jobs: Container[Job]) -> Ints:
        return ints(np.unique(np.concatenate([[-1], *(ports.ravel() for job, ports in listed if job in jobs)]))[1:])

    def ring_flows(phase: int, jobs: Container[Job]) -> Flows:
        return stage.flows(
            [Phase(phase, ports.size, job.in_phase(phase).rounds(ports))]
            * (job.in_phase(phase).kind == "ring" and job in jobs)
            for job, ports in listed
        )

    def has_rings(phase: int) -> bool:
        return any(each.kind == "ring" for job in everyone for each in job.collectives[phase : phase + 1])

    hosts = hosts_of(everyone := {job for job, _ in listed})
    stage = Stage(routing, hosts, np.isin(hosts, hosts_of(fixed)), seed)
    rings = [stage.rings(ring_flows(phase, everyone)) for phase in takewhile(has_rings, count())]
    before, too_large = [each.slowdowns() for each in rings], _too_large(listed)
    everything = stage.flows(_phases(listed, too_large))
    # Moving the flows of a job's other collectives would spoil an all-to-all that is not counted.
    annealed = (new & everyone) - too_large
    if anneals := any(each.kind != "ring" for job in annealed for each in job.collectives):
        stays = np.isin(hosts, hosts_of(everyone - annealed))
        stage.anneal(everything._replace(may_move=~stays[everything.row]), budget, most_strays)
    for phase, each in enumerate(rings):
        each.clear(stage.rings(ring_flows(phase, fixed)).slowdowns(), budget)
        stage.pin(each.flows)
    is_fixed = np.array([job in fixed for job, _ in listed])
    if any((each.slowdowns() > was)[is_fixed].any() for each, was in zip(rings, before, strict=True)):
        return routing, False
    stage.pin(everything)
    return stage.finish(), anneals and stage.is_overloaded


def _talks(ports: Ints) -> bool:
    return bool(np.count_nonzero((ports >= 0).any(axis=1)) > 1)


def _too_large(listed: Sequence[tuple[Job, Ints]]) -> set[Job]:
    """The jobs whose all-to-all has too many flows to be counted."""
    room, found = _LEAST_FLOWS + _FLOWS_PER_PORT * sum(ports.size for _, ports in listed), set()
    for job, ports in sorted(listed, key=lambda each: each[1].size * len(each[1])):
        if ALL_TO_ALL in job.collectives and (room := room - ports.size * len(ports)) < 0:
            found.add(job)
    return found


def _phases(listed: Sequence[tuple[Job, Ints]], too_large: Container[Job]) -> list[list[Phase]]:
    """What each job runs in each phase. Its last collective fills only the usual phases, whatever others declare."""
    phases = min(max(len(job.collectives) for job, _ in listed), len(COLLECTIVES))
    return [
        [
            Phase(phase, ports.size * _WORTH[collective.kind], collective.rounds(ports))
            for phase, collective in enumerate(map(job.in_phase, range(max(phases, len(job.collectives)))))
            if collective != ALL_TO_ALL or job not in too_large
        ]
        for job, ports in listed
    ]


def fit_to_traffic(route: Callable[[Traffic | None], Routing], traffic: Traffic, seed: int) -> Routing:
    """Tables for this traffic, whose other entries balance all-to-all. `route` gives an engine's tables for a traffic.

    A permutation is routed like a ring. It starts from the tables for all-to-all, which keep their balance that way.
    """
    amounts = np.unique(traffic.supply[np.unique(traffic.row)])
    if np.count_nonzero(amounts) == 1 and np.count_nonzero(traffic.supply, axis=1)[traffic.row].max() == 1:
        even, slowdown, is_least = _fit_to_permutation(route(None), traffic, seed, was_even=True)
        if is_least:
            return even
        other, other_slowdown, _ = _fit_to_permutation(route(traffic), traffic, seed, was_even=False)
        return even if slowdown <= other_slowdown else other
    routing = route(traffic)
    hosts, has_hosts = routing.fabric.hosts, routing.fabric.hosts_by_switch > 0
    is_used = (traffic.supply > 0)[traffic.row[hosts]]
    if routing.lanes > 1 or not routing.graph.channels or is_used[:, has_hosts].mean() > _MOSTLY:
        return routing
    stage = Stage(routing, hosts, np.zeros(len(hosts), np.bool_), seed)
    stage.pin_paths(*np.nonzero(is_used))
    return stage.finish(was_even=False)


def _fit_to_permutation(
    routing: Routing, traffic: Traffic, seed: int, *, was_even: bool
) -> tuple[Routing, float, bool]:
    """The tables, the load of their busiest channel in flows, and whether that is known to be the least there is."""
    hosts = routing.fabric.hosts
    if routing.lanes > 1 or not routing.graph.channels:
        return routing, np.inf if was_even else 0.0, not routing.graph.channels
    stage, rows = Stage(routing, hosts, np.zeros(len(hosts), np.bool_), seed), traffic.row[hosts]
    receives = traffic.supply.max(axis=1)[rows] > 0
    flows = Round(1.0, ints(traffic.supply.argmax(axis=1)[rows[receives]]), hosts[receives])  # a switch is an endpoint
    rings = stage.rings(stage.flows([[Phase(0, 1.0, [flows])]]))
    rings.clear(np.ones(1), _LEAST_WORK + _WORK_PER_ENTRY * routing.ports.size)
    stage.pin(rings.flows)
    slowdown = float(rings.slowdowns()[0])
    return stage.finish(was_even=was_even), slowdown, bool(slowdown <= rings.least_slowdowns()[0])
