"""What the models share: the search for saturation, the comparison with the simulator, and the result."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from routegen.sim.settings import Router, checked_loads

_SWEEP = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)  # of the saturation point
ERROR_SHARES = (0.3, 0.5, 0.7)  # of it too: up to where each figure of an `Accuracy` holds
_HALVINGS = 9
_IDLE = 1e-4  # of the ceiling: at less, rounding outweighs the waits


class Overloaded(Exception):
    """Some queue of a model would grow without end."""


class Latencies(NamedTuple):
    unicast: float | None = None
    broadcast: float | None = None


class Accuracy(NamedTuple):
    """A model's relative errors in latency at the `ERROR_SHARES`, from `benchmarks/model_errors.py`, rounded up."""

    expected: tuple[float, ...]  # nine cases in ten are within it
    worst: tuple[float, ...]

    def at(self, share: float) -> tuple[float | None, float | None]:
        """For a load that is this share of the saturation point."""
        # A default load is rounded, and may lie just past its share.
        bands = zip(ERROR_SHARES, self.expected, self.worst, strict=True)
        return next(((expected, worst) for most, expected, worst in bands if share <= 1.005 * most), (None, None))


@dataclass(frozen=True)
class Estimate:
    """Mean latencies in cycles, at a load in flits per host per cycle. A saturated model gives none.

    In trials against the simulator, nine cases in ten were within `expected_error` and all within `worst_error`. Both
    are `None` near saturation, where the error has no bound.
    """

    offered: float
    saturated: bool
    latency: float | None
    broadcast_latency: float | None
    simulated_latency: float | None = None
    simulated_broadcast_latency: float | None = None
    expected_error: float | None = None
    worst_error: float | None = None

    @property
    def errors(self) -> Latencies:
        """Relative to the simulation, and positive where the model is the higher."""
        pairs = (self.latency, self.simulated_latency), (self.broadcast_latency, self.simulated_broadcast_latency)
        return Latencies(*(model / simulated - 1 if model and simulated else None for model, simulated in pairs))


@dataclass(frozen=True)
class Prediction:
    """What a model returns: its saturation point, and an `Estimate` for each load."""

    shape: str
    nodes: int
    router: Router
    broadcast: float  # the share of messages
    saturation: float
    points: tuple[Estimate, ...]
    cycles: int | None = None  # that each load was simulated for, if it was

    @property
    def max_error(self) -> float | None:
        """The largest relative difference in any latency that both the model and the simulation gave."""
        return max((abs(error) for point in self.points for error in point.errors if error is not None), default=None)

    def compared(self, cycles: int | None = None, seed: int = 1) -> "Prediction":
        """Simulate each load, to set beside the model's figures.

        Parameters
        ----------
        cycles : int, optional
            The length of each run.
        seed : int, default 1
            The seed of the runs.

        Returns
        -------
        Prediction
            A copy whose points have simulated latencies too, and which so has a `max_error`.
        """
        from routegen.sim.sweep import simulate

        if cycles is None and self.broadcast:
            # Runs are long, as the whole network ends at most one broadcast in a packet's time.
            cycles = min(max(1_500_000 // self.nodes, 200), 16_000) * self.router.packet_flits
        loads = [point.offered for point in self.points]
        run = simulate(self.shape, loads=loads, router=self.router, broadcast=self.broadcast, cycles=cycles, seed=seed)
        points = tuple(
            replace(point, simulated_latency=other.latency, simulated_broadcast_latency=other.broadcast_latency)
            for point, other in zip(self.points, run.points, strict=True)
        )
        return replace(self, points=points, cycles=run.cycles)

    def as_json(self) -> dict[str, Any]:
        data = asdict(self)
        if self.cycles:
            return data | {"max_error": self.max_error}
        del data["cycles"]
        points = [{key: point[key] for key in point if not key.startswith("simulated")} for point in data["points"]]
        return data | {"points": points}


def sweep(
    model: Callable[[float], Latencies], accuracy: Accuracy, ceiling: float, loads: float | Iterable[float] | None
) -> tuple[float, tuple[Estimate, ...]]:
    """The saturation point, which lies below `ceiling`, and an estimate at each load."""

    def estimate(load: float) -> Estimate:
        try:
            return Estimate(load, False, *model(max(load, _IDLE * ceiling)))
        except Overloaded:
            return Estimate(load, True, None, None)

    given = [] if loads is None else checked_loads(loads)
    low, high = 0.0, float(ceiling)
    while high - low > high / 2**_HALVINGS:
        middle = (low + high) / 2
        low, high = (low, middle) if estimate(middle).saturated else (middle, high)

    def with_errors(load: float) -> Estimate:
        expected, worst = accuracy.at(load / low)
        return replace(estimate(load), expected_error=expected, worst_error=worst)

    return low, tuple(map(with_errors, given or [float(f"{share * low:.3g}") for share in _SWEEP]))
