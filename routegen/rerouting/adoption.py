"""Taking over as many entries of some wanted LFTs as one safe step allows."""

import numpy as np

from routegen.cdg import Graph
from routegen.rerouting.acyclic_turns import AcyclicTurns
from routegen.rerouting.mixed_tree import (
    LftChange,
    MixedTree,
    add_old_entries,
    make_mixed_tree,
    reserve_turns,
    sort_lid_tree,
)
from routegen.routing.trees import Trees, Walk, make_walk, sort_tree
from routegen.runtime.arrays import Array, Bytes, Ints, ints
from routegen.runtime.compiled import kernel, wide
from routegen.runtime.limits import NO_ROUTE
from routegen.runtime.threads import slices, stop_if_abandoned


def adopted(
    graph: Graph, turns: AcyclicTurns, rows: Bytes, wanted: Bytes, root: Ints, kind: Ints, source_lanes: Array
) -> Bytes:
    """`rows`, with each entry of `wanted` whose turns fit into `turns` in any mixture. No route that works is lost.

    Each row is one LID's, by switch. `root` is the switch that it hangs on, and `kind` its row of `source_lanes`.
    """
    result, unused = rows.copy(), ints(np.zeros(len(rows)))
    trees = Trees(root, unused, np.zeros((1, graph.switches)), result)
    tables = LftChange(trees, rows, rows, np.zeros((0, 0), np.bool_), unused, kind, source_lanes)
    pending = ints(np.flatnonzero((rows != wanted).any(axis=1)))
    scratch = make_mixed_tree(graph), make_walk(graph), np.zeros(1, np.int32)
    for part in slices(len(pending), graph.channels):
        stop_if_abandoned()
        _adopt(graph, turns, tables, trees._replace(ports=wanted), pending[part], *scratch)
    return result


@kernel
def _adopt(
    graph: Graph,
    turns: AcyclicTurns,
    tables: LftChange,
    wanted: Trees,
    pending: Ints,
    mixed: MixedTree,
    walk: Walk,
    moved: Ints,
) -> None:
    """Change the `pending` rows of `tables` toward `wanted`, from each destination outward.

    A switch moves only to a neighbour whose route arrives. An entry that cannot move and leads nowhere is withdrawn,
    which costs nothing and frees its turns for the next step. `mixed`, `walk` and `moved` are scratch space.
    """
    out, arrives = mixed.walk.out, mixed.arrives
    for each in pending:
        row = wide(each)
        ports, root = tables.trees.ports[row], wanted.root[row]
        if graph.at[root, ports[root]] >= 0:  # the LID has moved to this switch, so no route reaches it
            for switch in range(len(ports)):
                ports[switch] = ports[switch] if ports[switch] == wanted.ports[row, switch] else NO_ROUTE
            continue
        if graph.at[root, wanted.ports[row, root]] < 0:
            ports[root] = wanted.ports[row, root]
        sort_lid_tree(graph, tables, row, mixed)
        add_old_entries(graph, tables, row, mixed, len(turns.kept))
        for position in range(sort_tree(graph, wanted, row, walk) - 1, -1, -1):
            switch = walk.order[position]
            old, new = out[switch], walk.out[switch]
            if old == new:
                arrives[switch] = arrives[graph.dst[new]]
                continue
            out[switch], moved[0] = new, switch
            if arrives[graph.dst[new]] and reserve_turns(graph, turns, mixed, moved):
                ports[switch], arrives[switch] = graph.port[new], True
                continue
            out[switch] = old
            if not arrives[switch]:
                ports[switch] = NO_ROUTE
            if len(turns.kept) > 1:
                add_old_entries(graph, tables, row, mixed, len(turns.kept))
