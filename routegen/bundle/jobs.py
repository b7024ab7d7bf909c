"""The jobs that a bundle was routed for, which its report.json keeps beside their figures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from routegen.analysis.job_rates import job_rates
from routegen.bundle import layout
from routegen.bundle.manifest import Report, read_report
from routegen.bundle.sources import is_bundle
from routegen.formats import hostlist
from routegen.formats.files import Source
from routegen.routing.jobs import Job
from routegen.routing.model import Routing


def job_entries(routing: Routing, jobs: Sequence[Job], before: Routing | None = None) -> dict[str, Any]:
    """The entries `jobs` and `job_rates` of a report. `before` is the routing that was then fitted to the jobs."""
    after, earlier = job_rates(routing, jobs).as_json(), before and job_rates(before, jobs).as_json()
    entries = [
        {**figures, "nodelist": hostlist.fold(job.nodes), "patterns": list(job.patterns)}
        | {"rates_before": earlier and earlier["jobs"][index]["rates"]}
        for index, (job, figures) in enumerate(zip(jobs, after["jobs"], strict=True))
    ]
    return {"jobs": entries, "job_rates": after["mean"], "job_rates_before": earlier and earlier["mean"]}


def jobs_in(report: Report) -> list[Job]:
    """Of a report that `read_report` has checked."""
    return [
        Job(job["id"], tuple(hostlist.expand(job["nodelist"])), tuple(job["patterns"]))
        for job in report.get("jobs", ())
    ]


def bundle_jobs(tables: Source) -> list[Job]:
    """The jobs that a bundle keeps. Bare tables have none."""
    return jobs_in(read_report(Path(tables) / layout.REPORT)) if is_bundle(tables) else []
