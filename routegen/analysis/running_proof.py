"""The proof for a running fabric, kept up to date as its LFTs change.

It counts, for each VL and turn, the LIDs whose routes take that turn. A change then costs a walk over the LIDs that it
touches and one search for a cycle, but no pass over the other LIDs' entries. `verify` and `transition_cycle` give the
same answers from the whole tables.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from routegen.analysis.multicast import multicast_findings
from routegen.analysis.transition import multicast_mixture
from routegen.analysis.walk import Counted, Masks, sending_lanes, undelivered_rows
from routegen.cdg import Graph
from routegen.cdg.cycles import short_cycle
from routegen.cdg.graph import turns_within
from routegen.cdg.matching import same_channels, same_tree, same_turns
from routegen.fabric import Fabric
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools, Bytes, Ints, ints
from routegen.runtime.compiled import helper, kernel
from routegen.runtime.errors import RoutingError
from routegen.runtime.threads import shards, slices, spread


class Step(NamedTuple):
    """New entries for some LIDs, which the switches may take in any order."""

    lids: Ints
    rows: Bytes  # [index in `lids`, switch]: the output port, or `NO_ROUTE`
    multicast: Bools  # by channel: the tree, or the part of it that is in force after this step


class RunningProof:
    """What the switches hold, and whether it is safe. It takes over `routing.ports` and changes them in place."""

    def __init__(self, routing: Routing) -> None:
        assert routing.multicast is not None
        self.routing, self.multicast = routing, routing.multicast
        from_ends, from_switch, kind = sending_lanes(routing, Counted.REPLIES)
        self.source_lanes: Masks = from_ends | from_switch  # [kind, switch]: the VLs on which traffic starts there
        self.kind = ints(kind[routing.fabric.lid_owner])  # by LID
        lids = ints(np.flatnonzero(routing.fabric.lid_owner >= 0))
        self.users = self.count_turns(lids, routing.ports[lids])  # [VL, turn]
        self.undelivered = np.zeros(len(routing.ports), np.bool_)  # by LID: some switch does not reach it
        self.undelivered[lids] = undelivered_rows(routing, lids, routing.ports[lids])

    @property
    def is_whole(self) -> bool:
        """Whether every LID is reached from everywhere, and the multicast tree spans the fabric."""
        return not self.undelivered.any() and not multicast_findings(self.routing)

    def credit_loop(self) -> list[int]:
        """The channels of one in the tables as they are, or nothing."""
        return self._cycle(self.users > 0, turns_within(self.routing.graph, self.multicast))

    def count_turns(self, lids: Ints, rows: Bytes, other_rows: Bytes | None = None) -> Ints:
        """[VL, turn] -> how many of these LIDs can take it, if each switch holds either of its two entries."""
        graph, kind, other = self.routing.graph, self.kind[lids], rows if other_rows is None else other_rows

        def add_up(parts: Sequence[slice]) -> Ints:
            users = np.zeros((self.routing.lanes, graph.turns), np.int32)
            out, lanes = np.empty((2, graph.switches), np.int32), np.empty(graph.switches, np.uint16)
            for part in parts:
                _count_turns(graph, rows[part], other[part], kind[part], self.source_lanes, out, lanes, users)
            return users

        first, *others = spread(add_up, shards(slices(len(lids), graph.switches, 1e6) or [slice(0)], 2))
        return sum(others, first)

    def recable(self, fabric: Fabric) -> None:
        """Go on with the same entries on a fabric that differs only in its cables between switches."""
        old, ports = self.routing.graph, self.routing.ports
        routing = replace(self.routing, fabric=fabric)
        new, was = routing.graph, same_channels(old, routing.graph)
        lost, gained = np.setdiff1d(np.arange(old.channels), was), np.flatnonzero(was < 0)
        touched = np.zeros(len(ports), np.bool_)
        for graph, channels in ((old, lost), (new, gained)):
            touched |= (ports[:, graph.src[channels]] == graph.port[channels]).any(axis=1)
        lids = ints(np.flatnonzero(touched & (fabric.lid_owner >= 0)))
        untouched = same_turns(old, new, self.users - self.count_turns(lids, ports[lids]))
        self.multicast = same_tree(old, new, self.multicast)
        self.routing = replace(routing, multicast=self.multicast)
        self.users = untouched + self.count_turns(lids, ports[lids])
        self.undelivered[lids] = undelivered_rows(self.routing, lids, ports[lids])

    def take(self, step: Step, *, withdraws_only: bool = False) -> None:
        """Prove that no mixture of the present entries and the step's has a loop, and then make it the present.

        A step that `withdraws_only` adds no turn, so it is allowed even where the present tables have a loop.
        """
        graph, ports = self.routing.graph, self.routing.ports
        old = ports[step.lids]
        if withdraws_only:
            changed = np.nonzero(old != step.rows)
            adds_route = (graph.at[changed[1], step.rows[changed]] >= 0).any()
            fault = bool(adds_route or (step.multicast & ~self.multicast).any())
        else:
            mixture = multicast_mixture(graph, self.multicast, step.multicast)
            used = (self.users > 0) | (self.count_turns(step.lids, old, step.rows) > 0)
            fault = bool(mixture.forwarding_loop or self._cycle(used, mixture.turns))
        if fault:
            raise RoutingError("a planned step could have caused a loop, so it was not taken")
        self.users += self.count_turns(step.lids, step.rows) - self.count_turns(step.lids, old)
        ports[step.lids] = step.rows
        self.undelivered[step.lids] = undelivered_rows(self.routing, step.lids, step.rows)
        if not np.array_equal(step.multicast, self.multicast):
            self.multicast, self.routing = step.multicast, replace(self.routing, multicast=step.multicast)

    def _cycle(self, used: Bools, multicast_turns: Ints) -> list[int]:
        used[0, multicast_turns] = True
        return next(filter(None, (short_cycle(self.routing.graph, lane) for lane in used)), [])


@helper
def _spread_lanes(graph: Graph, out: Ints, lanes: Masks) -> None:
    spreading = True
    while spreading:
        spreading = False
        for switch in range(len(lanes)):
            for channel in (out[0, switch], out[1, switch]):
                if channel >= 0 and lanes[switch] & ~lanes[graph.dst[channel]]:
                    lanes[graph.dst[channel]] |= lanes[switch]
                    spreading = True


@kernel
def _count_turns(
    graph: Graph, rows: Bytes, other: Bytes, kind: Ints, source_lanes: Masks, out: Ints, lanes: Masks, users: Ints
) -> None:
    """Add to `users[VL, turn]` each turn that a packet can take where a switch has its port of `rows` or of `other`.

    `out` is room for each switch's one or two channels, and `lanes` for the VLs that can reach it.
    """
    for row in range(len(rows)):
        for switch in range(len(lanes)):
            one, two = rows[row, switch], other[row, switch]
            out[0, switch], out[1, switch] = graph.at[switch, one], graph.at[switch, two] if one != two else -1
            lanes[switch] = source_lanes[kind[row], switch]
        if len(users) > 1:
            _spread_lanes(graph, out, lanes)
        for switch in range(len(lanes)):
            for channel in (out[0, switch], out[1, switch]):
                if channel < 0:
                    continue
                for onward in (out[0, graph.dst[channel]], out[1, graph.dst[channel]]):
                    for lane in range(len(users) if onward >= 0 else 0):
                        users[lane, graph.turn[channel] + onward] += lanes[switch] >> lane & 1
