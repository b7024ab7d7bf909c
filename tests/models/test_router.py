import itertools
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import routegen
from routegen import InputError, Router
from routegen.models.port_net import port_net
from routegen.models.ports import ports_of

grids = st.lists(st.integers(2, 40), min_size=1, max_size=4)


@given(grids, st.booleans())
def test_what_turns_into_a_port_is_what_its_inputs_carry(sizes, wrap):
    ports, arriving = ports_of(sizes, wrap), Counter()
    for number, port in enumerate(ports):
        assert sum(turn.share for turn in port.turns) == pytest.approx(min(number, 1))
        for turn in port.turns:
            assert turn.port <= number
            arriving[turn.port, turn.straight] += port.per_node * (sum(port.flows) or 1) * turn.share
    for number, port in enumerate(ports):
        assert arriving[number, True] == pytest.approx(port.per_node * port.straight)
        assert arriving[number, False] == pytest.approx(port.per_node * sum(port.entering))


@pytest.mark.parametrize("shape", ["torus:3", "torus:5x4", "torus:2x1x6", "mesh:9x3", "mesh:2x2x2"])
def test_an_idle_network_has_the_latency_of_its_mean_path(shape):
    name, sides = shape.split(":")
    sizes = list(map(int, sides.split("x")))

    def hops(one, other, size):
        return min(abs(one - other), size - abs(one - other) if name == "torus" else size)

    pairs = itertools.permutations(itertools.product(*map(range, sizes)), 2)
    switches = [1 + sum(map(hops, *pair, sizes)) for pair in pairs]
    (point,) = routegen.model_router(shape, 1e-300, router=Router(switch_delay=2, link_delay=3)).points
    assert point.latency == pytest.approx(5 * sum(switches) / len(switches) + 3 + 8, abs=0.01)


def test_two_hosts_wait_only_as_in_geo_d_1():
    prediction = routegen.model_router("mesh:2", [0.3, 0.8])
    assert [point.latency for point in prediction.points] == pytest.approx(
        [17 + load * 7 / (2 * (1 - load)) for load in (0.3, 0.8)], rel=1e-3
    )
    assert prediction.saturation == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("output", [0, 32])
@pytest.mark.parametrize("shape", ["torus:8x8", "torus:16x16", "mesh:8x8"])
def test_it_is_within_a_tenth_of_simulation(shape, output):
    router = Router(output_flits=output)
    prediction = routegen.model_router(shape, router=router).compared(cycles=6000)
    assert prediction.max_error < 0.1
    assert prediction.points[-1].simulated_latency > 1.35 * prediction.points[0].simulated_latency
    loads = [share * prediction.saturation for share in (0.8, 1.1)]
    runs = routegen.simulate(shape, loads=loads, router=router, cycles=6000).points
    assert [run.saturated for run in runs] == [False, True]


def test_an_output_buffer_of_one_packet_idles_a_cycle_after_each():
    router = Router(packet_flits=4, output_flits=4)
    (flooded,) = routegen.simulate("mesh:2", loads=1, router=router).points
    assert routegen.model_router("mesh:2", 0.1, router=router).saturation == pytest.approx(flooded.accepted, abs=0.01)
    assert flooded.accepted == pytest.approx(4 / 5, abs=0.01)


def test_each_estimate_states_its_error_but_not_near_saturation():
    prediction = routegen.model_router("mesh:3", router=Router(packet_flits=4, output_flits=4)).compared(cycles=100_000)
    assert all(abs(point.errors.unicast) <= point.expected_error <= point.worst_error for point in prediction.points)
    (point,) = routegen.model_router("mesh:2", 0.9).points
    assert point.latency and point.expected_error is point.worst_error is None


def test_more_room_saturates_later():
    routers = Router(buffer_flits=16), Router(buffer_flits=20), Router(), Router(output_flits=32)
    saturations = [routegen.model_router("torus:8", 0.1, router=router).saturation for router in routers]
    assert saturations == sorted(set(saturations))


def test_a_larger_network_needs_no_other_net():
    routegen.model_router("torus:8x8", 0.1)
    built = port_net.cache_info().misses
    routegen.model_router("torus:1000x1000", 0.001)
    assert port_net.cache_info().misses == built
    assert len(ports_of((8, 8), False)) == len(ports_of((8000, 8000), False))


@pytest.mark.parametrize(
    ("shape", "router", "cause"),
    [
        ("kary:4x2", Router(), "torus or mesh"),
        ("mesh:1", Router(), "sides of 2"),
        ("mesh:999999999", Router(), "sides of 2"),
        ("torus:8x8", Router("wormhole"), "cut-through"),
        ("torus:8x8", Router(buffer_flits=8), "room for two"),
        ("torus:8x8", Router(output_flits=8), "room for two"),
        ("torus:8x8", Router(buffer_flits=4096), "up to 64 packets"),
    ],
)
def test_cases_beyond_the_model_are_refused(shape, router, cause):
    with pytest.raises(InputError, match=cause):
        routegen.model_router(shape, router=router)
