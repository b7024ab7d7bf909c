"""The time and peak memory of every command and of its Python call, as the tables of docs/speed.md.

python -m benchmarks.every_command [FABRIC...]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import routegen
from routegen.fabric.failures import trunks_of, without

CLI = [sys.executable, str(Path(__file__).parent.parent / "cli.py")]
SMALL = "fattree2:12x8"
FABRICS = (SMALL, "qdr-cluster", "selene-compute", "fattree3:36", "fattree3:54")
LOST = 0.01  # of a shape's cables

# In a folder with `dump`, the same with a cable less as `cut`, and `shape`. Later ones use what earlier ones write.
JOBS = {
    "generate": ("generate {shape} -o made", "write_fabric(generate('{shape}'), 'made')"),
    "info": ("info dump", "describe(read_fabric('dump'))"),
    "compute": ("compute dump -o bundle", "compute('dump', 'bundle')"),
    "verify": ("verify dump bundle", "audit('dump', 'bundle')"),
    "trace": ("trace bundle {one} {other}", "trace(read_bundle('bundle'), '{one}', '{other}')"),
    "export": ("export bundle --format ibdmchk -o check", "export('bundle', 'ibdmchk', 'check')"),
    "qos": ("qos bundle --class a:2 --class b:1", "qos(read_bundle('bundle'), ['a:2', 'b:1'])"),
    "whatif": (
        "whatif bundle --cable {cable}",
        "r = read_bundle('bundle'); whatif(r, [named_failure(r.fabric, ['{cable}'])])",
    ),
    "simulate": ("simulate bundle --load 0.2", "simulate('bundle', loads=0.2)"),
    "report": ("report bundle --no-simulate -o a.html", "write_report(assess('bundle', simulate=False), 'a.html')"),
    "benchmark": ("benchmark dump --no-simulate", "benchmark('dump', simulate=False)"),
    "watch": ("watch bundle --file dump --reload true --once", "next(watch('bundle', 'true', file='dump'))"),
    "repair": ("repair cut bundle -o mended", "repair_bundle('cut', 'bundle', 'mended')"),
    "diff": ("diff bundle mended", "diff(read_bundle('bundle'), read_bundle('mended'))"),
    # A second call would find its work done.
    "install": ("install mended --reload true --settle 0 --drained", None),
}
WITHOUT_A_FABRIC = {
    "engines": ("engines", None),
    "model router": ("model router", "model_router()"),
    "model broadcast": ("model broadcast", "model_broadcast()"),
    "dimensions": ("dimensions", "dimension_study()"),
}
# The call is made once on a small fabric first, so that its time holds no import.
CALL = """
import os, sys, time
from routegen import *
os.chdir(sys.argv[1]); exec(sys.argv[2]); os.chdir(sys.argv[3])
began = time.perf_counter(); exec(sys.argv[4]); print(time.perf_counter() - began)
"""


def run(command, folder, timeout, **variables):
    """Seconds, MiB and what it printed; nothing if it took too long."""
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=printed, stderr=errors)
        (limit := threading.Timer(timeout, process.kill)).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        limit.cancel()
        printed.seek(0), errors.seek(0)
        if seconds >= timeout:
            return None
        if process.returncode and (process.returncode != 1 or "diff" not in command):
            raise SystemExit(f"{command}: {errors.read().decode()}")
        if not variables and b"Compiling" in errors.read():  # a kernel that the small fabric did not need
            return run(command, folder, timeout)
        return seconds, usage.ru_maxrss / 1024, printed.read()


def prepare(name, folder):
    """Write a fabric's files, and return the words that the jobs need."""
    folder.mkdir()
    if ":" in name:
        fabric = routegen.fail(routegen.generate(name), cables=LOST)
    else:
        fabric = routegen.read_fabric(Path(os.environ["ROUTEGEN_FABRICS"], f"{name}.ibnetdiscover"))
    cable, guids = trunks_of(fabric)[0], fabric.endpoints.guid[fabric.hosts]
    routegen.write_fabric(fabric, folder / "dump")
    routegen.write_fabric(without(fabric, [cable]), folder / "cut")
    words = {"one": f"{guids[0]:#x}", "other": f"{guids[-1]:#x}", "cable": f"{cable.a.node:#x}:{cable.a.number}"}
    return words | {"shape": name if ":" in name else str(folder / "dump")}


def shown(seconds):
    return f"{seconds:.{2 if seconds < 10 else 0}f}"


