"""Route random fabrics with every engine, then corrupt the results: `python -m tests.robustness.random_fabrics`.

The naive verifier judges all of it. A fabric depends on its seed alone, so `--first SEED --count 1` repeats a fault.
"""

import argparse
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

import routegen
from routegen.analysis.verify import acceptable
from routegen.engines import ENGINES
from routegen.routing.model import Levels
from routegen.runtime.arrays import ints
from tests.support import naive
from tests.support.fabrics import ALWAYS_ROUTE, random_fabric, with_lmc, with_shuffled_lids

_SHAPES = (
    "torus:5 torus:8 torus:3x3 torus:4x3 torus:5x2 mesh:4x3 mesh:2x2x3 hypercube:3 hyperx:4x3 fattree2:4x3 kary:2x3"
)
_SHAPES += " dragonfly:3x1 dragonflyplus:2x3 kautz:2x3 random:10x3"


def _fabric(rng):
    """Random graphs are never grids, which `dor` needs, so a quarter are damaged shapes."""
    if rng.random() < 0.75:
        return random_fabric(rng, rng.choice([6, 9, 9, 16]))
    shape, seed = rng.choice(_SHAPES.split()), rng.randrange(999)
    fabric = routegen.generate(shape, hosts=rng.randint(1, 2), parallel=rng.choice([1, 1, 2]), seed=seed)
    with suppress(routegen.InputError):
        fabric = routegen.fail(fabric, cables=rng.randrange(3), switches=int(rng.random() < 0.2), seed=seed)
    fabric = routegen.shuffle_ports(fabric, seed)
    return with_lmc(fabric, 1) if rng.random() < 0.1 else with_shuffled_lids(fabric, seed)


def corrupted(routing, rng):
    """Wrong entries, another multicast tree, other lanes or another manager. Many such changes are harmless."""
    graph, fabric, ports = routing.graph, routing.fabric, routing.ports.copy()
    lids, endpoints = np.flatnonzero(fabric.lid_owner >= 0).tolist(), len(fabric.endpoints.ports)
    kind = rng.choice(["entry", "detours", "detours", "tree", "levels", "manager"] if graph.channels else ["entry"])
    if kind == "entry":
        ports[rng.choice(lids), rng.randrange(graph.switches)] = rng.choice([0, 254, 255, *range(1, 9)])
    elif kind == "detours":
        for _ in range(rng.choice([1, 2, 5, 20])):
            _detour(routing, ports, rng.choice(lids), rng.randrange(graph.channels))
    elif kind == "tree":
        tree = routing.multicast.copy()
        for channel in (rng.choice(np.flatnonzero(tree).tolist()), rng.randrange(graph.channels)):
            tree[[channel, graph.reverse[channel]][: 1 + (rng.random() < 0.9)]] ^= True
        return replace(routing, multicast=tree)
    elif kind == "levels":
        table = routing.levels.table[routing.levels.source][:, routing.levels.target]
        for _ in range(rng.choice([1, 5, 50])):
            table[rng.randrange(endpoints), rng.randrange(endpoints)] = rng.randrange(max(routing.lanes, 2))
        return replace(routing, levels=Levels(ints(range(endpoints)), ints(range(endpoints)), table))
    else:
        return replace(routing, managers=tuple(rng.sample(range(endpoints), min(endpoints, 3))))
    return replace(routing, ports=ports)


def _detour(routing, ports, lid, channel):
    """Take another cable if the LID is still reached, so that only a credit loop can make the tables unsafe."""
    graph, home = routing.graph, routing.fabric.endpoints.switch[routing.fabric.lid_owner[lid]]
    at = graph.dst[channel]
    while at not in (home, graph.src[channel]):
        at = graph.dst[graph.at[at, ports[lid, at]]]
    if at != graph.src[channel]:
        ports[lid, graph.src[channel]] = graph.port[channel]


def check(seed, folder):
    """Counts of what came of one fabric. One of its routings is judged as a bundle on disk, and two are corrupted."""
    rng, tally, safe = random.Random(seed), Counter(), []
    fabric, written = _fabric(rng), rng.choice(list(ENGINES))
    for engine, about in ENGINES.items():
        settings = {
            "lanes": rng.choice([1, 1, 2, 3, 8]),
            "effort": rng.choices(["fast", "normal", "best"], [80, 19, 1])[0],
            "seed": rng.randrange(99),
            "managers": [hex(each) for each in rng.sample(fabric.endpoints.guid.tolist(), rng.randrange(3))],
            "sl_per_direction": "sl_per_direction" in about.options and rng.random() < 0.2,
        }
        try:
            routing = routegen.route(fabric, engine, **settings)
        except routegen.RoutingError:
            assert engine not in ALWAYS_ROUTE, engine
            tally[f"{engine} refused"] += 1
            continue
        if engine == written:
            routegen.write_bundle(routing, folder)
            routing = routegen.read_bundle(folder)
            tally["bundles"] += 1
        assert routing.lanes <= settings["lanes"], engine
        assert acceptable(routing, routegen.verify(routing)), engine
        assert naive.is_safe(routing, replies=not routing.study_only), engine
        tally[f"{engine} safe"] += 1
        safe += [routing] * (not routing.study_only)
    for routing in rng.sample(safe, 2):
        changed = corrupted(routing, rng)
        verdict = routegen.verify(changed)
        assert verdict.safe == naive.is_safe(changed), "the verdicts differ"
        tally[f"corrupted: {verdict.findings[0].kind if verdict.findings else 'still safe'}"] += 1
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--pause-file", type=Path, help="the run stands still while this exists")
    asked, total = parser.parse_args(), Counter()
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as scratch:
        for done, seed in enumerate(range(asked.first, asked.first + asked.count), 1):
            while asked.pause_file and asked.pause_file.exists():
                time.sleep(1)
            try:
                total += check(seed, scratch)
            except Exception:
                total["faults"] += 1
                print(f"Seed {seed}: {traceback.format_exc()}")
            if done % 500 == 0 or done == asked.count:
                print(f"{done} fabrics, {time.process_time():.0f} s:", dict(sorted(total.items())), flush=True)
    sys.exit(bool(total["faults"]))
