import random
from dataclasses import replace
from itertools import pairwise, permutations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings

import routegen
from routegen.analysis.fabric_changes import moved_to
from routegen.engines import ENGINES
from routegen.fabric import Cable
from routegen.fabric.failures import trunks_of, without
from routegen.report.repair import _repair_lines
from routegen.rerouting import reroute
from routegen.workflows import rerouting
from routegen.workflows.whatif import highest_load
from tests.support import naive
from tests.support.fabrics import failures_and_returns, random_fabric, seeds, shortest_paths, with_lmc


def some_of(fabric, rng):
    """With a few cables and perhaps a switch gone, but in one piece."""
    for _ in range(20):
        switches = rng.sample(sorted(fabric.switch_index), rng.random() < 0.3)
        less = without(fabric, rng.sample(fabric.cables, min(rng.randint(0, 3), len(fabric.cables))), switches)
        if less.switches and less.cables and len(less.pieces) == 1 and less.lmc == fabric.lmc:
            return less
    return fabric


def check(old, fabric, done):
    """All that a repair promises, by the naive twins."""
    new = done.routing
    assert naive.is_safe(new, replies=not old.study_only)
    assert all(new.fabric.addresses[port].lid == address.lid for port, address in fabric.addresses.items())
    was, now = ({port: at for at, port in enumerate(each.fabric.endpoints.ports)} for each in (old, new))
    for one, other in permutations(sorted(was.keys() & now.keys())[::3], 2):
        assert old.levels_in_force.between(was[one], was[other]) == new.levels_in_force.between(now[one], now[other])
    assert done.transition_safe == naive.transition_is_safe(done.before, new)
    if done.steps:
        assert all(map(naive.is_safe, done.steps))
        way = [done.before, *(moved_to(step, new.fabric) for step in done.steps), new]
        assert all(naive.transition_is_safe(*pair) for pair in pairwise(way))


@settings(max_examples=150)
@given(seeds)
def test_any_bundle_after_any_losses_and_additions(seed):
    rng = random.Random(seed)
    whole = random_fabric(rng)
    first = some_of(whole, rng)
    try:
        old = routegen.route(first, rng.choice(list(ENGINES)), lanes=rng.choice([1, 4]), effort="fast")
    except routegen.RoutingError:
        old = routegen.route(first, "updown")
    top = max(address.lid for address in whole.addresses.values()) + 8
    moved = {port: each._replace(lid=top) for port, each in old.fabric.addresses.items() if each.former_lid}
    whole = replace(whole, addresses={**whole.addresses, **moved})
    for _ in range(2):
        fabric = some_of(whole, rng)
        done = routegen.repair(old, fabric, rebalance=rng.choice([None, None, True]))
        check(old, fabric, done)
        old = done.routing


@pytest.mark.parametrize(
    ("shape", "engine", "options"),
    [
        ("torus:5x5", "dor", {"lanes": 4}),
        ("torus:5x5", "lash", {"lanes": 8}),
        ("torus:5x5", "ranked", {"lanes": 4}),
        ("dragonfly:3x2", "dfsssp", {"lanes": 8}),
        ("torus:5x5", "nue", {"lanes": 4, "sl_per_direction": True}),
        ("torus:5x5", "nue", {}),
    ],
)
def test_lanes_and_lmc_survive_a_lost_cable_and_a_switch_that_goes_and_returns(shape, engine, options):
    old = routegen.route(with_lmc(routegen.generate(shape, hosts=1), 1), engine, **options)
    whole = old.fabric
    assert (old.lanes > 1) == bool(options)
    for fabric in (without(whole, trunks_of(whole)[7:8]), without(whole, switches=[whole.switches[9].guid]), whole):
        done = routegen.repair(old, fabric)
        check(old, fabric, done)
        assert not done.recomputed
        assert done.changed_entries < done.entries / 4
        old = done.routing


@pytest.fixture(scope="module")
def tree():
    return routegen.route(routegen.generate("fattree2:12x6"))


def test_on_a_fat_tree_one_step_cannot_be_safe_but_two_are_and_working_routes_stay(tree):
    fabric = without(tree.fabric, trunks_of(tree.fabric)[20:21])
    done = routegen.repair(tree, fabric, rebalance=False)
    check(tree, fabric, done)
    assert (done.transition_safe, done.safe_steps) == (False, 2)
    ports = fabric.endpoints.ports
    for lid, switch in np.argwhere(done.before.ports != done.routing.ports).tolist():
        assert naive.path(done.before, ports[switch], ports[fabric.lid_owner[lid]]) is None
    first = moved_to(done.steps[0], fabric)
    assert all(naive.path(first, *pair) is not None for pair in permutations(naive.hosts(fabric), 2))


