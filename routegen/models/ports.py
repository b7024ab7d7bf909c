"""The kinds of output port in a torus or mesh, and how uniform traffic in dimension order passes between them.

Flows are in packets for each packet that a host creates.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from routegen.runtime.arrays import Floats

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

    def wait(self, by_input: Floats, straight: bool) -> float:
        """Of a packet that goes straight on, or the mean of those that enter."""
        return float(by_input[0] if straight else np.average(by_input[-len(self.entering) :], weights=self.entering))


class _Line(NamedTuple):
    """By band, in the direction of travel, for both directions and for packets that may pick their own node."""

    per_node: Floats
    entering: Floats
    straight: Floats  # from band, to band


def _ring(size: int) -> _Line:
    entering, hops = size - 1, size**2 // 4
    return _Line(np.array([2.0]), np.array([entering]) / size, np.array([[hops - entering]]) / size)


def _line(size: int) -> _Line:
    bands = min(BANDS, size - 1)
    behind = np.arange(1, size)  # nodes behind each link
    band = (2 * behind - 1) * bands // (2 * (size - 1))
    straight = np.zeros((bands, bands))
    np.add.at(straight, (band[:-1], band[1:]), (behind * (size - behind - 1))[:-1])
    entering = np.bincount(band, size - behind)
    return _Line(np.bincount(band) * 2 / size, entering * 2 / size**2, straight * 2 / size**2)


def _sides(size: int, wrap: bool) -> tuple[float, ...]:
    """How the packets that leave a ring or line split between its two inputs.

    Near a line's end most come from one side. One uneven split makes them meet as often as at the mean node.
    """
    if size == 2:
        return (1,)
    lean = 0 if wrap else math.sqrt(1 - 2 * (size - 2) / (3 * (size - 1)))
    return (1 + lean) / 2, (1 - lean) / 2


def ports_of(sizes: Sequence[int], wrap: bool) -> list[Port]:
    """The port to the host comes first and the host's link last: a packet turns only to its own kind or an earlier."""
    sizes = [size for size in sizes if size > 1]
    others = 1 / (1 - 1 / math.prod(sizes))  # no host sends to itself
    last = (1 - 1 / sizes[-1]) * others
    arriving = [last * side for side in _sides(sizes[-1], wrap)] + [1 - last] * (len(sizes) > 1)
    ports = [Port(1, 0, tuple(arriving), False, ())]
    exits = [Turn(1, 0, False)]  # for a packet that is done with the dimension at hand
    for axis, size in reversed(list(enumerate(sizes))):
        in_ring = wrap and size > 2
        line = _ring(size) if in_ring else _line(size)
        # The few packets from the host or an earlier dimension count with those of the one just before.
        sides = _sides(sizes[axis - 1], wrap) if axis else (1,)
        bands = range(len(line.per_node))
        number = [len(ports) + band for band in reversed(bands)]
        for band in reversed(bands):
            straight, entering = line.straight[:, band].sum(), line.entering[band]
            onward = line.straight[band] / (straight + entering)
            turns = [Turn(onward[to], number[to], True) for to in bands if onward[to]]
            turns += [each._replace(share=each.share * max(1 - onward.sum(), 0)) for each in exits]
            scale = others / line.per_node[band]
            inputs = tuple(entering * scale * side for side in sides)
            ports.append(Port(line.per_node[band], straight * scale, inputs, in_ring, tuple(turns)))
        exits = [each._replace(share=each.share / size) for each in exits]
        exits += [Turn(line.entering[band], number[band], False) for band in bands]
    return [*ports, Port(1, 0, (), False, tuple(each._replace(share=each.share * others) for each in exits[1:]))]
