"""Putting a bundle in the place of the one that OpenSM runs, without a restart."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from routegen.analysis.differences import diff
from routegen.analysis.fabric_changes import changed_lids, moved_to
from routegen.analysis.verify import verify
from routegen.bundle import layout
from routegen.bundle.folder import replacing
from routegen.bundle.manifest import Report
from routegen.bundle.read import reading
from routegen.formats.files import Source, opened
from routegen.operations.subnet_manager import Manager
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError, RoutingError


def install(
    bundle: Source, reload: str, *, read_back: str | None = None, settle: float = 30.0, drained: bool = False
) -> dict[str, Any]:
    """Copy a bundle to its `install_dir`, by way of a repair's steps, and run `reload` after each.

    Raises `RoutingError` if the transition is not safe, unless the jobs are `drained`.
    """
    bundle, manager = Path(bundle), Manager(reload, read_back, settle)
    with reading(bundle) as (new, report):
        target = Path(report["install_dir"])
    if target.resolve() == bundle.resolve():
        raise InputError("this bundle is installed where it is, so OpenSM only needs a signal", str(bundle))
    with reading(target) as (old, old_report):
        pass
    installed = old_report["checksums"][layout.TABLES]
    has_live_lids = installed in _sums(report) or not changed_lids(old.fabric, new.fabric)
    if not has_live_lids or (old.fabric.lmc, old.lanes) != (new.fabric.lmc, new.lanes):
        cause = "its LIDs, LMC or lanes are not those of the installed bundle"
        raise InputError(f"{cause}, so deploy it with a restart of OpenSM", str(bundle))

    way = _way(bundle, report, installed)
    if way is None and not drained and (reasons := diff(old, new)["transition_reasons"]):
        raise RoutingError(f"the transition is not safe: {'; '.join(reasons)}. Drain the jobs, and pass --drained")
    loaded = [*(way or {}).items(), (bundle, report["checksums"][layout.TABLES])]
    if way is not None and installed in report["steps"]:
        manager.signal()  # an earlier run may have ended before this step was loaded
        manager.wait_for(moved_to(old, new.fabric))
    for source, checksum in loaded:
        routing = _copy(source, checksum, target)
        manager.signal()
        if source != bundle or read_back:
            manager.wait_for(moved_to(routing, new.fabric))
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
    def chunks(path: Path) -> Iterator[bytes]:
        with opened(path) as stream:
            yield from iter(partial(stream.read, 1 << 19), b"")

    with reading(source) as (routing, report):
        if report["checksums"][layout.TABLES] != checksum:
            raise InputError("this is not the bundle that the repair wrote; repair again", str(source))
        if routing.study_only or not verify(routing).safe:
            raise RoutingError(f"{source}: this bundle is not safe to deploy")
        with replacing(target, layout.NAMES) as draft:
            for path in filter(Path.exists, map(source.joinpath, layout.NAMES)):
                draft.add(path.name, chunks(path), path.stat().st_mode & 0o777)
    return routing
