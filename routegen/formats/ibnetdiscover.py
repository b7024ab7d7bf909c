"""The topology text that `ibnetdiscover` prints and ibsim loads.

Each cable stands in the records of both its nodes. What the format has no place for, the size of a switch's table and
a port's operational VLs, is written into the comments as `lft_size=` and `op_vls=`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from routegen.fabric import Address, Fabric, Kind, Link, Node, Port
from routegen.fabric.links import LANES_BY_CODE, RATE, WIDTH_BY_CODE
from routegen.formats.cabling import CUT_OFF, Cabling, End
from routegen.runtime.errors import InputError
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
_LFT_SIZE = _pattern(r"\blft_size=(\d{1,5})\b")
_VL_CODES = _pattern(r"\bv=([1-5])\b"), _pattern(r"\bop_vls=([1-5])\b")
# What stands where a rate should: after the far end's LID, or in the form of one.
_ODD_RATE = _pattern(r"\blid \d++ (?!lmc|slot|\w+=|[(#])(\S+)|\b(\d++x[a-z?]\S*)")
_IBSIM_OPTION = _pattern(r"([wse])=(\w+)")
_IBSIM_SPEEDS = {"s": {1: "SDR", 2: "DDR", 4: "QDR"}, "e": {1: "FDR", 2: "EDR", 4: "HDR", 8: "NDR"}}
_IBSIM_COMMAND = _pattern(r'(include|module) ["=]')

_KINDS = {"switch": Kind.SWITCH, "ca": Kind.ADAPTER, "hca": Kind.ADAPTER, "rt": Kind.ROUTER}
_WORDS = {Kind.SWITCH: ("Switch", "S"), Kind.ADAPTER: ("Ca", "H"), Kind.ROUTER: ("Rt", "R")}


@dataclass
class _Reader:
    cabling: Cabling
    last_line: int  # which is empty, unless the file ends in the middle of it
    far_guids: dict[Port, int] = field(default_factory=dict)  # the port GUID that each cable is said to lead to
    links: dict[str, Link | None] = field(default_factory=dict)  # by comment, which all cables to a switch repeat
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
        return InputError(cause, self.cabling.source, line or self.line)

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
            remedy = f". {CUT_OFF}" * (self.line == self.last_line)
            raise self.error(f"this is not a whole node or cable line: {text[:80]}{remedy}")
        elif _IBSIM_COMMAND.match(text):
            raise self.error("ibsim's include and module are not read; run ibnetdiscover on the emulated fabric")
        # All else is a heading, a banner, a prompt or a diagnostic. A record lost that way leaves cables with one end.

    def take_node(self, word: str, ports: str, node_id: str, comment: str | None) -> None:
        kind, cabling = _KINDS[word.lower()], self.cabling
        named = _GUID_ID.fullmatch(node_id)
        guid = int(named[1], 16) if named else self.next_guid[kind]
        self.next_guid[kind] = guid + (1 if kind is Kind.SWITCH else int(ports) + 1)
        _, name, tail = _split_at_name(comment or "")
        lft_size = _LFT_SIZE.search(tail) if kind is Kind.SWITCH else None
        self.node = Node(guid, kind, node_id if name is None else name, int(ports), int(lft_size[1]) if lft_size else 0)
        cabling.add_node(self.node, self.line)
        if (twin := cabling.guid_of_key.setdefault(_canonical(node_id), guid)) != guid:
            raise self.error(f'duplicate node "{node_id}": line {cabling.node_lines[twin]} has it too')
        if kind is Kind.SWITCH:
            self.take_address(Port(guid, 0), self.switch_port_guid or guid, tail)
        self.switch_port_guid, self.open_preamble = None, 0

    def take_cable(self, *groups: str) -> None:
        number, own_guid, far_id, far_number, far_guid, options, comment = groups
        if not self.node:
            raise self.error(f"a cable comes before any node. {CUT_OFF}")
        port = Port(self.node.guid, int(number))
        try:
            link = _ibsim_link(options) if options else self.links.get(comment)
            if not link:
                link = self.links[comment] = _link(_split_at_name(comment or "")[2])
        except InputError as error:
            is_cut = self.line == self.last_line
            raise self.error(f"{error}{'. Or the file ends in the middle of this line' * is_cut}") from None
        self.cabling.add_end(port, End(self.line, _canonical(far_id), int(far_number), link))
        if far_guid:
            self.far_guids[port] = int(far_guid, 16)
        if self.node.kind is not Kind.SWITCH:
            head = _split_at_name(comment or "")[0]
            self.take_address(port, int(own_guid, 16) if own_guid else port.node + port.number, head)

    def take_address(self, port: Port, guid: int, text: str) -> None:
        found = _LID.search(text)
        lid, lmc = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
        self.cabling.add_address(port, Address(guid, lid, lmc), self.line)

    def finish(self) -> Fabric:
        cabling, ends = self.cabling, self.cabling.ends
        if self.open_preamble:
            raise self.error(f"the file ends inside the record that starts here. {CUT_OFF}", self.open_preamble)
        if not cabling.nodes:
            raise InputError(
                "there is no Switch or Ca record, so this is not ibnetdiscover's output, nor any other fabric format",
                cabling.source,
            )
        fabric = cabling.fabric(origin=self.origin[1] if self.origin else None)
        for port, guid in self.far_guids.items():
            far = cabling.far_port(ends[port])
            if far in fabric.addresses and guid != fabric.addresses[far].guid:
                cause = f"line {ends[far].line} gives {cabling.name(far)} another port GUID"
                raise self.error(f"the ends of a cable disagree: {cause}", ends[port].line)
        if self.origin and self.origin[0] not in cabling.nodes:
            raise self.error(f"the node that the dump was taken from has no record. {CUT_OFF}", self.origin[2])
        # A cut in the last line's comment loses no cable, but could shorten a LID.
        last = next(reversed(ends.values()), None)
        if last and last.line == self.last_line and not last.link and ends[cabling.far_port(last)].link:
            raise self.error(f"the file ends in the middle of this line. {CUT_OFF}")
        return fabric


def _canonical(node_id: str) -> str:
    return node_id.lower() if node_id[1:2] == "-" and len(node_id) == 18 else node_id


def _split_at_name(comment: str) -> tuple[str, str | None, str]:
    """A description may hold quotes itself, so it runs from the comment's first quote to its last."""
    first, last = comment.find('"'), comment.rfind('"')
    return (
        (comment[:first], comment[first + 1 : last], comment[last + 1 :]) if first < last else (comment, None, comment)
    )


