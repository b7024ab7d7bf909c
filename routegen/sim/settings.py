"""What a user may set about the simulated switches and traffic classes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LANES

SWITCHING = ("cut-through", "wormhole")
QUEUES = ("single", "virtual")
_RANGES = {
    "packet_flits": (1, 4096),
    "buffer_flits": (1, 1 << 20),
    "flit_bytes": (1, 4096),
    "switch_delay": (0, 1000),
    "link_delay": (1, 1000),
    "credit_delay": (0, 1000),
    "packet_gap": (0, 1000),
    "output_flits": (0, 1 << 20),
    "adaptive_lanes": (0, MAX_LANES - 1),
    "set_aside": (0, 8),
}


def require_whole(name: str, value: object, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name.replace('_', ' ')} must be a whole number from {least:,} to {most:,}, not {value}")


def require_load(load: float) -> None:
    if not 0 < load <= 1:
        raise InputError(f"a load is a share of a host's line rate, above 0 and at most 1, not {load:g}")


def checked_loads(loads: float | Iterable[float]) -> list[float]:
    listed = [float(each) for each in (loads if isinstance(loads, Iterable) else [loads])]
    for load in listed:
        require_load(load)
    return listed


@dataclass(frozen=True)
class Router:
    """The settings of every switch in a simulation or model.

    Delays are in cycles. A cycle is the time of one flit on the commonest host cable.

    The defaults make a small switch with one queue at each input, as in textbooks. `Router.infiniband` makes the one
    that fabrics and bundles are simulated with.

    Parameters
    ----------
    switching : {"cut-through", "wormhole"}, default "cut-through"
        Under cut-through, as in InfiniBand, a packet starts only when the next buffer has room for all of it.
    packet_flits : int, default 8
        The flits of a full packet.
    buffer_flits : int, default 32
        The size of the buffer for each VL of each input.
    flit_bytes : int, default 256
        The bytes of a flit.
    switch_delay, link_delay : int, default 3 and 1
        The time to cross a switch, and a cable.
    credit_delay : int, default 0
        What a credit takes on top of the link's delay.
    packet_gap : int, default 0
        Idle cycles between two packets on a VL.
    output_flits : int, default 0
        The size of a buffer at each output, which all inputs may write at once.
    adaptive_lanes : int, default 0
        VLs for adaptive routing. The routing's own become the escape lanes.
    set_aside : int, default 0
        Queues for congested flows, for each VL of each input.
    queues : {"single", "virtual"}, default "single"
        Whether the packets in an input's buffer wait in one queue, or in a virtual queue for each output.

    Raises
    ------
    InputError
        If a value is out of range, a buffer is too small, or more than one of the last four is set.

    Examples
    --------
    >>> routegen.Router("wormhole", packet_flits=16).zero_load_latency(switches=2)
    25
    """

    switching: str = "cut-through"
    packet_flits: int = 8
    buffer_flits: int = 32
    flit_bytes: int = 256
    switch_delay: int = 3
    link_delay: int = 1
    credit_delay: int = 0
    packet_gap: int = 0
    output_flits: int = 0
    adaptive_lanes: int = 0
    set_aside: int = 0
    queues: str = "single"

    def __post_init__(self) -> None:
        if self.switching not in SWITCHING:
            raise InputError(f"switching is {' or '.join(SWITCHING)}, not {self.switching!r}")
        if self.queues not in QUEUES:
            raise InputError(f"queues are {' or '.join(QUEUES)}, not {self.queues!r}")
        for name, limits in _RANGES.items():
            require_whole(name, getattr(self, name), *limits)
        if self.virtual_queues and (self.wormhole or self.output_flits or self.adaptive_lanes or self.set_aside):
            raise InputError(
                "wormhole switching, output buffers, adaptive lanes and set-aside queues need single queues, "
                "not virtual ones"
            )
        if sum(map(bool, (self.output_flits, self.adaptive_lanes, self.set_aside))) > 1:
            raise InputError("output buffers, adaptive lanes and set-aside queues are three kinds of switch; pick one")
        if self.wormhole and (self.output_flits or self.set_aside):
            raise InputError("output buffers and set-aside queues move whole packets, so they need cut-through")
        if self.output_flits and not self.switch_delay:
            raise InputError("an output-buffered switch needs a switch delay of at least 1")
        for flits in filter(None, (self.buffer_flits, self.output_flits)):
            if flits < self.packet_flits and not self.wormhole:
                raise InputError(
                    f"under cut-through a buffer must hold a whole packet, but it has {flits} flits and a packet "
                    f"{self.packet_flits}. Use a larger buffer, or wormhole switching"
                )
        if self.set_aside and self.buffer_flits < 2 * self.packet_flits:
            raise InputError("set-aside queues need buffers of two packets, as a queue of one shows no congestion")

    @classmethod
    def infiniband(cls, **changes: Any) -> "Router":
        """Make a switch like InfiniBand's: virtual output queues, packets of 4,096 bytes, and 128 KiB for each VL.

        Parameters
        ----------
        **changes
            Any of the parameters of `Router`.

        Returns
        -------
        Router

        Examples
        --------
        >>> router = routegen.Router.infiniband(link_delay=5)
        >>> router.queues, router.packet_flits * router.flit_bytes, router.buffer_flits // router.packet_flits
        ('virtual', 4096, 32)
        """
        return cls(**{"queues": "virtual", "packet_flits": 16, "buffer_flits": 512, **changes})

    @property
    def virtual_queues(self) -> bool:
        return self.queues == "virtual"

    @property
    def wormhole(self) -> bool:
        return self.switching == "wormhole"

    @property
    def plain(self) -> "Router":
        """The same switch with one queue for each VL of each input, no other buffers, and static routes."""
        return replace(self, output_flits=0, adaptive_lanes=0, set_aside=0, queues="single")

    @property
    def set_aside_flits(self) -> int:
        """Each such queue says stop at half a buffer, and has room for all that may be on its way by then."""
        return 2 * self.buffer_flits

    @property
    def credit_round_trip(self) -> int:
        """From sending a flit until its credit can be used again, if nothing holds it up."""
        return 2 * self.link_delay + self.switch_delay + self.credit_delay

    def zero_load_latency(self, switches: float) -> float:
        """From a packet's creation until its last flit has arrived, on a path of equally fast cables."""
        return switches * self.switch_delay + (switches + 1) * self.link_delay + self.packet_flits


WORMHOLE_ROUTER = Router("wormhole", packet_flits=32, buffer_flits=8, adaptive_lanes=2)  # the broadcast model's default
