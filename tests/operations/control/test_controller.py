import random
import time
from dataclasses import replace

import numpy as np
import pytest

import routegen
from routegen.analysis.fabric_changes import moved_to
from routegen.cdg.graph import hops_from
from routegen.fabric import Port
from routegen.fabric.failures import trunks_of, without
from routegen.operations.control.memory import Memory
from routegen.operations.control.usable import Drain, is_drained, without_unaddressed
from routegen.runtime.arrays import ints
from tests.support.controller import Controlled, host_cables, swapped
from tests.support.fabrics import with_lmc

SHAPES = ["fattree2:6x3", "fattree3:6", "torus:5x5", "dragonfly:3x2", "random:16x4"]


def same(one, other):
    return np.array_equal(one.ports, other.ports) and np.array_equal(one.multicast, other.multicast)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("lmc", [0, 1])
def test_every_step_of_any_events_is_safe_and_the_first_tables_come_back(shape, lmc):
    whole, rng = with_lmc(routegen.generate(shape, hosts=2), lmc), random.Random(shape)
    site, cables, switches = Controlled(whole, hold=0), set(), set()
    first = site.tables
    for _ in range(20):
        parts, choice = (
            (cables, trunks_of(whole) + host_cables(whole)[:4])
            if rng.random() < 0.8
            else (switches, list(whole.switch_index))
        )
        part = rng.choice(sorted(parts) if parts and rng.random() < 0.4 else choice)
        parts ^= {part}
        if len((fabric := without(whole, cables, switches)).pieces) > 1:
            parts ^= {part}
        else:
            (site.see if rng.random() < 0.7 else site.decide)(fabric)
    assert same(site.see(whole), first)


@pytest.mark.parametrize("shape", SHAPES)
def test_swapped_plugs_and_moved_hosts_are_routed_and_undone(shape):
    whole = routegen.generate(shape, hosts=2)
    site, trunks, hosts = Controlled(whole), trunks_of(whole), host_cables(whole)
    first = site.tables
    for changed in (
        swapped(whole, trunks[0], trunks[1]),
        swapped(whole, trunks[0], trunks[-1]),
        swapped(whole, hosts[0], hosts[-1]),
    ):
        site.see(changed)
        assert same(site.see(whole), first)


def test_where_few_steps_do_not_get_there_a_torus_withdraws_few_routes():
    whole = routegen.generate("torus:8x8", hosts=1)
    site = Controlled(whole, most_steps=2)
    for cable in random.Random(1).sample(trunks_of(whole), 12):
        site.see(whole.with_trunks([cable]))
        site.see(whole)
    withdrawn = [each.withdrawn_entries for each in site.decisions]
    assert 0 < max(withdrawn) < 0.05 * site.tables.ports.size


def test_routes_are_restored_before_they_are_balanced_and_a_returned_cable_is_used_at_once():
    whole = routegen.generate("fattree2:8x4")
    site, cable = Controlled(whole), trunks_of(whole)[5]
    users = site.users_of(cable)
    assert site.decide(whole.with_trunks([cable])).purpose == "restore"
    assert not site.decide(whole).steps, "OpenSM has not activated the cable yet"
    site.see(whole)
    assert site.decisions[-1].purpose == "balance"
    assert site.users_of(cable) == users


def test_a_cable_is_held_back_at_its_third_drop_until_it_is_steady(monkeypatch):
    whole = routegen.generate("fattree2:8x4")
    site, cable, now = Controlled(whole), trunks_of(whole)[5], time.time()
    for minute, is_used in [(0, True), (11, True), (12, True), (13, False)]:
        monkeypatch.setattr(time, "time", lambda minute=minute: now + 60 * minute)
        site.see(whole.with_trunks([cable]))
        site.see(whole)
        assert bool(site.users_of(cable)) == is_used
    monkeypatch.setattr(time, "time", lambda: now + 60 * 18)
    site.see(whole)
    assert site.users_of(cable)


def test_a_switch_that_goes_off_does_not_count_against_its_cables():
    whole = routegen.generate("fattree2:8x4")
    site, cable = Controlled(whole), trunks_of(whole)[5]
    first = site.tables
    for _ in range(4):
        site.see(whole.with_trunks([cable]))
        site.see(without(whole, switches=[cable.a.node]))
        assert same(site.see(whole), first)


def test_hosts_that_reboot_or_have_no_lid_change_no_entry():
    whole = routegen.generate("fattree2:8x4")
    site, cables = Controlled(whole), host_cables(whole)
    port = max(cables[0][:2], key=lambda end: end in whole.addresses)
    no_lid = replace(whole, addresses={**whole.addresses, port: whole.addresses[port]._replace(lid=0)})
    for fabric in (without(whole, cables[:9]), without_unaddressed(no_lid), without(whole, cables[-3:]), whole):
        site.see(fabric)
    assert sum(bool(each.steps) for each in site.decisions) == 1


