"""Walking only that part of a LID's tree which lies behind a few switches.

A lost cable breaks few of a tree's routes. Sorting the whole tree for those would be most of a repair's work.
"""

from routegen.cdg import Graph
from routegen.cdg.graph import leaving
from routegen.rerouting.mixed_tree import LftChange, MixedTree, enqueue, sort_lid_tree
from routegen.runtime.arrays import Floats
from routegen.runtime.compiled import helper, kernel, unsigned

_SORT_COST = 4  # of one switch in sorting a whole tree, in neighbours scanned


@helper
def _read_entries(graph: Graph, tables: LftChange, lid: int, mixed: MixedTree) -> None:
    ports, out = tables.trees.ports[lid], mixed.walk.out
    for switch in range(len(out)):
        out[switch] = graph.at[unsigned(switch), ports[switch]]
    out[tables.trees.root[lid]] = -1


@kernel
def _sort_behind(graph: Graph, tables: LftChange, lid: int, mixed: MixedTree, count: int) -> int:
    """As `sort_lid_tree`, but `order` and `flow` may cover only the `count` pending switches and those behind them.

    The tree must have no forwarding loop, and each of its dead ends must be pending.
    """
    (out, flow, order, waiting), found = mixed.walk, mixed.pending
    supply, head, scanned = tables.trees.supply[tables.trees.row[lid]], 0, 0
    while head < count and scanned < _SORT_COST * len(out):
        switch = found[head]
        flow[switch], waiting[switch], head = supply[switch], 0, head + 1
        for channel in leaving(graph, switch):
            if out[graph.dst[channel]] == graph.reverse[channel]:
                waiting[switch] += 1
                count = enqueue(mixed, graph.dst[channel], count)
        scanned += graph.first[switch + 1] - graph.first[switch]
    if head < count:
        mixed.is_pending[:] = False
        return sort_lid_tree(graph, tables, lid, mixed)
    head = length = 0
    mixed.arrives[:] = True
    for switch in found[:count]:
        order[length], mixed.arrives[switch] = switch, out[switch] >= 0 or switch == tables.trees.root[lid]
        length += waiting[switch] == 0 and out[switch] >= 0
    while head < length:
        parent = graph.dst[out[order[head]]]
        if mixed.is_pending[parent]:
            flow[parent] += flow[order[head]]
            waiting[parent] -= 1
            if waiting[parent] == 0 and out[parent] >= 0:
                order[length], length = parent, length + 1
        head += 1
    for position in range(length - 1, -1, -1):
        mixed.arrives[order[position]] = mixed.arrives[graph.dst[out[order[position]]]]
    for switch in found[:count]:
        mixed.is_pending[switch] = False
    return length


@kernel
def sort_broken(graph: Graph, tables: LftChange, lid: int, mixed: MixedTree) -> int:
    """As `sort_lid_tree` for a tree with no loop, but it may leave out the switches whose routes arrive."""
    _read_entries(graph, tables, lid, mixed)
    out, root, count = mixed.walk.out, tables.trees.root[lid], 0
    for switch in range(len(out)):
        if out[switch] < 0 and switch != root:
            count = enqueue(mixed, switch, count)
    return _sort_behind(graph, tables, lid, mixed, count)


@kernel
def sort_movable(graph: Graph, tables: LftChange, lid: int, mixed: MixedTree) -> int:
    """As `sort_lid_tree` for a whole tree, but it may leave out switches that are not movable."""
    movable, count = tables.movable[lid], 0
    if movable[tables.trees.root[lid]]:
        return sort_lid_tree(graph, tables, lid, mixed)
    _read_entries(graph, tables, lid, mixed)
    for switch in range(len(movable)):
        if movable[switch]:
            count = enqueue(mixed, switch, count)
    return _sort_behind(graph, tables, lid, mixed, count)


@kernel
def reattach(graph: Graph, supply: Floats, mixed: MixedTree, load: Floats, switch: int, channel: int) -> None:
    """Give a switch a channel to one whose route arrives, and update `mixed` and `load` for its whole subtree."""
    out, found, head, count, flow = mixed.walk.out, mixed.pending, 0, 1, 0.0
    found[0] = switch
    while head < count:
        at, head = found[head], head + 1
        flow, mixed.arrives[at] = flow + supply[at], True
        for other in leaving(graph, at):
            if out[graph.dst[other]] == graph.reverse[other]:
                found[count], count = graph.dst[other], count + 1
    for change in (-flow, flow):
        onward = out[switch]
        while onward >= 0:
            load[onward] += change
            mixed.walk.flow[graph.dst[onward]] += change
            onward = out[graph.dst[onward]]
        out[switch] = channel
