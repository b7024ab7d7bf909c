"""The steady state of a deterministic and stochastic Petri net, by the embedded Markov chain.

The method is that of Ajmone Marsan and Chiola. Vanishing markings are folded into the steps between tangible ones.
The net forgets its past whenever a deterministic transition fires or is disabled, and at every firing while none is
enabled; between those moments the exponential transitions form a Markov process, solved by uniformisation.
A deterministic transition keeps its clock for as long as successive tangible markings enable it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.sparse.linalg import spsolve
from scipy.special import pdtrc

from routegen.models.petri import Net, Timing
from routegen.runtime.arrays import Array, Bools, Floats
from routegen.runtime.errors import InputError

Matrix = sparse.csr_array
NEGLIGIBLE = 1e-14


@dataclass(frozen=True)
class SteadyState:
    """What `solve` returns: the share of time in each marking, and how often each transition fires."""

    net: Net
    probability: Floats  # the share of time in each marking of the net
    throughput: Mapping[str, float]  # firings per unit of time, by transition

    def distribution(self, place: str) -> Floats:
        """The share of time for which the place holds 0, 1, 2... tokens."""
        return np.bincount(self.net.markings[:, self.net.places.index(place)], self.probability).astype(np.float64)

    def tokens(self, place: str) -> float:
        """The mean over time."""
        return float(self.net.markings[:, self.net.places.index(place)] @ self.probability)


def solve(net: Net, values: Mapping[str, float] | None = None) -> SteadyState:
    """Find the steady state of a deterministic and stochastic Petri net.

    Parameters
    ----------
    net : Net
        The net.
    values : mapping of str to float, optional
        Weights, rates or delays that replace those of the named transitions. The reachability graph is used again.

    Returns
    -------
    SteadyState
        With `tokens(place)`, `distribution(place)` and `throughput[transition]`.

    Raises
    ------
    InputError
        If a value is unusable, the net can stop or fire for ever in no time, or it has several steady states.

    References
    ----------
    Ajmone Marsan and Chiola, "On Petri nets with deterministic and exponentially distributed firing times", 1987.

    Examples
    --------
    >>> from routegen.models.petri import Transition
    >>> arrive = Transition("arrive", Timing.EXPONENTIAL, 1.0, takes={"room": 1}, gives={"queue": 1})
    >>> serve = Transition("serve", Timing.DETERMINISTIC, 3.0, takes={"queue": 1}, gives={"room": 1})
    >>> round(solve(Net({"room": 1}, [arrive, serve])).tokens("queue"), 3)
    0.75
    """
    value = _values(net, values or {})[net.fired]
    immediate, exponential, deterministic = (net.timing[net.fired] == timing for timing in Timing)
    if not value[deterministic].all():
        raise InputError("a deterministic transition needs a delay above zero")
    count, tangible = len(net.markings), np.flatnonzero(net.tangible)

    weight = np.bincount(net.source, value * immediate, count)
    if not weight[~net.tangible].all():
        raise InputError("the immediate transitions that a marking enables all have a weight of zero")
    chance = np.divide(value, weight[net.source], out=np.zeros(len(value)), where=immediate)
    powers = _doublings(_edges(net, immediate, chance))
    landing = _diagonal(net.tangible)[:, tangible]  # where each marking comes to rest
    for power in powers:
        landing = landing + power @ landing

    rates = _edges(net, exponential, value)[tangible] @ landing
    clock, delay = np.full(count, -1), np.zeros(count)
    clock[net.source[deterministic]] = net.fired[deterministic]
    delay[net.source[deterministic]] = value[deterministic]
    expiry, stay, interrupts = _between_regenerations(rates, clock[tangible], delay[tangible])
    steps = expiry @ (_edges(net, deterministic, np.ones(len(value)))[tangible] @ landing) + stay @ interrupts
    visits = _stationary(steps, landing[[0]].indices)

    probability, expiries = np.zeros((2, count))
    probability[tangible], expiries[tangible] = visits @ stay, visits @ expiry
    cycle = probability.sum()
    flow = (probability[net.source] * value * exponential + expiries[net.source] * deterministic) / cycle
    passing = np.bincount(net.target, flow, count)
    for power in powers:
        passing = passing + passing @ power
    firings = np.bincount(net.fired, flow + passing[net.source] * chance, len(net.transitions))
    names = (each.name for each in net.transitions)
    return SteadyState(net, probability / cycle, dict(zip(names, firings.tolist(), strict=True)))


def _values(net: Net, given: Mapping[str, float]) -> Floats:
    values = {each.name: each.value for each in net.transitions}
    for name, value in {**values, **given}.items():
        if name not in values:
            raise InputError(f"the net has no transition {name!r}")
        if not 0 <= value < math.inf:
            raise InputError(f"transition {name!r} needs a finite value of zero or more, not {value}")
        values[name] = value
    return np.array(list(values.values()), np.float64)


def _diagonal(values: Array) -> Matrix:
    at = np.flatnonzero(values)
    return Matrix((values[at].astype(np.float64), (at, at)), shape=(len(values), len(values)))


def _edges(net: Net, chosen: Bools, values: Floats) -> Matrix:
    chosen = chosen & (values > 0)
    return Matrix((values[chosen], (net.source[chosen], net.target[chosen])), shape=(len(net.markings),) * 2)


def _doublings(step: Matrix) -> list[Matrix]:
    """S, S², S⁴... until nothing is left: the product of all (I + power) sums the paths of every length."""
    powers: list[Matrix] = []
    while step.data.max(initial=0) > NEGLIGIBLE:
        if len(powers) == 40:
            raise InputError("the net's immediate transitions can fire for ever, with no time passing")
        powers.append(step)
        step = step @ step
    return powers


def _between_regenerations(rates: Matrix, clock: Array, delay: Floats) -> tuple[Matrix, Matrix, Matrix]:
    """From each marking: where its clock expires, the time spent in each marking, and the rates that end it sooner."""
    leaving = rates.sum(axis=1)
    if not leaving[clock < 0].all():
        raise InputError("the net can reach a marking in which nothing fires")
    moves = rates.tocoo()
    keeps = (clock[moves.row] == clock[moves.col]) & (clock[moves.row] >= 0)
    inner = Matrix((moves.data[keeps], (moves.row[keeps], moves.col[keeps])), shape=rates.shape)

    expiry = _diagonal((clock >= 0) & (leaving == 0))
    stay = _diagonal(np.divide(1, leaving, out=delay * (leaving == 0), where=clock < 0))
    for transition in np.unique(clock[(clock >= 0) & (leaving > 0)]):
        own = (clock == transition) & (leaving > 0)
        fastest = leaving[own].max()
        jump = inner / fastest + _diagonal((clock == transition) * (1 - leaving / fastest))
        reached, jumps, left = _diagonal(own), 0, 1.0
        while left > NEGLIGIBLE:
            more = pdtrc(jumps, fastest * delay[own][0])  # Poisson's chance of more jumps than these
            expiry, stay = expiry + reached * (left - more), stay + reached * (more / fastest)
            reached, jumps, left = reached @ jump, jumps + 1, more
    return expiry, stay, rates - inner


def _stationary(steps: Matrix, starts: Array) -> Floats:
    """The chain's visits to each state, up to a factor. It must end in one closed class from `starts`."""
    steps.eliminate_zeros()
    _, part = connected_components(steps, connection="strong")
    moves = steps.tocoo()
    reachable = np.concatenate([breadth_first_order(steps, start, return_predecessors=False) for start in starts])
    closed = np.setdiff1d(part[reachable], part[moves.row[part[moves.row] != part[moves.col]]])
    if len(closed) > 1:
        raise InputError("the net has more than one steady state, depending on its first firings")
    states = np.flatnonzero(part == closed[0])
    balance = (steps[states][:, states] - _diagonal(np.ones(len(states)))).tocsc()
    system = sparse.hstack([balance[:, :-1], sparse.csc_array(np.ones((len(states), 1)))]).T
    visits = np.zeros(steps.shape[0])
    visits[states] = np.maximum(spsolve(system.tocsc(), np.eye(1, len(states), len(states) - 1)[0]), 0)
    return visits
