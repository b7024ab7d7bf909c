"""Deliveries, counted in whole numbers, so that the sums are the same however they are split."""

import numpy as np

from routegen.runtime.arrays import Array, Records
from routegen.runtime.mpi import Team
from routegen.sim.kernel.state import UNICAST

BATCHES = 10
_STUDENT_95 = 2.262  # for that many batches


def _count(index: Array, size: int, weights: Array | None = None) -> Array:
    return np.bincount(index, weights, size).astype(np.int64)


def _added(one: Array, other: Array) -> Array:
    short, long = sorted((one, other), key=len)
    return np.asarray(long + np.pad(short, (0, len(long) - len(short))))


def batch_error(means: Array) -> float | None:
    """By the method of batch means."""
    return float(_STUDENT_95 * means.std(ddof=1) / np.sqrt(BATCHES)) if np.isfinite(means).all() else None


class Deliveries:
    """Counts and latencies, by traffic class and batch, of what is delivered from tick `start` until before `end`."""

    def __init__(self, start: int, end: int, ticks: int, groups: int, hosts: int) -> None:
        self.start, self.end, self.ticks, self.hosts = start, end, ticks, hosts
        self.packets, self.latency = np.zeros((2, groups, BATCHES), np.int64)
        self.to_first_host = np.zeros(groups, np.int64)  # which is where a hotspot is
        self.by_latency = np.zeros(0, np.int64)  # in cycles
        self.last = 0
        self._copies = [np.empty((3, 0), np.int64)]

    def add(self, log: Records) -> None:
        delivered, unicast = log["delivered"], log["step"] == UNICAST
        if not unicast.all():
            copies = log[~unicast]
            key = copies["source"].astype(np.int64) << 32 | copies["created"]
            self._copies.append(_by_broadcast(np.array([key, np.ones_like(key), copies["delivered"]])))
        counted = np.flatnonzero(unicast & (self.start <= delivered) & (delivered < self.end))
        time, group = delivered[counted].astype(np.int64), log["group"][counted].astype(np.int64)
        latency, cell = time - log["created"][counted], group * BATCHES + self._batch(time)
        self.packets += _count(cell, self.packets.size).reshape(-1, BATCHES)
        self.latency += _count(cell, self.packets.size, latency).reshape(-1, BATCHES)
        self.to_first_host += _count(group[log["destination"][counted] == 0], len(self.packets))
        self.by_latency = _added(self.by_latency, _count(-(-latency // self.ticks), 0))
        self.last = int(time.max(initial=self.last))

    def _batch(self, time: Array) -> Array:
        return np.asarray((time - self.start) * BATCHES // (self.end - self.start))

    def join(self, team: Team) -> None:
        """Take in what the other ranks counted."""
        self.packets, self.latency = team.total(self.packets), team.total(self.latency)
        self.to_first_host, self.last = team.total(self.to_first_host), max(team.gather(self.last))
        longest = max(team.gather(len(self.by_latency)))
        self.by_latency = team.total(_added(self.by_latency, np.zeros(longest, np.int64)))
        self._copies = team.gather(_by_broadcast(np.hstack(self._copies)))

    def broadcasts(self) -> tuple[Array, Array]:
        """By batch, those that reached their last host, and the latency of each."""
        key, copies, last = _by_broadcast(np.hstack(self._copies))
        done = (copies == self.hosts - 1) & (self.start <= last) & (last < self.end)
        return _count(self._batch(last[done]), BATCHES), (last - (key & 0xFFFFFFFF))[done]

    def percentile(self, share: float) -> float | None:
        total = np.cumsum(self.by_latency)
        return float(np.searchsorted(total, share * total[-1])) if len(total) else None


def _by_broadcast(parts: Array) -> Array:
    """Rows of key, copies and the time of the last, with one column for each key."""
    keys, which = np.unique(parts[0], return_inverse=True)
    last = np.zeros(len(keys), np.int64)
    np.maximum.at(last, which, parts[2])
    return np.array([keys, _count(which, len(keys), parts[1]), last])
