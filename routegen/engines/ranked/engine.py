"""Which searches run at each effort, and the LFTs of the best.

There are two kinds of search: from the formula for fat trees, and on one tree per switch. Each has a cheap trial. What
runs next depends on the trials' figures and on a lower bound, and never on the fabric's shape. Each effort first does
all that the one below does, so its highest load is never higher.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import chain, islice, starmap

import numpy as np

from routegen.algorithms.further_lids import add_detours
from routegen.algorithms.problem import Plan, Problem
from routegen.cdg.channel_order import ranks_by
from routegen.engines.ranked.formula import route_by_formula
from routegen.engines.ranked.hierarchy import Hierarchy
from routegen.engines.ranked.relief import relieve
from routegen.engines.ranked.results import Bound, Result, best_of
from routegen.engines.ranked.search import FORBIDDEN, Search
from routegen.engines.ranked.starts import Start, Starter, Starts
from routegen.engines.ranked.trial import Effort, flattened, on_mesh, on_tree
from routegen.engines.ranked.trunk_trees import route_on_trunks
from routegen.progress import steps
from routegen.runtime.arrays import Bytes
from routegen.runtime.threads import spread

FAST = Effort(negotiating=6, tree_negotiating=0, balancing=0, legalising=0)
NORMAL = Effort(negotiating=30, tree_negotiating=3, balancing=4, legalising=10)
LONG = Effort(negotiating=100, tree_negotiating=10, balancing=12, legalising=20)

# Highest loads, as multiples of the lower bound.
_OPTIMAL, _GOOD, _NEAR, _ROUGH, _TOLERABLE = 1.001, 1.01, 1.03, 1.25, 1.45
_MOST_GIVEN_UP = 1.1  # a peak after negotiation, over the one before it
_UNLUCKY = 1.07  # a final peak, over the one that negotiation had reached
_MARGIN = 1.02  # how far above the lowest peak that was found a result with more bandwidth may be
# Work is counted in LFT entries: hosts times switches.
_TRIALS = ((8, 20_000), (4, 80_000), (2, 400_000), (1, np.inf))  # searches, and the most entries
_WORTH_POLISHING = 3e6  # entries: with more, a result near the bound is not searched for bandwidth alone


class Searches:
    """The searches on one fabric. A fabric that is smaller can afford more of them."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.rng = problem, np.random.default_rng(problem.seed)
        self.endpoints = problem.fabric.hosts if len(problem.fabric.hosts) else problem.destinations
        self.entries = len(self.endpoints) * problem.graph.switches
        self.affordable = next(trials for trials, most in _TRIALS if self.entries < most)
        self.hierarchy = Hierarchy(problem)
        self.bound = Bound(problem, problem.trees(self.endpoints), self.hierarchy.pods)
        self.formula: Result | None = None  # the trial of the search from the formula
        self.mesh: Result | None = None  # and that of the search on one tree per switch
        self.is_solved = False  # by the formula alone, whose tables are then kept for their contention-free shifts

    def fast(self) -> Result:
        """The formula, if any switch is above the leaves. Then the other trial, unless that came near the bound."""
        if self.hierarchy.level.any():
            trees, order = self.problem.trees(self.endpoints), self.hierarchy.order
            self._choices, load = route_by_formula(self.hierarchy, trees)
            search = Search(self.problem, trees, ranks_by(order.stage)[None], order.multicast, self.rng, load)
            self.is_solved = search.highest_load <= _OPTIMAL * self.bound.quick
            self.formula = self._relieved(search, _ROUGH, 3)
            if self.bound.allows(self.formula.peak, _TOLERABLE):
                return self.formula
        self.mesh = self.on_mesh(FAST, 1)[0]
        results = [self.mesh, *filter(None, [self.formula])]
        return best_of(results, _MARGIN * min(each.peak for each in results))

    def normal(self, fast: Result) -> Result:
        """A full search of each kind whose trial is promising."""
        results = [fast]
        if self.formula and (self.affordable > 2 or self.formula.is_promising(fast)):
            self.formula = self._relieved(self.formula.search.copy(), _GOOD, 8)
            if self.entries > _WORTH_POLISHING and self.bound.allows(self.formula.peak, _NEAR):
                return self.formula if self.formula.peak <= fast.peak else fast
            results += self._from_formula(self.formula)
        if not self.mesh and not self.bound.allows(min(each.peak for each in [*results, self.formula or fast]), _NEAR):
            self.mesh = self.on_mesh(FAST, 1)[0]
            results.append(self.mesh)
        if self.mesh and self.mesh.is_promising(best_of(results)):
            results += (meshes := self.on_mesh(NORMAL, self.affordable))
            # The last illegal turns can cost dearly, by the luck of the multicast tree. Another try has another tree.
            if best_of(results).peak > _UNLUCKY * min(each.search.negotiated_peak for each in meshes):
                results += self.on_mesh(NORMAL, self.affordable)
        return _choose(results, min(fast.peak, _MARGIN * min(each.peak for each in results)))

    def best(self, normal: Result) -> Result:
        """More and longer searches, and then the lowest peak that costs none of the bandwidth of `normal`."""
        results = [normal]
        for trial, search in ((self.formula, self.on_tree), (self.mesh, self.on_mesh)):
            results += search(LONG, 3 * self.affordable) if trial and trial.is_promising(normal) else []
        leaders = best_of(results), best_of(results, _MARGIN * min(each.peak for each in results))
        chosen = normal
        for each in chain(results, *(map(Result, flattened(leader.search)) for leader in dict.fromkeys(leaders))):
            if (each.peak, -each.bandwidth) < (chosen.peak, -chosen.bandwidth) and each.beats(normal):
                chosen = each
        return chosen

    def _from_formula(self, relieved: Result) -> list[Result]:
        """If new ranks lower the peak, then other starts and a longer negotiation may lower it further."""
        (first,) = self.on_tree(NORMAL, 1)
        is_small = self.affordable > 1
        # Negotiation gives up some of the peak for bandwidth. Where it gives up much, `relieved` stays in the running.
        results = [first, relieved] if first.peak > relieved.peak * (_NEAR if is_small else _MOST_GIVEN_UP) else [first]
        is_worth_more = is_small or first.peak * _NEAR < relieved.peak
        if is_worth_more and not self.bound.allows(min(first.peak, relieved.peak), _GOOD):
            results += self.on_tree(NORMAL._replace(tree_negotiating=8), max(self.affordable, 2), first=1)
        return results

    def _relieved(self, search: Search, factor: float, rounds: int) -> Result:
        """Search round the damage until the highest load is `factor` times the bound, or falls no more."""
        before = np.inf
        for _ in steps("Routing round the damage", range(rounds)):
            if not factor * self.bound.quick < search.highest_load < 0.995 * before:
                break
            before = search.highest_load
            relieve(self.problem, search.trees, self._choices, search.load, self.bound.quick, self.rng)
        return Result(search)

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.problem, self.problem.trees(self.endpoints).by_switch())

    @cached_property
    def starters(self) -> list[Starter]:
        return self.starts.by_promise(self.rng)

    def on_tree(self, effort: Effort, count: int, first: int = 0) -> list[Result]:
        """Trial 0 goes on from the formula. The others begin with shortest paths, under two kinds of ranks."""
        assert self.formula
        problem, formula = self.problem, self.formula.search

        def trial(number: int, rng: np.random.Generator) -> Search:
            number += first
            start = Start(formula.copy().trees, formula.ranks[0], formula.multicast)
            if number:
                route_on_trunks(problem.graph, problem.inverse_bandwidth, start.trees)
                start = start if number % 2 else self.starts.from_leaf(rng)._replace(trees=start.trees)
            return on_tree(problem, start, _varied(effort, number), rng)

        return self._run(trial, count)

    def on_mesh(self, effort: Effort, count: int) -> list[Result]:
        starters = self.starters[: count if count > 2 else 1]

        def trial(number: int, rng: np.random.Generator) -> Search | None:
            start, trees = starters[number % len(starters)](rng), self.problem.trees(self.endpoints)
            return on_mesh(self.problem, start, trees, _varied(effort, number), rng)

        return self._run(trial, count)

    def on_lanes(self, effort: Effort, count: int) -> list[Result]:
        problem = self.problem
        starts, grid = Starts(problem, problem.trees(problem.destinations).by_switch()), self.starts.grid

        def trial(number: int, rng: np.random.Generator) -> Search | None:
            start = starts.on_lanes(grid if number < 2 else None, rng)
            return on_mesh(problem, start, problem.trees(problem.destinations), _varied(effort, number), rng)

        return self._run(trial, count)

    def _run(self, trial: Callable[[int, np.random.Generator], Search | None], count: int) -> list[Result]:
        """Small fabrics give each trial a core. A large one's trial uses them all, and reports its progress."""
        jobs = list(enumerate(self.rng.spawn(count)))
        searches = spread(lambda job: trial(*job), jobs) if self.affordable > 1 else starmap(trial, jobs)
        return [Result(search) for search in searches if search]


