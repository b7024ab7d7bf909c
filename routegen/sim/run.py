"""One run at one load, from an empty network to its figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from routegen.progress import steps
from routegen.runtime import mpi
from routegen.runtime.arrays import Array
from routegen.runtime.limits import MAX_TICKS
from routegen.sim.arbitration import Arbitration
from routegen.sim.deadlock import FullBuffer, find_deadlock
from routegen.sim.deliveries import BATCHES, Deliveries, batch_error
from routegen.sim.job_rounds import JobRounds
from routegen.sim.kernel.state import HOST, NONE, TO_HOST, TO_SWITCH
from routegen.sim.network import Network
from routegen.sim.results import ClassPoint, LinkUse, Point
from routegen.sim.settings import Router
from routegen.sim.simulator import Simulator
from routegen.sim.workload import Offer, Workload

# A run is saturated if some packets fall behind by this share of the time, and by more packets than chance explains.
_BEHIND, _BEHIND_PACKETS = 0.03, 10
# It is too if its load is past the bound. Where that is unknown, a link that never rests shows a slight overload.
_NO_REST = 0.99


@dataclass(frozen=True)
class Setup:
    network: Network
    router: Router
    arbitration: Arbitration | None
    warmup: int
    cycles: int
    links: bool
    load_bound: float | None = None

    @property
    def cycle_ns(self) -> float:
        return 8 * self.router.flit_bytes / self.network.gbps

    def microseconds(self, cycles: float | None) -> float | None:
        return None if cycles is None else cycles * self.cycle_ns / 1000


class _Observed(NamedTuple):
    cycles: float  # that were measured
    sent: Array  # flits in that time, by port
    behind: float  # the share of it by which the oldest packet got older
    deadlock: tuple[FullBuffer, ...]


def run(setup: Setup, workload: Workload, jobs: JobRounds | None = None) -> Point:
    """Simulate one workload: for the set time in an open loop, or until all is delivered in a closed one."""
    # The end of a job's round reaches all its hosts at once, so no MPI rank could run ahead of another.
    team = mpi.team() if mpi.team().size <= setup.network.switches and not jobs else mpi.ALONE
    network, closed = setup.network, workload.message is not None
    start, end = (
        (0, MAX_TICKS) if closed else (setup.warmup * network.ticks, (setup.warmup + setup.cycles) * network.ticks)
    )
    deliveries = Deliveries(start, end, network.ticks, jobs.groups if jobs else len(workload.streams), network.hosts)
    simulator = Simulator(network, setup.router, workload, setup.arbitration, team, deliveries.add, jobs)
    observed = _until_delivered(simulator, deliveries) if closed else _for_a_time(simulator, start, end)
    deliveries.join(team)
    return _point(setup, workload, simulator, deliveries, observed)


def _oldest(simulator: Simulator) -> int:
    """The age of the oldest packet, at a host or in a switch. Under too much load it grows with time."""
    heads = simulator.state.queues["head"]
    created = simulator.state.packets["created"][heads[heads != NONE]]
    return simulator.now - min(simulator.team.gather(int(created.min(initial=simulator.now))))


def _for_a_time(simulator: Simulator, start: int, end: int) -> _Observed:
    simulator.run_until(start)
    sent, age, ageing = simulator.state.ports["sent"].copy(), _oldest(simulator), []
    for until in steps("Simulating", np.linspace(start, end, BATCHES + 1).astype(int)[1:].tolist()):
        since = simulator.now
        simulator.run_until(until)
        ageing.append((_oldest(simulator) - age) / (until - start))
        if deadlock := find_deadlock(simulator, MAX_TICKS if until == end else since):
            break
    # A backlog of chance comes and goes. One of overload is there throughout the second half.
    behind = max(min(ageing[-BATCHES // 2 :]), 0)
    return _Observed((simulator.now - start) / simulator.ticks, simulator.state.ports["sent"] - sent, behind, deadlock)


def _until_delivered(simulator: Simulator, deliveries: Deliveries) -> _Observed:
    wanted = sum(offer.packets for offer in simulator.offer.streams)
    deadlock: tuple[FullBuffer, ...] = ()
    for hundredth in steps("Simulating", range(1, 101)):
        while not deadlock and 100 * int(simulator.team.total(deliveries.packets).sum()) < hundredth * wanted:
            since = simulator.now
            simulator.run_until(since + max(since // 8, 256 * simulator.ticks))
            deadlock = find_deadlock(simulator, since)
    end = simulator.now if deadlock else max(simulator.team.gather(deliveries.last))
    return _Observed(end / simulator.ticks, simulator.state.ports["sent"], 0, deadlock)


def _links(setup: Setup, simulator: Simulator, observed: _Observed) -> tuple[LinkUse, tuple[LinkUse, ...], int]:
    """The busiest cable, all if they are wanted, and the hops over them."""
    ports, team = simulator.state.ports, simulator.team
    cabled = np.flatnonzero(np.isin(ports["kind"], (TO_SWITCH, TO_HOST, HOST)))
    # A packet that is under way at the end counts in full.
    use = (observed.sent[cabled] * (ports["period"][cabled] / (observed.cycles * simulator.ticks))).clip(max=1)
    named = range(len(cabled)) if setup.links else [int(use.argmax())]
    found = team.gather([LinkUse(*simulator.layout.cable(int(cabled[at])), float(use[at])) for at in named])
    links = tuple(link for part in found for link in part)
    flits = sum(team.gather(int(ports["sent"][cabled].sum(dtype=np.int64) + simulator.counters["short_by"])))
    return max(links, key=lambda link: link.use), links if setup.links else (), flits // setup.router.packet_flits


def _mean_cycles(total: Array, count: int, ticks: int) -> float | None:
    return float(total.sum() / count / ticks) if count else None


def _victims(simulator: Simulator, deliveries: Deliveries, cycles: float) -> float | None:
    offers = simulator.offer.streams
    hot = [group for group, offer in enumerate(offers) if offer.has_hotspot]
    offered = sum(offers[group].victims * offers[group].load for group in hot)
    packets = (deliveries.packets.sum(axis=1) - deliveries.to_first_host)[hot].sum()
    return float(packets * simulator.rules.packet_flits / cycles / offered) if offered else None


def _classes(
    setup: Setup, workload: Workload, offer: Offer, deliveries: Deliveries, cycles: float
) -> Iterator[ClassPoint]:
    """A class's throughput is for each host that sends in it."""
    flits = deliveries.packets.sum(axis=1) * [each.payload for each in offer.streams]
    for group, share in enumerate(setup.arbitration.shares().tolist() if setup.arbitration else ()):
        own, packets = offer.streams[group], deliveries.packets[group].sum()
        latency = _mean_cycles(deliveries.latency[group], packets, deliveries.ticks)
        offered = own.load if workload.message is None else None
        accepted = float(own.payload / own.senders / cycles * packets)
        part = float(flits[group] / flits.sum()) if flits.any() else None
        yield ClassPoint(workload.streams[group].name, share, offered, accepted, latency, part)


