"""Whether switches can go from one set of tables to another while jobs run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from routegen.analysis.walk import Counted, Masks, sending_lanes
from routegen.cdg import Graph
from routegen.cdg.cycles import short_cycle
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bytes, Ints, ints
from routegen.runtime.compiled import kernel
from routegen.runtime.limits import SERVICE_LEVELS
from routegen.runtime.threads import shards, slices, spread, stop_if_abandoned


class _Side(NamedTuple):
    ports: Bytes
    kind: Ints  # by LID, the row of `lanes`; -1 if the LID is not in use
    lanes: Masks  # [kind, switch]: the lanes on which traffic starts there


def _side(routing: Routing) -> _Side:
    from_ends, from_switch, kind = sending_lanes(routing, Counted.REPLIES)
    owner = routing.fabric.lid_owner
    return _Side(routing.ports, ints(np.where(owner >= 0, kind[owner], -1)), from_ends | from_switch)


def transition_cycle(old: Routing, new: Routing) -> list[int]:
    """The channels of a cycle that can form while each switch has either its old or its new port for each LID.

    Both are for the same fabric, and both multicast trees count. The union of the two dependency graphs is not enough,
    as a packet can take an old hop and then a new one.
    """
    graph = new.graph
    sides = _side(old), _side(new)

    def mix(parts: Sequence[slice]) -> Masks:
        found, lanes = np.zeros(graph.turns, np.uint16), np.empty(graph.switches, np.uint16)
        for part in parts:
            stop_if_abandoned()
            _mix(graph, sides, part.start, part.stop, lanes, np.empty((2, graph.switches), np.int32), found)
        return found

    turn_lanes = np.bitwise_or.reduce(spread(mix, shards(slices(len(new.ports), graph.switches, 2e6), 4)))
    turn_lanes[np.r_[old.multicast_turns, new.multicast_turns]] |= 1
    cycles = (short_cycle(graph, turn_lanes >> lane & 1 > 0) for lane in range(SERVICE_LEVELS))
    return next(filter(None, cycles), [])


@kernel
def _mix(
    graph: Graph, sides: tuple[_Side, _Side], first_lid: int, end_lid: int, lanes: Masks, out: Ints, turn_lanes: Masks
) -> None:
    """`out` holds each switch's old channel, and its new one if that is another."""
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
                            turn_lanes[graph.turn[channel] + onward] |= lanes[switch]
