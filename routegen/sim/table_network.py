"""A network that runs a routing's real tables, service levels and lanes."""

from functools import cached_property

import numpy as np

from routegen.analysis.figures import channel_loads, require_delivery
from routegen.analysis.verify import verify
from routegen.cdg.graph import hops_from
from routegen.formats.files import Source
from routegen.formats.traffic_csv import DELAYS, endpoint_finder, read_flows
from routegen.routing.model import Routing
from routegen.runtime.arrays import Array, Bytes, commonest, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import NO_ROUTE
from routegen.sim.kernel.routes import TableRoutes
from routegen.sim.kernel.state import HOST, NONE, TO_HOST, TO_SWITCH, UNUSED
from routegen.sim.network import Wires
from routegen.sim.qos import verify_classes, within_a_class
from routegen.sim.settings import Router, require_whole
from routegen.sim.traffic import FabricHosts, Pattern, summed_by_switch

_SPEED_ERROR = 0.01


def _ticks_per_cycle(inverse_bandwidth: Array) -> int:
    """The fewest that give every cable a whole number of ticks for a flit."""
    periods = np.outer(np.arange(1, 4097), np.unique(inverse_bandwidth))
    return int((abs(periods.round() / periods - 1).max(axis=1) <= _SPEED_ERROR).argmax()) + 1


