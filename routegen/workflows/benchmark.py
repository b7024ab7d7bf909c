"""`benchmark` and `assess`: from a fabric and tables to a `Comparison`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from routegen.analysis.figures import Figures
from routegen.analysis.verdict import Finding
from routegen.bundle.sources import read_routing
from routegen.engines import ENGINES
from routegen.fabric import Fabric
from routegen.fabric.lids import assign_lids
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source, name_of
from routegen.progress import steps
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LANES
from routegen.runtime.text import printable
from routegen.sim import sweep
from routegen.sim.settings import require_whole
from routegen.workflows.audit import judge, lay_on
from routegen.workflows.comparison import Comparison, Entry
from routegen.workflows.timed_engines import engine_entries

Tables = Routing | Source


def benchmark(
    fabric: Fabric | Source,
    tables: Source | Sequence[Source] | Mapping[str, Tables] = (),
    *,
    engines: Sequence[str] | None = None,
    lanes: int = MAX_LANES,
    effort: str = "normal",
    seed: int = 1,
    simulate: bool = True,
    cycles: int | None = None,
) -> Comparison:
    """Route a fabric with each engine, and compare the results with each other and with given tables.

    Each routing is verified, measured and simulated. An engine that refuses the fabric gets an entry with its reason.

    Parameters
    ----------
    fabric : Fabric or path
        The fabric, or its dump.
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
    _check_cycles(cycles)
    engines = list(ENGINES if engines is None else dict.fromkeys(engines))
    if unknown := [engine for engine in engines if engine not in ENGINES]:
        raise InputError(f"there is no engine {unknown[0]!r}; choose from {', '.join(ENGINES)}")
    if not engines and not tables:
        raise InputError("there is nothing to compare; name an engine or give tables")
    if not isinstance(tables, Mapping):
        tables = _named([tables] if isinstance(tables, str | os.PathLike) else tables)
    # A name stands for one row, and a bundle is easily named after its engine.
    entries = [
        _given(name + " (given)" * (name.partition(" (")[0] in engines), each, fabric) for name, each in tables.items()
    ]
    numbered = assign_lids(fabric) if engines else fabric
    for engine in steps("Routing", engines):
        entries += map(_judged, engine_entries(numbered, engine, lanes, effort, seed))
    return _compared(fabric, entries, tables.values(), simulate, cycles, seed)


def assess(
    tables: Tables,
    fabric: Fabric | Source | None = None,
    *,
    seed: int = 1,
    simulate: bool = True,
    cycles: int | None = None,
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
    (name,) = [str(tables.settings.get("engine", "routing"))] if isinstance(tables, Routing) else _named([tables])
    inputs = [tables, *more_dumps.values()]
    if fabric is None:
        tables = tables if isinstance(tables, Routing) else read_routing(tables)
        fabric = tables.fabric
    fabric = fabric if isinstance(fabric, Fabric) else read_fabric(fabric)
    _check_cycles(cycles)
    return _compared(fabric, [_given(name, tables, fabric, **more_dumps)], inputs, simulate, cycles, seed)


def _named(paths: Sequence[Source]) -> dict[str, Source]:
    """By the last part of each path, if that tells them apart."""
    short = {Path(name_of(path)).absolute().name: path for path in paths}
    return short if len(short) == len(paths) else {name_of(path): path for path in paths}


def _given(name: str, tables: Tables, fabric: Fabric, **more_dumps: Source | None) -> Entry:
    if not isinstance(tables, Routing):
        routing, _, faults = lay_on(fabric, tables, **more_dumps)
        return _judged(Entry(printable(name), routing), faults)
    if any(more_dumps.values()):
        raise InputError("a routing has its own multicast tree, SLs and lanes", name)
    if set(tables.fabric.cables) != set(fabric.cables):
        raise InputError("this routing is for another fabric", name)
    return _judged(Entry(printable(name), tables))


def _judged(entry: Entry, faults: tuple[Finding, ...] = ()) -> Entry:
    if not entry.routing:
        return entry
    verdict, figures = judge(entry.routing, faults)
    return replace(entry, verdict=verdict, figures=figures)


def _check_cycles(cycles: int | None) -> None:
    """Before any routing is done. Later, a refusal would only leave the column empty."""
    if cycles is not None:
        require_whole("cycles", cycles, 100, 10_000_000)


def _simulated(entry: Entry, cycles: int | None, seed: int) -> Entry:
    if not entry.routing or not entry.figures:
        return entry
    try:
        return replace(entry, simulation=sweep.simulate(entry.routing, cycles=cycles, seed=seed))
    except InputError as error:
        return replace(entry, not_simulated=str(error))


def _compared(
    fabric: Fabric, entries: list[Entry], inputs: Iterable[Tables | None], simulate: bool, cycles: int | None, seed: int
) -> Comparison:
    if simulate:
        entries = [_simulated(entry, cycles, seed) for entry in entries]
    files = (Path(each).absolute() for each in (fabric.source, *inputs) if each and not isinstance(each, Routing))
    return Comparison(fabric, tuple(sorted(_on_one_bound(entries), key=_merit)), tuple(files))


def _on_one_bound(entries: list[Entry]) -> list[Entry]:
    """Each routing leads the search to another bound. All hold for the fabric, so every row gets the highest."""
    best = max((each.figures for each in entries if each.figures), key=lambda each: each.lower_bound, default=None)
    if not best or not best.lower_bound:
        return entries
    bound, method = best.lower_bound, best.bound_method

    def raised(figures: Figures) -> Figures:
        return replace(figures, lower_bound=bound, bound_method=method, gap=max(figures.max_load / bound - 1, 0.0))

    return [replace(each, figures=each.figures and raised(each.figures)) for each in entries]


def _merit(entry: Entry) -> tuple[float, ...]:
    if not entry.routing or not entry.figures:
        return 2, not entry.routing
    return not entry.safe, round(entry.figures.max_load, 6), entry.routing.lanes, -entry.figures.ebb
