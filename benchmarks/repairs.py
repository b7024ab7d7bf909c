"""`repair` beside a fresh `compute` and OpenSM's own rerouting, its drift, and `verify` beside ibdmchk.

python -m benchmarks.repairs cable|running|many|growth|whatif|opensm|drift|verify [FABRIC or SHAPE ...]
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import numpy as np

import routegen
from benchmarks import fabrics
from benchmarks.rivals import ENGINES
from routegen.fabric.failures import trunks_of, without
from routegen.formats import lfts
from routegen.workflows.rerouting import IncrementalRepair
from routegen.workflows.whatif import highest_load
from tests.support.fabrics import failures_and_returns
from tests.support.opensm import Subnet, has_credit_loop, ibdmchk, wait_for

DAMAGED = (
    "fattree2-1152-faulty",
    "fattree3-4394-faulty",
    "dragonfly-2100-faulty",
    "torus-9x8x7-faulty",
    "torus-16x16-faulty",
)


def build(name):
    return routegen.generate(name) if ":" in name else fabrics.build(name)


def timed(job, *arguments, **options):
    began = time.perf_counter()
    return job(*arguments, **options), time.perf_counter() - began


def as_read(fabric):
    """With the arrays that reading a dump builds, which neither job's routing time includes."""
    fabric.require_routable()
    assert not fabric.lid_clash and fabric.channels
    return fabric


def ways(safe_steps):
    events = Counter(min(count or 0, 3) for count in safe_steps)
    return " / ".join(str(events[count]) for count in (1, 2, 3, 0))


def opensm_changes(fabric, cable, name):
    """The share of entries that a running OpenSM changes when the cable is pulled."""
    engine, options = ENGINES[name]
    with tempfile.TemporaryDirectory() as scratch, Subnet(fabric, folder := Path(scratch)) as subnet:
        assert subnet.route_with(engine, options)
        before = lfts.read(folder / "opensm-lfts.dump", fabric)
        subnet.console("Unlink", cable.a)
        wait_for(lambda: subnet.log.read_text(errors="replace").count("SUBNET UP") > 1, "the new tables")
        subnet.manager.send_signal(signal.SIGSTOP)
        after = lfts.read(folder / "opensm-lfts.dump", fabric)
    assert not (after[:, fabric.switch_index[cable.a.node]] == cable.a.number).any()
    return np.count_nonzero(before != after) / np.count_nonzero(before != 255)


def cable(name, arguments):
    """Fabric | ms | times as fast | entries, % | load over fresh | events on target | safe in 1, 2, more, no"""
    old, rows, repairs = routegen.route(build(name)), [], []
    cables = random.Random(arguments.seed).sample(trunks_of(old.fabric), arguments.events)
    for lost in cables:
        routegen.repair(old, without(old.fabric, [lost]))  # loads every kernel that is needed
    for lost in cables:
        fresh, seconds = timed(routegen.route, as_read(without(old.fabric, [lost])))
        repairs.append(done := routegen.repair(old, as_read(without(old.fabric, [lost]))))
        load = highest_load(done.routing) / highest_load(fresh)
        rows.append((seconds / done.seconds["route"], 100 * done.changed_entries / done.entries, load))
    speed, share, load = np.array(rows).T
    return [
        f"{1e3 * median(each.seconds['route'] for each in repairs):.0f}",
        f"{median(speed):.1f} ({speed.min():.1f})",
        f"{median(share):.2f} ({share.max():.2f})",
        f"{median(load):.2f} ({load.max():.2f})",
        f"{(speed >= 10).sum()} / {(share <= 1).sum()} / {(load <= 1.25).sum()}",
        ways(each.safe_steps for each in repairs),
    ]


def running(name, arguments):
    """Fabric | hosts | ms for each of some cables that are lost in a row, with loads and turns carried along"""
    old = routegen.route(build(name), effort=arguments.effort)
    for _ in range(2):  # the first round loads the kernels
        incremental, fabric, seconds = IncrementalRepair(old), old.fabric, []
        for lost in random.Random(arguments.seed).sample(trunks_of(fabric), arguments.events):
            fabric = as_read(fabric.with_trunks([lost]))
            seconds.append(timed(incremental.without, fabric)[1])
    return [f"{len(fabric.hosts):,}", f"{1e3 * median(seconds):.0f} ({1e3 * max(seconds):.0f})"]


def many(name, arguments):
    """Fabric | 5% of the cables lost: repair, s | fresh, s | entries, % | load over fresh | safe steps"""
    old = routegen.route(build(name))
    for _ in range(2):
        fabric = as_read(routegen.fail(old.fabric, cables=0.05, seed=arguments.seed))
        done, (fresh, seconds) = routegen.repair(old, fabric), timed(routegen.route, fabric)
    share, load = 100 * done.changed_entries / done.entries, highest_load(done.routing) / highest_load(fresh)
    return [f"{done.seconds['route']:.2f}", f"{seconds:.2f}", f"{share:.1f}", f"{load:.2f}", str(done.safe_steps)]


