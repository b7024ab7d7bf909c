"""Finished searches, the figures that they are judged by, and the choice among them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from routegen.algorithms.problem import Problem
from routegen.engines.ranked.search import Search
from routegen.routing.bisection import bisection_bandwidth
from routegen.routing.cuts import Demand, own_cables, sparsest_cut
from routegen.routing.trees import Trees
from routegen.runtime.arrays import Ints, ints

# A highest load that is a fifth lower is worth 1% of effective bisection bandwidth.
_PEAK_EXPONENT = 0.05
_PEAK_GAIN, _BANDWIDTH_GAIN = 1.25, 1.05  # the most that a full search is likely to gain on its trial


class Result:
    """A search whose trees are legal. It is not changed any more."""

    def __init__(self, search: Search) -> None:
        self.search, self.peak = search, max(round(search.highest_load), 1)

    @cached_property
    def bandwidth(self) -> float:
        """The effective bisection bandwidth, from a small sample."""
        return self._bandwidth(flows=100_000)

    @cached_property
    def _reported_bandwidth(self) -> float:
        return self._bandwidth()

    def _bandwidth(self, **sample: int) -> float:
        problem = self.search.problem
        if problem.traffic:
            return 1.0  # random pairs say nothing about the user's traffic
        rows = ints(np.arange(len(problem.fabric.hosts)))
        return bisection_bandwidth(problem.fabric, problem.graph, self.search.trees.ports, rows, **sample)

    def beats(self, other: "Result") -> bool:
        """Whether neither figure is worse."""
        return self.peak <= other.peak and self._reported_bandwidth >= other._reported_bandwidth

    def is_promising(self, leader: "Result") -> bool:
        """Whether this trial is so close to the best result yet that a full search of its kind might win."""
        return self.peak <= leader.peak * _PEAK_GAIN or self.bandwidth * _BANDWIDTH_GAIN >= leader.bandwidth


def best_of(results: Sequence[Result], ceiling: float = np.inf) -> Result:
    """The best trade of the two figures, among the results whose highest load is within the `ceiling`."""
    results = [each for each in results if each.peak <= ceiling]
    if len(results) == 1:
        return results[0]
    return min(results, key=lambda each: each.peak**_PEAK_EXPONENT / each.bandwidth)


class Bound:
    """A lower bound on the highest load, which tells when there is nothing left to search for."""

    def __init__(self, problem: Problem, trees: Trees, pods: list[Ints]) -> None:
        """`quick` comes from the cables of each switch, and of each of the `pods`, which are labels by switch."""
        self._arguments = graph, capacity, demand = problem.graph, 1 / problem.inverse_bandwidth, Demand.of(trees)
        self.quick = float(own_cables(graph, capacity, demand).max())
        for pod in pods:
            sent, receivers = (np.array([np.bincount(pod, row, graph.switches) for row in each]) for each in demand)
            entering = sent.sum(axis=1) @ receivers - (sent * receivers).sum(axis=0)
            cables = np.bincount(pod[graph.dst], capacity * (pod[graph.src] != pod[graph.dst]), graph.switches)
            self.quick = max(self.quick, (entering[cables > 0] / cables[cables > 0]).max(initial=0))

    @cached_property
    def _by_cut(self) -> float:
        return sparsest_cut(*self._arguments)

    def allows(self, load: float, factor: float) -> bool:
        """Whether `load` is at most `factor` times the bound."""
        return load <= factor * self.quick or load <= factor * self._by_cut
