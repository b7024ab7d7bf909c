"""Detours for the pairs whose destination has several LIDs, but one path for all of them.

Where the shortest path is unique, as for most pairs of a Slim Fly, balancing gives each LID the same one. Here one of
the further LIDs takes a longer path instead, on legal turns only. The base LID, which most jobs use, is left alone.
Detours load the fabric more, so those that load it least come first, and there are no more than it takes.
"""

from typing import NamedTuple

import numpy as np

from routegen.algorithms.problem import Problem
from routegen.cdg import Graph
from routegen.cdg.channel_order import illegal_lanes
from routegen.cdg.graph import leaving
from routegen.routing.trees import Trees, Walk, accumulate_loads, make_walk, sort_tree
from routegen.runtime.arrays import Bytes, Floats, Ints
from routegen.runtime.compiled import helper, kernel, wide
from routegen.runtime.limits import MAX_HOPS
from routegen.runtime.threads import slices

_LONGEST_DETOUR = 3  # hops, over the path that it replaces
_ENOUGH = 0.9  # the share of the pairs that should have several paths
_CEILINGS = 1.15 ** np.arange(12)  # on a further LID's load, over the base LID's highest: each is tried in turn
_PATIENCE = 5  # more load is not worth it if so many further ceilings, at the present gain, would not be enough


class _State(NamedTuple):
    """For the LIDs at one offset. The arrays by switch are of the tree in hand."""

    by_offset: Bytes  # [offset, host, switch]: the ports of all LIDs
    illegal: Bytes  # by turn, a bit for each VL on which it is illegal
    pair_lane: Bytes
    inverse_bandwidth: Floats
    load: Floats
    ceiling: float  # that no detour may take a load per bandwidth beyond
    senders: Ints  # by switch, its hosts
    lanes: Bytes  # by switch, a bit for each VL whose traffic may pass it
    height: Ints  # by switch, no fewer than the most hops of a path that has reached it
    walk: Walk


def add_detours(problem: Problem, ranks: Ints, by_offset: Bytes, pair_lane: Bytes | None = None) -> None:
    """Change `by_offset[1:]`, which is [offset of the LID, host, switch] -> port. `ranks` is [VL, channel]."""
    graph, hosts = problem.graph, problem.trees(problem.fabric.hosts)
    pair_lane = np.zeros((graph.switches,) * 2, np.uint8) if pair_lane is None else pair_lane
    shared = by_offset, illegal_lanes(graph, ranks), pair_lane, problem.inverse_bandwidth
    scratch = np.empty(graph.switches, np.uint8), np.empty(graph.switches, np.int32), make_walk(graph)
    trees = [hosts._replace(ports=ports) for ports in by_offset]
    loads = [accumulate_loads(graph, each, turns=False)[0] for each in trees]
    usual, senders = (loads[0] * problem.inverse_bandwidth).max(), problem.fabric.hosts_by_switch
    pairs = len(hosts.root) ** 2 - int((senders.astype(np.int64) ** 2).sum())
    parts, missing = slices(len(hosts.root), graph.channels, 2e6), np.inf
    for ceiling in _CEILINGS:
        before = missing
        for offset in range(1, len(by_offset)):
            state = _State(*shared, loads[offset], usual * ceiling, senders, *scratch)
            with_one_path = sum(_add_detours(graph, trees[offset], state, part.start, part.stop) for part in parts)
            if (missing := with_one_path - (1 - _ENOUGH) * pairs) <= 0:
                return
        if missing > _PATIENCE * (before - missing):
            return


@helper
def _hops_if_only_path(graph: Graph, state: _State, host: int, switch: int) -> int:
    """The hops from the switch if all the host's LIDs take the same path, and else 0."""
    hops = 0
    while state.walk.out[switch] >= 0:
        for offset in range(1, len(state.by_offset)):
            if state.by_offset[offset, host, switch] != state.by_offset[0, host, switch]:
                return 0
        switch, hops = graph.dst[state.walk.out[switch]], hops + 1
    return hops


@helper
def _cost_of_detour(graph: Graph, state: _State, first: int, most_hops: int) -> float:
    """The cost of the path that begins with this channel, or infinity if it is illegal, too long or too busy."""
    switch, out, cost, channel = graph.src[first], state.walk.out, 0.0, first
    for _ in range(most_hops):
        load = (state.load[channel] + state.walk.flow[switch]) * state.inverse_bandwidth[channel]
        cost, onward = cost + load**4, out[graph.dst[channel]]
        if load > state.ceiling:
            break
        if onward < 0:
            for away in leaving(graph, switch):
                entering = graph.reverse[away]
                is_child = out[graph.dst[away]] == entering
                if is_child and state.illegal[graph.turn[entering] + first] & state.lanes[graph.dst[away]]:
                    return np.inf
            return float(cost)
        if graph.dst[channel] == switch or state.illegal[graph.turn[channel] + onward] & state.lanes[switch]:
            break
        channel = onward
    return np.inf


@helper
def _carry(graph: Graph, state: _State, switch: int, flow: float) -> None:
    """Add a flow to the path from a switch, and pass that switch's VLs and height on along it."""
    while state.walk.out[switch] >= 0:
        channel = state.walk.out[switch]
        parent = wide(graph.dst[channel])
        state.load[channel] += flow
        state.walk.flow[parent] += flow
        state.lanes[parent] |= state.lanes[switch]
        state.height[parent] = max(state.height[parent], state.height[switch] + 1)
        switch = parent


@kernel
def _add_detours(graph: Graph, trees: Trees, state: _State, first_host: int, end_host: int) -> int:
    """In these hosts' trees, give each switch that has but one path its cheapest legal detour, from the root outward.

    Returns the pairs of hosts that still have one path.
    """
    out, flow, order, _ = state.walk
    left = 0
    for host in range(first_host, end_host):
        count = sort_tree(graph, trees, host, state.walk)
        for switch in range(len(out)):
            state.lanes[switch], state.height[switch] = 1 << state.pair_lane[switch, trees.root[host]], 0
        for switch in order[:count]:
            parent = graph.dst[out[switch]]
            state.lanes[parent] |= state.lanes[switch]
            state.height[parent] = max(state.height[parent], state.height[switch] + 1)
        for position in range(count - 1, -1, -1):
            switch = wide(order[position])
            hops, best, least = _hops_if_only_path(graph, state, host, switch), -1, np.inf
            if not hops or flow[switch] < 0.5:
                continue
            for channel in leaving(graph, switch):
                most_hops = min(hops + _LONGEST_DETOUR, MAX_HOPS - state.height[switch]) * (channel != out[switch])
                cost = _cost_of_detour(graph, state, channel, most_hops)
                if cost < least:
                    best, least = channel, cost
            if best >= 0:
                _carry(graph, state, switch, -flow[switch])
                out[switch], trees.ports[host, switch] = best, graph.port[best]
                _carry(graph, state, switch, flow[switch])
        for switch in range(len(out)):
            left += state.senders[switch] * (_hops_if_only_path(graph, state, host, switch) > 0)
    return left
