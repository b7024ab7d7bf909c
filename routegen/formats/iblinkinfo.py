"""What `iblinkinfo` prints: by node or with `--line`, for all nodes or for switches only."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from routegen.fabric import Fabric, Kind, Link
from routegen.formats.cable_lists import (
    STAND_IN_GUID,
    ListedPort,
    Row,
    assemble,
    broken_line,
    silent_neighbour,
    whole_line,
    with_adapters,
)
from routegen.formats.cabling import CUT_OFF, PLANES
from routegen.runtime.errors import InputError

_FLAGS = re.IGNORECASE | re.ASCII
SIGN = re.compile(r".*?\]\s*==\(")
_HEADING = re.compile(r"(switch|ca|router)(?::|(?=\s+0x))\s*+(?:0x([0-9a-f]{16})\s)?(.*):", _FLAGS)
_PORT = r"(\w[\w/]*+)\[[^]]*\]"
_LINE = re.compile(
    rf'(?:0x([0-9a-f]{{16}})\s*)?(?:"(.*?)"\s*)?(?:(\d{{1,5}})\s+)?{_PORT}\s*==\((.*?)\)==>\s*'
    rf'(?:(?:0x([0-9a-f]{{16}})\s+)?(\d{{1,5}})\s+{_PORT}\s*"(.*)"\s*\(.*\)'
    r'|\[\s*\]\s*""\s*\(\s*\)|"Port not available")',
    _FLAGS,
)
_PART_OF_LINE = re.compile(r"==\(|\)==>|\d\[\s*\]|\A0x[0-9a-f]{16}", _FLAGS)
# ibdiagnet puts an adapter's PCI address before the number, as in `B12D0F0/1/1`.
_PORT_NUMBER = re.compile(r"(?:B\d+D\d+F\d+(?:/\d+)?/)?(\d{1,3})", _FLAGS)
_RATE = re.compile(r"\s*(\d+)x\s*([\d.]+)\s*gbps\s*(\(fdr10\))?", _FLAGS)
_KINDS = {"switch": Kind.SWITCH, "ca": Kind.ADAPTER, "router": Kind.ROUTER}


def parse(lines: list[str], source: str) -> Fabric:
    rows = list(_rows(lines, source))
    headings = {found[1].lower() for text in lines if (found := whole_line(_HEADING, text.strip()))}
    if not headings:
        # `--line` names no kinds, but only a switch has several ports under one GUID.
        ports = Counter(row.near.address.guid for row in rows)
        rows = [row._replace(near=row.near.as_switch()) if ports[row.near.address.guid] > 1 else row for row in rows]
    switches_only = headings <= {"switch"} and all(row.near.node.kind is Kind.SWITCH for row in rows)
    rows = list(_with_far_guids(rows, switches_only, source))
    return assemble(with_adapters(rows) if switches_only else rows, source)


def _rows(lines: list[str], source: str) -> Iterator[Row]:
    """Where a line does not give the GUID of the far end, that is 0."""
    heading = ListedPort.of(0, Kind.ADAPTER, "", 0, 0)
    for line, text in enumerate(map(str.strip, lines), 1):
        if found := whole_line(_LINE, text):
            guid, name, lid, port, state, far_guid, far_lid, far_port, far_name = found.groups()
            near = ListedPort.of(
                int(guid, 16) if guid else heading.node.guid,
                heading.node.kind,
                (name or heading.node.name).strip(),
                _port_number(port, source, line),
                int(lid) if lid else heading.address.lid,  # the oldest versions give it on a switch's first line only
            )
            heading = heading._replace(address=near.address)
            if far_port:
                number = _port_number(far_port, source, line)
                far = ListedPort.of(int(far_guid or "0", 16), Kind.ADAPTER, far_name.strip(), number, int(far_lid))
                yield Row(line, near, far, _link(state, source, line))
            elif near.number and "active" in state.lower():
                raise silent_neighbour(source, line)
            else:
                yield Row(line, near, None, None)
        elif found := whole_line(_HEADING, text):
            heading = ListedPort.of(int(found[2] or "0", 16), _KINDS[found[1].lower()], found[3], 0, 0)
        elif _PART_OF_LINE.search(text):
            raise broken_line(text, source, line, line == len(lines))


def _port_number(text: str, source: str, line: int) -> int:
    if found := _PORT_NUMBER.fullmatch(text):
        return int(found[1])
    cause = f'the port "{text[:40]}" has the label of the front panel, and forwarding tables need its number'
    raise InputError(f"{cause}. Use ibdiagnet's db_csv or net_dump, or the output of ibnetdiscover", source, line)


def _link(state: str, source: str, line: int) -> Link:
    rate = _RATE.match(state)
    if not rate:
        return Link.parse(state, source, line)
    return Link.from_signalling(rate[1], "FDR10" if rate[3] else rate[2], source, line)


def _with_far_guids(rows: list[Row], switches_only: bool, source: str) -> Iterator[Row]:
    """Without `--line`, a far end is named by its LID. One that has no line gets a stand-in for its GUID."""
    owners: dict[int, set[int]] = defaultdict(set)
    for row in rows:
        owners[row.near.address.lid].add(row.near.address.guid)
    for row in rows:
        if not row.far or row.far.address.guid:
            yield row
            continue
        node, number, (_, lid, *_) = row.far
        if len(owners[lid]) > 1 or (switches_only and not lid):
            is_xdr = row.link and row.link.speed == "XDR"
            cause = f", {PLANES}" if is_xdr and lid else ", so this cable is ambiguous. Use --line"
            raise InputError(f"several ports have LID {lid}{cause}", source, row.line)
        if not owners[lid] and not switches_only:
            raise InputError(f"this cable leads to LID {lid}, which has no line. {CUT_OFF}", source, row.line)
        guid = min(owners[lid], default=STAND_IN_GUID + lid)
        yield row._replace(far=ListedPort.of(guid, node.kind, node.name, number, lid))
