"""Which jobs the tables in force are fitted to, and fitting them to the others in the background."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from routegen.analysis.job_rates import job_rates
from routegen.rerouting.for_jobs.fitting import fit_to_jobs
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.errors import RoutegenError
from routegen.runtime.text import printable
from routegen.runtime.threads import Background

_EFFORT = 0.5  # of that of `compute`, as a job that has started is waiting
_JOBS_NAMED = 10


class Fitted(NamedTuple):
    routing: Routing
    notes: list[str]  # for the operator


class JobRoutes:
    """The entries of a job that has ended stay as they are until its nodes run another."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.running: Sequence[Job] = ()
        self._wake = wake
        self._fitted: set[Job] = set()
        self._is_disturbed = False  # a repair may have put rings of the fitted jobs on one cable
        self._work: Background[Fitted] | None = None
        self._covered: set[Job] = set()  # the jobs that are fitted once `_work` is loaded

    @property
    def is_busy(self) -> bool:
        return self._work is not None

    @property
    def is_ready(self) -> bool:
        return bool(self._work and self._work.outcome.done())

    @property
    def is_due(self) -> bool:
        return not self._work and bool(self.running) and (self._is_disturbed or not self._fitted >= set(self.running))

    def take_over(self, jobs: Sequence[Job]) -> None:
        """Go on with jobs that the first tables are already fitted to."""
        self.running, self._fitted = jobs, set(jobs)

    def start(self, tables: Routing) -> None:
        """Work on a copy of the tables in force. After a repair, the rings of running jobs come before new jobs."""
        old = [job for job in self.running if job in self._fitted]
        restores = self._is_disturbed and bool(old)
        jobs = old if restores else [job for job in self.running if job not in self._fitted]

        def fit() -> Fitted:
            try:
                if restores:
                    routing = fit_to_jobs(tables, (), kept=old, effort=_EFFORT)
                else:
                    routing = fit_to_jobs(tables, jobs, fixed=old, effort=_EFFORT)
                return Fitted(routing, list(_notes(routing, jobs, old * (not restores))))
            except RoutegenError as error:
                return Fitted(tables, [f"No routes for the jobs: {error}"])

        self._work, self._covered = Background(fit, self._wake), {*old, *jobs}

    def take(self) -> Fitted | None:
        """The tables, if they are ready. Whatever comes of them, the same jobs are not tried again."""
        if not self._work or not self.is_ready:
            return None
        work, self._work, self._fitted, self._is_disturbed = self._work, None, self._covered, False
        return work.outcome.result()

    def drop(self) -> None:
        """Give up the work in hand, as the tables that it started from are no longer those in force."""
        if self._work:
            self._work.abandon()
        self._work = None

    def tables_changed(self, *, mostly_kept: bool) -> None:
        self.drop()
        self._fitted, self._is_disturbed = self._fitted if mostly_kept else set(), True


def _notes(routing: Routing, jobs: Sequence[Job], others: Sequence[Job]) -> Iterator[str]:
    found = [each for each in job_rates(routing, [*jobs, *others]).by_job[: len(jobs)] if each.rates]
    for job in found[:_JOBS_NAMED]:
        rates = ", ".join(f"{pattern} {rate:.2f}" for pattern, rate in job.rates.items())
        yield f"Routed job {printable(job.id)} on {job.ports:,} ports. Share of line rate: {rates}"
    if len(found) > _JOBS_NAMED:
        yield f"Routed {len(found) - _JOBS_NAMED:,} more jobs"