def test_a_parallel_cable_takes_over_in_one_safe_step():
    old = routegen.route(routegen.generate("torus:4x4", parallel=2))
    for cable in trunks_of(old.fabric)[::5]:
        assert routegen.repair(old, without(old.fabric, [cable])).transition_safe


def test_every_cable_of_the_multicast_tree_can_be_lost():
    old = routegen.route(routegen.generate("torus:4x4", hosts=1))
    on_tree = set(naive.multicast_exits(old))
    for cable in [cable for cable in old.fabric.cables if cable.a in on_tree]:
        fabric = without(old.fabric, [cable])
        done = routegen.repair(old, fabric)
        check(old, fabric, done)
        assert not done.recomputed
        assert not done.safe_steps or done.routing.multicast[done.before.multicast].all()


def test_no_change_and_a_lost_host_change_no_entry(tree):
    for fabric in (tree.fabric, without(tree.fabric, tree.fabric.cables[:1])):
        done = routegen.repair(tree, fabric)
        assert (done.changed_entries, done.transition_safe) == (0, True)


def test_a_new_cable_is_used_unless_that_is_forbidden(tree):
    old = routegen.route(without(tree.fabric, trunks_of(tree.fabric)[:2]))
    unused = routegen.repair(old, tree.fabric, rebalance=False)
    assert unused.changed_entries == 0
    for done in (routegen.repair(old, tree.fabric), routegen.repair(unused.routing, tree.fabric, rebalance=True)):
        assert done.safe_steps in (1, 2)
        assert highest_load(done.routing) <= 1.1 * highest_load(tree) < highest_load(old)


def host_cables(fabric):
    return sorted(set(fabric.cables) - set(trunks_of(fabric)))


