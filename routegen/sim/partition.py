"""One rank's share of a network, laid out as the kernel's records."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from routegen.runtime.arrays import Array, Records
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_SIMULATED_BUFFERS
from routegen.runtime.mpi import Team
from routegen.sim.kernel.state import (
    HOST,
    LANE,
    NONE,
    OUTPUT_BUFFER,
    PORT,
    QUEUE,
    SET_ASIDE,
    TO_HOST,
    TO_SWITCH,
    UNUSED,
)
from routegen.sim.network import Network
from routegen.sim.settings import Router


@dataclass(frozen=True)
class Layout:
    """Ranks hold runs of switches. Each switch's ports are followed by copies for its output or set-aside queues."""

    network: Network
    router: Router
    width: int
    team: Team

    def __post_init__(self) -> None:
        buffers = int(self.bounds[-1]) * self.width
        if buffers > min(MAX_SIMULATED_BUFFERS * self.team.size, 2**31 - 1):
            raise InputError(
                f"that is {buffers:,} buffers, and the limit is {MAX_SIMULATED_BUFFERS:,} for each MPI rank "
                f"and {2**31 - 1:,} in all"
            )

    @property
    def copies(self) -> int:
        return 1 + bool(self.router.output_flits) + self.router.set_aside

    @cached_property
    def _cuts(self) -> Array:
        return np.arange(self.team.size + 1) * self.network.switches // self.team.size

    @cached_property
    def bounds(self) -> Array:
        """Each rank's first port."""
        return self.network.first_port(self._cuts) * self.copies

    @property
    def switches(self) -> range:
        return range(*self._cuts[self.team.rank : self.team.rank + 2])

    @property
    def first(self) -> int:
        return int(self.bounds[self.team.rank])

    @cached_property
    def _bases(self) -> Array:
        every = np.arange(self.switches.start, self.switches.stop + 1)
        return np.asarray(self.network.first_port(every) * self.copies - self.first)

    def cable(self, port: int) -> tuple[str, str]:
        """The ends of the cable that one of this rank's ports, or a copy of it, sends on."""
        at = int(np.searchsorted(self._bases, port, "right")) - 1
        size = (self._bases[at + 1] - self._bases[at]) // self.copies
        return self.network.cable(self.switches[at], int((port - self._bases[at]) % size))

    def ports(self) -> tuple[Records, Array]:
        """With the numbers of the hosts among them, in order."""
        network, router, ticks = self.network, self.router, self.network.ticks
        wires, ports = network.wires(self.switches), np.zeros(self._bases[-1], PORT)
        sizes = np.diff(self._bases) // self.copies
        ports["base"], ports["size"] = (np.repeat(each, sizes * self.copies) for each in (self._bases[:-1], sizes))
        copy = (np.arange(len(ports), dtype=np.int32) - ports["base"]) // ports["size"]
        real, numbers = copy == 0, wires.host[wires.kind == HOST]
        ports["kind"][real] = wires.kind
        ports["peer"][real] = network.first_port(wires.peer_switch) * self.copies + wires.peer_offset - self.first
        ports["peer"][ports["kind"] == UNUSED] = 0
        link = np.where(wires.delay > 0, wires.delay, router.link_delay) * ticks
        ports["credit_delay"][real] = link + router.credit_delay * ticks
        # A slow cable takes longer to bring the first flit in. The hop through an output buffer takes a tick.
        switching = router.switch_delay * ticks + np.maximum(wires.period - ticks, 0) - bool(router.output_flits)
        ports["delay"][real] = link + switching * (wires.kind != TO_HOST)
        hosts = np.flatnonzero(ports["kind"] == HOST)
        ports["host"][hosts] = ports["host"][ports["peer"][hosts]] = np.arange(len(hosts))
        for each in range(self.copies):
            at = copy == each
            ports["place"][at], ports["period"][at] = wires.place, wires.period
            if each:
                ports["kind"][at] = OUTPUT_BUFFER if router.output_flits else SET_ASIDE
                ports["peer"][at], ports["delay"][at], ports["credit_delay"][at] = np.flatnonzero(at), 1, 1
        return ports, numbers

    def buffers(self, ports: Records) -> tuple[Records, Records]:
        """Lanes with all their credits, and empty queues."""
        lanes, queues = (np.zeros((len(ports), self.width), kind) for kind in (LANE, QUEUE))
        lanes["port"] = queues["port"] = np.arange(len(ports), dtype=np.int32)[:, None]
        lanes["waiters"] = lanes["owner"] = lanes["turn"] = queues["head"] = NONE
        lanes["credits"] = self.room(ports)[:, None]
        return lanes.ravel(), queues.ravel()

    def room(self, ports: Records) -> Array:
        """The flits that each queue of these ports holds, which is the same at both ends of a cable."""
        sizes = np.full(SET_ASIDE + 1, self.router.buffer_flits, np.int32)
        sizes[OUTPUT_BUFFER], sizes[SET_ASIDE] = self.router.output_flits, self.router.set_aside_flits
        return np.asarray(sizes[ports["kind"]])

    def rank_of(self, ports: Array) -> Array:
        """Who holds ports, given as this rank numbers them."""
        return np.searchsorted(self.bounds, ports + self.first, "right") - 1

    def border(self, ports: Records) -> Array:
        """The ports whose cables lead to another rank."""
        return np.flatnonzero((ports["kind"] == TO_SWITCH) & ((ports["peer"] < 0) | (ports["peer"] >= len(ports))))
