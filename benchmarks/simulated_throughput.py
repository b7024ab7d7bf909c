"""The saturation point of `ranked` and of OpenSM's own tables, beside what their highest load predicts.

python -m benchmarks.simulated_throughput [FABRIC...]
"""

import argparse

import routegen
from benchmarks import fabrics, rivals
from routegen.fabric.lids import assign_lids

FABRICS = ("fattree2-1152-faulty", "torus-7x6x5", "dragonfly-2100-faulty", "random-2400")
OPENSM = ("minhop", "updn", "nue")
# OpenSM writes no file of the SLs that its engines for several lanes choose, so ours stand in for those.
OURS = {"dfsssp": {"sl_per_direction": True}, "lash": {}, "nue": {"sl_per_direction": True}}
ROUTERS = (routegen.Router.infiniband(), routegen.Router(), routegen.Router(output_flits=32))


def routings(fabric, timeout):
    """Each with its name, and the lanes to spread its traffic over if it has no SLs of its own."""
    ranked = routegen.route(fabric)
    yield "`ranked`", ranked, 0
    yield "`ranked`, traffic spread over SLs", ranked, 8
    for engine in OPENSM:
        if found := rivals.tables(fabric, engine, timeout):
            yield f"OpenSM `{engine}`", found[0], 0
    for engine, options in OURS.items():
        try:
            yield f"our `{engine}`", routegen.route(fabric, engine, lanes=8, **options), 0
        except routegen.RoutingError:
            continue


def saturation(routing, spread, router, cycles):
    classes = [f"{level}:1" for level in range(spread)]
    found = routegen.simulate(routing, loads=(), find_saturation=True, router=router, cycles=cycles, classes=classes)
    return "deadlocks" if found.deadlock else f"{found.saturation:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabrics", nargs="*", default=FABRICS)
    parser.add_argument("--cycles", type=int, help="by default as `simulate` chooses")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each run of OpenSM")
    arguments = parser.parse_args()
    print(
        "| Fabric | Tables | Lanes | Load bound | Virtual queues | Single queues | Output buffers |\n"
        + "| --- " * 7
        + "|"
    )
    for name in arguments.fabrics:
        fabric = assign_lids(fabrics.build(name))
        for label, routing, spread in routings(fabric, arguments.timeout):
            bound = min((len(fabric.hosts) - 1) / routegen.measure(routing).max_load, 1)
            points = " | ".join(saturation(routing, spread, router, arguments.cycles) for router in ROUTERS)
            print(f"| `{name}` | {label} | {spread or routing.lanes} | {bound:.3f} | {points} |", flush=True)


if __name__ == "__main__":
    main()
