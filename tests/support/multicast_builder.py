"""A model of how OpenSM builds a multicast group from hop weights, and ways to miswire a fabric."""

from collections import defaultdict
from dataclasses import replace

import networkx as nx

from routegen.fabric import Port
from tests.support import naive

NO_PATH = 255


def trunk_exits(fabric):
    """The switch ports that lead to another switch, and that switch."""
    switches = fabric.switch_index
    return {
        port: far.node
        for port, (far, _) in sorted(fabric.far_end.items())
        if port.node in switches and far.node in switches and far.node != port.node
    }


def hop_matrix(fabric, weights_text):
    """By switch and target switch, the least weight and the first port that has it."""
    rows = (line.split() for line in weights_text.splitlines())
    weight = defaultdict(lambda: 1, {Port(int(guid, 16), int(port)): int(value) for guid, port, value in rows})
    graph, exits = nx.MultiDiGraph(), trunk_exits(fabric)
    graph.add_nodes_from(fabric.switch_index)
    graph.add_weighted_edges_from((port.node, far, weight[port]) for port, far in exits.items())
    least = dict(nx.all_pairs_dijkstra_path_length(graph, cutoff=NO_PATH - 1))
    matrix = {(switch, switch): (0, 0) for switch in graph}
    for port, far in exits.items():
        for target, rest in least[far].items():
            if least[port.node].get(target) == weight[port] + rest:
                matrix.setdefault((port.node, target), (weight[port] + rest, port.number))
    return matrix


def build_group(fabric, matrix, members):
    """The switch ports, towards other switches, of a group whose members hang on these switches."""
    exits = set()

    def branch(switch, targets, depth):
        by_port = defaultdict(list)
        for target in targets:
            if target != switch and (switch, target) in matrix:
                by_port[Port(switch, matrix[switch, target][1])].append(target)
        for port, beyond in by_port.items():
            if port in fabric.far_end and depth < 64:
                far = fabric.far_end[port][0]
                exits.update((port, far))
                branch(far.node, beyond, depth + 1)

    def farthest(switch):
        return max(matrix.get((switch, member), (NO_PATH,))[0] for member in members)

    branch(min(sorted(fabric.switch_index), key=farthest), members, 1)
    return exits


def has_forwarding_loop(fabric, exits):
    return not nx.is_directed_acyclic_graph(naive.copies(fabric, exits))


def miswired(routing, rng):
    """A plug of the multicast tree has been swapped with another between switches, or moved to a free port."""
    fabric = routing.fabric
    plug = rng.choice(naive.multicast_exits(routing))
    free = [Port(node.guid, number) for node in fabric.switches for number in range(1, node.ports + 1)]
    free = [port for port in free if port not in fabric.far_end]
    other = rng.choice(free if free and rng.random() < 0.3 else list(trunk_exits(fabric)))
    if rng.random() < 0.5 and other in fabric.far_end and free:  # the tree's port is taken by a cable from elsewhere
        now = {other: plug, plug: rng.choice(free)}
    else:
        now = {plug: other, other: plug}
    cables = (cable._replace(a=now.get(cable.a, cable.a), b=now.get(cable.b, cable.b)) for cable in fabric.cables)
    return replace(fabric, cables=tuple(cables))
