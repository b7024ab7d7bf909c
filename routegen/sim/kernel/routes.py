"""Where a packet goes next: by forwarding tables, or by coordinates.

A switch is known by its `place`, a destination by its `address`, and a port by its offset among its switch's.
"""

from typing import NamedTuple

from routegen.runtime.arrays import Bytes, Ints, Record, Records
from routegen.runtime.compiled import helper, lowest_bit, method, unsigned
from routegen.sim.kernel.state import NONE


class TableRoutes(NamedTuple):
    """Places are switch indices, addresses are LIDs, and offsets are port numbers."""

    ports: Bytes  # the linear forwarding tables (LFTs): [LID, switch] -> output port
    lid: Ints  # by host
    sender: Ints  # by host, then by switch: its row of `levels`
    receiver: Ints  # by LID: its column
    levels: Bytes  # the SL of each path
    sl2vl: Bytes  # [switch, in port, out port, SL] -> VL; empty if SL n runs on lane n
    neighbour: Ints  # [switch, port]
    home: Ints  # by LID: its switch
    hops: Bytes  # between switches; empty unless routing is adaptive

    @method
    def address_of(self, host: int) -> int:
        return int(self.lid[host])

    @method
    def level_from_host(self, host: int, address: int) -> int:
        return int(self.levels[self.sender[host], self.receiver[address]])

    @method
    def level_from_switch(self, place: int, address: int) -> int:
        return int(self.levels[self.sender[len(self.lid) + place], self.receiver[address]])

    @method
    def exit_at(self, place: int, address: int) -> int:
        return int(self.ports[unsigned(address), unsigned(place)])

    @method
    def lane_at(self, place: int, inlet: int, outlet: int, packet: Record) -> int:
        return int(self.sl2vl[place, inlet, outlet, packet["level"]] if len(self.sl2vl) else packet["level"])

    @method
    def needs_bubble(self, inlet: int, outlet: int) -> bool:
        return False

    @method
    def place_beyond(self, place: int, outlet: int) -> int:
        return int(self.neighbour[place, outlet])

    @method
    def leads_closer(self, place: int, outlet: int, address: int) -> bool:
        home = self.home[address]
        return bool(self.hops[home, self.neighbour[place, outlet]] < self.hops[home, place])


@helper
def _along(axis: Record, place: int) -> int:
    return int((place >> axis["shift"]) & axis["mask"])


@helper
def _steps(axis: Record, place: int, address: int) -> int:
    """The shortest way along an axis, with its sign. Half way round a ring, even coordinates go up."""
    here = _along(axis, place)
    steps = _along(axis, address) - here
    if axis["wraps"]:
        steps += axis["size"] * (steps < 0)
        steps -= axis["size"] * (2 * steps + (here & 1) > axis["size"])
    return steps


class GridRoutes(NamedTuple):
    """Dimension order. Places and addresses are coordinates in bit fields. Each axis has a port up, then one down.

    Rings are kept free of deadlock by bubble flow control (Puente et al., ICPP 1999), in which a packet that enters one
    needs room for two. Under wormhole switching and with virtual output queues they have a dateline and a second lane
    (Dally and Seitz, 1987).
    """

    axes: Records  # the size of each, its bit field, its first port, and whether it is a ring
    axis_of_bit: Ints  # by bit of a place
    axis_of_port: Ints  # NONE for the two ports between a switch and its host, which come last
    datelines: bool  # rings are kept moving by a second lane, not by bubbles

    @method
    def address_of(self, host: int) -> int:
        address = 0
        for axis in self.axes:
            address |= (host % axis["size"]) << axis["shift"]
            host //= axis["size"]
        return address

    @method
    def level_from_host(self, host: int, address: int) -> int:
        return 0

    @method
    def level_from_switch(self, place: int, address: int) -> int:
        return 0

    @method
    def exit_at(self, place: int, address: int) -> int:
        if place == address:
            return len(self.axis_of_port) - 2
        axis = self.axes[unsigned(self.axis_of_bit[unsigned(lowest_bit(place ^ address))])]
        return int(axis["port"] + ((_steps(axis, place, address) < 0) & (axis["size"] > 2)))

    @method
    def lane_at(self, place: int, inlet: int, outlet: int, packet: Record) -> int:
        if not self.datelines or self.axis_of_port[outlet] == NONE:
            return int(packet["level"])
        axis = self.axes[self.axis_of_port[outlet]]
        return int(not 0 <= _along(axis, place) + _steps(axis, place, packet["address"]) < axis["size"])

    @method
    def needs_bubble(self, inlet: int, outlet: int) -> bool:
        axis = self.axis_of_port[unsigned(outlet)]
        enters = axis != NONE and axis != self.axis_of_port[unsigned(inlet)]
        return bool(enters and self.axes[unsigned(axis)]["wraps"] and not self.datelines)

    @method
    def place_beyond(self, place: int, outlet: int) -> int:
        if self.axis_of_port[outlet] == NONE:
            return NONE
        axis = self.axes[self.axis_of_port[outlet]]
        here = _along(axis, place)
        there = (here + (1 if outlet == axis["port"] else -1)) % axis["size"]
        return int(place ^ ((here ^ there) << axis["shift"]))

    @method
    def leads_closer(self, place: int, outlet: int, address: int) -> bool:
        axis = self.axes[self.axis_of_port[outlet]]
        return abs(_steps(axis, self.place_beyond(place, outlet), address)) < abs(_steps(axis, place, address))


Routes = TableRoutes | GridRoutes
