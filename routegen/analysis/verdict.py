"""What the verifier found, as data. Each finding has its witness."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Dependency:
    """One cable of a credit loop, and the traffic that holds it while it waits for the next."""

    leaves: str
    enters: str
    lane: int
    cause: str


@dataclass(frozen=True)
class Finding:
    kind: str  # "table", "multicast", "undelivered", "credit_loop" or "reply_loop"
    message: str
    lesser: bool = False  # only traffic that hardly exists is hit
    cycle: tuple[Dependency, ...] = ()


@dataclass(frozen=True)
class Verdict:
    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...] = ()

    @property
    def safe(self) -> bool:
        """No finding at all, not even a lesser one."""
        return not self.findings

    @property
    def carries_jobs(self) -> bool:
        """Safe but for traffic between switches' own LIDs."""
        return all(finding.lesser for finding in self.findings)

    def as_json(self) -> dict[str, Any]:
        return {"safe": self.safe, **asdict(self)}
