"""What a comparison found, as data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from routegen.analysis.figures import Figures
from routegen.analysis.job_rates import JobRates
from routegen.analysis.verdict import Verdict
from routegen.fabric import Fabric
from routegen.routing.collectives import COLLECTIVES
from routegen.routing.demand import Traffic
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.sim.results import Simulation

UNIFORM = "uniform"


class Row(NamedTuple):
    """One line of the tidy table: one routing of one fabric, under one traffic pattern. What is unknown is `None`."""

    fabric: str
    hosts: int
    failure_rate: float
    failed_cables: int
    seed: int
    traffic: str
    engine: str
    status: str
    lanes: int | None
    max_load: float | None
    lower_bound: float | None
    gap: float | None
    stretch: float | None
    ebb: float | None
    saturation: float | None
    latency_ns: float | None
    deadlock: bool | None
    jobs_ring: float | None
    jobs_halving_doubling: float | None
    jobs_all_to_all: float | None
    seconds: float | None
    reason: str


@dataclass(frozen=True)
class Entry:
    """One row: an engine's tables or its refusal, or tables that were given."""

    name: str
    routing: Routing | None = None
    options: str | None = None  # those of `compute` that give these tables; None if they are not routegen's
    seconds: float | None = None  # of routing
    refusal: str = ""
    verdict: Verdict | None = None
    figures: Figures | None = None  # None unless all hosts reach each other
    simulation: Simulation | None = None
    not_simulated: str = ""  # why the simulator refused
    opensm: str = ""  # the engine of OpenSM's that made them
    not_verified: str = ""  # why there are tables but no verdict
    safe_between_hosts: bool = False  # if only packets from host to host count, as in most papers
    job_rates: JobRates | None = None

    @property
    def given(self) -> bool:
        return self.options is None and not self.opensm

    @property
    def lanes(self) -> int | None:
        return self.routing.lanes if self.routing and not self.not_verified else None

    @property
    def study_only(self) -> bool:
        """An engine as published, whose SLs differ between the two directions of a pair."""
        return bool(self.routing and self.routing.study_only and self.routing.lanes > 1 and not self.given)

    @property
    def froze(self) -> bool:
        """Whether the simulation deadlocked. The name is that of the key in the JSON."""
        return bool(self.simulation and self.simulation.deadlock)

    @property
    def safe(self) -> bool:
        """Lesser findings aside, as in `verify`."""
        return self.verdict is not None and not self.reason

    @property
    def status(self) -> str:
        if not self.routing or not self.verdict:
            return "unverified" if self.routing else "refused"
        return "safe" if self.safe else "hosts-only" if self.safe_between_hosts and not self.froze else "unsafe"

    @property
    def saturation(self) -> float | None:
        """The share of line rate that every host still gets in simulation. Tables that deadlocked have none."""
        return self.simulation.saturation if self.simulation and not self.froze else None

    @property
    def reason(self) -> str:
        """Why these tables cannot be used, if they cannot."""
        reasons = [each.message for each in self.verdict.findings if not each.lesser] if self.verdict else []
        if self.study_only:
            reasons = ["For study only, as replies travel on the requester's SL and may close a credit loop"]
        if self.simulation and self.froze:
            reasons.append(f"It deadlocked in simulation, with {len(self.simulation.deadlock)} full buffers in a cycle")
        return self.refusal or self.not_verified or ". ".join(dict.fromkeys(reasons))

    def row(self, fabric: str, hosts: int, seed: int, traffic: str, rate: float = 0, failed: int = 0) -> Row:
        figures, run = self.figures.as_json() if self.figures else {}, self.simulation
        idle = min(run.points, key=lambda point: point.offered or 0).latency if run and not self.froze else None
        measured = [
            *(figures.get(key) for key in ("max_load", "lower_bound", "gap", "stretch", "ebb")),
            _rounded(self.saturation),
            _rounded(idle * run.cycle_ns) if run and idle else None,
            self.froze if run else None,
            *(_rounded(self.job_rates.mean.get(each.kind)) if self.job_rates else None for each in COLLECTIVES),
            self.seconds and float(f"{self.seconds:.3g}"),
        ]
        case = fabric, hosts, rate, failed, seed, traffic, self.name, self.status, self.lanes
        return Row._make([*case, *measured, self.reason or self.not_simulated])

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "options": self.options,
            "routed": self.routing is not None,
            "safe": self.safe,
            "status": self.status,
            "reason": self.reason,
            "lanes": self.lanes,
            "seconds": self.seconds and round(self.seconds, 4),
            "verdict": self.verdict and self.verdict.as_json() | {"safe": self.safe},
            "figures": self.figures and self.figures.as_json(),
            "jobs": self.job_rates and self.job_rates.as_json(),
            "saturation": self.saturation,
            "froze": self.froze,
            "simulation": self.simulation and self.simulation.as_json(),
        }


def _rounded(value: float | None) -> float | None:
    return value and round(float(value), 4)


@dataclass(frozen=True)
class Comparison:
    """Routings of one fabric side by side, as `benchmark` and `assess` return them.

    Attributes
    ----------
    fabric : Fabric
        The fabric that they are for.
    entries : tuple of Entry
        Safe ones first, then unsafe ones, then refusals; and within those by highest load, or by the jobs' rates if
        there are jobs. Each has a `name`, `safe` and `reason`, and where they exist a `routing`, `verdict`, `figures`,
        `job_rates` and `simulation`.
    inputs : tuple of Path
        The files that it was made from, which `write_report` will not replace.
    traffic : str
        The pattern or file that the loads and the simulation are for.
    demand : Traffic or None
        The same as `channel_loads` takes it.
    jobs : tuple of Job
    seed : int
    jobs_file : str
        Where the jobs were read from, if they were.

    Examples
    --------
    >>> found = routegen.benchmark(routegen.generate("mesh:3x3"), engines=["updown"], simulate=False)
    >>> found.best.name, found.as_json()["fabric"]["switches"]
    ('updown', 9)
    """

    fabric: Fabric
    entries: tuple[Entry, ...]
    inputs: tuple[Path, ...] = ()
    traffic: str = UNIFORM
    demand: Traffic | None = None
    jobs: tuple[Job, ...] = ()
    seed: int = 1
    jobs_file: str = ""

    @property
    def best(self) -> Entry | None:
        """The first safe entry."""
        return next((entry for entry in self.entries if entry.safe), None)

    @property
    def simulation(self) -> Simulation | None:
        """One of the entries' simulations, which differ only in how a port's buffer is shared among lanes."""
        return next((entry.simulation for entry in self.entries if entry.simulation), None)

    @property
    def rows(self) -> tuple[Row, ...]:
        """The entries in the form of a study's table."""
        name, hosts = Path(self.fabric.source).name, len(self.fabric.hosts)
        return tuple(entry.row(name, hosts, self.seed, self.traffic) for entry in self.entries)

    def as_json(self) -> dict[str, Any]:
        return {
            "fabric": {**self.fabric.counts(), "hosts": len(self.fabric.hosts)},
            "traffic": self.traffic,
            "best": self.best and self.best.name,
            "entries": [entry.as_json() for entry in self.entries],
            "rows": [row._asdict() for row in self.rows],
        }
