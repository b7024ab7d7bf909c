"""The part of a fabric that can have routes: all but ports with no LID, and cables that are drained or flapping."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from routegen.fabric import Cable, Fabric, Port
from routegen.fabric.failures import without


class Drain(NamedTuple):
    """A cable, by one of its ends, or a whole switch, by its port 0."""

    port: Port
    force: bool = False  # even if some routes must be withdrawn for a moment

    def covers(self, cable: Cable) -> bool:
        return self.port in cable[:2] if self.port.number else self.port.node in (cable.a.node, cable.b.node)


def trunks_at(fabric: Fabric, ports: Collection[Port]) -> list[Cable]:
    """The cables between two switches that end at these ports. Port 0 stands for all of its switch's."""
    index, channels, found = fabric.switch_index, fabric.channels, set()
    for port in (each for each in ports if each.node in index):
        own = channels.src == index[port.node]
        for channel in np.flatnonzero(own & (channels.port == port.number) if port.number else own).tolist():
            found.add(min(fabric.exit_of(channel), fabric.exit_of(channels.reverse[channel])))
    return [cable for cable in fabric.cables if cable.a in found] if found else []


def without_unaddressed(fabric: Fabric) -> Fabric:
    """The fabric less the end ports that have no valid LID of their own. OpenSM gives them one at a later sweep."""
    if not fabric.lid_clash:
        return fabric
    ends, owner = fabric.endpoints, fabric.lid_owner[~fabric.is_virtual_lid]
    lacking = (np.bincount(owner[owner >= 0], minlength=len(ends.ports)) < ends.lid_count) & (ends.exit > 0)
    ports = {ends.ports[endpoint] for endpoint in np.flatnonzero(lacking).tolist()}
    rest = without(fabric, [cable for cable in fabric.cables if cable.a in ports or cable.b in ports])
    return replace(fabric, nodes=rest.nodes, cables=rest.cables, addresses=rest.addresses, origin=rest.origin)


@lru_cache(maxsize=1)  # an idle controller asks again and again
def usable_part(fabric: Fabric, drained: tuple[Port, ...], held_back: tuple[Port, ...]) -> Fabric:
    """The fabric less the cables between switches at these ports, but with the first of them that keep it in one piece.

    So a drained switch keeps one cable. That reaches its own LID and its hosts, and no route can pass through it.
    """
    if not (avoided := list(dict.fromkeys([*trunks_at(fabric, drained), *trunks_at(fabric, held_back)]))):
        return fabric
    index, rest = fabric.switch_index, fabric.with_trunks(avoided)
    links = np.ones(len(rest.channels.src)), (rest.channels.src, rest.channels.dst)
    count, piece = connected_components(coo_array(links, shape=(len(index), len(index))))
    joined = DisjointSet(range(count))
    needed = [cable for cable in avoided if joined.merge(piece[index[cable.a.node]], piece[index[cable.b.node]])]
    return rest.with_trunks((), needed) if needed else rest


def is_drained(routed: Fabric, drain: Drain) -> bool:
    """Whether no route passes through the part, in tables that were made for this fabric."""
    return len(trunks_at(routed, [drain.port])) <= (not drain.port.number)


def trunk_changes(old: Fabric, new: Fabric) -> tuple[list[Cable], list[Cable]]:
    """The cables between switches that `new` has lost, and those that it has gained."""
    ours, theirs = set(old.cables), set(new.cables)

    def trunks(fabric: Fabric, cables: set[Cable]) -> list[Cable]:
        return sorted(each for each in cables if {each.a.node, each.b.node} <= fabric.switch_index.keys())

    return trunks(old, ours - theirs), trunks(new, theirs - ours)
