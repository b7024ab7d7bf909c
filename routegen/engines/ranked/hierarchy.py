"""A fabric seen as a fat tree: its levels, pods and planes, found from the cabling alone.

Any fabric can be seen so. Whether the view is a useful one shows in the load of the tables that it leads to.
"""

import heapq
from functools import cached_property
from typing import NamedTuple

import numpy as np

from routegen.algorithms.multicast_tree import shallow_roots
from routegen.algorithms.problem import Problem
from routegen.cdg import Graph
from routegen.cdg.channel_order import ranks_by
from routegen.cdg.graph import hops_from, turn_ends
from routegen.engines.ranked.trunk_trees import route_on_trunks
from routegen.routing.trees import accumulate_loads
from routegen.runtime.arrays import Array, Bools, Ints, ints
from routegen.runtime.limits import MAX_HOPS

_SAMPLE = 64  # destinations, in the trial that chooses the leaves


class Uplinks(NamedTuple):
    """The cables that lead up, numbered so that the same slot leads into the same plane from every switch."""

    slot: Ints  # by channel, or -1 if it does not lead up
    slots: Ints  # by level, how many there are
    divider: Ints  # by level, among how many of its switches the levels below divide the hosts


class Order(NamedTuple):
    """A turn is legal if the stage rises. That holds for every turn of the multicast tree."""

    stage: Ints  # by channel
    multicast: Bools


