from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given

import routegen
from benchmarks import cliffs
from routegen.algorithms.legal_trees import Keep, route_legally
from routegen.algorithms.multicast_tree import grow_tree, make_legal
from routegen.algorithms.problem import Problem
from routegen.cdg.channel_order import illegal_lanes, ranks_by
from routegen.cdg.graph import hops_from, turns_within
from routegen.engines.ranked.formula import route_by_formula
from routegen.engines.ranked.hierarchy import Hierarchy
from routegen.engines.ranked.relief import relieve
from routegen.engines.ranked.search import FORBIDDEN, Search
from routegen.engines.ranked.starts import Starts
from routegen.engines.ranked.trial import Effort, on_mesh
from routegen.fabric import Link
from routegen.routing.trees import accumulate_loads
from routegen.runtime.arrays import ints
from tests.support import naive
from tests.support.fabrics import fabrics, seeds, with_lmc
from tests.support.optimum import least_highest_load

several_switches = fabrics.filter(lambda fabric: len(fabric.switches) > 1)


def problem_of(fabric, lanes=1):
    return Problem(fabric, lanes, 1, "normal", (0,), None, None, False)


def figures(fabric, **settings):
    routing = routegen.route(fabric, **settings)
    assert routegen.verify(routing).safe
    return routegen.measure(routing, settings.get("traffic"))


@given(several_switches, seeds)
def test_legal_trees_exist_under_any_ranks_that_allow_a_spanning_tree(fabric, seed):
    problem, rng = problem_of(fabric), np.random.default_rng(seed)
    graph, trees = problem.graph, problem.trees(problem.destinations)
    for keep in (Keep.NOTHING, Keep.MOST):
        rank = ints(rng.permutation(graph.channels))
        rank = make_legal(graph, rank, grow_tree(graph, rank, ints([0])))
        route_legally(graph, rank, 1 + rng.random(graph.channels), trees, keep)
        load, turn_flow = accumulate_loads(graph, trees)
        assert not turn_flow[illegal_lanes(graph, rank[None]) > 0].any()
        arrived = np.bincount(graph.dst, load) - np.bincount(graph.src, load)
        sent = trees.supply[trees.row]
        assert arrived == pytest.approx(np.bincount(trees.root, sent.sum(axis=1), graph.switches) - sent.sum(axis=0))


@given(several_switches, seeds)
def test_moves_keep_true_accounts_and_forbidden_turns_stay_unused(fabric, seed):
    problem, rng = problem_of(fabric), np.random.default_rng(seed)
    start = Starts(problem, problem.trees(problem.destinations).by_switch()).shuffled(rng)
    search = Search(problem, start.trees, start.rank[None], start.multicast, rng)
    for penalty in (0.1, FORBIDDEN):
        search.improve(penalty, 3, 1.0)
        load, turn_flow = accumulate_loads(problem.graph, search.trees)
        assert search.load == pytest.approx(load)
        assert search.turn_flow == pytest.approx(turn_flow)
        assert penalty != FORBIDDEN or not search.violations().any()
        search.reroute_legally(search.violations())


@pytest.mark.parametrize("start", ["from_leaf", "shuffled", "by_port", "by_dimension"])
def test_every_start_leads_to_a_legal_routing_that_beats_updown(start):
    fabric = routegen.generate("torus:5x6", hosts=2)
    problem, rng = problem_of(fabric), np.random.default_rng(1)
    begun = getattr(Starts(problem, problem.trees(fabric.hosts).by_switch()), start)(rng)
    search = on_mesh(problem, begun, problem.trees(fabric.hosts), Effort(30, 0, 10, 4), rng)
    assert not search.violations().any()
    assert search.highest_load < figures(fabric, engine="updown").max_load


@pytest.mark.parametrize(
    "fabric",
    [
        routegen.generate("torus:5", hosts=2),
        routegen.generate("torus:6", hosts=2),
        routegen.generate("mesh:3x2", hosts=2),
        routegen.generate("hypercube:3"),
        routegen.fail(routegen.generate("fattree2:4x2"), cables=1),
        routegen.from_networkx(nx.house_graph(), hosts=2),
        routegen.from_networkx(nx.gnm_random_graph(7, 10, seed=3)),
    ],
)
def test_tiny_fabrics_reach_the_optimum_of_cp_sat(fabric):
    assert figures(fabric).max_load == least_highest_load(fabric)


