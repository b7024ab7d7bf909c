"""A fabric from a shape such as `torus:8x8x8`."""

import inspect
import re
from collections.abc import Callable, Hashable
from typing import NamedTuple

import networkx as nx

from routegen.fabric import shapes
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
    "mesh": Shape(shapes.mesh, "AxBx..."),
    "torus": Shape(shapes.torus, "AxBx..."),
    "hypercube": Shape(shapes.hypercube, "DIMENSIONS"),
    "hyperx": Shape(shapes.hyperx, "AxBx..."),
    "dragonfly": Shape(shapes.dragonfly, "SWITCHESxGLOBAL_PORTS[xGROUPS]"),
    "dragonflyplus": Shape(shapes.dragonfly_plus, "LEAVESxGROUPS"),
    "slimfly": Shape(shapes.slim_fly, "PRIME"),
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
    shape: str, *, hosts: int | None = None, parallel: int = 1, rate: str | None = None, seed: int = 1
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
        For the shape `random`.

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
    if layout.switches > MAX_LID:
        raise InputError(f"that is more switches than InfiniBand's {MAX_LID:,} LIDs", shape)
    if layout.degree * parallel > MAX_PORTS:
        raise InputError(f"a switch would need {layout.degree * parallel:,} ports, and has at most {MAX_PORTS}", shape)
    lids = layout.switches + (layout.leaves or layout.switches) * (layout.hosts("leaf") if hosts is None else hosts)
    if lids > MAX_LID:
        raise InputError(f"the fabric needs {lids:,} LIDs, and InfiniBand has {MAX_LID:,}", shape)
    graph: nx.MultiGraph[Hashable] = nx.MultiGraph(layout.edges())
    for switch in graph:
        graph.nodes[switch]["hosts"] = layout.hosts(str(switch))
    return from_networkx(graph, hosts, rate, parallel)