class TableNetwork(FabricHosts):
    def __init__(self, routing: Routing, cable_delays: Source | None = None) -> None:
        fabric, ends = routing.fabric, routing.fabric.endpoints
        if len(fabric.hosts) < 2:
            raise InputError("a simulation needs at least two hosts", fabric.source)
        require_delivery(routing)
        super().__init__(fabric)
        self.routing, self.switches = routing, len(fabric.switches)
        self.diameter = 2 * int(hops_from(routing.graph, ints([0])).max()) + 1
        self.gbps = commonest(ends.gbps[fabric.hosts], 1)
        self.ticks = _ticks_per_cycle(self.gbps / np.r_[fabric.channels.gbps, ends.gbps[fabric.hosts]])
        self._first, self._wires = self._wire(self._delays(cable_delays))

    def _delays(self, source: Source | None) -> Array:
        fabric, channels = self.routing.fabric, self.routing.fabric.channels
        delays = np.zeros(len(channels.src), np.int64)
        find = endpoint_finder(fabric, fabric.endpoints.exit == 0)
        for line, one, other, cycles in read_flows(source, find, DELAYS) if source else ():
            between = np.flatnonzero(np.isin(channels.src, one) & np.isin(channels.dst, other))
            try:
                require_whole("a delay", int(cycles) if cycles % 1 == 0 else cycles, 1, 1000)
            except InputError as error:
                raise InputError(str(error), str(source), line) from None
            if not len(between):
                raise InputError("no cable joins these switches", str(source), line)
            delays[between] = delays[channels.reverse[between]] = cycles
        return delays

    def _wire(self, delays: Array) -> tuple[Array, Wires]:
        """A switch's ports keep their numbers as offsets. Its hosts' ports follow."""
        fabric, ends, channels = self.routing.fabric, self.routing.fabric.endpoints, self.routing.fabric.channels
        home, exits, gbps = ends.switch[fabric.hosts], ends.exit[fabric.hosts], ends.gbps[fabric.hosts]
        own = np.ones(self.switches, np.int64)
        np.maximum.at(own, np.r_[channels.src, home], np.r_[channels.port, exits] + 1)
        size = own + fabric.hosts_by_switch
        first, behind = np.r_[0, np.cumsum(size)], own[home] + np.arange(self.hosts) - np.searchsorted(home, home)
        switch, number = np.repeat(np.arange(self.switches), size), self.number[fabric.hosts]
        columns = np.array([[UNUSED], [0], [0], [self.ticks], [0], [NONE]]).repeat(len(switch), axis=1)
        far_port = channels.port[channels.reverse]
        for at, kind, peer, offset, speed, delay, host in (
            (first[channels.src] + channels.port, TO_SWITCH, channels.dst, far_port, channels.gbps, delays, NONE),
            (first[home] + exits, TO_HOST, home, behind, gbps, 0, number),
            (first[home] + behind, HOST, home, exits, gbps, 0, number),
        ):
            period = np.round(self.ticks * self.gbps / speed)
            columns[:, at] = np.broadcast_arrays(kind, peer, offset, period, delay, host)
        return first, Wires(switch, switch, *columns)

    def lanes(self, router: Router) -> int:
        routing = self.routing
        if router.adaptive_lanes and (routing.sl2vl is not None or not self._safe):
            raise InputError("adaptive routing needs escape tables that are safe, with SL n on lane n")
        if routing.sl2vl is None:
            return routing.lanes
        return max(routing.lanes, int(routing.sl2vl[..., np.unique(routing.levels_in_force.table)].max()) + 1)

    def routes(self, router: Router, classes: bool) -> TableRoutes:
        routing, graph = self._within_a_class if classes else self.routing, self.routing.graph
        ends, owner = routing.fabric.endpoints, routing.fabric.lid_owner
        source, target, table = routing.levels_in_force
        return TableRoutes(
            np.require(routing.ports, requirements=("C", "W")),
            ints(ends.lid[self.endpoints]),
            ints(np.r_[source[self.endpoints], source[: self.switches]]),
            ints(target[owner]),
            np.ascontiguousarray(table),
            np.empty((0, 0, 0, 0), np.uint8) if routing.sl2vl is None else np.ascontiguousarray(routing.sl2vl),
            ints(np.r_[graph.dst, NONE][graph.at]),
            ints(ends.switch[owner]),
            self._hops if router.adaptive_lanes else np.empty((0, 0), np.uint8),
        )

    @cached_property
    def _hops(self) -> Bytes:
        return hops_from(self.routing.graph, ints(np.arange(self.switches))).clip(max=NO_ROUTE).astype(np.uint8)

    @cached_property
    def _safe(self) -> bool:
        return verify(self.routing).carries_jobs

    @cached_property
    def _within_a_class(self) -> Routing:
        if self.routing.lanes > 1 and not verify_classes(self.routing).carries_jobs:
            raise InputError(
                f"a class puts all its traffic on one lane, and these tables need {self.routing.lanes} to be free of "
                "credit loops. Compute them for one lane"
            )
        return within_a_class(self.routing)

    def load_bound(self, pattern: Pattern) -> float:
        """The load at which a pattern's mean rates fill some cable, be it a host's."""
        flows, fabric = pattern(np.arange(self.hosts))._replace(rounds=1), self.fabric
        sender, first, length, amount = np.broadcast_arrays(*flows[:4])
        traffic = summed_by_switch(flows, self)
        to_self = np.bincount(sender, amount * ((first <= sender) & (sender < first + length)), self.hosts)
        sent = np.bincount(sender, amount * length, self.hosts) - to_self
        received = traffic.supply.sum(axis=1)[traffic.row[self.endpoints]] - to_self
        flow = np.r_[np.maximum(sent, received), channel_loads(self.routing, traffic)]
        gbps = np.r_[fabric.endpoints.gbps[self.endpoints], fabric.channels.gbps]
        return float(f"{sent.max() / (flow * self.gbps / gbps).max():.12g}")  # rounding errors must not overload it

    def first_port(self, switches: Array) -> Array:
        return self._first[switches]

    def wires(self, switches: range) -> Wires:
        return Wires(*(column[self._first[switches.start] : self._first[switches.stop]] for column in self._wires))

    def cable(self, switch: int, offset: int) -> tuple[str, str]:
        fabric, at = self.routing.fabric, self._first[switch] + offset
        if self._wires.kind[at] == HOST:
            near = fabric.endpoints.ports[self.endpoints[self._wires.host[at]]]
        else:
            near = fabric.endpoints.ports[switch]._replace(number=offset)
        return fabric.port_label(near), fabric.port_label(fabric.far_end[near][0])
