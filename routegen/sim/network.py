"""What the simulator needs to know of a network, whether it comes from tables or from coordinates."""

from typing import NamedTuple, Protocol

from routegen.runtime.arrays import Array
from routegen.sim.kernel.routes import Routes
from routegen.sim.settings import Router
from routegen.sim.traffic import Hosts


class Wires(NamedTuple):
    """The ports of some consecutive switches, each switch's hosts included."""

    switch: Array
    place: Array
    kind: Array
    peer_switch: Array
    peer_offset: Array
    period: Array  # ticks for a flit
    delay: Array  # cycles, or 0 for the router's usual
    host: Array  # its number, at both ends of a host's cable


class Network(Hosts, Protocol):
    switches: int
    diameter: int  # switches on the longest path, roughly
    ticks: int  # to a cycle
    gbps: float  # of the usual host

    def lanes(self, router: Router) -> int:
        """Those that the routing uses. Raises `InputError` if it cannot run on such switches."""

    def routes(self, router: Router, classes: bool) -> Routes:
        """With traffic classes, a class's lane takes the place of the routing's."""

    def first_port(self, switches: Array) -> Array:
        """The ports of all switches before each."""

    def wires(self, switches: range) -> Wires: ...

    def cable(self, switch: int, offset: int) -> tuple[str, str]:
        """The names of a port and of its far end."""
