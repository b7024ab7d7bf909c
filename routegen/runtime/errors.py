"""The failures that a user can cause. Each message is complete without a traceback."""

from routegen.runtime.text import printable


class RoutegenError(Exception):
    """The base of every failure that routegen expects. Its message is complete without a traceback.

    Parameters
    ----------
    message : str
        What went wrong. Control characters in it are spelt out.

    Attributes
    ----------
    exit_code : int
        What the command line exits with.

    Examples
    --------
    >>> try:
    ...     routegen.read_fabric("missing.ibnetdiscover")
    ... except routegen.RoutegenError as error:
    ...     print(type(error).__name__, error.exit_code)
    InputError 2
    """

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class InputError(RoutegenError):
    """A file, fabric or setting is unusable. The command line exits with 2.

    Parameters
    ----------
    cause : str
        What is wrong.
    source : str, optional
        The file that it is in.
    line : int, optional
        The line of that file.

    Examples
    --------
    >>> print(routegen.InputError("no host matches", "flows.csv", 2))
    flows.csv:2: no host matches
    """

    def __init__(self, cause: str, source: str = "", line: int = 0) -> None:
        where = f"{source}:{line}" if line else source
        super().__init__(f"{where}: {cause}" if where else cause)


class OutputError(RoutegenError):
    """A result could not be written, and what was there before is unchanged. The command line exits with 2.

    Parameters
    ----------
    message : str
        The file, and the cause.

    Examples
    --------
    >>> try:
    ...     routegen.write_fabric(routegen.generate("mesh:2"), "/dev/null/fabric")
    ... except routegen.OutputError as error:
    ...     print(error.exit_code)
    2
    """


class RoutingError(RoutegenError):
    """The engine cannot route this fabric safely. The command line exits with 1.

    Parameters
    ----------
    message : str
        The cause.

    Examples
    --------
    >>> try:
    ...     routegen.route(routegen.generate("torus:7"), "lash", lanes=1)
    ... except routegen.RoutingError as error:
    ...     print(error.exit_code)
    1
    """

    exit_code = 1
