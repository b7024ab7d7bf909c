"""ibdiagnet's `net_dump`: for each switch, a table of its ports and what they lead to."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from routegen.fabric import Fabric, Kind, Link
from routegen.formats.cable_lists import (
    ListedPort,
    Row,
    assemble,
    broken_line,
    silent_neighbour,
    whole_line,
    with_adapters,
)
from routegen.formats.cabling import CUT_OFF
from routegen.runtime.errors import InputError

_FLAGS = re.IGNORECASE | re.ASCII
_SWITCH = re.compile(r'"(.*)"\s*,[^,"]*,\s*0x([0-9a-f]{1,16})\s*,\s*LID\s+(\d{1,5})', _FLAGS)
SIGN = re.compile(r'\s*".{0,200}"\s*,[^,"]*,\s*0x[0-9a-f]+\s*,\s*LID\s', _FLAGS)
_COLUMNS = re.compile(r"#\s*:.*", _FLAGS)
_PART_OF_LINE = re.compile(r'\A"|\A[\w/]+\s*:\s*\d+\s*(:|\Z)|:\s*(ACT|ARM|INI|DOWN)\s*:|:\s*0x\w+\s*:', _FLAGS)
_NEEDED = ("#", "sta", "lwa", "lsa", "neighbor guid", "n#", "nlid", "neighbor description")
_STATES = ("act", "arm", "ini", "down")


class _Line(NamedTuple):
    number: int
    switch: ListedPort
    cells: dict[str, str]  # by the name of their column


def parse(lines: list[str], source: str) -> Fabric:
    ports = list(_port_lines(lines, source))
    # The columns `#` and `N#` hold the labels of the front panel, such as `1/16/2`, and `IB#` the port's number.
    numbers = {(port.switch.node.guid, port.cells["#"]): _port_number(port, source) for port in ports}
    switches = {guid for guid, _ in numbers}

    def row(port: _Line) -> Row:
        line, switch, cells = port
        near = switch._replace(number=_port_number(port, source))
        if not cells["neighbor guid"] or cells["sta"].lower() == "down":
            if near.number and cells["sta"].lower() == "act":
                raise silent_neighbour(source, line)
            return Row(line, near, None, None)
        far = re.fullmatch(
            r'0x([0-9a-f]{1,16}):(\d{1,5}):"(.*)"',
            ":".join(cells[column] for column in ("neighbor guid", "nlid", "neighbor description")),
            _FLAGS,
        )
        if not far:
            raise broken_line(lines[line - 1].strip(), source, line, line == len(lines))
        guid, label = int(far[1], 16), cells["n#"]
        ending = re.search(r"(?<!\d)\d{1,3}\Z", label, _FLAGS)  # an adapter's label ends in the port's number
        number = numbers.get((guid, label)) if guid in switches else ending and int(ending[0])
        if not number:
            raise InputError(f'this cable leads to a port "{label}" that the file lacks. {CUT_OFF}', source, line)
        link = Link.from_signalling(cells["lwa"], cells["lsa"], source, line)
        return Row(line, near, ListedPort.of(guid, Kind.ADAPTER, far[3], number, int(far[2])), link)

    return assemble(with_adapters([row(port) for port in ports]), source)


def _port_lines(lines: list[str], source: str) -> Iterator[_Line]:
    switch, columns, bare_heading = None, list[str](), 0
    for line, text in enumerate(map(str.strip, lines), 1):
        # The last column is a description, which may hold colons.
        cells = dict(zip(columns, map(str.strip, text.split(":", len(columns) - 1)), strict=False))
        if found := whole_line(_SWITCH, text):
            if bare_heading:
                break
            switch, bare_heading = ListedPort.of(int(found[2], 16), Kind.SWITCH, found[1], 0, int(found[3])), line
        elif whole_line(_COLUMNS, text):
            columns = [" ".join(name.lower().split()) for name in text.split(":")]
            if missing := [name for name in _NEEDED if name not in columns]:
                raise InputError(f'this heading lacks the column "{missing[0]}"', source, line)
        elif text.startswith("#"):
            continue
        elif switch and cells.keys() >= set(_NEEDED) and cells["sta"].lower() in _STATES:
            bare_heading = 0
            yield _Line(line, switch, cells)
        elif switch and cells.get("sta", "").lower() == "down":  # such a line may stop short
            bare_heading = 0
            yield _Line(line, switch, dict.fromkeys(columns, "") | cells)
        elif _PART_OF_LINE.search(text):
            raise broken_line(text, source, line, line == len(lines))
    if bare_heading:
        raise InputError(f"no port follows the heading of this switch. {CUT_OFF}", source, bare_heading)


def _port_number(port: _Line, source: str) -> int:
    text = port.cells.get("ib#", port.cells["#"])
    if not re.fullmatch(r"[0-9]{1,3}", text):
        raise InputError(f'"{text[:40]}" is not the number of a port', source, port.number)
    return int(text)
