"""Spreading the rounds of collectives over the cables, by simulated annealing (Kirkpatrick et al., Science 220, 1983).

A round lasts as long as its most loaded channel. That maximum is smoothed to the logarithm of the sum of
`base ** load` over the round's channels. Jobs are out of step, so the flows of other jobs on a channel are a random
number, and all that matters of them is the mean of `base ** load`, which is a product with a factor for each job. So
only the job in hand needs a count for each channel and round, and all others are two numbers for each channel.
"""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.progress import steps
from routegen.rerouting.acyclic_turns import AcyclicTurns
from routegen.rerouting.for_jobs.flows import Flows
from routegen.rerouting.for_jobs.paths import (
    Network,
    Paths,
    Terms,
    add_work,
    reroute,
    shortest_choices,
    taken,
    uniform,
    work_done,
)
from routegen.runtime.arrays import Array, Bools, Floats, Ints, ints
from routegen.runtime.compiled import helper, kernel, method, unsigned, wide
from routegen.runtime.threads import stop_if_abandoned

_MOST_COUNTED = 63  # flows of one round on one channel. More cost as much each as the last
_FACTOR, _EXPOSURE = 0, 1
# The base is high, as only a round's worst channel counts. It is lower where its powers would exceed this range.
_BASE, _LOG_RANGE = 16.0, 20.0
# The exponents of a round's sum and of its collective's time in the slope of the rate. They would be 1 and 2 for the
# smoothed maximum, which overstates how hopeless a crowded round is.
_SUM_DAMPING, _TIME_DAMPING = 0.75, 1.5
# In units of the weight of the rounds that move.
_HOT, _COLD, _DETOUR = 1.0, 0.01, 3.0
_FEWEST_HOT_SWEEPS, _MOST_SWEEPS = 6, 80  # with fewer, heat would undo more than cooling gains
_FEWEST_STRAYS = 0.002  # the share of searches that may find longer paths. It follows their success
_WORK_AT_ONCE = 3e7
_OVERLOAD = 1e5  # the cost of a channel with no headroom, in units of the weight of the rounds that move


class Crowding(NamedTuple):
    """How the rounds of all jobs meet on the channels."""

    others: Floats  # [channel, phase, 2]: the mean of `base ** load`, and how much the rounds there mind its growth
    own: Floats  # like `others`: scratch space for one job's part of it
    in_round: Array  # [channel, round]: the flows of the job in hand
    weight: Floats  # by round of any job: what a unit of its sum costs
    sums: Floats  # by round: how far `base ** load` is above that at line rate, added up over its channels
    kind: Ints  # by channel, the index of its bandwidth
    level: Floats  # [kind, count, 2]: `base ** load`, and the same for a load that is counted from line rate up
    log_base: float
    headroom: (
        Floats  # by channel: the all-to-all load that it can take, less what the jobs' entries and fixed rows bring
    )
    hosts: Ints  # by switch
    detours: Floats  # the share of searches that may find longer paths, how many did so, and how many took one
    touched: Ints  # the channels that have something in `own`
    is_touched: Bools
    moving: Ints  # the rounds of the flows that are to move
    tried: Ints  # by switch, the last destination for which a move from there was tried


def _make_crowding(graph: Graph, flows: Flows, width: Floats, base: float, headroom: Floats, hosts: Ints) -> Crowding:
    """With no flows counted. `width` is by channel, in units of a host's bandwidth."""
    widths, kind = np.unique(width, return_inverse=True)
    load = np.minimum(np.arange(_MOST_COUNTED + 2) / widths[:, None], 2 * _MOST_COUNTED)
    level = np.stack([base**load, (load > 0) * base ** (np.maximum(load, 1) - 1)], axis=2)
    others, own = np.zeros((2, graph.channels, int(flows.phase.max()) + 1, 2))
    others[:, :, _FACTOR] = 1
    most_rounds = int(np.diff(flows.first_round).max())
    return Crowding(
        others=others,
        own=own,
        in_round=np.zeros((graph.channels, most_rounds), np.uint16),
        weight=np.zeros(len(flows.share)),
        sums=np.ones(len(flows.share)),
        kind=ints(kind),
        level=level,
        log_base=float(np.log(base)),
        headroom=headroom.copy(),
        hosts=hosts,
        detours=np.zeros(3),
        touched=np.zeros(graph.channels + 1, np.int32),
        is_touched=np.zeros(graph.channels, np.bool_),
        moving=np.zeros(most_rounds, np.int32),
        tried=np.zeros(graph.switches, np.int32),
    )