def cell(job, folder, words, small, small_words, timeout):
    command, call = job
    if not (by_command := run([*CLI, *command.format(**words).split()], folder, timeout)):
        return f"over {timeout:.0f}"
    if call is None or not small_words or ("generate" in call and ":" not in words["shape"]):
        return f"{shown(by_command[0])} / - / {by_command[1]:,.0f}"
    if output := command.partition(" -o ")[2]:
        shutil.rmtree(folder / output, ignore_errors=True)  # two of the largest would fill a disk
    calls = small, call.format(**small_words), folder, call.format(**words)
    by_call = run([sys.executable, "-c", CALL, *calls], folder, 2 * timeout)
    return f"{shown(by_command[0])} / {shown(float(by_call[2]))} / {by_command[1]:,.0f}"


def tables_against_cp(folder):
    """Writing, with its checksum and fsync, reading and verifying."""
    script = """
import os, subprocess, time, routegen
from routegen.bundle import layout
from routegen.bundle.folder import replacing
from routegen.formats import lfts
def timed(job):
    os.sync(); began = time.perf_counter(); job(); return time.perf_counter() - began
def write():
    with replacing(Path("written"), layout.NAMES) as draft:
        draft.add(layout.TABLES, lfts.render(routing))
from pathlib import Path
routing, tables = routegen.read_bundle("bundle"), "bundle/" + layout.TABLES
routegen.verify(routing)
def copy():
    seconds = timed(lambda: subprocess.run(["cp", tables, "copied"], check=True))
    os.unlink("copied")
    return seconds
jobs = write, lambda: lfts.read(tables, routing.fabric), lambda: routegen.verify(routing)
print(os.path.getsize(tables) / 2**20, min(copy(), copy()), *map(timed, jobs))
"""
    printed = run([sys.executable, "-c", script], folder, 3600)[2]
    shutil.rmtree(folder / "written")
    size, *seconds = map(float, printed.split())
    return f"{size:,.0f} | " + " | ".join(f"{each:.2f}" for each in seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fabrics", nargs="*", default=FABRICS, help="shapes, or dumps in ROUTEGEN_FABRICS")
    parser.add_argument("--timeout", type=float, default=300, help="seconds for each command")
    parser.add_argument("--jobs", nargs="*", default=[*JOBS, *WITHOUT_A_FABRIC])
    parser.add_argument("--no-cold", action="store_true")
    parser.add_argument("--no-calls", action="store_true", help="time the command line only")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small, jobs = Path(scratch, "small"), {name: (JOBS | WITHOUT_A_FABRIC)[name] for name in arguments.jobs}
        small_words, rows, files = prepare(SMALL, small), {name: [] for name in jobs}, {}
        for name, (command, _) in jobs.items():
            command, empty = [*CLI, *command.format(**small_words).split()], str(Path(scratch, "kernels", name))
            cold = None if arguments.no_cold else run(command, small, 3600, NUMBA_CACHE_DIR=empty)
            rows[name].append(f"{cold[0]:.1f}" if cold else "-")
            run(command, small, 3600)
        unit = min(run([sys.executable, "-c", "import numba"], small, 60)[0] for _ in range(5))
        for number, fabric in enumerate(arguments.fabrics):
            words = prepare(fabric, folder := Path(scratch, str(number)))
            calls = {} if arguments.no_calls else small_words
            for name, job in jobs.items():
                runs = name in JOBS or not number
                rows[name].append(cell(job, folder, words, small, calls, arguments.timeout) if runs else "")
                print(fabric, name, rows[name][-1], file=sys.stderr, flush=True)
                shutil.rmtree(folder / "check", ignore_errors=True)
                if name == "verify" and len(routegen.read_fabric(folder / "dump").hosts) > 10_000:
                    files[fabric] = tables_against_cp(folder)
            shutil.rmtree(folder)
    print(f"`import numba` takes {unit:.2f} s.\n")
    print("| Command | First run | " + " | ".join(f"`{each}`" for each in arguments.fabrics) + " |")
    print("|---" * (len(arguments.fabrics) + 2) + "|")
    print("".join(f"| `{name}` | {' | '.join(cells)} |\n" for name, cells in rows.items()))
    print("| Fabric | MiB | `cp` | Write | Read | Verify |\n" + "|---" * 6 + "|")
    print("".join(f"| `{fabric}` | {cells} |\n" for fabric, cells in files.items()))


if __name__ == "__main__":
    main()
