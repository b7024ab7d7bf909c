"""What a repair minimises: path length, uneven load, and the number of changed LFT entries."""

from typing import NamedTuple

from routegen.algorithms.link_cost import HOP_COST, link_cost
from routegen.runtime.arrays import Floats
from routegen.runtime.compiled import helper

_PEAK_FACTOR, _SQUARINGS = 6.0, 4  # a load exponent of 16


class RepairCosts(NamedTuple):
    load: Floats  # [LID offset, channel]
    weight: Floats  # by channel, one over the load at which it counts as full
    entry: float  # the cost of changing one more entry


@helper
def channel_cost(costs: RepairCosts, channel: int, base: float, flow: float) -> float:
    """The mean cost of a unit of flow, as a channel's load goes from `base` to `base + flow`."""
    low, high = base * costs.weight[channel], (base + flow) * costs.weight[channel]
    return link_cost(HOP_COST, 0.5 * (low + high), _PEAK_FACTOR, low, high, _SQUARINGS)
