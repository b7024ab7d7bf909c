"""Making tables whole and safe again, with few changed entries.

The turns that the old tables use are kept as an acyclic set. A broken route gets a detour only if every turn of any
mixture of old and new entries fits into that set, so the switches can take the change in any order. What one such step
cannot mend, the next often can, as the turns that the first gave up are free by then. Failing that, turns are given up
by force, and the tables are safe though the way to them is not.
"""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.legal_trees import Keep, route_legally
from routegen.algorithms.multicast_tree import shorten
from routegen.algorithms.problem import Problem
from routegen.algorithms.roots import good_root
from routegen.cdg.channel_order import up_down_ranks
from routegen.rerouting.bottleneck import make_way
from routegen.rerouting.draft import Draft
from routegen.rerouting.multicast_repair import is_whole, rejoin
from routegen.rerouting.room import least_missed, room_for_tree
from routegen.rerouting.turns import Turns
from routegen.runtime.arrays import Array, Bools, Bytes, Ints
from routegen.runtime.limits import NO_ROUTE

MOST_STEPS = 8
_FORCED_ROUNDS = 40
_MOST_DETOURS = 20_000  # beyond that, whole trees are mended at once, which changes a few more entries
_BUDGET, _LARGE_BUDGET = 0.0095, 0.05  # the share of the entries beyond which none changes for balance alone
_LEAST_BUDGET = 256
_TOO_HIGH = 1.18  # of the usual highest load, which fresh tables for a later fabric may beat by some percent
_WORTH_STEPS = 1.25  # likewise, for giving up a change that is made in one step
_CLEAR_GAIN = 0.93
_OPENINGS = 3


class Damage(NamedTuple):
    """Tables on a fabric that they were not made for."""

    ports: Bytes
    forest: Bools  # what is left of the multicast tree
    groups: tuple[Bools, ...]  # or a running fabric's own trees
    sending: Array  # [kind, switch]: a bit for each lane on which traffic starts there
    kind: Ints  # by endpoint
    usual_load: float  # the highest load before earlier repairs, so that it cannot creep up from one to the next
    gained: bool  # there are more cables between switches than before


class Step(NamedTuple):
    ports: Bytes
    multicast: Bools | None = None  # None while the old tree is in force, and some routes are still broken


class Mended(NamedTuple):
    ports: Bytes
    multicast: Bools
    steps: list[Step]  # tables to load on the way
    usual_load: float
    highest_load: float


class _Way(NamedTuple):
    turns: Turns  # of the last step
    tree: Bools
    steps: list[Step]


def mend(problem: Problem, damage: Damage, rebalance: bool | None) -> Mended | None:
    """Nothing if the lanes leave no room for a repair. `rebalance` is as for `Draft.relieve`."""
    for method in (_in_safe_steps, _by_force):
        draft = _draft(problem, damage)
        draft.usual_load = min(draft.usual_load, damage.usual_load)
        if way := method(draft, damage):
            break
    else:
        return None
    entries = len(draft.lids) * problem.graph.switches
    budget, most = (max(int(share * entries), _LEAST_BUDGET) for share in (_BUDGET, _LARGE_BUDGET))
    draft.relieve(way.turns, most if rebalance else budget, rebalance, damage.gained)
    if rebalance is not False and draft.highest_load > _TOO_HIGH * draft.usual_load:
        _open_bottleneck(draft, way, most)
    if problem.lanes == 1:
        shorten(problem.graph, problem.fabric, draft.ports, way.tree)
    return Mended(draft.ports, way.tree, way.steps, draft.usual_load, draft.highest_load)


def _open_bottleneck(draft: Draft, way: _Way, most: int) -> None:
    """Spend more entries, and then more steps, which free the turns that other ways need. Only a clear gain is kept."""
    best, ports, steps = draft.highest_load, draft.ports.copy(), list(way.steps)

    def is_enough() -> bool:
        nonlocal best
        if draft.highest_load < _CLEAR_GAIN * best:
            best, ports[:], way.steps[:] = draft.highest_load, draft.ports, steps
        return best <= (_TOO_HIGH if steps else _WORTH_STEPS) * draft.usual_load

    def next_step() -> Turns:
        steps.append(Step(draft.ports.copy(), way.tree))
        draft.start_from(steps[-1].ports)
        draft.recount()
        return draft.acyclic_turns(way.tree)

    draft.shed(way.turns, most)
    for _ in range(_OPENINGS if draft.problem.lanes == 1 else 0):
        if is_enough() or len(steps) + 2 >= MOST_STEPS:
            break
        make_way(draft, next_step(), way.tree)
        draft.shed(next_step(), most)
    is_enough()
    draft.ports[:] = ports
    draft.recount()


