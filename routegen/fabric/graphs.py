"""Fabrics to and from NetworkX graphs."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import networkx as nx

from routegen.fabric.links import Link
from routegen.fabric.model import Address, Cable, Fabric, Kind, Node, Port
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID, MAX_LMC, MAX_PORTS
from routegen.runtime.text import printable

# Locally administered, so that no real device has them. ibsim gives a port its node's GUID plus its number.
_FIRST_GUID = {
    Kind.SWITCH: 0x0200_0001_0000_0000,
    Kind.ADAPTER: 0x0200_0002_0000_0000,
    Kind.ROUTER: 0x0200_0003_0000_0000,
}


def to_networkx(fabric: Fabric) -> "nx.MultiGraph[str]":
    """Convert a fabric to a NetworkX graph, from which `from_networkx` gives the same fabric back.

    Parameters
    ----------
    fabric : Fabric

    Returns
    -------
    networkx.MultiGraph
        A node for each switch, adapter and router, keyed by its GUID in hexadecimal, with the attributes `kind`, `name`
        and `ports`. An edge for each cable, with its `rate` and the ports, GUIDs and LIDs at its ends.

    Examples
    --------
    >>> graph = routegen.to_networkx(routegen.generate("torus:3x3"))
    >>> graph.number_of_nodes(), graph.number_of_edges()
    (18, 27)
    """
    graph: nx.MultiGraph[str] = nx.MultiGraph()
    if fabric.origin:
        graph.graph["origin"] = f"{fabric.origin:#018x}"

    def addressed(port: Port, prefix: str) -> dict[str, Any]:
        if address := fabric.addresses.get(port):
            return {
                f"{prefix}port_guid": f"{address.guid:#018x}",
                f"{prefix}lid": address.lid,
                f"{prefix}lmc": address.lmc,
            }
        return {}

    for guid, node in sorted(fabric.nodes.items()):
        key = f"{guid:#018x}"
        own = addressed(Port(guid, 0), "") | ({"lft_size": node.lft_size} if node.lft_size else {})
        graph.add_node(key, guid=key, kind=node.kind.value, name=node.name, ports=node.ports, **own)
    for a, b, link in fabric.cables:
        ends = {
            "a": f"{a.node:#018x}",
            "a_port": a.number,
            "b_port": b.number,
            **addressed(a, "a_"),
            **addressed(b, "b_"),
            **({"operational_lanes": link.operational_lanes} if link.operational_lanes else {}),
        }
        graph.add_edge(f"{a.node:#018x}", f"{b.node:#018x}", rate=str(link), lanes=link.lanes, **ends)
    return graph


def from_networkx(
    graph: "nx.Graph[Any]", hosts: int | None = None, rate: str | None = None, parallel: int = 1
) -> Fabric:
    """Make a fabric from a NetworkX graph, whose nodes become switches and whose edges become cables.

    A node's attribute `kind` may make it an `adapter` or a `router`, and `hosts` gives a switch that many hosts. An
    edge's attribute `rate` is such as `4xHDR`. Two opposite edges of a directed graph are one cable.

    Parameters
    ----------
    graph : networkx.Graph
        Of any kind. What it does not say of ports, GUIDs and LIDs is filled in.
    hosts : int, optional
        Hosts on each switch that has any. If the graph says nothing of hosts or adapters, every switch has some, by
        default one.
    rate : str, optional
        Of the cables that have none. The default is 4xEDR, or the commonest rate if every edge has one.
    parallel : int, default 1
        Cables for each edge.

    Returns
    -------
    Fabric

    Raises
    ------
    InputError
        If an attribute is unusable, or the fabric needs more ports or LIDs than InfiniBand has.

    Examples
    --------
    >>> import networkx as nx
    >>> routegen.from_networkx(nx.petersen_graph(), hosts=2)
    <Fabric of 10 switches, 20 adapters, 0 routers, 35 cables>
    """
    if parallel < 1 or (hosts or 0) < 0:
        raise InputError("parallel cables number 1 or more, and hosts 0 or more")
    try:
        rates = Counter(each.get("rate") for _, _, each in graph.edges(data=True))
        link = Link.parse(rate or (str(rates.most_common(1)[0][0]) if rates and None not in rates else str(Link())))
        return _Builder(graph.to_undirected() if graph.is_directed() else graph, link).build(hosts, parallel)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"an attribute of the graph has an unusable value: {error}") from None


def _count(value: Any) -> int:
    if float(value) < 0 or float(value) % 1:
        raise ValueError(f"{value} is no number of hosts")
    return int(value)


class _Builder:
    def __init__(self, graph: "nx.Graph[Any]", link: Link) -> None:
        self.graph, self.link = graph, link
        self.nodes: dict[int, Node] = {}
        self.addresses: dict[Port, Address] = {}
        self.cables: list[Cable] = []
        self.used: set[Port] = set()
        self.last_port: Counter[int] = Counter()
        self.made: Counter[Kind] = Counter()

    def build(self, hosts: int | None, parallel: int) -> Fabric:
        data: Mapping[Hashable, dict[str, Any]] = self.graph.nodes
        described = any("hosts" in each or each.get("kind", "switch") != "switch" for each in data.values())
        usual = 0 if described else 1 if hosts is None else hosts
        counts = {key: _count(each.get("hosts", usual)) for key, each in data.items()}
        if hosts is not None:
            counts = {key: hosts if count else 0 for key, count in counts.items()}
        if (lids := len(data) + sum(counts.values())) > MAX_LID:
            raise InputError(f"the fabric needs {lids:,} LIDs, and InfiniBand has {MAX_LID:,}")

        guid = {key: self.add_node(str(each.get("name", key)), each) for key, each in data.items()}
        edges = [
            (b, a, each) if str(b) == each.get("a") else (a, b, each) for a, b, each in self.graph.edges(data=True)
        ]
        for a, b, each in edges:
            if "a_port" in each:
                self.add_cable(guid[a], guid[b], each)
        for key, count in counts.items():
            for _ in range(count):
                self.add_cable(
                    guid[key], self.add_node(f"host{self.made[Kind.ADAPTER]:05} HCA-1", {"kind": "adapter"}), {}
                )
        for a, b, each in edges:
            for _ in range(parallel - ("a_port" in each)):
                self.add_cable(
                    guid[a], guid[b], {key: each[key] for key in each.keys() & {"rate", "lanes", "operational_lanes"}}
                )

        if len({address.guid for address in self.addresses.values()}) < len(self.addresses):
            raise InputError("two ports of the graph have the same GUID")
        origin = int(self.graph.graph["origin"], 16) if "origin" in self.graph.graph else None
        fabric = Fabric(self.nodes, tuple(sorted(self.cables)), self.addresses, origin)
        if any(address.lid for address in self.addresses.values()):
            return fabric
        ends_first = sorted(self.addresses, key=lambda port: not port.number)
        numbered = {port: self.addresses[port]._replace(lid=lid) for lid, port in enumerate(ends_first, 1)}
        return replace(fabric, addresses=numbered)

    def add_node(self, name: str, data: Mapping[str, Any]) -> int:
        kind = Kind(data.get("kind", "switch"))
        guid = int(data["guid"], 16) if "guid" in data else _FIRST_GUID[kind] + 256 * self.made[kind]
        if guid in self.nodes or not 0 < guid < (1 << 64) - 256:
            raise InputError(f'the GUID of "{name}" is invalid or taken')
        self.made[kind] += 1
        ports = min(max(int(data.get("ports", 1)), 1), MAX_PORTS)
        lft_size = min(max(int(data.get("lft_size", 0)), 0), 0xFFFF) if kind is Kind.SWITCH else 0
        self.nodes[guid] = Node(guid, kind, printable(name), ports, lft_size)
        if kind is Kind.SWITCH:
            self.add_address(Port(guid, 0), data, "")
        return guid

    def add_address(self, port: Port, data: Mapping[str, Any], prefix: str) -> None:
        guid = int(data.get(f"{prefix}port_guid", hex(port.node + port.number)), 16)
        lid, lmc = int(data.get(f"{prefix}lid", 0)), int(data.get(f"{prefix}lmc", 0))
        if not (0 < guid < 1 << 64 and 0 <= lid <= 0xFFFF and 0 <= lmc <= MAX_LMC):
            raise InputError(f'a GUID, LID or LMC of "{self.nodes[port.node].name}" is out of range')
        self.addresses[port] = Address(guid, lid, lmc)

    def add_cable(self, a: int, b: int, data: Mapping[str, Any]) -> None:
        link = Link.parse(str(data["rate"])) if "rate" in data else self.link
        ends = sorted([self.plug(a, data, "a_"), self.plug(b, data, "b_")])
        lanes, operational = (max(int(data.get(key, 0)), 0) for key in ("lanes", "operational_lanes"))
        self.cables.append(Cable(ends[0], ends[1], link._replace(lanes=lanes, operational_lanes=operational)))

    def plug(self, guid: int, data: Mapping[str, Any], prefix: str) -> Port:
        node, port = self.nodes[guid], Port(guid, int(data.get(f"{prefix}port", self.last_port[guid] + 1)))
        if not 1 <= port.number <= MAX_PORTS:
            raise InputError(f'"{node.name}" needs port {port.number}, and a node has ports 1 to {MAX_PORTS}')
        if port in self.used:
            raise InputError(f'port {port.number} of "{node.name}" is used twice')
        self.used.add(port)
        self.last_port[guid] = max(self.last_port[guid], port.number)
        self.nodes[guid] = node._replace(ports=max(node.ports, port.number))
        if node.kind is not Kind.SWITCH:
            self.add_address(port, data, prefix)
        return port
