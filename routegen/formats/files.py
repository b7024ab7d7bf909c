"""Reading what the user names (a path or `-`, plain or gzip), and writing without harm to inputs or bundles."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import cast
from uuid import uuid4

from routegen.runtime.errors import InputError, OutputError
from routegen.runtime.limits import MAX_ENTRY_BYTES, MAX_SPARE_LINES, MAX_TABLE_LINE, MAX_TEXT_BYTES

Source = str | os.PathLike[str]

GENERATION = re.compile(r"\.bundle-[0-9a-f]{32}")  # the hidden folder that holds the files of a bundle
_BUNDLE_MARKS = ("report.json", "opensm-lfts.dump")  # a copy of a bundle may have plain files in place of links

_COLOUR = re.compile(r"\x1b(?:\[[0-9;?]*[mKhl]|\(B)")
_CHUNK = 1 << 20

_Identity = tuple[int, int]  # device and inode, which are the same under every name of a file
_inputs: ContextVar[dict[_Identity, str] | None] = ContextVar("inputs", default=None)


def plain(line: str) -> str:
    """Without the colour codes of a saved terminal, and the spaces round it."""
    return (_COLOUR.sub("", line) if "\x1b" in line else line).strip()


def name_of(source: Source) -> str:
    return "standard input" if str(source) == "-" else str(source)


@contextmanager
def opened(source: Source) -> Iterator[io.BufferedIOBase]:
    """The bytes of a file, decompressed if it is gzip. Inside `protecting_inputs`, it counts as an input."""
    note_input(source)
    try:
        with ExitStack() as stack:
            raw = sys.stdin.buffer if str(source) == "-" else stack.enter_context(Path(source).open("rb"))
            stream = cast(io.BufferedReader, raw)
            yield stack.enter_context(gzip.open(stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip data is damaged or cut off ({error})", name_of(source)) from None
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", name_of(source)) from None


def read_lines(source: Source, errors: str = "backslashreplace") -> list[str]:
    """The lines of a text file. The last is empty unless the file ends in the middle of a line."""
    data = io.BytesIO()
    with opened(source) as stream:
        while chunk := stream.read(_CHUNK):
            if data.tell() + len(chunk) > MAX_TEXT_BYTES:
                raise InputError(f"the file is over the limit of {MAX_TEXT_BYTES >> 20} MiB", name_of(source))
            if b"\0" in chunk:
                raise _binary(source, data.getvalue().count(b"\n") + chunk.count(b"\n", 0, chunk.index(b"\0")) + 1)
            data.write(chunk)
    data.seek(0)
    return io.TextIOWrapper(data, "utf-8-sig", errors).read().split("\n")


def _binary(source: Source, line: int) -> InputError:
    cause = "the file holds NUL bytes, so it is binary or UTF-16; save it as UTF-8 text"
    return InputError(cause, name_of(source), line)


def require_table_size(source: Source, entries: int, size: int, lines: int, last_line: int) -> None:
    """Of a file that is streamed, as far as it has been read. A whole one for the fabric has that many `entries`."""
    if last_line > MAX_TABLE_LINE:
        cause = f"this line is over the limit of {MAX_TABLE_LINE >> 20} MiB for a table"
        raise InputError(cause, name_of(source), lines + 1)
    most_bytes, most_lines = MAX_TEXT_BYTES + MAX_ENTRY_BYTES * entries, MAX_SPARE_LINES + 2 * entries
    if size > most_bytes or lines > most_lines:
        limit = f"{most_bytes >> 20:,} MiB" if size > most_bytes else f"{most_lines:,} lines"
        raise InputError(f"the file is over the limit of {limit} for a table of this fabric", name_of(source))


def _table_blocks(source: Source, entries: int) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first."""
    size, count, rest = 0, 0, ""
    with opened(source) as stream, io.TextIOWrapper(stream, "utf-8-sig", "replace") as text:  # type: ignore[type-var]
        while chunk := text.read(_CHUNK):
            if "\0" in chunk:
                raise _binary(source, count + chunk.count("\n", 0, chunk.index("\0")) + 1)
            block, line_end, rest = (rest + chunk).rpartition("\n")
            first, size, count = count + 1, size + len(chunk), count + chunk.count("\n")
            require_table_size(source, entries, size, count, len(rest))
            if line_end:
                yield first, block
    yield count + 1, rest


