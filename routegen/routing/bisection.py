"""Effective bisection bandwidth (Hoefler, Schneider, Lumsdaine, "Multistage switches are not crossbars", 2008)."""

import numpy as np

from routegen.cdg import Graph
from routegen.fabric import Fabric
from routegen.runtime.arrays import Bytes, Floats, Ints, commonest, ints
from routegen.runtime.compiled import kernel
from routegen.runtime.limits import MAX_HOPS
from routegen.runtime.threads import slices, spread


def bisection_bandwidth(fabric: Fabric, graph: Graph, ports: Bytes, rows: Ints, flows: int = 400_000) -> float:
    """The mean share of line rate when hosts exchange in random pairs. Host `i`'s tree is `ports[rows[i]]`.

    The pairings depend on the fabric alone, so two routings meet the same ones. About `flows` flows are drawn.
    """
    hosts = len(fabric.hosts)
    if hosts < 2:
        return 1.0
    switch = fabric.endpoints.switch[fabric.hosts]
    capacity = fabric.channels.gbps / commonest(fabric.endpoints.gbps[fabric.hosts], 1.0)
    pairings = min(max(flows // hosts, 10), 5000)

    def shares(part: slice) -> float:
        orders = np.tile(ints(np.arange(hosts)), (part.stop - part.start, 1))
        orders = np.random.default_rng(part.start + 1).permuted(orders, axis=1)
        flows_on, trail = np.zeros(graph.channels, np.int32), np.empty(hosts * (MAX_HOPS + 2), np.int32)
        return _sum_shares(graph, ports, rows, switch, capacity, orders, flows_on, trail)

    return sum(spread(shares, slices(pairings, hosts, 5e4))) / (pairings * (hosts // 2 * 2))


@kernel
def _sum_shares(
    graph: Graph, ports: Bytes, rows: Ints, switch: Ints, capacity: Floats, orders: Ints, flows_on: Ints, trail: Ints
) -> float:
    """The sum of all flows' shares of line rate, where neighbours in each row of `orders` exchange.

    A flow's share is the least, over its channels, of `capacity` over the number of flows. `switch` is by host.
    `flows_on` (by channel) and `trail` (all paths, each ended by -1) are scratch space.
    """
    total = 0.0
    for pairing in range(len(orders)):
        order, length = orders[pairing], 0
        for sender in range(len(order) // 2 * 2):
            at, receiver = switch[order[sender]], order[sender ^ 1]
            for _ in range(MAX_HOPS + 1):
                if at == switch[receiver]:
                    break
                channel = graph.at[at, ports[rows[receiver], at]]
                flows_on[channel] += 1
                trail[length], at = channel, graph.dst[channel]
                length += 1
            trail[length] = -1
            length += 1
        share = 1.0
        for channel in trail[:length]:
            if channel < 0:
                total, share = total + share, 1.0
            else:
                share = min(share, capacity[channel] / flows_on[channel])
        for channel in range(len(flows_on)):
            flows_on[channel] = 0
    return total