class _Prices(NamedTuple):
    """The `Prices` of some flows of the job in hand. The last three arrays are by its own rounds."""

    crowding: Crowding
    moving: Ints
    weight: Floats
    share: Floats
    phase: Ints
    senders: float  # the hosts whose all-to-all traffic moves with them
    overload: float  # the cost of one more of those where there is no headroom

    @method
    def price(self, channel: int, is_shared: bool, limit: float) -> float:
        """What they add to the sums of their own rounds, and to those of other jobs' rounds."""
        at = unsigned(channel)
        total = self.overload * max(self.senders - self.crowding.headroom[at], 0.0)
        others, count, level = self.crowding.others[at], self.crowding.in_round[at], self.crowding.level
        kind = unsigned(self.crowding.kind[at])
        for index in range(len(self.moving)):
            each = unsigned(self.moving[index])
            flows, phase = unsigned(min(count[each], _MOST_COUNTED)), unsigned(self.phase[each])
            growth = self.share[each] * (level[kind, flows + 1, 0] - level[kind, flows, 0]) * others[phase, _EXPOSURE]
            own = level[kind, flows + 1, 1] - level[kind, flows, 1]
            total += others[phase, _FACTOR] * (growth + self.weight[each] * own) - self.weight[each] * (flows == 0)
            if total >= limit:
                break
        return max(total, 0.0)


@kernel
def _count_job(graph: Graph, paths: Paths, flows: Flows, count: Array, job: int, sign: int) -> None:
    """Add a job's flows to `count`, or take them off if `sign` is -1."""
    for target in range(flows.first_target[job], flows.first_target[job + 1]):
        for group in range(flows.first_group[target], flows.first_group[target + 1]):
            at = flows.source[group]
            while at != paths.root[flows.row[target]]:
                channel = taken(graph, paths, flows.row[target], at)
                for flow in range(flows.first_flow[group], flows.first_flow[group + 1]):
                    count[unsigned(channel), unsigned(flows.round[unsigned(flow)])] += sign
                at = graph.dst[channel]


@kernel
def _list_channels(graph: Graph, paths: Paths, flows: Flows, crowding: Crowding, job: int) -> int:
    """Fill `crowding.touched` with the channels of a job, and return how many there are."""
    found = 0
    for target in range(flows.first_target[job], flows.first_target[job + 1]):
        for group in range(flows.first_group[target], flows.first_group[target + 1]):
            at = flows.source[group]
            while at != paths.root[flows.row[target]]:
                channel = taken(graph, paths, flows.row[target], at)
                crowding.touched[found] = channel
                found += not crowding.is_touched[channel]
                crowding.is_touched[channel], at = True, graph.dst[channel]
    for channel in crowding.touched[:found]:
        crowding.is_touched[channel] = False
    return found


@kernel
def _fold(flows: Flows, crowding: Crowding, job: int, channels: int, sign: int) -> None:
    """Add the job in `crowding.in_round` to `crowding.others`, or take it out and note its rounds' sums (`sign` -1)."""
    first, end = flows.first_round[job], flows.first_round[job + 1]
    share, phase, weight, sums = (
        flows.share[first:end],
        flows.phase[first:end],
        crowding.weight[first:end],
        crowding.sums[first:end],
    )
    sums[:] = 0.0
    for channel in crowding.touched[:channels]:
        own, others, count = crowding.own[channel], crowding.others[channel], crowding.in_round[channel]
        level = crowding.level[crowding.kind[channel]]
        for each in range(end - first):
            flows_there = unsigned(min(count[each], _MOST_COUNTED))
            own[unsigned(phase[each]), _FACTOR] += share[each] * (level[flows_there, 0] - 1)
            own[unsigned(phase[each]), _EXPOSURE] += weight[each] * level[flows_there, 1]
        for each in range(len(own)):
            factor = 1 + own[each, _FACTOR]
            others[each, _FACTOR] *= factor if sign > 0 else 1 / factor
            others[each, _EXPOSURE] = max(others[each, _EXPOSURE] + sign * own[each, _EXPOSURE] / factor, 0.0)
            own[each, _FACTOR] = own[each, _EXPOSURE] = 0.0
        for each in range(end - first if sign < 0 else 0):
            flows_there = unsigned(min(count[each], _MOST_COUNTED))
            sums[each] += others[unsigned(phase[each]), _FACTOR] * level[flows_there, 1] - (flows_there > 0)


