"""The topology text that `ibnetdiscover` prints and ibsim loads.

Each cable stands in the records of both its nodes. The reader insists on that, which is how it knows that a dump
is whole.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from routegen.fabric import Address, Cable, Fabric, Kind, Link, Node, Port
from routegen.fabric.links import RATE
from routegen.formats.cabling import CUT_OFF, End, paired
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LMC, MAX_PORTS
from routegen.runtime.text import printable


def _pattern(text: str) -> re.Pattern[str]:
    """A space stands for any spacing, or none: terminals and editors lose tabs."""
    return re.compile(text.replace(" ", r"\s*+"), re.IGNORECASE | re.ASCII)


_GUID = r"(?:0x)?([0-9a-f]{1,16})"
_PORT = rf"\[ (\d{{1,4}}) \] (?:\[ ext \d+ \])? (?:\( {_GUID} \))?"
_NODE = _pattern(r'(switch|ca|hca|rt) (\d{1,4}) "([^"]+)" (?:#(.*))?')
_NODE_START = _pattern(r'(switch|ca|hca|rt) (\d+ ("|$)|"|$)')
SIGN = _pattern(r' (switch|ca|hca|rt) \d+ "')
_CABLE = _pattern(rf'{_PORT} "([^"]+)" {_PORT} ((?:[wse]=\w+ )*)(?:#(.*))?')
_CABLE_START = _pattern(r"\[ (\d+ (\]|$)|$)")
_NODE_GUID = _pattern(rf"(switch|h?ca|rt)guids? = {_GUID}\b (?:\( {_GUID} \))?")
_PREAMBLE = _pattern(r"(vendid|devid|sysimgguid|switchguid|caguid|rtguid) =")
_ORIGIN = _pattern(rf"# initiated from node {_GUID} port {_GUID}")
_GUID_ID = _pattern(r"[shr]-([0-9a-f]{16})")
_LID = _pattern(r"lid (\d{1,6})(?: lmc (\d{1,3}))?")
_VL_CAP = _pattern(r"\bv=([1-5])\b")
_IBSIM_OPTION = _pattern(r"([ws])=(\d{1,3})")
_IBSIM_COMMAND = _pattern(r'(include|module) ["=]')

_KINDS = {"switch": Kind.SWITCH, "ca": Kind.ADAPTER, "hca": Kind.ADAPTER, "rt": Kind.ROUTER}
_WORDS = {Kind.SWITCH: ("Switch", "S"), Kind.ADAPTER: ("Ca", "H"), Kind.ROUTER: ("Rt", "R")}
_LANES_BY_CAP = {1: 1, 2: 2, 3: 4, 4: 8, 5: 15}


class _End(NamedTuple):
    """One line of a record: a cable as one of its ports sees it."""

    line: int
    far_id: str
    far_number: int
    far_guid: str | None
    link: Link | None


@dataclass
class _Reader:
    source: str
    nodes: dict[int, Node] = field(default_factory=dict)
    node_lines: dict[int, int] = field(default_factory=dict)
    guid_of_id: dict[str, int] = field(default_factory=dict)
    ends: dict[Port, _End] = field(default_factory=dict)
    addresses: dict[Port, Address] = field(default_factory=dict)
    port_guid_lines: dict[int, int] = field(default_factory=dict)
    # Where the file gives none, GUIDs count up as in ibsim, so that the tables load into its emulation of the file.
    next_guid: dict[Kind, int] = field(
        default_factory=lambda: {Kind.ADAPTER: 0x100000, Kind.SWITCH: 0x200000, Kind.ROUTER: 0x300000}
    )
    switch_port_guid: int | None = None
    origin: tuple[int, int, int] | None = None  # node GUID, port GUID, line
    node: Node | None = None
    open_preamble: int = 0  # the line at which a record began whose node is still to come
    line: int = 0

    def error(self, cause: str, line: int = 0) -> InputError:
        return InputError(cause, self.source, line or self.line)

    def take(self, text: str) -> None:
        if found := _CABLE.fullmatch(text):
            self.take_cable(*found.groups())
        elif found := _NODE.fullmatch(text):
            self.take_node(*found.groups())
        elif found := _NODE_GUID.match(text):
            self.next_guid[_KINDS[found[1].lower()]] = int(found[2], 16)
            self.switch_port_guid = int(found[3], 16) if found[3] else None
            self.open_preamble = self.open_preamble or self.line
        elif _PREAMBLE.match(text):
            self.open_preamble = self.open_preamble or self.line
        elif found := _ORIGIN.match(text):
            self.origin = int(found[1], 16), int(found[2], 16), self.line
        elif _NODE_START.match(text) or (self.node and _CABLE_START.match(text)):
            raise self.error(f"this is not a whole node or cable line: {text[:80]}. {CUT_OFF}")
        elif _IBSIM_COMMAND.match(text):
            raise self.error("ibsim's include and module are not read; run ibnetdiscover on the emulated fabric")
        # All else is a heading, a banner, a prompt or a diagnostic. A record lost that way leaves cables with one end.

    def take_node(self, word: str, ports: str, node_id: str, comment: str | None) -> None:
        kind = _KINDS[word.lower()]
        if not 1 <= int(ports) <= MAX_PORTS:
            raise self.error(f"a node has 1 to {MAX_PORTS} ports, not {ports}")
        named = _GUID_ID.fullmatch(node_id)
        guid = int(named[1], 16) if named else self.next_guid[kind]
        self.next_guid[kind] = guid + (1 if kind is Kind.SWITCH else int(ports) + 1)
        if guid in self.nodes:
            raise self.error(f"duplicate GUID {guid:#018x}: line {self.node_lines[guid]} has it too")
        if (twin := self.guid_of_id.setdefault(_canonical(node_id), guid)) != guid:
            raise self.error(f'duplicate node "{node_id}": line {self.node_lines[twin]} has it too')
        _, name, tail = _split_at_name(comment or "")
        self.node = self.nodes[guid] = Node(guid, kind, printable(node_id if name is None else name), int(ports))
        self.node_lines[guid], self.open_preamble = self.line, 0
        if kind is Kind.SWITCH:
            self.take_address(Port(guid, 0), self.switch_port_guid or guid, tail)
        self.switch_port_guid = None

    def take_cable(self, *groups: str) -> None:
        number, own_guid, far_id, far_number, far_guid, options, comment = groups
        if not self.node:
            raise self.error(f"a cable comes before any node. {CUT_OFF}")
        port = Port(self.node.guid, int(number))
        if not 1 <= port.number <= self.node.ports:
            raise self.error(f'"{self.node.name}" has ports 1 to {self.node.ports}, but this is port {number}')
        if port in self.ends:
            raise self.error(
                f'port {number} of "{self.node.name}" is used twice: line {self.ends[port].line} has it too'
            )
        head, _, tail = _split_at_name(comment or "")
        link = _ibsim_link(options) if options else _link(tail)
        self.ends[port] = _End(self.line, far_id, int(far_number), far_guid, link)
        if self.node.kind is not Kind.SWITCH:
            self.take_address(port, int(own_guid, 16) if own_guid else port.node + port.number, head)

    def take_address(self, port: Port, guid: int, text: str) -> None:
        if not 0 < guid < 1 << 64 or port.node >= 1 << 64:
            raise self.error(f"{guid:#x} is not a valid port GUID")
        if (first := self.port_guid_lines.setdefault(guid, self.line)) != self.line:
            raise self.error(f"duplicate port GUID {guid:#018x}: line {first} has it too")
        found = _LID.search(text)
        lid, lmc = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
        if lmc > MAX_LMC:
            raise self.error(f"LMC is at most {MAX_LMC}, not {lmc}")
        self.addresses[port] = Address(guid, lid, lmc)

    def far_port(self, port: Port) -> Port:
        end = self.ends[port]
        if (guid := self.guid_of_id.get(_canonical(end.far_id))) is None:
            raise self.error(f'this cable leads to "{end.far_id}", which has no record. {CUT_OFF}', end.line)
        return Port(guid, end.far_number)

    def cables(self) -> tuple[Cable, ...]:
        ends = {port: End(end.line, self.far_port(port), end.link) for port, end in self.ends.items()}
        cables = paired(ends, self.nodes, self.source)
        for port, end in self.ends.items():
            far = ends[port].far
            if end.far_guid and far in self.addresses and int(end.far_guid, 16) != self.addresses[far].guid:
                cause = f'line {ends[far].line} gives port {far.number} of "{self.nodes[far.node].name}"'
                raise self.error(f"the ends of a cable disagree: {cause} another port GUID", end.line)
        return cables

    def finish(self, unterminated: str) -> Fabric:
        if self.open_preamble:
            raise self.error(f"the file ends inside the record that starts here. {CUT_OFF}", self.open_preamble)
        if not self.nodes:
            raise InputError(
                "there is no Switch or Ca record, so this is not ibnetdiscover's output, nor any other fabric format",
                self.source,
            )
        cables = self.cables()
        if self.origin and self.origin[0] not in self.nodes:
            raise self.error(f"the node that the dump was taken from has no record. {CUT_OFF}", self.origin[2])
        # A cut in the last line's comment loses no cable, but could shorten a LID.
        if unterminated and self.ends:
            port, end = next(reversed(self.ends.items()))
            if end.line == self.line and not end.link and self.ends[self.far_port(port)].link:
                raise self.error(f"the file ends in the middle of this line. {CUT_OFF}")
        return Fabric(self.nodes, cables, self.addresses, self.origin[1] if self.origin else None, self.source)


def _canonical(node_id: str) -> str:
    return node_id.lower() if node_id[1:2] == "-" and len(node_id) == 18 else node_id


def _split_at_name(comment: str) -> tuple[str, str | None, str]:
    """A description may hold quotes itself, so it runs from the comment's first quote to its last."""
    first, last = comment.find('"'), comment.rfind('"')
    return (
        (comment[:first], comment[first + 1 : last], comment[last + 1 :]) if first < last else (comment, None, comment)
    )


