"""Making the LFTs of a changed fabric whole and free of credit loops again, with few changed entries.

Why it is safe. The turns that the old LFTs and the multicast tree use are kept as an acyclic set for each virtual lane
(VL). An entry changes only if every turn of any mixture of old and new entries fits into that set (`mixed_tree`). So
there is no credit loop before, during or after the change, in whatever order the switches take it.

How it works. Each broken route gets the cheapest detour that fits (`detours`). What one step cannot reroute, the next
often can, because the turns that the first stopped using are free by then. If steps do not get there, turns are taken
out of use by force (`turn_removal`): the new LFTs are then safe, but the transition to them may not be. Last, subtree
moves even out the load (`balancing`), and `further_steps` may open a bottleneck or spread the load over new parts.

The caller proves the result and each transition again, with code that shares none of this.
"""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.legal_trees import Keep, route_legally
from routegen.algorithms.roots import good_root
from routegen.cdg.channel_order import up_down_ranks
from routegen.cdg.graph import hops_from
from routegen.rerouting.acyclic_turns import AcyclicTurns
from routegen.rerouting.damage import Damage
from routegen.rerouting.further_steps import (
    TOO_HIGH,
    Step,
    Transition,
    Yardstick,
    open_bottleneck,
    spread_load,
)
from routegen.rerouting.multicast_repair import is_whole, rejoin
from routegen.rerouting.repair_state import Loads, RepairState
from routegen.rerouting.turn_removal import cut_for_multicast_tree, feedback_arc_set
from routegen.rerouting.usage import Usage
from routegen.routing.shortest_paths import route_lightest
from routegen.routing.trees import deeper_than
from routegen.runtime.arrays import Bools, Bytes, Ints, ints
from routegen.runtime.limits import MAX_HOPS, NO_ROUTE

MOST_STEPS, _DETOUR_STEPS = 16, 8  # in all, and to make the routes whole
OVERLOADED = 1.25  # times the usual highest load: worth further steps, and worth telling the operator
_FORCED_ROUNDS = 40
_MANY_PORTS, _MANY_CHANNELS = 64, 0.03  # a number, and a share of all
_MOST_DETOURS = 20_000  # beyond that, whole trees are rerouted at once, which changes a few more entries
# Shares of all entries, beyond which none changes: for balance, for a load that is too high, and for one that stays so.
_BUDGET, _FULL_BUDGET, _LARGE_BUDGET = 0.0095, 0.01, 0.05
_LEAST_BUDGET = 256  # entries


class Rerouted(NamedTuple):
    """The repaired LFTs and multicast tree. `usual_load` is the highest load before the first repair."""

    lids: Ints  # all that change at some time, in rising order
    rows: Bytes  # [index in `lids`, switch]
    multicast: Bools
    steps: list[Step]  # rows to load on the way
    usage: Usage
    usual_load: float
    highest_load: float


def reroute(damage: Damage, loads: Loads, rebalance: bool | None, fresh: Yardstick | None = None) -> Rerouted | None:
    """Repair the LFTs, or return None if no repair fits the VLs, or fresh LFTs would be better.

    `rebalance` is as for `RepairState.balance`. Given `fresh`, the load is spread until it is near that of those LFTs.
    """
    for method in (_in_safe_steps, _by_force):
        if transition := method(state := RepairState(damage, loads), damage):
            break
        if rebalance is not False and damage.problem.lanes == 1 and _is_widespread(damage):
            return None  # force would have no safe transition either, and about twice the load of fresh LFTs
    else:
        return None
    entries = state.lid_count * state.graph.switches
    budget, full, most = (max(int(share * entries), _LEAST_BUDGET) for share in (_BUDGET, _FULL_BUDGET, _LARGE_BUDGET))
    state.balance(transition.turns, most if rebalance else budget, rebalance)
    if fresh:
        spread_load(state, transition, fresh, MOST_STEPS)
    elif rebalance is not False and state.highest_load > state.limit(TOO_HIGH):
        open_bottleneck(state, transition, full, most, OVERLOADED if method is _in_safe_steps else TOO_HIGH)
    return _result(state, transition) if _shorten(state, transition.tree) else None


def _is_widespread(damage: Damage) -> bool:
    """Whether entries lead to many ports that have no cable now: more than the loss of one switch would leave."""
    graph, ports = damage.problem.graph, damage.tables.trees.ports
    rows, switches = np.nonzero(damage.tables.movable & (ports != NO_ROUTE))
    is_dead = np.zeros(graph.at.shape, np.bool_)
    is_dead[switches, ports[rows, switches]] = switches != damage.tables.trees.root[rows]
    return bool(np.count_nonzero(is_dead & (graph.at < 0)) > max(_MANY_PORTS, _MANY_CHANNELS * graph.channels))


