"""Traffic classes, and the InfiniBand arbitration tables that give them their shares. Class n is SL n, on lane n."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from routegen.runtime.arrays import Array, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LANES
from routegen.sim.kernel.arbiters import WeightedTables
from routegen.sim.settings import require_load

_ENTRIES = 8  # in each table, which is what most ports have
_WEIGHT_BYTES, _MOST_WEIGHT = 64, 255
_LIMIT_BYTES, _MOST_LIMIT = 4096, 254
_CLOSE_ENOUGH, _TOO_FAR = 0.002, 0.02  # of a share


@dataclass(frozen=True)
class TrafficClass:
    """A class of traffic, with an SL and a VL of its own and a share of each contested link.

    Parameters
    ----------
    name : str
        What results call it.
    share : float, optional
        Its weight against the other classes. One of high priority needs none, and then may take every second packet.
    high : bool, default False
        Whether it is in the VL arbitration table of high priority.
    traffic : str, optional
        Its pattern or CSV file in a simulation, if that differs from the others'.
    load : float, optional
        Its own load in a simulation. The classes without one split the simulation's load.

    Raises
    ------
    InputError
        If the share is missing or not above 0, or the load is not above 0 and at most 1.

    Examples
    --------
    >>> routegen.TrafficClass.parse("storage:30,load=0.2")
    TrafficClass(name='storage', share=30.0, high=False, traffic=None, load=0.2)
    """

    name: str
    share: float | None = None
    high: bool = False
    traffic: str | None = None
    load: float | None = None

    def __post_init__(self) -> None:
        if not (self.high if self.share is None else 1e-100 < self.share < 1e100):
            raise InputError(f'class "{self.name}" needs a share above 0, as in {self.name}:30')
        if self.load is not None:
            require_load(self.load)

    @classmethod
    def parse(cls, text: str) -> "TrafficClass":
        """From `NAME:SHARE[,high][,traffic=T][,load=L]`."""
        name, _, rest = text.partition(":")
        given: dict[str, str] = {}
        for word in filter(None, map(str.strip, rest.split(","))):
            key, equals, value = (part.strip() for part in word.partition("="))
            named = key.lower() if equals or key.lower() == "high" else "share"
            # `a:0,5` is a decimal comma, and `high=no` is not high.
            given["wrong" if named in given or (equals and named == "high") else named] = value if equals else key
        try:
            share, load = (float(given[key].removesuffix("%")) if key in given else None for key in ("share", "load"))
            load = load / 100 if load and given["load"].endswith("%") else load
        except ValueError:
            given["wrong"] = ""
        if not name.strip() or given.keys() - {"share", "high", "traffic", "load"}:
            raise InputError(f'"{text}" is no class; write NAME:SHARE[,high][,traffic=T][,load=L]')
        return cls(name.strip(), share, "high" in given, given.get("traffic"), load)


class Arbitration(NamedTuple):
    """The two VL arbitration tables that come closest to the classes' shares. Each is a list of (VL, packets)."""

    classes: tuple[TrafficClass, ...]
    packet_bytes: int
    high: list[tuple[int, int]]
    low: list[tuple[int, int]]
    high_limit: int  # in OpenSM's unit

    @classmethod
    def of(cls, given: Sequence[TrafficClass | str], packet_bytes: int) -> "Arbitration":
        classes = tuple(TrafficClass.parse(each) if isinstance(each, str) else each for each in given)
        if not 1 <= len({each.name for each in classes}) == len(classes) <= MAX_LANES:
            raise InputError(f"give 1 to {MAX_LANES} classes, each with a name of its own")
        high, low = ({lane: c.share for lane, c in enumerate(classes) if c.high == kind} for kind in (True, False))
        if None in high.values() and any(high.values()):
            raise InputError("give all classes of high priority a share, or none")
        per_entry = math.ceil(_MOST_WEIGHT / math.ceil(packet_bytes / _WEIGHT_BYTES))
        tables = [_table({lane: share or 1 for lane, share in each.items()}, per_entry) for each in (high, low)]
        asked = np.array([each.share or np.nan for each in classes])
        choices = [cls(classes, packet_bytes, tables[0], tables[1], limit) for limit in range(_MOST_LIMIT + 1)]
        best = min(choices, key=lambda each: each._error(asked))
        if best._error(asked) > _TOO_FAR:
            nearest = ", ".join(f"{each.name} {share:.1%}" for each, share in zip(classes, best.shares(), strict=True))
            why = " High priority always gets at least half." * bool(high and low)
            raise InputError(
                f"InfiniBand's tables cannot give these shares to packets of {packet_bytes} bytes.{why}"
                f" The nearest are {nearest}"
            )
        return best

    def _error(self, asked: Array) -> float:
        known = ~np.isnan(asked)
        granted = self.shares()[known]
        return round(float(abs(granted / granted.sum() / (asked[known] / asked[known].sum()) - 1).max(initial=0)), 9)

    @property
    def high_packets(self) -> int:
        """So many may go before the low table has a turn."""
        return max(1, math.ceil(self.high_limit * _LIMIT_BYTES / self.packet_bytes))

    def shares(self) -> Array:
        """What each class gets of a link on which all have packets waiting."""
        shares = np.zeros(len(self.classes))
        for table, turns in ((self.high, self.high_packets), (self.low, 1)):
            for lane, packets in table:
                shares[lane] += turns * packets / sum(each for _, each in table)
        return np.asarray(shares / shares.sum())

    def in_opensm_units(self) -> tuple[int, list[tuple[int, int]], list[tuple[int, int]]]:
        """The high limit, and the two tables with weights."""
        units = math.ceil(self.packet_bytes / _WEIGHT_BYTES)
        high, low = (
            [(lane, min(packets * units, _MOST_WEIGHT)) for lane, packets in table] for table in (self.high, self.low)
        )
        return self.high_limit, high, low

    def for_kernel(self, ports: int) -> WeightedTables:
        lane, weight = np.array([table + [(0, 0)] * (_ENTRIES - len(table)) for table in (self.high, self.low)]).T
        served = [sum({1 << lane for lane, _ in table}) for table in (self.high, self.low)]
        entry, used = np.zeros((2, ports, 2), np.int32)
        return WeightedTables(
            ints(lane.T), ints(weight.T), ints(served), self.high_packets, entry, used, np.zeros(ports, np.int32)
        )


def _table(shares: dict[int, float], per_entry: int) -> list[tuple[int, int]]:
    """The shortest round that gives the shares well."""
    if not shares:
        return []
    wanted = np.array(list(shares.values())) / sum(shares.values())
    rounds = np.maximum(np.outer(np.arange(1, _ENTRIES * per_entry + 1), wanted).round(), 1)
    rounds = rounds[np.ceil(rounds / per_entry).sum(axis=1) <= _ENTRIES]
    errors = abs(rounds / rounds.sum(axis=1, keepdims=True) / wanted - 1).max(axis=1)
    packets = rounds[errors.clip(_CLOSE_ENOUGH).argmin()].astype(int)
    # Short turns, evenly spread: a lane that runs out of packets or credits forfeits the rest of its turn.
    turns = next(each for most in count(1) if (each := -(-packets // most)).sum() <= _ENTRIES)
    entries = [
        ((turn + 0.5) / parts, lane, (total + turn) // parts)
        for lane, total, parts in zip(shares, packets.tolist(), turns.tolist(), strict=True)
        for turn in range(parts)
    ]
    return [(lane, length) for _, lane, length in sorted(entries)]
