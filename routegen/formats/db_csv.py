"""ibdiagnet's `db_csv`: tables of CSV, each between a line `START_NAME` and a line `END_NAME`.

`NODES`, `PORTS` and `LINKS` hold the fabric, and `SWITCHES` the sizes of the forwarding tables.
"""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from routegen.fabric import Address, Fabric, Kind, Link, Node, Port
from routegen.fabric.links import LANES_BY_CODE, WIDTH_BY_CODE
from routegen.formats.cable_lists import silent_neighbour
from routegen.formats.cabling import CUT_OFF, Cabling, End
from routegen.runtime.errors import InputError

_FLAGS = re.IGNORECASE | re.ASCII
SIGN = re.compile(r'\s*"?START_(NODES|PORTS|LINKS)"?[\s,;]*$', _FLAGS)
_MARK = re.compile(r'"?(START|END)_(\w+)[\s,;"]*', _FLAGS)
_NUMBER = re.compile(r"0x[0-9a-f]{1,16}|[0-9]{1,20}", _FLAGS)
_COLUMNS = {
    "NODES": ("NodeDesc", "NumPorts", "NodeType", "NodeGUID"),
    "PORTS": ("NodeGuid", "PortGuid", "PortNum", "LID", "LinkWidthActv", "LinkSpeedActv"),
    "LINKS": ("NodeGuid1", "PortNum1", "NodeGuid2", "PortNum2"),
    "SWITCHES": ("NodeGUID",),
}
_KINDS = {1: Kind.ADAPTER, 2: Kind.SWITCH, 3: Kind.ROUTER}
# A byte each for LinkSpeedActive, LinkSpeedExtActive, the vendor's speeds and LinkSpeedExtActive2.
_SPEEDS = {
    1: "SDR",
    2: "DDR",
    4: "QDR",
    1 << 8: "FDR",
    2 << 8: "EDR",
    4 << 8: "HDR",
    8 << 8: "NDR",
    1 << 16: "FDR10",
    1 << 24: "XDR",
}
_ACTIVE = 4  # a PortState


class _Record(NamedTuple):
    source: str
    line: int
    columns: dict[str, int]  # by name, in lower case
    cells: list[str]

    def text(self, column: str) -> str:
        at = self.columns.get(column.lower())
        return "" if at is None else self.cells[at].strip()

    def number(self, column: str) -> int:
        if not _NUMBER.fullmatch(text := self.text(column)):
            raise self.error(f'{column} is "{text[:40]}", which is not a whole number')
        return int(text, 16 if text[1:2] in ("x", "X") else 10)

    def optional(self, column: str) -> int:
        """0 if the dump does not say."""
        return 0 if self.text(column).upper() in ("", "N/A") else self.number(column)

    def port(self, suffix: str = "") -> Port:
        return Port(self.number(f"NodeGuid{suffix}"), self.number(f"PortNum{suffix}"))

    def error(self, cause: str) -> InputError:
        return InputError(cause, self.source, self.line)


