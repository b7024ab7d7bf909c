"""A mesh, torus or hypercube that is routed from coordinates, so that it needs no LIDs and no tables."""

import math

import numpy as np

from routegen.runtime.arrays import Array, Ints, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_SIMULATED_NODES
from routegen.sim.kernel.routes import GridRoutes
from routegen.sim.kernel.state import HOST, NONE, TO_HOST, TO_SWITCH, UNUSED
from routegen.sim.network import Wires
from routegen.sim.settings import Router

_AXIS = np.dtype([(name, "i4") for name in ("size", "shift", "mask", "port", "wraps")])


class GridNetwork:
    """Each switch has one host, and both have the same number. The first axis changes fastest."""

    hosts_per_switch = ticks = 1

    def __init__(self, sizes: tuple[int, ...], wraps: bool, gbps: float, shared_bandwidth: bool = False) -> None:
        """With `shared_bandwidth`, a switch's cables together are as fast as its host's, not each."""
        self.sizes, self.gbps = tuple(size for size in sizes if size > 1), gbps
        self.switches = self.hosts = math.prod(sizes)
        if not 2 <= self.hosts <= MAX_SIMULATED_NODES:
            raise InputError(f"a simulated shape has 2 to {MAX_SIMULATED_NODES:,} nodes, not {self.hosts:,}")
        self.axes = axes = np.zeros(len(self.sizes), _AXIS)
        bits, ports = (
            np.array([(size - 1).bit_length() for size in self.sizes]),
            np.minimum(np.array(self.sizes) - 1, 2),
        )
        axes["size"], axes["mask"], axes["wraps"] = self.sizes, (1 << bits) - 1, wraps & (ports == 2)
        axes["shift"], axes["port"] = np.cumsum(bits) - bits, np.cumsum(ports) - ports
        self._axis_of_bit = ints(np.repeat(np.arange(len(axes)), bits))
        self._axis_of_port = ints(np.r_[np.repeat(np.arange(len(axes)), ports), NONE, NONE])
        self.cable_period = int(ports.sum()) if shared_bandwidth else 1
        self.diameter = 1 + int(np.where(axes["wraps"], axes["size"] // 2, axes["size"] - 1).sum())

    def lanes(self, router: Router) -> int:
        if not self.axes["wraps"].any():
            return 1
        if router.set_aside:
            raise InputError("set-aside queues would fill a ring's bubble; `generate` the torus as a file to try them")
        if router.wormhole or router.virtual_queues:
            return 2  # a packet that waited for a bubble would hold up the ring's own, so there is a dateline
        if (router.output_flits or router.buffer_flits) < 2 * router.packet_flits:
            raise InputError("bubble flow control on a torus needs buffers that hold two packets")
        return 1

    def routes(self, router: Router, classes: bool) -> GridRoutes:
        if classes and self.lanes(router) > 1:
            raise InputError(
                "a class has one lane, and this torus needs two; use single queues, or `generate` it as a file"
            )
        return GridRoutes(self.axes, self._axis_of_bit, self._axis_of_port, self.lanes(router) > 1)

    def first_port(self, switches: Array) -> Array:
        return switches.astype(np.int64) * len(self._axis_of_port)

    def wires(self, switches: range) -> Wires:
        nodes, size = np.arange(switches.start, switches.stop, dtype=np.int32), len(self._axis_of_port)
        kind, peer_offset = np.full((len(nodes), size), TO_SWITCH, np.uint8), np.empty(size, np.int32)
        switch, place, stride = np.repeat(nodes, size), np.zeros_like(nodes), 1
        peer = switch.reshape(-1, size).copy()
        for length, shift, _, port, wraps in self.axes.tolist():
            here = nodes // stride % length
            place |= here << shift
            for offset, step in ((port, 1), (port + 1, -1))[: length - 1]:
                peer[:, offset] += ((here + step) % length - here) * stride
                peer_offset[offset] = offset + step * (length > 2)
                if length > 2 and not wraps:
                    kind[(here + step) % length != here + step, offset] = UNUSED
            stride *= length
        kind[:, -2:], peer_offset[-2:] = (TO_HOST, HOST), (size - 1, size - 2)
        period = np.tile(np.where(self._axis_of_port == NONE, 1, self.cable_period).astype(np.int32), len(nodes))
        delay = np.broadcast_to(np.int32(0), switch.shape)
        offsets = np.tile(peer_offset, len(nodes))
        return Wires(switch, np.repeat(place, size), kind.ravel(), peer.ravel(), offsets, period, delay, switch)

    def find_hosts(self, text: str) -> Ints:
        if text == "*":
            return ints(np.arange(self.hosts))
        return ints([int(text)] if text.isdecimal() and len(text) < 9 and int(text) < self.hosts else [])

    def cable(self, switch: int, offset: int) -> tuple[str, str]:
        wires = self.wires(range(switch, switch + 1))
        near, far = (
            "sw-" + "-".join(map(str, np.unravel_index(each, self.sizes, order="F")))
            for each in (switch, int(wires.peer_switch[offset]))
        )
        host = f"host {switch}"
        return host if wires.kind[offset] == HOST else near, host if wires.kind[offset] == TO_HOST else far
