"""Random delays known by two moments, and the queues that make them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from routegen.models.prediction import Overloaded
from routegen.runtime.arrays import Floats


@dataclass(frozen=True)
class Delay:
    """Where its shape matters, it is an exponential: after a fixed part if it varies less, or else often absent."""

    mean: float = 0.0
    variance: float = 0.0

    @classmethod
    def of_moments(cls, mean: float, square: float) -> "Delay":
        return cls(mean, max(square - mean**2, 0))

    @classmethod
    def mixed(cls, cases: Iterable[tuple[float, "Delay"]]) -> "Delay":
        """Each delay with its chance, and otherwise none."""
        terms = [(chance * delay.mean, chance * delay.square) for chance, delay in cases]
        return cls.of_moments(sum(mean for mean, _ in terms), sum(square for _, square in terms))

    @property
    def square(self) -> float:
        return self.variance + self.mean**2

    def __add__(self, other: "Delay") -> "Delay":
        """The two are taken to be independent."""
        return Delay(self.mean + other.mean, self.variance + other.variance)

    def sometimes(self, chance: float) -> "Delay":
        return Delay.mixed([(chance, self)])

    def repeated(self, times: float) -> "Delay":
        """The sum of so many independent ones."""
        return Delay(self.mean * times, self.variance * times)

    def scaled(self, factor: float) -> "Delay":
        return Delay(self.mean * factor, self.variance * factor**2)

    def _shape(self) -> tuple[float, float]:
        """The fixed part, and the mean of the exponential when it is there."""
        if self.variance > self.mean**2 > 0:
            return 0, self.square / (2 * self.mean)
        spread = math.sqrt(self.variance)
        return self.mean - spread, max(spread, 1e-9)

    def beyond(self, slack: float) -> "Delay":
        """What is left of it after `slack` has been absorbed."""
        fixed, tail = self._shape()
        if slack <= fixed:
            return Delay(self.mean - slack, self.variance)
        mean = (self.mean - fixed) * math.exp((fixed - slack) / tail)
        return Delay.of_moments(mean, 2 * mean * tail)

    def chance_beyond(self, slack: float) -> float:
        fixed, tail = self._shape()
        return 1 if slack < fixed else self.beyond(slack).mean / tail

    def on_grid(self, step: float, points: int) -> Floats:
        """The chance of 0, 1, 2... steps, rounded so that the mean stays."""
        fixed, tail = self._shape()
        past = np.arange(-1, points + 1) * step - fixed
        excess = (self.mean - fixed) * np.exp(-past.clip(0) / tail) - past.clip(max=0)
        return np.asarray(np.diff(excess, 2) / step)


def residual(service: Delay) -> Delay:
    """What is left of a service at a random moment. The third moment is that of a gamma distribution."""
    mean = service.square / (2 * service.mean)
    return Delay.of_moments(mean, 2 / 3 * mean * (service.mean + 2 * service.variance / service.mean))


def wait_if_busy(rate: float, service: Delay) -> Delay:
    """In an M/G/1 queue, by Pollaczek and Khinchine: a geometric number of residual services."""
    idle, rest = 1 - rate * service.mean, residual(service)
    if idle <= 0:
        raise Overloaded
    return Delay(rest.mean / idle, rest.variance / idle + (1 - idle) * (rest.mean / idle) ** 2)


def queue_wait(rate: float, service: Delay) -> Delay:
    """In an M/G/1 queue."""
    return wait_if_busy(rate, service).sometimes(rate * service.mean)