def _draft(problem: Problem, damage: Damage) -> Draft:
    """A LID that is new at its switch starts with the tree of a neighbour, which takes no turn that is not in use."""
    graph, ends, owner = problem.graph, problem.fabric.endpoints, problem.fabric.lid_owner
    ports, lids = damage.ports.copy(), np.flatnonzero(owner >= 0)
    root, exits = ends.switch[owner[lids]], ends.exit[owner[lids]]
    is_new = ports[lids, root] != exits
    ports[lids[is_new]] = NO_ROUTE
    draft = Draft(problem, damage.ports, ports, damage.sending, damage.kind)
    if not is_new.any():
        return draft
    model = np.full(graph.switches, -1)
    for known in (~is_new, ~is_new & ends.is_host[owner[lids]]):
        model[root[known]] = lids[known]
    while len(inward := np.flatnonzero((model[graph.src] >= 0) & (model[graph.dst] < 0))):
        near, far = graph.src[inward[0]], graph.dst[inward[0]]
        model[far] = ends.lid[far]
        ports[model[far]] = ports[model[near]]
        ports[model[far], near] = graph.port[inward[0]]
    ports[lids[is_new]] = ports[model[root[is_new]].clip(0)]
    ports[lids, root] = exits
    draft.recount()
    return draft


def _in_safe_steps(draft: Draft, damage: Damage) -> _Way | None:
    """The old multicast tree is in force until the last step. If no new one fits, some steps make room for one."""
    graph, forest, room = draft.graph, damage.forest, None
    tree, old_trees = forest if is_whole(graph, forest) else None, (forest, *damage.groups)
    steps: list[Step] = []
    while len(steps) < MOST_STEPS and (turns := draft.turns(*old_trees, *[] if tree is None else [tree])):
        if tree is None and room and (roomy := draft.turns(*old_trees, room.tree)):
            turns, tree = roomy, room.tree
        tree = rejoin(graph, turns, forest) if tree is None else tree
        made = draft.find_detours(turns) if tree is not None or not steps else 0
        if tree is not None and not draft.broken.any():
            return _Way(turns, tree, steps)
        if tree is None and not made:
            room = room or room_for_tree(draft, forest)
            made = draft.vacate(turns, room.illegal)
        if not made:
            break
        steps.append(Step(draft.ports.copy()))
        draft.start_from(steps[-1].ports)
        draft.recount()
    return None


def _by_force(draft: Draft, damage: Damage) -> _Way | None:
    graph, forest = draft.graph, damage.forest
    draft.start_from(np.full_like(draft.ports, NO_ROUTE))
    if not draft.turns(forest):
        # The turns of hosts' traffic are worth most, or the paths between switches' own LIDs would outvote them.
        draft.worth += draft.turn_flow() / np.maximum(draft.users.sum(axis=0), 1)
        starts = np.tile(up_down_ranks(graph, good_root(draft.problem)), (draft.problem.lanes, 1))
        draft.strike_out(least_missed(draft, starts, forest))
    tree, illegal = room_for_tree(draft, forest)
    draft.strike_out(illegal)
    for _ in range(_FORCED_ROUNDS):
        turns = draft.acyclic_turns(tree)
        is_few = draft.problem.lanes > 1 or np.count_nonzero(draft.ports[draft.broken] == NO_ROUTE) < _MOST_DETOURS
        made = draft.find_detours(turns) if is_few else 0
        if not draft.broken.any():
            return _Way(turns, tree, [])
        if not made and draft.problem.lanes == 1:
            stuck = draft.tables.trees.take(draft.broken)
            route_legally(graph, turns.rank[0], np.ones(graph.channels), stuck, Keep.MOST)
            draft.ports[draft.broken] = stuck.ports
        elif not made:
            _push_through(draft, turns, tree)
        draft.recount()
    return None


def _push_through(draft: Draft, turns: Turns, tree: Bools) -> None:
    """No tree is legal in every lane. So routes that are stuck take the turns they need, and others must give way."""
    unused = draft.users == 0
    draft.find_detours(draft.no_turns(tree))
    draft.recount()
    draft.worth[unused & (draft.users > 0)] += len(draft.lids)
    draft.strike_out(least_missed(draft, turns.rank, tree))
