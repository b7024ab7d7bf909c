"""A bundle's files on their way into service."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from routegen.analysis.verify import verify
from routegen.bundle import layout
from routegen.bundle.folder import locked
from routegen.bundle.manifest import Report, read_report
from routegen.bundle.read import reading
from routegen.bundle.write import Destination, publish
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError, RoutingError


@contextmanager
def deployable(bundle: Path) -> Iterator[tuple[Path, Routing, Report]]:
    """A folder with the bundle's files, proved safe. An old bundle is written afresh, in a temporary folder.

    Format 1 has no hop weights, without which OpenSM builds multicast trees of its own, and its LFTs crash an OpenSM
    that starts on a part of the fabric.
    """
    with reading(bundle) as (routing, report):
        if routing.study_only:
            raise RoutingError(f"{bundle}: this bundle is for study only, and is not safe to deploy")
    if not (verdict := verify(routing)).safe:
        raise RoutingError(f"{bundle}: this bundle is not safe to deploy. {verdict.findings[0].message}")
    if report["format_version"] == layout.FORMAT_VERSION:
        yield bundle, routing, report
        return
    with TemporaryDirectory() as folder:
        yield Path(folder), routing, publish(routing, Destination.like(bundle, report, folder), None, {})


@contextmanager
def unchanged(folder: Path, report: Report) -> Iterator[None]:
    """Until the block ends, the folder holds the files that were checked."""
    with locked(folder, exclusive=False):
        if read_report(folder / layout.REPORT)["checksums"] != report["checksums"]:
            raise InputError("this bundle was replaced while it was checked", str(folder))
        yield
