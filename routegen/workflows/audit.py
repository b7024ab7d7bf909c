"""Judging tables that are on disk: a bundle, or the dumps of a running fabric."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from routegen.analysis.fabric_changes import carried_over, changed_lids, fabric_changes
from routegen.analysis.figures import Figures, measure
from routegen.analysis.verdict import Finding, Verdict
from routegen.analysis.verify import lanes_in_use, verify
from routegen.bundle.jobs import bundle_jobs, job_entries
from routegen.bundle.read import check_steps, reading
from routegen.bundle.sources import is_bundle
from routegen.fabric import Fabric
from routegen.fabric.lids import lmc_mismatch
from routegen.formats.cable_lists import require_real_guids
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source
from routegen.formats.live_tables import read_tables
from routegen.formats.squeue import jobs_from
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError


class Laid(NamedTuple):
    """Tables on a fabric as it is now."""

    routing: Routing
    changes: dict[str, list[str]]  # since a bundle was made
    faults: tuple[Finding, ...] = ()  # that the tables themselves do not show


def lay_on(fabric: Fabric, tables: Source, **more_dumps: Source | None) -> Laid:
    """Read a bundle or bare tables for this fabric. `more_dumps` are the options of `read_tables`."""
    if not is_bundle(tables):
        return Laid(read_tables(fabric, tables, **more_dumps), {})
    if any(more_dumps.values()):
        raise InputError("a bundle has its own multicast tree, SLs and lanes", str(tables))
    require_real_guids(fabric)
    with reading(tables) as (made, report):
        check_steps(Path(tables), report)
    carried = carried_over(made, fabric)
    faults = tuple(_broken_assumptions(made.fabric, fabric, carried.fabric))
    if (running := fabric.operational_lanes) and running < made.lanes:
        short = f"some ports run only {running} of the {made.lanes} lanes until OpenSM starts with the bundle's options"
        if running == made.fabric.operational_lanes:  # as when it was made, so it is still to be deployed
            carried = replace(carried, unchecked=(f"the lanes, as {short}",))
        else:
            faults += (Finding("lanes", f"SLs that must stay apart share a lane: {short}"),)
    return Laid(carried, fabric_changes(made.fabric, fabric), faults)


def judge(routing: Routing, faults: tuple[Finding, ...] = ()) -> tuple[Verdict, Figures | None]:
    """There are no figures if some host is not reached, and the verdict says which."""
    verdict = verify(routing)
    verdict = replace(verdict, findings=(*faults, *verdict.findings))
    try:
        return verdict, measure(routing)
    except InputError:
        return verdict, None


def audit(
    dump: Source,
    tables: Source,
    *,
    strict: bool = False,
    jobs: Source | Iterable[Job] | None = None,
    **more_dumps: Source | None,
) -> dict[str, Any]:
    """Judge the tables of a running fabric, or a bundle, against a dump of the cabling.

    Parameters
    ----------
    dump : str or path
        The fabric, in any format that `read_fabric` takes.
    tables : str or path
        A bundle, or tables as `read_tables` takes them.
    strict : bool, optional
        Whether a fault that hits only traffic between switches' own LIDs makes the tables unsafe.
    jobs : path or iterable of Job, optional
        Jobs to measure on these tables, under `jobs` and `job_rates`. The default is those that a bundle keeps.
    **more_dumps : str or path
        `multicast`, `path_sl` and `sl2vl`, as for `read_tables`. A bundle has its own.

    Returns
    -------
    dict
        What `routegen verify --json` prints: `safe`, `findings`, `unchecked`, `lanes`, `figures` and, for a bundle,
        the `changes` in the fabric since it was made. `figures` is None if some host is not reached.

    Raises
    ------
    InputError
        If a file cannot be wholly understood, or a file of the bundle has changed.

    Examples
    --------
    >>> fabric = routegen.generate("torus:5")
    >>> _ = routegen.write_bundle(routegen.route(fabric), "ring.routes")
    >>> routegen.write_fabric(routegen.fail(fabric, cables=1), "now.ibnetdiscover")
    >>> found = routegen.audit("now.ibnetdiscover", "ring.routes")
    >>> found["safe"], list(found["changes"])
    (False, ['cables_lost'])
    """
    routing, changes, faults = lay_on(read_fabric(dump), tables, **more_dumps)
    running = bundle_jobs(tables) if jobs is None else jobs_from(jobs, routing.fabric)
    verdict, figures = judge(routing, faults)
    found: dict[str, Any] = {"safe": verdict.safe if strict else verdict.carries_jobs, "lanes": lanes_in_use(routing)}
    if figures and (running or jobs is not None):
        found |= job_entries(routing, running)
    return verdict.as_json() | found | {"figures": figures and figures.as_json(), "changes": changes}


def _broken_assumptions(made_for: Fabric, fabric: Fabric, assumed: Fabric) -> Iterator[Finding]:
    """Where the dump's LIDs are not as a bundle needs them. `assumed` is the dump with the bundle's LIDs."""
    if cause := lmc_mismatch(fabric, made_for):
        lacking = ", so some LIDs of each end port have no route" * (fabric.lmc > made_for.lmc)
        yield Finding("table", f"The bundle does not fit: {cause}{lacking}. Run `compute` on this dump")
    if fabric.lft_overflow and not assumed.lft_overflow:
        yield Finding("table", fabric.lft_overflow)
    # OpenSM matches the tables' entries by GUID, but the hop matrix's rows by LID alone.
    for port, was, now in changed_lids(made_for, fabric):
        if now and not port.number:
            yield Finding(
                "multicast",
                f"Switch {fabric.label(port.node)} has LID {now}, but the hop matrix knows it as {was}, so its hosts "
                "drop out of multicast. Repair the bundle, or restart OpenSM with its guid2lid",
            )
