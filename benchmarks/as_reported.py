"""The times that `compute` reports from a fresh process: of `lash` and `updown` beside OpenSM's, and of a first run.

python -m benchmarks.as_reported engines [FABRIC...]
python -m benchmarks.as_reported first-run [OTHER/cli.py]
"""

import argparse
import json
import resource
import sys
import tempfile
from pathlib import Path

import routegen
from benchmarks import fabrics, rivals
from benchmarks.every_command import CLI, run
from benchmarks.tables import table
from routegen.fabric.lids import assign_lids
from routegen.runtime.threads import cores

ENGINES = {"updown": "updn", "lash": "lash"}
QUICK = ("fattree2-1152-faulty", "hyperx-13x11-faulty", "slimfly-1936")
KINDS = ("fattree2:12x8", "torus:6x6")


def engines(names, folder):
    rows = []
    for name in names or QUICK:
        routegen.write_fabric(fabric := assign_lids(fabrics.build(name)), folder / "dump")
        for ours, theirs in ENGINES.items():
            if not (rival := rivals.run(fabric, theirs, 30)):
                continue
            command = [*CLI, "compute", "dump", "--engine", ours, "--vls", "8", "--json"]
            reports = [json.loads(run(command, folder, 300)[2]) for _ in range(2)]
            seconds = min((report["seconds"] for report in reports), key=lambda each: each["route"])
            loads = f"{reports[0]['figures']['max_load']:,.0f}", f"{rival['max_load']:,.0f}"
            ratios = (rival["seconds"] / spent for spent in (seconds["route"], seconds["route"] + seconds["load"]))
            rows.append([f"`{Path(name).stem}`", f"`{ours}`", *loads, *(f"{ratio:.2f}" for ratio in ratios)])
    print(f"OpenSM on 1 core, routegen on {cores()}.\n")
    table(["Fabric", "Engine", "Load", "OpenSM's", "OpenSM's time over ours", "With loading kernels"], rows)


def first_run(others, folder):
    """Each kind of fabric in turn on one empty cache, as seconds of the clock and of the processor."""
    rows = []
    programs = [(CLI[1], cores()), (CLI[1], 1), *((str(Path(other).resolve()), cores()) for other in others)]
    for number, (script, threads) in enumerate(programs):
        cells = []
        for shape in KINDS:
            routegen.write_fabric(routegen.fail(routegen.generate(shape), cables=2), folder / "dump")
            command, before = [sys.executable, script, "compute", "dump", "-o", f"routes-{number}"], _processor_time()
            variables = {"NUMBA_CACHE_DIR": str(folder / f"kernels-{number}"), "ROUTEGEN_THREADS": str(threads)}
            seconds = run(command, folder, 300, PYTHONPATH="", **variables)[0]
            cells.append(f"{seconds:.1f} / {_processor_time() - before:.1f}")
        rows.append([script, str(threads), *cells])
    table(["Program", "Cores", *(f"`{shape}`" for shape in KINDS)], rows)


def _processor_time():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["engines", "first-run"])
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (engines if arguments.what == "engines" else first_run)(arguments.names, Path(scratch))
