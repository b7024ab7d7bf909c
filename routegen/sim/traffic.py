"""Traffic patterns: whom each host sends to. To add one, write a function and name it in `PATTERNS`.

They serve the engines and the load figures too, so this module uses nothing else of the simulator.
"""

import math
import os
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from routegen.fabric import Fabric
from routegen.formats.files import Source
from routegen.formats.traffic_csv import ListedTraffic, endpoint_finder, read_flows, read_traffic
from routegen.routing.demand import Traffic
from routegen.runtime.arrays import Array, Ints, ints
from routegen.runtime.errors import InputError
from routegen.runtime.text import natural


class Hosts(Protocol):
    """What a pattern needs to know of a network."""

    hosts: int
    sizes: tuple[int, ...]  # the hosts as a grid, first axis fastest, for patterns that need neighbours
    hosts_per_switch: int

    def find_hosts(self, text: str) -> Ints: ...


class FabricHosts:
    """A fabric's hosts, numbered by their switch's name and then their own."""

    def __init__(self, fabric: Fabric) -> None:
        ends = fabric.endpoints
        names = [natural(fabric.nodes[port.node].name) for port in ends.ports]
        self.fabric, self.hosts = fabric, len(fabric.hosts)
        self.endpoints = ints(sorted(fabric.hosts.tolist(), key=lambda end: (names[ends.switch[end]], names[end])))
        self.number = np.full(len(ends.ports), -1)  # by endpoint
        self.number[self.endpoints] = np.arange(self.hosts)
        self.sizes: tuple[int, ...] = (self.hosts,)
        self.hosts_per_switch = int(fabric.hosts_by_switch.max())
        self._find = endpoint_finder(fabric, ends.is_host)

    def find_hosts(self, text: str) -> Ints:
        return ints(np.sort(self.number[self._find(text)]))


class Flows(NamedTuple):
    """What a traffic pattern returns: each `sender` sends `amount` to each of `length` hosts from `first` on.

    A sender within its own range is left out of it. A single number stands for all senders.

    Parameters
    ----------
    sender : array of int
        Host numbers. A host may appear several times.
    first, length : array of int, or int
        The range of each sender's destinations. By default it has one host.
    amount : array of float, or float, default 1
        For each destination: its weight in an open loop, and its multiple of the message in a closed one.
    in_order : bool, optional
        Go through the destinations in turn, rather than draw them at random. By default, only in a closed loop.
    rounds : int, default 1
        In a closed loop, how often to send it all. Each round waits for what the one before brings.
    has_hotspot : bool, default False
        Whether host 0 is a hotspot, so that the other traffic is reported as its victims.

    Examples
    --------
    >>> import numpy as np
    >>> hosts = np.arange(4)
    >>> Flows(hosts, hosts ^ 1).first.tolist()
    [1, 0, 3, 2]
    """

    sender: Array
    first: Array | int
    length: Array | int = 1
    amount: Array | float = 1.0
    in_order: bool | None = None
    rounds: int = 1
    has_hotspot: bool = False


class Asked(NamedTuple):
    """What a pattern is given. It must answer the same for a host, whichever others are in `hosts`."""

    network: Hosts
    hosts: Array  # those to give flows for
    argument: float | None  # the number after the pattern's name
    seed: int


def _share(asked: Asked, default: float) -> float:
    share = default if asked.argument is None else asked.argument
    if not 0 < share < 1:
        raise InputError(f"the share of a hotspot is between 0 and 1, not {share:g}")
    return share


def _moved(asked: Asked, move: Callable[[Array, int], Array]) -> Array:
    """The host whose every coordinate is `move(coordinate, size)`."""
    sizes = asked.network.sizes
    place = np.unravel_index(asked.hosts, sizes, order="F")
    return np.ravel_multi_index(tuple(map(move, place, sizes)), sizes, mode="wrap", order="F")


def uniform(asked: Asked) -> Flows:
    return Flows(asked.hosts, 0, asked.network.hosts, 1 / (asked.network.hosts - 1), in_order=False)


def permutation(asked: Asked) -> Flows:
    """One cycle through all hosts, so that none is its own partner."""
    order = np.random.default_rng(asked.seed).permutation(asked.network.hosts)
    return Flows(asked.hosts, np.roll(order, -1)[np.argsort(order)[asked.hosts]])


def shift(asked: Asked) -> Flows:
    by = asked.network.hosts_per_switch if asked.argument is None else asked.argument
    if by % 1:
        raise InputError(f"a shift is a whole number of hosts, not {by:g}")
    return Flows(asked.hosts, (asked.hosts + int(by) % asked.network.hosts) % asked.network.hosts)


