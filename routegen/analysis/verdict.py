"""What the verifier found, as data. Each finding has its witness."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Dependency:
    """One cable of a credit loop, and the traffic that holds it while it waits for the next.

    Attributes
    ----------
    leaves, enters : str
        The switch ports at the cable's two ends.
    lane : int
        The virtual lane.
    cause : str
        A pair of ports whose traffic goes on from this cable to the next, or "multicast".
    """

    leaves: str
    enters: str
    lane: int
    cause: str


@dataclass(frozen=True)
class Finding:
    """One reason why a routing is not safe.

    Attributes
    ----------
    kind : str
        "table", "multicast", "lanes", "undelivered", "credit_loop" or "reply_loop".
    message : str
        What is wrong, and where.
    lesser : bool
        Whether it hits only traffic from one switch's LID to another's, which hardly exists.
    cycle : tuple of Dependency
        The cables of a credit loop, in order.
    """

    kind: str
    message: str
    lesser: bool = False
    cycle: tuple[Dependency, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """The result of `verify`.

    Attributes
    ----------
    findings : tuple of Finding
        Empty if the routing is safe.
    unchecked : tuple of str
        What the input does not show, so that "safe" does not cover it.

    Examples
    --------
    >>> verdict = routegen.verify(routegen.route(routegen.generate("torus:3x3")))
    >>> verdict.safe, verdict.findings, verdict.unchecked
    (True, (), ())
    """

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
        """The verdict as plain data, with the keys that `verify --json` prints."""
        return {"safe": self.safe, **asdict(self)}
