"""Route each fabric with OpenSM's engines and with ours, one after another, and keep the figures and engine times.

python -m benchmarks.against_opensm [FABRIC...] -o results.json
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path

import routegen
from benchmarks import fabrics, rivals
from benchmarks.families import print_families
from routegen.analysis.verify import acceptable
from routegen.fabric.lids import assign_lids
from routegen.runtime.threads import cores

OURS = {
    "ranked": {},
    "ranked-fast": {"effort": "fast"},
    "ranked-8": {"lanes": 8},
    "updown": {"engine": "updown"},
    "dor": {"engine": "dor", "lanes": 8},
    "nue": {"engine": "nue"},
    "nue-8": {"engine": "nue", "lanes": 8, "sl_per_direction": True},
    "dfsssp": {"engine": "dfsssp", "lanes": 8, "sl_per_direction": True},
    "dfsssp-symmetric": {"engine": "dfsssp", "lanes": 8},
    "lash": {"engine": "lash", "lanes": 8},
}


def ours(fabric, settings):
    """Like OpenSM's, the time leaves out discovery and LID assignment."""
    fabric = assign_lids(replace(fabric))
    fabric.require_routable()
    assign_lids(fabric)
    began = time.perf_counter()
    try:
        routing = routegen.route(fabric, **settings)
    except routegen.RoutingError:
        return None
    seconds, figures = time.perf_counter() - began, routegen.measure(routing)
    if not acceptable(routing, routegen.verify(routing)):
        raise SystemExit(f"{settings} gave tables that are not safe")
    figures = {key: getattr(figures, key) for key in ("max_load", "ebb", "lower_bound")}
    return {"seconds": seconds, "lanes": routing.lanes, **figures}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabrics", nargs="*", default=fabrics.NAMES)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--opensm", nargs="*", default=rivals.ENGINES, choices=rivals.ENGINES)
    parser.add_argument("--ours", nargs="*", default=OURS, choices=OURS)
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each run of OpenSM, discovery included")
    arguments = parser.parse_args()
    for warm_up in ("torus:5x5", "fattree3:6"):  # so that no time includes compiling or loading a kernel
        for name in arguments.ours:
            ours(routegen.fail(routegen.generate(warm_up, parallel=2), cables=5), OURS[name])
    results = {}
    for name in arguments.fabrics:
        fabric = fabrics.build(name)
        results[Path(name).stem] = row = {"hosts": len(fabric.hosts), "opensm": {}, "ours": {}}
        row["opensm"] = {engine: rivals.run(fabric, engine, arguments.timeout) for engine in arguments.opensm}
        row["ours"] = {engine: ours(fabric, OURS[engine]) for engine in arguments.ours}
        arguments.output.write_text(json.dumps(results, indent=1) + "\n")
        print(name, flush=True)
    print(f"\nOpenSM on 1 core over routegen on {cores()}: the geometric mean, and the worst case.\n")
    print_families(results)


if __name__ == "__main__":
    main()
