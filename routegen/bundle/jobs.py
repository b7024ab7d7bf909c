"""Whole jobs, from files to files."""

import time
from pathlib import Path
from typing import Any

from routegen.bundle.read import read_bundle
from routegen.bundle.report import Report
from routegen.bundle.write import Destination, publish
from routegen.engines import route
from routegen.errors import InputError
from routegen.fabric.lids import assign_lids
from routegen.formats import ibdmchk
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source, replace_files
from routegen.formats.traffic import read_traffic
from routegen.routing import Routing

EXPORTS = {"ibdmchk": ibdmchk.render}


def compute(
    dump: Source,
    folder: Source,
    *,
    traffic: Source | None = None,
    opensm_conf: Source | None = None,
    install_dir: Source | None = None,
    **settings: Any,
) -> tuple[Routing, Report]:
    """Read, route, verify, measure and write. `settings` are those of `route`."""
    began = time.perf_counter()
    fabric = read_fabric(dump)
    fabric.require_routable()
    fabric = assign_lids(fabric)
    demand = read_traffic(traffic, fabric) if traffic else None
    destination = Destination.check(folder, opensm_conf, install_dir, fabric.lmc)
    read = time.perf_counter()
    routing = route(fabric, traffic=demand, **settings)
    return routing, publish(routing, destination, demand, {"read": read - began, "route": time.perf_counter() - read})


def export(bundle: Source, form: str, folder: Source) -> list[Path]:
    """Write a bundle in another program's format, and return the files."""
    if form not in EXPORTS:
        raise InputError(f"there is no format {form!r}; choose from {', '.join(EXPORTS)}")
    contents = {Path(folder) / name: chunks for name, chunks in EXPORTS[form](read_bundle(bundle)).items()}
    replace_files(contents)
    return list(contents)
