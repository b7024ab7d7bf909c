"""What an engine is given, and what it hands back."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from routegen.cdg import Graph
from routegen.fabric import Fabric
from routegen.routing.demand import Traffic, all_to_all, inverse_bandwidth
from routegen.routing.model import Levels, graph_of
from routegen.routing.trees import Trees, unrouted
from routegen.runtime.arrays import Bools, Bytes, Floats, Ints, ints
from routegen.runtime.errors import RoutingError
from routegen.runtime.limits import MAX_LANES
from routegen.runtime.threads import slices

MOST_LANES_TRIED = 32  # to tell the user how many an engine would need
SWITCH_TRAFFIC = 2.0**-10  # what a switch itself sends, in units of a host, so that its turns count as used


class Plan(NamedTuple):
    """The LFTs as `ports[lid, switch]`, but for each LID's last hop, which is the same for all engines."""

    ports: Bytes
    multicast: Bools
    levels: Levels | None = None
    host_order: Ints | None = None  # as in `Routing`


@dataclass(frozen=True, eq=False)
class Problem:
    """A fabric with valid LIDs and the arguments of `route`, with what all engines derive from them."""

    fabric: Fabric
    lanes: int  # the most VLs that may be used
    seed: int
    effort: str
    managers: tuple[int, ...]
    traffic: Traffic | None
    root: int | None  # the switch that the user chose
    sl_per_direction: bool

    @cached_property
    def graph(self) -> Graph:
        return graph_of(self.fabric)

    @cached_property
    def inverse_bandwidth(self) -> Floats:
        return inverse_bandwidth(self.fabric)

    @cached_property
    def demand(self) -> Traffic:
        """The traffic to balance, scaled to the same total as all-to-all. The last row is for switch LIDs."""
        even = all_to_all(self.fabric)
        row, supply = even
        if self.traffic:
            total = even.supply.sum(axis=1)[even.row].sum() / self.traffic.supply.sum(axis=1)[self.traffic.row].sum()
            # Pairs that the user left out still talk now and then, so they are spread where it costs nothing.
            row, supply = self.traffic.row, self.traffic.supply * total + 8 * SWITCH_TRAFFIC * even.supply[1]
        supply = np.maximum(np.vstack([supply, np.zeros(len(self.fabric.switches))]), SWITCH_TRAFFIC)
        return Traffic(ints(np.where(self.fabric.endpoints.is_host, row, len(supply) - 1)), supply)

    @cached_property
    def has_hosts(self) -> Bools:
        """By switch."""
        return self.fabric.hosts_by_switch > 0

    @cached_property
    def manager_switches(self) -> Ints:
        return ints(np.unique(self.fabric.endpoints.switch[list(self.managers)]))

    @cached_property
    def destinations(self) -> Ints:
        """The endpoints that need a tree of their own: the hosts, then each switch that has none."""
        return ints(np.r_[self.fabric.hosts, np.flatnonzero(~self.has_hosts)])

    def trees(self, endpoints: Ints) -> Trees:
        return unrouted(self.fabric.endpoints.switch[endpoints], self.demand.row[endpoints], self.demand.supply)

    @cached_property
    def tree_of(self) -> Ints:
        """Each endpoint's index in `destinations`. The others borrow a tree of their switch, which adds no turn."""
        switch = self.fabric.endpoints.switch
        tree = np.unique(switch[self.destinations], return_index=True)[1][switch]
        tree[self.destinations] = np.arange(len(self.destinations))
        return ints(tree)

    @cached_property
    def every_lid(self) -> Ints:
        """`destinations`, and then the hosts again for each further LID that they have."""
        return ints(np.r_[self.destinations, np.tile(self.fabric.hosts, (1 << self.fabric.lmc) - 1)])

    @cached_property
    def sequence(self) -> Ints:
        """The order in which to route `every_lid` one by one: the hosts' base LIDs first, as most jobs use no other.

        For each further LID the hosts of a switch take turns in a new order, or each would get its first tree again.
        """
        hosts, switches = len(self.fabric.hosts), len(self.destinations)
        further = [
            switches + hosts * offset + self.neighbours(offset + 1) for offset in range((1 << self.fabric.lmc) - 1)
        ]
        return ints(np.concatenate([np.arange(hosts), *further, np.arange(hosts, switches)]))

    @cached_property
    def interleaved(self) -> Ints:
        """As `sequence`, but going round the switches, a host of each at a time. It is slower, and balances better."""
        switch = self.fabric.endpoints.switch[self.fabric.hosts]
        turn = np.argsort(np.arange(len(switch)) - np.searchsorted(switch, switch), kind="stable")
        hosts = self.sequence[: len(switch) << self.fabric.lmc].reshape(1 << self.fabric.lmc, -1)
        return ints(np.r_[hosts[:, turn].ravel(), self.sequence[hosts.size :]])

    def neighbours(self, step: int) -> Ints:
        """For each host, the index of the one that is `step` places further round on its switch."""
        switch = self.fabric.endpoints.switch[self.fabric.hosts]
        first, end = np.searchsorted(switch, switch), np.searchsorted(switch, switch, "right")
        return ints(first + (np.arange(len(switch)) - first + step) % (end - first))

    def table(self, *parts: Bytes) -> Bytes:
        """The LFTs, as [LID, switch], from the trees of `every_lid`, which may come in several parts."""
        hosts, tree = self.fabric.hosts, self.tree_of[self.fabric.lid_owner]
        further = self.fabric.endpoints.lid[hosts] + np.arange(1, 1 << self.fabric.lmc)[:, None]
        tree[further.ravel()] = np.arange(len(self.destinations), len(self.every_lid))
        table = np.empty((len(tree), self.graph.switches), np.uint8)
        for part in parts:
            lids = np.flatnonzero((tree >= 0) & (tree < len(part)))
            for some in slices(len(lids), self.graph.switches, 1e6):  # so that the tables are in memory only twice
                table[lids[some]] = part[tree[lids[some]]]
            tree -= len(part)
        return table

    def levels(self, pair_lane: Bytes) -> Levels:
        """The SLs, from a VL for each pair of switches."""
        return Levels(self.fabric.endpoints.switch, self.fabric.endpoints.switch, pair_lane)

    def refusal(self, cause: str) -> RoutingError:
        return RoutingError(f"{cause}. The engines ranked, nue and updown need one lane and no special shape")

    def too_few_lanes(self, engine: str, needed: int) -> RoutingError:
        count = f"more than {MOST_LANES_TRIED}" if needed > MOST_LANES_TRIED else needed
        remedy = f": pass --vls {needed}" if needed <= min(self.fabric.lanes or MAX_LANES, MAX_LANES) else ""
        return self.refusal(f"{engine} needs {count} lanes for this fabric and has {self.lanes}{remedy}")

    def managers_clash(self, engine: str) -> RoutingError:
        return self.refusal(
            f"{engine}'s paths to and from the subnet managers, which must share lane 0, form a credit loop"
        )
