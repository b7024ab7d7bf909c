"""`study`: every engine on several fabrics, at several failure rates and seeds, under several kinds of traffic."""

import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from routegen.cdg.graph import hops_from
from routegen.fabric import Fabric
from routegen.fabric.failures import fail
from routegen.fabric.lids import assign_lids
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source
from routegen.formats.squeue import jobs_from
from routegen.progress import listening, steps
from routegen.routing.jobs import Job
from routegen.routing.model import graph_of
from routegen.runtime.arrays import ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LANES
from routegen.runtime.mpi import spread_over_ranks, team
from routegen.runtime.text import printable
from routegen.runtime.threads import stop_if_abandoned
from routegen.sim.traffic import traffic_for
from routegen.workflows import checkpoints, scoring
from routegen.workflows.comparison import UNIFORM, Entry, Row
from routegen.workflows.contenders import DEFAULT_ENGINE, Conditions, Contender, contenders, routed
from routegen.workflows.scoring import SomeTables

MOST_ROWS = 100_000

Fabrics = Fabric | Source | Sequence[Fabric | Source] | Mapping[str, Fabric | Source]


@dataclass(frozen=True)
class Study:
    """What `study` found.

    Attributes
    ----------
    rows : tuple of Row
        A named tuple for each fabric, failure rate, seed, traffic and engine. A ``pandas.DataFrame`` takes them.
    conditions : Conditions
        The `lanes`, `effort`, `simulate`, `cycles` and `jobs` that all engines had.
    inputs : tuple of Path
        The files that it was made from, which `write_report` will not replace.
    saved : tuple of Path
        Its files in the checkpoint folder, one for each routing.
    resumed : int
        How many of those an earlier run had left.

    Examples
    --------
    >>> found = routegen.study("mesh:3x3", engines=["updown"], seeds=2, simulate=False)
    >>> [(row["seed"], row["status"]) for row in found.as_json()["rows"]]
    [(1, 'safe'), (2, 'safe')]
    """

    rows: tuple[Row, ...]
    conditions: Conditions
    inputs: tuple[Path, ...] = ()
    saved: tuple[Path, ...] = ()
    resumed: int = 0

    def as_json(self) -> dict[str, Any]:
        settings = {name: getattr(self.conditions, name) for name in ("lanes", "effort", "simulate", "cycles")}
        return {"settings": settings, "resumed": self.resumed, "rows": [row._asdict() for row in self.rows]}


class _Case(NamedTuple):
    """One routing, which is judged under each of its patterns."""

    name: str
    fabric: Fabric  # intact
    rate: float
    contender: Contender | Entry
    patterns: tuple[str, ...]
    conditions: Conditions


