"""Traffic as the kernel takes it: a source for each host and class, with its rows of destinations."""

from typing import NamedTuple

import numpy as np

from routegen.runtime.arrays import Array, Floats, Records
from routegen.runtime.errors import InputError
from routegen.runtime.mpi import Team
from routegen.sim.kernel.state import ROW, SOURCE
from routegen.sim.settings import Router
from routegen.sim.traffic import Pattern

_ENDLESS = 1 << 62
_FULL = 1 - 1e-9
MOST_PACKETS = 1 << 31  # from one host


class Stream(NamedTuple):
    """One class's traffic. The busiest host offers `load`, and the others less in proportion."""

    name: str
    pattern: Pattern
    load: float
    shares_load: bool = False  # the streams that do so offer `load` together, at the host that is busiest with them


class Workload(NamedTuple):
    streams: tuple[Stream, ...]
    seed: int
    message: float | None = None  # bytes for each unit of a pattern's amounts, which closes the loop
    broadcast: float = 0.0
    to_self: bool = False
    back_to_back: bool = False  # at full load. Random gaps would leave the link idle for 2% of a usual run


class StreamOffer(NamedTuple):
    """What all hosts together offer in one stream."""

    load: float  # of the busiest host, in an open loop
    senders: float  # in units of the busiest
    victims: float  # the part of that which does not go to the hotspot
    has_hotspot: bool
    packets: int  # of a closed loop
    payload: float  # in the mean packet, in flits. A message's last flit may be partly empty


class Offer(NamedTuple):
    """What all hosts together offer in all streams. A host that sends in several counts once."""

    streams: tuple[StreamOffer, ...]
    load: float  # of the busiest host, in an open loop
    senders: float  # in units of the busiest


class _Demand(NamedTuple):
    """One stream, at the hosts of this rank."""

    rows: Records
    amounts: Floats  # by host: flits of payload in a closed loop, and in an open one its rate over the busiest host's
    offer: StreamOffer


def make_sources(
    workload: Workload, router: Router, hosts: Array, ticks: int, team: Team
) -> tuple[Records, Records, Offer]:
    """The `SOURCE` records of these hosts, all their `ROW` records, and what the hosts of all ranks offer."""
    sources = np.zeros((len(hosts), len(workload.streams)), SOURCE)
    demands: list[_Demand] = []
    for group, stream in enumerate(workload.streams):
        own = sources[:, group]
        key = np.random.SeedSequence([workload.seed, group]).generate_state(1, np.uint64)
        own["rank"], own["clock"], own["random"] = hosts, -ticks, _scrambled(hosts.astype(np.uint64) + key)
        before = sum(len(each.rows) for each in demands)
        demands.append(_fill(own, stream, workload, router, team))
        own["first_row"] += before
        own["end_row"] += before
    if workload.message is None:
        offer = _set_rates(sources, workload, demands, router, team)
    else:
        payloads = np.sum([each.amounts for each in demands], axis=0)
        offer = Offer(tuple(each.offer for each in demands), 1.0, _senders(payloads, team))
    return sources.ravel(), np.concatenate([each.rows for each in demands]), offer


def _set_rates(sources: Records, workload: Workload, demands: list[_Demand], router: Router, team: Team) -> Offer:
    """In an open loop, a source makes a packet in each cycle with a fixed chance."""
    pairs = list(zip(workload.streams, demands, strict=True))
    sharing = _highest(np.sum([demand.amounts * stream.shares_load for stream, demand in pairs], axis=0), team)
    offers, total = [], np.zeros(len(sources))
    for group, (stream, demand) in enumerate(pairs):
        offers.append(demand.offer._replace(load=stream.load / sharing if stream.shares_load else stream.load))
        loads, own = demand.amounts * offers[-1].load, sources[:, group]
        own["budget"] = (loads > 0) * _ENDLESS
        with np.errstate(divide="ignore"):
            own["gap_scale"][loads > 0] = 1 / np.log1p(-loads[loads > 0] / router.packet_flits)
        own["least_gap"] = 1
        if workload.back_to_back:
            own["least_gap"][loads >= _FULL], own["gap_scale"][loads >= _FULL] = router.packet_flits, 0
        total += loads
    # Whatever its classes offer together, no host sends more than its cable carries.
    return Offer(tuple(offers), _highest(total, team), _senders(total.clip(max=1), team))


