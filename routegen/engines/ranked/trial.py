"""The schedule of one search: negotiate trees and ranks, remove the last illegal turns, and then balance."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from routegen.algorithms.legal_trees import Keep
from routegen.algorithms.problem import Problem
from routegen.engines.ranked.search import FORBIDDEN, Search
from routegen.engines.ranked.starts import Start
from routegen.progress import steps
from routegen.routing.trees import Trees, trees_using

# Penalties for an illegal turn, in units of a typical channel's cost.
_FIRST_PENALTY, _FIRST_PENALTY_ON_LANES, _LAST_PENALTY, _TREE_PENALTY = 0.3, 1.0, 3.0, 100.0
# The weight of the highest load: strong while ranks can still change, and then mild, which spares the other routes.
_NEGOTIATING_PEAK, _BALANCING_PEAK, _TREE_PEAK = 1.2, 0.2, 0.1
_TREE_SLACK = 0.03  # as in `Costs`. A tree has so many equal paths that fewer of them are tried
_FLATTENING = (
    (0.3, 5),
    (0.6, 5),
    (1.2, 5),
    (2, 5),
    (2, 6),
    (4, 6),
    (4, 6),
    (4, 7),
    (4, 7),
    (8, 7),
)  # weight, squarings


class Effort(NamedTuple):
    """The number of rounds in each phase. Work is not counted in seconds, so that results repeat."""

    negotiating: int  # on one tree per switch, with illegal turns penalised; up to twice as many while many are left
    tree_negotiating: int  # on every host's tree instead, where up*/down* already allows nearly all
    legalising: int  # on the trees that still hold an illegal turn
    balancing: int  # on every host's tree, with illegal turns forbidden
    peak_weight: float = 1.0  # a factor on the weight of the highest load, where each host has its own tree


def on_tree(problem: Problem, start: Start, effort: Effort, rng: np.random.Generator) -> Search:
    """Search on a fat tree or the like, where the ranks already make nearly all shortest paths legal.

    Each host has a way down of its own there, so the search has a tree for each host from the start.
    """
    search = Search(problem, start.trees, start.rank[None], start.multicast, rng)
    search.slack = _TREE_SLACK
    for penalty in steps(
        "Negotiating turns", np.geomspace(_LAST_PENALTY, _TREE_PENALTY, effort.tree_negotiating).tolist()
    ):
        moves = search.improve(penalty, 3, _TREE_PEAK * effort.peak_weight)
        if not search.rerank(1.5).any() and not moves:
            return search
    _legalise(search, effort.legalising)
    _balance(search, effort.balancing, _TREE_PEAK * effort.peak_weight)
    return search


def on_mesh(problem: Problem, start: Start, trees: Trees, effort: Effort, rng: np.random.Generator) -> Search | None:
    """Search on any other fabric: negotiate on one tree per switch, then give each host a copy and balance those.

    `start.rank` may have a row for each VL. Only then can the search fail, which gives None.
    """
    search = Search(problem, start.trees, np.atleast_2d(start.rank), start.multicast, rng)
    _negotiate(search, effort.negotiating)
    search.negotiated_peak = search.highest_load
    if len(search.ranks) == 1:
        _legalise(search, effort.legalising)
    elif not _legalise_lanes(search, effort.legalising):
        return None
    search.improve(FORBIDDEN, 3, _NEGOTIATING_PEAK)
    search.rerank()
    trees.ports[:] = search.trees.ports[np.searchsorted(search.trees.root, trees.root)]
    search.adopt(trees)
    _balance(search, max(effort.balancing, 1), _BALANCING_PEAK * effort.peak_weight)
    return search


def flattened(search: Search) -> Iterator[Search]:
    """Copies of a legal search, in which the highest load has more and more weight, at some cost to other routes."""
    for peak_weight, squarings in steps("Flattening the peak", _FLATTENING):
        search = search.copy()
        search.rerank()
        search.improve(FORBIDDEN, squarings, peak_weight)
        yield search


def _negotiate(search: Search, rounds: int) -> None:
    """Alternate rounds of moves and of reranking under a rising penalty, until few or no violations are left."""
    one_lane = len(search.ranks) == 1
    first, offenders = _FIRST_PENALTY if one_lane else _FIRST_PENALTY_ON_LANES, None
    if not one_lane:
        search.rerank()
    for number in steps("Negotiating turns", range(rounds * (1 + one_lane))):
        done = min(number / (rounds - 1), 1)
        search.improve(first * (_LAST_PENALTY / first) ** done, 3 + (done > 0.5), _NEGOTIATING_PEAK, offenders)
        violated = search.rerank(1 + 10 / max(rounds, 10), insert=one_lane and number % 4 == 3)
        left, offenders = np.count_nonzero(violated), None
        few = search.graph.channels / (100 if done == 1 else 400 if one_lane else np.inf)
        if done > (0.4 if one_lane else 0.6) and left <= few:
            return
        if one_lane and done > 0.3 and number % 3:  # the other trees have settled, and get only every third round
            found = trees_using(search.graph, search.trees, violated)
            offenders = found if len(found) < 0.6 * len(search.trees.root) else None


def _legalise(search: Search, rounds: int) -> None:
    """Raise the penalty on the trees that still have violations, and reroute those that keep them by force.

    On return there is no violation, which is what makes a search on one VL safe.
    """
    violated = search.violations()
    for number in range(rounds):
        if violated.any():
            offenders = trees_using(search.graph, search.trees, violated)
            search.improve(_LAST_PENALTY * 1.3 ** (number + 1), 4, _NEGOTIATING_PEAK, offenders)
            if not search.problem.has_hosts.all():
                _legalise_idle_switches(search)
            violated = search.rerank(4.0, insert=number % 3 == 0)
    if violated.any():
        search.reroute_legally(violated)


def _legalise_idle_switches(search: Search) -> None:
    """Reroute the switches that carry no host's traffic, which may need more than single moves.

    Their flow weighs next to nothing, so they would move on to other illegal turns before any rank changed for them.
    The trees are therefore held still while the history costs grow.
    """
    search.reroute_legally(search.violations(), Keep.BUSY_SWITCHES)
    for _ in range(3):
        if not search.rerank(2.0).any():
            return


def _legalise_lanes(search: Search, rounds: int) -> bool:
    """Try to remove the violations on several VLs. No tree is legal on every VL, so this may fail."""
    for _ in steps("Fitting pairs into lanes", range(max(rounds, 3))):
        if not search.violations().any() or search.pack_lanes():
            return True
        for _ in range(3):
            search.improve(_LAST_PENALTY, 4, _NEGOTIATING_PEAK)
            search.rerank(1.5, insert=True)
    return False


def _balance(search: Search, rounds: int, peak_weight: float) -> None:
    """Lower the loads with illegal turns forbidden, and end on the state with the lowest peak.

    Every state on the way is safe, as reranking keeps the turns in use legal. It frees other turns for the next round.
    """
    best = None
    for number in steps("Balancing", range(rounds)):
        if number:
            search.rerank()
        search.improve(FORBIDDEN, 4 + (2 * number >= rounds), peak_weight)
        if not best or search.highest_load <= best[0] + 0.5:
            best = search.highest_load, search.trees.ports.copy(), search.ranks, search.illegal, search.pair_lane.copy()
    if best and best[0] != search.highest_load:
        _, search.trees.ports[:], search.ranks, search.illegal, search.pair_lane = best
        search.adopt(search.trees)
