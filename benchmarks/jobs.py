"""Routing for jobs: the share of line rate beside OpenSM's best engine, its cost, and how soon the service follows.

python -m benchmarks.jobs rates [--seed N] [--no-opensm] [--quick]
python -m benchmarks.jobs cost [--quick]
python -m benchmarks.jobs service
"""

import argparse
import heapq
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import numpy as np

import routegen
from benchmarks import rivals
from routegen.formats import hostlist
from routegen.routing.jobs import Job
from tests.support.jobs import node_names
from tests.support.service import ServedSubnet

CLUSTERS = {  # shape, its options, and the share of cables that have failed
    "Two levels": ("fattree2:32x16", {}, 0),
    "Two levels, tapered 2:1": ("fattree2:30x10", {"hosts": 20}, 0.01),
    "Three levels": ("fattree3:14", {}, 0),
    "Three levels, damaged": ("fattree3:14", {}, 0.01),
    "Eight rails": ("rails:8x16x8x16", {}, 0),
    "Directors, damaged": ("directors:24x2x9x36", {}, 0.01),
    "Dragonfly": ("dragonfly:8x4", {}, 0),
}
RIVALS = ("minhop", "updn", "ftree", "dfsssp", "nue")
KINDS = ("ring", "halving-doubling", "all-to-all")


def cluster(name, seed):
    shape, options, failed = CLUSTERS[name]
    fabric = routegen.generate(shape, **options)
    return routegen.fail(fabric, cables=failed, seed=seed) if failed else fabric


def busy_day(names, seed):
    """The jobs that run after 400 have been started in turn, each on the lowest free nodes and for a random time."""
    rng, free, running, now = np.random.default_rng(seed), list(range(len(names))), [], 0.0
    sizes = [size for size in (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256, 512) if 4 * size <= len(names)]
    for number, size in enumerate([*rng.choice(sizes, 400), *sorted(sizes * 2, reverse=True)]):
        while len(free) < size and number < 400:  # the rest only fill the gaps
            now, _, nodes = heapq.heappop(running)
            free = sorted(free + nodes)
        if len(free) >= size:
            heapq.heappush(running, (now + rng.exponential(), number, free[:size]))
            del free[:size]
    return [Job(str(number), tuple(names[node] for node in nodes)) for _, number, nodes in running]


def strided(jobs):
    """Each job is a pipeline of eight stages, or of fewer if it is small, and declares the ring of each stage."""
    return [job._replace(patterns=(f"ring:{min(8, len(job.nodes) // 4 + 1)}",)) for job in jobs]


def figures(for_lists, for_declared, jobs):
    found = routegen.measure_jobs(for_lists, jobs).mean
    return [*(found[kind] for kind in KINDS), routegen.measure_jobs(for_declared, strided(jobs)).mean["ring"]]


def best_of_opensm(fabric, jobs):
    """Figure by figure, whether or not the tables have a credit loop."""
    rows = []
    for routing, *_ in filter(None, (rivals.tables(fabric, name, 60) for name in RIVALS)):
        with suppress(routegen.InputError):  # some host is not reached
            rows.append(figures(routing, routing, jobs))
    return np.max(rows, axis=0)


def rates(options):
    print("| Cluster | Ports | OpenSM's best | Without the jobs | With the jobs | Highest load |\n" + "|---" * 6 + "|")
    ratios = []
    for name in list(CLUSTERS)[: 2 if options.quick else None]:
        plain = routegen.route(fabric := cluster(name, options.seed))
        jobs = busy_day(node_names(fabric), options.seed)
        fitted = routegen.route_jobs(plain, jobs), routegen.route_jobs(plain, strided(jobs))
        assert all(routegen.verify(each).safe for each in fitted)
        rows = [figures(plain, plain, jobs), figures(*fitted, jobs)]
        rows.insert(0, rows[0] if options.no_opensm else best_of_opensm(fabric, jobs))
        load = max(routegen.channel_loads(each).max() for each in fitted) / routegen.channel_loads(plain).max()
        cells = ["{:.2f} / {:.2f} / {:.2f}; {:.2f}".format(*row) for row in rows]
        cells[0] = "-" if options.no_opensm else cells[0]
        print(f"| {name} | {len(fabric.hosts):,} | {' | '.join(cells)} | {load:.2f} |", flush=True)
        ratios.append(np.divide(rows[2], rows[0]))
    for kind, column in zip((*KINDS, "strided ring"), np.transpose(ratios), strict=True):
        print(
            f"{kind}: {geometric_mean(column):.2f} times the first column (geometric mean), {min(column):.2f} at worst"
        )


