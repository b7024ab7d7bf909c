"""`benchmark` and `assess`: from a fabric and tables to a `Comparison`."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from routegen.bundle.jobs import bundle_jobs
from routegen.bundle.sources import read_routing
from routegen.fabric import Fabric
from routegen.fabric.lids import assign_lids
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source
from routegen.formats.squeue import jobs_from
from routegen.progress import steps
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LANES
from routegen.sim.traffic import traffic_for
from routegen.workflows import scoring
from routegen.workflows.comparison import UNIFORM, Comparison, Entry
from routegen.workflows.contenders import Conditions, contenders, on_fewest_lanes
from routegen.workflows.scoring import SomeTables, Tables


def benchmark(
    fabric: Fabric | Source,
    tables: SomeTables = (),
    *,
    engines: Sequence[str] | None = None,
    lanes: int = MAX_LANES,
    effort: str = "normal",
    seed: int = 1,
    simulate: bool = True,
    cycles: int | None = None,
    traffic: Source = UNIFORM,
    jobs: Source | Iterable[Job] | None = None,
    opensm: bool = False,
) -> Comparison:
    """Route a fabric with each engine, and compare the results with each other and with given tables.

    Each routing is verified, measured and simulated. An engine that refuses the fabric gets an entry with its reason.
    For several fabrics, patterns, failure rates or seeds, use `study`.

    Parameters
    ----------
    fabric : Fabric, path or str
        The fabric, its dump, or a shape such as ``"torus:8x8"``.
    tables : path, sequence of paths, or mapping, optional
        Bundles or dumps of tables to compare too. A mapping gives each a name, and may also hold `Routing` objects.
    engines : sequence of str, optional
        The engines to run. By default, all.
    lanes : int, default 8
        The most VLs that an engine may use. One that uses several is also run on one.
    effort : {"fast", "normal", "best"}, default "normal"
        How long the engine ``ranked`` searches.
    seed : int, default 1
        The same seed gives the same figures.
    simulate : bool, default True
        Simulate for latency and saturation, which takes most of the time.
    cycles : int, optional
        The length of each simulated run.
    traffic : str or path, default "uniform"
        A pattern of `simulate`, or a CSV file of flows, for the loads and the simulation.
    jobs : path or iterable of Job, optional
        Jobs whose collectives' rates are added.
    opensm : bool, default False
        Add the installed OpenSM's own engines, run on ibsim.

    Returns
    -------
    Comparison
        With the best entry first.

    Raises
    ------
    InputError
        If a file cannot be read, an engine is unknown, or a routing is for another fabric.

    Examples
    --------
    >>> found = routegen.benchmark(routegen.generate("mesh:3x3"), engines=["updown"], simulate=False)
    >>> [(entry.name, entry.safe) for entry in found.entries]
    [('updown', True)]
    """
    fabric = fabric if isinstance(fabric, Fabric) else read_fabric(fabric)
    fabric.require_routable()
    conditions = Conditions(lanes, effort, seed, simulate, cycles, tuple(jobs_from(jobs, fabric) if jobs else ()))
    blank = _blank(fabric, traffic, jobs, conditions)
    field = list(contenders(engines, lanes, opensm, [blank.traffic] * bool(blank.demand), bool(conditions.jobs)))
    if not field and not tables:
        raise InputError("there is nothing to compare; name an engine or give tables")
    tables = scoring.named_tables(tables, (each.name for each in field))
    entries = [scoring.given(name, each, fabric, conditions.jobs) for name, each in tables.items()]
    numbered = assign_lids(fabric) if field else fabric
    for contender in steps("Routing", field):
        for entry in on_fewest_lanes(numbered, contender, conditions):
            used = entry.routing.lanes if entry.routing else 1
            name = f"{entry.name} ({used} lanes)" if used > 1 else entry.name
            entries.append(scoring.verified(replace(entry, name=name), conditions.jobs))
    return _filled(blank, entries, [*tables.values(), jobs], conditions)


def assess(
    tables: Tables,
    fabric: Fabric | Source | None = None,
    *,
    seed: int = 1,
    simulate: bool = True,
    cycles: int | None = None,
    traffic: Source = UNIFORM,
    jobs: Source | Iterable[Job] | None = None,
    **more_dumps: Source | None,
) -> Comparison:
    """Verify, measure and simulate one routing, as the command ``report`` does.

    Parameters
    ----------
    tables : Routing or path
        A routing, a bundle, or a dump of tables.
    fabric : Fabric or path, optional
        The cabling to judge the tables on. A dump of tables needs it.
    seed : int, default 1
        The seed of the simulation.
    simulate : bool, default True
        Simulate for latency and saturation, which takes most of the time.
    cycles : int, optional
        The length of each simulated run.
    traffic : str or path, default "uniform"
        A pattern of `simulate`, or a CSV file of flows, for the loads and the simulation.
    jobs : path or iterable of Job, optional
        Jobs whose collectives' rates are added. By default, those that a bundle was routed for.
    **more_dumps : path
        `multicast`, `path_sl` and `sl2vl`, as for `read_tables`.

    Returns
    -------
    Comparison
        With one entry.

    Raises
    ------
    InputError
        If a file cannot be read, or the routing is for another fabric.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("mesh:3x3"), "updown")
    >>> routegen.assess(routing, simulate=False).entries[0].safe
    True
    """
    if isinstance(tables, Routing):
        name, kept = str(tables.settings.get("engine", "routing")), []
    else:
        (name,), kept = scoring.named([tables]), bundle_jobs(tables)
    inputs = [tables, jobs, *more_dumps.values()]
    if fabric is None:
        tables = tables if isinstance(tables, Routing) else read_routing(tables)
        fabric = tables.fabric
    fabric = fabric if isinstance(fabric, Fabric) else read_fabric(fabric)
    running = tuple(jobs_from(jobs, fabric) if jobs else kept)
    conditions = Conditions(seed=seed, simulate=simulate, cycles=cycles, jobs=running)
    blank = _blank(fabric, traffic, jobs, conditions)
    return _filled(blank, [scoring.given(name, tables, fabric, running, **more_dumps)], inputs, conditions, False)


def _blank(fabric: Fabric, traffic: Source, jobs: object, conditions: Conditions) -> Comparison:
    name, seed = scoring.traffic_name(traffic), conditions.seed
    jobs_file = str(jobs) if isinstance(jobs, str | os.PathLike) else ""
    return Comparison(fabric, (), (), name, traffic_for(fabric, name, seed), conditions.jobs, seed, jobs_file)


def _filled(
    blank: Comparison, entries: list[Entry], inputs: Sequence[object], conditions: Conditions, fair_buffers: bool = True
) -> Comparison:
    entries = [scoring.measured(entry, blank.demand) for entry in steps("Measuring", entries)]
    entries = [
        scoring.simulated(entry, blank.traffic, conditions, curve=True, fair_buffers=fair_buffers) for entry in entries
    ]
    files = scoring.input_files([blank.fabric.source, blank.traffic, *inputs])
    return replace(blank, entries=tuple(sorted(entries, key=_merit)), inputs=files)


def _merit(entry: Entry) -> tuple[float, ...]:
    if not entry.routing or not entry.figures:
        return 2, not entry.routing
    # Each job's first pattern is the one that matters most to it.
    firsts = [rate for job in entry.job_rates.by_job for rate in [*job.rates.values()][:1]] if entry.job_rates else []
    figures, for_jobs = entry.figures, round(fmean(firsts or [0]), 3)
    return not entry.safe, -for_jobs, round(figures.max_load, 6), entry.routing.lanes, -figures.ebb
