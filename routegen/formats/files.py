"""Opening what the user names: a path or `-`, plain or gzip."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import cast
from uuid import uuid4

from routegen.errors import InputError, OutputError
from routegen.limits import MAX_TEXT_BYTES

Source = str | os.PathLike[str]

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


def plain(line: str) -> str:
    """Without the colour codes of a saved terminal, and the spaces round it."""
    return (_COLOUR.sub("", line) if "\x1b" in line else line).strip()


def name_of(source: Source) -> str:
    return "standard input" if str(source) == "-" else str(source)


@contextmanager
def opened(source: Source) -> Iterator[io.BufferedIOBase]:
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
    with opened(source) as stream:
        data = stream.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"the file is over the limit of {MAX_TEXT_BYTES >> 20} MiB", name_of(source))
    if b"\0" in data:
        cause = "the file holds NUL bytes, so it is binary or UTF-16; save it as UTF-8 text"
        raise InputError(cause, name_of(source), data.count(b"\n", 0, data.index(b"\0")) + 1)
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors).read().split("\n")


@contextmanager
def writing(target: Source) -> Iterator[None]:
    """Turn a failure of the disk into a message."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"{target}: cannot write: {error.strerror}. What was there before is unchanged") from None


def replace_files(contents: Mapping[Path, Iterable[bytes]]) -> None:
    """Write all the files in full before any takes the place of an earlier one."""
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
