"""Kill `compute`, `repair` and `watch` as they write, and fill the disk: `python -m tests.robustness.interruptions`.

Each run is a fork of this process, which has the kernels loaded. The small disk is a tmpfs in a mount namespace of its
own, so nothing is left mounted.
"""

import argparse
import hashlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import routegen
from routegen.bundle import layout
from routegen.bundle.folder import CURRENT, locked
from routegen.fabric.failures import trunks_of, without

COMMANDS = ("compute", "repair", "watch")
UNSHARE = ["unshare", "--map-root-user", "--mount"]
_CHANGES = {"os.mkdir", "os.symlink", "os.rename", "os.remove", "os.rmdir", "os.utime"}
_DONE, _REFUSED, _CRASHED, _INTERRUPTED = 0, 2, 3, 130


def content(folder):
    """Every file that is in sight, with the steps of a repair. The report must vouch for the others."""
    files = {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}
    if not files:
        return {}
    report = json.loads(files.pop(layout.REPORT))
    sums = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    assert sums == report["checksums"], "the files are not those of the report"
    assert routegen.verify(routegen.read_bundle(folder)).safe == report["safe"]
    assert report["safe"] or report["in_transition"]
    steps = [content(path)[layout.TABLES] for path in sorted(folder.glob("step-*")) if path.exists()]
    assert steps == report.get("steps", []), "the steps are not those of the report"
    return sums | {"steps": steps}


