"""What there is to simulate: tables, or a shape."""

from typing import Any

from routegen.bundle.sources import read_sides
from routegen.fabric import Fabric
from routegen.fabric.generate import generate, parse_shape
from routegen.fabric.links import Link
from routegen.formats.fabrics import is_shape
from routegen.formats.files import Source
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError
from routegen.sim.grid_network import GridNetwork
from routegen.sim.network import Network
from routegen.sim.settings import Router
from routegen.sim.table_network import TableNetwork

Subject = Routing | Fabric | GridNetwork | Source

_FROM_COORDINATES = ("mesh", "torus", "hypercube")


def usual_router(subject: Subject, **settings: Any) -> Router:
    """InfiniBand's switch for a fabric, and the small one for coordinates or where the settings need single queues."""
    is_grid = isinstance(subject, GridNetwork) or (
        isinstance(subject, str) and is_shape(subject) and parse_shape(subject)[0] in _FROM_COORDINATES
    )
    special = settings.get("switching") == "wormhole" or any(
        map(settings.get, ("output_flits", "adaptive_lanes", "set_aside"))
    )
    queues = settings.get("queues", "single" if is_grid or special else "virtual")
    return Router.infiniband(**settings) if queues == "virtual" else Router(**settings)


def network_of(subject: Subject, dump: Source | None, rate: str | None, cable_delays: Source | None) -> Network:
    """A fabric without tables, and a shape without coordinates, are routed by the default engine."""
    if isinstance(subject, str) and is_shape(subject):
        name, sizes = parse_shape(subject)
        if name in _FROM_COORDINATES:
            sizes = (2,) * min(sizes[0], 64) if name == "hypercube" else sizes
            subject = GridNetwork(sizes, name == "torus", (Link.parse(rate) if rate else Link()).gbps)
        else:
            subject = generate(subject, rate=rate)
    elif rate:
        raise InputError("a rate is for shapes, as a fabric's cables have their own")

    if dump and isinstance(subject, GridNetwork | Routing | Fabric):
        raise InputError("a dump of the fabric goes with tables in a file, and this has its own cabling", str(dump))
    if isinstance(subject, GridNetwork):
        if cable_delays:
            raise InputError("the cables of this shape are all alike; `generate` it as a file to vary them")
        return subject
    if not isinstance(subject, Routing | Fabric):
        (subject,) = read_sides(subject, dump=dump)
    if isinstance(subject, Fabric):
        from routegen.engines import route

        subject = route(subject)
    return TableNetwork(subject, cable_delays)
