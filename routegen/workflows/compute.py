"""`compute`: from a dump of the fabric to a bundle."""

import time
from typing import Any

from routegen.bundle.deploy import require_safe_replacement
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
    drained: bool = False,
    **settings: Any,
) -> tuple[Routing, Report]:
    """Route the fabric in a dump, prove the tables safe, and write a bundle for OpenSM.

    Parameters
    ----------
    dump : path
        The fabric, in any format that `read_fabric` takes.
    folder : path
        The bundle. An earlier one there is replaced whole.
    traffic : path, optional
        A CSV file of flows to balance, in place of all-to-all traffic.
    opensm_conf : path, optional
        The site's opensm.conf, which is checked for conflicts and merged into the bundle's.
    install_dir : path, optional
        Where OpenSM will find the bundle, if not in `folder`.
    drained : bool
        No jobs run, so the bundle that OpenSM reads may be replaced by any other.
    **settings
        Passed on to `route`.

    Returns
    -------
    routing : Routing
    report : dict
        The content of the bundle's report.json.

    Raises
    ------
    InputError
        If a file cannot be understood, or the site's configuration conflicts with the bundle.
    RoutingError
        If the engine cannot route the fabric safely, or OpenSM reads `folder` and the transition is not safe.
    OutputError
        If the bundle cannot be written. The earlier one is then unchanged.

    Examples
    --------
    >>> routing, report = routegen.compute("topologies/fattree-damaged.ibnetdiscover", "tree.routes", engine="updown")
    >>> report["safe"], report["lanes"]
    (True, 1)
    """
    began = time.perf_counter()
    fabric = read_fabric(dump)
    fabric.require_routable()
    fabric = assign_lids(fabric)
    demand = read_traffic(traffic, fabric) if traffic else None
    destination = Destination.check(folder, opensm_conf, install_dir, fabric.lmc)
    read = time.perf_counter()
    routing = route(fabric, traffic=demand, **settings)
    seconds = {"read": read - began, "route": time.perf_counter() - read}
    if not drained:
        require_safe_replacement(destination.folder, routing, destination.site)
    return routing, publish(routing, destination, demand, seconds)
