"""A way from the LFTs that the switches hold to any other safe ones, in steps that cannot deadlock.

Each step takes every new entry whose turns close no cycle with those in force. The turns that it stops using are free
for the next. Where that stalls, one step withdraws the old entries that are in the way, and the last loads the rest.
That always works: the first only removes turns, and the second has only those of the new tables and the old entries
that fit them. A packet that meets a withdrawn entry is dropped and sent again, which a deadlock never is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from routegen.analysis.running_proof import RunningProof, Step
from routegen.cdg.graph import turns_within
from routegen.rerouting.acyclic_turns import AcyclicTurns, make_acyclic_turns
from routegen.rerouting.adoption import adopted
from routegen.runtime.arrays import Bools, Bytes, Ints
from routegen.runtime.errors import RoutingError
from routegen.runtime.limits import NO_ROUTE

MOST_STEPS = 24  # that lose no route


class Transition(NamedTuple):
    steps: list[Step]
    withdrawal: int | None = None  # the index of the step that withdraws working entries, if one must
    withdrawn_entries: int = 0


def plan_transition(
    present: RunningProof, target: Step, waypoints: Sequence[Bytes] = (), most_steps: int = MOST_STEPS
) -> Transition:
    """The steps to `target`, which is the change as a whole. They are not proved yet: `RunningProof.take` does that.

    `waypoints` are rows like the target's. They are tried if the direct way would withdraw a route.
    """
    direct = _Planner(present, target, most_steps)
    if direct.take_at_once() or direct.approach(target.rows):
        return Transition(direct.steps)
    if waypoints:
        indirect = _Planner(present, target, most_steps)
        for rows in waypoints:
            indirect.approach(rows)
        if indirect.approach(target.rows):
            return Transition(indirect.steps)
    return direct.withdraw_and_finish()


class _Planner:
    def __init__(self, present: RunningProof, target: Step, most_steps: int) -> None:
        self.present, self.target, self.most_steps, self.graph = present, target, most_steps, present.routing.graph
        fabric = present.routing.fabric
        self.root = fabric.endpoints.switch[fabric.lid_owner[target.lids]]
        self.rows, self.tree, self.users = present.routing.ports[target.lids], present.multicast, present.users.copy()
        self.steps: list[Step] = []

    def take_at_once(self) -> bool:
        """Make the whole change one step if that is safe, which is much quicker to see than entry by entry."""
        lids, wanted, goal = self.target
        fits = self._turns(self.users + self.present.count_turns(lids, self.rows, wanted), self.tree | goal)
        if fits and not (np.array_equal(self.rows, wanted) and np.array_equal(self.tree, goal)):
            self.steps.append(self.target)
        return bool(fits)

    def approach(self, wanted: Bytes) -> bool:
        """Add steps that lose no route, and say whether they have reached these rows and the target's tree."""
        goal = self.target.multicast
        while not (np.array_equal(self.rows, wanted) and np.array_equal(self.tree, goal)):
            tree, turns = goal, self._turns(self.users, self.tree | goal)
            if not turns:
                tree, turns = self.tree, self._turns(self.users, self.tree)
            if not turns or len(self.steps) == self.most_steps:
                return False
            rows = self._adopted(turns, self.rows, wanted)
            # Two trees together have a loop, so the old one is cut first, but as late as can be.
            if tree is not goal and (np.array_equal(rows, self.rows) or self._turns(self.users, goal)):
                tree = tree & goal
            if not self._add_step(rows, tree):
                return False
        return True

    def withdraw_and_finish(self) -> Transition:
        lids, wanted, goal = self.target
        users = self.users + self.present.count_turns(lids, wanted) - self.present.count_turns(lids, self.rows)
        if not (turns := self._turns(users, goal)):
            raise RoutingError("the new tables have a credit loop, so they were not loaded")
        may_stay = self._adopted(turns, wanted, self.rows) == self.rows
        withdrawn = int(np.count_nonzero(~may_stay & (self.rows != NO_ROUTE)))
        has_withdrawn = self._add_step(np.where(may_stay, self.rows, np.uint8(NO_ROUTE)), self.tree & goal)
        withdrawal = len(self.steps) - 1 if has_withdrawn else None
        self._add_step(wanted, goal)
        return Transition(self.steps, withdrawal, withdrawn)

    def _turns(self, users: Ints, tree: Bools) -> AcyclicTurns | None:
        used = users > 0
        used[0, turns_within(self.graph, tree)] = True
        return make_acyclic_turns(self.graph, used)

    def _adopted(self, turns: AcyclicTurns, rows: Bytes, wanted: Bytes) -> Bytes:
        kind = self.present.kind[self.target.lids]
        return adopted(self.graph, turns, rows, wanted, self.root, kind, self.present.source_lanes)

    def _add_step(self, rows: Bytes, tree: Bools) -> bool:
        changed = np.flatnonzero((rows != self.rows).any(axis=1))
        if not len(changed) and np.array_equal(tree, self.tree):
            return False
        step = Step(self.target.lids[changed], rows[changed], tree)
        self.users += self.present.count_turns(step.lids, step.rows)
        self.users -= self.present.count_turns(step.lids, self.rows[changed])
        self.rows, self.tree = rows, tree
        self.steps.append(step)
        return True
