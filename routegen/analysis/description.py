"""What a fabric is made of, and what is odd about it."""

from collections import Counter
from typing import Any

import networkx as nx

from routegen.fabric import Fabric
from routegen.fabric.lids import assign_lids
from routegen.runtime.errors import InputError

_EXAMPLES = 5


def describe(fabric: Fabric) -> dict[str, Any]:
    """Count a fabric's parts and list what is odd about it, as `routegen info --json` does.

    Parameters
    ----------
    fabric : Fabric

    Returns
    -------
    dict
        The counts `switches`, `adapters`, `routers`, `cables`, `hosts`, `switch_cables` and `pieces`, the `lmc`, the
        number of cables at each of the `rates`, and a list of `oddities` as sentences.

    Examples
    --------
    >>> info = routegen.describe(routegen.generate("torus:3x3"))
    >>> info["rates"], info["oddities"]
    ({'4xEDR': 27}, [])
    """
    rates = Counter(str(cable.link) for cable in fabric.cables)
    return {
        **fabric.counts(),
        "hosts": len(fabric.hosts),
        "switch_cables": len(fabric.channels.src) // 2,
        "lmc": fabric.lmc,
        "pieces": len(fabric.pieces),
        "rates": dict(rates.most_common()),
        "oddities": _oddities(fabric),
    }


def _oddities(fabric: Fabric) -> list[str]:
    found = []

    def note(what: str, cases: list[str]) -> None:
        if cases:
            more = "; ..." * (len(cases) > _EXAMPLES)
            found.append(f"{what} ({len(cases):,}): {'; '.join(cases[:_EXAMPLES])}{more}")

    try:
        fabric.require_routable()
        assigned = assign_lids(fabric).addresses
    except InputError as error:
        found.append(f"Cannot be routed: {error}")
    else:
        moved = [port for port, address in assigned.items() if port.number and address.former_lid is not None]
        note("End ports whose LID is missing, invalid or taken", [fabric.port_label(port) for port in sorted(moved)])

    trunks = [cable for cable in fabric.cables if {cable.a.node, cable.b.node} <= fabric.switch_index.keys()]
    note("Cables from a switch to itself", [fabric.port_label(a) for a, b, _ in trunks if a.node == b.node])
    for what, cables in (("switch", trunks), ("host", sorted(set(fabric.cables) - set(trunks)))):
        usual = Counter(cable.link.gbps for cable in cables).most_common(1)
        slow = [f"{fabric.port_label(a)} at {link}" for a, _, link in cables if link.gbps < usual[0][0]]
        note(f"Slower than most {what} cables", slow)
    graph: nx.MultiGraph[int] = nx.MultiGraph((a.node, b.node) for a, b, _ in trunks if a.node != b.node)
    bridges = [f"{fabric.label(one)} - {fabric.label(other)}" for one, other in sorted(nx.bridges(graph))]
    note("Single cables whose loss would split the fabric", bridges)
    note("Switches with fewer cables to other switches than most of their level", _short_of_cables(fabric, graph))
    if len({address.lmc for port, address in fabric.addresses.items() if port.number}) > 1:
        found.append(
            f"End ports differ in LMC. OpenSM has one value for all, so routegen uses the highest, {fabric.lmc}"
        )
    return found


def _short_of_cables(fabric: Fabric, graph: "nx.MultiGraph[int]") -> list[str]:
    """A switch's level is its distance from the nearest host."""
    leaves = {fabric.switches[switch].guid for switch in fabric.endpoints.switch[fabric.hosts].tolist()} & set(graph)
    short = []
    for level in nx.bfs_layers(graph, sorted(leaves)):
        usual, count = Counter(graph.degree[guid] for guid in level).most_common(1)[0]
        if 2 * count > len(level):
            lacking = sorted(guid for guid in level if graph.degree[guid] < usual)
            short += [f"{fabric.label(guid)} has {graph.degree[guid]} of {usual}" for guid in lacking]
    return short
