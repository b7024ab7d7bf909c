"""Giving the flows of rings cables of their own, by ejection chains (Glover, Discrete Applied Mathematics 65, 1996).

A flow that finds no free path takes the one with the fewest flows in its way. Those must then move, and not back. On a
tree of two levels such a chain is the alternating path by which König's theorem colours the edges of a bipartite graph,
with a spine for each colour. On higher trees a conflict costs more the nearer it is to the hosts, so the levels are
settled from the bottom up, as in the routing of a Clos network. Channels that stay in demand grow dearer, as in
negotiated congestion (McMurchie and Ebeling, FPGA 1995), which leads flows round damage and onto longer paths.

A ring is as slow as its slowest flow. So where the cables are too few, whole jobs give way: each has a slowdown that it
tolerates, and that is raised for the jobs that are most in the way and lose least by it.
"""

from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.rerouting.acyclic_turns import AcyclicTurns
from routegen.rerouting.for_jobs.flows import Flows
from routegen.rerouting.for_jobs.paths import Network, Paths, Terms, add_work, reroute, taken, uniform, work_done
from routegen.runtime.arrays import Bools, Floats, Ints, commonest, ints
from routegen.runtime.compiled import helper, kernel, method, unsigned, wide
from routegen.runtime.threads import stop_if_abandoned

_ROUNDING = 1e-6
_LEVEL_FACTOR = 4.0  # what a conflict costs, over one that is a level further from the hosts
_RETURN_FACTOR = 1.5  # what the channel that a flow was ejected from costs it, over others with a conflict
_FIXED_FACTOR = 1000.0  # what it costs to slow a job whose routes are fixed, over one that can give way
_HISTORY_STEP = 0.02
_PATIENCE = 0.03  # the share of the budget after which an attempt with no progress fails
# Costs in units of the cheapest conflict.
_CHANGE, _DETOUR, _NOISE, _CROWDING = 0.02, 0.2, 0.02, 0.02


class Contest(NamedTuple):
    """The rings on the channels. Flows to one LID count as one, as together they cannot exceed its port's rate."""

    load: Ints  # by channel
    width: Floats  # by channel, in units of a host's bandwidth
    tolerated: Floats  # by channel: the least slowdown that any job on it tolerates
    protected: Floats  # by channel: the same, of the jobs whose routes are fixed
    conflict: Floats  # by channel, the cost of one flow too many, which grows with its history
    newest: Ints  # by channel, the target that came last
    job: Ints  # by target
    slowdown: Floats  # by job, what it tolerates
    worst: Floats  # by job, what it has
    blame: Floats  # by job, how often its flows were in a conflict since the fewest were seen


class _Prices(NamedTuple):
    """The `Prices` of one flow."""

    contest: Contest
    slowdown: float
    ejected_from: int

    @method
    def price(self, channel: int, is_shared: bool, limit: float) -> float:
        contest, at = self.contest, unsigned(channel)
        if is_shared:
            return 0.0
        load, width = contest.load[at] + 1, contest.width[at]
        excess = np.ceil(load - min(self.slowdown, contest.tolerated[at]) * width - _ROUNDING)
        if excess <= 0:
            return float(_CROWDING * (load - 1) / width)
        factor = _FIXED_FACTOR if load > contest.protected[at] * width + _ROUNDING else 1.0
        return float(contest.conflict[at] * excess * factor * (_RETURN_FACTOR if channel == self.ejected_from else 1.0))


@helper
def _lay(graph: Graph, paths: Paths, flows: Flows, contest: Contest, target: int, group: int, sign: int) -> None:
    """Add a group's path to the load, or take it off, as far as it is not that of a group with `paths.carried` set."""
    at, slowdown = wide(flows.source[group]), contest.slowdown[contest.job[target]]
    while not paths.carried[at] and at != paths.root[flows.row[target]]:
        channel = taken(graph, paths, flows.row[target], at)
        paths.carried[at] = 1
        contest.load[channel] += sign
        if sign > 0:
            contest.tolerated[channel], contest.newest[channel] = min(contest.tolerated[channel], slowdown), target
        elif not contest.load[channel]:
            contest.tolerated[channel] = np.inf
        at = wide(graph.dst[channel])


@helper
def _forget(graph: Graph, paths: Paths, flows: Flows, target: int) -> None:
    """Set `paths.carried` back to 0."""
    for group in range(flows.first_group[target], flows.first_group[target + 1]):
        at = wide(flows.source[group])
        while paths.carried[at]:
            paths.carried[at], at = 0, wide(graph.dst[taken(graph, paths, flows.row[target], at)])