def parse(lines: list[str], source: str) -> Fabric:
    sections, cabling = _sections(lines, source), Cabling(source)
    lft_sizes = {each.number("NodeGUID"): each.optional("LinearFDBCap") for each in sections.get("SWITCHES", ())}
    ports: dict[Port, _Record] = {}
    for record in sections["PORTS"]:
        if (first := ports.setdefault(record.port(), record)) is not record:
            raise record.error(f"line {first.line} lists this port too")

    def port_record(port: Port, wanted_by: _Record) -> _Record:
        if port.node not in cabling.nodes or port not in ports:
            section = "PORTS" if port.node in cabling.nodes else "NODES"
            raise wanted_by.error(f"{section} has no line for port {port.number} of {port.node:#018x}. {CUT_OFF}")
        return ports[port]

    def add_address(port: Port, record: _Record) -> None:
        address = Address(record.number("PortGuid"), record.number("LID"), record.optional("LMC"))
        if address.lid > 0xFFFF:
            raise record.error(f"{address.lid} is not a LID")
        cabling.add_address(port, address, record.line)

    for record in sections["NODES"]:
        guid, kind = record.number("NodeGUID"), _KINDS.get(record.number("NodeType"))
        if not kind:
            raise record.error("NodeType is not 1 (adapter), 2 (switch) or 3 (router)")
        lft_size = min(lft_sizes.get(guid, 0), 0xFFFF) if kind is Kind.SWITCH else 0
        cabling.add_node(Node(guid, kind, record.text("NodeDesc"), record.number("NumPorts"), lft_size), record.line)
        cabling.guid_of_key[guid] = guid
        if kind is Kind.SWITCH:
            add_address(Port(guid, 0), port_record(Port(guid, 0), record))

    for record in {frozenset((each.port("1"), each.port("2"))): each for each in sections["LINKS"]}.values():
        one, other = record.port("1"), record.port("2")
        for near, far in ((one, other), (other, one)):
            own = port_record(near, record)
            cabling.add_end(near, End(record.line, far.node, far.number, _link(own)))
            if cabling.nodes[near.node].kind is not Kind.SWITCH:
                add_address(near, own)

    # LINKS shows each cable once, so it is the switches' active ports that tell whether it is whole.
    for port, record in ports.items():
        port_record(port, record)
        is_switch_port = port.number and cabling.nodes[port.node].kind is Kind.SWITCH
        if is_switch_port and port not in cabling.ends and record.optional("PortState") == _ACTIVE:
            raise silent_neighbour(source, record.line)
    if not cabling.nodes:
        raise InputError("the file lists no node", source)
    return cabling.fabric(lmc_known=all(record.text("LMC").isdecimal() for record in ports.values()))


def _link(port: _Record) -> Link:
    width, speed = port.number("LinkWidthActv"), port.number("LinkSpeedActv")
    if width not in WIDTH_BY_CODE or speed not in _SPEEDS:
        raise port.error(f"LinkWidthActv {width} with LinkSpeedActv {speed} is no link rate that routegen knows")
    # Until a subnet manager has made a port active, its OpVLs is only the default of the hardware.
    codes = port.optional("VLCap"), port.optional("OpVLs") if port.optional("PortState") in (0, _ACTIVE) else 0
    if max(codes) > max(LANES_BY_CODE):
        raise port.error(f"VLCap and OpVLs are codes from 1 to {max(LANES_BY_CODE)}, not {max(codes)}")
    return Link(WIDTH_BY_CODE[width], _SPEEDS[speed], *(LANES_BY_CODE.get(code, 0) for code in codes))


def _sections(lines: list[str], source: str) -> dict[str, list[_Record]]:
    """Those that bear on the fabric. The others, such as counters and cables' serial numbers, are passed over."""
    sections: dict[str, list[_Record]] = {}
    name, start = "", 0
    for line, text in enumerate(lines, 1):
        if not (mark := _MARK.fullmatch(text.strip())):
            continue
        is_start, marked = mark[1].upper() == "START", mark[2].upper()
        if name and (is_start or marked != name):
            break
        if not name and not is_start:
            raise InputError(f"no START_{marked} comes before this line. {CUT_OFF}", source, line)
        if marked in sections:
            raise InputError(f"this is a second {marked} section; give one dump at a time", source, line)
        if not is_start and name in _COLUMNS:
            sections[name] = list(_records(name, lines[start : line - 1], start + 1, source))
        name, start = marked if is_start else "", line
    if name:
        raise InputError(f"the section that starts here has no END_{name}. {CUT_OFF}", source, start)
    if missing := [name for name in ("NODES", "PORTS", "LINKS") if name not in sections]:
        raise InputError(f"the file has no {missing[0]} section, so it does not show the whole fabric", source)
    return sections


def _records(section: str, lines: list[str], first_line: int, source: str) -> Iterator[_Record]:
    heading: list[str] = []
    columns: dict[str, int] = {}
    for line, text in enumerate(map(str.strip, lines), first_line):
        if not text.strip(",") or text.startswith("#"):
            continue
        try:
            cells = next(csv.reader([text], skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"this is not CSV: {error}", source, line) from None
        if not heading:
            heading, columns = cells, {name.strip().lower(): at for at, name in enumerate(cells)}
            if missing := [name for name in _COLUMNS[section] if name.lower() not in columns]:
                raise InputError(f"the heading of {section} has no column {missing[0]} between commas", source, line)
        elif len(cells) < len(heading) or any(cells[len(heading) :]):
            raise InputError(f"this row has {len(cells)} cells, and its heading {len(heading)}", source, line)
        else:
            yield _Record(source, line, columns, cells)