def _scrambled(values: Array) -> Array:
    """Far apart in the generator's one long cycle."""
    values = values * np.uint64(0xD6E8FEB86659FD93)
    return np.asarray(values ^ values >> np.uint64(29))


def _highest(values: Array, team: Team) -> float:
    return float(max(team.gather(values.max(initial=0))))


def _sum(shares: Array, team: Team) -> float:
    """Over all ranks, in fixed point, since whole numbers add up the same in any order."""
    return sum(team.gather(int(np.round(shares * 2**32).astype(np.int64).sum()))) / 2**32


def _senders(amounts: Floats, team: Team) -> float:
    return _sum(amounts / _highest(amounts, team), team)


def packetised(payload: Floats, router: Router) -> tuple[Floats, Floats]:
    """For messages of so many flits: their packets, and the flits of the last one."""
    flits = np.ceil(payload * (1 - 1e-12))  # a rounding error must not add a flit
    packets = np.ceil(flits / router.packet_flits)
    return packets, flits - (packets - 1) * router.packet_flits


def _fill(sources: Records, stream: Stream, workload: Workload, router: Router, team: Team) -> _Demand:
    """Give one stream's sources their destinations and, in a closed loop, their messages."""
    hosts, closed = sources["rank"], workload.message is not None
    flows = stream.pattern(hosts.astype(np.int64))
    in_order = closed if flows.in_order is None else flows.in_order
    sender, first, count, amount = np.broadcast_arrays(*flows[:4])
    others = count - ((first <= sender) & (sender < first + count))
    choices = count if workload.to_self else others
    by_number = np.argsort(hosts)
    owner = by_number[np.searchsorted(hosts, sender, sorter=by_number)]
    kept = np.flatnonzero(amount * choices > 0)
    kept = kept[np.argsort(owner[kept], kind="stable")]
    owner, amount, others, choices = owner[kept], amount[kept], others[kept], choices[kept]
    if not sum(team.gather(len(kept))):
        raise InputError("no host sends to another under this traffic")

    rows = np.zeros(len(kept), ROW)
    rows["first"], rows["count"], rows["weight"] = first[kept], count[kept], amount * choices
    sources["in_order"] = in_order
    if workload.message is None:
        total = _link_rows(sources, rows, owner)
        busiest = _highest(total, team)
        victims = _sum(rows["weight"][rows["first"] > 0] / busiest, team)
        offer = StreamOffer(stream.load, _senders(total, team), victims, flows.has_hotspot, 0, router.packet_flits)
        return _Demand(rows, total / busiest, offer)

    # In order, each destination gets a message. Else a host has one, no longer for its being a destination itself.
    each = amount * (workload.message / router.flit_bytes)
    payload = np.bincount(owner, each * (choices if in_order else np.maximum(others, 1)), len(hosts)).astype(float)
    message_packets, last_flits = packetised(each if in_order else payload[owner], router)
    if in_order:
        rows["weight"] = message_packets * choices
    total = _link_rows(sources, rows, owner)
    packets = total if in_order else packetised(payload, router)[0]
    if not (most := _highest(packets, team) * flows.rounds) <= MOST_PACKETS:
        raise InputError(f"a host would send {most:.3g} packets, and the limit is {MOST_PACKETS:,}")
    if not most:
        raise InputError(f"a message of {workload.message:g} bytes is too small to send")
    rows["message_packets"], rows["last_flits"] = np.maximum(message_packets, 1), np.maximum(last_flits, 1)
    sources["budget"], sources["round"] = packets * flows.rounds, packets * (flows.rounds > 1)
    payload, wanted = payload * flows.rounds, sum(team.gather(int(sources["budget"].sum())))
    senders = _senders(payload, team)
    mean_payload = senders * _highest(payload, team) / wanted
    return _Demand(rows, payload, StreamOffer(stream.load, senders, 0.0, flows.has_hotspot, wanted, mean_payload))


def _link_rows(sources: Records, rows: Records, owner: Array) -> Floats:
    """Point each source at its rows, and give each row the weight of those before it. Returns the sources' totals."""
    lengths, total = np.bincount(owner, minlength=len(sources)), np.zeros(len(sources))
    sources["end_row"] = np.cumsum(lengths)
    sources["first_row"] = sources["end_row"] - lengths
    # One row of every source at a time, so that a source's sums do not depend on which others this rank holds.
    for position in range(lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > position)
        at = sources["first_row"][longer] + position
        rows["start"][at] = total[longer]
        total[longer] += rows["weight"][at]
    return total
