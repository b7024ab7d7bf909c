"""A fabric from a shape such as `torus:8x8x8`."""

import inspect
import re
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

import networkx as nx

from routegen.fabric import field_shapes, shapes, site_shapes
from routegen.fabric.failures import slow_down
from routegen.fabric.graphs import from_networkx
from routegen.fabric.model import Fabric
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID, MAX_PORTS


class Shape(NamedTuple):
    layout: Callable[..., shapes.Layout]
    sizes: str


SHAPES = {
    "fattree2": Shape(shapes.fat_tree2, "LEAVESxSPINES"),
    "fattree3": Shape(shapes.fat_tree3, "RADIX[xPODS[xUPLINKS]]"),
    "kary": Shape(shapes.k_ary_n_tree, "KxN"),
    "xgft": Shape(site_shapes.xgft, "DOWNxUP[xDOWNxUP...]"),
    "uneven": Shape(site_shapes.uneven, "PODSxLEAVESxSPINES[xCORES]"),
    "directors": Shape(site_shapes.directors, "LEAVESxDIRECTORS[xCABLES[xRADIX]]"),
    "enclosures": Shape(site_shapes.enclosures, "LOWERxUPPERxLINE_CHIPS[xRADIX[xUPLINKS]]"),
    "rails": Shape(site_shapes.rails, "RAILSxNODESxUNITS[xSPINES[xCORES]]"),
    "islands": Shape(site_shapes.islands, "ISLANDSxLEAVESxSPINESxCABLES"),
    "mesh": Shape(shapes.mesh, "AxBx..."),
    "torus": Shape(shapes.torus, "AxBx..."),
    "hypercube": Shape(shapes.hypercube, "DIMENSIONS"),
    "hyperx": Shape(shapes.hyperx, "AxBx..."),
    "dragonfly": Shape(shapes.dragonfly, "SWITCHESxGLOBAL_PORTS[xGROUPS]"),
    "dragonflyplus": Shape(shapes.dragonfly_plus, "LEAVESxGROUPS"),
    "slimfly": Shape(field_shapes.slim_fly, "PRIME_POWER"),
    "polarfly": Shape(field_shapes.polar_fly, "PRIME_POWER"),
    "kautz": Shape(shapes.kautz, "DEGREExLENGTH"),
    "random": Shape(shapes.random_regular, "SWITCHESxDEGREE"),
}


def parse_shape(shape: str) -> tuple[str, tuple[int, ...]]:
    """A key of `SHAPES`, and sizes that its layout takes."""
    name, *sizes = re.split(r"[:\s,]+|(?<=\d)[x\u00d7]", shape.strip().lower())
    name = re.sub(r"[-_]", "", name).replace("+", "plus")
    if name not in SHAPES:
        choices = ", ".join(f"{name}:{each.sizes}" for name, each in SHAPES.items())
        raise InputError(f"there is no shape {name!r}; choose from {choices}")
    usage = f"write {name}:{SHAPES[name].sizes}"
    if not sizes or not all(re.fullmatch(r"0*[1-9][0-9]{0,8}", size) for size in sizes):
        raise InputError(f"sizes are whole numbers from 1; {usage}", shape)
    try:
        inspect.signature(SHAPES[name].layout).bind(*sizes, **_seeded(name, 0))
    except TypeError:
        raise InputError(f"that is the wrong number of sizes; {usage}", shape) from None
    return name, tuple(map(int, sizes))


def _seeded(name: str, seed: int) -> dict[str, int]:
    return {"seed": seed} if "seed" in inspect.signature(SHAPES[name].layout).parameters else {}


def generate(
    shape: str,
    *,
    hosts: int | None = None,
    parallel: int = 1,
    rate: str | None = None,
    seed: int = 1,
    upper_hosts: int = 0,
    slow_cables: float = 0,
    slow_switches: float = 0,
) -> Fabric:
    """Make a fabric of a regular or random shape.

    Parameters
    ----------
    shape : str
        A name and its sizes, such as `torus:8x8x8` or `fattree3:36`. `routegen generate --help` lists them.
    hosts : int, optional
        Hosts on each switch that has any. The default depends on the shape, and more than that tapers a fat tree.
    parallel : int, default 1
        Cables between neighbouring switches.
    rate : str, default "4xEDR"
        The width and speed of every cable.
    seed : int, default 1
        For the shapes `random` and `uneven`, and for the choice of what is slow.
    upper_hosts : int, default 0
        Hosts on each switch that would have none, such as storage servers on the spines.
    slow_cables, slow_switches : float, default 0
        How many cables between switches, and how many switches with all their cables, run at the speed of the
        generation before: a count, or a share if below 1.

    Returns
    -------
    Fabric

    Raises
    ------
    InputError
        If the shape is unknown, or needs more ports or LIDs than InfiniBand has.

    Examples
    --------
    >>> routegen.generate("fattree2:4x2", hosts=3)
    <Fabric of 6 switches, 12 adapters, 0 routers, 20 cables>
    """
    name, sizes = parse_shape(shape)
    layout = SHAPES[name].layout(*sizes, **_seeded(name, seed))
    if min(hosts or 0, upper_hosts) < 0:
        raise InputError("hosts number 0 or more")
    if layout.switches > MAX_LID:
        raise InputError(f"that is more switches than InfiniBand's {MAX_LID:,} LIDs", shape)
    if layout.degree * parallel > MAX_PORTS:
        raise InputError(f"a switch would need {layout.degree * parallel:,} ports, and has at most {MAX_PORTS}", shape)
    lids = layout.switches + (layout.leaves or layout.switches) * (layout.hosts("leaf") if hosts is None else hosts)
    if lids > MAX_LID:
        raise InputError(f"the fabric needs {lids:,} LIDs, and InfiniBand has {MAX_LID:,}", shape)
    graph: nx.MultiGraph[Hashable] = nx.MultiGraph(layout.edges())
    for switch in graph:
        usual = layout.hosts(str(switch))
        graph.nodes[switch]["hosts"] = upper_hosts if not usual else usual if hosts is None else hosts
    fabric = _with_adapter_names(from_networkx(graph, None, rate, parallel), layout)
    return slow_down(fabric, slow_cables, slow_switches, seed)


def _with_adapter_names(fabric: Fabric, layout: shapes.Layout) -> Fabric:
    if not layout.adapter:
        return fabric
    nodes, ends = dict(fabric.nodes), fabric.endpoints
    for host in fabric.hosts:
        switch, guid = ends.switch[host], ends.ports[host].node
        if layout.hosts(leaf := fabric.switches[switch].name):
            name = layout.adapter(leaf, int(ends.exit[host]) - 1, int(fabric.hosts_by_switch[switch]))
            nodes[guid] = nodes[guid]._replace(name=name)
    return replace(fabric, nodes=nodes)
