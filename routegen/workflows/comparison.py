"""What a comparison found, as data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from routegen.analysis.figures import Figures
from routegen.analysis.verdict import Verdict
from routegen.fabric import Fabric
from routegen.routing.model import Routing
from routegen.sim.results import Simulation


@dataclass(frozen=True)
class Entry:
    """One row: an engine's tables or its refusal, or tables that were given."""

    name: str
    routing: Routing | None = None
    options: str | None = None  # those of `compute` that give these tables; None if they were given
    seconds: float | None = None  # of routing
    refusal: str = ""
    verdict: Verdict | None = None
    figures: Figures | None = None  # None unless all hosts reach each other
    simulation: Simulation | None = None
    not_simulated: str = ""  # why the simulator refused

    @property
    def froze(self) -> bool:
        """Whether the simulation deadlocked. The name is that of the key in the JSON."""
        return bool(self.simulation and self.simulation.deadlock)

    @property
    def safe(self) -> bool:
        """Lesser findings aside, as in `verify`."""
        return self.verdict is not None and not self.reason

    @property
    def saturation(self) -> float | None:
        """The share of line rate that every host still gets in simulation. Tables that deadlocked have none."""
        return self.simulation.saturation if self.simulation and not self.froze else None

    @property
    def reason(self) -> str:
        """Why these tables cannot be used, if they cannot."""
        reasons = [each.message for each in self.verdict.findings if not each.lesser] if self.verdict else []
        if self.simulation and self.froze:
            reasons.append(f"It deadlocked in simulation, with {len(self.simulation.deadlock)} full buffers in a cycle")
        return self.refusal or ". ".join(dict.fromkeys(reasons))

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "options": self.options,
            "routed": self.routing is not None,
            "safe": self.safe,
            "reason": self.reason,
            "lanes": self.routing and self.routing.lanes,
            "seconds": self.seconds and round(self.seconds, 4),
            "verdict": self.verdict and self.verdict.as_json() | {"safe": self.safe},
            "figures": self.figures and self.figures.as_json(),
            "saturation": self.saturation,
            "froze": self.froze,
            "simulation": self.simulation and self.simulation.as_json(),
        }


@dataclass(frozen=True)
class Comparison:
    """Routings of one fabric side by side, as `benchmark` and `assess` return them.

    Attributes
    ----------
    fabric : Fabric
        The fabric that they are for.
    entries : tuple of Entry
        Safe ones first, then unsafe ones, then refusals; and within those by highest load. Each has a `name`, `safe`
        and `reason`, and where they exist a `routing`, `verdict`, `figures` and `simulation`.
    inputs : tuple of Path
        The files that it was made from, which `write_report` will not replace.

    Examples
    --------
    >>> found = routegen.benchmark(routegen.generate("mesh:3x3"), engines=["updown"], simulate=False)
    >>> found.best.name, found.as_json()["fabric"]["switches"]
    ('updown', 9)
    """

    fabric: Fabric
    entries: tuple[Entry, ...]
    inputs: tuple[Path, ...] = ()

    @property
    def best(self) -> Entry | None:
        """The safe entry with the lowest highest load."""
        return next((entry for entry in self.entries if entry.safe), None)

    @property
    def simulation(self) -> Simulation | None:
        """One of the entries' simulations, which all have the same settings."""
        return next((entry.simulation for entry in self.entries if entry.simulation), None)

    def as_json(self) -> dict[str, Any]:
        return {
            "fabric": {**self.fabric.counts(), "hosts": len(self.fabric.hosts)},
            "best": self.best and self.best.name,
            "entries": [entry.as_json() for entry in self.entries],
        }
