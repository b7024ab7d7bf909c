"""What a comparison found, as data."""

from dataclasses import dataclass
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
        return bool(self.simulation and self.simulation.deadlock)

    @property
    def safe(self) -> bool:
        """Lesser findings aside, as in `verify`."""
        return self.verdict is not None and not self.reason

    @property
    def saturation(self) -> float | None:
        """The share of line rate that every host still gets in simulation. Tables that froze have none."""
        return self.simulation.saturation if self.simulation and not self.froze else None

    @property
    def reason(self) -> str:
        """Why these tables cannot be used, if they cannot."""
        reasons = [each.message for each in self.verdict.findings if not each.lesser] if self.verdict else []
        if self.simulation and self.froze:
            reasons.append(f"It froze in simulation, with {len(self.simulation.deadlock)} full buffers in a cycle")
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
    """Entries are in order of merit: safe before unsafe before refused, and then by highest load."""

    fabric: Fabric
    entries: tuple[Entry, ...]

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
