"""Jobs that all run a collective operation at once, round by round.

A job's next round starts when the last packet of the one before has arrived. In a ring all steps have the same flows,
so they are one such round, in which a rank waits only for the step before from its neighbour.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from routegen.routing.collectives import ALL_TO_ALL, HALVING_DOUBLING, Collective
from routegen.routing.jobs import Job
from routegen.runtime.arrays import Array, Floats, Ints, Records, commonest
from routegen.runtime.errors import InputError
from routegen.sim.kernel.state import ROW, SOURCE, State
from routegen.sim.results import JobResult
from routegen.sim.settings import Router
from routegen.sim.table_network import TableNetwork
from routegen.sim.workload import MOST_PACKETS, Offer, StreamOffer, packetised

_MOST_GROUPS = 64


class _Round(NamedTuple):
    """Host `senders[i]` sends `steps[i]` messages, each of `payload[i]` flits, to host `receivers[i]`."""

    senders: Array
    receivers: Array
    payload: Floats
    steps: Array


def _rounds(collective: Collective, ports: Ints, number: Array, message: float) -> Iterator[_Round]:
    """`message` is in flits: the vector of an all-reduce, or what each partner gets of an all-to-all."""
    order = list(range(len(collective.shares(len(ports)))))
    for at in order + order[::-1] * (collective == HALVING_DOUBLING):
        senders, receivers = collective.flows(ports, at)
        payload, steps = np.full(len(senders), message), np.ones(len(senders), np.int64)
        if collective == HALVING_DOUBLING:
            payload /= 2 << at
        elif collective != ALL_TO_ALL:
            ring = np.nonzero(np.isin(ports, senders))[0] % collective.stride
            length = (len(ports) - 1 - ring) // collective.stride + 1
            payload, steps = payload / length, 2 * (length - 1)
        if len(senders):
            yield _Round(number[senders], number[receivers], payload, steps)


def _groups(hosts: Sequence[Array], size: int) -> list[int]:
    """For each job the first queue that is still unused at all its hosts, so that jobs may share nodes."""
    taken, groups = np.zeros((_MOST_GROUPS + 1, size), np.bool_), []
    for own in hosts:
        groups.append(next(group for group in count() if not taken[group, own].any()))
        if groups[-1] == _MOST_GROUPS:
            raise InputError(f"too many of these jobs share nodes: a host has queues for {_MOST_GROUPS}")
        taken[groups[-1], own] = True
    return groups


class JobRounds:
    """Hands the kernel each job's rounds in turn. A job runs `collective`, or else the first that it declares."""

    def __init__(
        self, network: TableNetwork, jobs: Sequence[Job], collective: Collective | None, message: float, router: Router
    ) -> None:
        self._network, self._jobs, self._router = network, jobs, router
        self._collectives = [collective or job.collectives[0] for job in jobs]
        self._ports, self._message = [job.ports(network.fabric) for job in jobs], message / router.flit_bytes
        self._sent: list[float] = []  # by job: the flits of payload from its busiest port
        hosts, totals = zip(*map(self._count, range(len(jobs))), strict=True) if jobs else ((), ())
        if not any(self._sent):
            raise InputError("no job has two nodes that send to each other, so there is nothing to simulate")
        self._group = _groups(hosts, network.hosts)
        self.groups = max(self._group) + 1
        self._totals = np.zeros((self.groups, network.hosts, 2))
        for group, own, total in zip(self._group, hosts, totals, strict=True):
            self._totals[group, own] = total
        self._hosts, self._to_come = hosts, [self._rounds_of(job) for job in range(len(jobs))]
        self._ends = np.full(len(jobs), np.nan)  # in ticks

    def __len__(self) -> int:
        return len(self._jobs)

    def _rounds_of(self, job: int) -> Iterator[_Round]:
        return _rounds(self._collectives[job], self._ports[job], self._network.number, self._message)

    def _count(self, job: int) -> tuple[Array, Floats]:
        """A job's hosts that take part, and the flits of payload and the packets that each sends in all."""
        totals, takes_part = np.zeros((self._network.hosts, 2)), np.zeros(self._network.hosts, np.bool_)
        for senders, receivers, payload, steps in self._rounds_of(job):
            totals[senders] += np.c_[payload, packetised(payload, self._router)[0]] * steps[:, None]
            takes_part[senders] = takes_part[receivers] = True
            if not (most := totals[senders, 1].max()) <= MOST_PACKETS:
                raise InputError(f"a host would send {most:.3g} packets or more, and the limit is {MOST_PACKETS:,}")
            if not payload.all():
                raise InputError("this message is too small to send")
        self._sent.append(float(totals[:, 0].max()))
        return np.flatnonzero(takes_part), totals[takes_part]

    @property
    def label(self) -> str:
        return " and ".join(dict.fromkeys(map(str, self._collectives)))

    def idle_sources(self, hosts: Array) -> tuple[Records, Records, Offer]:
        """As `make_sources`. Each source has one row, which every round fills anew."""
        sources = np.zeros(len(hosts) * self.groups, SOURCE)
        sources["rank"], sources["in_order"] = np.repeat(hosts, self.groups), True
        sources["first_row"] = np.arange(len(sources))
        sources["end_row"] = sources["first_row"] + 1
        self._first_source = np.argsort(hosts) * self.groups
        payloads = self._totals[..., 0].sum(axis=0)
        senders = float(payloads.sum() / payloads.max())
        streams = (
            StreamOffer(1.0, senders, 0.0, False, int(packets), payload / packets)
            for payload, packets in self._totals.sum(axis=1).tolist()
        )
        return sources, np.zeros(len(sources), ROW), Offer(tuple(streams), 1.0, senders)

    def next_rounds(self, state: State) -> list[Array]:
        """Set up the next round of each job that awaits no more packets. Returns the sources that are to start."""
        sources, rows, starting = state.sources, state.rows, []
        for job in np.flatnonzero((state.awaited == 0) & np.isnan(self._ends)).tolist():
            own = self._first_source[self._hosts[job]] + self._group[job]
            end = sources["last_received"][own].max(initial=0)
            if (following := next(self._to_come[job], None)) is None:
                self._ends[job] = end
                continue
            at = self._first_source[following.senders] + self._group[job]
            packets, rows["last_flits"][at] = packetised(following.payload, self._router)
            rows["first"][at], rows["count"][at] = following.receivers, 1
            rows["weight"][at] = rows["message_packets"][at] = packets
            for name, value in {"job": job, "clock": end, "made": 0, "received": 0, "budget": 0, "round": 0}.items():
                sources[name][own] = value
            sources["budget"][at] = packets * following.steps
            # A ring that lacks an adapter has a rank with nobody to wait for.
            sources["round"][at] = packets * (following.steps > 1) * np.isin(following.senders, following.receivers)
            state.awaited[job] = sources["budget"][at].sum()
            starting.append(at)
        return starting

    def results(self, cycle_ns: float) -> Iterator[JobResult]:
        network = self._network
        for job, collective, hosts, sent, end in zip(
            self._jobs, self._collectives, self._hosts, self._sent, (self._ends / network.ticks).tolist(), strict=True
        ):
            if not end > 0:
                yield JobResult(job.id, len(job.nodes), str(collective), None, None, None, None)
                continue
            gbps = sent / end * network.gbps
            line_rate = commonest(network.fabric.endpoints.gbps[network.endpoints[hosts]], 1)
            yield JobResult(job.id, len(job.nodes), str(collective), end, end * cycle_ns / 1000, gbps / line_rate, gbps)
