"""Cheap trees that take legal turns only. One exists for every root once a spanning tree's turns are legal."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.routing.trees import Trees, Walk, make_walk, sort_tree
from routegen.runtime.arrays import Array, Bytes, Floats, Ints, Singles
from routegen.runtime.compiled import kernel, unsigned
from routegen.runtime.threads import slices, spread

_AT_ONCE = 128  # trees
_NOISES = 4096
_KEPT = np.float32(2.0**-6)  # the share of a channel's cost that a tree pays if it already uses it


class Keep(IntEnum):
    """What to keep of each present tree."""

    NOTHING = 0
    MOST = 1  # moving a switch costs by its flow
    BUSY_SWITCHES = 2  # all that carry a host's flow, legally or not. An idle switch that has no legal path stays too


class _Scan(NamedTuple):
    """Several trees are routed at once, one in each column, so that the processor takes them in vectors."""

    ends: Array  # [channel by rising rank, 3]: the switches that it leaves and enters, and its port, unsigned
    link_costs: Singles  # by channel, in that order
    noise: Singles  # factors on those, which keep equal paths from all going the same way
    present: Bytes  # [switch, tree]: the port to keep, or 0
    moving: Singles  # [switch, tree]: the factor on the cost of any other port
    distance: Singles  # [switch, tree]: the cost of its cheapest legal path so far
    lowered: Bytes  # [channel by rising rank, tree]: whether it lowered a distance
    unsettled: Bytes  # [switch, tree]: whether it needs a port of higher rank than a channel that enters it


def route_legally(graph: Graph, rank: Ints, link_costs: Floats, trees: Trees, keep: Keep = Keep.NOTHING) -> None:
    """Give each tree cheap paths on which `rank` only rises. `link_costs` is by channel."""
    rising = np.argsort(rank)
    ends, costs = (
        np.c_[graph.src, graph.dst, graph.port][rising].astype(np.uint16),
        link_costs[rising].astype(np.float32),
    )

    def route(part: slice) -> None:
        some = trees.take(part)
        ports, shape = some.ports.T.copy(), some.ports.shape[::-1]
        moving, distance = np.ones(shape, np.float32), np.full(shape, np.inf, np.float32)
        distance[some.root, np.arange(len(some.root))] = 0
        if keep:
            _add_flows(graph, some, make_walk(graph), moving)
        if keep == Keep.BUSY_SWITCHES:
            moving[moving > 1.5] = np.inf
        noise = (1 + np.random.default_rng(part.start).random(_NOISES + _AT_ONCE, np.float32) / 4).astype(np.float32)
        marks = np.empty((graph.channels, len(some.root)), np.uint8), np.ones(shape, np.uint8)
        _route(_Scan(ends, costs, noise.astype(np.float32), ports * bool(keep), moving, distance, *marks), ports)
        trees.ports[part] = ports.T

    spread(route, slices(len(trees.root), 1, _AT_ONCE))


@kernel
def _add_flows(graph: Graph, trees: Trees, walk: Walk, flows: Singles) -> None:
    """Add to `flows[switch, tree]` what each switch sends on each tree."""
    for tree in range(len(trees.root)):
        sort_tree(graph, trees, tree, walk)
        for switch in range(len(flows)):
            flows[switch, tree] += walk.flow[switch]


@kernel
def _route(scan: _Scan, ports: Bytes) -> None:
    """Fill `ports[switch, tree]`, with two scans of the channels.

    By falling rank, note each channel that gives its switch a cheaper legal path than any later one does. By rising
    rank, each switch then takes the first such channel after the last that enters it, as an LFT has but one port.
    """
    ends, link_costs, noise, present, moving, distance, lowered, unsettled = scan
    trees = range(unsigned(ports.shape[1]))
    for position in range(len(ends) - 1, -1, -1):
        at = unsigned(position)
        near, far, port, cost = ends[at, 0], ends[at, 1], np.uint8(ends[at, 2]), link_costs[at]
        noises = noise[(position * 0x9E3779B1 >> 16) % _NOISES :]
        for tree in trees:
            factor, old = moving[near, tree] * noises[tree], distance[near, tree]
            new = distance[far, tree] + cost * (_KEPT if present[near, tree] == port else factor)
            lowered[at, tree], distance[near, tree] = new < old, new if new < old else old
    for at in range(unsigned(len(ends))):
        near, far, port = ends[at, 0], ends[at, 1], np.uint8(ends[at, 2])
        for tree in trees:
            lowered[at, tree] &= unsettled[near, tree]
        for tree in trees:
            ports[near, tree] ^= (ports[near, tree] ^ port) * lowered[at, tree]
        for tree in trees:
            unsettled[near, tree] ^= lowered[at, tree]
        for tree in trees:
            unsettled[far, tree] |= lowered[at, tree]
