"""The time until the last host has a broadcast: the longest path through a binomial tree of random delays."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from routegen.models.delays import Delay
from routegen.runtime.arrays import Floats

_POINTS, _CROWDS = 2048, 3


class Sender(NamedTuple):
    """The waits at the root, or at a host that relays."""

    queue: Delay  # before the first of its copies
    holding: Delay  # of each copy, while later copies wait behind it
    onward: Delay  # of each copy after that


class Tree(NamedTuple):
    levels: int
    flits: int  # from one copy to the next, if nothing waits
    flight: float  # of a copy, likewise
    root: Sender
    relay: Sender

    def latency(self, rate: float, share: float) -> float:
        """The mean, if the network starts broadcasts at `rate`, and they are this share of its packets.

        Other broadcasts delay all branches at once. So the branches are independent only for a given crowd of others
        under way, whose number is Poisson, and each of which adds its part to every wait.
        """
        crowd = rate * self._finish(self.root, self.relay)

        def among(others: float, sender: Sender) -> Sender:
            def wait(delay: Delay) -> Delay:
                rest = Delay(delay.mean, max(delay.variance - (share * delay.mean) ** 2 / crowd, 0))
                return rest.repeated(1 - share + share * others / crowd)

            return Sender(*map(wait, sender))

        crowds = zip(*poisson_quadrature(crowd, _CROWDS), strict=True)
        return float(
            sum(chance * self._finish(among(size, self.root), among(size, self.relay)) for size, chance in crowds)
        )

    def _finish(self, root: Sender, relay: Sender) -> float:
        """With k copies left to send, a host is done when the first one's subtree and the other k - 1 copies are."""
        level = sum((*root, *relay), Delay(self.flight))
        step = math.ceil(self.levels * (level.mean + 4 * math.sqrt(level.variance)) / _POINTS)

        def adding(delay: Delay) -> Callable[[Floats], Floats]:
            """By convolution. What falls beyond the grid counts as its end."""
            spectrum = np.fft.rfft(delay.on_grid(step, _POINTS), 2 * _POINTS)
            return lambda chances: np.fft.irfft(np.fft.rfft(chances, 2 * _POINTS) * spectrum)[:_POINTS]

        def finishes(sender: Sender) -> Iterator[Floats]:
            """For 1, 2, 3... copies."""
            holding, flight = adding(sender.holding), adding(sender.onward + Delay(self.flight))
            others = subtrees[0]
            for children in range(self.levels):
                yield (done := holding(_later(flight(subtrees[children]), others)))
                others = next_copy(done)

        next_copy, queue = adding(Delay(self.flits)), adding(relay.queue)
        subtrees = [Delay().on_grid(step, _POINTS)]  # by the children of its top host
        for done in finishes(relay):
            subtrees.append(queue(done))
        *_, done = finishes(root)
        return root.queue.mean + step * float((1 - done.cumsum()).sum())


def _later(one: Floats, other: Floats) -> Floats:
    return np.asarray(np.diff(one.cumsum() * other.cumsum(), prepend=0))


def poisson_quadrature(mean: float, points: int) -> tuple[Floats, Floats]:
    """Values and chances with the first `2 * points - 1` moments of a Poisson variable, by Golub and Welsch."""
    order = np.arange(points)
    values, vectors = np.linalg.eigh(np.diag(order + mean) + np.diag(np.sqrt(order[1:] * mean), -1))
    return values.clip(0), vectors[0] ** 2
