"""A folder whose files are all replaced by one rename.

Each name in it is a link into `.current`, itself a link to a hidden folder that holds one run's files. So the folder
can be copied or moved, may hold other files, and shows either all the old files or all the new.
"""

import fcntl
import hashlib
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from uuid import uuid4

from routegen.formats.files import GENERATION, writing
from routegen.runtime.errors import OutputError
from routegen.runtime.threads import begin

CURRENT = ".current"
_BATCH = 16  # chunks, whose checksum is taken while they are written and the next are made
_CACHED = 128 << 20  # bytes of a file that may stay in the page cache
_NEXT = ".next"


def _is_ours(link: Path) -> bool:
    if not link.is_symlink():
        return False
    target = str(link.readlink())
    return bool(GENERATION.fullmatch(target)) if link.name in (CURRENT, _NEXT) else target == f"{CURRENT}/{link.name}"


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
    """Keep other runs from replacing the files meanwhile. An inner folder is replaced with the one round it."""
    descriptor = os.open(folder.parent if _is_ours(folder) else folder, os.O_RDONLY)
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
        path.mkdir()

    def add(self, name: str, chunks: Iterable[bytes], mode: int = 0o666) -> None:
        digest, descriptor = hashlib.sha256(), os.open(self.path / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        rest = iter(chunks)

        def take_in(batch: list[bytes]) -> None:
            for chunk in batch:
                digest.update(chunk)

        with os.fdopen(descriptor, "wb") as stream:
            batch = list(islice(rest, _BATCH))
            while batch:
                wait_for_checksum = begin(take_in, [batch])
                stream.writelines(batch)
                if stream.tell() > _CACHED and sys.platform == "linux":
                    # This starts the disk on what is written, and frees what it has: gigabytes would fill the memory.
                    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
                batch = list(islice(rest, _BATCH))
                wait_for_checksum()
            stream.flush()
            os.fsync(descriptor)
        self.checksums[name] = digest.hexdigest()

    def sync(self) -> None:
        with locked(self.path, exclusive=True) as descriptor:
            os.fsync(descriptor)


@contextmanager
def replacing(folder: Path, names: Collection[str]) -> Iterator[Draft]:
    """Publish the draft if the block ends well. `names` are all the files that it, or a folder in it, may hold."""
    with writing(folder), ExitStack() as stack:
        check_usable(folder, names)
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(_remove_if_empty, folder)
        descriptor = stack.enter_context(locked(folder, exclusive=True))
        _sweep(folder, names)
        stack.callback(_sweep, folder, names)
        draft = Draft(folder / f".bundle-{uuid4().hex}")
        yield draft
        draft.sync()
        check_usable(folder, written := [path.name for path in draft.path.iterdir()])
        for name in written:
            if not _is_ours(folder / name):
                (folder / name).symlink_to(f"{CURRENT}/{name}")
        (folder / _NEXT).symlink_to(draft.path.name)
        (folder / _NEXT).replace(folder / CURRENT)
        os.fsync(descriptor)


def copy_files(source: Path, folder: Path, names: Collection[str]) -> None:
    """Replace the folder's files by those of these names in `source`, with their permissions."""
    with replacing(folder, names) as draft:
        for path in filter(Path.exists, map(source.joinpath, names)):
            with path.open("rb") as stream:
                draft.add(path.name, iter(partial(stream.read, 1 << 19), b""), path.stat().st_mode & 0o777)


def remove_files(folder: Path, names: Collection[str]) -> None:
    """Remove all that `replacing` put into a folder, and nothing else."""
    if _is_ours(folder / CURRENT):
        with locked(folder, exclusive=True):
            (folder / CURRENT).unlink()
            _sweep(folder, names)


def _sweep(folder: Path, names: Collection[str]) -> None:
    """Remove what earlier, failed or killed runs left, and nothing else."""
    live = (folder / CURRENT).resolve()
    for path in list(folder.iterdir()):
        if GENERATION.fullmatch(path.name) and path.resolve() != live:
            _remove(path, names)
        elif _is_ours(path) and (path.name == _NEXT or not path.exists()):
            path.unlink()


def _remove(generation: Path, names: Collection[str]) -> None:
    for path in list(generation.iterdir()):
        if path.name in names:
            path.unlink()
        elif path.is_dir() and not path.is_symlink():
            _remove(path, names)
    _remove_if_empty(generation)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
