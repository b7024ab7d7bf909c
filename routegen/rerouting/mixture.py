"""One LID's tree while the tables change: each switch may use either the port that it had or its new one."""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.rerouting.turns import Turns, confirm, try_turn
from routegen.routing.trees import Trees, Walk, make_walk, unfold
from routegen.runtime.arrays import Array, Bools, Bytes, Floats, Ints
from routegen.runtime.compiled import helper, kernel, wide
from routegen.runtime.limits import NO_ROUTE


class Tables(NamedTuple):
    """All by LID."""

    trees: Trees
    was: Bytes  # the ports that this change starts from
    original: Bytes  # those that changes are counted from
    free: Bools  # [LID, switch]: the route was broken, so it may move for the sake of balance
    plane: Ints  # which of its port's LIDs it is. Planes are balanced apart, as most jobs use one LID per port
    kind: Ints
    sending: Array  # [kind, switch]: a bit for each lane on which traffic starts there


class Mixture(NamedTuple):
    walk: Walk
    was: Ints  # by switch, a channel or -1, like `walk.out`
    lanes: Ints  # by switch, a bit for each lane on which traffic may leave it
    arrives: Bools
    pending: Ints
    is_pending: Bools


def make_mixture(graph: Graph) -> Mixture:
    was, lanes, pending = np.zeros((3, graph.switches), np.int32)
    arrives, is_pending = np.zeros((2, graph.switches), np.bool_)
    return Mixture(make_walk(graph), was, lanes, arrives, pending, is_pending)


@kernel
def unfold_tree(graph: Graph, tables: Tables, lid: int, mix: Mixture) -> int:
    """Fill `walk` and `arrives`. Returns the length of the walk's order."""
    count, root = unfold(graph, tables.trees, lid, mix.walk), tables.trees.root[lid]
    whole = count == len(mix.arrives) - 1
    for switch in range(len(mix.arrives)):
        mix.arrives[switch] = whole or switch == root
    for position in range(0 if whole else count):
        switch = mix.walk.order[count - 1 - position]
        mix.arrives[switch] = mix.arrives[graph.dst[mix.walk.out[switch]]]
    return count


@kernel
def recall(graph: Graph, tables: Tables, lid: int, mix: Mixture, lane_count: int) -> None:
    """Fill `was` and `lanes`, for a tree that is unfolded."""
    out, was, lanes = mix.walk.out, mix.was, mix.lanes
    for switch in range(len(out)):
        was[switch], lanes[switch] = graph.at[switch, tables.was[lid, switch]], tables.sending[tables.kind[lid], switch]
    was[tables.trees.root[lid]] = -1
    spreading = lane_count > 1
    while spreading:
        spreading = False
        for switch in range(len(out)):
            for channel in (out[switch], was[switch]):
                if channel >= 0 and lanes[switch] & ~lanes[graph.dst[channel]]:
                    lanes[graph.dst[channel]] |= lanes[switch]
                    spreading = True


@helper
def _note(mix: Mixture, switch: int, count: int) -> int:
    if mix.is_pending[switch]:
        return count
    mix.pending[count], mix.is_pending[switch] = switch, True
    return count + 1


@helper
def enters_by(graph: Graph, mix: Mixture, channel: int) -> bool:
    """Whether the neighbour at the far end of a channel may send back along it."""
    return bool(graph.reverse[channel] in (mix.walk.out[graph.dst[channel]], mix.was[graph.dst[channel]]))


@kernel
def claim(graph: Graph, turns: Turns, mix: Mixture, moved: Ints) -> bool:
    """Keep every turn that the mixture can take now that these switches have moved, or none. Failing spoils `lanes`."""
    out, was, lanes, count, fits = mix.walk.out, mix.was, mix.lanes, 0, True
    for switch in moved:
        for channel in leaving(graph, switch):
            if enters_by(graph, mix, channel):
                count = _note(mix, graph.dst[channel], count)
        count = _note(mix, switch, count)
    while count:
        count -= 1
        switch = mix.pending[count]
        mix.is_pending[switch] = False
        for channel in (out[switch], was[switch]):
            if fits and channel >= 0:
                far = graph.dst[channel]
                for onward in (out[far], was[far]):
                    fits = fits and try_turn(graph, turns, lanes[switch], channel, onward)
                if lanes[switch] & ~lanes[far]:
                    lanes[far] |= lanes[switch]
                    count = _note(mix, far, count)
    confirm(turns)
    return fits


@kernel
def survey(graph: Graph, tables: Tables, lids: Ints, mix: Mixture, load: Floats, users: Ints, broken: Bools) -> None:
    """Add up the load by [plane, channel] and the entries by [lane, turn], and note the routes that do not arrive.

    A forwarding loop's entries are struck out.
    """
    out, flow, order, waiting = mix.walk
    for lid in lids:
        count, plane = unfold_tree(graph, tables, wide(lid), mix), load[tables.plane[lid]]
        broken[lid] = count < len(out) - 1
        for switch in range(len(out) if broken[lid] else 0):
            tables.free[lid, switch] |= not mix.arrives[switch]
            if waiting[switch]:
                out[switch], tables.trees.ports[lid, switch] = -1, NO_ROUTE
        for switch in range(len(out) if len(users) > 1 else 0):
            mix.lanes[switch] = tables.sending[tables.kind[lid], switch]
        for switch in order[:count]:
            channel = out[switch]
            far = graph.dst[channel]
            plane[channel] += flow[switch]
            if out[far] < 0:
                continue
            if len(users) == 1:
                users[0, graph.turn[channel] + out[far]] += 1
                continue
            mix.lanes[far] |= mix.lanes[switch]
            for lane in range(len(users)):
                users[lane, graph.turn[channel] + out[far]] += mix.lanes[switch] >> lane & 1


@kernel
def strike_out(graph: Graph, tables: Tables, lids: Ints, mix: Mixture, illegal: Bytes) -> None:
    """Remove each entry that leads into a turn which is illegal in one of its lanes."""
    out = mix.walk.out
    for lid in lids:
        count = unfold_tree(graph, tables, wide(lid), mix)
        for switch in range(len(out)):
            mix.lanes[switch] = tables.sending[tables.kind[lid], switch]
        for switch in mix.walk.order[:count]:
            far = graph.dst[out[switch]]
            if out[far] >= 0 and illegal[graph.turn[out[switch]] + out[far]] & mix.lanes[switch]:
                tables.trees.ports[lid, switch] = NO_ROUTE
            else:
                mix.lanes[far] |= mix.lanes[switch]
