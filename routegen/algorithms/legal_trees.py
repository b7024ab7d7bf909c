"""Cheap trees that take legal turns only. One exists for every root once a spanning tree's turns are legal."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.routing.trees import Trees, Walk, make_walk, sort_tree
from routegen.runtime.arrays import Array, Bools, Floats, Ints, ints
from routegen.runtime.compiled import kernel, unsigned
from routegen.runtime.threads import slices, spread

_KEPT = 2.0**-6  # the share of a channel's cost that a tree pays if it already uses it


class Keep(IntEnum):
    """What to keep of each present tree."""

    NOTHING = 0
    MOST = 1  # moving a switch costs by its flow
    BUSY_SWITCHES = 2  # all that carry a host's flow, legally or not. An idle switch that has no legal path stays too


_BUSY = int(Keep.BUSY_SWITCHES)


class _Scan(NamedTuple):
    rising: Ints  # the channels by rank
    ends: Array  # for each of those, the switches that it leaves and enters, unsigned
    link_costs: Floats  # and its cost
    distance: Floats  # by switch, the cost of its cheapest legal path so far
    records: Ints  # the channels that lowered a distance, in that order
    unsettled: Bools  # by switch, whether it needs a port of higher rank than a channel that enters it
    walk: Walk


def route_legally(graph: Graph, rank: Ints, link_costs: Floats, trees: Trees, keep: Keep = Keep.NOTHING) -> None:
    """Give each tree cheap paths on which `rank` only rises. `link_costs` is by channel."""
    rising = ints(np.argsort(rank))
    by_rank = rising, np.c_[graph.src[rising], graph.dst[rising]].astype(np.uint16), link_costs[rising]

    def route(part: slice) -> None:
        scratch = np.empty(graph.switches), np.empty(graph.channels + 1, np.int32), np.empty(graph.switches, np.bool_)
        _route(graph, trees.take(part), _Scan(*by_rank, *scratch, make_walk(graph)), int(keep), part.start)

    spread(route, slices(len(trees.root), graph.channels, 1e6))


@kernel
def _route(graph: Graph, trees: Trees, scan: _Scan, keep: int, salt: int) -> None:
    """Fill `trees.ports`, with two scans of the channels per destination.

    By falling rank, note each channel that gives its switch a cheaper legal path than any later one does. By rising
    rank, each switch then takes the first such channel after the last that enters it, as an LFT has but one port.
    """
    rising, ends, link_costs, distance, records, unsettled, walk = scan
    least_share = _KEPT if keep else 1.0
    for destination in range(len(trees.root)):
        ports, count = trees.ports[destination], 0
        if keep:
            sort_tree(graph, trees, destination, walk)
        for switch in range(len(distance)):
            distance[switch], unsettled[switch] = np.inf, True
        distance[trees.root[destination]] = 0.0
        for position in range(len(rising) - 1, -1, -1):
            at = unsigned(position)
            near, beyond = ends[at, 0], distance[ends[at, 1]]
            if beyond + link_costs[at] * least_share < distance[near]:
                channel = rising[at]
                present = keep > 0 and ports[near] == graph.port[channel]
                if keep == _BUSY and walk.flow[near] > 0.5 and not present:
                    continue
                # Noise that differs by destination keeps equal paths from all going the same way.
                noise = ((channel * 0x9E3779B1 ^ (destination + salt) * 0x85EBCA6B) * 0x2545F491 >> 24) & 1023
                moved = walk.flow[near] if keep else 0.0
                cost = link_costs[at] * (_KEPT if present else (1 + moved) * (1 + noise / 4096))
                if beyond + cost < distance[near]:
                    distance[near], records[count] = beyond + cost, channel
                    count += 1
        for position in range(count - 1, -1, -1):
            channel = records[position]
            if unsettled[graph.src[channel]]:
                ports[graph.src[channel]] = graph.port[channel]
                unsettled[graph.src[channel]], unsettled[graph.dst[channel]] = False, True