@pytest.mark.parametrize("effort", ["fast", "normal"])
def test_a_whole_fat_tree_is_balanced_perfectly_however_it_is_cabled(effort):
    result = figures(routegen.shuffle_ports(routegen.generate("fattree3:10")), effort=effort)
    assert result.max_load == result.lower_bound == 245


@pytest.mark.parametrize(
    "shape", ["torus:6x6", "dragonfly:4x2", "random:40x5", "fattree3:8", "slimfly:5", "hypercube:6"]
)
def test_one_lane_beats_the_other_engines_and_more_effort_or_lanes_is_never_worse(shape):
    fabric = routegen.shuffle_ports(routegen.fail(routegen.generate(shape, hosts=3), cables=0.03))
    normal = figures(fabric)
    for rival in (figures(fabric, engine="nue"), figures(fabric, engine="updown")):
        assert normal.max_load < rival.max_load
        assert normal.ebb > rival.ebb
    for more in (figures(fabric, effort="best"), figures(fabric, lanes=2), figures(fabric, lanes=8)):
        assert more.max_load <= normal.max_load
        assert more.ebb >= normal.ebb


def test_lanes_bring_shortest_paths_and_standby_managers_stay_safe():
    fabric = routegen.generate("slimfly:5")
    routing = routegen.route(fabric, lanes=8, managers=["host00000", "host00077", "sw-1-4-4"])
    assert len(routing.managers) == 3
    assert naive.is_safe(routing)
    assert routegen.measure(routing).stretch < 1.005 < figures(fabric).stretch


def test_a_cable_at_1x_gets_its_share_and_no_more():
    fabric = routegen.generate("fattree2:18x9")
    slow = [cable for cable in fabric.cables if cable.b.node in fabric.switch_index][::41]
    fabric = replace(
        fabric, cables=tuple(each._replace(link=Link(1)) if each in slow else each for each in fabric.cables)
    )
    routing = routegen.route(fabric)
    loads, result = routegen.channel_loads(routing)[fabric.channels.gbps == 25], routegen.measure(routing)
    assert len(loads) == 8
    assert result.gap < 0.1
    assert result.max_load / 8 < loads.min() <= loads.max() <= result.max_load / 4


@pytest.mark.parametrize("shape", ["torus:5x5", "fattree2:8x4"])
def test_given_traffic_is_balanced_better_than_under_all_to_all(tmp_path, shape):
    fabric = routegen.generate(shape, hosts=8)
    (tmp_path / "traffic.csv").write_text("host*,host0000[0246]\n")
    traffic = routegen.read_traffic(tmp_path / "traffic.csv", fabric)
    tuned = figures(fabric, traffic=traffic)
    assert tuned.gap < 0.1
    assert tuned.max_load <= routegen.measure(routegen.route(fabric), traffic).max_load


def test_the_lids_of_a_port_take_disjoint_paths_on_a_fat_tree():
    routing = routegen.route(with_lmc(routegen.generate("fattree3:6"), 1))
    hosts = naive.hosts(routing.fabric)
    for sender, receiver in zip(hosts, reversed(hosts), strict=True):
        first, second = (naive.path(routing, sender, receiver, lid) for lid in naive.lids_of(routing.fabric, receiver))
        assert not set(first) & set(second)


@pytest.mark.parametrize(
    ("name", "load"), [("hdr-directors", 2890), ("selene-compute", 11010), ("lab-loopbacks", 20), ("mixed-lmc", 6)]
)
def test_real_dumps_give_safe_bundles(real_dumps, tmp_path, name, load):
    _, report = routegen.compute(real_dumps / f"{name}.ibnetdiscover", tmp_path / "bundle")
    assert report["safe"]
    assert report["figures"]["max_load"] <= load


