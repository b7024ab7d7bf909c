"""A bundle, read from the very files that OpenSM would load."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from routegen.bundle import layout
from routegen.bundle.folder import locked
from routegen.bundle.manifest import Report, read_report, require
from routegen.fabric import Fabric
from routegen.formats import hostlist, lfts, lid_matrix, qos_policy
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source
from routegen.routing.model import Levels, Routing
from routegen.runtime.arrays import Ints, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import NO_ROUTE
from routegen.runtime.threads import begin

_SETTINGS = ("engine", "effort", "seed", "sl_per_direction", "lmc", "usual_load", "load_without_jobs")


def read_bundle(folder: Source) -> Routing:
    """Read a bundle from the very files that OpenSM would load.

    Parameters
    ----------
    folder : str or path
        What `write_bundle`, `compute` or `repair` wrote, in this version or an earlier one.

    Returns
    -------
    Routing
        The tables, on the fabric that they were made for.

    Raises
    ------
    InputError
        If any of its files is missing or has changed, `opensm.conf` included.

    Examples
    --------
    >>> _ = routegen.write_bundle(routegen.route(routegen.generate("torus:5")), "ring.routes")
    >>> routegen.read_bundle("ring.routes")
    <Routing on 1 lane(s) for <Fabric of 5 switches, 5 adapters, 0 routers, 10 cables>>
    """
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
    report = read_report(folder / layout.REPORT)
    # Checksums are taken while the files are parsed. One that is wrong explains any fault that parsing finds.
    wait_for_checks = begin(lambda name: _check(folder / name, report["checksums"][name]), list(report["checksums"]))
    try:
        return _parse(folder, report), report
    finally:
        wait_for_checks()


def check_steps(folder: Path, report: Report) -> None:
    """Check the files of the steps that lead to a repaired bundle. An installed copy has no steps."""
    for number, checksum in enumerate(report.get("steps", ()), 1):
        if (step := folder / layout.STEP.format(number)).exists():
            checksums = read_report(step / layout.REPORT)["checksums"]
            require(checksums[layout.TABLES] == checksum, "steps", folder / layout.REPORT)
            for name, expected in checksums.items():
                _check(step / name, expected)


def _parse(folder: Path, report: Report) -> Routing:
    fabric = _with_former_lids(read_fabric(folder / layout.FABRIC), report["assigned_lids"])
    require(all(map(fabric.find, report["managers"])), "managers", folder / layout.REPORT)
    virtual = {entry["lid"]: int(entry["guid"], 16) for entry in report.get("virtual_lids", ())}
    fabric = replace(fabric, virtual_lids=virtual) if virtual else fabric
    ports = lfts.read_all([folder / layout.TABLES], fabric, str(folder / layout.TABLES)).ports
    # OpenSM loads every entry, so none may be for a LID that the proof leaves out.
    is_routed = np.flatnonzero(ports.min(axis=1, initial=NO_ROUTE) != NO_ROUTE)
    require(
        bool(np.isin(is_routed, np.flatnonzero(fabric.lid_owner >= 0)).all()), "virtual_lids", folder / layout.REPORT
    )
    return Routing(
        fabric,
        ports[: len(fabric.lid_owner)],
        qos_policy.read(folder / layout.POLICY, fabric) if report["lanes"] > 1 else Levels.single(fabric),
        lid_matrix.read(folder / layout.MATRIX, fabric),
        tuple(fabric.find(guid)[0] for guid in report["managers"]),
        {key: report[key] for key in _SETTINGS if key in report},
        host_order=_host_order(fabric, report["host_order"], folder) if "host_order" in report else None,
    )


def _host_order(fabric: Fabric, listed: str, folder: Path) -> Ints:
    host_of, lids = {str(fabric.endpoints.lid[host]): host for host in fabric.hosts}, hostlist.expand(listed)
    require(sorted(lids) == sorted(host_of), "host_order", folder / layout.REPORT)
    return ints([host_of[lid] for lid in lids])


def _check(path: Path, checksum: str) -> None:
    """Of the bytes as they are, since OpenSM does not read gzip."""
    if not path.is_file():
        raise InputError("this file of the bundle is missing", str(path))
    try:
        with path.open("rb") as stream:
            found = hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", str(path)) from None
    if found != checksum:
        raise InputError("this file is damaged or was edited: its checksum is not the one in the report", str(path))


def _with_former_lids(fabric: Fabric, assigned: list[dict[str, Any]]) -> Fabric:
    former = {int(entry["guid"], 16): entry["former_lid"] for entry in assigned}
    addresses = {
        port: address._replace(former_lid=former.get(address.guid)) for port, address in fabric.addresses.items()
    }
    return replace(fabric, addresses=addresses)
