"""A bundle, read from the very files that OpenSM would load."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from routegen.bundle import layout
from routegen.bundle.folder import locked
from routegen.bundle.manifest import Report, read_report, require
from routegen.fabric import Fabric
from routegen.formats import lfts, lid_matrix, qos_policy
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source
from routegen.routing.model import Levels, Routing
from routegen.runtime.errors import InputError
from routegen.runtime.threads import begin

_SETTINGS = ("engine", "effort", "seed", "sl_per_direction", "usual_load")


def read_bundle(folder: Source) -> Routing:
    """Raises `InputError` if any file that the proof covers is missing or has changed."""
    with reading(folder) as (routing, _):
        return routing


@contextmanager
def reading(folder: Source) -> Iterator[tuple[Routing, Report]]:
    """A bundle's routing and its report. No other run replaces its files until the block ends."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(Path(folder), exclusive=False))
            found = _read(Path(folder))
        except OSError as error:
            raise InputError(f"cannot read the bundle: {error.strerror}", str(folder)) from None
        yield found


def _read(folder: Path) -> tuple[Routing, Report]:
    if not folder.is_dir() or not (folder / layout.REPORT).exists():
        raise InputError(f"this is not a bundle, which is a folder with a {layout.REPORT}", str(folder))
    report = read_report(path := folder / layout.REPORT)
    names = [layout.TABLES, layout.MATRIX, layout.LIDS, layout.FABRIC] + [layout.POLICY] * (report["lanes"] > 1)
    require(report["checksums"].keys() >= set(names), "checksums", path)
    # Checksums are taken while the files are parsed. One that is wrong explains any fault that parsing finds.
    wait_for_checks = begin(lambda name: _check(folder / name, report["checksums"][name]), names)
    try:
        return _parse(folder, report), report
    finally:
        wait_for_checks()


def _parse(folder: Path, report: Report) -> Routing:
    fabric = _with_former_lids(read_fabric(folder / layout.FABRIC), report["assigned_lids"])
    require(all(map(fabric.find, report["managers"])), "managers", folder / layout.REPORT)
    return Routing(
        fabric,
        lfts.read(folder / layout.TABLES, fabric),
        qos_policy.read(folder / layout.POLICY, fabric) if report["lanes"] > 1 else Levels.single(fabric),
        lid_matrix.read(folder / layout.MATRIX, fabric),
        tuple(fabric.find(guid)[0] for guid in report["managers"]),
        {key: report[key] for key in _SETTINGS if key in report},
    )


def _check(path: Path, checksum: str) -> None:
    """Of the bytes as they are, since OpenSM does not read gzip."""
    if not path.is_file():
        raise InputError("this file of the bundle is missing", str(path))
    with path.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != checksum:
            raise InputError("this file is damaged or was edited: its checksum is not the one in the report", str(path))


def _with_former_lids(fabric: Fabric, assigned: list[dict[str, Any]]) -> Fabric:
    former = {int(entry["guid"], 16): entry["former_lid"] for entry in assigned}
    addresses = {
        port: address._replace(former_lid=former.get(address.guid)) for port, address in fabric.addresses.items()
    }
    return replace(fabric, addresses=addresses)
