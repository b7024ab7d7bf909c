"""Fabrics as they are after some years: parts lost, and cables plugged in wherever a port was free."""

import random
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import networkx as nx

from routegen.fabric.links import LANE_GBPS
from routegen.fabric.model import Cable, Fabric, Port
from routegen.runtime.errors import InputError


def without(fabric: Fabric, cables: Collection[Cable] = (), switches: Collection[int] = ()) -> Fabric:
    """The fabric less these cables and the switches with these GUIDs. An adapter goes with its last cable."""
    lost, gone = set(cables), set(switches)
    kept = tuple(cable for cable in fabric.cables if cable not in lost and not {cable.a.node, cable.b.node} & gone)
    ports = {port for cable in kept for port in cable[:2]} | {
        Port(guid, 0) for guid in fabric.switch_index.keys() - gone
    }
    present = {port.node for port in ports}
    addresses = {port: address for port, address in fabric.addresses.items() if port in ports}
    origin = fabric.origin if any(address.guid == fabric.origin for address in addresses.values()) else None
    nodes = {guid: node for guid, node in fabric.nodes.items() if guid in present}
    return Fabric(nodes, kept, addresses, origin, fabric.source)


def trunks_of(fabric: Fabric) -> list[Cable]:
    """The cables between switches."""
    return [
        cable for cable in fabric.cables if cable.a.node in fabric.switch_index and cable.b.node in fabric.switch_index
    ]


def _count(amount: float, total: int, what: str) -> int:
    if not 0 <= amount <= total or (amount > 1 and amount % 1):
        raise InputError(f"the {what} are a share below 1, or a whole number up to {total}, not {amount:g}")
    return round(amount * total) if amount < 1 else int(amount)


def fail(fabric: Fabric, *, cables: float = 0, switches: float = 0, seed: int = 1) -> Fabric:
    """Remove random switches, and then random cables between switches, without splitting the fabric.

    Parameters
    ----------
    fabric : Fabric
    cables, switches : float, default 0
        How many to remove: a count, or a share if below 1. A switch's hosts go with it.
    seed : int, default 1
        The same seed gives the same failures.

    Returns
    -------
    Fabric
        A new fabric. What is left keeps its GUIDs and LIDs.

    Raises
    ------
    InputError
        If so many cannot fail without splitting the fabric.

    Examples
    --------
    >>> routegen.fail(routegen.generate("torus:3x3"), cables=2)
    <Fabric of 9 switches, 9 adapters, 0 routers, 25 cables>
    """
    rng = random.Random(seed)
    graph = nx.Graph((cable.a.node, cable.b.node) for cable in trunks_of(fabric))
    gone = []
    for _ in range(_count(switches, len(fabric.switches), "switches to fail")):
        if len(graph) < 2:
            raise InputError("at least one switch must be left")
        gone.append(rng.choice(sorted(set(graph) - set(nx.articulation_points(graph)))))
        graph.remove_node(gone[-1])
    fabric = without(fabric, switches=gone)

    # Pulling cables in random order and sparing each bridge leaves the spanning tree that the reverse order builds.
    pieces: nx.utils.UnionFind[int] = nx.utils.UnionFind()
    trunks, spare = trunks_of(fabric), []
    for cable in rng.sample(trunks, len(trunks)):
        if pieces[cable.a.node] == pieces[cable.b.node]:
            spare.append(cable)
        pieces.union(cable.a.node, cable.b.node)
    if (count := _count(cables, len(trunks), "cables to fail")) > len(spare):
        raise InputError(f"only {len(spare)} cables can fail without splitting the fabric, not {count}")
    return without(fabric, spare[len(spare) - count :])


def slow_down(fabric: Fabric, cables: float, switches: float, seed: int) -> Fabric:
    """Run random cables between switches, and all cables of random switches, at the speed of the generation before."""
    if not (cables or switches):
        return fabric
    rng, trunks = random.Random(f"slow {seed}"), trunks_of(fabric)
    slow = set(rng.sample(trunks, _count(cables, len(trunks), "cables to slow down")))
    old = set(rng.sample(list(fabric.switch_index), _count(switches, len(fabric.switches), "switches to slow down")))
    before = {later: earlier for earlier, later in pairwise(speed for speed in LANE_GBPS if speed != "FDR10")}
    before["FDR10"] = "QDR"

    def slowed(cable: Cable) -> Cable:
        if cable not in slow and not {cable.a.node, cable.b.node} & old:
            return cable
        if cable.link.speed not in before:
            raise InputError(f"no speed is below {cable.link.speed}")
        return cable._replace(link=cable.link._replace(speed=before[cable.link.speed]))

    return replace(fabric, cables=tuple(map(slowed, fabric.cables)))


def shuffle_ports(fabric: Fabric, seed: int = 1) -> Fabric:
    """Plug each switch's cables into its ports in random order.

    Parameters
    ----------
    fabric : Fabric
    seed : int, default 1
        The same seed gives the same order.

    Returns
    -------
    Fabric
        A new fabric, in which the same nodes are joined.

    Examples
    --------
    >>> fabric = routegen.generate("torus:3x3")
    >>> shuffled = routegen.shuffle_ports(fabric)
    >>> shuffled.counts() == fabric.counts(), shuffled.cables == fabric.cables
    (True, False)
    """
    rng = random.Random(seed)
    moved = {
        Port(node.guid, old): Port(node.guid, new)
        for node in fabric.switches
        for old, new in enumerate(rng.sample(range(1, node.ports + 1), node.ports), 1)
    }
    ends = [(sorted([moved.get(a, a), moved.get(b, b)]), link) for a, b, link in fabric.cables]
    return replace(fabric, cables=tuple(sorted(Cable(a, b, link) for (a, b), link in ends)))
