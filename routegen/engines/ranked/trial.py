"""One search from start to finish: bargain over trees and ranks, end safe, then polish."""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.legal_trees import Keep
from routegen.algorithms.problem import Problem
from routegen.engines.ranked.focus import route_focused
from routegen.engines.ranked.search import FORBIDDEN, Search
from routegen.engines.ranked.starts import Start
from routegen.progress import steps
from routegen.routing.trees import Trees, taking
from routegen.runtime.arrays import Ints, ints

# Fines, in units of a typical channel's price.
_FIRST_FINE, _FIRST_FINE_ON_LANES, _LAST_FINE, _TREE_FINE = 0.3, 1.0, 3.0, 100.0
# Pressure on the highest load. It is strong while ranks can still give way, and then mild, which spares the bandwidth.
_BARGAINING_PRESSURE, _POLISHING_PRESSURE, _TREE_PRESSURE = 1.2, 0.2, 0.1


class Effort(NamedTuple):
    """Work in rounds, so that results repeat."""

    bargaining: int  # on one tree per switch, with illegal turns fined; up to twice as many while many are left
    tree_bargaining: int  # on every host's tree instead, where up*/down* already allows nearly all
    settling: int  # on the trees that still hold an illegal turn
    polishing: int  # on every host's tree, with illegal turns forbidden
    pressure: float = 1.0  # a factor on the pressure, where each host has its own tree


def on_tree(problem: Problem, start: Start, trees: Trees, effort: Effort, rng: np.random.Generator) -> Search:
    """For fat trees and their kin. Each host has a trunk of its own there, so one tree per switch would mislead."""
    route_focused(problem.graph, problem.slowness, trees)
    search = Search(problem, trees, start.rank[None], start.multicast, rng, slack=0.03)
    if not effort.tree_bargaining and len(hot := _on_hot_channels(search)):
        search.improve(_TREE_FINE, 3, _POLISHING_PRESSURE, hot)
        search.rerank()
    for fine in steps("Bargaining over turns", np.geomspace(_LAST_FINE, _TREE_FINE, effort.tree_bargaining).tolist()):
        moves = search.improve(fine, 3, _TREE_PRESSURE * effort.pressure)
        if not search.rerank(1.5).any() and not moves:
            return search
    _settle(search, effort.settling)
    _polish(search, effort.polishing, _TREE_PRESSURE * effort.pressure)
    return search


def on_mesh(problem: Problem, start: Start, trees: Trees, effort: Effort, rng: np.random.Generator) -> Search | None:
    """For all other fabrics. `start.rank` may have a row per lane; only then can the search fail."""
    search = Search(problem, start.trees, np.atleast_2d(start.rank), start.multicast, rng, slack=0.1)
    _bargain(search, effort.bargaining)
    if len(search.ranks) == 1:
        _settle(search, effort.settling)
    elif not _settle_lanes(search, effort.settling):
        return None
    search.improve(FORBIDDEN, 3, _BARGAINING_PRESSURE)
    search.rerank()
    trees.ports[:] = search.trees.ports[np.searchsorted(search.trees.root, trees.root)]
    search.adopt(trees)
    _polish(search, max(effort.polishing, 1), _POLISHING_PRESSURE * effort.pressure)
    return search


def _on_hot_channels(search: Search) -> Ints:
    """The trees that use the hottest channels, up to an eighth of all."""
    graph, use = search.graph, search.load * search.problem.slowness
    hot = np.argsort(-use, kind="stable")[: min(np.count_nonzero(use > max(0.7 * use.max(), 1.05 * use.mean())), 256)]
    heat = ((search.trees.ports[:, graph.src[hot]] == graph.port[hot]) * use[hot]).max(axis=1, initial=0)
    return ints(np.argsort(-heat, kind="stable")[: min(np.count_nonzero(heat), max(len(heat) // 8, 128))])


def _bargain(search: Search, rounds: int) -> None:
    one_lane = len(search.ranks) == 1
    first = _FIRST_FINE if one_lane else _FIRST_FINE_ON_LANES
    if not one_lane:
        search.rerank()
    for number in steps("Bargaining over turns", range(rounds * (1 + one_lane))):
        done = min(number / (rounds - 1), 1)
        search.improve(first * (_LAST_FINE / first) ** done, 3 + (done > 0.5), _BARGAINING_PRESSURE)
        broken = np.count_nonzero(search.rerank(1 + 10 / max(rounds, 10)))
        if (done > 0.6 and not broken) or (done == 1 and broken < search.graph.channels / 100):
            return


def _settle(search: Search, rounds: int) -> None:
    """Raise the fine on the trees that still break the rules, and mend those that never give way."""
    broken = search.broken_turns()
    for number in range(rounds):
        if broken.any():
            offenders = taking(search.graph, search.trees, broken)
            search.improve(_LAST_FINE * 1.3 ** (number + 1), 4, _BARGAINING_PRESSURE, offenders)
            if not search.problem.has_hosts.all():
                _settle_idle_switches(search)
            broken = search.rerank(4.0, insert=number % 3 == 0)
    if broken.any():
        search.mend(broken)


def _settle_idle_switches(search: Search) -> None:
    """A switch without hosts may need a longer way than single moves find, and its trickle weighs next to nothing.

    So the trees are held still while the history grows, or it would flee to fresh turns before any rank gives way.
    """
    search.mend(search.broken_turns(), Keep.BUSY_SWITCHES)
    for _ in range(3):
        if not search.rerank(2.0).any():
            return


def _settle_lanes(search: Search, rounds: int) -> bool:
    """No tree is legal in every lane, so nothing can be mended, and the search may fail."""
    for _ in steps("Fitting pairs into lanes", range(max(rounds, 3))):
        if not search.broken_turns().any() or search.pack_lanes():
            return True
        for _ in range(3):
            search.improve(_LAST_FINE, 4, _BARGAINING_PRESSURE)
            search.rerank(1.5, insert=True)
    return False


def _polish(search: Search, rounds: int, pressure: float) -> None:
    """Every state on the way is safe, so end on the one with the lowest peak. Ranks drift, which frees other turns."""
    best = None
    for number in steps("Balancing", range(rounds)):
        if number:
            search.rerank()
        search.improve(FORBIDDEN, 4 + (2 * number >= rounds), pressure)
        if not best or search.highest_load <= best[0] + 0.5:
            best = search.highest_load, search.trees.ports.copy(), search.ranks, search.illegal, search.pair_lane.copy()
    if best and best[0] != search.highest_load:
        _, search.trees.ports[:], search.ranks, search.illegal, search.pair_lane = best
        search.adopt(search.trees)
