"""Who sends how much to whom."""

from typing import NamedTuple

import numpy as np

from routegen.fabric import Fabric
from routegen.runtime.arrays import Floats, Ints, commonest, ints


class Traffic(NamedTuple):
    """The hosts of switch `v` together send `supply[row[e], v]` to endpoint `e`."""

    row: Ints
    supply: Floats


def all_to_all(fabric: Fabric) -> Traffic:
    """One unit from each host to each other."""
    return Traffic(ints(fabric.endpoints.is_host), np.outer([0.0, 1.0], fabric.hosts_by_switch))


def inverse_bandwidth(fabric: Fabric) -> Floats:
    """The inverse bandwidth of each channel, where the usual cable's is 1. It turns load into load per bandwidth."""
    gbps = fabric.channels.gbps
    return commonest(gbps, 1.0) / gbps