def _point(
    setup: Setup, workload: Workload, simulator: Simulator, deliveries: Deliveries, observed: _Observed
) -> Point:
    ticks, closed, deadlocked = simulator.ticks, workload.message is not None, bool(observed.deadlock)
    broadcasts, broadcast_latency = deliveries.broadcasts()
    offer = simulator.offer
    per_packet = np.array([each.payload / offer.senders / observed.cycles for each in offer.streams])
    by_batch = per_packet @ deliveries.packets + per_packet[0] * broadcasts
    offered, accepted = offer.load, float(by_batch.sum())
    latency, tail = _mean_cycles(deliveries.latency, deliveries.packets.sum(), ticks), deliveries.percentile(0.99)
    with np.errstate(invalid="ignore"):
        latency_by_batch = deliveries.latency.sum(axis=0) / deliveries.packets.sum(axis=0) / ticks
    behind = observed.behind > max(_BEHIND, _BEHIND_PACKETS * setup.router.packet_flits / observed.cycles)
    completion = observed.cycles if closed and not deadlocked else None
    busiest, links, hops = _links(setup, simulator, observed)
    served = offered * max(1 - observed.behind, 0)
    if setup.load_bound is None:
        overloaded = busiest.use >= _NO_REST and not closed
    else:
        overloaded, served = offered > setup.load_bound * (1 + 1e-9), min(served, setup.load_bound)
    return Point(
        offered=None if closed else offered,
        accepted=accepted,
        accepted_error=None if closed or deadlocked else batch_error(by_batch * BATCHES),
        gbps=accepted * setup.network.gbps,
        latency=latency,
        latency_error=None if closed or deadlocked else batch_error(latency_by_batch),
        latency_p99=tail,
        latency_us=setup.microseconds(latency),
        latency_p99_us=setup.microseconds(tail),
        served=None if closed else 0.0 if deadlocked else served,
        saturated=deadlocked or behind or overloaded,
        completion=completion,
        completion_us=setup.microseconds(completion),
        broadcast_latency=_mean_cycles(broadcast_latency, len(broadcast_latency), ticks),
        victims=None if closed else _victims(simulator, deliveries, observed.cycles),
        classes=tuple(_classes(setup, workload, offer, deliveries, observed.cycles)),
        busiest_link=busiest,
        links=links,
        packets=int(deliveries.packets.sum()),
        packet_hops=hops,
        deadlock=observed.deadlock,
        frozen_by=simulator.now / ticks if deadlocked else None,
    )