@helper
def _weigh_rounds(flows: Flows, crowding: Crowding, job: int) -> None:
    """From the sums that `_fold` left, the slope of the job's rate in each. A round that is slow anyway weighs less."""
    first = flows.first_round[job]
    while first < flows.first_round[job + 1]:
        end, mean_time = first, 0.0
        while end < flows.first_round[job + 1] and flows.phase[end] == flows.phase[first]:
            mean_time += flows.share[end] * (1 + np.log1p(max(crowding.sums[end], 0.0)) / crowding.log_base)
            end += 1
        for each in range(first, end):
            slope = flows.share[each] / ((1 + max(crowding.sums[each], 0.0)) ** _SUM_DAMPING * mean_time**_TIME_DAMPING)
            crowding.weight[each] = flows.worth[each] * slope
        first = end


@helper
def _shift(
    graph: Graph, paths: Paths, crowding: Crowding, moving: Ints, row: int, at: int, sources: int, senders: int
) -> None:
    """Add flows from so many `sources` to the path from a switch, or take them off it if that is negative."""
    while at != paths.root[row]:
        channel = taken(graph, paths, row, at)
        paths.carried[at] += sources
        crowding.headroom[channel] -= senders
        for each in moving:
            crowding.in_round[unsigned(channel), unsigned(each)] += 1 if sources > 0 else -1
        at = wide(graph.dst[channel])


@helper
def _gather(
    graph: Graph, paths: Paths, flows: Flows, crowding: Crowding, target: int, group: int, switch: int
) -> tuple[int, int]:
    """Fill `crowding.moving` with the rounds of the flows to `target` that pass a switch on a group's path.

    Returns how many there are, and how many hosts their source switches have.
    """
    found, senders, is_alone = 0, 0, paths.carried[switch] == 1
    first, end = (wide(group), group + 1) if is_alone else (flows.first_group[target], flows.first_group[target + 1])
    for other in range(first, end):
        at = wide(flows.source[other])
        while at != switch and at != paths.root[flows.row[target]]:
            channel = taken(graph, paths, flows.row[target], at)
            at = wide(graph.dst[channel])
        for flow in range(flows.first_flow[other], flows.first_flow[other + 1] if at == switch else 0):
            crowding.moving[found] = flows.round[flow]
            found += 1
        senders += crowding.hosts[flows.source[other]] * (at == switch)
    return found, senders


