"""Classes, set-aside queues, adaptive routing and the dimension study."""

import random
import re

import numpy as np
import pytest
from hypothesis import given

import routegen
from routegen.formats.opensm_conf import lane_options
from routegen.sim.arbitration import Arbitration, TrafficClass
from routegen.sim.dimensions import evenest_sizes
from routegen.sim.grid_network import GridNetwork
from routegen.sim.kernel.set_aside import FREE
from routegen.sim.settings import Router
from routegen.sim.table_network import TableNetwork
from tests.support.fabrics import seeds, shortest_paths
from tests.support.opensm import Subnet
from tests.support.simulation import watched


@pytest.fixture(scope="module")
def tree():
    return routegen.route(routegen.generate("fattree3:8"))


@pytest.mark.parametrize(
    "shares", [["a:50", "b:30", "c:20"], ["a:7", "b:93"], ["a:80,high", "b:15", "c:5"], [f"{n}:{n}" for n in "1234"]]
)
def test_saturated_classes_get_their_shares(shares):
    routing = routegen.route(routegen.generate("fattree2:4x2", hosts=6))
    (point,) = routegen.simulate(routing, "shift", classes=[f"{each},load=1" for each in shares], cycles=40_000).points
    asked = np.array([TrafficClass.parse(each).share for each in shares])
    assert [each.accepted / point.accepted for each in point.classes] == pytest.approx(asked / asked.sum(), rel=0.02)


def test_a_share_that_goes_unused_goes_to_the_others():
    (point,) = routegen.simulate("mesh:2", classes=["idle:90,load=0.1", "busy:10,load=1"], cycles=100_000).points
    assert [each.accepted for each in point.classes] == pytest.approx([0.1, 0.9], rel=0.05)


def test_high_priority_cuts_latency():
    def latency(kind):
        return (
            routegen.simulate("mesh:4x4", classes=["bulk:8,load=1", f"{kind},load=0.05"]).points[0].classes[1].latency
        )

    assert latency("control:high") < 0.6 * latency("control:1")


def naive_arbiter(options, packet_bytes):
    """InfiniBand's rule, on the options that OpenSM gets, while every lane has packets waiting."""

    def turns(table):
        while True:
            for lane, weight in (map(int, entry.split(":")) for entry in table.split(",")):
                while weight > 0:
                    weight -= packet_bytes // 64
                    yield lane

    high, low = (
        turns(text) if text != "0:0" else None for text in (options[f"qos_vlarb_{k}"] for k in ("high", "low"))
    )
    while True:
        sent = 0
        while high and (not sent or sent < int(options["qos_high_limit"]) * 4096):
            sent += packet_bytes
            yield next(high)
        if low:
            yield next(low)


@given(seeds)
def test_a_link_is_shared_as_the_exported_tables_say(seed):
    rng = random.Random(seed)
    classes = [TrafficClass(str(each), rng.randint(2, 6), load=1) for each in range(rng.randint(1, 3))]
    classes += [TrafficClass("high", high=True, load=1)] * rng.randint(0, 1)
    arbitration, router = Arbitration.of(classes, 1024), Router(packet_flits=1, flit_bytes=1024)
    expected = naive_arbiter(lane_options(len(classes), *arbitration.in_opensm_units()), 1024)
    counts = np.bincount([next(expected) for _ in range(20_000)])
    (point,) = routegen.simulate("mesh:2", classes=classes, router=router, cycles=20_000).points
    assert [each.accepted for each in point.classes] == pytest.approx(counts / 20_000, abs=0.003)
    assert arbitration.shares() == pytest.approx(counts / 20_000, abs=0.003)


def test_victims_of_a_hotspot_need_set_aside_queues(tree):
    def victims(set_aside, classes=()):
        (point,) = routegen.simulate(tree, "incast", 0.4, router=Router(set_aside=set_aside), classes=classes).points
        return point.victims

    assert max(victims(0), victims(0, ["a:3", "b:1"])) < 0.5
    assert min(victims(2), victims(2, ["a:3", "b:1"])) > 0.9


def test_set_aside_queues_are_freed_when_the_tree_is_gone(tree):
    delivered, _, simulator = watched(TableNetwork(tree), Router(set_aside=2), "incast", each=50)
    assert len(delivered) == 50 * 128
    assert simulator.state.ports["sent"][simulator.state.ports["peer"] == np.arange(len(simulator.state.ports))].any()
    assert not simulator.steering.own["held"].any()
    assert (simulator.steering.own["signal"] == FREE).all() and (simulator.steering.ahead["signal"] == FREE).all()


def test_classes_are_refused_where_they_would_undo_the_routings_lanes():
    routing = routegen.route(routegen.generate("torus:7"), "lash", lanes=2)
    assert routegen.verify(routing).safe
    found = routegen.qos(routing, ["a:1", "b:1"])
    assert (found["safe"], found["options"], found["findings"][0]["kind"]) == (False, None, "credit_loop")
    with pytest.raises(routegen.InputError, match="Compute them for one lane"):
        routegen.simulate(routing, classes=["a:1", "b:1"])


