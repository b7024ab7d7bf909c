"""The subnet list: OpenSM's `opensm-subnet.lst`, ibdiagnet's `.lst`, and the `subnet.lst` of older tools."""

import re
from collections import defaultdict
from collections.abc import Iterator

from routegen.fabric import Address, Fabric, Kind, Link, Node
from routegen.formats.cable_lists import KINDS, ListedPort, Row, assemble, broken_line, from_the_other_end, whole_line

_FLAGS = re.IGNORECASE | re.ASCII
_END = (
    r"\{ (SW|CA|RT)\S* Ports:([0-9a-f]{2}) SystemGUID:\w+ NodeGUID:([0-9a-f]{16}) PortGUID:([0-9a-f]{16}) "
    r"VenID:\w+ DevID:\w+ Rev:\w+ \{(.*?)\} LID:([0-9a-f]{4}) PN:([0-9a-f]{2}) \}"
)
SIGN = re.compile(r"\s*\{\s*(SW|CA|RT)\S*\s+Ports:", _FLAGS)
_LINE = re.compile(
    rf"{_END} {_END} PHY=(\S+) LOG=(ACT|ARM|INI|DWN|DOWN)\w*(?: SPD=(\S*))?".replace(" ", r"\s+"), _FLAGS
)
_PART_OF_LINE = re.compile(r"\A\{|\b(Ports|PN|(System|Node|Port)GUID):[0-9a-f]|\bPHY=", _FLAGS)
_BY_OPENSM = re.compile(r"VenID:\w{6}\s", _FLAGS)  # other tools write eight digits
_FEWEST_SWITCH_PORTS = 8


def parse(lines: list[str], source: str) -> Fabric:
    rows = _with_true_kinds(list(_rows(lines, source)))
    if _shows_each_cable_once(rows, lines):
        rows += from_the_other_end(rows)
    return assemble(rows, source)


def parse_whole(lines: list[str], source: str) -> Fabric:
    """A list that OpenSM may still be writing. Only a whole one shows each cable from both its ends.

    OpenSM prints `??` for a rate that it does not know. That counts as the lowest here.
    """
    if lines[-1]:
        raise broken_line(lines[-1], source, len(lines), is_last=True)
    known = [text.replace("PHY=??", "PHY=1x").replace("SPD=??", "SPD=2.5") for text in lines]
    return assemble(list(_rows(known, source)), source)


def _rows(lines: list[str], source: str) -> Iterator[Row]:
    has_speeds = any("SPD=" in text.upper() for text in lines)  # lists from before DDR have none
    for line, text in enumerate(map(str.strip, lines), 1):
        if (found := whole_line(_LINE, text)) and has_speeds == (found[17] is not None):
            near, far, (width, state, speed) = found.groups()[:7], found.groups()[7:14], found.groups()[14:]
            if state.upper() in ("DWN", "DOWN"):
                yield Row(line, _port(*near), None, None)
            else:
                link = Link.from_signalling(width, speed if has_speeds else "SDR", source, line)
                yield Row(line, _port(*near), _port(*far), link)
        elif _PART_OF_LINE.search(text) and not text.startswith("#"):
            raise broken_line(text, source, line, line == len(lines))


def _port(*fields: str) -> ListedPort:
    kind, ports, node_guid, guid, name, lid, number = fields
    node = Node(int(node_guid, 16), KINDS[kind.upper()], name, int(ports, 16))
    return ListedPort(node, int(number, 16), Address(int(guid, 16), int(lid, 16)))


def _with_true_kinds(rows: list[Row]) -> list[Row]:
    """Some tools type every node as `CA`. But before XDR, only a switch had several ports under one GUID and LID."""
    numbers: dict[tuple[int, Address], set[int]] = defaultdict(set)
    for row in rows:
        for port in (row.near, row.far) if row.far and row.link and row.link.speed != "XDR" else ():
            numbers[port.node.guid, port.address].add(port.number)

    def retyped(port: ListedPort) -> ListedPort:
        is_wide = port.node.ports >= _FEWEST_SWITCH_PORTS and port.address.guid == port.node.guid
        is_switch = is_wide or len(numbers[port.node.guid, port.address]) > 1
        return port.as_switch() if is_switch and port.node.kind is Kind.ADAPTER else port

    return [row._replace(near=retyped(row.near), far=row.far and retyped(row.far)) for row in rows]


def _shows_each_cable_once(rows: list[Row], lines: list[str]) -> bool:
    """As opposed to from both ends, node by node, of which only the first few nodes may be left."""
    cables = [(row.near, row.far) for row in rows if row.far]
    near_ends = {(near.node.guid, near.number) for near, _ in cables}
    if not cables or any((far.node.guid, far.number) in near_ends for _, far in cables):
        return False
    # Were this the start of a list from both ends, each node before the last would have all its cables.
    finished = {guid for guid, _ in near_ends} - {cables[-1][0].node.guid}
    return any(far.node.guid in finished for _, far in cables) or not _BY_OPENSM.search(lines[rows[0].line - 1])
