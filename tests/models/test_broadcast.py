import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import routegen
from routegen import InputError, Router
from routegen.models.binomial_tree import Sender, Tree, poisson_quadrature
from routegen.models.delays import Delay, queue_wait


def wormhole(lanes=3, packet=32, buffer=8):
    return Router("wormhole", packet, buffer, adaptive_lanes=lanes - 1)


def test_waits_match_m_m_1_and_m_d_1():
    assert queue_wait(0.3, Delay(2, 4)).mean == pytest.approx(3)
    assert queue_wait(0.3, Delay(2, 4)).chance_beyond(7) == pytest.approx(0.6 * np.exp(-0.2 * 7))
    assert queue_wait(0.3, Delay(2)).mean == pytest.approx(1.5)
    assert queue_wait(0.3, Delay(2)).square == pytest.approx(2 * 1.5**2 + 0.3 * 8 / (3 * 0.4))


@given(st.floats(1, 30), st.floats(0, 60), st.floats(0, 50))
def test_a_delay_on_a_grid_keeps_its_moments_and_its_excess(mean, variance, slack):
    delay, times = Delay(mean, variance), np.arange(40_000) / 50
    chances = delay.on_grid(1 / 50, len(times))
    assert chances @ np.array([times**0, times, times**2]).T == pytest.approx([1, mean, delay.square], rel=1e-3)
    assert chances @ (times - slack).clip(0) == pytest.approx(delay.beyond(slack).mean, abs=0.01)


@given(st.floats(0.001, 100))
def test_three_crowds_have_the_moments_of_poisson(mean):
    sizes, chances = poisson_quadrature(mean, 3)
    moments = [chances @ (sizes - mean) ** power for power in range(6)]
    assert moments == pytest.approx([1, 0, mean, mean, mean + 3 * mean**2, mean + 10 * mean**2], abs=1e-6)


def test_the_longest_path_matches_a_sampled_tree():
    rng, samples = np.random.default_rng(1), 20_000
    root, relay = (Sender(*(Delay(mean, mean**2) for mean in means)) for means in ((30, 9, 2), (12, 4, 6)))

    def finish(children, sender):
        now, last = rng.exponential(sender.queue.mean, samples), 0
        for below in reversed(range(children)):
            now = now + rng.exponential(sender.holding.mean, samples)
            last = np.maximum(last, now + rng.exponential(sender.onward.mean, samples) + 25 + finish(below, relay))
            now = now + 16
        return last

    assert Tree(6, 16, 25, root, relay).latency(1, 0) == pytest.approx(finish(6, root).mean(), rel=0.005)


def test_an_idle_cube_takes_one_copys_time_for_each_dimension():
    (point,) = routegen.model_broadcast(64, 1e-300).points
    assert point.latency == pytest.approx(4 * (1 + 3 * 64 / 63) + 1 + 32, rel=1e-3)
    assert point.broadcast_latency == pytest.approx(6 * (2 * 3 + 3 + 32), rel=1e-3)


@settings(max_examples=12)
@given(st.integers(2, 12), st.integers(2, 8), st.integers(1, 128), st.integers(5, 64), st.floats(1e-6, 0.99))
def test_latency_rises_with_load_until_saturation(dimensions, lanes, packet, buffer, share):
    case = {"router": wormhole(lanes, packet, buffer), "broadcast": share}
    saturation = routegen.model_broadcast(2**dimensions, 1, **case).saturation
    loads = [min(part * saturation, 1) for part in (0.1, 0.5, 0.9, 1.01)]
    *steady, beyond = routegen.model_broadcast(2**dimensions, loads, **case).points
    assert beyond.saturated
    assert steady[0].latency < steady[1].latency < steady[2].latency
    assert steady[0].broadcast_latency < steady[1].broadcast_latency < steady[2].broadcast_latency


@pytest.mark.parametrize(("share", "absent"), [(0, "broadcast_latency"), (1, "latency")])
def test_a_kind_of_message_that_is_not_sent_has_no_latency(share, absent):
    (point,) = routegen.model_broadcast(16, 0.01, broadcast=share).as_json()["points"]
    assert [key for key, value in point.items() if value is None] == [absent]


@pytest.mark.parametrize(
    ("nodes", "lanes", "packet", "loads"), [(64, 2, 32, [0.09, 0.3]), (64, 4, 64, [0.28]), (256, 3, 32, [0.13])]
)
def test_it_is_within_a_tenth_of_simulation(nodes, lanes, packet, loads):
    prediction = routegen.model_broadcast(nodes, loads, router=wormhole(lanes, packet))
    assert loads[-1] > 0.6 * prediction.saturation
    prediction = prediction.compared(cycles=packet * 600_000 // nodes)
    assert all(abs(error) < 0.1 for point in prediction.points for error in point.errors)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ({"nodes": 100}, "power of two"),
        ({"broadcast": float("nan")}, "from 0 to 1"),
        ({"loads": [0.1, 0]}, "above 0"),
        ({"router": Router()}, "wormhole switching with adaptive lanes"),
        ({"router": wormhole(buffer=4)}, "round trip, 5 flits"),
    ],
)
def test_cases_beyond_the_model_are_refused(case, cause):
    with pytest.raises(InputError, match=cause):
        routegen.model_broadcast(**case)