@kernel
def _recount(graph: Graph, paths: Paths, flows: Flows, contest: Contest) -> None:
    """Fill `load`, `tolerated` and `worst` from the entries, and `protected` from the fixed jobs' `slowdown`."""
    contest.load[:], contest.tolerated[:], contest.protected[:], contest.worst[:] = 0, np.inf, np.inf, 1.0
    for target in range(len(flows.row)):
        for group in range(flows.first_group[target], flows.first_group[target + 1]):
            _lay(graph, paths, flows, contest, target, group, 1)
        _forget(graph, paths, flows, target)
    for target in range(len(flows.row)):
        job = contest.job[target]
        for group in range(flows.first_group[target], flows.first_group[target + 1]):
            at = flows.source[group]
            while at != paths.root[flows.row[target]]:
                channel = taken(graph, paths, flows.row[target], at)
                contest.worst[job] = max(contest.worst[job], contest.load[channel] / contest.width[channel])
                if not flows.may_move[target]:
                    contest.protected[channel] = min(contest.protected[channel], contest.slowdown[job])
                at = graph.dst[channel]


@helper
def _refresh(graph: Graph, paths: Paths, flows: Flows, contest: Contest) -> None:
    """Fill `tolerated` anew, as a flow that leaves a channel does not raise it."""
    for clearing in (True, False):
        for target in range(len(flows.row)):
            for group in range(flows.first_group[target], flows.first_group[target + 1]):
                at, slowdown = flows.source[group], contest.slowdown[contest.job[target]]
                while at != paths.root[flows.row[target]]:
                    channel = taken(graph, paths, flows.row[target], at)
                    contest.tolerated[channel] = np.inf if clearing else min(contest.tolerated[channel], slowdown)
                    at = graph.dst[channel]


@helper
def _worst_conflict(graph: Graph, paths: Paths, flows: Flows, contest: Contest, target: int) -> int:
    """The dearest channel of a target that has too many flows, or -1. It adds to the blame of the target's job."""
    found, job = -1, contest.job[target]
    for group in range(flows.first_group[target], flows.first_group[target + 1]):
        at = flows.source[group]
        while at != paths.root[flows.row[target]]:
            channel = taken(graph, paths, flows.row[target], at)
            slowdown = contest.load[channel] / contest.width[channel] - _ROUNDING
            if slowdown > contest.tolerated[channel]:
                contest.blame[job] += slowdown > contest.slowdown[job]
                if found < 0 or contest.conflict[channel] > contest.conflict[found]:
                    found = channel
            at = graph.dst[channel]
    return found


