"""Tables for a fat tree by a closed formula, in the manner of Dmodc (Gliksberg et al., IEEE Micro 40, 2020).

The hosts are numbered pod by pod. A switch sends to host `j` by the uplink in slot `j // divider % slots`, so all
routes to a host meet in one trunk, a way down of its own. On an intact tree this is D-mod-k, under which every shift of
the hosts is free of contention (Zahavi, JPDC 72, 2012). Where that uplink is missing, or does not lead to the host, the
switch takes its other shortest paths in turn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from routegen.algorithms.legal_trees import route_legally
from routegen.cdg import Graph
from routegen.cdg.channel_order import ranks_by
from routegen.engines.ranked.hierarchy import Hierarchy, count_within
from routegen.routing.trees import Trees, Walk, add_load, make_walk, sort_tree, unrouted
from routegen.runtime.arrays import Floats, Ints, ints
from routegen.runtime.compiled import helper, kernel, unsigned
from routegen.runtime.limits import MAX_PORTS
from routegen.runtime.threads import shards, slices, spread

_AT_ROOT = 2**30  # above every stage


class Choices(NamedTuple):
    """The channels that the trees of each root may take. Any choice among them gives a tree with only legal turns.

    Channel `c` is one of them if `floor[row, src[c]] <= stage[c] < floor[row, dst[c]]`.
    """

    stage: Ints  # by channel
    row: Ints  # by destination, the row of its root
    floor: Ints  # [row, switch]
    inward: Ints  # [row, position]: the switches by rising floor, so each is before its parent, and the root is last


class _Formula(NamedTuple):
    level: Ints  # by switch
    slot: Ints  # by channel
    wanted: Ints  # [level, destination] -> slot, or -1 to spread the senders over all the slots
    trunk: Ints  # [level, destination] -> the channel up from that level of its trunk, or -1
    turn: Ints  # [level, destination]: a count that goes round the other ports, where that slot is of no use
    first: Ints  # by row, its first destination


class _Scratch(NamedTuple):
    walk: Walk
    hops: Ints  # by switch
    shortest: Ints  # the ports of the switch in hand that begin a shortest path
    by_slot: Ints  # its ports by slot plus one, or 0


def route_by_formula(hierarchy: Hierarchy, trees: Trees) -> tuple[Choices, Floats]:
    """Fill in the trees of the hosts. Returns what else they could choose, and the load on each channel."""
    graph, stage = hierarchy.graph, hierarchy.order.stage
    roots, first, row = np.unique(trees.root, return_index=True, return_inverse=True)
    legal = unrouted(roots, np.zeros(len(roots)), np.zeros((1, graph.switches)))
    route_legally(graph, ranks_by(stage), np.ones(graph.channels), legal)
    choices = Choices(stage, ints(row), *np.empty((2, len(roots), graph.switches), np.int32))
    slot = hierarchy.uplinks.slot
    formula = _Formula(hierarchy.level, slot, *_trunks(hierarchy, trees), ints(np.r_[first, len(row)]))

    def route(parts: Sequence[slice]) -> Floats:
        lists = (np.zeros(size, np.int32) for size in (graph.switches, MAX_PORTS + 1, slot.max() + 2))
        scratch, load = _Scratch(make_walk(graph), *lists), np.zeros(graph.channels)
        for part in parts:
            _fill(graph, legal, trees, formula, choices, part.start, part.stop, scratch)
            choices.inward[part] = np.argsort(choices.floor[part], axis=1, kind="stable")
            _add_loads(graph, trees, choices, formula.first[part.start], formula.first[part.stop], scratch.walk, load)
        return load

    return choices, np.add.reduce(spread(route, shards(slices(len(roots), graph.channels, 1e6), 16)))


def _trunks(hierarchy: Hierarchy, trees: Trees) -> tuple[Ints, Ints, Ints]:
    """The arrays `wanted`, `trunk` and `turn` of `_Formula`.

    A switch gives each uplink its share of the trunks that pass it, in whole numbers. Destinations that the formula
    sends to a missing or full uplink take one that has room. Any left over get no trunk, and are spread over all.
    """
    graph, level, (slot, slots, divider) = hierarchy.graph, hierarchy.level, hierarchy.uplinks
    number = np.argsort(hierarchy.host_order)
    turn, wanted = np.divmod(number // divider[:, None], slots[:, None])
    turn += wanted + number % divider[:, None]
    trunk, at, rng = np.full(wanted.shape, -1), trees.root.copy(), np.random.default_rng(hierarchy.problem.seed)
    for lower in range(level.max()):
        up = np.flatnonzero((slot >= 0) & (level[graph.src] == lower))
        bandwidth, near = 1 / hierarchy.problem.inverse_bandwidth[up], graph.src[up]
        here = np.flatnonzero((level[at] == lower) & np.isin(at, near))
        share = np.bincount(at[here], minlength=graph.switches)[near] * bandwidth / np.bincount(near, bandwidth)[near]
        room = np.maximum(np.floor(share + 1e-9), bandwidth >= np.median(bandwidth)).astype(np.int64)
        # One place for each trunk that an uplink has room for. Places go to those that want them, and then to any.
        places, waiting = rng.permutation(np.repeat(up, room)), here
        for width in (slots[lower], 0):
            offered = graph.src[places] * (width + 1) + slot[places] * (width > 0)
            taken, served = _match(offered, at[waiting] * (width + 1) + wanted[lower, waiting] * (width > 0))
            trunk[lower, waiting[served]] = places[taken]
            places, waiting = np.delete(places, taken), np.delete(waiting, served)
        has_trunk = trunk[lower] >= 0
        wanted[lower, has_trunk], wanted[lower, waiting] = slot[trunk[lower, has_trunk]], -1
        at[has_trunk] = graph.dst[trunk[lower, has_trunk]]
    return ints(wanted), ints(trunk), ints(turn)


def _match(one: Ints, other: Ints) -> tuple[Ints, Ints]:
    """The indices of as many pairs of equal items as there are, each item in one pair at most."""
    size = len(one) + len(other)
    first, second = (each.astype(np.int64) * size + count_within(each) for each in (one, other))
    _, in_one, in_other = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    return ints(in_one), ints(in_other)


@kernel
def _fill(
    graph: Graph,
    legal: Trees,
    trees: Trees,
    formula: _Formula,
    choices: Choices,
    start: int,
    stop: int,
    scratch: _Scratch,
) -> None:
    """Fill the rows `start:stop` of `choices.floor`, and the ports of their destinations.

    `legal` has one legal tree for each row. A switch's floor is the lowest stage that begins a path as short as that
    tree's, and is above the stages by which that tree enters it. So the tree is among the choices.
    """
    walk, hops, shortest, _ = scratch
    stage = choices.stage
    for row in range(start, stop):
        count, floor, entered = sort_tree(graph, legal, row, walk), choices.floor[row], walk.waiting
        for switch in range(len(floor)):
            floor[switch], hops[switch], entered[switch] = -1, 0, -1
        floor[legal.root[row]] = _AT_ROOT
        for position in range(count - 1, -1, -1):
            channel = walk.out[walk.order[position]]
            parent = graph.dst[channel]
            hops[walk.order[position]], entered[parent] = hops[parent] + 1, max(entered[parent], stage[channel])
        # By rising hops, so that the floors nearer the root are known.
        for distance in range(1, len(floor)):
            if not count:
                break
            for switch in range(len(floor)):
                if hops[switch] != distance:
                    continue
                count, listed, lowest, above = count - 1, 0, _AT_ROOT, entered[switch]
                for channel in range(unsigned(graph.first[switch]), unsigned(graph.first[switch + 1])):
                    far = unsigned(graph.dst[channel])
                    is_shortest = (hops[far] < distance) & (above < stage[channel]) & (stage[channel] < floor[far])
                    shortest[unsigned(listed)], lowest = channel, min(lowest, stage[channel] if is_shortest else lowest)
                    listed += is_shortest
                floor[switch] = lowest
                _choose_ports(graph, trees, formula, row, switch, listed, scratch)
        for destination in range(formula.first[row], formula.first[row + 1]):
            for lower in range(len(formula.trunk)):
                if formula.trunk[lower, destination] >= 0:
                    down = graph.reverse[formula.trunk[lower, destination]]
                    if floor[graph.src[down]] <= stage[down] < floor[graph.dst[down]]:
                        trees.ports[destination, graph.src[down]] = graph.port[down]


@helper
def _choose_ports(
    graph: Graph, trees: Trees, formula: _Formula, row: int, switch: int, listed: int, scratch: _Scratch
) -> None:
    """Set one switch's entries for the destinations of one row, from the `listed` channels in `scratch.shortest`."""
    shortest, by_slot, level = scratch.shortest, scratch.by_slot, formula.level[switch]
    wanted, turn = formula.wanted[level], formula.turn[level]
    destinations = range(unsigned(formula.first[row]), unsigned(formula.first[row + 1]))
    if listed == 1:
        for destination in destinations:
            trees.ports[destination, unsigned(switch)] = graph.port[shortest[0]]
        return
    for index in range(listed):
        channel = unsigned(shortest[index])
        by_slot[unsigned(formula.slot[channel] + 1)] = graph.port[channel]
    by_slot[0] = 0
    for destination in destinations:
        port = by_slot[unsigned(wanted[destination] + 1)]
        if not port:
            port = graph.port[shortest[unsigned(turn[destination] + switch) % unsigned(listed)]]
        trees.ports[destination, unsigned(switch)] = port
    for index in range(listed):
        by_slot[unsigned(formula.slot[unsigned(shortest[index])] + 1)] = 0


@helper
def follow_tree(graph: Graph, trees: Trees, choices: Choices, destination: int, walk: Walk) -> None:
    """Fill `walk` as `sort_tree` does, but more quickly, as the order is known."""
    out, flow, order, _ = walk
    ports, supply = trees.ports[destination], trees.supply[trees.row[destination]]
    inward = choices.inward[choices.row[destination]]
    for switch in range(len(out)):
        flow[switch], order[switch] = supply[switch], inward[switch]
    for position in range(len(out) - 1):
        switch = unsigned(order[position])
        out[switch] = graph.at[switch, ports[switch]]
        flow[unsigned(graph.dst[unsigned(out[switch])])] += flow[switch]
    out[trees.root[destination]] = -1


@kernel
def _add_loads(graph: Graph, trees: Trees, choices: Choices, start: int, stop: int, walk: Walk, load: Floats) -> None:
    """Add the flow of the destinations `start:stop` to `load`, which is by channel."""
    for destination in range(start, stop):
        follow_tree(graph, trees, choices, destination, walk)
        add_load(walk, load)
