"""Slow, plain twins of the kernels. They use the fabric's records and NetworkX, and none of its arrays or graph."""

from collections import Counter
from itertools import pairwise, permutations, product

import networkx as nx

from routegen.fabric import Kind, Port


def switch_of(fabric, port):
    return port.node if port.number == 0 else fabric.far_end[port][0].node


def lids_of(fabric, port):
    address = fabric.addresses[port]
    virtual = [lid for lid, guid in fabric.virtual_lids.items() if guid == address.guid]
    return [*range(address.lid, address.lid + (1 << address.lmc)), *virtual]


def hosts(fabric):
    return [port for port in fabric.addresses if port.number and fabric.nodes[port.node].is_host]


def path(routing, sender, receiver, lid=None):
    """The switch-to-switch cables that a packet takes, by the port it leaves, or None if it does not arrive."""
    fabric, taken = routing.fabric, []
    at, lid = switch_of(fabric, sender), lid or fabric.addresses[receiver].lid
    while len(taken) < 64:
        out = Port(at, int(routing.ports[lid, fabric.switch_index[at]]))
        if out.number == 0 or out not in fabric.far_end:
            return taken if out == receiver else None
        far = fabric.far_end[out][0]
        if fabric.nodes[far.node].kind is not Kind.SWITCH:
            return taken if far == receiver else None
        taken.append(out)
        at = far.node
    return None


def multicast_exits(routing):
    fabric, channels = routing.fabric, routing.fabric.channels
    chosen = zip(channels.src[routing.multicast].tolist(), channels.port[routing.multicast].tolist(), strict=True)
    return [Port(fabric.switches[switch].guid, number) for switch, number in chosen]


def dependencies(routing, replies=True):
    """The graph of (cable, lane), and whether every LID is reached from every port."""
    fabric, graph, delivered = routing.fabric, nx.DiGraph(), True
    index = {port: number for number, port in enumerate(fabric.endpoints.ports)}

    def level(one, other):
        pair = index[one], index[other]
        return 0 if set(pair) & set(routing.managers) else routing.levels.between(*pair)

    for receiver in index:
        for lid in lids_of(fabric, receiver):
            paths = {guid: path(routing, Port(guid, 0), receiver, lid) for guid in fabric.switch_index}
            delivered &= None not in paths.values()
            uses = {(switch_of(fabric, sender), level(sender, receiver)) for sender in index}
            uses |= {(switch_of(fabric, sender), level(receiver, sender)) for sender in index if replies}
            for switch, lane in uses:
                graph.add_edges_from(pairwise((cable, lane) for cable in paths[switch] or ()))
    if routing.multicast is not None:
        turns = copies(fabric, multicast_exits(routing)).edges
        graph.add_edges_from(((held, 0), (wanted, 0)) for held, wanted in turns)
    return graph, delivered


def is_safe(routing, replies=True):
    graph, delivered = dependencies(routing, replies)
    if routing.multicast is not None:
        tree = nx.MultiGraph()
        tree.add_nodes_from(routing.fabric.switch_index)
        far = {port: routing.fabric.far_end[port][0] for port in multicast_exits(routing)}
        tree.add_edges_from((port.node, other.node) for port, other in far.items() if port < other)
        delivered &= set(far) == set(far.values()) and nx.is_tree(tree) and nx.diameter(tree) < 64
    return delivered and nx.is_directed_acyclic_graph(graph)


def copies(fabric, exits):
    """Which cable a multicast packet can take after which, if switches copy it to these ports."""
    graph = nx.DiGraph()
    for held, wanted in product(exits, repeat=2):
        if (far := fabric.far_end[held][0]).node == wanted.node and far != wanted:
            graph.add_edge(held, wanted)
    return graph


def multicast_mixtures(fabric, old, new):
    """`copies` for each choice of the switches that have gone from the old ports to the new."""
    changed = sorted({port.node for port in set(old) ^ set(new)})
    for choice in product((False, True), repeat=len(changed)):
        updated = {guid for guid, is_new in zip(changed, choice, strict=True) if is_new}
        exits = [port for port in old if port.node not in updated] + [port for port in new if port.node in updated]
        yield copies(fabric, exits)


def transition_is_safe(old, new):
    """Both are for one fabric and have the same SLs. Each packet is followed through either table at each switch."""
    fabric, ports = new.fabric, new.fabric.endpoints.ports
    mixed = nx.compose(dependencies(old)[0], dependencies(new)[0])
    if old.multicast is not None and new.multicast is not None:
        # Too many for `multicast_mixtures`. But a turn involves just two switches, and each may hold either tree.
        turns = copies(fabric, {*multicast_exits(old), *multicast_exits(new)}).edges
        mixed.add_edges_from(((held, 0), (wanted, 0)) for held, wanted in turns)

    def exits(guid, lid):
        taken = {Port(guid, int(side.ports[lid, fabric.switch_index[guid]])) for side in (old, new)}
        return [
            port for port in taken if port in fabric.far_end and fabric.far_end[port][0].node in fabric.switch_index
        ]

    for receiver, port in enumerate(ports):
        for lid in lids_of(fabric, port):
            pairs = [(sender, pair) for sender in range(len(ports)) for pair in permutations((sender, receiver))]
            reached = list({(switch_of(fabric, ports[at]), new.levels_in_force.between(*pair)) for at, pair in pairs})
            for guid, lane in reached:
                for held in exits(guid, lid):
                    far = fabric.far_end[held][0].node
                    mixed.add_edges_from(((held, lane), (wanted, lane)) for wanted in exits(far, lid))
                    reached += [(far, lane)] * ((far, lane) not in reached)
    return nx.is_directed_acyclic_graph(mixed)


def loads(routing):
    """Host pairs by the port that they leave a switch by."""
    return Counter(cable for pair in permutations(hosts(routing.fabric), 2) for cable in path(routing, *pair))


def switch_graph(fabric):
    graph = nx.MultiGraph()
    graph.add_nodes_from(fabric.switch_index)
    graph.add_edges_from((a.node, b.node) for a, b, _ in fabric.cables if a.node in graph and b.node in graph)
    return graph