def _link(tail: str) -> Link | None:
    rate = RATE.search(tail)
    return _link_from(tail[rate.start() :]) if rate else None


@lru_cache(256)
def _link_from(text: str) -> Link:
    cap = _VL_CAP.search(text)
    width, speed = RATE.findall(text)[0]
    return Link(int(width), speed.upper(), _LANES_BY_CAP[int(cap[1])] if cap else 0)


def _ibsim_link(options: str) -> Link:
    """ibsim's `w=` and `s=` are PortInfo's masks of enabled widths and speeds; the best one wins."""
    masks = {key.lower(): int(value) for key, value in _IBSIM_OPTION.findall(options)}
    widths = [width for bit, width in enumerate((1, 4, 8, 12, 2)) if masks.get("w", 0) >> bit & 1]
    speeds = [speed for bit, speed in enumerate(("SDR", "DDR", "QDR")) if masks.get("s", 0) >> bit & 1]
    return Link(max(widths, default=4), speeds[-1] if speeds else "SDR")


def parse(lines: list[str], source: str = "") -> Fabric:
    if not any(map(str.strip, lines)):
        raise InputError("the file is empty", source)
    reader = _Reader(source)
    for reader.line, text in enumerate(lines, 1):
        if text := text.strip():
            reader.take(text)
    return reader.finish(lines[-1])


