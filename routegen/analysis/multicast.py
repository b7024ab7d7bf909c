"""Faults of multicast by itself. A switch copies a packet to each port of its group but the one it came by."""

from collections.abc import Iterator

import numpy as np

from routegen.analysis.verdict import Finding
from routegen.cdg import Graph
from routegen.cdg.cycles import short_cycle
from routegen.cdg.graph import hops_from, turns_within
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools, ints
from routegen.runtime.limits import MAX_HOPS

_SHOWN = 4  # a fabric may have thousands of groups with one fault


def multicast_level(routing: Routing) -> int:
    """The SL that multicast is checked on. A bundle's is 0. Dumps do not show it, so theirs is the lowest in use."""
    return 0 if routing.groups is None else int(routing.levels.table.min())


def forwarding_loop(graph: Graph, channels: Bools) -> list[int]:
    """The channels of a loop that a packet can be copied round for ever, or nothing."""
    cables = channels | channels[graph.reverse]
    if not cables.any():
        return []
    reached = np.count_nonzero(hops_from(graph, graph.src[cables][:1], cables) >= 0)
    if reached == len(np.unique(graph.src[cables])) == cables.sum() // 2 + 1:
        return []  # one tree, as nearly always, and this test is far quicker than the search
    used = np.zeros(graph.turns, np.bool_)
    used[turns_within(graph, channels)] = True
    return short_cycle(graph, used)


def multicast_findings(routing: Routing) -> list[Finding]:
    """The first few faults of a bundle's tree, or of a running fabric's groups."""
    messages = [*_tree_faults(routing), *_group_loops(routing), *routing.multicast_faults]
    if len(messages) > _SHOWN + 1:
        messages[_SHOWN:] = [f"Multicast has {len(messages) - _SHOWN:,} more faults"]
    return [Finding("multicast", message) for message in messages]


def _tree_faults(routing: Routing) -> Iterator[str]:
    graph, tree = routing.graph, routing.multicast
    if tree is None:
        return
    depth = hops_from(graph, ints([0]), tree)[0]
    if depth.min() < 0:
        cut_off = routing.fabric.switches[depth.argmin()].guid
        yield f"The multicast tree does not reach {routing.fabric.label(cut_off)}"
    elif tree.sum() != 2 * (graph.switches - 1) or (tree != tree[graph.reverse]).any():
        yield "The cables that multicast may use do not form one tree"
    elif (across := hops_from(graph, ints([depth.argmax()]), tree).max()) > MAX_HOPS:
        yield f"The multicast tree is {across} hops across, and {MAX_HOPS} is the limit"


def _group_loops(routing: Routing) -> Iterator[str]:
    name = {index: f"Multicast group {mlid:#06x}" for mlid, index in sorted(routing.group_of.items(), reverse=True)}
    for index, group in enumerate(routing.groups or ()):
        if loop := forwarding_loop(routing.graph, group):
            exits = ", ".join(routing.fabric.port_label(routing.fabric.exit_of(channel)) for channel in loop)
            yield f"{name.get(index, 'A multicast group')} has a forwarding loop of {len(loop)} cables: {exits}"
