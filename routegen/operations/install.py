"""Putting a bundle in the place of the one that OpenSM runs, without a restart."""

from pathlib import Path
from typing import Any

from routegen.analysis.fabric_changes import changed_lids, matching, moved_to
from routegen.bundle import layout
from routegen.bundle.deploy import transition_faults
from routegen.bundle.folder import copy_files
from routegen.bundle.manifest import Report, read_report
from routegen.bundle.read import reading
from routegen.formats.files import Source
from routegen.formats.opensm_service import root_folder, under
from routegen.operations.host import reload_command
from routegen.operations.staging import deployable, unchanged
from routegen.operations.subnet_manager import Manager, ReadBack
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError, RoutingError


def install(
    bundle: Source,
    reload: str | None = None,
    *,
    read_back: str | None = None,
    settle: float | None = None,
    drained: bool = False,
) -> dict[str, Any]:
    """Put a bundle in the place of the one that OpenSM runs, by way of a repair's steps, with no restart.

    Parameters
    ----------
    bundle : path
        A repaired bundle, or a copy of an earlier one. It goes to the ``install_dir`` in its report.
    reload : str, optional
        A shell command that sends SIGHUP to OpenSM. The default is the one that does so on this system.
    read_back : str, optional
        A shell command that prints the switches' LFTs, ``dump_fts -n`` by default. No step is taken until they hold
        the one before.
    settle : float, optional
        The seconds that the switches get for each step, 30 by default. Given without `read_back`, it is a blind wait.
    drained : bool
        No jobs run, so any transition will do.

    Returns
    -------
    dict
        ``install_dir``, and the bundles that were ``installed`` there in turn.

    Raises
    ------
    RoutingError
        If the transition is not safe, and the jobs are not drained.
    InputError
        If the bundle needs a restart of OpenSM, or the switches do not take it.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("fattree2:4x2"), "updown")
    >>> report = routegen.write_bundle(routing, "in-service")
    >>> report = routegen.write_bundle(routing, "next.routes", install_dir="in-service")
    >>> routegen.install("next.routes", "true", settle=0)["installed"]
    ['next.routes']
    """
    bundle, manager = Path(bundle), Manager(reload or reload_command(), ReadBack.chosen(read_back, settle))
    with reading(bundle) as (new, report):
        target = under(root_folder(), report["install_dir"])
    with reading(target) as (old, old_report):
        pass
    installed = old_report["checksums"][layout.TABLES]
    has_live_lids = installed in _sums(report) or not changed_lids(old.fabric, new.fabric)
    if not has_live_lids or (old.fabric.lmc, old.lanes) != (new.fabric.lmc, new.lanes):
        cause = "its LIDs, LMC or lanes are not those of the installed bundle"
        raise InputError(f"{cause}, so it takes a restart of OpenSM. Use `routegen deploy`", str(bundle))

    way = _way(bundle, report, installed)
    if way is None and not drained and (reasons := transition_faults(old, new)):
        raise RoutingError(f"the transition is not safe: {'; '.join(reasons)}. Drain the jobs, and pass --drained")
    may_be_off = (matching(old.fabric, new.fabric) >= 0) & (new.fabric.endpoints.exit > 0)
    loaded = [*(way or {}).items(), (bundle, report["checksums"][layout.TABLES])]
    if way is not None and installed in report["steps"]:
        manager.signal()  # an earlier run may have ended before this step was loaded
        manager.read_back.wait_for(moved_to(old, new.fabric), may_be_off)
    for source, checksum in loaded:
        routing = _copy(source, checksum, target)
        manager.signal()
        if source != bundle or manager.read_back.command:
            manager.read_back.wait_for(moved_to(routing, new.fabric), may_be_off)
    return {"install_dir": str(target), "installed": [str(source) for source, _ in loaded]}


def _sums(report: Report) -> list[str]:
    """The checksums of the tables that a repair started from, and of its steps."""
    return [report.get("repaired_from", ""), *report.get("steps", ())]


def _way(bundle: Path, report: Report, installed: str) -> dict[Path, str] | None:
    """The steps still to take, with their tables' checksums, if a repair found a safe way from the installed tables."""
    sums = _sums(report)
    if installed not in sums or report.get("safe_steps") != len(sums):
        return None
    return {bundle / layout.STEP.format(step): sums[step] for step in range(sums.index(installed) + 1, len(sums))}


def _copy(source: Path, checksum: str, target: Path) -> Routing:
    with deployable(source) as (files, routing, report):
        if read_report(source / layout.REPORT)["checksums"][layout.TABLES] != checksum:
            raise InputError("this is not the bundle that the repair wrote; repair again", str(source))
        if files.resolve() != target.resolve():
            with unchanged(files, report):
                copy_files(files, target, layout.NAMES)
    return routing
