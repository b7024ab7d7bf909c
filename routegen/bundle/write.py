"""Proving a routing safe and writing it down."""

import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from routegen.analysis.figures import Figures, measure_verified
from routegen.analysis.verdict import Verdict
from routegen.analysis.verify import acceptable, verify
from routegen.bundle import layout
from routegen.bundle.contents import add_files, add_report
from routegen.bundle.deploy import require_safe_replacement
from routegen.bundle.folder import Draft, check_usable, replacing
from routegen.bundle.jobs import job_entries
from routegen.bundle.manifest import Report
from routegen.formats import opensm_conf
from routegen.formats.cable_lists import require_real_guids
from routegen.formats.files import Source
from routegen.formats.squeue import jobs_from
from routegen.routing.demand import Traffic
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.errors import RoutingError


class Destination(NamedTuple):
    """Where a bundle goes, checked before any long work."""

    folder: Path
    installed: Path  # where OpenSM will find it
    site: opensm_conf.Site | None

    @classmethod
    def check(
        cls, folder: Source, site_conf: Source | None, install_dir: Source | None, lmc: int, lmc_is_chosen: bool = False
    ) -> "Destination":
        check_usable(Path(folder), layout.NAMES)
        site = opensm_conf.Site.read(site_conf)._replace(lmc_gives_way=lmc_is_chosen) if site_conf else None
        destination = cls(Path(folder), Path(install_dir or folder).absolute(), site)
        destination.conf(lmc, lanes=1)
        return destination

    @classmethod
    def like(cls, bundle: Source, report: Report, folder: Source) -> "Destination":
        """For a successor of a bundle. OpenSM keeps its paths and its options while it runs."""
        check_usable(Path(folder), layout.NAMES)
        merged = report["merged_conf"] and not report["study_only"]
        site = (
            opensm_conf.Site.read(Path(bundle) / layout.CONF)._replace(name=report["merged_conf"]) if merged else None
        )
        return cls(Path(folder), Path(report["install_dir"]), site)

    def conf(self, lmc: int, lanes: int) -> str:
        paths = opensm_conf.Paths(*(self.installed / name for name in (layout.TABLES, layout.WEIGHTS, layout.POLICY)))
        return opensm_conf.render(paths, lmc, lanes, self.site)


def write_bundle(
    routing: Routing,
    folder: Source,
    *,
    opensm_conf: Source | None = None,
    install_dir: Source | None = None,
    traffic: Traffic | None = None,
    jobs: Source | Iterable[Job] | None = None,
    drained: bool = False,
) -> Report:
    """Prove a routing safe, measure it, and write the files that OpenSM loads.

    One rename replaces all the files of an earlier bundle in the folder.

    Parameters
    ----------
    routing : Routing
        From `route` or `repair`.
    folder : str or path
        Where to write. It is made if need be, and other files in it stay.
    opensm_conf : str or path, optional
        The site's configuration, to merge the bundle's options into.
    install_dir : str or path, optional
        Where OpenSM will find the bundle, if not in `folder`.
    traffic : Traffic, optional
        What the figures are measured for, from `read_traffic`. The default is all-to-all.
    jobs : str, path, or iterable of Job, optional
        The jobs that the routing was fitted to by `route_jobs`. The bundle keeps them, with their figures.
    drained : bool, optional
        No jobs run, so the bundle that OpenSM reads may be replaced by any other.

    Returns
    -------
    dict
        The content of the bundle's report.json.

    Raises
    ------
    RoutingError
        If the routing is not safe, or OpenSM reads `folder` and the transition is not.
    InputError
        If the site's configuration conflicts with the bundle.
    OutputError
        If the folder cannot be written. What was there before is unchanged.

    Examples
    --------
    >>> report = routegen.write_bundle(routegen.route(routegen.generate("torus:5")), "ring.routes")
    >>> report["safe"], report["lanes"]
    (True, 1)
    """
    to = Destination.check(folder, opensm_conf, install_dir, routing.fabric.lmc, "lmc" in routing.settings)
    if not drained:
        require_safe_replacement(to.folder, routing, to.site)
    noted = {} if jobs is None else job_entries(routing, jobs_from(jobs, routing.fabric))
    return publish(routing, to, traffic, {}, **noted)


def publish(
    routing: Routing,
    to: Destination,
    traffic: Traffic | None,
    seconds: Mapping[str, float],
    steps: Sequence[Routing] | None = None,
    **noted: Any,
) -> Report:
    """A repair's `steps` become bundles inside this one, and the same rename puts them all in place."""
    way = [_prove(step, to, None, {}) for step in steps or ()]
    proved = _prove(routing, to, traffic, seconds)
    with replacing(to.folder, layout.NAMES) as draft:
        if steps is not None:
            noted["steps"] = []
        for number, step in enumerate(way, 1):
            inner = Draft(draft.path / layout.STEP.format(number))
            noted["steps"].append(_write(inner, step, to, {})["checksums"][layout.TABLES])
            inner.sync()
        return _write(draft, proved, to, noted)


class _Proved(NamedTuple):
    routing: Routing
    verdict: Verdict
    figures: Figures
    traffic: str
    conf: str
    seconds: Mapping[str, float]


def _prove(routing: Routing, to: Destination, traffic: Traffic | None, seconds: Mapping[str, float]) -> _Proved:
    began = time.perf_counter()
    require_real_guids(routing.fabric)
    if routing.multicast is None:
        raise RoutingError("these tables have no multicast tree, so a bundle of them cannot be proved safe")
    verdict = verify(routing)
    if not acceptable(routing, verdict):
        raise RoutingError(f"the result is not safe, so no bundle was written. {verdict.findings[0].message}")
    verified = time.perf_counter()
    figures = measure_verified(routing, traffic)
    seconds = {**seconds, "verify": verified - began, "measure": time.perf_counter() - verified}
    conf = "" if routing.study_only else to.conf(routing.fabric.lmc, routing.lanes)
    return _Proved(routing, verdict, figures, "given" if traffic else "all-to-all", conf, seconds)


def _write(draft: Draft, proved: _Proved, to: Destination, noted: Mapping[str, Any]) -> Report:
    began = time.perf_counter()
    add_files(draft, proved.routing, proved.conf, bool(to.site))
    seconds = {**proved.seconds, "write": time.perf_counter() - began}
    more = {
        "traffic": proved.traffic,
        "figures": proved.figures.as_json(),
        "install_dir": str(to.installed),
        "merged_conf": to.site.name if to.site else None,
        **noted,
        "seconds": {stage: round(spent, 4) for stage, spent in seconds.items()},
        "checksums": dict(draft.checksums),
    }
    return add_report(draft, proved.routing, proved.verdict, more)
