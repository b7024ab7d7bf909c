"""The flows of jobs that cross between switches, sorted by job, destination and source switch for the kernels."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from routegen.routing.collectives import Round
from routegen.runtime.arrays import Array, Bools, Floats, Ints, ints


class Phase(NamedTuple):
    """A collective of one job. Those with the same `number` in different jobs are taken to run at the same time."""

    number: int
    worth: float  # of running at line rate
    rounds: Iterable[Round]


class Flows(NamedTuple):
    """A job has rounds and targets, a target has a group for each source switch, and a group has flows.

    Each `first_...` array has one more item than its owners: owner `n` has those from `first[n]` up to `first[n + 1]`.
    """

    first_round: Ints
    share: Floats  # by round, of its collective's data
    worth: Floats  # by round, that of its collective
    phase: Ints  # by round
    first_target: Ints
    row: Ints  # by target, the row of its LID
    may_move: Bools  # by target
    first_group: Ints
    source: Ints  # by group
    first_flow: Ints
    round: Array  # by flow, counted within its job

    @property
    def job_of_target(self) -> Ints:
        return ints(np.repeat(np.arange(len(self.first_target) - 1), np.diff(self.first_target)))


def collect(jobs: Iterable[Sequence[Phase]], switch: Ints, row: Ints, is_fixed: Bools) -> Flows:
    """`switch` and `row` are by endpoint, and `is_fixed` says by row that it must not change."""
    rounds, targets, groups, sources, flows, numbers = [], [], [], [], [], []
    described: list[tuple[float, float, int]] = []
    switches = int(switch.max()) + 1
    for phases in jobs:
        first, keys, sizes = len(described), [np.zeros(0, np.int64)], [0]
        for phase in phases:
            for share, senders, receivers in phase.rounds:
                described.append((share, phase.worth, phase.number))
                crosses = switch[senders] != switch[receivers]
                keys.append(row[receivers[crosses]].astype(np.int64) * switches + switch[senders[crosses]])
                sizes.append(len(keys[-1]))
        key = np.concatenate(keys)
        order = np.argsort(key, kind="stable")
        pairs, flows_of_pair = np.unique(key[order], return_counts=True)
        rows, groups_of_row = np.unique(pairs // switches, return_counts=True)
        numbers.append(np.repeat(np.arange(-1, len(sizes) - 1, dtype=np.int16), sizes)[order])
        rounds.append(len(described) - first)
        targets.append(rows)
        groups.append(groups_of_row)
        sources.append(pairs % switches)
        flows.append(flows_of_pair)
    share_of, worth_of, phase_of = np.array(described, np.float64).reshape(-1, 3).T.copy()
    all_rows = ints(np.concatenate(targets))
    return Flows(
        first_round=_starts(rounds),
        share=share_of,
        worth=worth_of,
        phase=ints(phase_of),
        first_target=_starts(list(map(len, targets))),
        row=all_rows,
        may_move=~is_fixed[all_rows],
        first_group=_starts(np.concatenate(groups)),
        source=ints(np.concatenate(sources)),
        first_flow=_starts(np.concatenate(flows)),
        round=np.concatenate(numbers),
    )


def _starts(counts: Array | Sequence[int]) -> Ints:
    return ints(np.r_[0, np.cumsum(counts)])