def study(
    fabrics: Fabrics,
    tables: SomeTables = (),
    *,
    engines: Sequence[str] | None = None,
    traffic: Source | Sequence[Source] = UNIFORM,
    jobs: Source | Iterable[Job] | None = None,
    failure_rates: float | Iterable[float] = 0,
    seeds: int | Sequence[int] = 1,
    opensm: bool = False,
    lanes: int = MAX_LANES,
    effort: str = "normal",
    simulate: bool = True,
    cycles: int | None = None,
    checkpoint: Source | None = None,
) -> Study:
    """Compare engines over fabrics, failure rates, seeds and traffic patterns, on all cores.

    Inside `on_all_ranks`, it uses all MPI ranks too. The figures do not depend on the number of either.

    Parameters
    ----------
    fabrics : Fabric, path or shape, or a sequence or mapping of them
        A mapping gives each a name.
    tables : path, sequence of paths, or mapping, optional
        Tables to compare too, as for `benchmark`. They need one fabric and no failures.
    engines : sequence of str, optional
        The engines to run. By default, all.
    traffic : str or path, or a sequence of them, default "uniform"
        Patterns of `simulate`, or CSV files of flows.
    jobs : path or iterable of Job, optional
        Jobs whose collectives' rates are added. Every fabric must have their nodes.
    failure_rates : float or iterable of float, default 0
        Shares of the cables between switches to remove, as `fail` does.
    seeds : int or sequence of int, default 1
        The seeds, or how many to take from 1 on. A seed draws the failed cables, and seeds engines and traffic.
    opensm, lanes, effort, simulate, cycles : optional
        As for `benchmark`.
    checkpoint : path, optional
        A folder in which each routing's rows are saved as it ends. A later call skips the routings that it finds there
        with the same inputs and settings.

    Returns
    -------
    Study

    Raises
    ------
    InputError
        Before any routing, if an input is unusable, the table would have over 100,000 rows, or the free memory is too
        little for one routing.

    Examples
    --------
    >>> found = routegen.study("torus:4x4", engines=["updown"], failure_rates=[0, 0.1], seeds=2, simulate=False)
    >>> [(row.failed_cables, row.seed) for row in found.rows]
    [(0, 1), (0, 2), (3, 1), (3, 2)]
    """
    rates = _rates(failure_rates)
    seeds = range(1, seeds + 1) if isinstance(seeds, int) else seeds
    listed = [traffic] if isinstance(traffic, str | os.PathLike) else traffic
    patterns, sources = tuple(dict.fromkeys(map(scoring.traffic_name, listed))), _named(fabrics)
    _require_size(len(sources) * len(rates) * len(seeds[: MOST_ROWS + 1]) * len(patterns))
    seeded = [Conditions(lanes, effort, seed, simulate, cycles) for seed in dict.fromkeys(seeds)]
    if tables and (len(sources) > 1 or any(rates)):
        raise InputError("given tables fit one fabric as it is, so they go with no other fabric and no failures")

    cases: list[_Case] = []
    inputs: list[object] = [*patterns, jobs]
    for name, source in sources.items():
        fabric = source if isinstance(source, Fabric) else read_fabric(source)
        fabric.require_routable()
        jobs = running = tuple(jobs_from(jobs, fabric) if jobs else ())  # so a pipe is read only once
        uneven = [each for each in patterns if traffic_for(fabric, each)]
        field = list(_with_default(contenders(engines, lanes, opensm, uneven, bool(running))))
        named = scoring.named_tables(tables, (each.name for each in field))
        given = [scoring.given(label, each, fabric, running) for label, each in named.items()]
        inputs += [fabric.source, *named.values()]
        _require_size(len(sources) * len(rates) * len(seeded) * len(patterns) * (len(field) + len(given)))
        fail(fabric, cables=max(rates))  # whether so many can fail does not depend on the seed
        fabric = assign_lids(fabric) if field else fabric
        for rate, conditions in product(rates, seeded):
            conditions = replace(conditions, jobs=running)
            cases += [_Case(name, fabric, rate, each, patterns, conditions) for each in given]
            for each in field:
                cases.append(_Case(name, fabric, rate, each, (each.traffic,) if each.traffic else patterns, conditions))

    folder = checkpoints.Folder(checkpoint) if checkpoint else None
    files = [folder.file_for(*case) if folder else None for case in cases]
    rows, resumed = _run_all(cases, files)
    saved = tuple(filter(None, files))
    return Study(_in_order(rows, patterns), cases[0].conditions, scoring.input_files(inputs), saved, resumed)


def _rates(rates: float | Iterable[float]) -> list[float]:
    listed = sorted({float(each) for each in (rates if isinstance(rates, Iterable) else [rates])})
    for rate in listed:
        if not 0 <= rate < 1:
            raise InputError(f"a failure rate is a share of the cables from 0 to below 1, such as 0.02, not {rate:g}")
    return listed


def _named(fabrics: Fabrics) -> dict[str, Fabric | Source]:
    if isinstance(fabrics, Mapping):
        return {printable(name): each for name, each in fabrics.items()}
    listed = list(dict.fromkeys([fabrics] if isinstance(fabrics, Fabric | str | os.PathLike) else fabrics))
    labels = [
        (each.source or f"fabric {at}") if isinstance(each, Fabric) else each for at, each in enumerate(listed, 1)
    ]
    names = list(scoring.named(labels))
    if len(names) < len(listed):
        names = [f"{label} ({at})" for at, label in enumerate(labels, 1)]
    return dict(zip(map(printable, names), listed, strict=True))


def _with_default(field: Iterable[Contender]) -> Iterable[Contender]:
    """Beside the default engine on all lanes, what `compute` gives unasked."""
    for each in field:
        yield each
        if each.name == DEFAULT_ENGINE and each.lanes > 1:
            yield each._replace(name=f"{each.name} on 1 lane", lanes=1)


