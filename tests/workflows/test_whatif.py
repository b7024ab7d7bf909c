import json
import random
from itertools import permutations

import networkx as nx
import pytest
from hypothesis import given

import routegen
from routegen.fabric import Port
from routegen.fabric.failures import trunks_of, without
from routegen.workflows.whatif import highest_load
from tests.support import naive
from tests.support.fabrics import fabrics, seeds


@given(fabrics, seeds)
def test_the_pairs_lost_are_those_whose_path_touches_the_failure(fabric, seed):
    routing = routegen.route(fabric, "updown")
    fabric, failure = routing.fabric, random.Random(seed).choice(routegen.single_failures(routing.fabric))
    dead = {port for cable in failure.cables for port in cable[:2]}
    lost = 0
    for pair in permutations(naive.hosts(fabric), 2):
        exits = [*naive.path(routing, *pair), Port(naive.switch_of(fabric, pair[1]), 0)]
        lost += any(port in dead or port.node in failure.switches for port in exits)
    effect = routegen.effect_of(routing, failure)
    assert effect.pairs_lost >= max(lost, effect.pairs_cut_off)
    if len(without(fabric, *failure).pieces) == 1:
        assert effect.pairs_lost == lost


def assert_is_what_repair_does(routing, effect, fabric):
    done = routegen.repair(routing, fabric)
    expected = done.changed_entries, highest_load(done.routing), done.transition_safe, done.safe_steps
    assert (effect.changed_entries, effect.max_load, effect.transition_safe, effect.safe_steps) == expected


@given(fabrics, seeds)
def test_any_failure_is_what_repair_then_does(fabric, seed):
    routing, rng = routegen.route(fabric, effort="fast"), random.Random(seed)
    failure = rng.choice(routegen.single_failures(routing.fabric))
    failure = failure._replace(cables=(*failure.cables, *rng.sample(routing.fabric.cables, rng.choice([0, 0, 1]))))
    if len((less := without(routing.fabric, *failure)).pieces) == 1 and less.switches and less.cables:
        assert_is_what_repair_does(routing, routegen.effect_of(routing, failure), less)


@pytest.mark.parametrize("shape", ["fattree3:6", "dragonfly:4x2", "torus:6x6"])
def test_single_failures_are_what_repair_then_does(shape):
    routing = routegen.route(routegen.generate(shape))
    for failure in routegen.single_failures(routing.fabric)[::4]:
        assert_is_what_repair_does(routing, routegen.effect_of(routing, failure), without(routing.fabric, *failure))


def test_a_lost_part_of_the_multicast_tree_parts_the_hosts_on_its_sides():
    routing = routegen.route(routegen.generate("torus:3x4", hosts=2))
    fabric, on_tree, counts = routing.fabric, set(naive.multicast_exits(routing)), set()
    for failure in routegen.single_failures(fabric):
        less = without(fabric, *failure)
        tree = nx.Graph((cable.a.node, cable.b.node) for cable in trunks_of(less) if cable.a in on_tree)
        tree.add_nodes_from(less.switch_index)
        joined = sum(2 * len(piece) * (2 * len(piece) - 1) for piece in nx.connected_components(tree))
        counts.add(lost := routegen.effect_of(routing, failure).multicast_pairs_lost)
        assert lost == 24 * 23 - joined
    assert {0, 2 * 2 * 22} <= counts


def test_the_ranking_is_worst_first_and_leaves_the_routing_alone():
    routing = routegen.route(routegen.generate("torus:3x4", hosts=2))
    before = routing.ports.copy()
    ranked = routegen.whatif(routing)
    assert ranked == routegen.whatif(routing)
    assert [each.pairs_cut_off for each in ranked] == [24 * 23 - 22 * 21] * 12 + [0] * 24
    assert [each.max_load for each in ranked[12:]] == sorted((each.max_load for each in ranked[12:]), reverse=True)
    assert (routing.ports == before).all()


def test_a_given_failure_on_the_command_line_is_what_repair_then_does(cli, tmp_path):
    routing = routegen.route(routegen.generate("fattree2:6x3"))
    routegen.write_bundle(routing, tmp_path / "bundle")
    failure = routegen.named_failure(routing.fabric, ["LEAF-1:5"], ["spine-0"])
    done = routegen.repair(routing, without(routing.fabric, *failure))
    found = json.loads(cli("whatif", "bundle", "--cable", "leaf-1:5", "--switch", "spine-0", "--json").stdout)
    assert [(each["changed_entries"], each["max_load"]) for each in found["failures"]] == [
        (done.changed_entries, highest_load(done.routing))
    ]
    assert len(cli("whatif", "bundle", "--only", "switches").stdout.splitlines()) == 3 + 9


def test_a_bridge_cuts_hosts_off_for_good():
    routing = routegen.route(routegen.generate("mesh:3", hosts=2))
    effect = routegen.whatif(routing, routegen.single_failures(routing.fabric, switches=False))[0]
    assert (effect.pairs_lost, effect.pairs_cut_off, effect.changed_entries) == (18, 18, 0)


@pytest.mark.parametrize(
    ("cable", "cause"), [("sw-0", "NODE:PORT"), ("sw-0:99", "has no cable"), ("nobody:1", "but 0 do")]
)
def test_a_failure_that_names_nothing(cable, cause):
    with pytest.raises(routegen.InputError, match=cause):
        routegen.named_failure(routegen.generate("mesh:3"), [cable])
