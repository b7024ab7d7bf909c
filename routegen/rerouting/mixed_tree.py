"""One LID's tree during a step, when each switch may hold either its old LFT entry or its new one.

The subnet manager updates switches in no known order. So a step is safe only if the turns of every mixture of old and
new entries, for all LIDs together, form no cycle. `reserve_turns` upholds that for each change.
"""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.rerouting.acyclic_turns import AcyclicTurns, confirm, try_turn
from routegen.routing.trees import Trees, Walk, make_walk, sort_tree
from routegen.runtime.arrays import Array, Bools, Bytes, Ints
from routegen.runtime.compiled import helper, kernel, wide
from routegen.runtime.limits import NO_ROUTE


class LftChange(NamedTuple):
    """The LFTs before and after one step of a repair."""

    trees: Trees  # by LID. Their `ports` are the new entries
    old: Bytes  # [LID, switch]: the entries that this step starts from
    original: Bytes  # [LID, switch]: the entries before the repair, which changes are counted from
    movable: Bools  # [LID, switch]: the entry may change for the sake of balance, as when its route was broken
    offset: Ints  # by LID, from its port's base LID. Offsets are balanced apart, as most jobs use one LID per port
    kind: Ints  # by LID, its row of `source_lanes`
    source_lanes: Array  # [kind, switch]: a bit for each VL on which traffic starts there

    def take(self, lids: Ints) -> "LftChange":
        """Copies of these LIDs' rows. Kernels then take the index of a row for its LID."""
        by_lid = self.movable[lids], self.offset[lids], self.kind[lids]
        return LftChange(self.trees.take(lids), self.old[lids], self.original[lids], *by_lid, self.source_lanes)

    def joined(self, more: "LftChange") -> "LftChange":
        """These rows, and then those of `more`."""
        root, row, supply, ports = self.trees
        trees = Trees(
            np.r_[root, more.trees.root], np.r_[row, more.trees.row], supply, np.vstack([ports, more.trees.ports])
        )
        by_row = {name: np.concatenate([getattr(self, name), getattr(more, name)]) for name in self._fields[1:-1]}
        return self._replace(trees=trees, **by_row)


class MixedTree(NamedTuple):
    """The old and new entries of one LID. All arrays but `pending` are by switch."""

    walk: Walk  # the new entries
    old: Ints  # the channel of the old entry or -1, like `walk.out`
    lanes: Ints  # a bit for each VL on which traffic may leave it
    arrives: Bools  # whether the new entries lead from there to the LID
    pending: Ints  # scratch space: the switches that a walk has yet to visit
    is_pending: Bools


def make_mixed_tree(graph: Graph) -> MixedTree:
    old, lanes, pending = np.zeros((3, graph.switches), np.int32)
    arrives, is_pending = np.zeros((2, graph.switches), np.bool_)
    return MixedTree(make_walk(graph), old, lanes, arrives, pending, is_pending)


@kernel
def sort_lid_tree(graph: Graph, tables: LftChange, lid: int, mixed: MixedTree) -> int:
    """Fill `mixed.walk` and `mixed.arrives` from the LID's new entries, and return as `sort_tree` does."""
    count, root = sort_tree(graph, tables.trees, lid, mixed.walk), tables.trees.root[lid]
    whole = count == len(mixed.arrives) - 1
    for switch in range(len(mixed.arrives)):
        mixed.arrives[switch] = whole or switch == root
    for position in range(0 if whole else count):
        switch = mixed.walk.order[count - 1 - position]
        mixed.arrives[switch] = mixed.arrives[graph.dst[mixed.walk.out[switch]]]
    return count


@kernel
def add_old_entries(graph: Graph, tables: LftChange, lid: int, mixed: MixedTree, lane_count: int) -> None:
    """Fill `mixed.old`, and `mixed.lanes` with the VLs that any mixture can bring. Call `sort_lid_tree` first."""
    out, old, lanes = mixed.walk.out, mixed.old, mixed.lanes
    for switch in range(len(out)):
        old[switch], lanes[switch] = (
            graph.at[switch, tables.old[lid, switch]],
            tables.source_lanes[tables.kind[lid], switch],
        )
    old[tables.trees.root[lid]] = -1
    spreading = lane_count > 1
    while spreading:
        spreading = False
        for switch in range(len(out)):
            for channel in (out[switch], old[switch]):
                if channel >= 0 and lanes[switch] & ~lanes[graph.dst[channel]]:
                    lanes[graph.dst[channel]] |= lanes[switch]
                    spreading = True


@helper
def enqueue(mixed: MixedTree, switch: int, count: int) -> int:
    """Add a switch to the `count` that are pending, unless it is among them, and return how many there are."""
    if mixed.is_pending[switch]:
        return count
    mixed.pending[count], mixed.is_pending[switch] = switch, True
    return count + 1


@helper
def enters_by(graph: Graph, mixed: MixedTree, channel: int) -> bool:
    """Whether the neighbour at the far end of a channel may send back along it."""
    return bool(graph.reverse[channel] in (mixed.walk.out[graph.dst[channel]], mixed.old[graph.dst[channel]]))


@kernel
def reserve_turns(graph: Graph, turns: AcyclicTurns, mixed: MixedTree, moved: Ints) -> bool:
    """Add to `turns` all that any mixture can take now that the switches `moved` have new entries, or none.

    Returns whether they fit. If not, `mixed.lanes` may have too many bits, until `add_old_entries` is called again.
    """
    out, old, lanes, count, fits = mixed.walk.out, mixed.old, mixed.lanes, 0, True
    for switch in moved:
        for channel in leaving(graph, switch):
            if enters_by(graph, mixed, channel):
                count = enqueue(mixed, graph.dst[channel], count)
        count = enqueue(mixed, switch, count)
    while count:
        count -= 1
        switch = mixed.pending[count]
        mixed.is_pending[switch] = False
        for channel in (out[switch], old[switch]):
            if fits and channel >= 0:
                far = graph.dst[channel]
                for onward in (out[far], old[far]):
                    fits = fits and try_turn(graph, turns, lanes[switch], channel, onward)
                if lanes[switch] & ~lanes[far]:
                    lanes[far] |= lanes[switch]
                    count = enqueue(mixed, far, count)
    confirm(turns)
    return fits


@kernel
def remove_entries(graph: Graph, tables: LftChange, lids: Ints, mixed: MixedTree, illegal: Bytes) -> None:
    """Set to `NO_ROUTE` each entry of these LIDs that leads into a turn which is illegal on one of its VLs."""
    out = mixed.walk.out
    for lid in lids:
        count = sort_lid_tree(graph, tables, wide(lid), mixed)
        for switch in range(len(out)):
            mixed.lanes[switch] = tables.source_lanes[tables.kind[lid], switch]
        for switch in mixed.walk.order[:count]:
            far = graph.dst[out[switch]]
            if out[far] >= 0 and illegal[graph.turn[out[switch]] + out[far]] & mixed.lanes[switch]:
                tables.trees.ports[lid, switch] = NO_ROUTE
            else:
                mixed.lanes[far] |= mixed.lanes[switch]
