"""The sparsest cut that is quick to find: a set of switches with much traffic for the cables that lead into it.

Sets are grown from many seeds, always by the switch that has the largest share of its bandwidth into the set. That
fills a pod, an enclosure, an island or a Dragonfly's group before it leaves it. The best sets are then improved by the
moves of Fiduccia and Mattheyses ("A linear-time heuristic for improving network partitions", DAC 1982).
"""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.cdg.heap import Heap, make_heap, pop, push
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Bools, Floats, Ints, ints
from routegen.runtime.compiled import kernel

_STEPS = 1e7  # channels and entries of the demand that are visited, over all seeds
_SEEDS = (4, 128)
_IMPROVED = 4  # how many of the best sets
_MOVES = 24  # in one pass, which may go through worse sets


class Demand(NamedTuple):
    """Switch `v` sends `sent[:, v] @ receivers[:, w]` to switch `w`. All-to-all traffic needs but one row."""

    sent: Floats
    receivers: Floats

    @classmethod
    def of(cls, trees: Trees) -> "Demand":
        rows, row = np.unique(trees.row, return_inverse=True)
        if len(rows) > len(np.unique(trees.root)):
            return cls.of(trees.by_switch())
        receivers = np.zeros((len(rows), trees.supply.shape[1]))
        np.add.at(receivers, (row, trees.root), 1)
        return cls(trees.supply[rows], receivers)

    def roots(self) -> Ints:
        """The switches that have receivers."""
        return ints(np.flatnonzero(self.receivers.any(axis=0)))

    def to(self, roots: Ints) -> Floats:
        """[root, switch], without what stays on the switch."""
        amounts: Floats = self.receivers[:, roots].T @ self.sent
        amounts[np.arange(len(roots)), roots] = 0
        return amounts

    def local(self) -> Floats:
        """By switch, what stays on it."""
        return np.asarray(np.einsum("ij,ij->j", self.sent, self.receivers))


def own_cables(graph: Graph, capacity: Floats, demand: Demand) -> Floats:
    """By switch, the least load on its cables, which all that its hosts send or receive must cross."""
    sent, received = demand.receivers.sum(axis=1) @ demand.sent, demand.sent.sum(axis=1) @ demand.receivers
    return np.asarray((np.maximum(sent, received) - demand.local()) / np.bincount(graph.src, capacity))


def sparsest_cut(graph: Graph, capacity: Floats, demand: Demand) -> float:
    """The traffic into the best set that is found, per unit of the capacity into it. `capacity` is by channel."""
    switches, bandwidth = graph.switches, np.asarray(np.bincount(graph.src, capacity), np.float64)
    pressure, heap = own_cables(graph, capacity, demand), make_heap(graph.channels)
    seeds = int(np.clip(_STEPS / (graph.channels + 2 * demand.sent.size), *_SEEDS))
    # The next seed is the switch that joined the earlier sets latest, and of those the one with the busiest cables.
    lateness, found = np.where(pressure > 0, float(switches), -1), {}
    for _ in range(min(seeds, int(np.count_nonzero(pressure > 0)))):
        seed = int((lateness + pressure / (2 * pressure.max())).argmax())
        order, boundary = np.empty(switches, np.int32), np.empty(switches)
        _grow(graph, capacity, bandwidth, seed, np.zeros(switches), heap, order, boundary)
        place = np.empty_like(order)
        place[order] = np.arange(switches)
        lateness = np.minimum(lateness, place)
        sent, receivers = (np.cumsum(each[:, order], axis=1) for each in demand)
        inward, outward = receivers * (sent[:, -1:] - sent), sent * (receivers[:, -1:] - receivers)
        for crossing, is_outward in ((outward, True), (inward, False)):
            loads = crossing.sum(axis=0)[:-1] / boundary[:-1]
            found[float(loads.max())] = (place <= loads.argmax()) != is_outward
    best = sorted(found)[-_IMPROVED:]
    return max((_improved(graph, capacity, demand, found[load], load) for load in best), default=0.0)


@kernel
def _grow(
    graph: Graph,
    capacity: Floats,
    bandwidth: Floats,
    seed: int,
    inside: Floats,
    heap: Heap,
    order: Ints,
    boundary: Floats,
) -> None:
    """Fill `order` with the switches as they join the set, and `boundary` with the capacity out of it after each.

    `bandwidth` is each switch's capacity, and `inside` the part of it that leads into the set, or -1 once it joins.
    """
    heap.key[0], heap.item[0], size, count, leading_out = 0.0, seed, 1, 0, 0.0
    while count < len(order):
        switch = pop(heap, size)
        size -= 1
        if inside[switch] >= 0:
            leading_out += bandwidth[switch] - 2 * inside[switch]
            order[count], boundary[count], inside[switch] = switch, leading_out, -1
            count += 1
            for channel in leaving(graph, switch):
                far = graph.dst[channel]
                if inside[far] >= 0:
                    inside[far] += capacity[channel]
                    push(heap, size, 1e-9 * count - inside[far] / bandwidth[far], far)  # ties go to the earliest
                    size += 1


def _improved(graph: Graph, capacity: Floats, demand: Demand, members: Bools, load: float) -> float:
    """The highest load that a few passes reach. A pass moves the best switch in or out, and each at most once."""
    (sent, receivers), local = demand, demand.local()
    for _ in range(4):
        began, inside = load, members.copy()
        movable, sign = np.ones(graph.switches, np.bool_), np.where(inside, -1.0, 1.0)
        boundary = capacity[inside[graph.dst] & ~inside[graph.src]].sum()
        outward_pull = np.bincount(graph.src, capacity * sign[graph.dst])
        for _ in range(min(_MOVES, graph.switches)):
            receiving, sending = receivers @ inside, sent @ ~inside
            crossing = receiving @ sending + sign * (sending @ receivers - receiving @ sent) - local
            boundaries = boundary + sign * outward_pull
            possible = movable & (boundaries > capacity.min() / 2)
            loads = np.divide(crossing, boundaries, out=np.full(graph.switches, -1.0), where=possible)
            if not possible[switch := int(loads.argmax())]:
                break
            own = slice(graph.first[switch], graph.first[switch + 1])
            np.add.at(outward_pull, graph.dst[own], -2 * sign[switch] * capacity[own])
            boundary, inside[switch], movable[switch] = boundaries[switch], not inside[switch], False
            sign[switch] *= -1
            if loads[switch] > load * (1 + 1e-9):
                load, members = float(loads[switch]), inside.copy()
        if load == began:
            break
    return load
