"""A folder whose files are all replaced by one rename.

Each name in it is a link into `.current`, itself a link to a hidden folder that holds one run's files. So the folder
can be copied or moved, may hold other files, and shows either all the old files or all the new.
"""

import fcntl
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from routegen.errors import OutputError
from routegen.formats.files import writing

CURRENT = ".current"
_NEXT = ".next"
_GENERATION = re.compile(r"\.bundle-[0-9a-f]{32}")


def _is_ours(link: Path) -> bool:
    if not link.is_symlink():
        return False
    target = str(link.readlink())
    return bool(_GENERATION.fullmatch(target)) if link.name in (CURRENT, _NEXT) else target == f"{CURRENT}/{link.name}"


def check_usable(folder: Path, names: Collection[str]) -> None:
    """Raise if writing here would harm a file that routegen did not write."""
    with writing(folder):
        if os.path.lexists(folder) and not folder.is_dir():
            raise OutputError(f"{folder}: this is a file, and a bundle is a folder. Choose another with -o")
        for name in (*names, CURRENT, _NEXT):
            if os.path.lexists(folder / name) and not _is_ours(folder / name):
                cause = "routegen did not write this file, and will not replace it. Move it, or choose another folder"
                raise OutputError(f"{folder / name}: {cause}")


@contextmanager
def locked(folder: Path, exclusive: bool) -> Iterator[int]:
    """Keep other runs from replacing the files meanwhile."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield descriptor
    finally:
        os.close(descriptor)


class Draft:
    """The files of one run, not yet visible."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checksums: dict[str, str] = {}

    def add(self, name: str, chunks: Iterable[bytes], mode: int = 0o666) -> None:
        digest, descriptor = hashlib.sha256(), os.open(self.path / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with os.fdopen(descriptor, "wb") as stream, ThreadPoolExecutor(1) as hasher:
            for chunk in chunks:
                if len(chunk) < 1 << 16:
                    digest.update(chunk)
                    stream.write(chunk)
                else:
                    hashed = hasher.submit(digest.update, chunk)
                    stream.write(chunk)
                    hashed.result()
            stream.flush()
            os.fsync(descriptor)
        self.checksums[name] = digest.hexdigest()


@contextmanager
def replacing(folder: Path, names: Collection[str]) -> Iterator[Draft]:
    """Publish the draft if the block ends well. `names` are all that a draft may hold."""
    with writing(folder), ExitStack() as stack:
        check_usable(folder, names)
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(_remove_if_empty, folder)
        descriptor = stack.enter_context(locked(folder, exclusive=True))
        _sweep(folder, names)
        stack.callback(_sweep, folder, names)
        draft = Draft(folder / f".bundle-{uuid4().hex}")
        draft.path.mkdir()
        yield draft
        with locked(draft.path, exclusive=True) as inner:
            os.fsync(inner)
        for name in draft.checksums:
            if not _is_ours(folder / name):
                (folder / name).symlink_to(f"{CURRENT}/{name}")
        (folder / _NEXT).symlink_to(draft.path.name)
        (folder / _NEXT).replace(folder / CURRENT)
        os.fsync(descriptor)


def remove(folder: Path, names: Collection[str]) -> None:
    """Delete what routegen wrote here, and the folder too unless it holds more."""
    if _is_ours(folder / CURRENT):
        with writing(folder):
            (folder / CURRENT).unlink()
            _sweep(folder, names)
            _remove_if_empty(folder)


def _sweep(folder: Path, names: Collection[str]) -> None:
    """Remove what earlier, failed or killed runs left, and nothing else."""
    live = (folder / CURRENT).resolve()
    for path in list(folder.iterdir()):
        if _GENERATION.fullmatch(path.name) and path.resolve() != live:
            for name in names:
                (path / name).unlink(missing_ok=True)
            _remove_if_empty(path)
        elif _is_ours(path) and (path.name == _NEXT or not path.exists()):
            path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