def growth(name, arguments):
    """Fabric | load over fresh (safe steps) on adding 1/8 of switches | 10% of cables | half the hosts | 2 hosts"""
    whole, rng = build(name), random.Random(arguments.seed)
    fresh, ends = highest_load(routegen.route(whole)), sorted(set(whole.cables) - set(trunks_of(whole)))
    smaller = [
        routegen.fail(whole, switches=1 / 8, seed=arguments.seed),
        routegen.fail(whole, cables=0.1, seed=arguments.seed),
        *(without(whole, rng.sample(ends, count)) for count in (len(ends) // 2, 2)),
    ]
    repairs = [routegen.repair(routegen.route(each), whole) for each in smaller]
    return [f"{highest_load(done.routing) / fresh:.2f} ({done.safe_steps})" for done in repairs]


def whatif(name, arguments):
    """Fabric | failures | ms for a cable | ms for a switch | s for all, reckoned from a sample of each kind"""
    routing, rng, counts, seconds = routegen.route(build(name)), random.Random(arguments.seed), [], []
    for kind in ({"switches": False}, {"cables": False}):
        counts.append(len(failures := routegen.single_failures(routing.fabric, **kind)))
        routegen.whatif(routing, sample := rng.sample(failures, min(arguments.events, len(failures))))
        seconds.append(timed(routegen.whatif, routing, sample)[1] / len(sample))
    return [f"{sum(counts):,}", *(f"{1e3 * each:.1f}" for each in seconds), f"{np.dot(counts, seconds):.0f}"]


def opensm(name, arguments):
    """Fabric | entries changed for one cable, %: routegen | minhop | nue"""
    old = routegen.route(build(name))
    (lost,) = random.Random(1).sample(trunks_of(old.fabric), 1)
    done = routegen.repair(old, without(old.fabric, [lost]))
    theirs = [opensm_changes(old.fabric, lost, engine) for engine in arguments.engines]
    return [f"{100 * share:.2f}" for share in (done.changed_entries / done.entries, *theirs)]


def drift(name, arguments):
    """Fabric | safe bundles | load over fresh: median (worst), and at the end | entries, % | safe in 1, 2, more, no"""
    routing, steps, loads, shares, safe = routegen.route(build(name)), [], [], [], 0
    for event, fabric in enumerate(failures_and_returns(routing.fabric, seed=arguments.seed), 1):
        done = routegen.repair(routing, fabric, rebalance=arguments.rebalance)
        routing, safe = done.routing, safe + routegen.verify(done.routing).safe
        steps.append(done.safe_steps)
        shares.append(100 * done.changed_entries / done.entries)
        if event % arguments.every == 0:
            loads.append(highest_load(routing) / highest_load(routegen.route(routing.fabric)))
    load = f"{median(loads):.2f} ({max(loads):.2f})"
    return [f"{safe} of 200", load, f"{loads[-1]:.2f}", f"{median(shares):.2f} ({max(shares):.2f})", ways(steps)]


def verify(name, _):
    """Fabric | ibdmchk, s | the command, s | times as fast | in Python, s"""
    fabric, cells = build(name), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Subnet(fabric, folder) as subnet:
            assert subnet.route_with("minhop")
        files = folder / "opensm-subnet.lst", folder / "opensm.fdbs"
        routegen.audit(*files)  # loads the kernels
        report, theirs = timed(ibdmchk, folder)
        done, ours = timed(subprocess.run, [sys.executable, "cli.py", "verify", *files], capture_output=True)
        assert has_credit_loop(report) == (b"Credit loop" in done.stdout)
        cells += [f"{theirs:.1f}", f"{ours:.2f}", f"{theirs / ours:.1f}", f"{timed(routegen.audit, *files)[1]:.2f}"]
    return cells


def main():
    jobs = {job.__name__: job for job in (cable, running, many, growth, whatif, opensm, drift, verify)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("fabrics", nargs="*")
    parser.add_argument("--events", type=int, default=20, help="cables to lose, each on its own")
    parser.add_argument("--seed", type=int, default=3, help="of those events, and of the ones in a row")
    parser.add_argument("--every", type=int, default=10, help="events between comparisons with fresh tables")
    parser.add_argument("--engines", nargs="+", default=["minhop", "nue"], help="of OpenSM")
    parser.add_argument("--effort", default="normal", help="of the first tables of `running`")
    parser.add_argument("--rebalance", action=argparse.BooleanOptionalAction)
    parser.add_argument("--cpu", action="store_true", help="count processor time, as on a busy machine")
    arguments = parser.parse_intermixed_args()
    if arguments.cpu:
        time.perf_counter = time.process_time
    print(jobs[arguments.job].__doc__)
    for name in arguments.fabrics or (["selene-compute"] if arguments.job == "verify" else DAMAGED):
        print("|", " | ".join([f"`{name}`", *jobs[arguments.job](name, arguments)]), "|", flush=True)


if __name__ == "__main__":
    main()
