"""Making the LFTs of a changed fabric whole and free of credit loops again, with few changed entries.

Why it is safe. The turns that the old LFTs and the multicast tree use are kept as an acyclic set for each virtual lane
(VL). An entry changes only if every turn of any mixture of old and new entries fits into that set (`mixed_tree`). So
there is no credit loop before, during or after the change, in whatever order the switches take it.

How it works. Each broken route gets the cheapest detour that fits (`detours`). What one step cannot reroute, the next
often can, because the turns that the first stopped using are free by then. If steps do not get there, turns are taken
out of use by force (`turn_removal`): the new LFTs are then safe, but the transition to them may not be. Last, subtree
moves even out the load (`balancing`), and further steps may open a bottleneck (`bottleneck`).

The caller proves the result and each transition again, with code that shares none of this.
"""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.legal_trees import Keep, route_legally
from routegen.algorithms.multicast_tree import shorten
from routegen.algorithms.problem import Problem
from routegen.algorithms.roots import good_root
from routegen.cdg.channel_order import up_down_ranks
from routegen.rerouting.acyclic_turns import AcyclicTurns
from routegen.rerouting.bottleneck import cut_for_bottleneck
from routegen.rerouting.multicast_repair import is_whole, rejoin
from routegen.rerouting.repair_state import RepairState
from routegen.rerouting.turn_removal import cut_for_multicast_tree, feedback_arc_set
from routegen.runtime.arrays import Array, Bools, Bytes, Ints
from routegen.runtime.limits import NO_ROUTE

MOST_STEPS = 8
_FORCED_ROUNDS = 40
_MOST_DETOURS = 20_000  # beyond that, whole trees are rerouted at once, which changes a few more entries
# Shares of all entries, beyond which none changes: for balance, for a load that is too high, and for one that stays so.
_BUDGET, _FULL_BUDGET, _LARGE_BUDGET = 0.0095, 0.01, 0.05
_LEAST_BUDGET = 256  # entries
# Highest loads, as multiples of the usual one.
_TOO_HIGH = 1.18  # worth more entries. Fresh LFTs for the changed fabric may beat the usual load by some percent
OVERLOADED = 1.25  # worth further steps for a change that is safe in one, and worth telling the operator
_CLEAR_GAIN = 0.93  # more entries and steps must bring the highest load below this share of what it was
_OPENINGS = 3  # attempts at a bottleneck, each of two steps


class Damage(NamedTuple):
    """LFTs on a fabric that they were not made for."""

    ports: Bytes  # [LID, switch]
    forest: Bools  # what is left of the multicast tree
    groups: tuple[Bools, ...]  # or a running fabric's own trees
    source_lanes: Array  # [kind, switch]: a bit for each VL on which traffic starts there
    kind: Ints  # by endpoint, its row of `source_lanes`
    usual_load: float  # the highest load before earlier repairs, so that it cannot creep up from one to the next
    gained: bool  # there are more cables between switches than before


class Step(NamedTuple):
    """LFTs that the switches must all hold before the next ones are loaded."""

    ports: Bytes
    multicast: Bools | None = None  # None while the old tree is in force, and some routes are still broken


class Rerouted(NamedTuple):
    """The repaired LFTs and multicast tree. `usual_load` is the highest load before the first repair."""

    ports: Bytes
    multicast: Bools
    steps: list[Step]  # LFTs to load on the way
    usual_load: float
    highest_load: float


class _Transition(NamedTuple):
    """How LFTs were made whole: the turns of the last step, the multicast tree, and the steps before the last."""

    turns: AcyclicTurns  # of the last step
    tree: Bools
    steps: list[Step]


def reroute(problem: Problem, damage: Damage, rebalance: bool | None) -> Rerouted | None:
    """Repair the LFTs, or return None if no repair fits the VLs. `rebalance` is as for `RepairState.balance`."""
    for method in (_in_safe_steps, _by_force):
        state = _initial_state(problem, damage)
        state.usual_load = min(state.usual_load, damage.usual_load)
        if transition := method(state, damage):
            break
    else:
        return None
    entries = len(state.lids) * problem.graph.switches
    budget, full, most = (max(int(share * entries), _LEAST_BUDGET) for share in (_BUDGET, _FULL_BUDGET, _LARGE_BUDGET))
    state.balance(transition.turns, most if rebalance else budget, rebalance, damage.gained)
    if rebalance is not False and state.highest_load > _TOO_HIGH * state.usual_load:
        _open_bottleneck(state, transition, full, most)
    if problem.lanes == 1:
        shorten(problem.graph, problem.fabric, state.ports, transition.tree)
    return Rerouted(state.ports, transition.tree, transition.steps, state.usual_load, state.highest_load)


