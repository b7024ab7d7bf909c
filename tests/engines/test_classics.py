"""What sets each published method apart."""

from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

import routegen
from routegen.analysis.verify import acceptable
from routegen.engines import updown
from routegen.routing.shortest_paths import route_lightest
from routegen.routing.trees import deeper_than


@pytest.mark.parametrize("engine", ["dfsssp", "lash"])
def test_shortest_paths_with_the_lanes_that_the_refusal_asks_for(engine):
    fabric = routegen.generate("dragonfly:3x2")
    with pytest.raises(routegen.RoutingError, match=r"needs (\d) lanes.*--vls \1") as refusal:
        routegen.route(fabric, engine)
    needed = int(str(refusal.value).split()[2])
    routing = routegen.route(fabric, engine, lanes=needed)
    assert (routing.lanes, routegen.measure(routing).stretch, routegen.verify(routing).safe) == (needed, 1, True)


@pytest.mark.parametrize("engine", ["dfsssp", "lash", "nue", "updown"])
def test_a_fat_tree_takes_one_lane_and_shortest_paths(engine):
    routing = routegen.route(routegen.fail(routegen.generate("fattree2:12x6"), cables=3), engine)
    assert routegen.verify(routing).safe
    assert routegen.measure(routing).stretch == 1


def test_dfsssp_as_published_needs_fewer_lanes():
    fabric = routegen.generate("dragonfly:4x2")
    study = routegen.route(fabric, "dfsssp", lanes=8, sl_per_direction=True)
    assert acceptable(study, routegen.verify(study))
    assert study.lanes < routegen.route(fabric, "dfsssp", lanes=8).lanes


def test_lash_evens_out_its_lanes():
    table = routegen.route(routegen.generate("slimfly:5"), "lash", lanes=8).levels.table
    sizes = [(table == lane).sum() for lane in range(table.max() + 1)]
    assert max(sizes) < 1.3 * min(sizes)


@pytest.mark.parametrize("lanes", range(1, 9))
def test_nue_routes_a_damaged_torus_with_any_lanes(lanes):
    fabric = routegen.fail(routegen.generate("torus:6x6x5", hosts=2), cables=0.05, switches=2)
    study = routegen.route(fabric, "nue", lanes=lanes, sl_per_direction=True)
    assert study.lanes == lanes
    assert acceptable(study, routegen.verify(study))


def test_dor_on_a_torus_cabled_in_no_order():
    fabric = routegen.shuffle_ports(routegen.generate("torus:6x5x5", hosts=4, parallel=2))
    stretches = []
    for lanes in (1, 2, 4, 8):
        routing = routegen.route(fabric, "dor", lanes=lanes)
        assert (routing.lanes, routegen.verify(routing).safe) == (lanes, True)
        stretches.append(routegen.measure(routing).stretch)
    assert stretches == sorted(set(stretches), reverse=True)
    assert stretches[-1] == 1


def test_dor_names_missing_cables_that_it_cannot_go_round():
    fabric = routegen.fail(routegen.generate("hypercube:6"), cables=12)
    with pytest.raises(routegen.RoutingError, match=r'missing cables on 1 lane.*"sw-[01-]+" \(0x\w+\) to "sw-'):
        routegen.route(fabric, "dor")
    assert routegen.verify(routegen.route(fabric, "dor", lanes=8)).safe


def test_updown_takes_the_root_it_is_given():
    fabric = routegen.generate("torus:8")
    routing = routegen.route(fabric, "updown", root="SW-2")
    loads, far = routegen.channel_loads(routing), fabric.find("sw-6")[0]
    assert loads[fabric.channels.dst == far].sum() == 7, "no path passes the switch opposite the root"
    with pytest.raises(routegen.InputError, match="the root is one switch, but 0"):
        routegen.route(fabric, "updown", root="host00001")
    with pytest.raises(routegen.InputError, match="--root is for updown, not nue"):
        routegen.route(fabric, "nue", root="sw-2")


@pytest.mark.parametrize("engine", ["ranked", "nue", "updown", "dor"])
def test_a_mesh_at_the_limit_of_hops(engine):
    assert routegen.verify(routegen.route(routegen.generate("mesh:58x6"), engine, effort="fast")).safe


def test_paths_of_too_many_hops_are_shortened_whatever_the_engine(monkeypatch):
    snake = [(row, column if row % 2 else 8 - column) for row in range(9) for column in range(9)]
    grid = nx.grid_2d_graph(9, 9)
    nx.set_edge_attributes(grid, dict.fromkeys(pairwise(snake), "4xHDR"), "rate")
    fabric, honest = routegen.from_networkx(grid, hosts=1), updown.route

    def winding(problem):
        trees = problem.trees(problem.every_lid)
        gbps = problem.fabric.channels.gbps
        route_lightest(problem.graph, np.where(gbps == gbps.max(), 1.0, np.inf), trees)
        assert len(deeper_than(problem.graph, trees, 63))
        return honest(problem)._replace(ports=problem.table(trees.ports))

    monkeypatch.setattr(updown, "route", winding)
    findings = routegen.verify(routegen.route(fabric, "updown")).findings
    assert "undelivered" not in [finding.kind for finding in findings]


@pytest.mark.parametrize(
    ("shape", "options"), [("directors:24x2x2x12", {}), ("dragonflyplus:4x9", {}), ("fattree3:8", {"upper_hosts": 1})]
)
def test_updown_comes_close_to_the_best_of_all_roots_or_beats_it(shape, options):
    fabric = routegen.fail(routegen.generate(shape, **options), cables=0.03)
    roots = [f"{node.guid:#x}" for node in fabric.switches]
    by_root = [routegen.channel_loads(routegen.route(fabric, "updown", root=root)).max() for root in roots]
    chosen = routegen.route(fabric, "updown")
    assert routegen.verify(chosen).safe
    assert routegen.channel_loads(chosen).max() <= (1.3 if options else 1.1) * min(by_root)
