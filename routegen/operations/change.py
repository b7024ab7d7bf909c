"""A change to a host's files and services that is made whole or not at all, and can be undone later."""

import os
import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import msgspec

from routegen.bundle import layout
from routegen.bundle.folder import copy_files, locked, remove_files
from routegen.operations.host import SERVICE, active, systemctl
from routegen.runtime.errors import InputError, OutputError, RoutegenError

_BACKUPS = "var/lib/routegen/backups"  # a numbered folder for each change
_UNFINISHED = "unfinished"  # the folder of the change that is under way, or that was killed
_RECORD = "record.json"
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Record(msgspec.Struct):
    """The host before a change. The copy of the nth path, if it existed, is called n."""

    units: list[str]
    was_active: list[str]
    paths: list[str] = []
    bundles: list[str] = []  # those of the paths that are folders of bundles
    new_folders: list[str] = []


class Backup:
    """Copies of all that one change has touched."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.record = msgspec.json.decode((folder / _RECORD).read_bytes(), type=Record)
        except msgspec.DecodeError as error:
            raise InputError(f"this record of a backup is damaged: {error}", str(folder / _RECORD)) from None

    @classmethod
    def unfinished(cls, root: Path) -> "Backup | None":
        """That of a change that was killed."""
        folder = root / _BACKUPS / _UNFINISHED
        return cls(folder) if (folder / _RECORD).exists() else None

    @classmethod
    def latest(cls, root: Path) -> "Backup | None":
        """That of the last change that was completed."""
        return cls(root / _BACKUPS / str(number)) if (number := _last_number(root)) else None

    def copy_of(self, path: Path) -> Path:
        """It does not exist if the path did not."""
        return self.folder / str(self.record.paths.index(str(path)))

    def save(self, path: Path, is_bundle: bool = False) -> None:
        """Keep a path as it is now, unless it has been kept already."""
        if str(path) in self.record.paths:
            return
        copy = self.folder / str(len(self.record.paths))
        if is_bundle and (path / layout.REPORT).exists():
            copy_files(path, copy, layout.NAMES)
        elif not is_bundle and path.exists():
            write_file(copy, path.read_bytes(), like=path)
        self.record.paths.append(str(path))
        self.record.bundles += [str(path)] * is_bundle
        folders = [path, *path.parents] if is_bundle else path.parents
        self.record.new_folders += [str(folder) for folder in folders if not folder.exists()]
        write_file(self.folder / _RECORD, msgspec.json.encode(self.record))

    def restore(self, path: Path) -> None:
        copy, is_bundle = self.copy_of(path), str(path) in self.record.bundles
        if not copy.exists():
            remove_files(path, layout.NAMES) if is_bundle else path.resolve().unlink(missing_ok=True)
            _remove_empty([folder for folder in (path, *path.parents) if str(folder) in self.record.new_folders])
        elif is_bundle:
            if not _same_content(path / layout.REPORT, copy / layout.REPORT):
                copy_files(copy, path, layout.NAMES)
        elif not _same_content(path, copy):
            write_file(path, copy.read_bytes(), like=copy)

    def reload_units(self) -> None:
        if any("/systemd/" in path for path in self.record.paths):
            systemctl("daemon-reload")

    def roll_back(self) -> None:
        """Put the files and the services back as they were, and drop this backup."""
        systemctl("stop", *self.record.units, check=False)
        for path in reversed(self.record.paths):
            self.restore(Path(path))
        self.reload_units()
        if self.record.was_active:
            systemctl("start", *self.record.was_active)
        self.drop()

    def drop(self) -> None:
        (self.folder / _RECORD).unlink()
        shutil.rmtree(self.folder)
        _remove_empty(self.folder.parents[:2])


class Change:
    """Writes to the host, each after a backup."""

    def __init__(self, backup: Backup) -> None:
        self.backup = backup

    def write(self, path: Path, content: str | bytes) -> None:
        self.backup.save(path)
        write_file(path, content if isinstance(content, bytes) else content.encode(errors="surrogateescape"), like=path)

    def copy_bundle(self, source: Path, folder: Path) -> None:
        self.backup.save(folder, is_bundle=True)
        copy_files(source, folder, layout.NAMES)

    def restore(self, earlier: Backup, path: Path) -> None:
        self.backup.save(path, str(path) in earlier.record.bundles)
        earlier.restore(path)


@contextmanager
def alone(root: Path) -> Iterator[None]:
    """Keep other runs from changing this host until the block ends."""
    with locked(root / "etc", exclusive=True):
        yield


@contextmanager
def changing(root: Path, units: Sequence[str], undoes: Backup | None = None) -> Iterator[Change]:
    """Stop the units, and let the block write files and start them. If it fails, put everything back.

    The backup is kept, unless the change `undoes` an earlier one: then both go. A run that was killed has left its
    backup behind, and this change adds to that one, so that it still leads back to the state before both.
    """
    folder = root / _BACKUPS / _UNFINISHED
    with _signals_handled(signal.default_int_handler):
        try:
            backup = Backup.unfinished(root) or _begin(folder, units)
        except OSError as error:
            raise OutputError(
                f"{folder.parent}: cannot write a backup: {error.strerror}. Nothing was changed"
            ) from None
        try:
            systemctl("stop", *(unit for unit in units if unit != SERVICE or active([unit])))  # it may not exist yet
            yield Change(backup)
        except BaseException as failure:
            cause = f"{failure.filename or 'a file'}: {failure.strerror}" if isinstance(failure, OSError) else failure
            try:
                with _signals_handled(signal.SIG_IGN):
                    backup.roll_back()
            except (RoutegenError, OSError) as error:
                cause = f"{str(cause) or 'interrupted'}. Putting the host back failed too: {error}"
                raise OutputError(f"{cause}. Remove the cause, and run `routegen deploy --undo`") from None
            if isinstance(failure, RoutegenError | OSError):
                raise OutputError(f"{cause}. The host is as it was") from None
            raise
    with _signals_handled(signal.SIG_IGN):
        if undoes:
            undoes.drop()
            backup.drop()
        else:
            backup.folder = folder.rename(folder.with_name(str(_last_number(root) + 1)))


def write_file(path: Path, data: bytes, like: Path | None = None) -> None:
    """Replace a file by one rename. It gets the owner and the permissions of `like`, as opensm.conf holds keys."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
        try:
            if like and like.exists():
                os.fchown(draft.fileno(), like.stat().st_uid, like.stat().st_gid)
                shutil.copystat(like, draft.name)
            else:
                os.fchmod(draft.fileno(), 0o644)
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def _begin(folder: Path, units: Sequence[str]) -> Backup:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(0o700, parents=True)
    write_file(folder / _RECORD, msgspec.json.encode(Record(list(units), active(units))))
    return Backup(folder)


def _last_number(root: Path) -> int:
    names = (record.parent.name for record in (root / _BACKUPS).glob(f"*/{_RECORD}"))
    return max((int(name) for name in names if name.isdecimal()), default=0)


def _same_content(path: Path, other: Path) -> bool:
    return path.exists() and path.read_bytes() == other.read_bytes()


def _remove_empty(folders: Sequence[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def _signals_handled(handler: Any) -> Iterator[None]:
    """Ctrl-C, `kill` and a lost terminal all go to this handler, except for those that `nohup` or the like ignores."""
    numbers = _STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    earlier = {each: signal.signal(each, handler) for each in numbers if signal.getsignal(each) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, before in earlier.items():
            signal.signal(number, before)
