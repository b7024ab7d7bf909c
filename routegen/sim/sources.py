"""Traffic as the kernel takes it: a source for each host and class, with its rows of destinations."""

from typing import NamedTuple

import numpy as np

from routegen.runtime.arrays import Array, Records
from routegen.runtime.errors import InputError
from routegen.runtime.mpi import Team
from routegen.sim.kernel.state import ROW, SOURCE
from routegen.sim.settings import Router
from routegen.sim.traffic import Pattern

_ENDLESS = 1 << 62


class Stream(NamedTuple):
    """One class's traffic. The busiest host offers `load`, and the others less in proportion."""

    name: str
    pattern: Pattern
    load: float


class Workload(NamedTuple):
    streams: tuple[Stream, ...]
    seed: int
    message: float | None = None  # bytes for each unit of a pattern's amounts, which closes the loop
    broadcast: float = 0.0
    to_self: bool = False


class Offer(NamedTuple):
    """What all hosts together make of a stream."""

    senders: float  # in units of the busiest
    victims: float  # the part of that which does not go to the hotspot
    has_hotspot: bool
    packets: int  # of a closed loop


def make_sources(
    workload: Workload, router: Router, hosts: Array, ticks: int, team: Team
) -> tuple[Records, Records, list[Offer]]:
    """The sources of these hosts, all their rows, and each stream's offer."""
    sources, offers = np.zeros((len(hosts), len(workload.streams)), SOURCE), []
    rows: list[Records] = []
    for group, stream in enumerate(workload.streams):
        own = sources[:, group]
        key = np.random.SeedSequence([workload.seed, group]).generate_state(1, np.uint64)
        own["rank"], own["clock"], own["random"] = hosts, -ticks, _scrambled(hosts.astype(np.uint64) + key)
        before = sum(map(len, rows))
        found, offer = _fill(own, stream, workload, router, team)
        own["first_row"] += before
        own["end_row"] += before
        rows.append(found)
        offers.append(offer)
    return sources.ravel(), np.concatenate(rows), offers


def _scrambled(values: Array) -> Array:
    """Far apart in the generator's one long cycle."""
    values = values * np.uint64(0xD6E8FEB86659FD93)
    return np.asarray(values ^ values >> np.uint64(29))


def _fill(sources: Records, stream: Stream, workload: Workload, router: Router, team: Team) -> tuple[Records, Offer]:
    hosts, closed = sources["rank"], workload.message is not None
    flows = stream.pattern(hosts.astype(np.int64))
    in_order = closed if flows.in_order is None else flows.in_order
    sender, first, count, amount = np.broadcast_arrays(*flows[:4])
    if workload.message is not None:
        amount = amount * (workload.message / (router.packet_flits * router.flit_bytes))
        amount = np.ceil(amount - 1e-9) if in_order else amount
    weight = amount * (count - ((first <= sender) & (sender < first + count) & (not workload.to_self)))
    by_number = np.argsort(hosts)
    owner = by_number[np.searchsorted(hosts, sender, sorter=by_number)]
    kept = np.flatnonzero(weight > 0)
    kept = kept[np.argsort(owner[kept], kind="stable")]
    rows, owner = np.empty(len(kept), ROW), owner[kept]
    rows["first"], rows["count"], rows["weight"] = first[kept], count[kept], weight[kept]
    lengths, total = np.bincount(owner, minlength=len(hosts)), np.zeros(len(hosts))
    sources["end_row"], sources["in_order"] = np.cumsum(lengths), in_order
    sources["first_row"] = sources["end_row"] - lengths
    # One row of every source at a time, so that a source's sums do not depend on which others this rank holds.
    for position in range(lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > position)
        at = sources["first_row"][longer] + position
        rows["start"][at] = total[longer]
        total[longer] += rows["weight"][at]

    busiest = max(team.gather(total.max(initial=0)))
    if not busiest:
        raise InputError("no host sends to another under this traffic")
    if closed and busiest * flows.rounds > 2**31:
        raise InputError(f"a host would send {busiest * flows.rounds:.3g} packets, and the limit is {2**31:,}")
    rate, sending = total / busiest, total > 0
    if closed:
        packets = np.ceil(total - 1e-9)
        sources["budget"], sources["round"] = packets * flows.rounds, packets * (flows.rounds > 1)
    else:
        sources["budget"] = sending * _ENDLESS
        with np.errstate(divide="ignore"):
            sources["gap_scale"][sending] = 1 / np.log1p(-rate[sending] * stream.load / router.packet_flits)
    spared = rows["weight"][rows["first"] > 0] / busiest
    # Whole numbers add up the same in any order.
    sums = [int(np.round(each * 2**32).astype(np.int64).sum()) for each in (rate, spared)]
    senders, victims, total_packets = team.total(np.array([*sums, sources["budget"].sum() if closed else 0]))
    return rows, Offer(senders / 2**32, victims / 2**32, flows.has_hotspot, int(total_packets))
