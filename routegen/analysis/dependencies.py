"""A routing's channel dependency graph, for other libraries' algorithms."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from routegen.analysis.multicast import multicast_level
from routegen.analysis.walk import Counted, walk_tables
from routegen.cdg.graph import turn_ends
from routegen.routing.model import Routing
from routegen.runtime.arrays import ints
from routegen.runtime.errors import InputError

if TYPE_CHECKING:
    import networkx as nx


def dependency_matrix(routing: Routing, *, hosts_only: bool = False) -> csr_array:
    """Give a routing's channel dependency graph as a sparse matrix.

    A channel is one direction of a cable between two switches. Channel `c` of `routing.fabric.channels` on virtual
    lane `v` has the index ``v * len(routing.fabric.channels.src) + c``.

    Parameters
    ----------
    routing : Routing
        Tables in which service level `n` runs on lane `n`.
    hosts_only : bool, default False
        Count only packets from one end port to another, as most papers do. By default, count all that `verify` does:
        also the switches' own traffic, replies and multicast.

    Returns
    -------
    scipy.sparse.csr_array of bool
        Entry ``[a, b]`` is set if a packet may hold `a` while it waits for `b`. A cycle is a credit loop.

    Raises
    ------
    InputError
        If the tables come with SL2VL maps, which may change a packet's lane on its way.

    Examples
    --------
    >>> matrix = routegen.dependency_matrix(routegen.route(routegen.generate("mesh:3"), "updown"))
    >>> matrix.shape, matrix.nnz
    ((4, 4), 2)
    """
    if routing.sl2vl is not None:
        raise InputError("the dependency graph is for tables without SL2VL maps; read them without `sl2vl`")
    graph, size = routing.graph, routing.lanes * routing.graph.channels
    counted = Counted.NO_SWITCHES if hosts_only else Counted.REPLIES | Counted.BETWEEN_SWITCHES
    lanes_by_turn = walk_tables(routing, counted).turn_levels
    if not hosts_only:
        lanes_by_turn[routing.multicast_turns] |= 1 << multicast_level(routing)
    edges = [
        np.add(turn_ends(graph, ints(np.flatnonzero(lanes_by_turn >> lane & 1))), lane * graph.channels)
        for lane in range(routing.lanes)
    ]
    held, wanted = np.hstack(edges)
    return csr_array((np.ones(len(held), np.bool_), (held, wanted)), (size, size))


def dependency_graph(routing: Routing, *, hosts_only: bool = False) -> "nx.DiGraph[tuple[int, int]]":
    """Give a routing's channel dependency graph as a NetworkX graph.

    Parameters
    ----------
    routing : Routing
    hosts_only : bool, default False
        As for `dependency_matrix`, which suits large fabrics better.

    Returns
    -------
    networkx.DiGraph
        A node ``(channel, lane)`` for each of `routing.fabric.channels` on each lane. Its attributes are the names of
        its `source` and `target` switches, and the `port` that it leaves by.

    Raises
    ------
    InputError
        If the tables come with SL2VL maps.

    Examples
    --------
    >>> import networkx as nx
    >>> graph = routegen.dependency_graph(routegen.route(routegen.generate("torus:5"), "updown"))
    >>> nx.is_directed_acyclic_graph(graph), graph.nodes[0, 0]
    (True, {'source': 'sw-0', 'target': 'sw-1', 'port': 2})
    """
    import networkx as nx

    names, channels = [switch.name for switch in routing.fabric.switches], routing.fabric.channels
    ends = list(zip(channels.src.tolist(), channels.dst.tolist(), channels.port.tolist(), strict=True))
    graph: nx.DiGraph[tuple[int, int]] = nx.DiGraph()
    for lane in range(routing.lanes):
        for channel, (source, target, port) in enumerate(ends):
            graph.add_node((channel, lane), source=names[source], target=names[target], port=port)
    nodes, (held, wanted) = list(graph), dependency_matrix(routing, hosts_only=hosts_only).nonzero()
    graph.add_edges_from((nodes[one], nodes[other]) for one, other in zip(held, wanted, strict=True))
    return graph


def loops_between_hosts(routing: Routing) -> bool:
    """Whether packets from end port to end port close a credit loop without any other traffic."""
    matrix = dependency_matrix(routing, hosts_only=True)
    return bool(matrix.nnz and connected_components(matrix, connection="strong")[0] < matrix.shape[0])
