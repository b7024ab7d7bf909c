"""Who takes part in a comparison, and how each is routed against the clock."""

import shlex
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

from numba.core import event

from routegen.engines import EFFORTS, ENGINES, route
from routegen.engines.registry import engine_named, engine_names
from routegen.fabric import Fabric
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError, RoutingError
from routegen.runtime.limits import MAX_LANES
from routegen.sim.settings import require_whole
from routegen.workflows.comparison import Entry
from routegen.workflows.job_routing import route_jobs
from routegen.workflows.opensm_engines import OPENSM_ENGINES, require_opensm, route_with_opensm

DEFAULT_ENGINE = "ranked"
OPENSM = "OpenSM "  # how the names of its rows start
TOLD = f"{DEFAULT_ENGINE} for the traffic"
_ONE_LANE = ("nue", "updown")  # unless as published
_LANES_AS_NEEDED = ("dfsssp", "lash")  # their tables do not depend on how many more they could have had


@dataclass(frozen=True)
class Conditions:
    """What is the same for all contenders."""

    lanes: int = MAX_LANES
    effort: str = "normal"
    seed: int = 1
    simulate: bool = True
    cycles: int | None = None
    jobs: tuple[Job, ...] = ()

    def __post_init__(self) -> None:
        """Before any routing is done. Later, the simulator's refusal would only leave a column empty."""
        require_whole("the number of lanes", self.lanes, 1, MAX_LANES)
        require_whole("a seed", self.seed, 0, 2**63)
        if self.cycles is not None:
            require_whole("cycles", self.cycles, 100, 10_000_000)
        if self.effort not in EFFORTS:
            raise InputError(f"there is no effort {self.effort!r}; choose from {', '.join(EFFORTS)}")


class Contender(NamedTuple):
    """An engine with its settings."""

    name: str
    engine: str
    lanes: int
    as_published: bool = False
    of_opensm: bool = False
    traffic: str | None = None  # what it is told, and then only judged by
    knows_jobs: bool = False


def contenders(
    engines: Sequence[str] | None, lanes: int, opensm: bool, uneven_traffic: Sequence[str], has_jobs: bool
) -> Iterator[Contender]:
    """All get the same lanes. Those that cannot use them as they are, or that are told more, get a marked row too."""
    for name in dict.fromkeys(engine_names() if engines is None else engines):
        options = engine_named(name).options
        yield Contender(name, name, 1 if name in _ONE_LANE else lanes)
        if "sl_per_direction" in options and lanes > 1:
            yield Contender(f"{name} as published", name, lanes, as_published=True)
        if name == DEFAULT_ENGINE:
            yield from (Contender(TOLD, name, lanes, traffic=each) for each in uneven_traffic)
            yield from [Contender(f"{name} for the jobs", name, 1, knows_jobs=True)] * has_jobs
    if opensm:
        require_opensm()
        for name in OPENSM_ENGINES:
            yield Contender(OPENSM + name, name, lanes, of_opensm=True)
        yield from [Contender(f"{OPENSM}nue on 1 lane", "nue", 1, of_opensm=True)] * (lanes > 1)


def routed(
    fabric: Fabric, contender: Contender, conditions: Conditions, clock: Callable[[], float] = time.perf_counter
) -> Entry:
    """Its tables or its refusal, not yet judged. The time leaves out imports, and compiling or loading kernels."""
    name, engine = contender.name, contender.engine
    if contender.of_opensm:
        try:
            run = route_with_opensm(fabric, engine, contender.lanes)
        except RoutingError as error:
            return Entry(name, refusal=str(error), opensm=engine)
        unknown = run.levels_unknown and f"It needs {run.lanes} lanes, and is not verified, as {run.levels_unknown}"
        return Entry(name, run.routing, seconds=run.seconds, opensm=engine, not_verified=unknown)

    if not ENGINES[engine].function:
        import_module(f"routegen.engines.{engine}")
    began = clock() - _COMPILING.totals[clock]
    try:
        routing = _route(fabric, contender, conditions)
    except RoutingError as error:
        return Entry(name, options=_options(contender, conditions), refusal=str(error))
    seconds = clock() - _COMPILING.totals[clock] - began
    needed = contender._replace(lanes=routing.lanes) if engine in _LANES_AS_NEEDED else contender
    return Entry(name, routing, _options(needed, conditions), seconds)


def on_fewest_lanes(fabric: Fabric, contender: Contender, conditions: Conditions) -> Iterator[Entry]:
    """As `routed`. What uses several lanes is also run on one, which is safe whatever SL a job picks."""
    entry = routed(fabric, contender, conditions)
    used, budget_matters = entry.routing.lanes if entry.routing else 0, contender.engine not in _LANES_AS_NEEDED
    if contender.as_published and used < 2:
        return  # it is the same as the plain engine
    if not used or contender.lanes == 1 or contender.of_opensm or contender.as_published or not budget_matters:
        yield entry
        return
    plain = routed(fabric, contender._replace(lanes=1), conditions)
    # One lane of a larger budget gives other tables than `compute` does by default, so the row is the default's.
    yield from [entry] * (used > 1 or not plain.routing) + [plain] * bool(plain.routing)


def _route(fabric: Fabric, contender: Contender, conditions: Conditions) -> Routing:
    routing = route(
        fabric,
        contender.engine,
        lanes=contender.lanes,
        effort=conditions.effort,
        seed=conditions.seed,
        traffic=contender.traffic,
        sl_per_direction=contender.as_published,
    )
    return route_jobs(routing, conditions.jobs, conditions.seed) if contender.knows_jobs else routing


def _options(contender: Contender, conditions: Conditions) -> str:
    """Those of `compute` that give the same tables. Defaults are left out."""
    words = ["--engine", contender.engine]
    words += ["--vls", str(contender.lanes)] * (contender.lanes > 1)
    words += ["--sl-per-direction"] * contender.as_published
    words += ["--traffic", contender.traffic] if contender.traffic else []
    words += ["--jobs", "JOBS"] * contender.knows_jobs
    heeds_effort = contender.engine == DEFAULT_ENGINE or bool(ENGINES[contender.engine].function)
    words += ["--effort", conditions.effort] * (conditions.effort != "normal" and heeds_effort)
    words += ["--seed", str(conditions.seed)] * (conditions.seed != 1)
    return shlex.join(words)


class _CompileWatch(threading.local):
    """Adds up the time that each thread spends inside Numba's compiler lock, by the wall clock and by its own."""

    def __init__(self) -> None:
        self.depth = 0
        self.totals: dict[Callable[[], float], float] = {time.perf_counter: 0.0, time.thread_time: 0.0}

    def notify(self, happened: Any) -> None:
        self.depth += happened.is_start
        if self.depth == 1:
            for clock in self.totals:
                self.totals[clock] += -clock() if happened.is_start else clock()
        self.depth -= happened.is_end


_COMPILING = _CompileWatch()
event.Listener.register(_CompileWatch)
event.register("numba:compiler_lock", _COMPILING)
