"""The failures that a user can cause. Each message is complete without a traceback."""

from routegen.runtime.text import printable


class RoutegenError(Exception):
    """Base of every expected failure."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class InputError(RoutegenError):
    """A file, fabric or setting is unusable."""

    def __init__(self, cause: str, source: str = "", line: int = 0) -> None:
        where = f"{source}:{line}" if line else source
        super().__init__(f"{where}: {cause}" if where else cause)


class OutputError(RoutegenError):
    """A result could not be written. What was there before is unchanged."""


class RoutingError(RoutegenError):
    """The engine cannot route this fabric safely."""

    exit_code = 1
