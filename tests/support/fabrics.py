"""Fabrics for tests."""

import random
from dataclasses import replace

import networkx as nx
import numpy as np
from hypothesis import strategies as st

import routegen
from routegen.fabric import Address, Link, Port
from routegen.fabric.failures import trunks_of, without
from routegen.fabric.lids import assign_lids
from routegen.routing.model import Levels, Routing, graph_of
from routegen.routing.shortest_paths import route_lightest
from routegen.routing.trees import unrouted
from routegen.runtime.limits import NO_ROUTE

ALWAYS_ROUTE = ("ranked", "nue", "updown")  # the engines that refuse no fabric


def with_lmc(fabric, lmc):
    addresses = {port: each._replace(lid=0, lmc=lmc * (port.number > 0)) for port, each in fabric.addresses.items()}
    numbered = assign_lids(replace(fabric, addresses=addresses)).addresses
    return replace(fabric, addresses={port: each._replace(former_lid=None) for port, each in numbered.items()})


def with_shuffled_lids(fabric, seed=1):
    lids = random.Random(seed).sample(range(1, len(fabric.addresses) + 1), len(fabric.addresses))
    pairs = zip(sorted(fabric.addresses.items()), lids, strict=True)
    return replace(fabric, addresses={port: each._replace(lid=lid) for (port, each), lid in pairs})


def emulable(fabric):
    """OpenSM would count SHARP nodes as hosts and ignores speeds, and ibsim makes up port GUIDs. Even that out."""
    idle = {guid for guid, node in fabric.nodes.items() if not node.is_host and guid not in fabric.switch_index}
    fabric = without(fabric, [cable for cable in fabric.cables if {cable.a.node, cable.b.node} & idle])
    guid = {old: 0x100 * number for number, old in enumerate(sorted(fabric.nodes), 0x1000)}

    def moved(port):
        return Port(guid[port.node], port.number)

    plain = replace(
        fabric,
        nodes={guid[old]: node._replace(guid=guid[old]) for old, node in fabric.nodes.items()},
        cables=tuple(cable._replace(a=moved(cable.a), b=moved(cable.b), link=Link()) for cable in fabric.cables),
        addresses={moved(port): Address(guid[port.node] + port.number) for port in fabric.addresses},
        origin=None,
    )
    return with_shuffled_lids(plain)


def failures_and_returns(whole, count=200, seed=1):
    """The fabric after each event, in which a random cable fails or one comes back. About four are down at a time."""
    rng, down = random.Random(seed), []
    for _ in range(count):
        if rng.random() < len(down) / 8:
            down.pop(rng.randrange(len(down)))
        else:
            down.append(rng.choice([cable for cable in trunks_of(whole) if cable not in down]))
        yield without(whole, down)


def random_fabric(rng, most_switches=9):
    """Connected, with parallel, slow and loopback cables, switches without hosts, SHARP nodes, routers and LMC."""
    count = rng.randint(1, most_switches)
    graph = nx.MultiGraph()
    graph.add_nodes_from((switch, {"hosts": rng.choice([0, 0, 1, 2, 3])}) for switch in range(count))
    edges = [(switch, rng.randrange(switch)) for switch in range(1, count)]
    edges += [(rng.randrange(count), rng.randrange(count)) for _ in range(rng.randint(0, 2 * count))]
    graph.add_edges_from((one, other, {"rate": rng.choice(["4xEDR"] * 4 + ["1xEDR", "4xHDR"])}) for one, other in edges)
    for extra in range(rng.randint(count == 1, 2)):
        kind, name = rng.choice([("adapter", "dual"), ("adapter", "Aggregation Node"), ("router", "gateway")])
        graph.add_node(f"extra{extra}", kind=kind, name=name)
        graph.add_edges_from((f"extra{extra}", rng.randrange(count)) for _ in range(rng.randint(1, 2)))
    return with_lmc(
        routegen.shuffle_ports(routegen.from_networkx(graph), rng.randrange(99)), rng.choice([0, 0, 0, 1, 2])
    )


seeds = st.integers(0, 2**32)
fabrics = seeds.map(lambda seed: random_fabric(random.Random(seed)))


def shortest_paths(fabric, seed=0):
    """Tables of random shortest paths, with no thought for credit loops."""
    fabric = assign_lids(fabric)
    graph, owner, ends = graph_of(fabric), fabric.lid_owner, fabric.endpoints
    trees = unrouted(ends.switch[owner], np.zeros(len(owner)), np.ones((1, graph.switches)))
    route_lightest(graph, 1 + np.random.default_rng(seed).random(graph.channels) / 100, trees)
    trees.ports[np.arange(len(owner)), trees.root] = ends.exit[owner]
    trees.ports[owner < 0] = NO_ROUTE
    return Routing(fabric, trees.ports, Levels.single(fabric))
