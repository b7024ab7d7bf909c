"""Running several trials of the search, and making LFTs of the best."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import starmap

import numpy as np

from routegen.algorithms.problem import Plan, Problem
from routegen.engines.ranked.search import FORBIDDEN, Search
from routegen.engines.ranked.starts import Starter, Starts
from routegen.engines.ranked.trial import Effort, on_mesh, on_tree
from routegen.routing.bisection import bisection_bandwidth
from routegen.runtime.arrays import Bytes, ints
from routegen.runtime.threads import spread

FAST = Effort(negotiating=6, tree_negotiating=0, balancing=0, legalising=0)
NORMAL = Effort(negotiating=30, tree_negotiating=3, balancing=4, legalising=10)
LONG = Effort(negotiating=100, tree_negotiating=10, balancing=12, legalising=20)

# In choosing a trial, a highest load that is a fifth lower is worth 1% of effective bisection bandwidth.
_PEAK_EXPONENT = 0.05
_TRIALS = ((8, 20_000), (4, 80_000), (2, 400_000), (1, np.inf))  # trials, and the most hosts times switches


class _Result:
    """A finished search, with the two figures that it is judged by: highest load and effective bisection bandwidth."""

    def __init__(self, search: Search) -> None:
        self.search, self.peak = search, max(round(search.highest_load), 1)

    @cached_property
    def bandwidth(self) -> float:
        problem = self.search.problem
        if problem.traffic:
            return 1.0  # random pairs say nothing about the user's traffic
        rows = ints(np.arange(len(problem.fabric.hosts)))
        return bisection_bandwidth(problem.fabric, problem.graph, self.search.trees.ports, rows)

    def beats(self, other: "_Result") -> bool:
        return self.peak <= other.peak and self.bandwidth >= other.bandwidth


def _best(results: Sequence[_Result]) -> _Result:
    return (
        results[0] if len(results) == 1 else min(results, key=lambda each: each.peak**_PEAK_EXPONENT / each.bandwidth)
    )


def _varied(effort: Effort, trial: int) -> Effort:
    """Vary the weight of the highest load by trial. On small fabrics, which alone have many, a high one often wins."""
    return effort._replace(peak_weight=(1.0, 1.0, 4.0, 1.0, 16.0, 4.0, 64.0, 16.0)[trial % 8])


class _Trials:
    """Runs independent searches on one fabric. A fabric that is smaller can afford more of them."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.rng = problem, np.random.default_rng(problem.seed)
        self.endpoints = problem.fabric.hosts if len(problem.fabric.hosts) else problem.destinations
        self.starts = Starts(problem, problem.trees(self.endpoints).by_switch())
        self.affordable = next(
            trials for trials, visits in _TRIALS if len(self.endpoints) * problem.graph.switches < visits
        )

    @cached_property
    def starters(self) -> list[Starter]:
        return self.starts.by_promise(self.rng)

    def one_lane(self, effort: Effort, count: int) -> list[_Result]:
        tree_like = self.starts.tree_like
        starters = [self.starts.from_leaf] if tree_like else self.starters[: max(count // 2, 1)]

        def trial(number: int, rng: np.random.Generator) -> Search | None:
            start, trees = starters[number % len(starters)](rng), self.problem.trees(self.endpoints)
            return (on_tree if tree_like else on_mesh)(self.problem, start, trees, _varied(effort, number), rng)

        return self._run(trial, count)

    def several_lanes(self, effort: Effort, count: int) -> list[_Result]:
        problem = self.problem
        starts, grid = Starts(problem, problem.trees(problem.destinations).by_switch()), self.starts.grid

        def trial(number: int, rng: np.random.Generator) -> Search | None:
            start = starts.on_lanes(grid if number < 2 else None, rng)
            return on_mesh(problem, start, problem.trees(problem.destinations), _varied(effort, number), rng)

        return self._run(trial, count)

    def _run(self, trial: Callable[[int, np.random.Generator], Search | None], count: int) -> list[_Result]:
        """Small fabrics give each trial a core. A large one's trial uses them all, and reports its progress."""
        jobs = list(enumerate(self.rng.spawn(count)))
        searches = spread(lambda job: trial(*job), jobs) if self.affordable > 1 else starmap(trial, jobs)
        return [_Result(search) for search in searches if search]


def route(problem: Problem) -> Plan:
    """Route on one VL, and then try what more effort or more VLs allow. Those results count if no figure is worse."""
    trials = _Trials(problem)
    effort, count = (FAST, 1) if problem.effort == "fast" else (NORMAL, trials.affordable)
    chosen = _best(trials.one_lane(effort, count))
    stages = [(trials.one_lane, LONG, 3 * count)] if problem.effort == "best" else []
    if problem.lanes > 1 and not trials.starts.tree_like:
        stages.append((trials.several_lanes, effort, count))
        stages += [(trials.several_lanes, LONG, 3 * count)] * (problem.effort == "best")
    for stage, effort, count in stages:
        chosen = _best([chosen, *(result for result in stage(effort, count) if result.beats(chosen))])
    return _plan(problem, chosen.search)


def _plan(problem: Problem, search: Search) -> Plan:
    """Add legal trees for the switches that have no hosts, and for each host's further LIDs if the LMC is above 0."""
    hosts = len(problem.fabric.hosts)
    rest = problem.trees(problem.destinations[len(search.trees.root) :])
    search.route_legally(rest)
    by_offset = [np.vstack([search.trees.ports, rest.ports])]
    for _ in range(1, 1 << problem.fabric.lmc if hosts else 0):
        by_offset.append(_trees_of_next_lid(search, by_offset))
    ports = np.vstack([by_offset[0], *(each[:hosts] for each in by_offset[1:])])
    if len(search.ranks) > 1:
        return Plan(problem.table(ports), search.multicast, problem.levels(search.pair_lane))
    return Plan(problem.table(ports), search.multicast)


def _trees_of_next_lid(search: Search, by_offset: list[Bytes]) -> Bytes:
    """Trees for each host's next LID, balanced among themselves, as most jobs use one LID per port.

    Each host takes over the last tree of its neighbour on the switch, which keeps every load and turn. Moves then
    steer it away from the channels that the host's other LIDs use.
    """
    hosts, trees = len(search.problem.fabric.hosts), search.trees
    ports = trees.ports.copy()
    ports[:hosts] = ports[search.problem.neighbours(1)]
    search.siblings = np.array([each[: len(ports)] for each in by_offset[-3:]])
    search.adopt(trees._replace(ports=ports))
    for squarings in (3, 4, 5):
        search.improve(FORBIDDEN, squarings, 0.5)
    return ports