def _require_size(rows: int) -> None:
    if not rows:
        raise InputError("a study needs at least one fabric, engine, traffic pattern, failure rate and seed")
    if rows > MOST_ROWS:
        raise InputError(f"this study has {rows:,} rows or more, and the limit is {MOST_ROWS:,}. Split it up")


def _bytes_needed(fabric: Fabric, engines: set[str], simulate: bool) -> int:
    """Roughly the peak of one routing: copies of its tables, weights by turn, and the simulator's queues."""
    graph, entries = graph_of(fabric), len(fabric.lid_owner) * len(fabric.switches)
    hops = float(hops_from(graph, ints([0])).mean())
    by_entry = 16 + 16 * hops * ("dfsssp" in engines)  # it lists the turns of every path
    return int(by_entry * entries + 64 * graph.turns + (4 << 10) * len(fabric.cables) * simulate)


def _room_for(cases: Sequence[_Case]) -> int:
    """How many of these routings fit into this rank's share of the free memory at once."""
    machines = team().gather(os.uname().nodename)
    free = psutil.virtual_memory().available // machines.count(os.uname().nodename)
    engines = {case.contender.engine for case in cases if isinstance(case.contender, Contender)}
    fabrics = {case.name: case.fabric for case in cases}
    needed, name = max((_bytes_needed(each, engines, cases[0].conditions.simulate), at) for at, each in fabrics.items())
    if needed > free:
        raise InputError(
            f"one routing needs about {needed / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB are free. "
            "Leave out dfsssp or the simulation, or use a smaller fabric",
            name,
        )
    return int(free // max(needed, 1))


def _run_all(cases: Sequence[_Case], files: Sequence[Path | None]) -> tuple[list[Row], int]:
    """The rows, and how many cases were found done."""
    # Every rank must share out the same list, so they all take the first one's view of the folder.
    done = team().gather([None if team().rank or not file else checkpoints.load(file) for file in files])[0]
    pending = [at for at, rows in enumerate(done) if rows is None]
    # Engines come in a new order each time, or one rank might always get the slowest. One fabric's cases stay
    # together, as they share its lower bound.
    random.Random(0).shuffle(pending)
    pending.sort(key=lambda at: (cases[at].name, cases[at].rate, cases[at].conditions.seed))
    room, counting = threading.Semaphore(_room_for(cases)), threading.Lock()
    mine = pending[team().rank :: team().size]
    ticks = steps(f"Judging {len(pending):,} routings", mine)
    next(ticks, None)
    # Side by side, each case has one thread. A case on its own has them all.
    clock = time.thread_time if len(mine) > 1 else time.perf_counter

    def run(at: int) -> list[Row]:
        with room, listening(lambda *_: None):
            stop_if_abandoned()
            rows = _rows_of(cases[at], clock)
        if file := files[at]:
            checkpoints.save(file, rows)
        with counting:
            next(ticks, None)
        return rows

    for at, rows in zip(pending, spread_over_ranks(run, pending), strict=True):
        done[at] = rows
    return [row for rows in done for row in rows or ()], len(cases) - len(pending)


def _rows_of(case: _Case, clock: Callable[[], float]) -> list[Row]:
    conditions, entry = case.conditions, case.contender
    fabric = fail(case.fabric, cables=case.rate, seed=conditions.seed) if case.rate else case.fabric
    if isinstance(entry, Contender):
        entry = scoring.verified(routed(fabric, entry, conditions, clock), conditions.jobs)
    rows, failed = [], len(case.fabric.cables) - len(fabric.cables)
    for pattern in case.patterns:
        judged = scoring.measured(entry, traffic_for(fabric, pattern, conditions.seed))
        judged = scoring.simulated(judged, pattern, conditions, curve=False)
        rows.append(judged.row(case.name, len(fabric.hosts), conditions.seed, printable(pattern), case.rate, failed))
    return rows


def _in_order(rows: Iterable[Row], patterns: Sequence[str]) -> tuple[Row, ...]:
    """By fabric, rate, seed and traffic, and then in the order of the engines."""
    groups: dict[tuple[str, float, int], list[Row]] = {}
    for row in rows:
        groups.setdefault((row.fabric, row.failure_rate, row.seed), []).append(row)
    place = {printable(pattern): at for at, pattern in enumerate(patterns)}
    return tuple(row for group in groups.values() for row in sorted(group, key=lambda row: place[row.traffic]))
