"""Opening a bottleneck that no move can relieve, because every path round it needs a turn that closes a cycle.

The unused turns that would take most flow off the bottleneck are the candidates. For each, a minimum cut finds the
cheapest turns in use whose removal lets it in. One step moves the routes off those, and the next may use the candidate.
"""

import numpy as np

from routegen.cdg.cuts import KEPT, turns_to_remove
from routegen.rerouting.acyclic_turns import AcyclicTurns
from routegen.rerouting.repair_state import RepairState
from routegen.runtime.arrays import Bools, Bytes, Ints, ints

_CANDIDATES = 8
_LEAST_MERIT = 0.03  # as a share of the best candidate's
_FLAT_COST = 10  # of any candidate, so that one whose cut is empty is still judged by its flow
_ATTEMPTS = 2  # at a cut; the next goes round the turns that some route could not leave


def cut_for_bottleneck(state: RepairState, turns: AcyclicTurns, tree: Bools) -> None:
    """Take one step that stops using the turns which block the candidates. The step must have no changes yet."""
    ports, kept, cost = state.ports.copy(), turns.kept.copy(), state.turn_costs(tree)
    removed, is_applied = np.zeros(state.graph.turns, np.uint8), True

    def apply(illegal: Bytes) -> Bools:
        """Begin the step again without these turns, and return those of them that some route cannot leave."""
        turns.kept[:], turns.refused[:] = kept, False
        state.restore(ports)
        state.avoid_turns(turns, illegal)
        return np.asarray((illegal > 0) & (state.users[0] > 0))

    for candidate in _candidate_turns(state, tree, cost):
        for _ in range(_ATTEMPTS):
            if (cut := turns_to_remove(state.graph, cost, ints([candidate]))) is None:
                break
            illegal = removed.copy()
            illegal[cut] = 1
            stuck = apply(illegal)
            if is_applied := not stuck.any():
                removed, cost[cut], cost[candidate] = illegal, 0, KEPT
                break
            cost[stuck & (removed == 0)] = KEPT
    if not is_applied:
        apply(removed)


def _candidate_turns(state: RepairState, tree: Bools, cost: Ints) -> list[int]:
    """Unused turns, by the flow that they would take for the cost of their cut, the best first.

    To find that flow, the most loaded channels are relieved as if nearly all turns were allowed, which is then undone.
    """
    ports = state.ports.copy()
    state.relieve_at_any_cost(state.no_turns(tree))
    flow = state.turn_flow() * (cost == 0)
    state.restore(ports)
    merit = {
        turn: flow[turn] / (_FLAT_COST + cost[cut].sum())
        for turn in np.argsort(-flow, kind="stable")[: min(_CANDIDATES, np.count_nonzero(flow))].tolist()
        if (cut := turns_to_remove(state.graph, cost, ints([turn]))) is not None
    }
    least = _LEAST_MERIT * max(merit.values(), default=0)
    return sorted((turn for turn in merit if merit[turn] >= least), key=lambda turn: -merit[turn])
