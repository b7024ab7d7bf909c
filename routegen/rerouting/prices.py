"""What a repair weighs: short paths, even loads and few changed entries."""

from typing import NamedTuple

from routegen.runtime.arrays import Floats
from routegen.runtime.compiled import helper

TOLL = 0.5
_PEAK = 6.0


class Prices(NamedTuple):
    load: Floats  # [plane, channel]
    weight: Floats  # by channel, one over the load at which it counts as full
    entry: float  # of changing one more entry


@helper
def price(prices: Prices, channel: int, base: float, flow: float) -> float:
    """The mean cost of a unit of flow, as a channel's load rises from `base` by `flow`."""
    low, high = base * prices.weight[channel], (base + flow) * prices.weight[channel]
    middle, steep = 0.5 * (low + high), _PEAK
    for _ in range(4):  # the difference quotient of x ** 16, factored
        steep, low, high = steep * 0.5 * (low + high), low * low, high * high
    return float(TOLL + middle + steep)
