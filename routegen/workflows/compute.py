"""`compute`: from a dump of the fabric to a bundle."""

import time
from collections.abc import Iterable
from typing import Any

from routegen.bundle.deploy import require_safe_replacement
from routegen.bundle.jobs import job_entries
from routegen.bundle.manifest import Report
from routegen.bundle.write import Destination, publish
from routegen.engines import route
from routegen.fabric.lids import with_lmc
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source
from routegen.formats.squeue import jobs_from
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.compiled import stopwatch
from routegen.sim.traffic import traffic_for
from routegen.workflows.job_routing import require_one_purpose, route_jobs


def compute(
    dump: Source,
    folder: Source,
    *,
    traffic: Source | None = None,
    jobs: Source | Iterable[Job] | None = None,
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
    traffic : str or path, optional
        A pattern such as ``"shift:3"``, or a CSV file of flows, to balance in place of all-to-all traffic.
    jobs : path or iterable of Job, optional
        The jobs that run, as `read_jobs` takes them. The engine's tables are fitted to them by `route_jobs`.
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
    require_one_purpose(jobs, traffic, settings.get("lanes", 1))
    began, seed = time.perf_counter(), settings.get("seed", 1)
    fabric = read_fabric(dump)
    fabric.require_routable()
    fabric = with_lmc(fabric, lmc := settings.get("lmc"))
    demand = traffic_for(fabric, traffic, seed)
    running = None if jobs is None else jobs_from(jobs, fabric)
    destination = Destination.check(folder, opensm_conf, install_dir, fabric.lmc, lmc is not None)
    read = time.perf_counter()
    with stopwatch() as elapsed:
        plain = route(fabric, traffic=demand, **settings)
        routing = route_jobs(plain, running, seed) if running else plain
        spent = elapsed()
    seconds = {"read": read - began, "load": time.perf_counter() - read - spent, "route": spent}
    if not drained:
        require_safe_replacement(destination.folder, routing, destination.site)
    noted = {} if running is None else job_entries(routing, running, plain)
    return routing, publish(routing, destination, demand, seconds, **noted)
