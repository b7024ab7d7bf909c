"""Lowering the load of whole LFTs by more changed entries and more steps, of which only those that pay are kept."""

from typing import NamedTuple, Protocol

import numpy as np

from routegen.rerouting.acyclic_turns import AcyclicTurns
from routegen.rerouting.bottleneck import cut_for_bottleneck
from routegen.rerouting.repair_state import RepairState
from routegen.rerouting.turn_removal import turns_in_the_way
from routegen.runtime.arrays import Bools, Bytes

# Highest loads, as multiples of the usual one.
TOO_HIGH = 1.18  # worth more entries. Fresh LFTs for the changed fabric may beat the usual load by some percent
_CLEAR_GAIN = 0.93  # more entries and steps must bring the highest load below this share of what it was
_OPENINGS = 4  # attempts at a bottleneck, each of two steps
# Likewise for a fabric that has grown, where the usual load is that of fresh LFTs.
NEAR_FRESH, _SPREAD_DOWN_TO, _SPREADING_GAIN = 1.09, 1.04, 0.99
_SPREADING_ROUNDS = (4.0, 1.0, 0.5, 0.25, 0.1, 0.1, 0.03, 0.03, 0.01, 0.01)  # factors on the cost of an entry


class Step(NamedTuple):
    """LFTs that the switches must all hold before the next ones are loaded."""

    ports: Bytes
    multicast: Bools | None = None  # None while the old tree is in force, and some routes are still broken


class Transition(NamedTuple):
    """How LFTs were made whole."""

    turns: AcyclicTurns  # of the last step
    tree: Bools  # the multicast tree
    steps: list[Step]  # those before the last


class Yardstick(Protocol):
    """Fresh LFTs for the same fabric, which are computed only when they are asked for."""

    @property
    def lower_bound(self) -> float:
        """A load that `highest_load` is not below. It is quick to find."""

    @property
    def highest_load(self) -> float:
        """The load to aim for, per unit of bandwidth."""

    @property
    def ports(self) -> Bytes:
        """[LID, switch]"""


class _Attempts:
    """Steps on trial. `transition.steps` always lead to the best LFTs so far."""

    def __init__(self, state: RepairState, transition: Transition, gain: float) -> None:
        self.state, self.transition, self.gain = state, transition, gain
        self.best, self._ports, self.steps = state.highest_load, state.ports.copy(), list(transition.steps)

    def next_step(self) -> AcyclicTurns:
        self.steps.append(Step(self.state.next_step(), self.transition.tree))
        return self.state.acyclic_turns(self.transition.tree)

    def has_gained(self) -> bool:
        """Whether the present LFTs are enough of a gain to count as the best, which they then do."""
        if gained := self.state.highest_load < self.gain * self.best:
            self.best, self._ports = self.state.highest_load, self.state.ports.copy()
            self.transition.steps[:] = self.steps
        return gained

    def back_to_best(self) -> None:
        self.state.restore(self._ports)
        self.steps = list(self.transition.steps)


def open_bottleneck(state: RepairState, transition: Transition, full: int, most: int, overloaded: float) -> None:
    """Lower a high load by changing up to `full` entries, and up to `most` only if more steps do not do it within that.

    A change that is safe in one step gets more only if `most` leaves the load `overloaded` times the usual one.
    """
    attempts, turns = _Attempts(state, transition, _CLEAR_GAIN), transition.turns

    def open_within(budget: int) -> None:
        attempts.has_gained()
        for _ in range(_OPENINGS if state.problem.lanes == 1 else 0):
            if attempts.best <= state.limit(TOO_HIGH if attempts.steps else overloaded):
                break
            cut_for_bottleneck(state, attempts.next_step(), transition.tree)
            state.relieve(attempts.next_step(), budget)
            attempts.has_gained()
        attempts.back_to_best()

    state.relieve(turns, full)
    if state.highest_load > state.limit(TOO_HIGH) and full < most and (attempts.steps or overloaded <= TOO_HIGH):
        open_within(full)
        turns = attempts.next_step()
    if state.highest_load > state.limit(TOO_HIGH):
        state.relieve(turns, most)
    open_within(most)


def spread_load(state: RepairState, transition: Transition, fresh: Yardstick, most_steps: int) -> None:
    """Bring the highest load near that of fresh LFTs, which becomes the usual one, by the mildest means that will do.

    Subtree moves come first. They stick where a better tree differs at many switches, or needs turns that do not fit.
    Then the fresh routes are taken over as far as is safe, and last bottlenecks are opened.
    """
    if state.highest_load <= NEAR_FRESH * fresh.lower_bound:
        state.usual_load = min(max(state.highest_load, 1.0), fresh.lower_bound)
        return
    state.usual_load = goal = fresh.highest_load
    attempts = _Attempts(state, transition, _SPREADING_GAIN)

    def goes_on(steps: int) -> bool:
        return attempts.best > NEAR_FRESH * goal and len(attempts.steps) + steps < most_steps

    def move_subtrees(turns: AcyclicTurns) -> None:
        """Each step frees the turns that the one before has left, so go on while that helps."""
        while goes_on(0):
            before = state.highest_load
            state.spread(turns, state.lid_count * state.graph.switches, _SPREAD_DOWN_TO * goal, _SPREADING_ROUNDS)
            attempts.has_gained()
            if not goes_on(1) or state.highest_load > _SPREADING_GAIN * before:
                return
            turns = attempts.next_step()

    move_subtrees(transition.turns)
    attempts.back_to_best()
    if goes_on(2):
        in_the_way, left = turns_in_the_way(state, fresh.ports, transition.tree), np.full(2, np.inf)
        while goes_on(2):
            state.adopt(turns := attempts.next_step(), fresh.ports)
            state.avoid_turns(turns, in_the_way)
            attempts.has_gained()
            differences = state.users[0] * in_the_way, state.ports != fresh.ports[state.lids]
            if ((now := np.array([*map(np.count_nonzero, differences)])) >= _CLEAR_GAIN * left).all():
                break
            left = now
        move_subtrees(attempts.next_step())
        attempts.back_to_best()
    while state.problem.lanes == 1 and goes_on(2):
        cut_for_bottleneck(state, attempts.next_step(), transition.tree)
        move_subtrees(attempts.next_step())
    attempts.back_to_best()
