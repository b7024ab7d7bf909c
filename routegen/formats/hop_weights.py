"""OpenSM's `hop_weights_file`, which confines multicast to one tree and cannot make a forwarding loop.

OpenSM builds each multicast group from its hop matrix. A matrix that is loaded from a file names ports, so after two
plugs are swapped it leads to the wrong switch, and the group's tree gets a loop. Given weights instead, OpenSM works
out the matrix on the cabling that it finds, and a tree of shortest paths has no loop, whatever the cabling is.
"""

from collections.abc import Iterator

import numpy as np

from routegen.cdg import Graph
from routegen.cdg.graph import hops_from
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools, Ints, ints

_CLOSED = 255  # OpenSM takes a path of this weight or more for no path


def render(routing: Routing, tree: Bools) -> Iterator[str]:
    """Lines of `GUID PORT WEIGHT`. Every port is listed, since a cable may be moved to any and the default is 1."""
    graph = routing.graph
    weights = np.full(graph.at.shape, _CLOSED)
    weights[graph.src[tree], graph.port[tree]] = _channel_weights(graph, tree)[tree]
    for node, own in zip(routing.fabric.switches, weights.tolist(), strict=True):
        yield "".join(f"{node.guid:#018x} {port} {own[port]}\n" for port in range(1, node.ports + 1))


def _channel_weights(graph: Graph, tree: Bools) -> Ints:
    """1 away from the tree's centre, and towards it as much as leaves every path open.

    OpenSM roots a group at the switch whose farthest member is nearest. A switch that is added later has weight 1 on
    all its ports, and would win by its shortcuts if both directions weighed the same.
    """
    from_end = hops_from(graph, ints([hops_from(graph, ints([0]), tree).argmax()]), tree)[0]
    from_other_end = hops_from(graph, ints([from_end.argmax()]), tree)[0]
    depth = hops_from(graph, ints([np.maximum(from_end, from_other_end).argmin()]), tree)[0]
    height = max(int(depth.max()), 1)
    return ints(np.where(depth[graph.dst] < depth[graph.src], (_CLOSED - 1) // height - 1, 1))
