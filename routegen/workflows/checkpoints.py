"""The finished parts of a study, in files that are named by all that their figures depend on."""

import hashlib
import inspect
import marshal
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from routegen.engines import ENGINES
from routegen.fabric import Fabric
from routegen.formats.files import Source, replace_files
from routegen.sim.traffic import is_pattern
from routegen.version import __version__
from routegen.workflows.comparison import Entry, Row
from routegen.workflows.contenders import Conditions, Contender


class Folder:
    def __init__(self, path: Source) -> None:
        self.path = Path(path)
        self._digest_of = cache(_digest_of)

    def file_for(
        self,
        name: str,
        fabric: Fabric,
        rate: float,
        contender: Contender | Entry,
        patterns: Sequence[str],
        conditions: Conditions,
    ) -> Path:
        parts = [self._digest_of(each) for each in (fabric, conditions, *patterns)]
        if isinstance(contender, Contender):
            function = None if contender.of_opensm else ENGINES[contender.engine].function
            parts += [repr(contender), _code_of(function) if function else ""]
        elif routing := contender.routing:
            parts += [
                contender.name,
                contender.reason,
                _digest(each.tobytes() for each in (routing.ports, *routing.levels)),
            ]
        return self.path / f"{_digest([repr((__version__, name, rate, patterns, parts)).encode()])}.json"


def load(file: Path) -> list[Row] | None:
    """Nothing if the file is missing or damaged, and its case is then run again."""
    try:
        return msgspec.json.decode(file.read_bytes(), type=list[Row]) or None
    except (OSError, msgspec.DecodeError):
        return None


def save(file: Path, rows: list[Row]) -> None:
    replace_files({file: [msgspec.json.encode(rows)]})


def discard(files: Sequence[Path]) -> None:
    """Delete these files, and their folder unless it holds more."""
    with suppress(OSError):
        for file in files:
            file.unlink(missing_ok=True)
        for folder in {file.parent for file in files}:
            folder.rmdir()


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:32]


def _digest_of(thing: Fabric | Conditions | str) -> str:
    """Text is a traffic pattern or file."""
    if isinstance(thing, str):
        return thing if is_pattern(thing) else _digest([Path(thing).read_bytes()])
    if isinstance(thing, Fabric):
        records = sorted(thing.nodes.items()), thing.cables, sorted(thing.addresses.items()), thing.origin
        return _digest([ascii(records).encode()])
    return _digest([ascii(thing).encode()])


def _code_of(function: object) -> str:
    """An engine from outside is edited between runs. What its file imports is not looked into."""
    parts = [marshal.dumps(code, 0)] if (code := getattr(function, "__code__", None)) else [repr(function).encode()]
    parts += [repr(cell.cell_contents).encode() for cell in getattr(function, "__closure__", None) or ()]
    with suppress(OSError, TypeError):
        parts.append(Path(inspect.getfile(function)).read_bytes())  # type: ignore[arg-type]
    return _digest(parts)
