"""Judging tables that are on disk: a bundle, or the dumps of a running fabric."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from routegen.analysis.fabric_changes import carried_over, changed_lids, fabric_changes
from routegen.analysis.figures import Figures, measure
from routegen.analysis.verdict import Finding, Verdict
from routegen.analysis.verify import verify
from routegen.bundle.read import read_bundle
from routegen.bundle.sources import is_bundle
from routegen.fabric import Fabric
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source
from routegen.formats.live_tables import read_tables
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError


class Laid(NamedTuple):
    """Tables on a fabric as it is now."""

    routing: Routing
    changes: dict[str, list[str]]  # since a bundle was made
    faults: tuple[Finding, ...] = ()  # that the tables themselves do not show


def lay_on(fabric: Fabric, tables: Source, **more_dumps: Source | None) -> Laid:
    if not is_bundle(tables):
        return Laid(read_tables(fabric, tables, **more_dumps), {})
    if any(more_dumps.values()):
        raise InputError("a bundle has its own multicast tree, SLs and lanes", str(tables))
    made = read_bundle(tables)
    stale = tuple(_stale_matrix_rows(made.fabric, fabric))
    return Laid(carried_over(made, fabric), fabric_changes(made.fabric, fabric), stale)


def judge(routing: Routing, faults: tuple[Finding, ...] = ()) -> tuple[Verdict, Figures | None]:
    """There are no figures if some host is not reached, and the verdict says which."""
    verdict = verify(routing)
    verdict = replace(verdict, findings=(*faults, *verdict.findings))
    try:
        return verdict, measure(routing)
    except InputError:
        return verdict, None


def audit(dump: Source, tables: Source, *, strict: bool = False, **more_dumps: Source | None) -> dict[str, Any]:
    """The verdict and figures of tables on a fabric. For a bundle, also what has changed since it was made."""
    routing, changes, faults = lay_on(read_fabric(dump), tables, **more_dumps)
    verdict, figures = judge(routing, faults)
    found = {"safe": verdict.safe if strict else verdict.carries_jobs, "lanes": routing.lanes}
    return verdict.as_json() | found | {"figures": figures and figures.as_json(), "changes": changes}


def _stale_matrix_rows(made_for: Fabric, fabric: Fabric) -> Iterator[Finding]:
    """OpenSM matches the tables' entries by GUID, but the hop matrix's rows by LID alone."""
    for port, was, now in changed_lids(made_for, fabric):
        if now and not port.number:
            yield Finding(
                "multicast",
                f"Switch {fabric.label(port.node)} has LID {now}, but the hop matrix knows it as {was}, so its hosts "
                "drop out of multicast. Repair the bundle, or restart OpenSM with its guid2lid",
            )
