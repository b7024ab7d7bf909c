"""Routing for the jobs that run, and what it gains them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from routegen.analysis.job_rates import JobRates, job_rates
from routegen.analysis.transition import transition_cycle
from routegen.formats.files import Source
from routegen.formats.squeue import jobs_from
from routegen.rerouting.for_jobs.fitting import fit_to_jobs
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError
from routegen.workflows.repair import Repair


def route_jobs(
    routing: Routing, jobs: Source | Iterable[Job], seed: int = 1, *, running: Iterable[Job] = ()
) -> Routing:
    """Fit tables to jobs, so that the flows of each round of a collective seldom share a cable.

    Only the entries of the jobs' own LIDs change, and the result is safe to load straight over `routing`.

    Parameters
    ----------
    routing : Routing
        Safe tables on one lane, from `route`, `repair`, `read_bundle` or an earlier call.
    jobs : str, path, or iterable of Job
        A file as `read_jobs` takes it, or the jobs.
    seed : int
        The seed of all random choices.
    running : iterable of Job, optional
        Jobs that the tables are already fitted to. Their entries stay, and their rings get no slower.

    Returns
    -------
    Routing

    Raises
    ------
    InputError
        If a job names an unknown node or pattern, or the tables are not safe or use several lanes.

    Examples
    --------
    >>> plain = routegen.route(routegen.generate("fattree2:8x4"))
    >>> jobs = [routegen.Job("1", tuple(f"host{7 * rank % 32:05}" for rank in range(32)), ("ring",))]
    >>> routegen.measure_jobs(routegen.route_jobs(plain, jobs), jobs).mean
    {'ring': 1.0}
    """
    if seed < 0:
        raise InputError(f"the seed is 0 or more, not {seed}")
    return fit_to_jobs(routing, jobs_from(jobs, routing.fabric), fixed=jobs_from(running, routing.fabric), seed=seed)


def measure_jobs(routing: Routing, jobs: Source | Iterable[Job]) -> JobRates:
    """Find the share of line rate at which each job's collectives run, by counting flows on cables.

    A round lasts as long as its slowest flow. All jobs run at once and out of step: first each its first pattern, then
    each its second, and so on, while a job that has no more stays with its last.

    Parameters
    ----------
    routing : Routing
        Any tables. Only the routes to each host's base LID count.
    jobs : str, path, or iterable of Job
        A file as `read_jobs` takes it, or the jobs.

    Returns
    -------
    JobRates

    Raises
    ------
    InputError
        If a job names an unknown node or pattern, or the tables do not deliver between all hosts.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("mesh:4"))
    >>> routegen.measure_jobs(routing, [routegen.Job("1", ("host00000", "host00003"))]).by_job[0].rates
    {'ring': 1.0, 'halving-doubling': 1.0, 'all-to-all': 1.0}
    """
    return job_rates(routing, jobs_from(jobs, routing.fabric))


def repair_for_jobs(done: Repair, jobs: Sequence[Job], routed: Sequence[Job]) -> Repair:
    """A repair that goes on to fit the tables to jobs. Those that the old tables were `routed` for change the least."""
    known = set(routed)
    fitted = fit_to_jobs(done.routing, [job for job in jobs if job not in known], [job for job in jobs if job in known])
    if fitted is done.routing:
        return done
    if not transition_cycle(done.before, fitted):
        return replace(done, routing=fitted, transition_safe=True, steps=())
    steps = (*done.steps, done.routing) if done.safe_steps and not transition_cycle(done.routing, fitted) else ()
    return replace(done, routing=fitted, transition_safe=False, steps=steps)


def require_one_purpose(jobs: object, traffic: object, lanes: int) -> None:
    """Refuse, before any long work, the settings that do not go with jobs."""
    if jobs is not None and traffic:
        raise InputError("give either jobs or traffic, as each says what the tables are to be fitted to")
    if jobs is not None and lanes > 1:
        raise InputError(f"routing for jobs works on one lane, not on {lanes}")