def _choose(results: list[Result], ceiling: float) -> Result:
    """The best result whose peak is within the `ceiling`. One that is better but for its peak is flattened first."""
    if (leader := best_of(results)).peak > ceiling:
        results = [
            *results,
            *islice((each for each in map(Result, flattened(leader.search)) if each.peak <= ceiling), 1),
        ]
    return best_of(results, ceiling)


def _varied(effort: Effort, trial: int) -> Effort:
    """Vary the weight of the highest load by trial. On small fabrics, which alone have many, a high one often wins."""
    return effort._replace(peak_weight=(1.0, 1.0, 4.0, 1.0, 16.0, 4.0, 64.0, 16.0)[trial % 8])


def route(problem: Problem) -> Plan:
    """Route on one VL, and then try what more VLs allow. Those results count if no figure is worse."""
    searches = Searches(problem)
    chosen = searches.fast()
    if problem.effort != "fast" and not searches.is_solved:
        chosen = searches.normal(chosen)
        chosen = searches.best(chosen) if problem.effort == "best" else chosen
    if problem.lanes > 1 and searches.mesh and searches.mesh.is_promising(chosen):
        stages = {"fast": [(FAST, 1)], "normal": [(NORMAL, searches.affordable)]}
        for effort, count in stages.get(problem.effort, [*stages["normal"], (LONG, 3 * searches.affordable)]):
            chosen = best_of([chosen, *(each for each in searches.on_lanes(effort, count) if each.beats(chosen))])
    plan = _plan(problem, chosen.search)
    return plan._replace(host_order=problem.fabric.hosts[searches.hierarchy.host_order]) if searches.is_solved else plan


