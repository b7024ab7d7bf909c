import json
import random
from itertools import permutations

import pytest
from hypothesis import given

import routegen
from routegen.fabric import Port
from routegen.fabric.failures import without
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