@pytest.mark.parametrize("shape", ["mesh:6x5", "hypercube:5", "hyperx:5x4"])
def test_a_whole_grid_is_routed_as_well_as_by_dimension_order(shape):
    fabric = routegen.shuffle_ports(routegen.generate(shape, hosts=4))
    ours, dor = figures(fabric), figures(fabric, engine="dor")
    assert ours.max_load <= dor.max_load
    assert ours.ebb > dor.ebb - 0.002


@given(several_switches.filter(lambda fabric: len(fabric.hosts)), seeds)
def test_the_formula_and_its_search_keep_true_accounts_and_legal_turns_on_any_fabric(fabric, seed):
    problem = problem_of(fabric)
    graph, trees, hierarchy = problem.graph, problem.trees(fabric.hosts), Hierarchy(problem)
    stage, multicast = hierarchy.order
    illegal = illegal_lanes(graph, ranks_by(stage)[None]) > 0
    assert multicast.sum() == 2 * (graph.switches - 1)
    assert hops_from(graph, ints([0]), multicast).min() == 0
    assert not illegal[turns_within(graph, multicast)].any()
    choices, load = route_by_formula(hierarchy, trees)
    for _ in range(2):
        counted, turn_flow = accumulate_loads(graph, trees)
        assert load == pytest.approx(counted)
        assert not turn_flow[illegal].any()
        relieve(problem, trees, choices, load, 1.0, np.random.default_rng(seed))


@pytest.mark.parametrize("effort", ["fast", "best"])
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ("fattree2:7x4", {"hosts": 4}),
        ("fattree2:5x2", {"hosts": 4, "parallel": 2}),
        ("fattree3:6", {}),
        ("xgft:2x2x2x2x3x2", {"hosts": 2}),
    ],
)
def test_every_shift_on_an_intact_fat_tree_is_free_of_contention(shape, settings, effort):
    routing = routegen.route(_with_shuffled_guids(routegen.generate(shape, **settings)), effort=effort)
    graph, ends, order = routing.graph, routing.fabric.endpoints, routing.host_order
    assert sorted(order) == routing.fabric.hosts.tolist()
    for shift in range(1, len(order)):
        used = []
        for at, receiver in zip(ends.switch[order], np.roll(order, -shift), strict=True):
            while at != ends.switch[receiver]:
                used.append(graph.at[at, routing.ports[ends.lid[receiver], at]])
                at = graph.dst[used[-1]]
        assert len(used) == len(set(used))


def _with_shuffled_guids(fabric):
    """Switches are numbered by GUID, so this hides the generator's order."""
    old = list(fabric.switch_index)
    new = dict(zip(old, np.random.default_rng(1).permutation(old).tolist(), strict=True))

    def moved(port):
        return port._replace(node=new.get(port.node, port.node))

    nodes = {new.get(guid, guid): node._replace(guid=new.get(guid, guid)) for guid, node in fabric.nodes.items()}
    addresses = {
        moved(port): each._replace(guid=new.get(each.guid, each.guid)) for port, each in fabric.addresses.items()
    }
    cables = tuple(cable._replace(a=moved(cable.a), b=moved(cable.b)) for cable in fabric.cables)
    return routegen.shuffle_ports(replace(fabric, nodes=nodes, addresses=addresses, cables=cables))


@pytest.mark.parametrize("shape", ["fattree3:12", "xgft:8x4x6x3", "directors:32x2x4x16"])
def test_the_effort_fast_comes_near_the_bound_on_a_damaged_tree(shape):
    result = figures(routegen.shuffle_ports(routegen.fail(routegen.generate(shape), cables=0.05)), effort="fast")
    assert result.max_load <= 1.5 * result.lower_bound


@pytest.mark.parametrize("number", range(len(cliffs.FAMILIES)))
def test_no_other_engine_effort_or_start_is_much_better_than_the_default(number):
    ratios = cliffs.ratios(cliffs.drawn(number, seed=1)[2])
    assert ratios["effort fast"] <= 1
    assert max(ratios.values()) <= cliffs.CLIFF
