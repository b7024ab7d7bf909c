"""Traffic as CSV: rows of `source, destination[, amount]`, or a matrix whose first cell is empty."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache, partial
from itertools import compress, zip_longest
from typing import NamedTuple

import numpy as np

from routegen.fabric import Fabric
from routegen.fabric.model import guid_or_name
from routegen.formats import hostlist
from routegen.formats.files import Source, name_of, plain, read_lines
from routegen.routing.demand import Traffic
from routegen.runtime.arrays import Bools, Ints, ints
from routegen.runtime.errors import InputError

Finder = Callable[[str], Ints]  # from a GUID, name or pattern to the nodes that it stands for
_Row = tuple[int, list[str]]  # a line's number and its cells

# A comma in the brackets of a node list parts no cells. A NUL, which no text file holds, hides it from `csv`.
_BRACKETS = re.compile(r"\[[0-9, -]+\]")
_QUOTED = re.compile(r'"[^"]*"')
_DELIMITERS = "\t;,"  # by preference, as a comma may also stand in a number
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
    ("amount", "weight", "bytes", "rate", "traffic", "volume", "demand", "size", "count", "value", "gb", "mb", "gbps"),
    "1",
)
DELAYS = Form("delays", "switch", "two switches and a number of cycles", ("amount", "cycles", "delay"), "")


class ListedTraffic(Traffic):
    """Traffic from a file. The simulator also needs to know which of a switch's hosts send."""

    entries: list[tuple[Ints, Ints, float]]  # the endpoints that send, those that receive, and the amount for each pair


def read_traffic(source: Source, fabric: Fabric) -> Traffic:
    """Read the traffic that routes are to be balanced for, from a CSV file.

    A row is `source, destination[, amount]`: each host that the source stands for sends the amount (default 1) to each
    host that the destination stands for. Either is a GUID, a node name, a host name, a node list such as `node[1-16]`,
    or a pattern with `*`, `?` or `[...]`. Amounts of the same pair add up. A matrix with an empty first cell works too.

    Parameters
    ----------
    source : str or path
        The file, or `-` for standard input.
    fabric : Fabric
        The fabric whose hosts the file names.

    Returns
    -------
    Traffic
        For the `traffic` parameter of `route`, `measure` and `simulate`.

    Raises
    ------
    InputError
        If a row is not understood, or names a host that the fabric lacks. The message names the line.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("job.csv").write_text("host[00000-00001],host00003,2.5")
    >>> traffic = routegen.read_traffic("job.csv", routegen.generate("mesh:4"))
    >>> float(traffic.supply.sum())
    5.0
    """
    ends, switches = fabric.endpoints, len(fabric.switches)
    received: dict[bytes, np.ndarray] = {}
    entries = [entry[1:] for entry in read_flows(source, endpoint_finder(fabric, ends.is_host))]
    for senders, receivers, amount in entries:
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
    traffic = ListedTraffic(ints([rows[key] for key in named]), supply)
    traffic.entries = entries
    return traffic


def endpoint_finder(fabric: Fabric, among: Bools) -> Finder:
    """A function from a GUID, name or pattern to those of some endpoints that it stands for."""
    candidates = np.flatnonzero(among)
    ports = [fabric.endpoints.ports[each] for each in candidates.tolist()]
    names = [" ".join(fabric.nodes[port.node].name.casefold().split()) for port in ports]

    def find(text: str) -> Ints:
        found, pattern = fabric.find(text), guid_or_name(text)
        if not found and isinstance(pattern, str) and set(pattern) & set("*?[") and not hostlist.is_only_a_list(text):
            matches = [fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern} *") for name in names]
            found = candidates[matches].tolist()
        return ints([endpoint for endpoint in found if among[endpoint]])

    return find


def read_flows(source: Source, find: Finder, form: Form = TRAFFIC) -> Iterator[tuple[int, Ints, Ints, float]]:
    """Each entry's line, what `find` makes of its source and of its destination, and its amount."""
    members, line = cache(partial(_members, find=find, node=form.node)), 0
    for line, sender, receiver, amount in _flows(source, find, form):
        try:
            senders, receivers = members(sender), members(receiver)
        except InputError as error:
            raise InputError(str(error), name_of(source), line) from None
        yield line, senders, receivers, amount
    if not line:
        raise InputError(f"the file holds no {form.content}", name_of(source))


