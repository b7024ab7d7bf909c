"""What an engine is given, and what it hands back."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from routegen.arrays import Bools, Bytes, Floats, Ints, ints
from routegen.cdg import Graph
from routegen.fabric import Fabric
from routegen.flows.demand import Traffic, all_to_all, slowness
from routegen.flows.trees import Trees, unrouted
from routegen.routing import Levels, graph_of

TRICKLE = 2.0**-10  # what a switch itself sends, in units of a host: enough that its turns count as used


class Plan(NamedTuple):
    """`ports[lid, switch]`, but for each LID's last hop, which is the same for all engines."""

    ports: Bytes
    multicast: Bools
    levels: Levels | None = None


@dataclass(frozen=True, eq=False)
class Problem:
    fabric: Fabric
    lanes: int
    seed: int
    effort: str
    managers: tuple[int, ...]
    traffic: Traffic | None

    @cached_property
    def graph(self) -> Graph:
        return graph_of(self.fabric)

    @cached_property
    def slowness(self) -> Floats:
        return slowness(self.fabric)

    @cached_property
    def demand(self) -> Traffic:
        """The traffic to balance, scaled so that all of it is as much as all-to-all. The last row is the trickle."""
        even = all_to_all(self.fabric)
        row, supply = even
        if self.traffic:
            total = even.supply.sum(axis=1)[even.row].sum() / self.traffic.supply.sum(axis=1)[self.traffic.row].sum()
            # Pairs that the user left out still talk now and then, so they are spread where it costs nothing.
            row, supply = self.traffic.row, self.traffic.supply * total + 8 * TRICKLE * even.supply[1]
        supply = np.maximum(np.vstack([supply, np.zeros(len(self.fabric.switches))]), TRICKLE)
        return Traffic(ints(np.where(self.fabric.endpoints.is_host, row, len(supply) - 1)), supply)

    @cached_property
    def manager_switches(self) -> Ints:
        return ints(np.unique(self.fabric.endpoints.switch[list(self.managers)]))

    @cached_property
    def destinations(self) -> Ints:
        """The endpoints that need a tree of their own: the hosts, then each switch that has none."""
        ends = self.fabric.endpoints
        return ints(np.r_[self.fabric.hosts, np.setdiff1d(np.arange(self.graph.switches), ends.switch[ends.is_host])])

    def trees(self, endpoints: Ints) -> Trees:
        return unrouted(self.fabric.endpoints.switch[endpoints], self.demand.row[endpoints], self.demand.supply)

    def table(self, planes: list[Bytes]) -> Bytes:
        """[LID, switch] from the trees of `destinations`, with one array of them for each LID of a port.

        Other endpoints borrow a tree that ends at their switch, which adds no dependency. A later plane may leave
        out the switches.
        """
        ends, owner = self.fabric.endpoints, self.fabric.lid_owner
        lenders = np.unique(ends.switch[self.destinations], return_index=True)[1]
        tree = lenders[ends.switch]
        tree[self.destinations] = np.arange(len(self.destinations))
        ports = planes[0][tree[owner]]
        for offset, plane in enumerate(planes[1:], 1):
            ports[ends.lid[self.fabric.hosts] + offset] = plane[: len(self.fabric.hosts)]
        return ports

    def levels(self, pair_lane: Bytes) -> Levels:
        """From a lane for each pair of switches."""
        return Levels(self.fabric.endpoints.switch, self.fabric.endpoints.switch, pair_lane)
