"""The simulator against figures that it did not make."""

import random
from dataclasses import asdict

import networkx as nx
import numpy as np
import pytest
from hypothesis import assume, given

import routegen
from routegen.analysis.walk import Counted, walk_tables
from routegen.sim.grid_network import GridNetwork
from routegen.sim.settings import Router
from routegen.sim.table_network import TableNetwork
from tests.support.fabrics import random_fabric, seeds, shortest_paths
from tests.support.opensm import Subnet
from tests.support.simulation import watched

# BookSim 2's latency by load, up to 70% of its saturation point, and the range of that point.
BOOKSIM = [
    ("mesh:8x8", "uniform", {0.01: 34.0, 0.05: 35.5, 0.1: 37.4, 0.15: 40.7, 0.2: 45.0}, (0.328, 0.328)),
    ("mesh:8x8", "transpose", {0.01: 33.6, 0.05: 36.0}, (0.12, 0.15)),
    ("mesh:8x8", "bit-complement", {0.01: 45.4, 0.05: 47.4, 0.1: 51.8}, (0.2, 0.2)),
    ("hypercube:6", "uniform", {0.01: 25.0, 0.1: 26.4, 0.2: 28.2, 0.3: 30.9}, (0.734, 0.734)),
]


@pytest.mark.parametrize(("shape", "traffic", "latency", "saturation"), BOOKSIM)
def test_it_agrees_with_booksim(shape, traffic, latency, saturation):
    router = Router("wormhole", packet_gap=1)
    found = routegen.simulate(shape, traffic, latency, router=router, to_self=True, find_saturation=True, cycles=20_000)
    assert {point.offered: point.latency for point in found.points} == pytest.approx(latency, rel=0.05)
    assert 0.9 * saturation[0] <= found.saturation <= 1.1 * saturation[1]


def test_a_meshs_own_tables_agree_with_booksim_too():
    routing, router = routegen.route(routegen.generate("mesh:8x8"), "dor"), Router("wormhole", packet_gap=1)
    for _, traffic, latency, _ in BOOKSIM[:3]:
        found = routegen.simulate(routing, traffic, latency, router=router, to_self=True, cycles=20_000)
        assert {point.offered: point.latency for point in found.points} == pytest.approx(latency, rel=0.05)


@pytest.mark.parametrize(
    "kind",
    [
        {},
        {"switching": "wormhole"},
        {"output_flits": 20},
        {"adaptive_lanes": 2},
        {"set_aside": 1},
        {"queues": "virtual"},
    ],
)
def test_zero_load_latency_is_the_closed_form(kind):
    router, grid = Router(packet_flits=5, switch_delay=2, link_delay=3, **kind), nx.grid_graph((4, 5))
    delivered, _, _ = watched(GridNetwork((4, 5), False, 100), router, load=2e-4, each=1)
    assert len(delivered) == 20
    for packet, time in delivered.items():
        switches = 1 + nx.shortest_path_length(grid, divmod(packet.source, 4), divmod(packet.destination, 4))
        assert time - packet.created == 2 * switches + 3 * (switches + 1) + 5 == router.zero_load_latency(switches)


def test_a_lone_link_is_a_geo_d_1_queue():
    (point,) = routegen.simulate("mesh:2", loads=0.7, cycles=2_000_000).points
    wait = 0.7 * (8 - 1) / (2 * (1 - 0.7))
    assert abs(point.latency - Router().zero_load_latency(2) - wait) < 2 * point.latency_error < 0.4
    assert abs(point.accepted - 0.7) < 2 * point.accepted_error < 0.01


@pytest.mark.parametrize("shape", ["torus:6x5", "fattree3:6x6x1", "dragonfly:4x2", "random:20x4", "torus:9"])
@pytest.mark.parametrize("kind", [{}, {"switching": "wormhole"}, {"output_flits": 64}, asdict(Router.infiniband())])
def test_serving_every_host_never_beats_the_load_bound(shape, kind):
    routing = routegen.route(routegen.fail(routegen.generate(shape, hosts=3), cables=1))
    bound = (len(routing.fabric.hosts) - 1) / routegen.measure(routing).max_load
    saturation = routegen.simulate(routing, loads=(), find_saturation=True, router=Router(**kind)).saturation
    assert 0.4 * min(bound, 1) < saturation <= bound


