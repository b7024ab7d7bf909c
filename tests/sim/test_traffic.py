from collections import Counter

import pytest

import routegen
from routegen.sim.grid_network import GridNetwork
from routegen.sim.settings import Router
from routegen.sim.table_network import TableNetwork
from routegen.sim.traffic import PATTERNS
from tests.support.simulation import watched

GRID, PACKET = GridNetwork((4, 4), True, 100), 2048


def pairs(traffic, network=GRID, **options):
    return Counter(packet[:2] for packet in watched(network, Router(), traffic, **options)[0])


@pytest.mark.parametrize(
    ("traffic", "partner"),
    [
        ("shift", lambda host: (host + 1) % 16),
        ("Shift:-3", lambda host: (host - 3) % 16),
        ("transpose", lambda host: host % 4 * 4 + host // 4),
        ("bit_complement", lambda host: host ^ 15),
        ("tornado", lambda host: (host + 1) % 4 + (host // 4 + 1) % 4 * 4),
        ("far", lambda host: host ^ 10),
        ("ring-all-reduce", lambda host: (host + 1) % 16),
    ],
)
def test_fixed_partners(traffic, partner):
    assert pairs(traffic) == {(host, partner(host)): 8 for host in range(16) if partner(host) != host}


def test_a_permutation_depends_on_the_seed_alone():
    found = pairs("permutation")
    assert [sorted(side) for side in zip(*found, strict=True)] == [list(range(16))] * 2
    assert found == pairs("permutation", load=0.1) != pairs("permutation", seed=2)


def test_drawn_patterns_have_their_odds():
    uniform, hot = pairs("uniform", each=1500), pairs("hotspot:0.25", each=400)
    assert len(uniform) == 16 * 15 and min(uniform.values()) > 65 and max(uniform.values()) < 135
    assert len(pairs("uniform", each=200, to_self=True)) == 16 * 16
    assert sum(count for (_, to), count in hot.items() if to == 0) == pytest.approx(15 * 100, rel=0.08)
    assert {to for sender, to in pairs("neighbor", each=60) if sender == 0} == {1, 3, 4, 12}
    assert [count for (_, to), count in pairs("incast:0.2").items() if to == 0] == [8] * 3


def test_a_closed_all_to_all_sends_each_pair_its_message():
    expected = {(one, other): 3 for one in range(16) for other in range(16) if one != other}
    assert pairs("all-to-all", message=2.5 * PACKET) == expected


def test_each_round_of_an_all_reduce_waits_for_the_one_before():
    (point,) = routegen.simulate("torus:8", "all-reduce", message=8 * 3 * PACKET).points
    assert point.packets == 8 * 14 * 3
    assert point.completion == 14 * (Router().zero_load_latency(2) + 2 * 8)
    assert point.completion_us == pytest.approx(point.completion * 0.02048)


@pytest.mark.parametrize(("message", "flits"), [(1, 1), (256, 1), (257, 2), (2048, 8), (2049, 9), (5000, 20)])
@pytest.mark.parametrize("traffic", ["all-to-all", "uniform", "shift"])
def test_time_and_rate_are_for_the_bytes_that_were_asked_for(traffic, message, flits):
    (point,) = routegen.simulate("mesh:2", traffic, message=message).points
    assert point.completion == 2 * 3 + 3 * 1 + flits
    assert point.gbps == pytest.approx(8 * message / point.completion_us / 1000)
    assert point.packet_hops == 3 * point.packets == 3 * 2 * -(-flits // 8)


def test_a_small_all_reduce_sends_small_pieces():
    (point,) = routegen.simulate("torus:8", "all-reduce", message=8 * 300).points
    assert point.completion == 14 * (2 * 3 + 3 * 1 + 2)
    assert point.gbps == pytest.approx(8 * 14 * 300 / point.completion_us / 1000)


def test_a_message_is_no_longer_if_a_host_may_pick_itself():
    assert sum(pairs("uniform", message=15 * PACKET, to_self=True).values()) == 16 * 15


@pytest.mark.parametrize("kind", [{}, {"adaptive_lanes": 1}, {"output_flits": 16}])
@pytest.mark.parametrize("message", [300, PACKET + 1, PACKET + 700])
def test_short_packets_do_not_break_up_a_rings_bubble(kind, message):
    router = Router(buffer_flits=16, **kind)
    delivered, deadlock, simulator = watched(GridNetwork((9, 5), True, 100), router, "all-to-all", message=message)
    assert not deadlock and len(delivered) == 45 * 44 * -(-message // PACKET)
    assert (simulator.state.lanes["credits"] == 16).all()


def test_short_packets_leave_set_aside_queues_empty():
    network = TableNetwork(routegen.route(routegen.generate("fattree2:4x2"), "updown"))
    _, deadlock, simulator = watched(network, Router(set_aside=2), "incast:0.5", message=20 * PACKET + 1)
    assert not deadlock and simulator.steering.own["outlet"].any() and not simulator.steering.own["held"].any()


def test_rates_are_for_each_host_that_sends_in_any_class(tmp_path):
    def run(first, second, more="", **options):
        classes = []
        for name, rows in (("a", first), ("b", second)):
            (tmp_path / f"{name}.csv").write_text(rows)
            classes.append(f"{name}:1,traffic={tmp_path / name}.csv{more}")
        found = routegen.simulate("mesh:4", classes=classes, **options)
        assert "uniform" not in found.traffic
        (point,) = found.points
        return point.offered, point.accepted, *(each.accepted for each in point.classes), point.classes[0].part

    def near(*values):
        return pytest.approx(values, rel=0.03)

    long = {"cycles": 200_000}
    assert run("0,1,1", "2,3,1", ",load=1", **long) == near(1, 1, 1, 1, 0.5)
    assert run("0,1,1", "2,3,1", loads=0.6, **long) == near(0.6, 0.6, 0.6, 0.6, 0.5)
    assert run("0,1,1", "0,1,1", loads=0.6, **long) == near(0.6, 0.6, 0.3, 0.3, 0.5)
    assert run("0,1,1\n2,3,1", "0,1,1", ",load=1", **long) == near(2, 1, 0.75, 0.5, 0.75)
    assert run("0,1,1", "2,3,1", message=1e6)[1:] == near(1, 1, 1, 0.5)


def test_a_matrix_gives_amounts_and_rates(tmp_path):
    network = TableNetwork(routegen.route(routegen.generate("fattree2:2x2")))
    (tmp_path / "t.csv").write_text("from;to;bytes\r\nHOST00000;host0000[23];4096\r\nhost00001;*;1\r\n")
    found = pairs(str(tmp_path / "t.csv"), network, message=1)
    assert found == {(0, 2): 2, (0, 3): 2, (1, 0): 1, (1, 2): 1, (1, 3): 1}
    (tmp_path / "t.csv").write_text("0,1,4\n2,3,1\n")
    (point,) = routegen.simulate("mesh:4", tmp_path / "t.csv", 0.8, links=True, cycles=100_000).points
    use = {link.leaves: link.use for link in point.links if link.leaves.startswith("host")}
    assert use == pytest.approx({"host 0": 0.8, "host 1": 0, "host 2": 0.2, "host 3": 0}, rel=0.05)
    assert point.accepted == pytest.approx(0.8, rel=0.03)


@pytest.mark.parametrize("traffic", PATTERNS)
def test_every_pattern_runs_open_and_closed_on_tables(traffic):
    routing = routegen.route(routegen.generate("dragonfly:3x1", hosts=2))
    (steady,), (closed,) = (
        routegen.simulate(routing, traffic, **how).points for how in ({"loads": 0.1}, {"message": 1})
    )
    assert steady.accepted == pytest.approx(0.1, rel=0.1) and not steady.saturated
    assert closed.completion >= closed.latency_p99 > 0