@pytest.mark.parametrize("grown", ["spines", "hosts"])
def test_added_parts_take_their_share(grown):
    whole = routegen.generate("fattree2:12x8", hosts=8)
    spines = [node.guid for node, hosts in zip(whole.switches, whole.hosts_by_switch, strict=True) if not hosts]
    site = Controlled(
        without(whole, switches=spines[:4]) if grown == "spines" else without(whole, host_cables(whole)[::2])
    )
    assert routegen.measure(site.see(whole)).max_load <= 1.1 * routegen.measure(routegen.route(whole)).max_load


def test_a_start_on_one_switch_ends_with_fresh_tables():
    whole = routegen.generate("fattree3:6")
    leaf = whole.switches[whole.hosts_by_switch.argmax()].guid
    site = Controlled(without(whole, switches=whole.switch_index.keys() - {leaf}))
    assert same(site.see(whole), routegen.route(whole))


def test_past_the_deadline_quick_tables_come_first():
    whole = routegen.generate("torus:6x6", hosts=2)
    site = Controlled(whole, patience=0)
    assert [each.purpose for each in site.decisions] == ["restore", "balance"]
    assert "quick tables" in site.decisions[0].notes[0]
    assert same(site.tables, routegen.route(whole))


def test_another_engines_credit_loop_is_named_and_left_safely():
    whole = routegen.generate("torus:6x6", hosts=2)
    theirs = routegen.route(whole, "updown")
    graph, ports = theirs.graph, theirs.ports.copy()
    hops = hops_from(graph, ints(np.arange(graph.switches)))
    for lid in np.flatnonzero(whole.lid_owner >= 0):
        distance = hops[whole.endpoints.switch[whole.lid_owner[lid]]]
        nearer = distance[graph.dst] < distance[graph.src]
        ports[lid, graph.src[nearer]] = graph.port[nearer]
    site = Controlled(whole, replace(theirs, ports=ports, multicast=np.zeros_like(theirs.multicast)))
    assert "had a credit loop" in site.decisions[0].notes[0]


@pytest.mark.parametrize("shape", ["fattree2:8x4", "fattree3:6", "dragonfly:3x2", "torus:5x5"])
def test_a_drain_loses_no_pair_or_is_refused(shape):
    whole, rng = routegen.generate(shape, hosts=2), random.Random(2)
    site = Controlled(whole)
    first, done = site.tables, 0
    cables, switches = rng.sample(trunks_of(whole), 4), rng.sample(whole.switches, 2)
    for drain in [*(Drain(cable.a) for cable in cables), *(Drain(Port(node.guid, 0)) for node in switches)]:
        site.controller.drains, site.lost_in_steps = [drain], 0
        site.see(whole)
        assert not site.lost_in_steps
        used = [cable for cable in trunks_of(whole) if drain.covers(cable) and site.users_of(cable)]
        assert (len(used) <= (not drain.port.number)) == (drain not in site.controller.refused)
        done += is_drained(site.controller.routed, drain)
        site.controller.drains = []
        assert same(site.see(whole), first)
    assert done == 6 or (not shape.startswith("fattree") and done)


def test_memory_survives_a_restart_and_stores_a_lost_cable_as_a_difference(tmp_path):
    whole = routegen.generate("fattree3:12")
    site, damaged = Controlled(whole, memory=Memory(tmp_path)), whole.with_trunks(trunks_of(whole)[:1])
    first, last = site.tables, site.see(damaged)
    site.controller.memory.store()
    assert (tmp_path / "in-force.npz").stat().st_size < (tmp_path / "whole.npz").stat().st_size / 10
    again = Controlled(damaged, moved_to(last, damaged), Memory.load(tmp_path))
    assert not any(each.steps for each in again.decisions)
    assert same(again.see(whole), first)


def test_damaged_memory_is_an_error_that_names_the_file(tmp_path):
    Controlled(routegen.generate("fattree2:4x2"), memory=Memory(tmp_path)).controller.memory.store()
    data = (tmp_path / "whole.npz").read_bytes()
    for damaged in (b"", data[: len(data) // 2], data[:900] + b"x" + data[901:]):
        (tmp_path / "whole.npz").write_bytes(damaged)
        with pytest.raises(routegen.InputError, match=r"whole\.npz: this file is damaged"):
            Memory.load(tmp_path)