def _result(state: RepairState, transition: Transition) -> Rerouted:
    way = [*(state.padded(step.ports) for step in transition.steps), state.ports]
    rows = np.flatnonzero(np.any([(ports != state.tables.original).any(axis=1) for ports in way], axis=0))
    rows = rows[np.argsort(state.lids[rows])]
    steps = [Step(ports[rows], step.multicast) for ports, step in zip(way, transition.steps, strict=False)]
    loads = Usage(state.load, state.users), state.usual_load, state.highest_load
    return Rerouted(state.lids[rows], state.ports[rows], transition.tree, steps, *loads)


def _shorten(state: RepairState, tree: Bools) -> bool:
    """Put each LID with a path of too many hops onto the multicast tree, and say whether none is left.

    The tree's paths are legal on VL 0 only.
    """
    graph, trees = state.graph, state.tables.trees
    is_shallow = graph.switches <= MAX_HOPS + 1 or hops_from(graph, ints([0])).max() <= MAX_HOPS // 10
    if is_shallow or not len(too_deep := deeper_than(graph, trees, MAX_HOPS)):
        return True
    if state.problem.lanes > 1:
        return False
    route_lightest(graph, np.where(tree, 1.0, np.inf), shortened := trees.take(too_deep))
    _replace_trees(state, too_deep, shortened.ports)
    return True


def _replace_trees(state: RepairState, rows: Ints, ports: Bytes) -> None:
    """Give these rows new trees, but keep the port by which each LID's own switch delivers."""
    root = state.tables.trees.root[rows]
    ports[np.arange(len(rows)), root] = state.ports[rows, root]
    state.ports[rows] = ports
    state.recount()


def _in_safe_steps(state: RepairState, damage: Damage) -> Transition | None:
    """Make all routes whole in steps that are each safe to load, or return None.

    The old multicast tree is in force until the last step. If no new tree fits, some steps clear the turns for one.
    """
    graph, forest, cut = state.graph, damage.forest, None
    tree, old_trees = forest if is_whole(graph, forest) else None, (forest, *damage.groups)
    steps: list[Step] = []
    while len(steps) < _DETOUR_STEPS and (turns := state.turns(*old_trees, *[] if tree is None else [tree])):
        # The routes have left the turns of the cut by now, so the tree that it was made for may fit.
        if tree is None and cut and (with_new_tree := state.turns(*old_trees, cut.tree)):
            turns, tree = with_new_tree, cut.tree
        tree = rejoin(graph, turns, forest) if tree is None else tree
        # Detours take turns that the tree may need, so after the first step they wait for it.
        made = state.find_detours(turns) if tree is not None or not steps else 0
        if tree is not None and not state.broken.any():
            return Transition(turns, tree, steps)
        if tree is None and not made:
            cut = cut or cut_for_multicast_tree(state, forest)
            made = state.avoid_turns(turns, cut.illegal)
        if not made:
            break
        steps.append(Step(state.next_step()))
    return None


def _by_force(state: RepairState, damage: Damage) -> Transition | None:
    """Make all routes whole with no regard for the transition, or return None.

    Entries are removed until the rest, with a multicast tree, form no cycle. Then the holes are filled by detours.
    """
    graph, forest = state.graph, damage.forest
    state.ignore_transition()
    if not state.turns(forest):
        # The turns of hosts' traffic are worth most, or the paths between switches' own LIDs would outvote them.
        state.turn_weight += state.turn_flow() / np.maximum(state.users.sum(axis=0), 1)
        starts = np.tile(up_down_ranks(graph, good_root(state.problem)), (state.problem.lanes, 1))
        state.remove_entries(feedback_arc_set(state, starts, forest))
    if (tree := rejoin(graph, state.acyclic_turns(forest), forest, "regrow")) is None:
        tree, illegal = cut_for_multicast_tree(state, forest)
        state.remove_entries(illegal)
    for _ in range(_FORCED_ROUNDS):
        turns = state.acyclic_turns(tree)
        is_few = state.problem.lanes > 1 or np.count_nonzero(state.ports[state.broken] == NO_ROUTE) < _MOST_DETOURS
        made = state.find_detours(turns) if is_few else 0
        if not state.broken.any():
            return Transition(turns, tree, [])
        if not made and state.problem.lanes == 1:
            stuck = state.tables.trees.take(state.broken)
            route_legally(graph, turns.rank[0], np.ones(graph.channels), stuck, Keep.MOST)
            _replace_trees(state, ints(np.flatnonzero(state.broken)), stuck.ports)
        elif not made:
            _push_through(state, turns, tree)
    return None


def _push_through(state: RepairState, turns: AcyclicTurns, tree: Bools) -> None:
    """On several VLs, where no tree is legal on all: let stuck routes take any turn, and remove others for them."""
    unused = state.users == 0
    state.find_detours(state.no_turns(tree))
    state.turn_weight[unused & (state.users > 0)] += state.lid_count
    state.remove_entries(feedback_arc_set(state, turns.rank, tree))
