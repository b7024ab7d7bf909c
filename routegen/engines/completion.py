"""From someone else's paths between hosts to a whole plan: switch LIDs, a multicast tree and virtual lanes (VLs)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from routegen.algorithms.lane_assignment import pack_lanes
from routegen.algorithms.layered_routing import LaneZero, is_acyclic, layered_plan
from routegen.algorithms.legal_trees import Keep, route_legally
from routegen.algorithms.problem import Plan, Problem
from routegen.algorithms.roots import good_root
from routegen.cdg import Graph
from routegen.cdg.acyclic import add_turns, make_acyclic
from routegen.cdg.channel_order import PINNED, insert_heaviest_first, up_down_ranks
from routegen.cdg.cycles import short_cycle
from routegen.cdg.graph import turns_within
from routegen.routing.model import Levels, Routing
from routegen.routing.shortest_paths import route_lightest
from routegen.routing.trees import Trees, accumulate_loads
from routegen.runtime.arrays import Array, Bools, Singles, ints
from routegen.runtime.errors import InputError, RoutingError
from routegen.runtime.limits import MAX_HOPS, MAX_LANES, NO_ROUTE
from routegen.runtime.threads import slices

_TREES_TRIED = 16


def complete(problem: Problem, result: Any, name: str) -> Plan:
    """`result` is `ports[host, switch]` or a whole routing, and `name` is whose it is, for messages."""
    if isinstance(result, Routing):
        return _as_it_is(problem, result, name)
    graph, trees = problem.graph, _all_trees(problem, result, name)
    if plan := _on_one_lane(problem, trees):
        return plan

    def layer(lane_zero: LaneZero) -> Levels:
        ranks = ints([lane_zero.rank] * MAX_LANES)
        packed = pack_lanes(graph, trees.distinct(), ranks, lane_zero.multicast, problem.manager_switches)
        if not packed:
            raise RoutingError(
                f"the paths of {name} need more than {MAX_LANES} lanes, or those to and from the subnet manager, "
                "which share lane 0 with multicast, form a credit loop"
            )
        if (needed := int(packed[0].max()) + 1) > problem.lanes:
            raise problem.too_few_lanes(name, needed)
        return problem.levels(packed[0])

    return layered_plan(problem, trees, layer)


def _as_it_is(problem: Problem, routing: Routing, name: str) -> Plan:
    fabric = problem.fabric
    if routing.ports.shape != (len(fabric.lid_owner), len(fabric.switches)) or routing.fabric.cables != fabric.cables:
        raise InputError(f"{name} returned a routing of another fabric")
    if routing.multicast is None:
        raise InputError(f"{name} returned a routing with no multicast tree; return only its ports to get one")
    if routing.lanes > problem.lanes:
        raise problem.too_few_lanes(name, routing.lanes)
    return Plan(routing.ports.astype(np.uint8), routing.multicast, routing.levels)


def _all_trees(problem: Problem, result: Any, name: str) -> Trees:
    """The given paths for every LID of each host, and shortest ones wherever none is given."""
    graph, hosts = problem.graph, len(problem.fabric.hosts)
    try:
        given = np.asarray(result)
    except ValueError:  # rows of different lengths
        given = np.zeros(0)
    if given.shape != (hosts, graph.switches) or (given.size and given.dtype.kind not in "iu"):
        raise InputError(
            f"the ports of {name} must be whole numbers, in a row for each of the {hosts} hosts and a column for each "
            f"of the {graph.switches} switches"
        )
    trees = problem.trees(problem.every_lid)
    route_lightest(graph, np.ones(graph.channels), trees)
    for part in slices(hosts, graph.switches, 1e6):
        np.copyto(trees.ports[part], given[part], "unsafe", _arriving(problem, given[part], part.start, name))
    further = len(problem.destinations)
    trees.ports[further:] = np.tile(trees.ports[:hosts], ((1 << problem.fabric.lmc) - 1, 1))
    return trees


def _arriving(problem: Problem, ports: Array, first: int, name: str) -> Bools:
    """[host, switch] -> whether the entries lead from there to the host. Raises unless they do from all hosts."""
    graph, fabric, switches = problem.graph, problem.fabric, np.arange(problem.graph.switches)
    hosts = fabric.hosts[first : first + len(ports)]
    root = fabric.endpoints.switch[hosts][:, None]
    out = graph.at[switches, np.clip(ports.astype(np.int64), 0, NO_ROUTE)]
    reached = step = np.where((out < 0) | (switches == root), switches, graph.dst[out])
    before = np.broadcast_to(switches, step.shape)
    for _ in range(MAX_HOPS - 1):
        if np.array_equal(reached, before):
            break
        before, reached = reached, np.take_along_axis(step, reached, 1)
    for row, switch in np.argwhere((reached != root) & problem.has_hosts)[:1].tolist():
        end = int(reached[row, switch])
        start, last = (fabric.label(fabric.switches[each].guid) for each in (switch, end))
        fault = f"ports[{first + row}, {end}] is {ports[row, end]}, but that port of {last} leads to no other switch"
        raise InputError(
            f"{name} has no path from {start} to {fabric.port_label(fabric.endpoints.ports[hosts[row]])}: "
            + (fault if out[row, end] < 0 else f"it goes round in a circle, or takes over {MAX_HOPS} hops")
        )
    return np.asarray(reached == root)


def _on_one_lane(problem: Problem, trees: Trees) -> Plan | None:
    """If the hosts' paths close no credit loop, look for a multicast tree and switch routes that close none either."""
    graph, has_hosts = problem.graph, problem.has_hosts
    between_hosts = trees._replace(row=ints(has_hosts[trees.root]), supply=np.outer([0.0, 1.0], has_hosts))
    flow = accumulate_loads(graph, between_hosts)[1]
    if short_cycle(graph, flow > 0):
        return None
    for multicast in _multicast_trees(problem, trees, flow):
        weight = flow.copy()
        weight[turns_within(graph, multicast)] = PINNED
        if short_cycle(graph, weight > 0):
            continue
        rerouted = between_hosts._replace(ports=trees.ports.copy())
        if not has_hosts.all():
            rank = insert_heaviest_first(graph, up_down_ranks(graph, 0), weight)
            route_legally(graph, rank, np.ones(graph.channels), rerouted, Keep.BUSY_SWITCHES)
        if is_acyclic(graph, trees._replace(ports=rerouted.ports), multicast):
            return Plan(problem.table(rerouted.ports), multicast)
    return None


