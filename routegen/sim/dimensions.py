"""How many dimensions should a torus have, if each node has the same bandwidth to share among its cables?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_SIMULATED_NODES
from routegen.sim.grid_network import GridNetwork
from routegen.sim.settings import Router, require_whole
from routegen.sim.sweep import runs_of, simulate

# Output buffers let a host keep all of its switch's slower cables busy.
ROUTER = Router(packet_flits=16, flit_bytes=32, buffer_flits=64, output_flits=64)


@dataclass(frozen=True)
class Exchange:
    """Every node sends a message at the same time."""

    dimensions: int
    shape: str
    cable_gbps: float
    traffic: str
    message: float
    completion_us: float | None
    latency_us: float | None
    gbps: float  # for each node
    packet_hops: int


def evenest_sizes(nodes: int, dimensions: int) -> tuple[int, ...]:
    """Each prime factor, largest first, goes to the shortest side."""
    factors, rest = [], nodes
    for prime in range(2, math.isqrt(nodes) + 1):
        while rest % prime == 0:
            factors.append(prime)
            rest //= prime
    sizes = [1] * dimensions
    for factor in reversed([*factors, rest]):
        sizes[sizes.index(min(sizes))] *= factor
    if min(sizes) == 1:
        raise InputError(f"{nodes:,} nodes have too few factors for {dimensions} dimensions; try a power of 2 or 3")
    return tuple(sorted(sizes, reverse=True))


def dimension_study(
    nodes: int = 3**9,
    dimensions: Sequence[int] = (3, 5, 7, 9),
    messages: Sequence[float] = (512, 4096, 16384),
    traffic: Sequence[str] = ("neighbour", "far"),
    gbps: float = 100.0,
    seed: int = 1,
) -> list[Exchange]:
    """Compare tori of different dimensions that have the same nodes, and the same bandwidth at each node.

    In each case all nodes send a message at once, and the simulation runs until all have arrived.

    Parameters
    ----------
    nodes : int, default 19683
        The nodes of every torus.
    dimensions : sequence of int, default (3, 5, 7, 9)
        The numbers of dimensions to try.
    messages : sequence of float, default (512, 4096, 16384)
        The sizes of message to try, in bytes.
    traffic : sequence of str, default ("neighbour", "far")
        The patterns to try.
    gbps : float, default 100
        Each node's bandwidth, which its cables share.
    seed : int, default 1
        The same seed gives the same results.

    Returns
    -------
    list of Exchange
        One for each pattern, torus and message, in that order.

    Raises
    ------
    InputError
        If `nodes` has too few factors for some number of dimensions, or a value is out of range.

    References
    ----------
    Mubarak, Carothers, Ross and Carns, SIGSIM-PADS 2014.

    Examples
    --------
    >>> flat, deep = routegen.dimension_study(81, (2, 4), [512], ["far"])
    >>> flat.shape, deep.shape, deep.completion_us < flat.completion_us
    ('9x9', '3x3x3x3', True)
    """
    require_whole("nodes", nodes, 2, MAX_SIMULATED_NODES)
    if not 0 < gbps < math.inf:
        raise InputError(f"a node's bandwidth is above 0, not {gbps:g}")
    for count in dimensions:
        require_whole("dimensions", count, 1, nodes.bit_length())
    tori = [GridNetwork(evenest_sizes(nodes, count), True, gbps, shared_bandwidth=True) for count in dimensions]

    def exchange(case: tuple[str, GridNetwork, float]) -> Exchange:
        pattern, torus, message = case
        (point,) = simulate(torus, pattern, router=ROUTER, message=message, seed=seed).points
        shape, times = "x".join(map(str, torus.sizes)), (point.completion_us, point.latency_us)
        cable = gbps / torus.cable_period
        return Exchange(len(torus.sizes), shape, cable, pattern, message, *times, point.gbps, point.packet_hops)

    return runs_of(exchange, list(product(traffic, tori, messages)), nodes)
