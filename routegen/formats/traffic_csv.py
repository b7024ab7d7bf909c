"""Traffic as CSV: rows of `source, destination[, amount]`, or a matrix whose first cell is empty."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from itertools import compress, zip_longest
from typing import NamedTuple

import numpy as np

from routegen.fabric import Fabric
from routegen.fabric.model import guid_or_name
from routegen.formats.files import Source, name_of, plain, read_lines
from routegen.routing.demand import Traffic
from routegen.runtime.arrays import Bools, Ints, ints
from routegen.runtime.errors import InputError

_ENDS = ("source", "src", "from"), ("destination", "dst", "dest", "target", "to")


class Form(NamedTuple):
    """What a file's rows stand for."""

    content: str
    node: str
    row: str
    headings: tuple[str, ...]  # of the amounts
    default: str  # amount, if a row may do without


TRAFFIC = Form(
    "traffic",
    "host",
    "source, destination and perhaps an amount",
    ("amount", "weight", "bytes", "rate", "traffic"),
    "1",
)
DELAYS = Form("delays", "switch", "two switches and a number of cycles", ("amount", "cycles", "delay"), "")


def read_traffic(source: Source, fabric: Fabric) -> Traffic:
    """Each host that the source stands for sends the amount (default 1) to each that the destination stands for.

    Either is a GUID, a node name, a host name or a pattern with `*`, `?` or `[...]`. Amounts of a pair add up.
    """
    ends, switches = fabric.endpoints, len(fabric.switches)
    received: dict[bytes, np.ndarray] = {}
    for _, senders, receivers, amount in read_flows(source, endpoint_finder(fabric, ends.is_host)):
        if (key := receivers.tobytes()) not in received:
            received[key] = np.zeros(switches)
        np.add.at(received[key], ends.switch[senders], amount)

    # Hosts that are named by the same destinations share a row.
    named: list[tuple[bytes, ...]] = [()] * len(ends.ports)
    for receiver in received:
        for endpoint in np.frombuffer(receiver, np.int32).tolist():
            named[endpoint] += (receiver,)
    rows = {key: row for row, key in enumerate(dict.fromkeys(named))}
    supply = np.array([sum((received[receiver] for receiver in key), np.zeros(switches)) for key in rows])
    if not supply.any():
        raise InputError("the file holds no traffic", name_of(source))
    return Traffic(ints([rows[key] for key in named]), supply)


def endpoint_finder(fabric: Fabric, among: Bools) -> Callable[[str], Ints]:
    """A function from a GUID, name or pattern to those of some endpoints that it stands for."""
    candidates = np.flatnonzero(among)
    ports = [fabric.endpoints.ports[each] for each in candidates.tolist()]
    names = [" ".join(fabric.nodes[port.node].name.casefold().split()) for port in ports]

    def find(text: str) -> Ints:
        found, pattern = fabric.find(text), guid_or_name(text)
        if not found and isinstance(pattern, str) and set(pattern) & set("*?["):
            matches = [fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern} *") for name in names]
            found = candidates[matches].tolist()
        return ints([endpoint for endpoint in found if among[endpoint]])

    return find


def read_flows(
    source: Source, find: Callable[[str], Ints], form: Form = TRAFFIC
) -> Iterator[tuple[int, Ints, Ints, float]]:
    """Each entry's line, what `find` makes of its source and of its destination, and its amount."""
    find, line = cache(find), 0
    for line, sender, receiver, amount in _flows(source, form):
        for text in (sender, receiver):
            if not len(find(text)):
                raise InputError(f'no {form.node} matches "{text}"', name_of(source), line)
        yield line, find(sender), find(receiver), amount
    if not line:
        raise InputError(f"the file holds no {form.content}", name_of(source))


def _rows(source: Source) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, without the columns that do not."""
    lines = [(number, line) for number, line in enumerate(read_lines(source), 1) if not line.lstrip().startswith("#")]
    delimiter = max("\t;,", key=lambda mark: sum(mark in line for _, line in lines))
    rows: list[tuple[int, tuple[str, ...]]] = []
    for number, line in lines:
        try:
            cells = tuple(map(plain, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])))
        except csv.Error as error:
            raise InputError(f"this is not CSV: {error}", name_of(source), number) from None
        # A title above the table is a lone cell that is no row with spaces for commas.
        if any(cells) and (rows or any(cells[1:]) or re.search(r"\s[\d.]+$", cells[0])):
            rows.append((number, cells))
    used = list(map(any, zip_longest(*{tuple(map(bool, cells)) for _, cells in rows})))
    return ((number, list(compress(cells, used))) for number, cells in rows)


def _flows(source: Source, form: Form) -> Iterator[tuple[int, str, str, float]]:
    header: list[str] | None = None
    columns: list[int] = []
    for index, (number, cells) in enumerate(_rows(source)):
        width = len(cells) if cells[-1] else max(at for at, cell in enumerate(cells, 1) if cell)
        if not index and not cells[0]:
            header = cells[:width]
        elif not index and (columns := _columns(cells[:width], form, source, number)):
            pass
        elif columns and len(cells) > max(columns):
            sender, receiver, amount, *_ = *(cells[at] for at in columns), form.default
            yield number, sender, receiver, _amount(amount, source, number)
        elif header and width <= len(header):
            for receiver, cell in zip(header[1:], cells[1:width], strict=False):
                if cell or form.default:
                    yield number, cells[0], receiver, _amount(cell or "0", source, number)
        elif not (header or columns) and width in (2, 3):
            yield number, cells[0], cells[1], _amount([*cells, form.default][2], source, number)
        else:
            expected = f"at most {len(header)} cells" if header else "a cell for each heading" if columns else form.row
            raise InputError(f"expected {expected}, but the row has {width}", name_of(source), number)


def _columns(cells: list[str], form: Form, source: Source, line: int) -> list[int]:
    """Where source, destination and any amount stand, if this row is a heading."""
    kinds = *_ENDS, form.headings
    found = [at for words in kinds for at, cell in enumerate(cells) if cell.casefold() in words]
    named = [sum(cell.casefold() in words for cell in cells) for words in kinds]
    if not named[0]:
        nodes = [at for at, cell in enumerate(cells) if form.node in cell.casefold()]
        return [*nodes, *found] if named == [0, 0, 1] and len(nodes) == 2 else []
    if named == [1, 1, 0] and len(cells) == 3:
        return [*found, 3 - sum(found)]
    if named != [1, 1, int(len(cells) > 2)]:
        raise InputError(
            "name one column each source, destination and, if there are more, amount", name_of(source), line
        )
    return found


def _amount(text: str, source: Source, line: int) -> float:
    if not text:
        raise InputError("the amount is missing", name_of(source), line)
    try:
        amount = float(text)
    except ValueError:
        amount = math.nan
    if not 0 <= amount < 1e100:
        cause = f'the amount "{text}" is not a number of 0 or more, written with a decimal point and no separators'
        raise InputError(cause, name_of(source), line)
    return amount
