"""Whether switches can go from one set of tables to another while jobs run."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from routegen.analysis.multicast import forwarding_loop, multicast_level
from routegen.analysis.walk import Counted, Masks, sending_lanes
from routegen.cdg import Graph
from routegen.cdg.cycles import short_cycle
from routegen.cdg.graph import turns_within
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools, Bytes, Ints, ints
from routegen.runtime.compiled import kernel
from routegen.runtime.limits import SERVICE_LEVELS
from routegen.runtime.threads import shards, slices, spread, stop_if_abandoned


class MulticastMixture(NamedTuple):
    turns: Ints  # all that a multicast packet can take
    forwarding_loop: list[int]  # its channels, or nothing


class _Side(NamedTuple):
    """The old routing or the new."""

    ports: Bytes  # [LID, switch]: the output port
    kind: Ints  # by LID, the row of `lanes`; -1 if the LID is not in use
    lanes: Masks  # [kind, switch]: the SLs on which traffic starts there


def _side(routing: Routing) -> _Side:
    from_ends, from_switch, kind = sending_lanes(routing, Counted.REPLIES)
    owner = routing.fabric.lid_owner
    return _Side(routing.ports, ints(np.where(owner >= 0, kind[owner], -1)), from_ends | from_switch)


def multicast_mixture(graph: Graph, old: Bools, new: Bools) -> MulticastMixture:
    """What a group can do while each switch holds either its old or its new ports. `old` and `new` are by channel.

    A switch copies a packet to its ports whichever port it came in by, so any channel of either tree can follow any
    other. Each switch on a cycle of cables can hold the tree that has its next channel. So the mixture behaves exactly
    like the union of the trees. A tree that has lost a cable and gains another makes a union without a cycle.
    """
    either = old | new
    return MulticastMixture(turns_within(graph, either), forwarding_loop(graph, either))


def _tree_pairs(old: Routing, new: Routing) -> Iterable[tuple[Bools, Bools]]:
    """The trees that one group may have before and after. A bundle's tree stands for every group."""
    before, after = (each.groups or () if each.multicast is None else (each.multicast,) for each in (old, new))
    if old.multicast is None and new.multicast is None and old.group_of and new.group_of:
        pairs = {(index, new.group_of[mlid]) for mlid, index in old.group_of.items() if mlid in new.group_of}
        return [(before[was], after[now]) for was, now in sorted(pairs)]
    return product(before, after)


def transition_cycle(old: Routing, new: Routing) -> list[int]:
    """The channels of a credit loop or multicast forwarding loop that can form on the way from `old` to `new`.

    Both are for the same fabric. Each switch has either its old or its new ports for each LID and for each multicast
    group. The union of the two dependency graphs is not enough, as a packet can take an old hop and then a new one.
    """
    graph = new.graph
    sides = _side(old), _side(new)

    def mix(parts: Sequence[slice]) -> Masks:
        found, lanes = np.zeros(graph.turns, np.uint16), np.empty(graph.switches, np.uint16)
        for part in parts:
            stop_if_abandoned()
            _mix(graph, sides, part.start, part.stop, lanes, np.empty((2, graph.switches), np.int32), found)
        return found

    turn_levels = np.bitwise_or.reduce(spread(mix, shards(slices(len(new.ports), graph.switches, 2e6), 4)))
    multicast_levels = 1 << multicast_level(old) | 1 << multicast_level(new)
    turn_levels[np.r_[old.multicast_turns, new.multicast_turns]] |= multicast_levels
    for trees in _tree_pairs(old, new):
        mixture = multicast_mixture(graph, *trees)
        if mixture.forwarding_loop:
            return mixture.forwarding_loop
        turn_levels[mixture.turns] |= multicast_levels
    cycles = (short_cycle(graph, turn_levels >> lane & 1 > 0) for lane in range(SERVICE_LEVELS))
    return next(filter(None, cycles), [])


@kernel
def _mix(
    graph: Graph, sides: tuple[_Side, _Side], first_lid: int, end_lid: int, lanes: Masks, out: Ints, turn_levels: Masks
) -> None:
    """Mark in `turn_levels` the SLs on which a packet for a LID of the range can take each turn, in any mixture.

    The others are room for one LID: `out` for each switch's old channel, and its new one if that is another, and
    `lanes` for the SLs that can reach each switch. Those spread along both channels until nothing changes.
    """
    old, new = sides
    for lid in range(first_lid, end_lid):
        for switch in range(len(lanes)):
            was, now = old.ports[lid, switch], new.ports[lid, switch]
            out[0, switch], out[1, switch] = graph.at[switch, was], graph.at[switch, now] if now != was else -1
            lanes[switch] = 0
            for side in (old, new):
                lanes[switch] |= side.lanes[side.kind[lid], switch] if side.kind[lid] >= 0 else 0
        spreading = True
        while spreading:
            spreading = False
            for switch in range(len(lanes)):
                for choice in range(2):
                    channel = out[choice, switch]
                    if channel < 0:
                        continue
                    far = graph.dst[channel]
                    spreading |= lanes[switch] & ~lanes[far] != 0
                    lanes[far] |= lanes[switch]
                    for onward in (out[0, far], out[1, far]):
                        if onward >= 0:
                            turn_levels[graph.turn[channel] + onward] |= lanes[switch]
