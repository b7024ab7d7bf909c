"""What `ibnetdiscover -p` prints: a line for each port."""

import re
from collections.abc import Iterator

from routegen.fabric import Fabric, Link
from routegen.formats.cable_lists import KINDS, ListedPort, Row, assemble, broken_line, whole_line

_FLAGS = re.IGNORECASE | re.ASCII
_END = r"(SW|CA|RT)\s+(\d{1,5})\s+(\d{1,3})\s+0x([0-9a-f]{16})"
SIGN = re.compile(r"\s*(SW|CA|RT)\s+\d+\s+\d+\s+0x", _FLAGS)
_LINE = re.compile(rf"{_END}\s([^'-]*)(?:-\s*{_END}\s*\(\s*'(.*?)'\s+-\s+'(.*)'\s*\)|'(.*)')", _FLAGS)


def parse(lines: list[str], source: str) -> Fabric:
    return assemble(list(_rows(lines, source)), source)


def _rows(lines: list[str], source: str) -> Iterator[Row]:
    for line, text in enumerate(map(str.strip, lines), 1):
        if found := whole_line(_LINE, text):
            near, rate, far = found.groups()[:4], found[5], found.groups()[5:9]
            name, far_name, lone_name = found.groups()[9:]
            if lone_name is not None:
                yield Row(line, _port(lone_name, *near), None, None)
            else:
                link = Link.parse(rate, source, line) if rate.strip() else None
                yield Row(line, _port(name, *near), _port(far_name, *far), link)
        elif SIGN.match(text):
            raise broken_line(text, source, line, line == len(lines))


def _port(name: str, *fields: str) -> ListedPort:
    kind, lid, number, guid = fields
    return ListedPort.of(int(guid, 16), KINDS[kind.upper()], name, int(number), int(lid))