def _multicast_trees(problem: Problem, trees: Trees, flow: Singles) -> Iterator[Bools]:
    """The routing's own trees that add the fewest turns to it, and then trees grown where its turns leave room."""
    graph, one_each = problem.graph, np.unique(trees.root, return_index=True)[1]
    added = [np.count_nonzero(flow[turns_within(graph, _both_ways(graph, trees, each))] == 0) for each in one_each]
    best = one_each[np.argsort(added, kind="stable")[:_TREES_TRIED]]
    yield from (_both_ways(graph, trees, each) for each in best)
    for root in dict.fromkeys([good_root(problem), *trees.root[best].tolist()]):
        if (tree := _grown_round(graph, flow, root)) is not None:
            yield tree


def _grown_round(graph: Graph, flow: Singles, root: int) -> Bools | None:
    """Breadth first, by each cable whose turns close no cycle with those in use. Nothing if a switch is left out."""
    dag = make_acyclic(graph, insert_heaviest_first(graph, up_down_ranks(graph, root), flow))
    dag.kept[flow > 0] = True
    tree, joined, depth = np.zeros(graph.channels, np.bool_), [root], {root: 0}
    for parent in joined:
        own = ints(np.arange(*graph.first[parent : parent + 2]))
        for down in own.tolist() if depth[parent] < MAX_HOPS // 2 else ():
            if (child := int(graph.dst[down])) in depth:
                continue
            others, up = own[tree[own]], graph.reverse[down]
            leaves = ints(np.r_[graph.reverse[others], np.full(len(others), up)])
            enters = ints(np.r_[np.full(len(others), down), others])
            before = dag.kept[turns := graph.turn[leaves] + enters]
            add_turns(graph, dag, leaves, enters)
            if dag.kept[turns].all():
                tree[[down, up]], depth[child] = True, depth[parent] + 1
                joined.append(child)
            else:
                dag.kept[turns] = before
    return tree if len(joined) == graph.switches else None


def _both_ways(graph: Graph, trees: Trees, destination: int) -> Bools:
    """The channels of the cables that one destination's tree uses."""
    inwards = (graph.port == trees.ports[destination, graph.src]) & (graph.src != trees.root[destination])
    return np.asarray(inwards | inwards[graph.reverse])