def table_lines(source: Source, entries: int) -> Iterator[str]:
    """The lines of a table that may be too large to hold."""
    return (line for _, block in _table_blocks(source, entries) for line in block.split("\n"))


def table_lines_with(words: Sequence[str], source: Source, entries: int) -> Iterator[tuple[int, str]]:
    """Only those that hold one of the words, with their numbers. It is much faster where they are few."""
    for number, block in _table_blocks(source, entries):
        spans, counted = set(), 0
        for word in words:
            end = 0
            while (at := block.find(word, end)) >= 0:
                end = block.find("\n", at) % (len(block) + 1)
                spans.add((block.rfind("\n", 0, at) + 1, end))
        for start, end in sorted(spans):
            number, counted = number + block.count("\n", counted, start), start
            yield number, block[start:end]


@contextmanager
def writing(target: Source) -> Iterator[None]:
    """Turn a failure of the disk into a message."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{target}: cannot write: {error.strerror}. What was there before is unchanged") from None


@contextmanager
def protecting_inputs(*sources: Source | None) -> Iterator[None]:
    """Until the block ends, `replace_files` refuses these files and folders, and all that `opened` reads meanwhile."""
    token = _inputs.set(dict(_inputs.get() or {}))
    try:
        for source in filter(None, sources):
            note_input(source)
        yield
    finally:
        _inputs.reset(token)


def note_input(source: Source) -> None:
    """Count a file, or all that is in a folder, as an input of the `protecting_inputs` block round the call."""
    if (inputs := _inputs.get()) is not None and (identity := _identity(source)):
        inputs[identity] = name_of(source)


def _identity(source: Source) -> _Identity | None:
    with suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if str(source) == "-" else Path(source).stat()
        return status.st_dev, status.st_ino
    return None


def check_output(target: Source | None, *sources: Source | None) -> None:
    """Raise if writing `target` would replace a file in a bundle, one of `sources`, or another protected input.

    `replace_files` checks this by itself. Call it to refuse before long work. What is `None` is passed over.
    """
    if not target or str(target) == "-":
        return
    with protecting_inputs(*sources), writing(target):
        inputs, real = _inputs.get() or {}, Path(os.path.realpath(target))
        folders = {real.parent, Path(os.path.realpath(Path(target).parent))}  # they differ if it is a link
        in_bundle = any(all((folder / name).exists() for name in _BUNDLE_MARKS) for folder in folders)
        if (in_bundle and real.is_file()) or any(map(GENERATION.fullmatch, real.parts)):
            raise OutputError(f"{target}: this file is inside a bundle, so it is not overwritten. Choose another name")
        for path in (real, *folders) if real.is_file() else ():
            if (identity := _identity(path)) and identity in inputs:
                what = "is" if path == real else "is inside"
                cause = f"this file {what} the input {inputs[identity]}, so it is not overwritten"
                raise OutputError(f"{target}: {cause}. Choose another name")


def replace_files(contents: Mapping[Path, Iterable[bytes]]) -> None:
    """Write all the files in full before any takes the place of an earlier one. See `check_output` for refusals."""
    for path in contents:
        check_output(path.absolute() if str(path) == "-" else path)
    with ExitStack() as stack:
        drafts = {}
        for path, chunks in contents.items():
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                if path.exists() and not path.is_file():
                    with path.open("wb") as device:  # such as /dev/stdout, which a rename would destroy
                        device.writelines(chunks)
                    continue
                drafts[path] = path.resolve().with_name(f".{path.name}.{uuid4().hex[:12]}")
                stack.callback(drafts[path].unlink, missing_ok=True)
                with drafts[path].open("xb") as stream:
                    stream.writelines(chunks)
        for path, draft in drafts.items():
            with writing(path):
                draft.replace(path.resolve())
