"""The table of engines: routegen's own, and those that other programs and packages add."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from routegen.runtime.errors import InputError

ENTRY_POINT_GROUP = "routegen.engines"

_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")


class Engine(NamedTuple):
    """A module of this package, of the same name, with a function `route(problem) -> Plan`, or else a `function`."""

    suits: str
    lanes: str
    options: tuple[str, ...] = ()
    function: Callable[[Any], Any] | None = None  # of an engine from outside


ENGINES = {
    "ranked": Engine("Every fabric, whole or damaged. The default", "1; more can lower the load"),
    "dfsssp": Engine(
        "Balanced shortest paths on fat trees and small fabrics of low diameter",
        "1 on most fat trees, 2 to 8 or more elsewhere",
        ("sl_per_direction",),
    ),
    "lash": Engine(
        "Shortest paths with few lanes; one path per pair of switches", "1 on most fat trees, 2 to 8 or more elsewhere"
    ),
    "nue": Engine("Every fabric; uneven on large tori", "1; up to 8 with --sl-per-direction", ("sl_per_direction",)),
    "dor": Engine(
        "Meshes, tori, hypercubes and HyperX", "1; for shortest paths on a torus, 2 per ring multiplied: 8 in 3D"
    ),
    "updown": Engine("Every fabric; good on trees, crowded near the root elsewhere", "1", ("root",)),
}
_OWN = frozenset(ENGINES)


def register_engine(name: str, function: Callable[[Any], Any]) -> None:
    """Add a routing algorithm, which `route`, `compute`, `benchmark`, `study` and `check_engine` then know by name.

    A package does the same for the command line with an entry point in the group ``routegen.engines``.

    Parameters
    ----------
    name : str
        Lower-case letters, digits, ``-`` and ``_``. Registering a name again replaces the earlier function.
    function : callable
        It gets a problem with the attributes `fabric`, `lanes`, `seed`, `effort` and `traffic`. It returns the output
        ports for the hosts, as `complete_routing` takes them, or a whole `Routing` of `problem.fabric`. It raises
        `RoutingError` for a fabric that it cannot route. A study calls it from several threads at once. The first line
        of its docstring is what ``routegen engines`` shows.

    Raises
    ------
    InputError
        If the name is not of that form, or is that of one of routegen's own engines.

    Examples
    --------
    >>> def clockwise(problem):
    ...     fabric = problem.fabric
    ...     src, dst, port, *_ = fabric.channels
    ...     return [port[dst == (src + 1) % len(fabric.switches)] for _ in fabric.hosts]
    >>> routegen.register_engine("clockwise", clockwise)
    >>> routegen.verify(routegen.route(routegen.generate("mesh:2"), "clockwise")).safe
    True
    >>> from routegen.engines import ENGINES
    >>> del ENGINES["clockwise"]
    """
    if name in _OWN or not _NAME.fullmatch(name):
        raise InputError(
            f"an engine cannot be called {name!r}: a name is a lower-case letter and then letters, digits, - and _, "
            "and not that of one of routegen's own"
        )
    if not callable(function):
        raise InputError(f"the engine {name!r} is not a function")
    summary = (function.__doc__ or "An engine from outside routegen").strip().partition("\n")[0].rstrip(".")
    ENGINES[name] = Engine(summary, "as many as its paths need", function=function)


@cache
def _entry_points() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {each.name.lower(): each for each in entry_points(group=ENTRY_POINT_GROUP)}


def engine_names() -> list[str]:
    """Of all engines. No other package is imported for this."""
    return [*ENGINES, *sorted(_entry_points().keys() - ENGINES.keys())]


def engine_named(name: str) -> Engine:
    """Another package's engine is imported when it is first asked for, so a broken one harms no other."""
    if name not in ENGINES:
        if not (point := _entry_points().get(name)):
            raise InputError(f"there is no engine {name!r}; choose from {', '.join(engine_names())}")
        try:
            function = point.load()
        except Exception as error:
            raise InputError(f"the engine {name!r} does not load from {point.value}: {error!r}") from error
        register_engine(name, function)
    return ENGINES[name]
