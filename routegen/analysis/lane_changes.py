"""Credit loops where SL2VL maps may move a packet to another lane at any switch."""

import networkx as nx
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from routegen.analysis.walk import Masks
from routegen.cdg.graph import turn_ends
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bytes, ints
from routegen.runtime.limits import SERVICE_LEVELS


def mapped_cycle(routing: Routing, sl2vl: Bytes, turn_levels: Masks) -> list[tuple[int, int, int]]:
    """A cycle as (channel, lane, an SL that goes on from there to the next), or nothing.

    A packet's lane on a channel depends on the port it came in by. Any port counts that a turn of its SL comes from,
    and any end port. That may join parts of different paths, so it errs on the side of finding a loop.
    """
    graph, ends, size = routing.graph, routing.fabric.endpoints, routing.graph.channels * SERVICE_LEVELS
    starts = np.zeros(sl2vl.shape[:2], np.bool_)
    starts[ends.switch, ends.exit] = True
    starting, start_port = np.nonzero(starts[graph.src])
    edges = []
    for level in range(SERVICE_LEVELS):
        held, wanted = turn_ends(graph, ints(np.flatnonzero(turn_levels >> level & 1)))
        lane = sl2vl[graph.src[wanted], graph.port[graph.reverse[held]], graph.port[wanted], level]
        runs_on = np.zeros((graph.channels, SERVICE_LEVELS), np.bool_)
        runs_on[wanted, lane] = True
        runs_on[starting, sl2vl[graph.src[starting], start_port, graph.port[starting], level]] = True
        turn, held_lane = np.nonzero(runs_on[held])
        pairs = held[turn] * SERVICE_LEVELS + held_lane, wanted[turn] * SERVICE_LEVELS + lane[turn]
        edges.append(np.c_[*pairs, np.full(len(turn), level)])
    one, other, levels = np.vstack(edges).T
    knot = connected_components(coo_array((np.ones(len(one)), (one, other)), (size, size)), connection="strong")[1]
    tangled = np.flatnonzero(knot[one] == knot[other])
    if not len(tangled):
        return []
    inside: nx.DiGraph[int] = nx.DiGraph()
    inside.add_edges_from((int(one[at]), int(other[at]), {"level": int(levels[at])}) for at in tangled.tolist())
    path = nx.shortest_path(inside, int(other[tangled[0]]), int(one[tangled[0]]))
    steps = zip(path, [*path[1:], path[0]], strict=True)
    return [(*divmod(here, SERVICE_LEVELS), inside.edges[here, there]["level"]) for here, there in steps]