def before_growth(fabric, part):
    spines = [node.guid for node, hosts in zip(fabric.switches, fabric.hosts_by_switch, strict=True) if not hosts]
    if part == "spines":
        return without(fabric, switches=spines[-len(spines) // 4 :: 2])
    if part == "cables":
        return routegen.fail(fabric, cables=0.1)
    return without(fabric, host_cables(fabric)[len(fabric.hosts) // 5 :])


@pytest.mark.parametrize(
    ("shape", "part"),
    [*product(["fattree2:16x8", "fattree3:6"], ["spines", "cables", "hosts"]), ("hyperx:4x4", "cables")],
)
def test_after_growth_the_load_is_spread_in_safe_steps(shape, part):
    whole = routegen.generate(shape)
    old, fresh = routegen.route(before_growth(whole, part)), highest_load(routegen.route(whole))
    done = routegen.repair(old, whole)
    check(old, whole, done)
    assert done.safe_steps
    assert highest_load(done.routing) <= 1.1 * fresh
    assert done.routing.settings["usual_load"] == pytest.approx(fresh, rel=0.1)
    filled = routegen.repair(old, whole, rebalance=False)
    assert (filled.routing.ports == filled.before.ports)[filled.before.ports != 255].all()


def test_whoever_may_withdraw_routes_gets_a_spread_load_on_any_fabric():
    whole = routegen.generate("dragonfly:4x2")
    done = rerouting.rerouted(routegen.route(before_growth(whole, "hosts")), whole, may_withdraw=True)
    assert routegen.verify(done.routing).safe
    assert highest_load(done.routing) <= 1.1 * highest_load(routegen.route(whole))


def test_a_few_added_hosts_change_only_their_own_routes(tree):
    old = routegen.route(without(tree.fabric, host_cables(tree.fabric)[:30:15]))
    done = routegen.repair(old, tree.fabric)
    assert (done.changed_entries, done.transition_safe) == (2 * len(tree.fabric.switches), True)
    assert highest_load(done.routing) <= 1.1 * highest_load(tree)


def with_places_swapped(fabric, hosts):
    ports = [fabric.endpoints.ports[host] for host in fabric.hosts[hosts]]
    swap = dict(pairwise([*ports, ports[0]]))
    ends = [(sorted(swap.get(end, end) for end in (a, b)), link) for a, b, link in fabric.cables]
    return replace(fabric, cables=tuple(sorted(Cable(a, b, link) for (a, b), link in ends)))


@pytest.mark.parametrize("shape", ["fattree2:8x4", "fattree3:4", "dragonfly:3x2", "torus:4x4"])
@pytest.mark.parametrize("hosts", [[0, -1], [1, 6, 11, 15], [0, 1]])
def test_hosts_that_move_have_safe_steps_and_no_other_pair_is_ever_lost(shape, hosts):
    old = routegen.route(routegen.generate(shape))
    fabric = with_places_swapped(old.fabric, hosts)
    done = routegen.repair(old, fabric)
    check(old, fabric, done)
    assert done.safe_steps
    moved = {old.fabric.endpoints.ports[host] for host in old.fabric.hosts[hosts]}
    assert all(old.fabric.addresses.keys() - step.fabric.addresses.keys() <= moved for step in done.steps)


def test_a_host_may_move_while_a_cable_is_lost(tree):
    fabric = without(with_places_swapped(tree.fabric, [0, -1]), trunks_of(tree.fabric)[20:21])
    done = routegen.repair(tree, fabric)
    check(tree, fabric, done)
    assert done.safe_steps


def test_a_new_leaf_is_balanced_and_changes_no_other_route(tree):
    leaf = tree.fabric.switches[tree.fabric.find("leaf-3")[0]].guid
    old = routegen.route(without(tree.fabric, switches=[leaf]))
    done = routegen.repair(old, tree.fabric)
    check(old, tree.fabric, done)
    assert done.transition_safe
    assert (done.routing.ports == done.before.ports)[done.before.ports != 255].all()
    assert highest_load(done.routing) <= 1.25 * highest_load(tree)


def test_hosts_that_swap_places_or_lids_keep_their_live_lids(tree):
    fabric = tree.fabric
    one, other = (fabric.endpoints.ports[host] for host in fabric.hosts[[0, -1]])
    swap = {one: other, other: one}
    cables = tuple(sorted(Cable(swap.get(a, a), swap.get(b, b), link) for a, b, link in fabric.cables))
    lids = {
        port: each._replace(lid=fabric.addresses[swap.get(port, port)].lid) for port, each in fabric.addresses.items()
    }
    for changed in (replace(fabric, cables=cables), replace(fabric, addresses=lids)):
        check(tree, changed, routegen.repair(tree, changed))


def test_a_dump_from_before_the_deployment_keeps_the_bundles_lids():
    fabric = routegen.generate("torus:3x3")
    unnumbered = replace(fabric, addresses={port: each._replace(lid=0) for port, each in fabric.addresses.items()})
    old = routegen.route(unnumbered)
    done = routegen.repair(old, without(unnumbered, trunks_of(fabric)[:1]))
    assert done.routing.fabric.addresses == old.fabric.addresses


def test_on_several_lanes_an_absent_manager_is_kept():
    old = routegen.route(routegen.generate("torus:5x5"), "dor", lanes=4)
    manager = old.fabric.endpoints.ports[old.managers[0]]
    done = routegen.repair(old, without(old.fabric, [each for each in old.fabric.cables if manager in each[:2]]))
    assert [done.routing.fabric.endpoints.ports[each] for each in done.routing.managers] == [manager]


@given(seeds)
def test_tables_with_credit_loops_forwarding_loops_and_holes_are_made_safe(seed):
    rng = random.Random(seed)
    old = shortest_paths(random_fabric(rng), seed)
    for lid in rng.choices(np.flatnonzero(old.fabric.lid_owner >= 0).tolist(), k=rng.randint(0, 4)):
        old.ports[lid, rng.randrange(len(old.fabric.switches))] = rng.choice([0, 1, 2, 3, 255])
    done = routegen.repair(old, old.fabric)
    assert naive.is_safe(done.routing)
    assert not done.recomputed


def test_a_rings_credit_loop_goes_with_few_changes():
    old = shortest_paths(routegen.from_networkx(nx.cycle_graph(7), hosts=2))
    done = routegen.repair(old, old.fabric)
    assert naive.is_safe(done.routing)
    assert 0 < done.changed_entries <= 2 * 2 * 3 * 3  # both ways round, three LIDs a switch
    assert not done.transition_safe


def test_if_nothing_small_is_found_fresh_tables_keep_the_lids_and_sls(monkeypatch):
    monkeypatch.setattr(rerouting, "reroute", lambda *_: None)
    old = routegen.route(routegen.generate("torus:5x5"), "dor", lanes=4)
    fabric = without(old.fabric, switches=[old.fabric.endpoints.ports[old.fabric.lid_owner[-1]].node])
    done = routegen.repair(old, fabric)
    check(old, fabric, done)
    assert done.recomputed


def test_many_lost_cables_with_no_safe_steps_get_fresh_tables_and_not_twice_the_load():
    old = routegen.route(routegen.generate("torus:6x6x6"), effort="fast")
    fabric = routegen.fail(old.fabric, cables=0.06)
    done = routegen.repair(old, fabric)
    assert done.recomputed
    assert highest_load(done.routing) == highest_load(routegen.route(fabric))
    assert not routegen.repair(old, fabric, rebalance=False).recomputed


def test_what_cannot_be_repaired_is_refused(tree):
    fabric = tree.fabric
    with pytest.raises(routegen.InputError, match="the LMC is 1, and the tables are for 0"):
        routegen.repair(tree, with_lmc(fabric, 1))
    with pytest.raises(routegen.InputError, match="does not show the LMC"):
        routegen.repair(tree, replace(with_lmc(fabric, 1), lmc_known=False))
    leaf = fabric.switches[0].guid
    with pytest.raises(routegen.InputError, match="2 pieces"):
        routegen.repair(tree, without(fabric, [cable for cable in trunks_of(fabric) if cable.a.node == leaf]))
    wide = routegen.route(routegen.generate("torus:5x5"), "dor", lanes=4)
    narrow = tuple(cable._replace(link=cable.link._replace(lanes=2)) for cable in wide.fabric.cables)
    with pytest.raises(routegen.RoutingError, match="need 4 lanes"):
        routegen.repair(wide, replace(wide.fabric, cables=narrow))


def test_a_cable_that_returns_is_used_again_if_its_loss_raised_the_load(tree):
    less = routegen.repair(tree, without(tree.fabric, trunks_of(tree.fabric)[:1])).routing
    assert highest_load(less) > 1.1 * highest_load(tree)
    done = routegen.repair(less, tree.fabric)
    check(less, tree.fabric, done)
    assert highest_load(done.routing) < (highest_load(tree) + highest_load(less)) / 2
    assert routegen.repair(less, tree.fabric, rebalance=False).changed_entries == 0


def test_a_repair_says_when_the_load_stays_high(tree):
    for lost, is_high in ((0, False), (3, True)):
        done = routegen.repair(tree, without(tree.fabric, trunks_of(tree.fabric)[:lost]))
        assert done.load_over_usual == pytest.approx(highest_load(done.routing) / highest_load(tree), abs=0.02)
        said = "".join(_repair_lines(done.as_json()))
        assert ("times the usual one" in said) == is_high


def test_no_lost_cable_of_a_large_torus_costs_many_entries_or_much_load(monkeypatch):
    """Some of them break the multicast tree where no cable fits, and some leave a bottleneck that no move relieves.

    A repair changes at most 1% of the entries, unless one that is held to 1% leaves over 1.18 times the usual load.
    """
    old = routegen.route(routegen.fail(routegen.generate("torus:16x16", hosts=4), cables=0.01))
    for cable in random.Random(1).sample(trunks_of(old.fabric), 20):
        done = routegen.repair(old, fabric := without(old.fabric, [cable]))
        load = highest_load(done.routing)
        assert load <= 1.18 * highest_load(old)
        if done.changed_entries > 0.01 * done.entries:
            assert done.changed_entries <= 0.015 * done.entries
            with monkeypatch.context() as patch:
                patch.setattr(reroute, "_LARGE_BUDGET", 0.01)
                assert highest_load(routegen.repair(old, fabric).routing) > 1.18 * highest_load(old)


@pytest.mark.parametrize("shape", ["fattree2:24x12", "dragonfly:6x3", "dragonfly:8x4"])
def test_quality_does_not_drift_over_200_failures_and_returns(shape):
    routing = routegen.route(routegen.generate(shape))
    for event, fabric in enumerate(failures_and_returns(routing.fabric), 1):
        routing = routegen.repair(routing, fabric).routing
        assert routegen.verify(routing).safe
        if event % 50 == 0:
            assert highest_load(routing) <= 1.25 * highest_load(routegen.route(routing.fabric))
