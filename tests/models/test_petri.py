"""The solver against queues with closed forms, and against playing the token game."""

import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from routegen import InputError
from routegen.models.petri import Net, Timing, Transition
from routegen.models.steady_state import solve

IMMEDIATE, EXPONENTIAL, DETERMINISTIC = Timing
loads, sizes = st.floats(0.05, 2), st.integers(1, 8)


def queue(service, room):
    return Net(
        {"room": room},
        [
            Transition("arrive", EXPONENTIAL, takes={"room": 1}, gives={"queue": 1}),
            Transition("serve", service, takes={"queue": 1}, gives={"room": 1}),
        ],
    )


@given(loads, sizes)
def test_m_m_1_k(load, room):
    state = solve(queue(EXPONENTIAL, room), {"arrive": 3 * load, "serve": 3})
    expected = load ** np.arange(room + 1)
    assert state.distribution("queue") == pytest.approx(expected / expected.sum())
    assert state.throughput["serve"] == pytest.approx(3 * (1 - 1 / expected.sum()))


@given(loads, sizes)
def test_m_d_1_k(load, room):
    """Brun and Garcia's closed form."""
    b = [
        sum((-load * (n - k)) ** k / math.factorial(k) * math.exp(load * (n - k)) for k in range(n + 1))
        for n in range(room)
    ]
    scale = 1 + load * b[-1]
    state = solve(queue(DETERMINISTIC, room), {"arrive": load / 4, "serve": 4})
    assert state.distribution("queue") == pytest.approx([*np.diff([0, *b]) / scale, 1 - b[-1] / scale], abs=1e-8)
    assert state.throughput == pytest.approx(dict.fromkeys(["arrive", "serve"], load / 4 * b[-1] / scale))


def test_a_long_m_d_1_queue_obeys_pollaczek_and_khinchine():
    assert solve(queue(DETERMINISTIC, 200), {"arrive": 0.8}).tokens("queue") == pytest.approx(0.8 + 0.64 / 0.4)


@pytest.mark.parametrize("rate", [0.01, 1, 400])
def test_a_time_out_starts_again_when_it_is_disabled(rate):
    net = Net(
        {"waiting": 1},
        [
            Transition("answer", EXPONENTIAL, rate, {"waiting": 1}, {"resting": 1}),
            Transition("time out", DETERMINISTIC, 2, {"waiting": 1}, {"resting": 1}),
            Transition("ask", DETERMINISTIC, 3, {"resting": 1}, {"waiting": 1}),
        ],
    )
    waiting = (1 - math.exp(-2 * rate)) / rate
    state = solve(net)
    assert state.tokens("waiting") == pytest.approx(waiting / (waiting + 3))
    assert state.throughput["time out"] == pytest.approx(math.exp(-2 * rate) / (waiting + 3))


def test_weights_priorities_and_loops_of_immediate_transitions():
    net = Net(
        {"choice": 1},
        [
            Transition("never", IMMEDIATE, 9, {"choice": 1}, {"lost": 1}, priority=-1),
            Transition("again", IMMEDIATE, 4, {"choice": 1}, {"choice": 1}),
            Transition("short", IMMEDIATE, 3, {"choice": 1}, {"near": 1}),
            Transition("long", IMMEDIATE, 1, {"choice": 1}, {"far": 1}),
            Transition("back", EXPONENTIAL, 1, {"near": 1}, {"choice": 1}),
            Transition("home", DETERMINISTIC, 5, {"far": 1}, {"choice": 1}),
        ],
    )
    expected = {"never": 0, "again": 0.5, "short": 0.375, "long": 0.125, "back": 0.375, "home": 0.125}
    assert solve(net).throughput == pytest.approx(expected)
    assert solve(net, {"short": 0}).tokens("far") == pytest.approx(1)


def play(net, initial, until, rng):
    """The naive twin: fire transitions one by one. Gives firings per unit of time."""
    marking, now, due = dict.fromkeys(net.places, 0) | initial, 0, {}
    firings = {each.name: 0 for each in net.transitions}
    while now < until:
        enabled = [
            each
            for each in net.transitions
            if all(marking[place] >= count for place, count in each.takes.items())
            and all(marking[place] < count for place, count in each.unless.items())
        ]
        if at_once := [each for each in enabled if each.timing == IMMEDIATE]:
            (chosen,) = rng.choices(at_once, [each.value for each in at_once])
        else:
            due = {each.name: due.get(each.name, now + each.value) for each in enabled if each.timing == DETERMINISTIC}
            times = [due.get(each.name) or now + rng.expovariate(each.value) for each in enabled]
            now, chosen = min(times), enabled[np.argmin(times)]
            due.pop(chosen.name, None)
        firings[chosen.name] += 1 / until
        for place in net.places:
            marking[place] += chosen.gives.get(place, 0) - chosen.takes.get(place, 0)
    return firings


def test_a_server_with_batches_feedback_and_breakdowns_matches_the_token_game():
    net = Net(
        {},
        [
            Transition("arrive", EXPONENTIAL, 0.4, gives={"queue": 2}, unless={"queue": 3}),
            Transition("serve", DETERMINISTIC, 0.7, {"queue": 1}, {"served": 1}, unless={"down": 1}),
            Transition("leave", IMMEDIATE, 2, {"served": 1}),
            Transition("repeat", IMMEDIATE, 1, {"served": 1}, {"queue": 1}),
            Transition("break", EXPONENTIAL, 0.5, gives={"down": 1}, unless={"down": 1}),
            Transition("mend", DETERMINISTIC, 0.4, {"down": 1}),
        ],
    )
    assert solve(net).throughput == pytest.approx(play(net, {}, 30_000, random.Random(1)), rel=0.03)


def step(name, timing, source, target, value=1):
    return Transition(name, timing, value, {source: 1}, {target: 1})


@pytest.mark.parametrize(
    ("transitions", "cause"),
    [
        ([step("x", EXPONENTIAL, "a", "a")] * 2, "the same name"),
        ([step("x", DETERMINISTIC, "a", "a"), step("y", DETERMINISTIC, "a", "a")], "two deterministic"),
        ([Transition(place, EXPONENTIAL, gives={place: 1}) for place in "bcd"], "unbounded"),
        ([step("x", IMMEDIATE, "a", "b"), step("y", IMMEDIATE, "b", "a")], "for ever"),
        ([step("x", EXPONENTIAL, "a", "b")], "nothing fires"),
        ([step("x", EXPONENTIAL, "a", "a", -1)], "zero or more"),
        ([step("x", DETERMINISTIC, "a", "a", 0)], "delay above zero"),
        ([step("x", IMMEDIATE, "a", "b", 0), step("y", EXPONENTIAL, "b", "a")], "weight of zero"),
        ([step(one + other, EXPONENTIAL, one, other) for one, other in ("ab", "ac", "bb", "cc")], "more than one"),
    ],
)
def test_nets_that_cannot_be_solved_are_refused(transitions, cause):
    with pytest.raises(InputError, match=cause):
        solve(Net({"a": 1}, transitions))


def test_a_misspelt_transition_is_refused():
    with pytest.raises(InputError, match="no transition 'arive'"):
        solve(queue(EXPONENTIAL, 2), {"arive": 1})
