"""Where compiled kernels are kept, so that each is compiled once for a user, and loaded quickly after that."""

import fcntl
import hashlib
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

from routegen.runtime.threads import uninterrupted


@cache
def cache_folder() -> Path:
    """Keyed by all kernel sources, since Numba misses a change to a helper or constant in another file."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"routegen.runtime.compiled" in source or path.name in ("compiled.py", "limits.py", "state.py"):
            digest.update(source)
    home = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(home).expanduser() / "routegen" / digest.hexdigest()[:16]


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, SciPy's BLAS too, which takes longer than a small job."""
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run some time, and need not fail this one
            super().save_overload(signature, compiled)


class OnStart(event.Listener):  # type: ignore[misc]
    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def on_start(self, _: object) -> None:
        self._call()

    def on_end(self, _: object) -> None:
        pass


def with_cache(dispatcher: Any) -> Any:
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder())
    try:
        dispatcher._cache = _Cache(dispatcher.py_func)
    except RuntimeError:
        return dispatcher  # no folder can be written, so each run compiles anew
    finally:
        numba.config.CACHE_DIR = theirs
    load_or_compile = dispatcher.compile

    def in_turn(signature: Any) -> Any:
        """Of two runs that start together, one compiles and the other then loads."""
        with global_compiler_lock, ExitStack() as stack:
            with suppress(OSError):
                lock = stack.enter_context(Path(dispatcher._cache.cache_path, f"{dispatcher.__name__}.lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX)
            # Inside one of LLVM's callbacks Ctrl-C would be lost, so it waits for the compiler's next pass.
            stack.enter_context(event.install_listener("numba:run_pass", OnStart(stack.enter_context(uninterrupted()))))
            return load_or_compile(signature)

    dispatcher.compile = in_turn
    return dispatcher