@pytest.mark.parametrize("seed", range(3))
def test_buffers_do_not_hide_a_slight_overload_of_few_links(seed):
    routing = routegen.route(routegen.generate("fattree2:8x1", hosts=24))
    bound = 191 / routegen.measure(routing).max_load
    usual, long = (
        routegen.simulate(
            routing, loads=(), find_saturation=True, seed=seed, router=Router(output_flits=64), cycles=n
        ).saturation
        / bound
        for n in (None, 40_000)
    )
    # Longer runs settle at 0.86 of the bound. In one of the usual length a busy link carries only some 1,000 packets,
    # which leaves a standard error of 3%, so only the longer one can be held to 0.85.
    assert 0.85 < long <= 1
    assert usual == pytest.approx(long, rel=0.06)


def test_a_slow_cable_limits_throughput_and_sets_the_units():
    graph = nx.Graph([(0, 1, {"rate": "4xFDR"})])
    routing = routegen.route(routegen.from_networkx(graph, rate="4xHDR"))
    found = routegen.simulate(routing, loads=1)
    assert found.cycle_ns == 256 * 8 / 200
    assert found.points[0].gbps == pytest.approx(54.5, rel=0.01)
    assert found.points[0].busiest_link.use == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("router", [Router(), Router("wormhole"), Router.infiniband()])
def test_opensms_minhop_deadlocks_a_ring_in_a_loop_that_verify_reports(opensm, tmp_path, router):
    fabric = routegen.generate("torus:7", hosts=2)
    with Subnet(fabric, tmp_path) as subnet:
        subnet.keep_lids()
        assert subnet.start_opensm("-R", "minhop", "-D", "0x43")
    routing = routegen.read_tables(fabric, tmp_path / "opensm-lfts.dump")
    reported = [{(step.leaves, step.enters) for step in finding.cycle} for finding in routegen.verify(routing).findings]
    deadlocked = [
        {(each.leaves, each.enters) for each in routegen.simulate(routing, t, 1, router=router).deadlock}
        for t in ("uniform", "shift:6", "shift:-6")
    ]
    assert all(cycle in reported for cycle in deadlocked)
    assert deadlocked[1] != deadlocked[2]


@pytest.mark.parametrize(
    "kind", [{}, {"switching": "wormhole", "buffer_flits": 3}, {"set_aside": 2}, {"queues": "virtual"}]
)
@pytest.mark.parametrize("seed", range(3))
def test_each_wait_of_a_deadlock_is_a_dependency_that_the_verifier_knows(kind, seed):
    routing = shortest_paths(routegen.generate("torus:6x5", hosts=3), seed)
    graph, fabric, known = routing.graph, routing.fabric, walk_tables(routing, Counted.NO_SWITCHES).turn_levels
    channel = {fabric.port_label(fabric.exit_of(each)): each for each in range(graph.channels)}
    _, deadlock, simulator = watched(TableNetwork(routing), Router(**kind), load=1, seed=seed, each=2000)
    cycle = list(dict.fromkeys(channel[each.leaves] for each in deadlock))
    assert len(cycle) >= 4
    for held, wanted in zip(cycle, np.roll(cycle, -1), strict=True):
        assert graph.dst[held] == graph.src[wanted]
        assert known[graph.turn[held] + wanted]
    assert (simulator.state.queues["buffered"] > 0).any()


@pytest.mark.parametrize(
    "kind",
    [
        {"buffer_flits": 8},
        {"queues": "virtual", "buffer_flits": 8},
        {"switching": "wormhole", "buffer_flits": 2},
        {"output_flits": 8, "buffer_flits": 8},
        {"set_aside": 2, "buffer_flits": 16},
        {"adaptive_lanes": 1, "buffer_flits": 8},
        {"adaptive_lanes": 1, "switching": "wormhole", "buffer_flits": 2},
    ],
)
@given(seeds)
def test_safe_tables_deliver_everything_at_full_load(kind, seed):
    rng = random.Random(seed)
    fabric = rng.choice([random_fabric(rng), routegen.generate(rng.choice(["torus:7", "torus:5x3"]), hosts=2)])
    assume(len(fabric.hosts) > 1)
    routing = routegen.route(fabric, rng.choice(["ranked", "nue", "updown"]), lanes=rng.choice([1, 3]), effort="fast")
    delivered, deadlock, _ = watched(TableNetwork(routing), Router(**kind), load=1, seed=seed, each=60)
    assert not deadlock
    assert len(delivered) == 60 * len(fabric.hosts)
