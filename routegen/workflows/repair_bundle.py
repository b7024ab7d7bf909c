"""A repair from files to files."""

import time
from collections.abc import Iterable
from pathlib import Path
from shlex import quote
from typing import Any

from routegen.analysis.fabric_changes import fabric_changes
from routegen.bundle import layout
from routegen.bundle.deploy import deploy_commands, require_safe_replacement
from routegen.bundle.folder import check_usable
from routegen.bundle.jobs import job_entries, jobs_in
from routegen.bundle.manifest import Report
from routegen.bundle.read import reading
from routegen.bundle.sources import is_bundle
from routegen.bundle.write import Destination, publish
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source
from routegen.formats.live_tables import read_tables
from routegen.formats.opensm_conf import Site
from routegen.formats.squeue import jobs_from
from routegen.rerouting.addresses import newly_assigned
from routegen.rerouting.reroute import MOST_STEPS
from routegen.routing.jobs import Job
from routegen.runtime.errors import InputError
from routegen.sim.traffic import traffic_for
from routegen.workflows.job_routing import repair_for_jobs, require_one_purpose
from routegen.workflows.repair import Repair, repair, repaired_fabric


def repair_bundle(
    dump: Source,
    tables: Source,
    folder: Source,
    *,
    rebalance: bool | None = None,
    traffic: Source | None = None,
    jobs: Source | Iterable[Job] | None = None,
    multicast: Source | None = None,
    opensm_conf: Source | None = None,
    install_dir: Source | None = None,
    drained: bool = False,
) -> tuple[Repair, Report]:
    """Write a safe bundle for a changed fabric, with few changed LFT entries.

    Parameters
    ----------
    dump : path
        The fabric as it is now.
    tables : path
        The bundle in force, or a dump of a running fabric's LFTs.
    folder : path
        The new bundle.
    rebalance : bool, optional
        As for `repair`.
    jobs : path or iterable of Job, optional
        The jobs that run, which the repaired tables are fitted to. The default is those that the old bundle keeps.
    multicast : path, optional
        With a running fabric's LFTs, its multicast tables.
    traffic, opensm_conf, install_dir, drained
        As for `compute`. The site's options and the install folder are by default those of the old bundle.

    Returns
    -------
    repair : Repair
    report : dict
        What ``routegen repair --json`` prints.

    Raises
    ------
    InputError
        If a file cannot be understood, or the tables cannot be carried over to this fabric.
    RoutingError
        If no safe routing is found, or OpenSM reads `folder` and the transition is not safe.
    OutputError
        If the bundle cannot be written. The earlier one is then unchanged.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("fattree2:4x2"))
    >>> report = routegen.write_bundle(routing, "whole.routes")
    >>> routegen.write_fabric(routegen.fail(routing.fabric, cables=1), "cut.ibnetdiscover")
    >>> done, report = routegen.repair_bundle("cut.ibnetdiscover", "whole.routes", "cut.routes")
    >>> report["safe"], list(report["changes"])
    (True, ['cables_lost'])
    """
    began, folder, fabric = time.perf_counter(), Path(folder), read_fabric(dump)
    fabric.require_routable()
    noted: dict[str, Any] = {}
    routed: list[Job] = []
    if from_bundle := is_bundle(tables):
        if multicast:
            raise InputError("a bundle has its own multicast tree", str(tables))
        with reading(tables) as (old, old_report):
            to = Destination.like(tables, old_report, folder)
        installed = Path(install_dir or to.installed).absolute()
        to = to._replace(installed=installed, site=Site.read(opensm_conf) if opensm_conf else to.site)
        noted["repaired_from"], routed = old_report["checksums"][layout.TABLES], jobs_in(old_report)
    else:
        old = read_tables(fabric, tables, multicast=multicast)
        fabric, to = old.fabric, Destination.check(folder, opensm_conf, install_dir, old.fabric.lmc)
    check_usable(folder, [layout.STEP.format(number) for number in range(1, MOST_STEPS + 1)])
    require_one_purpose(jobs, traffic, old.lanes)
    demand = traffic_for(repaired_fabric(old, fabric), traffic) if traffic else None
    running = routed * (not traffic) if jobs is None else jobs_from(jobs, fabric, old.fabric)
    seconds = {"read": time.perf_counter() - began}

    done = repair(old, fabric, rebalance=rebalance, traffic=demand)
    if running:
        plain, repaired = done.routing, time.perf_counter()
        done = repair_for_jobs(done, running, routed)
        seconds["jobs"] = time.perf_counter() - repaired
        noted |= job_entries(done.routing, running, plain)
    if not drained:
        require_safe_replacement(folder, done.routing, to.site if opensm_conf else None)
    # Where OpenSM reads, the result is in force at its next sweep, so there is no place for steps before it.
    in_place = folder.resolve() == to.installed.resolve()
    steps = () if in_place else done.steps
    report = publish(done.routing, to, demand, seconds | done.seconds, steps, **done.as_json(), **noted)

    restart = newly_assigned(done.routing.fabric, old.fabric)
    if done.routing.study_only:
        commands = []
    elif restart or not from_bundle or str(to.installed) != old_report["install_dir"]:
        commands = deploy_commands(folder, report)
    else:
        needs_draining = not in_place and not report["safe_steps"]
        commands = [f"routegen install {quote(str(folder))}{' --drained' * needs_draining}"]
    changes = fabric_changes(old.fabric, done.routing.fabric)
    return done, report | {"bundle": str(folder), "changes": changes, "new_lids": restart, "deploy": commands}
