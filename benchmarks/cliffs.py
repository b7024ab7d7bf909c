"""Look for fabrics on which the default engine does worse than another choice on one lane.

python -m benchmarks.cliffs [--count 200] [--seed 1] [--opensm] [--best]

It draws damaged fabrics from the families that real sites have. A ratio is the default's highest load over a rival's.
The rivals are routegen's other engines, the effort `fast`, and each start of `ranked` searched alone.
"""

import argparse
import random
from collections import defaultdict
from contextlib import suppress
from statistics import geometric_mean

import numpy as np

import routegen
from routegen.algorithms.problem import Problem
from routegen.engines.ranked.engine import NORMAL, Searches
from routegen.engines.ranked.trial import on_mesh
from routegen.routing.demand import all_to_all, inverse_bandwidth
from routegen.routing.trees import Trees, accumulate_loads

CLIFF = 1.05


def _tree(draw):
    return draw.choice(
        [f"fattree2:{draw.randint(8, 30)}x{draw.randint(4, 12)}", f"fattree3:{draw.choice([6, 8, 10, 12])}"]
    )


def _sizes(draw, *ranges):
    return "x".join(str(draw.randint(*each)) for each in ranges)


# family: a function that draws the arguments of `generate`
FAMILIES = {
    "fat trees": lambda draw: {"shape": _tree(draw), "parallel": draw.choice([1, 1, 2])},
    "directors": lambda draw: {
        "shape": f"directors:{_sizes(draw, (16, 32), (2, 4), (1, 3))}x{draw.choice([16, 24])}",
        "hosts": draw.randint(6, 14),
    },
    "enclosures": lambda draw: {"shape": f"enclosures:{_sizes(draw, (3, 6), (1, 2), (4, 8))}x16x{draw.randint(2, 4)}"},
    "hosts above the leaves": lambda draw: {"shape": _tree(draw), "upper_hosts": draw.randint(1, 4)},
    "tapered trees": lambda draw: {
        "shape": f"xgft:{_sizes(draw, (4, 8), (2, 6), (3, 6), (2, 4))}",
        "hosts": draw.randint(6, 16),
    },
    "uneven trees": lambda draw: {"shape": f"uneven:{_sizes(draw, (3, 7), (5, 10), (3, 8), (2, 6))}"},
    "islands": lambda draw: {"shape": f"islands:{_sizes(draw, (2, 5), (6, 12), (3, 8), (2, 8))}"},
    "rails": lambda draw: {
        "shape": f"rails:{draw.choice([4, 8])}x{draw.choice([8, 16])}x{draw.randint(2, 4)}{draw.choice(['x8', 'x4x4'])}"
    },
    "mixed rates": lambda draw: {
        "shape": _tree(draw),
        draw.choice(["slow_cables", "slow_switches"]): draw.uniform(0.02, 0.3),
    },
    "Dragonfly+": lambda draw: {"shape": f"dragonflyplus:{(half := draw.randint(4, 7))}x{draw.randint(3, 2 * half)}"},
    "tori": lambda draw: {
        "shape": f"torus:{_sizes(draw, *draw.choice([[(5, 10)] * 2, [(3, 5)] * 3]))}",
        "hosts": draw.randint(2, 6),
        "parallel": draw.choice([1, 1, 2]),
    },
}


def drawn(number, seed):
    """The family of a fabric, its description and the fabric."""
    draw, family = random.Random(f"{seed} {number}"), list(FAMILIES)[number % len(FAMILIES)]
    while True:
        settings = FAMILIES[family](draw) | {"seed": draw.randrange(1000)}
        damage = {
            "cables": round(draw.choice([0, 0.02, 0.1, 0.1]) * draw.random(), 3),
            "switches": draw.choice([0, 0, 1, 2]),
        }
        with suppress(routegen.InputError):  # sizes that do not fit together, or damage that would split the fabric
            fabric = routegen.fail(routegen.generate(**settings), **damage, seed=settings["seed"])
            return family, f"{settings} less {damage}", routegen.shuffle_ports(fabric, settings["seed"])


def highest_load(routing):
    fabric, (row, supply) = routing.fabric, all_to_all(routing.fabric)
    ends, hosts = fabric.endpoints, fabric.hosts
    trees = Trees(ends.switch[hosts], row[hosts], supply, routing.ports[ends.lid[hosts]])
    return float((accumulate_loads(routing.graph, trees, turns=False)[0] * inverse_bandwidth(fabric)).max())


def by_start(fabric):
    """The highest load that each start of `ranked` leads to, whatever its trial says."""
    problem = Problem(fabric, 1, 1, "normal", (0,), None, None, False)
    searches, rng, loads = Searches(problem), np.random.default_rng(1), {}
    searches.fast()
    if searches.formula:
        names = ("start: formula", "start: trunks, by level", "start: trunks, from a leaf")
        loads |= {name: each.peak for name, each in zip(names, searches.on_tree(NORMAL, 3), strict=True)}
    for start in dict.fromkeys(searches.starters):
        search = on_mesh(problem, start(rng), problem.trees(fabric.hosts), NORMAL, rng)
        loads[f"start: {start.__name__}"] = round(search.highest_load)
    return loads


def ratios(fabric, opensm=False, best=False):
    """By rival, the default's highest load over its own. Rivals that refuse the fabric are left out."""
    routing = routegen.route(fabric)
    if not routegen.verify(routing).safe:
        raise AssertionError("the default's tables are not safe")
    loads = by_start(routing.fabric)
    settings = {name: {"engine": name} for name in ("updown", "nue", "dfsssp", "lash", "dor")}
    settings |= {f"effort {name}": {"effort": name} for name in ["fast", "best"][: 1 + best]}
    for name, each in settings.items():
        with suppress(routegen.RoutingError):
            loads[name] = highest_load(routegen.route(fabric, **each))
    if opensm:
        from benchmarks import rivals

        for name in rivals.ENGINES.keys() - {"nue-8"}:
            if (found := rivals.run(routing.fabric, name, 60)) and not found["loop"]:
                loads[f"OpenSM's {name}"] = found["max_load"]
    return {name: highest_load(routing) / load for name, load in loads.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--opensm", action="store_true", help="add its engines, where they have no loop on one lane")
    parser.add_argument("--best", action="store_true", help="add the effort best")
    arguments = parser.parse_args()
    worst, by_family, by_rival = [], defaultdict(list), defaultdict(list)
    for number in range(arguments.count):
        family, description, fabric = drawn(number, arguments.seed)
        found = ratios(fabric, arguments.opensm, arguments.best)
        rival = max(found, key=found.get)
        worst.append((found[rival], number, rival, description))
        by_family[family].append(found[rival])
        for name, ratio in found.items():
            by_rival[name].append(ratio)
    for heading, groups in (("Family, against the best rival", by_family), ("Rival", dict(sorted(by_rival.items())))):
        print(f"| {heading} | Fabrics | Geometric mean | Worst |\n| --- | --- | --- | --- |")
        for name, values in groups.items():
            print(f"| {name} | {len(values)} | {geometric_mean(values):.3f} | {max(values):.3f} |")
        print()
    for ratio, number, rival, description in sorted(worst, reverse=True)[:10]:
        print(f"{ratio:.3f} of {rival}, on fabric {number}: {description}")
    cliffs = sum(each[0] > CLIFF for each in worst)
    print(f"\n{cliffs} of {len(worst)} fabrics are more than {CLIFF - 1:.0%} above some rival.")
    raise SystemExit(bool(cliffs))


if __name__ == "__main__":
    main()