def render(fabric: Fabric) -> Iterator[str]:
    """The fabric as `ibnetdiscover` would print it, a record at a time, switches first."""
    yield "#\n# Topology file: written by routegen\n#\n"
    for port, address in fabric.addresses.items():
        if address.guid == fabric.origin:
            yield f"# Initiated from node {port.node:016x} port {address.guid:016x}\n"
    for node in sorted(fabric.nodes.values(), key=lambda node: (node.kind is not Kind.SWITCH, node.guid)):
        word = _WORDS[node.kind][0]
        guid, tail = f"{word.lower()}guid={node.guid:#x}", ""
        if own := fabric.addresses.get(Port(node.guid, 0)):
            guid, tail = f"{guid}({own.guid:x})", f" base port 0 lid {own.lid} lmc {own.lmc}"
        yield f'\n{guid}\n{word}\t{node.ports} {_node_id(node)}\t\t# "{printable(node.name)}"{tail}\n'
        ports = (Port(node.guid, number) for number in range(1, node.ports + 1))
        yield "".join(_cable_line(fabric, port) for port in ports if port in fabric.far_end)


def _node_id(node: Node) -> str:
    return f'"{_WORDS[node.kind][1]}-{node.guid:016x}"'


def _cable_line(fabric: Fabric, port: Port) -> str:
    far, link = fabric.far_end[port]
    node, own, theirs = fabric.nodes[far.node], fabric.addresses.get(port), fabric.addresses.get(far)
    near_text = f"[{port.number}]({own.guid:x}) " if own else f"[{port.number}]"
    far_text = f"[{far.number}]({theirs.guid:x}) " if theirs else f"[{far.number}]"
    lid_text = f"lid {own.lid} lmc {own.lmc} " if own else ""
    far_lid = (theirs or fabric.addresses[Port(far.node, 0)]).lid
    cap = f" v={max(cap for cap, lanes in _LANES_BY_CAP.items() if lanes <= link.lanes)}" if link.lanes else ""
    return (
        f'{near_text}\t{_node_id(node)}{far_text}\t\t# {lid_text}"{printable(node.name)}" lid {far_lid} {link}{cap}\n'
    )