def _link(tail: str) -> Link | None:
    """From what follows the far end's name, if that gives a rate."""
    if rate := RATE.search(tail):
        return _link_from(tail[rate.start() :])
    odd = _ODD_RATE.search(tail)
    return Link.parse(odd[1] or odd[2]) if odd else None


@lru_cache(256)
def _link_from(text: str) -> Link:
    width, speed = RATE.findall(text)[0]
    codes = (pattern.search(text) for pattern in _VL_CODES)
    return Link(int(width), speed.upper(), *(LANES_BY_CODE[int(code[1])] if code else 0 for code in codes))


def _ibsim_link(options: str) -> Link:
    """ibsim's `w=`, `s=` and `e=` are PortInfo's masks of enabled widths, speeds and extended speeds. The best wins."""
    enabled: dict[str, list[Any]] = {}
    for key, mask in _IBSIM_OPTION.findall(options.lower()):
        meanings = _IBSIM_SPEEDS.get(key, WIDTH_BY_CODE)
        if not (mask.isdecimal() and len(mask) < 4 and int(key != "e") <= int(mask) <= sum(meanings)):
            raise InputError(f"{key}={mask[:20]} is no link rate that routegen knows")
        enabled[key] = [meaning for bit, meaning in meanings.items() if int(mask) & bit]
    return Link(max(enabled.get("w", [4])), (enabled.get("e") or enabled.get("s", ["SDR"]))[-1])


def parse(lines: list[str], source: str = "") -> Fabric:
    if not any(map(str.strip, lines)):
        raise InputError("the file is empty", source)
    reader = _Reader(Cabling(source), len(lines))
    for reader.line, text in enumerate(lines, 1):
        if text := text.strip():
            reader.take(text)
    return reader.finish()


def render(fabric: Fabric) -> Iterator[str]:
    """The fabric as `ibnetdiscover` would print it, a record at a time, switches first."""
    yield "#\n# Topology file: written by routegen\n#\n"
    for port, address in fabric.addresses.items():
        if address.guid == fabric.origin:
            yield f"# Initiated from node {port.node:016x} port {address.guid:016x}\n"
    lines = _cable_lines(fabric)
    for node in sorted(fabric.nodes.values(), key=lambda node: (node.kind is not Kind.SWITCH, node.guid)):
        word = _WORDS[node.kind][0]
        guid, tail = f"{word.lower()}guid={node.guid:#x}", ""
        if own := fabric.addresses.get(Port(node.guid, 0)):
            guid, tail = f"{guid}({own.guid:x})", f" base port 0 lid {own.lid} lmc {own.lmc}"
            tail += f" lft_size={node.lft_size}" if node.lft_size else ""
        yield f'\n{guid}\n{word}\t{node.ports} {_node_id(node)}\t\t# "{printable(node.name)}"{tail}\n'
        yield "".join(line for _, line in sorted(lines[node.guid]))


def _node_id(node: Node) -> str:
    return f'"{_WORDS[node.kind][1]}-{node.guid:016x}"'


def _cable_lines(fabric: Fabric) -> dict[int, list[tuple[int, str]]]:
    """By node, the number and the line of each port that has a cable."""
    nodes, addresses = fabric.nodes, fabric.addresses
    ids = {guid: _node_id(node) for guid, node in nodes.items()}
    remarks = {port: f'"{printable(nodes[port.node].name)}" lid {own.lid}' for port, own in addresses.items()}
    switches = {guid: remarks[Port(guid, 0)] for guid in fabric.switch_index}

    def described(port: Port) -> tuple[str, str, str]:
        """The port, its LID as its own line has it, and its name and LID as the far end's line has them."""
        if remark := switches.get(port.node):
            return f"[{port.number}]", "", remark
        own = addresses[port]
        return f"[{port.number}]({own.guid:x}) ", f"lid {own.lid} lmc {own.lmc} ", remarks[port]

    lines: dict[int, list[tuple[int, str]]] = {guid: [] for guid in nodes}
    for a, b, link in fabric.cables:
        (a_port, a_lid, a_remark), (b_port, b_lid, b_remark), rate = described(a), described(b), _rate(link)
        lines[a.node].append((a.number, f"{a_port}\t{ids[b.node]}{b_port}\t\t# {a_lid}{b_remark} {rate}\n"))
        lines[b.node].append((b.number, f"{b_port}\t{ids[a.node]}{a_port}\t\t# {b_lid}{a_remark} {rate}\n"))
    return lines


@lru_cache(256)
def _rate(link: Link) -> str:
    return f"{link}{_vl_code('v', link.lanes)}{_vl_code('op_vls', link.operational_lanes)}"


def _vl_code(key: str, lanes: int) -> str:
    return f" {key}={max(code for code, count in LANES_BY_CODE.items() if count <= lanes)}" if lanes else ""
