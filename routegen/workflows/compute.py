"""`compute`: from a dump of the fabric to a bundle."""

import time
from typing import Any

from routegen.bundle.manifest import Report
from routegen.bundle.write import Destination, publish
from routegen.engines import route
from routegen.fabric.lids import assign_lids
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source
from routegen.formats.traffic_csv import read_traffic
from routegen.routing.model import Routing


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
