"""What a comparison found, as data."""

from dataclasses import dataclass
from typing import Any

from routegen.analysis.figures import Figures
from routegen.analysis.verdict import Verdict
from routegen.fabric import Fabric
from routegen.routing import Routing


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

    @property
    def safe(self) -> bool:
        """Lesser findings aside, as in `verify`."""
        return self.verdict is not None and all(finding.lesser for finding in self.verdict.findings)

    @property
    def reason(self) -> str:
        """Why these tables cannot be used, if they cannot."""
        findings = self.verdict.findings if self.verdict else ()
        return ". ".join(filter(None, [self.refusal, *(each.message for each in findings if not each.lesser)]))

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

    def as_json(self) -> dict[str, Any]:
        return {
            "fabric": {**self.fabric.counts(), "hosts": len(self.fabric.hosts)},
            "best": self.best and self.best.name,
            "entries": [entry.as_json() for entry in self.entries],
        }
