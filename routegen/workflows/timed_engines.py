"""Running each engine against the clock."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from routegen.engines import ENGINES, route
from routegen.fabric import Fabric
from routegen.routing.model import Routing
from routegen.runtime.compiled import stopwatch
from routegen.runtime.errors import RoutingError
from routegen.workflows.comparison import Entry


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
    """The time leaves out importing the engines and compiling or loading their kernels."""
    for name in ENGINES:
        import_module(f"routegen.engines.{name}")
    with stopwatch() as elapsed:
        return route(fabric, engine, **settings), elapsed()
