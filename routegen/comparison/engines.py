"""Running each engine against the clock."""

import time
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from numba.core import event

from routegen.comparison.results import Entry
from routegen.engines import ENGINES, route
from routegen.errors import RoutingError
from routegen.fabric import Fabric
from routegen.routing import Routing

_NEGLIGIBLE = 0.02  # the share of a timed run that may go on loading kernels


def engine_entries(fabric: Fabric, engine: str, lanes: int, effort: str, seed: int) -> Iterator[Entry]:
    """The engine on a budget of lanes. If it uses several, also on one, which is safe whatever SL a job picks."""
    extra = f" --effort {effort}" * (effort != "normal" and engine == "ranked") + f" --seed {seed}" * (seed != 1)
    for budget in (lanes, 1):
        try:
            routing, seconds = _timed(fabric, engine, lanes=budget, effort=effort, seed=seed)
        except RoutingError as error:
            if budget == lanes:
                yield Entry(engine, options=f"--engine {engine} --vls {budget}{extra}", refusal=str(error))
            return
        name = f"{engine} ({routing.lanes} lanes)" if routing.lanes > 1 else engine
        yield Entry(name, routing, f"--engine {engine} --vls {budget}{extra}", seconds)
        if routing.lanes == 1:
            return


def _timed(fabric: Fabric, engine: str, **settings: Any) -> tuple[Routing, float]:
    """Numba holds its lock while it compiles a kernel or loads one from disk. A run that did so is made again."""
    for name in ENGINES:
        import_module(f"routegen.engines.{name}")
    while True:
        loading: list[float] = []
        began = time.perf_counter()
        with event.install_timer("numba:compiler_lock", loading.append):
            routing = route(fabric, engine, **settings)
        seconds = time.perf_counter() - began
        if sum(loading) <= _NEGLIGIBLE * seconds:
            return routing, seconds
