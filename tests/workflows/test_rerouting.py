import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

import routegen
from routegen.fabric.failures import trunks_of, without
from routegen.workflows import rerouting
from routegen.workflows.rerouting import IncrementalRepair, rerouted
from tests.support import naive
from tests.support.fabrics import random_fabric, seeds, shortest_paths, with_lmc


def lose_cables(routing, rng, events):
    """Each patch is safe, and is what the general repair, which counts everything afresh, makes of the same loss."""
    incremental, first, given_ports = IncrementalRepair(routing), routing, routing.ports.copy()
    for _ in range(events):
        if not (trunks := trunks_of(routing.fabric)):
            break
        fabric = without(routing.fabric, rng.sample(trunks, min(rng.choice([1, 1, 1, 2, 3]), len(trunks))))
        rebalance = rng.choice([None, None, False])
        patch = incremental.without(fabric, rebalance=rebalance)
        assert (patch is None) == (len(fabric.pieces) > 1)
        if patch is None:
            continue
        ports = routing.ports.copy()
        ports[patch.lids] = patch.rows
        assert routegen.verify(replace(routing, fabric=fabric, ports=ports, multicast=patch.multicast)).safe
        general = rerouted(routing, fabric, rebalance=rebalance)
        assert np.array_equal(ports, general.routing.ports)
        assert np.array_equal(patch.multicast, general.routing.multicast)
        assert np.array_equal(patch.waypoints, [each[patch.lids] for each in general.waypoints])
        assert patch.load_over_usual == general.load_over_usual or not len(fabric.channels.src)
        routing = general.routing
    assert np.array_equal(first.ports, given_ports)


@settings(max_examples=60)
@given(seeds)
def test_any_small_fabric_loses_its_cables_one_after_another(seed):
    rng = random.Random(seed)
    engine, lanes = rng.choice([("ranked", 1), ("ranked", 4), ("updown", 1), ("lash", 8)])
    lose_cables(routegen.route(random_fabric(rng), engine, lanes=lanes, effort="fast"), rng, 8)


@pytest.mark.parametrize(
    ("shape", "engine", "lanes", "lmc"),
    [
        ("fattree3:6", "ranked", 1, 0),
        ("fattree2:10x5", "ranked", 1, 2),
        ("dragonfly:4x2", "ranked", 1, 0),
        ("dragonfly:3x2", "dfsssp", 8, 1),
        ("torus:6x6", "ranked", 1, 0),
        ("torus:5x5", "dor", 4, 1),
    ],
)
def test_a_long_run_of_lost_cables(shape, engine, lanes, lmc):
    routing = routegen.route(with_lmc(routegen.generate(shape, hosts=2), lmc), engine, lanes=lanes)
    lose_cables(routing, random.Random(1), 20)


def test_a_patch_of_fresh_tables_is_built_on_by_the_next(monkeypatch):
    real, rng = rerouting.reroute, random.Random(1)
    routing = routegen.route(routegen.generate("torus:4x4"))
    # Every other fabric has no repair.
    monkeypatch.setattr(rerouting, "reroute", lambda *all: all[0].problem.graph.channels % 4 and real(*all))
    lose_cables(routing, rng, 6)


@given(seeds)
def test_anything_that_switches_may_hold_is_made_safe(seed):
    rng, cells = random.Random(seed), np.random.default_rng(seed)
    old = shortest_paths(random_fabric(rng), seed)
    is_junk = (cells.random(old.ports.shape) < rng.choice([0, 0.1, 0.5, 1])) & (old.fabric.lid_owner >= 0)[:, None]
    old.ports[is_junk] = cells.choice(rng.choice([[255], [0, 1, 2, 3, 4, 5, 255]]), is_junk.sum())
    channels = cells.random(old.graph.channels) < rng.choice([0, 0.3, 1])
    old = replace(old, multicast=channels | channels[old.graph.reverse] * (rng.random() < 0.8))
    assert naive.is_safe(rerouted(old, old.fabric).routing)
