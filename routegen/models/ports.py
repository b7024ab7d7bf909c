"""The kinds of output port in a torus or mesh, and how uniform traffic in dimension order passes between them.

Flows are in packets for each packet that a host creates.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from routegen.arrays import Floats

BANDS = 5  # a line of a mesh is busier in the middle, so its ports are of up to this many kinds


class Turn(NamedTuple):
    share: float
    port: int
    straight: bool


class Port(NamedTuple):
    """A host's own link has no inputs, and the port to a host no turns."""

    per_node: float
    straight: float  # the flow from the input of the same ring or line
    entering: tuple[float, ...]  # the flows from other inputs
    in_ring: bool
    turns: tuple[Turn, ...]  # where packets go at the far end of the link

    @property
    def flows(self) -> tuple[float, ...]:
        """By input."""
        return (self.straight, *self.entering) if self.straight else self.entering


class _Line(NamedTuple):
    """By band, in the direction of travel, for both directions and for packets that may pick their own node."""

    per_node: Floats
    entering: Floats
    straight: Floats  # from band, to band


def _ring(size: int) -> _Line:
    entering, hops = 1 - 1 / size, size**2 // 4 / size
    return _Line(np.array([2.0]), np.array([entering]), np.array([[hops - entering]]))


def _line(size: int) -> _Line:
    bands = min(BANDS, size - 1)
    behind = np.arange(1, size)  # nodes behind each link
    band = (2 * behind - 1) * bands // (2 * (size - 1))
    straight = np.zeros((bands, bands))
    np.add.at(straight, (band[:-1], band[1:]), (behind * (size - behind - 1))[:-1])
    entering = np.bincount(band, size - behind)
    return _Line(np.bincount(band) * 2 / size, entering * 2 / size**2, straight * 2 / size**2)


def ports_of(sizes: Sequence[int], wrap: bool) -> list[Port]:
    """The port to the host comes first and the host's link last: a packet turns only to its own kind or an earlier."""
    sizes = [size for size in sizes if size > 1]
    others = 1 / (1 - 1 / math.prod(sizes))  # no host sends to itself
    last = (1 - 1 / sizes[-1]) * others
    ports = [Port(1, 0, (last / 2, last / 2, *[1 - last] * (len(sizes) > 1)), False, ())]
    exits = [Turn(1, 0, False)]  # for a packet that is done with the dimension at hand
    for axis, size in reversed(list(enumerate(sizes))):
        in_ring = wrap and size > 2
        line = _ring(size) if in_ring else _line(size)
        bands = range(len(line.per_node))
        number = [len(ports) + band for band in reversed(bands)]
        for band in reversed(bands):
            straight, entering = line.straight[:, band].sum(), line.entering[band]
            onward = line.straight[band] / (straight + entering)
            turns = [Turn(onward[to], number[to], True) for to in bands if onward[to]]
            turns += [each._replace(share=each.share * max(1 - onward.sum(), 0)) for each in exits]
            scale, feeders = others / line.per_node[band], 2 if axis else 1
            inputs = (entering * scale / feeders,) * feeders
            ports.append(Port(line.per_node[band], straight * scale, inputs, in_ring, tuple(turns)))
        exits = [each._replace(share=each.share / size) for each in exits]
        exits += [Turn(line.entering[band], number[band], False) for band in bands]
    return [*ports, Port(1, 0, (), False, tuple(each._replace(share=each.share * others) for each in exits[1:]))]