@kernel
def _eject(
    graph: Graph, paths: Paths, turns: AcyclicTurns, flows: Flows, contest: Contest, detours: float, patience: int
) -> int:
    """Move flows out of conflicts until none is left, or `patience` work brings no progress. Returns those left.

    `detours` is the share of the searches that may find longer paths.
    """
    fewest, since, is_mixed = len(flows.row) + 1, 0, False
    for slowdown in contest.slowdown:
        is_mixed |= slowdown != contest.slowdown[0]
    while True:
        conflicts = 0
        for target in range(len(flows.row)):
            channel = _worst_conflict(graph, paths, flows, contest, target) if flows.may_move[target] else -1
            conflicts += channel >= 0
            if channel < 0 or uniform(paths) < (0.95 if contest.newest[channel] == target else 0.3):
                continue
            contest.conflict[channel] += _HISTORY_STEP
            groups = range(flows.first_group[target], flows.first_group[target + 1])
            for group in groups:
                _lay(graph, paths, flows, contest, target, group, -1)
            _forget(graph, paths, flows, target)
            prices = _Prices(contest, contest.slowdown[contest.job[target]], channel)
            terms = Terms(_CHANGE, _DETOUR, _NOISE, uniform(paths) < detours)
            for group in groups:
                reroute(graph, paths, turns, prices, terms, wide(flows.row[target]), wide(flows.source[group]))
                _lay(graph, paths, flows, contest, target, group, 1)
            _forget(graph, paths, flows, target)
        if is_mixed:
            _refresh(graph, paths, flows, contest)
        now = add_work(paths, len(flows.source) * (1 + is_mixed) // 2 + 20)
        if conflicts < fewest:
            fewest, since, contest.blame[:] = conflicts, now, 0.0
        if not conflicts or now - since > patience:
            return conflicts


class Rings:
    """One round of each of some jobs, all at the same time. `clear` reroutes them."""

    def __init__(self, network: Network, flows: Flows, height: Ints) -> None:
        """`height` is by switch: its hops from the nearest one with hosts."""
        self._graph, self._paths, self._turns, width = network
        graph, self.flows = network.graph, flows
        level, jobs = np.minimum(np.minimum(height[graph.src], height[graph.dst]), 3), len(flows.first_round) - 1
        self._conflict, self._step = _LEVEL_FACTOR ** (level.max() - level), 1 / commonest(width, 1.0)
        load, newest = np.zeros((2, graph.channels), np.int32)
        (tolerated, protected), (slowdown, worst, blame) = np.zeros((2, graph.channels)), np.ones((3, jobs))
        self._contest = Contest(
            load,
            width,
            tolerated,
            protected,
            self._conflict.copy(),
            newest,
            flows.job_of_target,
            slowdown,
            worst,
            blame,
        )
        self._worth = np.zeros(jobs)
        self._worth[np.diff(flows.first_round) > 0] = flows.worth
        self._may_move: Bools = np.bincount(flows.job_of_target, flows.may_move, jobs) > 0

    def slowdowns(self) -> Floats:
        """By job, the highest load on its channels, in units of their bandwidth, and at least 1."""
        _recount(self._graph, self._paths, self.flows, self._contest)
        return self._contest.worst.copy()

    def clear(self, tolerated: Floats, budget: float) -> None:
        """Lower the slowdown of the jobs that may move, but keep each other job's to what it has `tolerated`.

        `budget` is the work after which jobs give way in haste, and no more are tried at a lower slowdown.
        """
        slowdown, least, ports = self._contest.slowdown, self.least_slowdowns(), self._paths.ports
        before, entries = self.slowdowns(), ports.copy()
        slowdown[:] = np.where(self._may_move, least, tolerated)
        patience = int(_PATIENCE * budget)
        end, haste = work_done(self._paths) + budget / 3, 0.3
        if self._attempt(0.0, patience):
            return
        while not self._attempt(0.2, patience // 4) and self._give_way(haste):
            haste = 0.3 if work_done(self._paths) < end else 1.0
        end = max(end, work_done(self._paths) + budget / 6)
        after = self.slowdowns()
        if self._worth @ (1 / after) < self._worth @ (1 / before) and (before <= after)[~self._may_move].all():
            ports[:] = entries
        hopeful = self._may_move.copy()
        while work_done(self._paths) < end:
            slowdown[self._may_move] = self.slowdowns()[self._may_move]
            lower = np.maximum(np.ceil(slowdown / self._step - 1 - _ROUNDING) * self._step, 1.0)
            gain = self._worth * (1 / lower - 1 / slowdown) * (hopeful & (lower >= least - _ROUNDING))
            if gain[job := int(gain.argmax())] <= 0:
                break
            slowdown[job], entries[:] = lower[job], ports
            if not self._attempt(0.2, patience // 4):
                ports[:], hopeful[job] = entries, False

    def _attempt(self, detours: float, patience: int) -> bool:
        stop_if_abandoned()
        self.slowdowns()
        self._contest.conflict[:] = 0.5 * (self._contest.conflict + self._conflict)
        return not _eject(self._graph, self._paths, self._turns, self.flows, self._contest, detours, patience)

    def _give_way(self, share: float) -> bool:
        """Raise the slowdown of the jobs that have this share of the blame at the least loss, if any have some."""
        slowdown, blame = self._contest.slowdown, self._contest.blame
        higher = (np.floor(slowdown * (1 + share**4 / 2) / self._step + _ROUNDING) + 1) * self._step
        order = np.argsort(-blame / np.maximum(self._worth * (1 / slowdown - 1 / higher), _ROUNDING), kind="stable")
        chosen = order[(np.cumsum(blame[order]) - blame[order] < share * blame.sum()) & (blame[order] > 0)]
        slowdown[chosen] = higher[chosen]
        return len(chosen) > 0

    def least_slowdowns(self) -> Floats:
        """By job, what the cables of a single switch allow it, were it alone."""
        graph, flows, least = self._graph, self.flows, np.ones(len(self._worth))
        room, job = np.bincount(graph.src, self._contest.width), flows.job_of_target
        for jobs, switches in (
            (job, self._paths.root[flows.row]),
            (np.repeat(job, np.diff(flows.first_group)), flows.source),
        ):
            keys, counts = np.unique(jobs.astype(np.int64) * graph.switches + switches, return_counts=True)
            np.maximum.at(least, ints(keys // graph.switches), counts / room[keys % graph.switches])
        return np.where(least > 1, np.ceil(least / self._step - _ROUNDING) * self._step, 1.0)