def forked(job):
    if child := os.fork():
        return child
    code = _CRASHED
    try:
        job()
        code = _DONE
    except routegen.OutputError:
        code = _REFUSED
    except KeyboardInterrupt:
        code = _INTERRUPTED
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def ended(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


class Scene:
    """A bundle, and a command that replaces it. `outcomes` is all that the folder may ever hold, oldest first."""

    def __init__(self, command, inputs, folder):
        self.command, self.inputs, self.folder = command, inputs, folder
        fabric = routegen.route(routegen.generate("fattree2:8x4")).fabric
        dumps = {name: without(fabric, trunks_of(fabric)[at : at + 1]) for name, at in (("cut", 9), ("other cut", 14))}
        for name, each in (dumps | {"whole": fabric, "ring": routegen.generate("torus:6")}).items():
            routegen.write_fabric(each, inputs / name)
        routegen.compute(inputs / "whole", inputs / "in force", install_dir=folder if command == "watch" else None)
        self.before = inputs / ("in force" if command == "watch" else "before")
        if command == "compute":
            routegen.compute(inputs / "ring", self.before, engine="lash", lanes=2)
        elif command == "repair":
            routegen.repair_bundle(inputs / "other cut", inputs / "in force", self.before)
        self.reset()
        self.outcomes = [content(folder)]
        self.run(f"cp -a '{folder}' \"{inputs}/loaded-$(ls '{inputs}' | wc -l | xargs printf %03d)\"")
        self.outcomes += map(content, sorted(inputs.glob("loaded-*")) or [folder])
        assert all(self.outcomes[-1] != each for each in self.outcomes[:-1])

    def reset(self):
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(self.before, self.folder, symlinks=True)

    def run(self, reload="true"):
        dump = self.inputs / "cut"
        if self.command == "compute":
            routegen.compute(dump, self.folder, engine="updown")
        elif self.command == "repair":
            routegen.repair_bundle(dump, self.inputs / "in force", self.folder)
        else:
            for event in list(routegen.watch(self.folder, reload, file=dump, settle=0, once=True)):
                if event.kind == "failed":
                    raise routegen.OutputError(event.reason)

    def state(self):
        at = self.outcomes.index(content(self.folder))
        return "old" if at == 0 else "new" if at == len(self.outcomes) - 1 else "a step"

    def recover(self):
        """The next run needs no help, and clears up."""
        self.run()
        assert self.command == "watch" or self.state() == "new"
        assert content(self.folder)
        assert len(list(self.folder.glob(".bundle-*"))) == 1 or self.command == "watch"
        assert not (self.folder / ".unloaded").exists()

    def start(self, on_change):
        """`on_change` is called in the fork, before each change to the folder."""

        def hook(event, arguments):
            writes = event in _CHANGES or (event == "open" and arguments[2] & os.O_CREAT)
            if writes and any(str(each).startswith(str(self.folder)) for each in arguments[:2]):
                on_change()

        def job():
            sys.addaudithook(hook)
            self.run()

        self.reset()
        return forked(job)

    def changes(self):
        reader, writer = os.pipe()
        assert ended(self.start(lambda: os.write(writer, b"."))) == _DONE
        os.close(writer)
        with os.fdopen(reader, "rb") as marks:
            return len(marks.read())


def kill(scene, count, rng, how=signal.SIGKILL):
    """A timer starts at a random one of the run's changes to the folder. Runs that outlive it do not count."""
    tally, changes = Counter(), scene.changes()
    while tally.total() < count:
        marks, delay = iter(range(rng.randrange(changes), -changes * 9, -1)), rng.choice([0, rng.uniform(0, 0.002)])
        reader, writer = os.pipe()

        def on_change(marks=marks, delay=delay, writer=writer):
            if next(marks) == 0:
                os.write(writer, b".") if delay else os.kill(os.getpid(), how)

        child = scene.start(on_change)
        os.close(writer)
        with os.fdopen(reader, "rb") as mark:
            if mark.read(1):
                time.sleep(delay)
                os.kill(child, how)
        code = ended(child)
        assert code in (_DONE, _INTERRUPTED, -how)
        tally[scene.state()] += code != _DONE
        scene.recover()
    return tally


def fill(scene, count, rng, disk):
    """Leave room for a random part of the run: in blocks, or in files."""
    tally, ballast = Counter(), disk / "ballast"
    for _ in range(count):
        scene.reset()
        ballast.mkdir()
        room = os.statvfs(disk)
        if rng.random() < 0.5:
            spare = rng.randrange(2 * sum(path.stat().st_size for path in (scene.folder / CURRENT).rglob("*")) + 65536)
            (ballast / "bytes").write_bytes(bytes(room.f_bavail * room.f_frsize - spare))
        else:
            for number in range(room.f_favail - rng.randrange(24)):
                (ballast / str(number)).touch()
        code, state = ended(forked(scene.run)), scene.state()
        assert (code, state) in ((_DONE, "new"), (_REFUSED, "old")) or (scene.command, code) == ("watch", _REFUSED)
        assert len(list(scene.folder.glob(".bundle-*"))) == 1, "the failed run has left its draft"
        tally[state] += 1
        shutil.rmtree(ballast)
        scene.recover()
    return tally


def race(scene, count, rng):
    """Two repairs and a compute write at once, while this process reads."""
    jobs = [
        lambda: routegen.repair_bundle(scene.inputs / "cut", scene.inputs / "in force", scene.folder),
        lambda: routegen.repair_bundle(scene.inputs / "other cut", scene.inputs / "in force", scene.folder),
        lambda: routegen.compute(scene.inputs / "ring", scene.folder, engine="lash", lanes=2),
    ]
    seen = Counter()
    for _ in range(count):
        children = [forked(job) for job in rng.sample(jobs, len(jobs))]
        while children:
            assert ended(children.pop()) == _DONE
            with locked(scene.folder, exclusive=False):
                seen[content(scene.folder)[layout.TABLES][:8]] += 1
    return seen


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", nargs="*", default=["kill", "ctrl-c", "fill", "race"])
    parser.add_argument("--count", type=int, default=200, help="of each trial, for each command")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--unshared", action="store_true", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if "fill" in asked.trial and not asked.unshared:
        os.execvp(UNSHARE[0], [*UNSHARE, sys.executable, "-m", __spec__.name, *sys.argv[1:], "--unshared"])
    signal.signal(signal.SIGINT, signal.default_int_handler)  # which a background job starts without
    rng = random.Random(asked.seed)
    for trial in asked.trial:
        for command in ["repair"] if trial == "race" else COMMANDS:
            with tempfile.TemporaryDirectory() as inputs, tempfile.TemporaryDirectory() as disk, ExitStack() as stack:
                if trial == "fill":
                    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m,nr_inodes=128", "none", disk], check=True)
                    stack.callback(subprocess.run, ["umount", disk], check=True)
                    stack.enter_context(patch.object(tempfile, "tempdir", disk))
                trials = {"kill": kill, "ctrl-c": partial(kill, how=signal.SIGINT), "race": race}
                run = (trials | {"fill": partial(fill, disk=Path(disk))})[trial]
                tally = run(Scene(command, Path(inputs), Path(disk) / "routes"), asked.count, rng)
                print(json.dumps({"trial": trial, "command": command, "found": tally}), flush=True)


if __name__ == "__main__":
    main()
