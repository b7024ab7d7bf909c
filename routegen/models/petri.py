"""Deterministic and stochastic Petri nets, and the markings that they can reach."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from routegen.runtime.arrays import Array, Bools, Ints, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_MARKINGS

Arcs = Mapping[str, int]


class Timing(IntEnum):
    """When a transition fires once it is enabled: at once, after a random time, or after a fixed one."""

    IMMEDIATE = 0
    EXPONENTIAL = 1
    DETERMINISTIC = 2


@dataclass(frozen=True)
class Transition:
    """A transition of a Petri net, with its arcs.

    Parameters
    ----------
    name : str
        It must be unique in its net.
    timing : Timing
        Immediate, exponential or deterministic.
    value : float, default 1
        Its weight, rate or delay, according to `timing`.
    takes, gives : mapping of str to int, optional
        The tokens that it takes from each place and gives to each. It is enabled only while it can take them.
    unless : mapping of str to int, optional
        Inhibitor arcs: it is enabled only while each of these places has fewer tokens.
    priority : int, default 0
        Of the enabled immediate transitions, only those of the highest priority can fire.

    Examples
    --------
    >>> Transition("serve", Timing.DETERMINISTIC, 2.0, takes={"queue": 1}).takes
    {'queue': 1}
    """

    name: str
    timing: Timing
    value: float = 1.0
    takes: Arcs = field(default_factory=dict)
    gives: Arcs = field(default_factory=dict)
    unless: Arcs = field(default_factory=dict)
    priority: int = 0


class Net:
    """A bounded Petri net and its reachability graph, which holds for any weights, rates and delays.

    Parameters
    ----------
    initial : mapping of str to int
        The tokens in each place at the start. Places that are not named are empty.
    transitions : sequence of Transition
        At most one deterministic transition may be enabled at a time.

    Attributes
    ----------
    markings : array of int
        The tokens of each reachable marking, in the order of `places`. Marking 0 is the initial one.
    source, target, fired : array of int
        Edge `e` leads from marking `source[e]` to `target[e]` by firing transition `fired[e]`.

    Raises
    ------
    InputError
        If names repeat, the net reaches too many markings, or it enables two deterministic transitions at once.

    Examples
    --------
    >>> move = Transition("move", Timing.EXPONENTIAL, takes={"a": 1}, gives={"b": 1})
    >>> Net({"a": 2}, [move]).markings.tolist()
    [[2, 0], [1, 1], [0, 2]]
    """

    def __init__(self, initial: Arcs, transitions: Sequence[Transition]) -> None:
        self.transitions = tuple(transitions)
        if len({each.name for each in transitions}) < len(transitions):
            raise InputError("two transitions of the net have the same name")
        self.places = sorted({*initial}.union(*({*each.takes, *each.gives, *each.unless} for each in transitions)))
        self.timing = ints([each.timing for each in transitions])
        self.markings, self.source, self.target, self.fired = self._explore(initial)

        timed = np.ones(len(self.markings), np.bool_)
        timed[self.source[self.timing[self.fired] == Timing.IMMEDIATE]] = False
        self.tangible: Bools = timed
        clocked = self.source[self.timing[self.fired] == Timing.DETERMINISTIC]
        if len(np.unique(clocked)) < len(clocked):
            raise InputError("the net enables two deterministic transitions at once, which the solver cannot follow")

    def _table(self, arcs: Sequence[Arcs], absent: int = 0) -> Ints:
        return ints([[each.get(place, absent) for place in self.places] for each in arcs])

    def _explore(self, initial: Arcs) -> tuple[Ints, Ints, Ints, Ints]:
        """Breadth first, a whole level at a time."""
        takes = self._table([each.takes for each in self.transitions])
        change = self._table([each.gives for each in self.transitions]) - takes
        unless = self._table([each.unless for each in self.transitions], np.iinfo(np.int32).max)
        rank = np.where(self.timing == Timing.IMMEDIATE, [each.priority for each in self.transitions], -np.inf)

        level = self._table([initial])
        numbers = {level[0].tobytes(): 0}
        levels: list[Ints] = []
        edges: list[Array] = []
        while len(level):
            levels.append(level)
            known = len(numbers)
            enabled = ((level[:, None] >= takes) & (level[:, None] < unless)).all(axis=2)
            highest = np.where(enabled, rank, -np.inf).max(axis=1, keepdims=True)
            rows, fired = np.nonzero(enabled & (rank == highest))
            reached = level[rows] + change[fired]
            targets = ints([numbers.setdefault(marking.tobytes(), len(numbers)) for marking in reached])
            if len(numbers) > MAX_MARKINGS:
                raise InputError(f"the net reaches over {MAX_MARKINGS:,} markings: is a place unbounded?")
            edges.append(np.stack([rows + known - len(level), targets, fired]))
            distinct, first = np.unique(targets, return_index=True)
            level = reached[first[distinct >= known]]
        source, target, by = map(ints, np.concatenate(edges, axis=1))
        return np.concatenate(levels), source, target, by