def transpose(asked: Asked) -> Flows:
    """Of the squarest matrix that the hosts fill."""
    hosts = asked.network.hosts
    rows = max(each for each in range(1, math.isqrt(hosts) + 1) if hosts % each == 0)
    return Flows(asked.hosts, asked.hosts % (hosts // rows) * rows + asked.hosts // (hosts // rows))


def bit_complement(asked: Asked) -> Flows:
    return Flows(asked.hosts, asked.network.hosts - 1 - asked.hosts)


def tornado(asked: Asked) -> Flows:
    return Flows(asked.hosts, _moved(asked, lambda at, size: at + (size + 1) // 2 - 1))


def far(asked: Asked) -> Flows:
    return Flows(asked.hosts, _moved(asked, lambda at, size: at + size // 2))


def neighbour(asked: Asked) -> Flows:
    sizes, hosts = asked.network.sizes, asked.hosts
    steps = [
        hosts + ((hosts // stride + step) % size - hosts // stride % size) * stride
        for size, stride in zip(sizes, np.cumprod([1, *sizes]), strict=False)
        for step in (1, -1)[: size - 1]
    ]
    return Flows(np.repeat(hosts, len(steps)), np.stack(steps, axis=1).ravel(), 1, 1 / len(steps), in_order=False)


def hotspot(asked: Asked) -> Flows:
    """Every host sends a share of its packets to host 0, and the rest to any other."""
    hosts, share = asked.hosts, _share(asked, 0.1)
    to_hot = np.where(hosts == 0, 0, share)
    return _around_hotspot(asked, to_hot)


def incast(asked: Asked) -> Flows:
    """A share of the hosts, drawn at random, send only to host 0. The others are its victims, and send to any other."""
    others = asked.network.hosts - 1
    culprits = 1 + np.random.default_rng(asked.seed).permutation(others)[: math.ceil(_share(asked, 0.25) * others)]
    return _around_hotspot(asked, np.isin(asked.hosts, culprits).astype(np.float64))


def _around_hotspot(asked: Asked, to_hot: Array) -> Flows:
    hosts, others = asked.hosts, asked.network.hosts - 1
    amounts = np.c_[to_hot, (1 - to_hot) / np.maximum(others - (hosts > 0), 1)].ravel()
    ranges = np.tile([0, 1], len(hosts)), np.tile([1, others], len(hosts))
    return Flows(np.repeat(hosts, 2), *ranges, amounts, in_order=False, has_hotspot=True)


def all_to_all(asked: Asked) -> Flows:
    return Flows(asked.hosts, 0, asked.network.hosts, in_order=True)


def ring_all_reduce(asked: Asked) -> Flows:
    hosts = asked.network.hosts
    return Flows(asked.hosts, (asked.hosts + 1) % hosts, amount=1 / hosts, rounds=2 * (hosts - 1))


PATTERNS = {
    "uniform": uniform,
    "permutation": permutation,
    "shift": shift,
    "transpose": transpose,
    "bit-complement": bit_complement,
    "tornado": tornado,
    "neighbour": neighbour,
    "far": far,
    "hotspot": hotspot,
    "incast": incast,
    "all-to-all": all_to_all,
    "all-reduce": ring_all_reduce,
}
_WITH_ARGUMENT = (shift, hotspot, incast)
_ALSO = {"bitcomp": "bitcomplement", "neighbor": "neighbour", "randompermutation": "permutation"}
_ALSO |= {"ringallreduce": "allreduce"}

Pattern = Callable[[Array], Flows]


def _known_pattern(text: str) -> Callable[[Asked], Flows] | None:
    name = text.partition(":")[0]
    bare = "".join(filter(str.isalnum, name.casefold()))  # `shift2` is not `shift`
    known = {known.replace("-", ""): each for known, each in PATTERNS.items()}
    return None if "." in name or "/" in name else known.get(_ALSO.get(bare, bare))


def is_pattern(text: str) -> bool:
    """Whether the text names a pattern, and so no file."""
    return _known_pattern(text) is not None


def _require_file(text: str) -> None:
    if text != "-" and "." not in text and not os.path.lexists(text):
        raise InputError(f'there is no traffic "{text}"; give a CSV file or one of {", ".join(PATTERNS)}')


def _require_same_fabric(traffic: Traffic, fabric: Fabric) -> None:
    if (len(traffic.row), traffic.supply.shape[1]) != (len(fabric.endpoints.ports), len(fabric.switches)):
        raise InputError("this traffic was read for another fabric")


def pattern_named(text: str, network: Hosts, seed: int) -> Pattern:
    """`text` is a pattern's name, with `:NUMBER` where it takes one, or a CSV file."""
    name, _, argument = text.partition(":")
    if not (found := _known_pattern(text)):
        _require_file(text)
        return _listed(entry[1:] for entry in read_flows(text, network.find_hosts))
    if argument and found not in _WITH_ARGUMENT:
        raise InputError(f"{name} traffic takes no number")
    try:
        number = float(argument) if argument else None
    except ValueError:
        raise InputError(f'"{argument}" in the traffic "{text}" is not a number') from None
    return lambda hosts: found(Asked(network, hosts, number, seed))


def pattern_of(traffic: Traffic, network: Hosts) -> Pattern:
    """What `read_traffic` has read, as the simulator takes it."""
    if not isinstance(traffic, ListedTraffic) or not isinstance(network, FabricHosts):
        raise InputError("this traffic does not name the hosts of this network; give a pattern's name or a file")
    _require_same_fabric(traffic, network.fabric)
    number = network.number
    return _listed((np.sort(number[one]), np.sort(number[other]), amount) for one, other, amount in traffic.entries)


def _listed(entries: Iterable[tuple[Array, Array, float]]) -> Pattern:
    """Each entry has its senders, its receivers in order, and the amount for each pair."""
    parts = [np.empty((4, 0))]
    for senders, receivers, amount in entries:
        starts = np.flatnonzero(np.diff(receivers, prepend=-2) != 1)
        ranges = np.tile([receivers[starts], np.diff(starts, append=len(receivers))], len(senders))
        parts.append(np.vstack([np.repeat(senders, len(starts)), ranges, np.full(ranges.shape[1], amount)]))
    rows = np.hstack(parts)

    def flows(hosts: Array) -> Flows:
        *whole, amount = rows[:, np.isin(rows[0], hosts)]
        sender, first, count = (column.astype(np.int64) for column in whole)
        return Flows(sender, first, count, amount)

    return flows


def traffic_for(fabric: Fabric, traffic: Traffic | Source | None, seed: int = 1) -> Traffic | None:
    """A pattern's name or a file, as the engines and the load figures take it.

    `uniform` and `all-to-all` are what they assume anyway, and give `None`. `seed` draws as it does in `simulate`.
    """
    if isinstance(traffic, Traffic):
        _require_same_fabric(traffic, fabric)
        return traffic
    if not traffic:
        return None
    if not (isinstance(traffic, str) and is_pattern(traffic)):
        _require_file(str(traffic))
        return read_traffic(traffic, fabric)
    hosts = FabricHosts(fabric)
    pattern = pattern_named(traffic, hosts, seed)
    if _known_pattern(traffic) in (uniform, all_to_all):
        return None
    if hosts.hosts < 2:
        raise InputError("a traffic pattern needs at least two hosts", fabric.source)
    return summed_by_switch(pattern(np.arange(hosts.hosts)), hosts)


def summed_by_switch(flows: Flows, hosts: FabricHosts) -> Traffic:
    """Add up the senders of each switch. Hosts that receive the same share a row, so no table of all pairs is made."""
    from scipy.sparse import csr_array

    sender, first, length, amount = np.broadcast_arrays(*flows[:4])
    amount = amount * flows.rounds * (length > (first == sender))
    if not amount.any():
        raise InputError("no host sends to another under this traffic")
    # The ranges' ends cut the hosts into runs that receive alike.
    cuts, switches = np.unique(np.r_[0, first, first + length, hosts.hosts]), len(hosts.fabric.switches)
    start = np.searchsorted(cuts, first)
    runs = np.searchsorted(cuts, first + length) - start
    flow = np.repeat(np.arange(len(runs)), runs)
    run = np.arange(len(flow)) + (start + runs - np.cumsum(runs))[flow]
    home = hosts.fabric.endpoints.switch[hosts.endpoints[sender[flow]]]
    received = csr_array((amount[flow].astype(float), (run, home)), (len(cuts), switches))  # the last row is empty
    spans = (slice(*span) for span in pairwise(received.indptr.tolist()))
    keys = [received.indices[span].tobytes() + received.data[span].tobytes() for span in spans]
    example = {key: at for at, key in enumerate(keys)}
    rows = {key: row for row, key in enumerate(example)}
    row = np.full(len(hosts.number), rows[b""])
    row[hosts.endpoints] = np.repeat([rows[key] for key in keys[:-1]], np.diff(cuts))
    return Traffic(ints(row), received[list(example.values())].toarray())
