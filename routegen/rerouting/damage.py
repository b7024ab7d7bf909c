"""LFTs on a fabric that they were not made for: what they put on it, and which LIDs need repair."""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.problem import Problem
from routegen.cdg import Graph
from routegen.cdg.matching import same_channels, same_tree
from routegen.rerouting.mixed_tree import LftChange, make_mixed_tree
from routegen.rerouting.multicast_repair import is_forest
from routegen.rerouting.usage import Usage, count_all, count_usage, highest_load, take_off_lost_flow
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Array, Bools, Bytes, Ints, ints
from routegen.runtime.limits import NO_ROUTE


class Damage(NamedTuple):
    """Where a repair starts. It changes none of this."""

    problem: Problem
    whole: LftChange  # by LID. Only rows that are not among `lids` are read
    usage: Usage  # of all LIDs
    lids: Ints  # those that are new, or have a broken route
    tables: LftChange  # their rows
    broken: Bools  # by row, whether some switch's route does not arrive
    known_load: float  # the highest load without the new LIDs, which is about what it was before the change
    forest: Bools  # what is left of the multicast tree
    groups: tuple[Bools, ...] = ()  # or a running fabric's own trees


def assess(
    problem: Problem, original: Bytes, trees: tuple[Bools, ...], source_lanes: Array, kind: Ints, *, is_tree: bool
) -> Damage:
    """Count any LFTs, `original[LID, switch]`, with the multicast `trees` in force.

    `is_tree` says that these are one tree for all groups, which is to be kept. `source_lanes[kind[endpoint], switch]`
    has a bit for each VL on which that switch's ports send to the endpoint.
    """
    fabric, graph = problem.fabric, problem.graph
    owner, (row, supply) = fabric.lid_owner, problem.demand
    old, ports, is_new = _with_new_lids(problem, original)
    # A virtual port's LID weighs no more than a switch's, or its host's traffic would count twice.
    weight = ints(np.where(fabric.is_virtual_lid, len(supply) - 1, row[owner]))
    movable, broken = np.zeros(ports.shape, np.bool_), np.zeros(len(owner), np.bool_)
    routes = Trees(fabric.endpoints.switch[owner], weight, supply, ports)
    whole = LftChange(routes, old, original, movable, fabric.lid_offset, kind[owner], source_lanes)
    usage = count_all(problem, whole, ints(np.flatnonzero((owner >= 0) & ~is_new)), broken)
    known_load, movable[is_new] = highest_load(problem, usage.load), True
    count_usage(graph, whole, ints(np.flatnonzero(is_new)), make_mixed_tree(graph), usage, 1, broken)
    lids = ints(np.flatnonzero(broken | is_new))
    forest, groups = np.zeros(graph.channels, np.bool_), trees
    if is_tree and is_forest(graph, trees[0]):
        forest, groups = trees[0], ()
    return Damage(problem, whole, usage, lids, whole.take(lids), broken[lids], known_load, forest, groups)


def _with_new_lids(problem: Problem, original: Bytes) -> tuple[Bytes, Bytes, Bools]:
    """The LFTs without the LIDs that are new at their switch, the LFTs with them, and by LID whether its row changed.

    A new LID copies another's tree, which adds no turn. The old routes of one that has moved can only be withdrawn.
    """
    graph, ends, owner = problem.graph, problem.fabric.endpoints, problem.fabric.lid_owner
    ports, lids = original.copy(), np.flatnonzero(owner >= 0)
    root, exits = ends.switch[owner[lids]], ends.exit[owner[lids]]
    is_changed = np.zeros(len(owner), np.bool_)
    is_changed[lids] = ports[lids, root] != exits
    # One that has only moved to another port of its switch keeps its tree.
    is_new = is_changed[lids] & ((ports[lids, root] == NO_ROUTE) | (graph.at[root, ports[lids, root]] >= 0))
    ports[lids[is_new]] = NO_ROUTE
    old = ports.copy() if is_new.any() else original
    # By switch, a LID that is already routed to it: a host's if there is one.
    template = np.full(graph.switches, -1)
    for known in (~is_changed[lids], ~is_changed[lids] & ends.is_host[owner[lids]]):
        template[root[known]] = lids[known]
    # A new switch takes the tree of a neighbouring switch, made one hop longer.
    while is_new.any() and len(inward := np.flatnonzero((template[graph.src] >= 0) & (template[graph.dst] < 0))):
        near, far = graph.src[inward[0]], graph.dst[inward[0]]
        template[far] = ends.lid[far]
        ports[template[far]] = ports[template[near]]
        ports[template[far], near], is_changed[template[far]] = graph.port[inward[0]], True
    has_template = is_new & (template[root] >= 0)
    ports[lids[has_template]] = ports[template[root[has_template]]]
    ports[lids, root] = exits
    return old, ports, is_changed


def lids_using(graph: Graph, ports: Bytes, *path: Array) -> Bools:
    """By row, whether its tree takes `path[0][n]`, and then `path[1][n]` if given, for some n. They are channels."""
    takes = [ports[:, graph.src[channels]] == graph.port[channels].astype(np.uint8) for channels in path]
    return np.asarray(np.logical_and.reduce(takes).any(axis=1))


def after_loss(intact: Damage, problem: Problem) -> Damage:
    """Whole LFTs on their fabric less some cables between switches. Only the LIDs that used those are counted again."""
    old, new = intact.problem.graph, problem.graph
    is_lost = np.ones(old.channels, np.bool_)
    is_lost[same_channels(old, new)] = False
    is_hit = lids_using(old, intact.whole.trees.ports, np.flatnonzero(is_lost))
    lids = ints(np.flatnonzero(is_hit & (problem.fabric.lid_owner >= 0)))
    tables, broken = intact.whole.take(lids), np.ones(len(lids), np.bool_)
    if problem.lanes == 1:
        load = intact.usage.load.copy()
        take_off_lost_flow(old, new, tables, make_mixed_tree(new), load)
        usage = Usage(load, intact.usage.users).carried(old, new)
    else:  # the VLs of the lost flow leave the turns beyond the cable too
        rows, others = ints(np.arange(len(lids))), intact.usage.copy()
        count_usage(old, tables, rows, make_mixed_tree(old), others, -1, broken)
        usage = others.carried(old, new)
        count_usage(new, tables, rows, make_mixed_tree(new), usage, 1, broken)
    forest = same_tree(old, new, intact.forest)
    return Damage(problem, intact.whole, usage, lids, tables, broken, highest_load(problem, usage.load), forest)