class Hierarchy:
    """`level` is by switch: the hops to the nearest leaf."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.graph = problem, problem.graph
        self.level = _best_levels(problem)

    @cached_property
    def pods(self) -> list[Ints]:
        """For each level but the top, a label for each switch: the part that it is in, without the levels above."""
        return [_components(self.graph, self.level <= level) for level in range(self.level.max())]

    @cached_property
    def host_order(self) -> Ints:
        """The indices of `fabric.hosts`, pod by pod and leaf by leaf. Hosts above the leaves come last."""
        switch = self.problem.fabric.endpoints.switch[self.problem.fabric.hosts]
        return ints(np.lexsort([switch, *(pod[switch] for pod in self.pods), self.level[switch]]))

    @cached_property
    def uplinks(self) -> Uplinks:
        graph, level = self.graph, self.level
        slot, slots, parents = np.full(graph.channels, -1), np.ones(level.max() + 1), np.ones(level.max() + 1)
        plane = ints(np.zeros(graph.switches))
        for lower in range(level.max()):
            up = np.flatnonzero((level[graph.src] == lower) & (level[graph.dst] > lower))
            plane_below, plane = plane, _components(graph, level > lower)
            entered = plane[graph.dst[up]]
            distinct, first, index = np.unique(entered, return_index=True, return_inverse=True)
            branch = count_within(plane_below[graph.src[up[first]]])[index]
            planes, nth = branch.max() + 1, count_within(graph.src[up] * len(distinct) + index)
            slot[up] = branch + planes * nth
            slots[lower] = slot[up].max() + 1
            # A switch's further cables into one plane lead to the same parent, or in a director to other line cards.
            is_parallel = graph.dst[up] == graph.dst[up - 1]
            parents[lower] = planes if is_parallel[nth > 0].all() else slots[lower]
        divider = np.minimum(np.cumprod(np.r_[1, parents[:-1]]), len(self.host_order) + 1)
        return Uplinks(ints(slot), ints(slots), ints(divider))

    @cached_property
    def order(self) -> Order:
        """Up*/down* by level, with room for the valleys that multicast and the routes between spines need."""
        graph = self.graph
        cables = np.diff(graph.first)
        nearby = np.bincount(graph.src, cables[graph.dst])
        root = int(shallow_roots(graph, np.lexsort((-nearby, self.level)))[0])
        order, depth = _order_from(graph, self.level, root)
        return order if depth <= MAX_HOPS // 2 else _order_from(graph, 0 * self.level, root)[0]


def _best_levels(problem: Problem) -> Ints:
    """Hosts may hang above the leaves too, so try a few guesses at the leaves on a sample of shortest paths."""
    graph, hosts = problem.graph, problem.fabric.hosts_by_switch
    if not hosts.any():
        return ints(np.zeros(graph.switches))

    def around(values: Array) -> Array:
        return np.asarray(np.bincount(graph.src, values[graph.dst]) / np.diff(graph.first))

    lowest = (hosts > 0) & (around(hosts) <= around(around(hosts)) + 1e-9)
    usual = np.median(np.repeat(hosts, hosts))
    guesses = [lowest, lowest & (2 * hosts > usual), lowest & (hosts >= usual), hosts > 0]
    distinct = {leaves.tobytes(): leaves for leaves in guesses if leaves.any()}
    levels = [_levels_above(graph, _with_twins(graph, leaves)) for leaves in distinct.values()]
    if (top := levels[0].max()) >= 4 and top % 2 == 0:  # the farthest may be the leaves of pods with no hosts yet
        levels.insert(0, _levels_above(graph, levels[0] % top == 0))
    if len(levels) == 1:
        return levels[0]
    sample = problem.trees(problem.fabric.hosts[:: -(-hosts.sum() // _SAMPLE)])
    route_on_trunks(graph, problem.inverse_bandwidth, sample)
    flow = accumulate_loads(graph, sample)[1]
    used = ints(np.flatnonzero(flow > 0.5))
    before, after = turn_ends(graph, used)

    def in_valleys(level: Ints) -> float:
        climb = level[graph.dst] - level[graph.src]
        return float(flow[used][(climb[before] <= 0) & (climb[after] >= 0)].sum())

    return min(levels, key=in_valleys)


def _with_twins(graph: Graph, leaves: Bools) -> Bools:
    """Add each switch that shares most of its neighbours with one leaf: it is a leaf too, with few hosts or none."""
    first_leaf = np.full(graph.switches, graph.switches)
    down = leaves[graph.dst] & ~leaves[graph.src]
    np.minimum.at(first_leaf, graph.src[down], graph.dst[down])
    near, far = np.divmod(np.unique(graph.src.astype(np.int64) * graph.switches + graph.dst), graph.switches)
    pairs, shared = np.unique(near * (graph.switches + 1) + first_leaf[far], return_counts=True)
    switch, leaf = np.divmod(pairs, graph.switches + 1)
    twins = switch[(leaf < graph.switches) & (2 * shared > np.bincount(near)[switch])]
    return np.asarray(leaves | (np.isin(np.arange(graph.switches), twins) & (first_leaf == graph.switches)))


def _levels_above(graph: Graph, leaves: Bools) -> Ints:
    level, reached = np.zeros(graph.switches, np.int32), leaves.copy()
    while not reached.all():
        level += ~reached
        reached[graph.dst[reached[graph.src]]] = True
    return level


def _components(graph: Graph, within: Bools) -> Ints:
    """By switch, the lowest switch that it is joined to without leaving `within`."""
    inside = within[graph.src] & within[graph.dst]
    src, dst, label = graph.src[inside], graph.dst[inside], ints(np.arange(graph.switches))
    while (label[src] != label[dst]).any():
        np.minimum.at(label, src, label[dst])
        label = label[label]
    return label


def count_within(group: Array) -> Array:
    """For each item, how many before it are in the same group."""
    return np.asarray(ranks_by(group) - np.searchsorted(np.sort(group), group))


def _order_from(graph: Graph, level: Ints, root: int) -> tuple[Order, int]:
    """The order of the channels round a spanning tree from the leaf `root`, and the depth of that tree.

    The tree's backbone joins the root to all the top switches. There are four groups of stages: up, along the backbone
    to the root, along it away from the root, and down.
    """
    has_peer = np.bincount(graph.src, level[graph.src] == level[graph.dst]) > 0
    among_peers = has_peer * (1 + ranks_by(-hops_from(graph, ints([root]))[0]))
    height = np.unique(level.astype(np.int64) * (graph.switches + 1) + among_peers, return_inverse=True)[1]
    rises = height[graph.dst] > height[graph.src]
    entry, depth = _spanning_tree(graph, height, root)
    tree = entry[entry >= 0]
    parent, on_backbone = np.where(entry >= 0, graph.src[entry], -1), np.zeros(graph.switches, np.bool_)
    on_backbone[graph.dst[tree[rises[tree]]]] = True
    for each in range(depth.max(), 1, -1):
        on_backbone[parent[on_backbone & (depth == each)]] = True
    inward = on_backbone[graph.src] & (parent[graph.src] == graph.dst)
    group = np.select([inward, inward[graph.reverse], rises], [1, 2, 0], 3)
    within = np.choose(group, [height[graph.src], -depth[graph.src], depth[graph.src], -height[graph.src]])
    multicast = np.zeros(graph.channels, np.bool_)
    multicast[tree] = multicast[graph.reverse[tree]] = True
    return Order(ints((2 * group + 1) * graph.switches + within), multicast), int(depth.max())


def _spanning_tree(graph: Graph, height: Array, root: int) -> tuple[Ints, Ints]:
    """By switch, the channel by which the tree enters it, and its depth. This is Prim's algorithm.

    Once the tree climbs to a switch, it takes all that is above it, and then all that is below those, before it climbs
    anywhere else. Where each leaf has one way up to each top switch, every path up and then down is then legal.
    """
    climb_on, descend, climb_anew = range(3)
    first, dst, heights = graph.first.tolist(), graph.dst.tolist(), height.tolist()
    entry, depths = [-1] * graph.switches, [-1] * graph.switches
    offered = [(climb_anew + 1, 0, 0)] * graph.switches
    heap = [((descend, 0, 0), -1, root)]
    while heap:
        (step, _, depth), channel, switch = heapq.heappop(heap)
        if depths[switch] >= 0:
            continue
        entry[switch], depths[switch] = channel, depth
        for out in range(first[switch], first[switch + 1]):
            if depths[far := dst[out]] < 0:
                if heights[far] < heights[switch]:
                    offer = (descend, 0, depth + 1)
                else:
                    offer = (climb_anew, -heights[far], depth + 1) if step == descend else (climb_on, 0, depth + 1)
                if offer < offered[far]:
                    offered[far] = offer
                    heapq.heappush(heap, (offer, out, far))
    return ints(entry), ints(depths)
