"""The time and the highest load of `ranked` on large damaged fat trees, warm.

python -m benchmarks.fat_trees [SHAPE...] [--lost 0.01] [--keep FOLDER]
"""

import argparse
import time
from pathlib import Path

import routegen
from routegen.fabric.lids import assign_lids
from routegen.runtime.threads import cores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["fattree3:32", "fattree3:36"])
    parser.add_argument("--lost", type=float, nargs="*", default=[0.01, 0.05], help="shares of the cables")
    parser.add_argument("--keep", type=Path, help="a folder for the fabrics, to time other programs on")
    arguments = parser.parse_args()
    routegen.route(routegen.fail(routegen.generate("fattree3:6"), cables=0.1))
    print(f"| Shape | Hosts | Lost | Effort | Seconds on {cores()} cores | Processor seconds | Load / bound |")
    print("| --- " * 7 + "|")
    for shape in arguments.shapes:
        for lost in arguments.lost:
            fabric = assign_lids(routegen.shuffle_ports(routegen.fail(routegen.generate(shape), cables=lost, seed=7)))
            fabric.require_routable()
            if arguments.keep:
                arguments.keep.mkdir(exist_ok=True)
                routegen.write_fabric(fabric, arguments.keep / f"{shape}-{lost}.ibnetdiscover")
            routegen.route(fabric, effort="fast")
            for effort in ("fast", "normal"):
                began, used = time.perf_counter(), time.process_time()
                routing = routegen.route(fabric, effort=effort)
                times = f"{time.perf_counter() - began:.2f} | {time.process_time() - used:.2f}"
                figures = routegen.measure(routing)
                ratio = figures.max_load / figures.lower_bound
                print(
                    f"| `{shape}` | {len(fabric.hosts):,} | {lost:.0%} | `{effort}` | {times} | {ratio:.3f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