def _plan(problem: Problem, search: Search) -> Plan:
    """Add legal trees for the switches that have no hosts, and for each host's further LIDs if the LMC is above 0."""
    hosts = len(problem.fabric.hosts)
    rest = problem.trees(problem.destinations[len(search.trees.root) :])
    search.route_legally(rest)
    parts, on_lanes = [search.trees.ports, rest.ports], len(search.ranks) > 1
    if hosts and problem.fabric.lmc:
        by_offset = [search.trees.ports]
        for _ in range(1, 1 << problem.fabric.lmc):
            by_offset.append(_trees_of_next_lid(search, by_offset))
        stacked = np.array([each[:hosts] for each in by_offset])
        add_detours(problem, search.ranks, stacked, search.pair_lane if on_lanes else None)
        parts += list(stacked[1:])
    return Plan(problem.table(*parts), search.multicast, problem.levels(search.pair_lane) if on_lanes else None)


def _trees_of_next_lid(search: Search, by_offset: list[Bytes]) -> Bytes:
    """Trees for each host's next LID, balanced among themselves, as most jobs use one LID per port.

    Each host takes over the last tree of its neighbour on the switch, which keeps every load and turn. Moves then
    steer it away from the channels that the host's other LIDs use.
    """
    hosts, trees = len(search.problem.fabric.hosts), search.trees
    ports = trees.ports.copy()
    ports[:hosts] = ports[search.problem.neighbours(1)]
    search.siblings = np.array(by_offset[-3:])
    search.adopt(trees._replace(ports=ports))
    for squarings in (3, 4, 5):
        search.improve(FORBIDDEN, squarings, 0.5)
    return ports
