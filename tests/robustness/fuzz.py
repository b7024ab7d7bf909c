"""Fuzz every parser with atheris: `python -m tests.robustness.fuzz FOLDER`. A run goes on where the last one ended."""

import argparse
import inspect
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

_TURN_SECONDS = 300  # parsers take turns, so that a run cut short has spread its time evenly
_HANG_SECONDS = 3
_LONGEST_INPUT = 1 << 16
_ROOT = str(Path(__file__).parents[2])
_WATCHED = (
    "formats",
    "fabric",
    "bundle.read",
    "cli.simulator_options",
    "sim.arbitration",
    "sim.traffic",
    "sim.table_network",
)


def _instrument(atheris):
    """Function by function, as Numba cannot compile an instrumented kernel."""
    for name, module in list(sys.modules.items()):
        if name.startswith(tuple(f"routegen.{each}" for each in _WATCHED)):
            for owner in (module, *filter(inspect.isclass, vars(module).values())):
                for function in (getattr(each, "__func__", each) for each in vars(owner).values()):
                    if inspect.isfunction(function) and function.__code__.co_filename == module.__file__:
                        atheris.instrument_func(function)


def _hang(*_):
    raise RuntimeWarning(f"no answer in {_HANG_SECONDS} seconds")


def take_a_turn(name, folder):
    """A fault is saved under the line that raised it, and fuzzing goes on."""
    import atheris

    from tests.robustness.parsers import PARSERS, exercise
    from tests.robustness.samples import damaged

    tally, scratch = Counter(), tempfile.TemporaryDirectory()
    for part in (name, "faults"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(PARSERS[name].samples()):
        assert exercise(name, sample, Path(scratch.name)), (name, number)
        (folder / name / f"sample-{number}").write_bytes(sample)
    _instrument(atheris)
    signal.signal(signal.SIGPROF, _hang)
    warnings.simplefilter("error")
    began = time.process_time()

    def one_input(data):
        tally["runs"] += 1
        try:
            signal.setitimer(signal.ITIMER_PROF, _HANG_SECONDS)
            tally["accepted"] += exercise(name, data, Path(scratch.name))
        except Exception as error:
            frame = [each for each in traceback.extract_tb(error.__traceback__) if _ROOT in each.filename][-1]
            fault = folder / "faults" / f"{name} {type(error).__name__} {Path(frame.filename).stem} {frame.lineno}"
            if not fault.exists() or fault.stat().st_size > len(data):
                fault.write_bytes(data)
            tally["faults"] += 1
        signal.setitimer(signal.ITIMER_PROF, 0)
        if (spent := time.process_time() - began) > _TURN_SECONDS:
            with (folder / f"{name}.turns").open("a") as turns:
                print(json.dumps({"seconds": round(spent), **tally}), file=turns)
            scratch.cleanup()
            os._exit(0)

    def mutate(data, longest, seed):
        rng = random.Random(seed)
        return atheris.Mutate(data, longest) if seed % 2 else damaged(data, rng)[:longest]

    options = [
        f"-max_len={_LONGEST_INPUT}",
        "-timeout=86400",
        "-report_slow_units=9999",
        f"-artifact_prefix={folder}/faults/",
    ]
    atheris.Setup([sys.argv[0], str(folder / name), *options], one_input, custom_mutator=mutate)
    atheris.Fuzz()


def totals(name, folder):
    turns = folder / f"{name}.turns"
    lines = turns.read_text().splitlines() if turns.exists() else []
    return sum((Counter(json.loads(line)) for line in lines), Counter())


def run_all(folder, seconds, jobs, pause):
    from tests.robustness.parsers import PARSERS

    running, broken = {}, set()
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "ROUTEGEN_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    while running or any(totals(name, folder)["seconds"] < seconds for name in PARSERS.keys() - broken):
        spent = {name: totals(name, folder)["seconds"] for name in PARSERS if name not in {*running, *broken}}
        if len(running) < jobs and min(spent.values(), default=seconds) < seconds:
            name = min(spent, key=spent.get)
            with (folder / f"{name}.log").open("w") as log:
                command = [sys.executable, "-m", __spec__.name, folder, "--turn", name]
                running[name] = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        for child in running.values():
            child.send_signal(signal.SIGSTOP if pause and pause.exists() else signal.SIGCONT)
        time.sleep(0.5)
        broken |= {name for name, child in running.items() if child.poll()}
        running = {name: child for name, child in running.items() if child.returncode is None}
    for name in PARSERS:
        print(name, dict(totals(name, folder)), f"crashed: see {name}.log" * (name in broken))
    return bool(broken) or any((folder / "faults").iterdir())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the corpus, the logs and the inputs that show faults")
    parser.add_argument("--minutes", type=float, default=10, help="of CPU time for each parser")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--pause-file", type=Path, help="the fuzzers stand still while this exists")
    parser.add_argument("--turn", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    asked.folder.mkdir(parents=True, exist_ok=True)
    if asked.turn:
        take_a_turn(asked.turn, asked.folder)
    sys.exit(run_all(asked.folder, 60 * asked.minutes, asked.jobs, asked.pause_file))
