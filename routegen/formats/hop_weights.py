"""OpenSM's `hop_weights_file`, which confines multicast to one tree and cannot make a forwarding loop.

OpenSM builds each multicast group from its hop matrix. A matrix that is loaded from a file names ports, so after two
plugs are swapped it leads to the wrong switch, and the group's tree gets a loop. Given weights instead, OpenSM works
out the matrix on the cabling that it finds, and a tree of shortest paths has no loop, whatever the cabling is.
"""

from collections.abc import Iterator

import numpy as np

from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools

_CLOSED = 255  # OpenSM takes a path of this weight or more for no path


def render(routing: Routing, tree: Bools) -> Iterator[str]:
    """Lines of `GUID PORT WEIGHT`. Every port is listed, since a cable may be moved to any and the default is 1."""
    graph = routing.graph
    weights = np.full(graph.at.shape, _CLOSED)
    weights[graph.src[tree], graph.port[tree]] = 1
    for node, own in zip(routing.fabric.switches, weights.tolist(), strict=True):
        yield "".join(f"{node.guid:#018x} {port} {own[port]}\n" for port in range(1, node.ports + 1))