def as_squeue(jobs):
    return "".join(f"{job.id} {hostlist.fold(job.nodes)} {' '.join(job.patterns)}\n" for job in jobs)


def compute(*arguments):
    """The processor time and the peak memory in MiB of the whole command."""
    process = subprocess.Popen([sys.executable, "-m", "routegen", "compute", *arguments], stdout=subprocess.DEVNULL)
    _, process.returncode, used = os.wait4(process.pid, 0)
    assert not process.returncode
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def cost(options):
    print("| Fabric | Jobs | Without the jobs | With the jobs | Share of line rate |\n" + "|---" * 5 + "|")
    cases = [("fattree2:32x16", 0, None), ("fattree3:14", 0.01, None), ("rails:8x32x8x32", 0, None)]
    cases += [("fattree3:36", 0, None), ("fattree3:36", 0, 10_000)] * (not options.quick)
    with TemporaryDirectory() as folder:
        dump, queue, bundle = (Path(folder, name) for name in ("fabric", "jobs", "bundle"))
        for number, (shape, failed, size) in enumerate(cases):
            routegen.write_fabric(fabric := routegen.fail(routegen.generate(shape), cables=failed), dump)
            names, rng = node_names(fabric), np.random.default_rng(options.seed)
            jobs = [Job("1", tuple(sorted(rng.choice(names, size, False))))] if size else busy_day(names, options.seed)
            queue.write_text(as_squeue(jobs))
            commands = [dump, "-o", bundle], [dump, "-o", bundle, "--jobs", queue]
            runs = [min(compute(*each) for _ in range(2 if number < 3 else 1)) for each in commands]
            found = json.loads((bundle / "report.json").read_text())
            shares = (f"{found['job_rates_before'][kind]:.2f} → {found['job_rates'][kind]:.2f}" for kind in KINDS)
            cells = ["{:.1f} s, {:.0f} MiB".format(*each) for each in runs]
            print(
                f"| `{shape}`, {len(fabric.hosts):,} ports | {len(jobs)} |",
                " | ".join([*cells, " / ".join(shares)]),
                "|",
                flush=True,
            )


def service(options):
    """From the moment that the scheduler lists a job until OpenSM has loaded its routes, with no prolog."""
    fabric, seconds = routegen.generate("rails:8x32x8x32", rate="4xQDR"), []
    jobs = busy_day(node_names(fabric), options.seed)
    with TemporaryDirectory() as folder, ServedSubnet(fabric, folder) as subnet:
        (queue := Path(folder, "queue")).touch()
        manager = subnet.add_manager(sanitized=False).start("--jobs-command", f"cat {queue}", "--audit-interval", 0)
        for count, job in enumerate(jobs, 1):
            time.sleep(np.random.default_rng(count).random())
            Path(folder, "next").write_text(as_squeue(jobs[:count]))
            Path(folder, "next").replace(queue)
            began, news = time.time(), f"Routed job {job.id} "
            status = manager.at_rest(lambda status, news=news: any(news in each["reason"] for each in status["events"]))
            seconds.append(status["events"][-1]["time"] - began)
        rings = routegen.measure_jobs(manager.held(), jobs).mean["ring"]
    print(
        f"{len(jobs)} jobs on {len(fabric.hosts):,} ports: median {median(seconds):.2f} s, worst {max(seconds):.2f} s"
    )
    print(f"Their rings, on the tables that the switches hold: {rings:.2f} of line rate")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["rates", "cost", "service"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-opensm", action="store_true")
    parser.add_argument("--quick", action="store_true")
    chosen = parser.parse_args()
    {"rates": rates, "cost": cost, "service": service}[chosen.what](chosen)
