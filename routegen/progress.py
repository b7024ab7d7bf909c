"""Long work says how far it is; whoever started it may listen."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, float], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Follow the progress of long work that is started inside a ``with`` block.

    Parameters
    ----------
    listener : callable
        It is called as ``listener(stage, share)``, with the stage's name and the share of it that is done.

    Examples
    --------
    >>> with listening(print):
    ...     done = list(steps("Counting", "ab"))
    Counting 0.0
    Counting 0.5
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def steps(stage: str, items: Sequence[Item]) -> Iterator[Item]:
    """Yield each item, and report the share done."""
    listener = _listener.get()
    for done, item in enumerate(items):
        if listener:
            listener(stage, done / len(items))
        yield item
