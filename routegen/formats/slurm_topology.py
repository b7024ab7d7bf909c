"""What a scheduler needs to know of the fabric: Slurm's topology.conf, and the order of the hosts."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from routegen.cdg.graph import hops_from
from routegen.fabric import Fabric
from routegen.formats import hostlist
from routegen.routing.jobs import adapters_of
from routegen.routing.model import Routing
from routegen.runtime.arrays import Array, ints
from routegen.runtime.errors import InputError
from routegen.runtime.text import natural

_HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}(?=\.[A-Za-z0-9_.-]+\Z|\Z)")
_FACTORY_NAME = re.compile(r"MT\d+ .*|.*Mellanox Technologies.*|(QLogic|Intel) Infiniband.*", re.IGNORECASE)


def render(routing: Routing) -> dict[str, Iterable[bytes]]:
    """A topology.conf for Slurm's `topology/tree`, in which each node is under the switch of its first rail."""
    return {"topology.conf": [line.encode() + b"\n" for line in _lines(routing)]}


def render_host_order(routing: Routing) -> dict[str, Iterable[bytes]]:
    """A host file: each node once, in the order of the ranks for which shifts are free of contention."""
    if routing.host_order is None:
        raise InputError(
            "these tables have no order of the hosts that is free of contention. Only those of the engine ranked "
            "have one, on an intact fat tree, and without --jobs or --traffic"
        )
    names = _host_names(routing.fabric)
    ordered = dict.fromkeys(names[each] for each in routing.host_order.tolist() if each in names)
    return {"host-order.txt": [f"{name}\n".encode() for name in ordered]}


def _host_names(fabric: Fabric) -> dict[int, str]:
    """By the endpoint of each node's first rail, its name without the domain, if its node description gives one."""
    names = {}
    for endpoint in fabric.hosts.tolist():
        description = fabric.nodes[fabric.endpoints.ports[endpoint].node].name.strip()
        found = _HOST_NAME.match("".join(description.split()[:1]))
        first_rail = found and next(iter(adapters_of(fabric, found[0]).values()), None)
        if found and endpoint == first_rail and not _FACTORY_NAME.fullmatch(description):
            names[endpoint] = found[0]
    if not names:
        cause = "no adapter has its host's name as its node description. The service rdma-ndd of rdma-core sets that"
        raise InputError(cause, fabric.source)
    return names


def _lines(routing: Routing) -> Iterator[str]:
    fabric, nodes = routing.fabric, defaultdict[int, list[str]](list)
    for endpoint, name in sorted(_host_names(fabric).items(), key=lambda each: natural(each[1])):
        nodes[int(fabric.endpoints.switch[endpoint])].append(name)
    yield "# For TopologyPlugin=topology/tree. Switches that join the same ones below them are written as one."
    tops = {switch: f"leaf{number}" for number, switch in enumerate(nodes, 1)}  # each by one of its leaves
    for switch, name in tops.items():
        yield f"# {fabric.label(fabric.switches[switch].guid)}"
        yield f"SwitchName={name} Nodes={hostlist.fold(nodes[switch])}"
    joined = 0
    for piece in _pieces_by_height(routing):
        groups = defaultdict[int, list[int]](list)
        for switch in tops:
            groups[piece[switch]].append(switch)
        for first, *others in (group for group in groups.values() if len(group) > 1):
            joined += 1
            yield f"SwitchName=spine{joined} Switches={hostlist.fold([tops[first], *map(tops.pop, others)])}"
            tops[first] = f"spine{joined}"


def _pieces_by_height(routing: Routing) -> Iterator[Array]:
    """By switch, the part of the fabric that it is in with the cables up to each height, and last with all."""
    graph = routing.graph
    height = hops_from(graph, ints(np.flatnonzero(routing.fabric.hosts_by_switch))).min(axis=0)
    for top in range(1, height.max() + 1):
        is_up = (height[graph.src] < height[graph.dst]) & (height[graph.dst] <= top)
        cables = coo_array((is_up[is_up], (graph.src[is_up], graph.dst[is_up])), (graph.switches,) * 2)
        yield connected_components(cables, directed=False)[1]
    yield np.zeros(graph.switches, np.int32)
