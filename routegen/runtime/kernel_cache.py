"""Where compiled kernels are kept, so that each is compiled once for a user, and loaded quickly after that.

This uses private parts of Numba's cache, as its public one starts more slowly and cannot make two runs take turns.
That is why pyproject.toml allows no later Numba than the one that is tested.
"""

import fcntl
import hashlib
import os
import re
import shutil
import time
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

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"\nfrom routegen([\w.]*) import (\([^)]*\)|.*)")
_HAS_KERNELS = re.compile(rb"@(?:kernel|helper|method)\s")
_FOLDER_NAME = re.compile("[0-9a-f]{16}")
_CACHE_FILE = re.compile(r".*\.(nbi|nbc|lock)(\.tmp\.\w+)?")
_IN_USE = "in-use.lock"
_DAY = 24 * 3600
_KEPT_FOR = 7 * _DAY


def kernel_sources() -> dict[bytes, bytes]:
    """The text of each module that has kernels, and of each that those import at any remove, by name."""
    modules = {}
    for folder, _, names in os.walk(_PACKAGE):
        for file in names:
            if file.endswith(".py"):
                module = f"{folder.removeprefix(str(_PACKAGE))}/{file[:-3]}".removesuffix("/__init__")
                modules[os.fsencode(module.replace("/", "."))] = Path(folder, file).read_bytes()
    pending = [name for name, text in modules.items() if _HAS_KERNELS.search(text)]
    found: dict[bytes, bytes] = {}
    while pending:
        if (name := pending.pop()) in modules and name not in found:
            found[name] = modules[name]
            for package, imported in _IMPORT.findall(found[name]):
                pending += [package, *(package + b"." + each for each in re.findall(rb"\w+", imported))]
    return found


@cache
def cache_folder() -> Path:
    """Keyed by all that kernels can use, since Numba misses a change to a helper or constant in another file."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for name, text in sorted(kernel_sources().items()):
        digest.update(name + text)
    home = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = Path(home).expanduser() / "routegen" / digest.hexdigest()[:16]
    with suppress(OSError):  # the cache may be read-only
        if _claim(folder):
            remove_unused_folders(folder.parent)
    return folder


def _claim(folder: Path) -> bool:
    """Mark a folder as in use until this process ends. Returns whether that is its first use in a day."""
    folder.mkdir(parents=True, exist_ok=True)
    marker = folder / _IN_USE
    is_first = not marker.exists() or marker.stat().st_mtime < time.time() - _DAY
    if is_first:
        marker.touch()
    fcntl.flock(os.open(marker, os.O_RDONLY), fcntl.LOCK_SH)
    return is_first


def remove_unused_folders(home: Path) -> None:
    """Delete this user's folders of kernels that no process holds and none has used for a week."""
    for folder in home.iterdir():
        with suppress(OSError):  # it is in use, or another process is deleting it too
            if _is_ours(folder) and _last_used(folder) < time.time() - _KEPT_FOR:
                with ExitStack() as stack:
                    if (folder / _IN_USE).exists():
                        fcntl.flock(stack.enter_context((folder / _IN_USE).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)


def _is_ours(folder: Path) -> bool:
    if not _FOLDER_NAME.fullmatch(folder.name) or folder.is_symlink() or folder.stat().st_uid != os.getuid():
        return False
    return all(path.is_dir() or _CACHE_FILE.fullmatch(path.name) for path in folder.rglob("*"))


def _last_used(folder: Path) -> float:
    """Earlier releases leave no marker, so the time when a file was last read counts too."""
    files = [path.stat() for path in folder.rglob("*") if path.is_file()]
    return max((max(each.st_mtime, each.st_atime) for each in files), default=folder.stat().st_mtime)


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
