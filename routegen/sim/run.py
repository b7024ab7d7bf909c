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
from routegen.sim.kernel.state import HOST, NONE, TO_HOST, TO_SWITCH
from routegen.sim.machine import Machine
from routegen.sim.network import Network
from routegen.sim.results import ClassPoint, LinkUse, Point
from routegen.sim.settings import Router
from routegen.sim.sources import Workload
from routegen.sim.tally import BATCHES, Tally, batch_error

# A run is saturated if some packets fall behind by this share of the time, and by more packets than chance explains.
_BEHIND, _BEHIND_PACKETS = 0.03, 10
# It is too if a link never rests, which shows a slight overload sooner.
_NO_REST = 0.99


@dataclass(frozen=True)
class Setup:
    network: Network
    router: Router
    arbitration: Arbitration | None
    warmup: int
    cycles: int
    links: bool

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


def run(setup: Setup, workload: Workload) -> Point:
    team = mpi.team() if mpi.team().size <= setup.network.switches else mpi.ALONE
    network, closed = setup.network, workload.message is not None
    start, end = (
        (0, MAX_TICKS) if closed else (setup.warmup * network.ticks, (setup.warmup + setup.cycles) * network.ticks)
    )
    tally = Tally(start, end, network.ticks, len(workload.streams), network.hosts)
    machine = Machine(network, setup.router, workload, setup.arbitration, team, tally.add)
    observed = _until_delivered(machine, tally) if closed else _for_a_time(machine, start, end)
    tally.join(team)
    return _point(setup, workload, machine, tally, observed)


def _oldest(machine: Machine) -> int:
    """The age of the oldest packet, at a host or in a switch. Under too much load it grows with time."""
    heads = machine.state.queues["head"]
    created = machine.state.packets["created"][heads[heads != NONE]]
    return machine.now - min(machine.team.gather(int(created.min(initial=machine.now))))


def _for_a_time(machine: Machine, start: int, end: int) -> _Observed:
    machine.run_until(start)
    sent, age, ageing = machine.state.ports["sent"].copy(), _oldest(machine), []
    for until in steps("Simulating", np.linspace(start, end, BATCHES + 1).astype(int)[1:].tolist()):
        since = machine.now
        machine.run_until(until)
        ageing.append((_oldest(machine) - age) / (until - start))
        if deadlock := find_deadlock(machine, MAX_TICKS if until == end else since):
            break
    # A backlog of chance comes and goes. One of overload is there throughout the second half.
    behind = max(min(ageing[-BATCHES // 2 :]), 0)
    return _Observed((machine.now - start) / machine.ticks, machine.state.ports["sent"] - sent, behind, deadlock)


def _until_delivered(machine: Machine, tally: Tally) -> _Observed:
    wanted = sum(offer.packets for offer in machine.offers)
    deadlock: tuple[FullBuffer, ...] = ()
    for hundredth in steps("Simulating", range(1, 101)):
        while not deadlock and 100 * int(machine.team.total(tally.packets).sum()) < hundredth * wanted:
            since = machine.now
            machine.run_until(since + max(since // 8, 256 * machine.ticks))
            deadlock = find_deadlock(machine, since)
    end = machine.now if deadlock else max(machine.team.gather(tally.last))
    return _Observed(end / machine.ticks, machine.state.ports["sent"], 0, deadlock)


def _links(setup: Setup, machine: Machine, observed: _Observed) -> tuple[LinkUse, tuple[LinkUse, ...], int]:
    """The busiest cable, all if they are wanted, and the hops over them."""
    ports, team = machine.state.ports, machine.team
    cabled = np.flatnonzero(np.isin(ports["kind"], (TO_SWITCH, TO_HOST, HOST)))
    # A packet that is under way at the end counts in full.
    use = (observed.sent[cabled] * (ports["period"][cabled] / (observed.cycles * machine.ticks))).clip(max=1)
    named = range(len(cabled)) if setup.links else [int(use.argmax())]
    found = team.gather([LinkUse(*machine.layout.cable(int(cabled[at])), float(use[at])) for at in named])
    links = tuple(link for part in found for link in part)
    flits = sum(team.gather(int(ports["sent"][cabled].sum(dtype=np.int64))))
    return max(links, key=lambda link: link.use), links if setup.links else (), flits // setup.router.packet_flits


def _mean_cycles(total: Array, count: int, ticks: int) -> float | None:
    return float(total.sum() / count / ticks) if count else None


def _victims(workload: Workload, machine: Machine, tally: Tally, cycles: float) -> float | None:
    hot = [group for group, offer in enumerate(machine.offers) if offer.has_hotspot]
    offered = sum(machine.offers[group].victims * workload.streams[group].load for group in hot)
    packets = (tally.packets.sum(axis=1) - tally.to_first_host)[hot].sum()
    return float(packets * machine.rules.packet_flits / cycles / offered) if offered else None


def _classes(setup: Setup, workload: Workload, tally: Tally, per_packet: Array) -> Iterator[ClassPoint]:
    for group, share in enumerate(setup.arbitration.shares().tolist() if setup.arbitration else ()):
        (name, _, load), packets = workload.streams[group], tally.packets[group].sum()
        latency = _mean_cycles(tally.latency[group], packets, tally.ticks)
        offered = load if workload.message is None else None
        yield ClassPoint(name, share, offered, float(per_packet[group] * packets), latency)


def _point(setup: Setup, workload: Workload, machine: Machine, tally: Tally, observed: _Observed) -> Point:
    ticks, closed, frozen = machine.ticks, workload.message is not None, bool(observed.deadlock)
    broadcasts, broadcast_latency = tally.broadcasts()
    per_packet = np.array([setup.router.packet_flits / offer.senders / observed.cycles for offer in machine.offers])
    by_batch = per_packet @ tally.packets + per_packet[0] * broadcasts
    offered, accepted = sum(stream.load for stream in workload.streams), float(by_batch.sum())
    latency, tail = _mean_cycles(tally.latency, tally.packets.sum(), ticks), tally.percentile(0.99)
    with np.errstate(invalid="ignore"):
        latency_by_batch = tally.latency.sum(axis=0) / tally.packets.sum(axis=0) / ticks
    behind = observed.behind > max(_BEHIND, _BEHIND_PACKETS * setup.router.packet_flits / observed.cycles)
    completion = observed.cycles if closed and not frozen else None
    busiest, links, hops = _links(setup, machine, observed)
    return Point(
        offered=None if closed else offered,
        accepted=accepted,
        accepted_error=None if closed or frozen else batch_error(by_batch * BATCHES),
        gbps=accepted * setup.network.gbps,
        latency=latency,
        latency_error=None if closed or frozen else batch_error(latency_by_batch),
        latency_p99=tail,
        latency_us=setup.microseconds(latency),
        latency_p99_us=setup.microseconds(tail),
        served=None if closed else 0.0 if frozen else offered * max(1 - observed.behind, 0),
        saturated=frozen or behind or (busiest.use >= _NO_REST and not closed),
        completion=completion,
        completion_us=setup.microseconds(completion),
        broadcast_latency=_mean_cycles(broadcast_latency, len(broadcast_latency), ticks),
        victims=None if closed else _victims(workload, machine, tally, observed.cycles),
        classes=tuple(_classes(setup, workload, tally, per_packet)),
        busiest_link=busiest,
        links=links,
        packets=int(tally.packets.sum()),
        packet_hops=hops,
        deadlock=observed.deadlock,
        frozen_by=machine.now / ticks if frozen else None,
    )
