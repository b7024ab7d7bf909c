"""Forwarding tables with their service levels and multicast tree, whoever made them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph, make_graph
from routegen.cdg.graph import turns_within
from routegen.fabric import Fabric
from routegen.runtime.arrays import Bools, Bytes, Ints, ints


def graph_of(fabric: Fabric) -> Graph:
    """The channel dependency graph of a fabric."""
    channels = fabric.channels
    return make_graph(len(fabric.switches), channels.src, channels.dst, channels.port, channels.reverse)


class Levels(NamedTuple):
    """Endpoint `e` sends to endpoint `f` on service level `table[source[e], target[f]]`. SL n runs on lane n."""

    source: Ints
    target: Ints
    table: Bytes

    @classmethod
    def single(cls, fabric: Fabric) -> "Levels":
        group = ints(np.zeros(len(fabric.endpoints.ports)))
        return cls(group, group, np.zeros((1, 1), np.uint8))

    def between(self, sender: int, receiver: int) -> int:
        return int(self.table[self.source[sender], self.target[receiver]])


@dataclass(frozen=True, eq=False, repr=False)
class Routing:
    """The linear forwarding tables (LFTs) of a fabric, with their service levels (SLs) and multicast tree.

    `route`, `repair`, `read_bundle` and `read_tables` make one. A routing need not be safe: `verify` tells.

    Parameters
    ----------
    fabric : Fabric
        The fabric, with the LIDs that the tables assume.
    ports : numpy.ndarray of uint8
        `ports[lid, switch]` is the output port, or 255 for no route. Switches are in the order of `fabric.switches`.
    levels : Levels
        The SL of each pair of ports.
    multicast : numpy.ndarray of bool, optional
        The channels of the tree that all multicast groups are confined to.
    managers : tuple of int, optional
        The endpoints that run a subnet manager. Their traffic is on SL 0.
    settings : dict, optional
        How the tables were made, such as `engine` and `seed`.
    host_order : numpy.ndarray of int, optional
        The hosts, as indices of `fabric.endpoints`, in an order that suits the tables. `ranked` gives one where its
        formula for fat trees needs no search. If the tree is intact, regular and not tapered, every shift (each host
        sending to the one that is `n` places further on) is free of contention in this order.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("torus:5"))
    >>> routing.ports.shape, routing.lanes
    ((11, 5), 1)
    """

    fabric: Fabric
    ports: Bytes
    levels: Levels
    multicast: Bools | None = None  # the channels of the tree that all groups are confined to, if that is known
    managers: tuple[int, ...] = ()  # endpoints that run a subnet manager, whose traffic ignores `levels`
    settings: dict[str, str | int | bool] = field(default_factory=dict)  # how it was made
    # Of tables from a running fabric:
    groups: tuple[Bools, ...] | None = None  # the channels of each multicast group
    sl2vl: Bytes | None = None  # [switch, in port, out port, SL] -> lane, in place of SL n on lane n
    damaged: dict[int, str] = field(default_factory=dict)  # by switch, what is wrong with its table
    group_of: dict[int, int] = field(default_factory=dict)  # by multicast LID, its index in `groups`
    multicast_faults: tuple[str, ...] = ()  # where the multicast tables and the cabling disagree
    unchecked: tuple[str, ...] = ()  # what the dumps leave out, so that the verdict cannot cover it
    hidden_lid: int = 0  # one that the dump leaves out; its row is borrowed from another LID on its switch
    # Of tables from the formula for fat trees:
    host_order: Ints | None = None

    def __repr__(self) -> str:
        return f"<Routing on {self.lanes} lane(s) for {self.fabric!r}>"

    @property
    def lanes(self) -> int:
        """The virtual lanes (VLs) up to the highest in use, with SL n on VL n."""
        return int(self.levels.table.max()) + 1

    @cached_property
    def levels_in_force(self) -> Levels:
        """The policy's levels, but SL 0 to and from each manager."""
        source, target, table = self.levels.source.copy(), self.levels.target.copy(), self.levels.table
        source[list(self.managers)], target[list(self.managers)] = table.shape
        return Levels(source, target, np.pad(table, (0, 1)))

    @property
    def study_only(self) -> bool:
        """The two directions of a pair have different SLs, so replies may close a credit loop."""
        return bool(self.settings.get("sl_per_direction"))

    @property
    def multicast_known(self) -> bool:
        return self.multicast is not None or self.groups is not None

    @cached_property
    def multicast_turns(self) -> Ints:
        trees = self.groups or () if self.multicast is None else [self.multicast]
        return ints(np.concatenate([[], *(turns_within(self.graph, tree) for tree in trees)]))

    @cached_property
    def graph(self) -> Graph:
        return graph_of(self.fabric)