@kernel
def _improve_target(
    graph: Graph,
    paths: Paths,
    turns: AcyclicTurns,
    flows: Flows,
    crowding: Crowding,
    noise: float,
    job: int,
    target: int,
) -> None:
    """Try a new path from each switch where flows to one LID start or merge."""
    row, first = wide(flows.row[target]), flows.first_round[job]
    groups, none = range(flows.first_group[target], flows.first_group[target + 1]), crowding.moving[:0]
    for group in groups:
        _shift(graph, paths, crowding, none, row, wide(flows.source[group]), 1, 0)
    for group in groups:
        at, behind, is_due = wide(flows.source[group]), 0, False
        while at != paths.root[row] and crowding.tried[at] != target + 1:
            sources, crowding.tried[at] = wide(paths.carried[at]), target + 1
            is_due |= sources > behind
            may_stray = is_due and uniform(paths) < crowding.detours[0]
            if may_stray or (is_due and shortest_choices(graph, paths, row, at) > 1):
                count, senders = _gather(graph, paths, flows, crowding, target, group, at)
                moving, weight, heaviest, total = crowding.moving[:count], crowding.weight[first:], 0.0, 0.0
                for each in moving:
                    heaviest, total = max(heaviest, weight[each]), total + weight[each]
                overload = _OVERLOAD * total / senders
                prices = _Prices(crowding, moving, weight, flows.share[first:], flows.phase[first:], senders, overload)
                scaled = Terms(0.0, _DETOUR * total, noise * heaviest, may_stray)
                before = add_work(paths, 0)
                _shift(graph, paths, crowding, moving, row, at, -sources, -senders)
                is_moved = reroute(graph, paths, turns, prices, scaled, row, at)
                _shift(graph, paths, crowding, moving, row, at, sources, senders)
                add_work(paths, (add_work(paths, 0) - before) * count // 8 + 2 * count + 10)
                crowding.detours[1] += may_stray
                crowding.detours[2] += may_stray and is_moved and paths.further[paths.root[row]] > 0
                is_due = False
            at, behind = wide(graph.dst[taken(graph, paths, row, at)]), sources
    for group in groups:
        _shift(graph, paths, crowding, none, row, wide(flows.source[group]), -1, 0)


@kernel
def _count_jobs(graph: Graph, paths: Paths, flows: Flows, crowding: Crowding) -> None:
    """Add all jobs to a new `crowding`, whose weights are still 0, and take their part of the headroom."""
    for job in range(len(flows.first_round) - 1):
        _count_job(graph, paths, flows, crowding.in_round, job, wide(1))
        _fold(flows, crowding, job, _list_channels(graph, paths, flows, crowding, job), wide(1))
        _count_job(graph, paths, flows, crowding.in_round, job, wide(-1))
    for target in range(len(flows.row)):
        for group in range(flows.first_group[target], flows.first_group[target + 1] if flows.may_move[target] else 0):
            at = wide(flows.source[group])
            _shift(
                graph, paths, crowding, crowding.moving[:0], wide(flows.row[target]), at, 0, wide(crowding.hosts[at])
            )


@kernel
def _sweep(
    graph: Graph,
    paths: Paths,
    turns: AcyclicTurns,
    flows: Flows,
    crowding: Crowding,
    noise: float,
    jobs: Ints,
    may_move: bool,
) -> None:
    """Weigh the rounds of each of `jobs` anew and, if flows `may_move`, go once over its LIDs."""
    for each in jobs:
        job = wide(each)
        first, targets = flows.first_target[job], flows.first_target[job + 1] - flows.first_target[job]
        _count_job(graph, paths, flows, crowding.in_round, job, wide(1))
        _fold(flows, crowding, job, _list_channels(graph, paths, flows, crowding, job), wide(-1))
        _weigh_rounds(flows, crowding, job)
        crowding.tried[:], start = 0, int(uniform(paths) * targets)
        for step in range(targets if may_move else 0):
            target = first + (start + step) % targets
            if flows.may_move[target]:
                _improve_target(graph, paths, turns, flows, crowding, noise, job, target)
        _fold(flows, crowding, job, _list_channels(graph, paths, flows, crowding, job), wide(1))
        _count_job(graph, paths, flows, crowding.in_round, job, wide(-1))


def anneal(
    network: Network,
    flows: Flows,
    headroom: Floats,
    hosts: Ints,
    budget: float,
    rng: np.random.Generator,
    most_strays: float,
) -> None:
    """Move the flows that may move, with about `budget` work. `headroom` and `hosts` are as in `Crowding`.

    `most_strays` is the highest share of the searches that may find longer paths.
    """
    graph, paths, turns, width = network
    # Each job's part of `Crowding.others` must stay what it was when it was added, so a LID that jobs share is left.
    flows = flows._replace(may_move=flows.may_move & (np.bincount(flows.row)[flows.row] == 1))
    if not flows.may_move.any():
        return

    def counted(base: float) -> Crowding:
        crowding = _make_crowding(graph, flows, width, base, headroom, hosts)
        _count_jobs(graph, paths, flows, crowding)
        return crowding

    def sweep(jobs: Array, noise: float, *, may_move: bool = True) -> None:
        """In parts, so that Ctrl-C is answered."""
        for some in np.array_split(rng.permutation(jobs), min(len(jobs), 1 + int(budget / _WORK_AT_ONCE))):
            stop_if_abandoned()
            _sweep(graph, paths, turns, flows, crowding, noise, ints(some), may_move)

    highest = np.log(counted(1.01).others[:, :, _FACTOR].max()) / np.log(1.01)  # about the highest mean load
    crowding = counted(min(_BASE, np.exp(_LOG_RANGE / max(highest, 1))))
    sweep(np.unique(flows.job_of_target), 0.0, may_move=False)
    jobs, start = np.unique(flows.job_of_target[flows.may_move]), work_done(paths)
    sweep(jobs, 0.0)
    affordable = budget / (work_done(paths) - start + 1)
    hot, end = _HOT if affordable >= _FEWEST_HOT_SWEEPS else _COLD, budget * (1 - 2 / affordable)
    for step in steps("Routing for jobs", range(_MOST_SWEEPS)):
        if work_done(paths) - start < end * (step + 1) / _MOST_SWEEPS:
            _, tried, took = crowding.detours
            share = min(max(2 * (took + 1) / (tried + 100), _FEWEST_STRAYS), most_strays)
            crowding.detours[:] = share, tried / 2, took / 2
            sweep(jobs, hot * (_COLD / hot) ** (step / _MOST_SWEEPS))
    if affordable >= 2:
        crowding.detours[0] = 0
        sweep(jobs, 0.0)