def _open_bottleneck(state: RepairState, transition: _Transition, full: int, most: int) -> None:
    """Lower a high load with more entries, and then with more steps. Only a clear gain is kept."""
    best, ports, steps = state.highest_load, state.ports.copy(), list(transition.steps)

    def is_enough() -> bool:
        nonlocal best
        if state.highest_load < _CLEAR_GAIN * best:
            best, ports[:], transition.steps[:] = state.highest_load, state.ports, steps
        return best <= (_TOO_HIGH if steps else OVERLOADED) * state.usual_load

    def next_step() -> AcyclicTurns:
        steps.append(Step(state.ports.copy(), transition.tree))
        state.start_from(steps[-1].ports)
        state.recount()
        return state.acyclic_turns(transition.tree)

    state.relieve(transition.turns, full)
    if state.highest_load > _TOO_HIGH * state.usual_load:
        state.relieve(transition.turns, most)
    for _ in range(_OPENINGS if state.problem.lanes == 1 else 0):
        if is_enough() or len(steps) + 2 >= MOST_STEPS:
            break
        cut_for_bottleneck(state, next_step(), transition.tree)
        state.relieve(next_step(), most)
    is_enough()
    state.ports[:] = ports
    state.recount()


def _initial_state(problem: Problem, damage: Damage) -> RepairState:
    """The old LFTs, where each LID that is new at its switch copies another's tree, which adds no turn."""
    graph, ends, owner = problem.graph, problem.fabric.endpoints, problem.fabric.lid_owner
    ports, lids = damage.ports.copy(), np.flatnonzero(owner >= 0)
    root, exits = ends.switch[owner[lids]], ends.exit[owner[lids]]
    is_new = ports[lids, root] != exits
    ports[lids[is_new]] = NO_ROUTE
    state = RepairState(problem, damage.ports, ports, damage.source_lanes, damage.kind)
    if not is_new.any():
        return state
    # By switch, a LID that is already routed to it: a host's if there is one.
    template = np.full(graph.switches, -1)
    for known in (~is_new, ~is_new & ends.is_host[owner[lids]]):
        template[root[known]] = lids[known]
    # A new switch takes the tree of a neighbouring switch, made one hop longer.
    while len(inward := np.flatnonzero((template[graph.src] >= 0) & (template[graph.dst] < 0))):
        near, far = graph.src[inward[0]], graph.dst[inward[0]]
        template[far] = ends.lid[far]
        ports[template[far]] = ports[template[near]]
        ports[template[far], near] = graph.port[inward[0]]
    ports[lids[is_new]] = ports[template[root[is_new]].clip(0)]
    ports[lids, root] = exits
    state.recount()
    return state


def _in_safe_steps(state: RepairState, damage: Damage) -> _Transition | None:
    """Make all routes whole in steps that are each safe to load, or return None.

    The old multicast tree is in force until the last step. If no new tree fits, some steps clear the turns for one.
    """
    graph, forest, cut = state.graph, damage.forest, None
    tree, old_trees = forest if is_whole(graph, forest) else None, (forest, *damage.groups)
    steps: list[Step] = []
    while len(steps) < MOST_STEPS and (turns := state.turns(*old_trees, *[] if tree is None else [tree])):
        # The routes have left the turns of the cut by now, so the tree that it was made for may fit.
        if tree is None and cut and (with_new_tree := state.turns(*old_trees, cut.tree)):
            turns, tree = with_new_tree, cut.tree
        tree = rejoin(graph, turns, forest) if tree is None else tree
        # Detours take turns that the tree may need, so after the first step they wait for it.
        made = state.find_detours(turns) if tree is not None or not steps else 0
        if tree is not None and not state.broken.any():
            return _Transition(turns, tree, steps)
        if tree is None and not made:
            cut = cut or cut_for_multicast_tree(state, forest)
            made = state.avoid_turns(turns, cut.illegal)
        if not made:
            break
        steps.append(Step(state.ports.copy()))
        state.start_from(steps[-1].ports)
        state.recount()
    return None


def _by_force(state: RepairState, damage: Damage) -> _Transition | None:
    """Make all routes whole with no regard for the transition, or return None.

    Entries are removed until the rest, with a multicast tree, form no cycle. Then the holes are filled by detours.
    """
    graph, forest = state.graph, damage.forest
    state.start_from(np.full_like(state.ports, NO_ROUTE))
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
            return _Transition(turns, tree, [])
        if not made and state.problem.lanes == 1:
            stuck = state.tables.trees.take(state.broken)
            route_legally(graph, turns.rank[0], np.ones(graph.channels), stuck, Keep.MOST)
            state.ports[state.broken] = stuck.ports
        elif not made:
            _push_through(state, turns, tree)
        state.recount()
    return None


def _push_through(state: RepairState, turns: AcyclicTurns, tree: Bools) -> None:
    """On several VLs, where no tree is legal on all: let stuck routes take any turn, and remove others for them."""
    unused = state.users == 0
    state.find_detours(state.no_turns(tree))
    state.recount()
    state.turn_weight[unused & (state.users > 0)] += len(state.lids)
    state.remove_entries(feedback_arc_set(state, turns.rank, tree))
