"""The collective operations of a parallel job, as rounds in which each rank sends to at most one other.

The algorithms are those of Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in
MPICH", International Journal of High Performance Computing Applications 19, 2005.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from routegen.runtime.arrays import Array, Floats, Ints, ints
from routegen.runtime.errors import InputError

_STRIDED = re.compile(r"ring:0*([1-9][0-9]{0,8})")


class Round(NamedTuple):
    """Flows that run at the same time. Endpoint `sources[i]` sends to endpoint `targets[i]`."""

    share: float  # of the data that a rank sends in the whole collective
    sources: Ints
    targets: Ints


class Collective(NamedTuple):
    """A pattern of traffic among the ranks of a job. `parse` makes one from its name, and `str` gives that back."""

    kind: str
    stride: int = 1  # of a ring: ranks 0, stride, 2 * stride, ... form one ring, ranks 1, stride + 1, ... the next

    @classmethod
    def parse(cls, text: str) -> "Collective":
        name = text.casefold()
        if strided := _STRIDED.fullmatch(name):
            return cls("ring", int(strided[1]))
        if cls(name) not in COLLECTIVES:
            raise InputError(
                f'"{text[:80]}" is no pattern; there are ring, ring:STRIDE, halving-doubling and all-to-all'
            )
        return cls(name)

    def __str__(self) -> str:
        return self.kind if self.stride == 1 else f"{self.kind}:{self.stride}"

    def shares(self, size: int) -> Floats:
        """For each distinct round among so many ranks, its share of the data. All steps of a ring are one round."""
        if self.kind == "halving-doubling":
            amounts = 0.5 ** np.arange((size - 1).bit_length())
        else:
            amounts = np.ones(int(self.stride < size) if self.kind == "ring" else size - 1)
        return np.asarray(amounts / amounts.sum(), np.float64)

    def partners(self, size: int, number: int | Array) -> Ints:
        """The rank that each sends to in one round, or in a column of rounds. One that rests has itself."""
        ranks = np.arange(size)
        if self.kind == "ring":
            return ints(np.where(ranks + self.stride < size, ranks + self.stride, ranks % self.stride))
        if self.kind == "halving-doubling":
            return ints(np.where(ranks ^ (1 << number) < size, ranks ^ (1 << number), ranks))
        return ints((ranks + number + 1) % size)

    def flows(self, ports: Ints, number: int) -> tuple[Ints, Ints]:
        """The sources and targets of one round, given `Job.ports`. Each flow stays on its rail."""
        peers = ports[self.partners(len(ports), number)]
        sends = (ports >= 0) & (peers >= 0) & (ports != peers)
        return ports[sends], peers[sends]

    def rounds(self, ports: Ints) -> Iterator[Round]:
        """The distinct rounds, given `Job.ports`. They are made one at a time, so memory grows only with the ports."""
        for number, share in enumerate(self.shares(len(ports)).tolist()):
            yield Round(share, *self.flows(ports, number))


RING, HALVING_DOUBLING, ALL_TO_ALL = COLLECTIVES = tuple(map(Collective, ("ring", "halving-doubling", "all-to-all")))