def test_opensm_applies_the_exported_classes(opensm, cli, tmp_path):
    fabric = routegen.generate("fattree2:2x2")
    routegen.write_fabric(fabric, tmp_path / "fabric")
    cli("compute", "fabric", "-o", "bundle")
    site = cli("qos", "bundle", "--class", "mpi:15", "--class", "io\nqos FALSE:5", "--class", "ctl:80,high").stdout
    (tmp_path / "site.conf").write_text(f"max_op_vls 1\nqos_ca_vlarb_low 0:1\nqos_swe_vlarb_high 1:9\n{site}")
    cli("compute", "fabric", "-o", "bundle", "--opensm-conf", "site.conf")
    with Subnet(fabric, tmp_path / "subnet") as subnet:
        subnet.conf.write_text((tmp_path / "bundle" / "opensm.conf").read_text())
        (subnet.folder / "guid2lid").write_text((tmp_path / "bundle" / "guid2lid").read_text())
        assert subnet.start_opensm()
        ends = routegen.read_bundle(tmp_path / "bundle").fabric.endpoints
        for lid in ends.lid[0], ends.lid[-1]:
            rows = [re.findall(r"0x(\w+)", line) for line in subnet.run("smpquery", "vlarb", lid, 1).splitlines()]
            low_lanes, low, high_lanes, high = ([int(each, 16) for each in row] for row in rows if row)
            assert [each for each in zip(low_lanes, low, strict=True) if each[1]] == [
                (0, 64),
                (0, 64),
                (1, 64),
                (0, 64),
            ]
            assert [each for each in zip(high_lanes, high, strict=True) if each[1]] == [(2, 64)]
            assert re.search(r"\| 0\| 1\| 2(\| 0){13}\|\n", subnet.run("smpquery", "sl2vl", lid, 1))
        # ibsim's ports do not keep the high limit, so ask OpenSM what it has read.
        subnet.run("opensm", "-F", subnet.conf, "-c", "read.conf")
        assert "\nqos_high_limit 4\n" in (subnet.folder / "read.conf").read_text()


@pytest.mark.parametrize("shape", [((2,) * 5, False), ((5, 4), True), ((8, 6), True), ((4, 4), False)])
@pytest.mark.parametrize("kind", [{"buffer_flits": 16}, {"switching": "wormhole", "buffer_flits": 2}])
@pytest.mark.parametrize("traffic", ["uniform", "far"])
def test_adaptive_paths_are_minimal_and_never_deadlock(shape, kind, traffic):
    network, runs = GridNetwork(*shape, 100), []
    for lanes in (0, 1, 2):
        delivered, deadlock, simulator = watched(network, Router(adaptive_lanes=lanes, **kind), traffic, 1, each=150)
        assert not deadlock
        runs.append((delivered.keys(), simulator.state.ports["sent"]))
    assert runs[0][0] == runs[1][0] == runs[2][0]
    assert runs[0][1].sum() == runs[1][1].sum() == runs[2][1].sum()
    assert traffic == "far" or (runs[0][1] != runs[1][1]).any()


@pytest.mark.parametrize("subject", ["hypercube:8", routegen.route(routegen.generate("torus:6x6"), "updown")])
def test_adaptive_lanes_gain_on_a_hard_pattern(subject):
    found = routegen.simulate(subject, "transpose", router=Router(adaptive_lanes=1), cycles=3000, compare=True)
    assert found.saturation > 1.5 * found.plain.saturation
    assert found.plain.points == routegen.simulate(subject, "transpose", router=Router(), cycles=3000).points


def test_unsafe_tables_are_no_escape():
    with pytest.raises(routegen.InputError, match="escape tables that are safe"):
        routegen.simulate(shortest_paths(routegen.generate("torus:7")), router=Router(adaptive_lanes=1))


def test_an_unloaded_broadcast_takes_log_n_steps():
    (point,) = routegen.simulate("hypercube:5", loads=1e-5, broadcast=1, cycles=2_000_000).points
    assert point.broadcast_latency == pytest.approx(5 * Router().zero_load_latency(2), rel=0.002)
    assert point.latency is None


def test_more_dimensions_suit_far_traffic_and_fewer_suit_neighbours():
    assert evenest_sizes(3**9, 5) == (9, 9, 9, 9, 3)
    low_near, high_near, low_far, high_far = routegen.dimension_study(729, (2, 6), [4096])
    assert (low_near.cable_gbps, high_near.cable_gbps) == (100 / 4, 100 / 12)
    assert low_near.completion_us < high_near.completion_us and low_far.completion_us > high_far.completion_us
    assert (low_far.packet_hops, high_far.packet_hops) == (729 * 8 * (2 + 26), 729 * 8 * (2 + 6))