def _members(text: str, find: Finder, node: str) -> Ints:
    """What a cell stands for: a name or pattern if it is one, or else a node list, whose every name must be there."""
    found = find(text)
    if len(found) and not re.search(r"\[[0-9]{2,}\]", text):
        return found
    listed = []
    for name in hostlist.expand(text) or [text]:
        listed.append(find(name))
        if not len(listed[-1]):
            if len(found):
                return found
            raise InputError(f'no {node} matches "{name}"' + f', which is in "{text[:80]}"' * (name != text))
    if len(found):  # such as `node[12]`, if there are node1 and node12
        raise InputError(f'"{text}" may be a number or a choice of digits; leave out the brackets, or use commas')
    return ints(np.unique(np.concatenate(listed)))


def _rows(source: Source) -> list[_Row]:
    """The rows that hold something."""
    lines = [
        (number, _BRACKETS.sub(lambda found: found[0].replace(",", "\0"), line))
        for number, line in enumerate(read_lines(source), 1)
        if line.strip() and not plain(line).lstrip('"').startswith("#")
    ]
    delimiter = _delimiter(line for _, line in lines)
    rows = []
    for number, line in lines:
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"this is not CSV: {error}", name_of(source), number) from None
        rows.append((number, [plain(cell).replace("\0", ",") for cell in cells]))
    return [row for row in rows if any(row[1])]


def _delimiter(lines: Iterable[str]) -> str:
    """That of the first row that has one."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    marks = ("".join(re.findall(f"[{_DELIMITERS}]", _QUOTED.sub("", line))) for line in lines)
    return sniffer.sniff(next(filter(None, marks), ","), _DELIMITERS).delimiter


def _without_empty_columns(rows: list[_Row]) -> list[_Row]:
    used = list(map(any, zip_longest(*{tuple(map(bool, cells)) for _, cells in rows})))
    return [(number, list(compress(cells, used))) for number, cells in rows]


def _width(cells: list[str]) -> int:
    """Without the empty cells at the end."""
    return max(at for at, cell in enumerate(cells, 1) if cell)


def _flows(source: Source, find: Finder, form: Form) -> Iterator[tuple[int, str, str, float]]:
    rows = _rows(source)
    start = next((at for at, (_, cells) in enumerate(rows) if any(cells[1:])), 0)
    titles, rows = rows[:start], rows[start:]
    if len(rows) > 1 or (rows and rows[0][1][0]):  # the heading of a matrix with no rows keeps its empty corner
        rows = _without_empty_columns(rows)
    if not rows:
        return
    first_line, first = rows[0]
    columns = _columns(first[: _width(first)], form, source, first_line)
    is_matrix = not columns and not first[0]
    # Above a table with no heading, a lone cell could as well be a row that lacks its commas.
    for line, (title, *_) in () if columns or is_matrix else titles:
        if any(re.search(r"\d", word) or len(find(word)) for word in re.split(r"[\s,;]+", title) if word):
            cause = f"expected {form.row}, but the row has 1 cell. If it is a title, start it with #"
            raise InputError(cause, name_of(source), line)

    headings = _width(first)
    for line, cells in rows[1:] if columns or is_matrix else rows:
        width = _width(cells)
        if columns and max(columns) < len(cells) and width <= headings:
            sender, receiver, amount, *_ = *(cells[at] for at in columns), form.default
            yield line, sender, receiver, _amount(amount, source, line)
        elif is_matrix and width <= headings <= len(cells):
            for receiver, cell in zip(first[1:headings], cells[1:], strict=False):
                if cell or form.default:
                    yield line, cells[0], receiver, _amount(cell or "0", source, line)
        elif not (columns or is_matrix) and width in (2, 3):
            yield line, cells[0], cells[1], _amount([*cells, form.default][2], source, line)
        else:
            expected = f"a cell for each heading, {headings} in all" if columns or is_matrix else form.row
            hint = ". Write numbers without commas" * (width > 3 and cells[width - 1].isdecimal() and not is_matrix)
            raise InputError(f"expected {expected}, but the row has {width}{hint}", name_of(source), line)


def _columns(cells: list[str], form: Form, source: Source, line: int) -> list[int]:
    """Where source, destination and any amount stand, if this row is a heading."""
    # A unit may follow the name, as in `Rate (Gb/s)`.
    names = [cell.casefold().partition("(")[0].strip() for cell in cells]
    sources, destinations, amounts = (
        [at for at, name in enumerate(names) if name in words] for words in (*_ENDS, form.headings)
    )
    if not sources:
        nodes = [at for at, cell in enumerate(cells) if form.node in cell.casefold()]
        return [*nodes, *amounts] if (len(nodes), len(destinations), len(amounts)) == (2, 0, 1) else []
    if (len(sources), len(destinations), len(amounts)) != (1, 1, int(sum(map(bool, cells)) > 2)):
        cause = f"name one column each source, destination and, if there are more, {form.headings[0]}"
        raise InputError(cause, name_of(source), line)
    return [*sources, *destinations, *amounts]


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
