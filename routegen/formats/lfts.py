"""Linear forwarding tables (LFTs) as OpenSM's file engine loads them, and as OpenSM and the diagnostics print them."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from routegen.fabric import Fabric, Node
from routegen.formats.files import Source, name_of, opened, require_table_size
from routegen.formats.lft_entries import MOST_ENTRIES, Entries, Placement, parse_entries, place, words_of
from routegen.progress import steps
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bytes, Ints, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_SPARE_LINES, NO_ROUTE
from routegen.runtime.text import printable

ADAPTIVE = "adaptive routing, under which packets leave the forwarding tables, so no verdict on those would hold"

_HEADING = re.compile(
    rb"(?:unicast\s+lids.{0,500}?\sguid|dump_ucast_routes:\s+switch)\s+0x([0-9a-f]{1,16})\b", re.IGNORECASE
)
# The other lines of a dump, in lower case and without the spaces round them.
_REMARK = re.compile(rb"#|-[iwe]-\s|ibwarn:|\S*\s?iberror:|\S{1,64}@\S")  # the last is a shell's prompt
_CLOSING = re.compile(rb"[0-9]+\s+(valid\s+)?lids\s+dumped")
_PRIVATE_TABLE = re.compile(rb"plft_num\s*:\s*([0-9]+)$")
_ADAPTIVE = re.compile(rb"dump_ar|groups?\s+definition|static\s+port|lid\s+state|\bar[ _]?(?:lft|group)|\ben_sl\b")
_PART_OF_A_TABLE = re.compile(rb"unicast\s+lids|dump_ucast|plft|portguid|switch\s+0x|\sguid\s+0x")
_DIGIT = re.compile(rb"[0-9]")
_CUT_PORT = re.compile(rb"\s*0x[0-9a-f]+[\s:]+[0-9]{1,2}", re.IGNORECASE)  # the tools print three digits
_ODD_LINE_END = re.compile(rb"\r(?=[^\n])")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_CHUNK = 1 << 18  # small enough to stay in the processor's cache
_SWITCHES_AT_ONCE = 64
_LFT_BLOCK = 64  # LIDs


def comment_name(node: Node) -> str:
    """A name that OpenSM cannot mistake: it cuts lines at 1,023 bytes, and finds GUIDs by searching for `guid 0x`."""
    return printable(node.name)[:80].replace("0x", "0X")


def entry_blocks(routing: Routing, line: Callable[[int], bytes], lids: Ints | None = None) -> Iterator[bytes]:
    """By switch, its entries for `lids`, or else for all that are in use.

    `line` gives a LID's entry, of a fixed length, with `PPP ` in the place of the port.
    """
    lids = ints(np.flatnonzero(routing.fabric.lid_owner >= 0)) if lids is None else lids
    lines = np.frombuffer(b"".join(map(line, lids.tolist())), np.uint8).reshape(len(lids), -1).copy()
    port_field = lines[:, lines[0].tobytes().index(b"PPP ") :][:, :4].view(np.uint32)[:, 0]
    digits = np.frombuffer(b"%03d " * 256 % (*range(256),), np.uint32)
    for first in steps("Writing the tables", range(0, len(routing.fabric.switches), _SWITCHES_AT_ONCE)):
        for ports in routing.ports[lids, first : first + _SWITCHES_AT_ONCE].T:
            port_field[:] = digits[ports]
            yield (lines[ports != NO_ROUTE] if ports.max() == NO_ROUTE else lines).tobytes()


def render(routing: Routing) -> Iterator[bytes]:
    """The file, a switch at a time. Entries without a route are left out, since OpenSM refuses port 255.

    An entry names its port by GUID, and in the place of the LID has only the offset into the port's range. If the port
    is absent, OpenSM stores the entry under the number as written, and a real LID could overrun its table. An offset
    lands on LID 0, or on one that is too low for an end port. A switch may have that one, so the switches come last.
    A virtual port is unknown to OpenSM's file engine, so it goes by its LID.

    OpenSM's table has at least 64 entries. Only the offsets of LMC 7 go beyond those, and any end port that is present
    then makes it longer.
    """
    fabric, ends, owner = routing.fabric, routing.fabric.endpoints, routing.fabric.lid_owner
    guids, offsets, virtual = ends.guid[owner].tolist(), fabric.lid_offset.tolist(), fabric.is_virtual_lid
    used = np.flatnonzero(owner >= 0)
    # The base LID comes last of a port's, so its route is the one that stays if OpenSM runs with a lower LMC.
    order = np.lexsort((-fabric.lid_offset[used], ends.lid[owner[used]], ends.exit[owner[used]] == 0, ~virtual[used]))

    def line(lid: int) -> bytes:
        if virtual[lid]:
            return b"0x%04x PPP # virtual, 0x%016x\n" % (lid, guids[lid])
        return b"0x%04x PPP # portguid 0x%016x\n" % (offsets[lid], guids[lid])

    blocks, top = entry_blocks(routing, line, ints(used[order])), len(owner) - 1
    for node, lid, block in zip(fabric.switches, ends.lid.tolist(), blocks, strict=False):
        yield f"Unicast lids [0-{top}] of switch Lid {lid} guid {node.guid:#018x} ('{comment_name(node)}'):\n".encode()
        yield block


def holds_tables(source: Source) -> bool:
    if str(source) == "-":
        return False  # it cannot be read twice
    with opened(source) as stream:
        return bool(_HEADING.search(_cleaned(stream.read(1 << 16))))


class Dump(NamedTuple):
    """The tables of a fabric's switches."""

    ports: Bytes  # [LID, switch] -> port, up to the highest LID that the fabric or a table has
    damaged: dict[int, str]  # by switch, what is wrong with a table that is not whole
    hidden_lid: int  # one that the tool has left out of every table, or 0


def read(source: Source, fabric: Fabric) -> Bytes:
    """[LID, switch] -> port, for the LIDs of this fabric."""
    return read_all([source], fabric, name_of(source)).ports[: len(fabric.lid_owner)]


def read_all(sources: Sequence[Source], fabric: Fabric, name: str, *, tolerant: bool = False) -> Dump:
    """The tables in several files. `name` stands for them all in messages.

    A table that contradicts itself is an error. If `tolerant`, it counts as damaged, so that the others can be judged.
    """
    reader = _Reader(fabric, tolerant)
    for source in steps("Reading the tables", sources):
        reader.read_file(source)
    if not reader.seen:
        raise InputError("there is no `Unicast lids` or `dump_ucast_routes` line, so this holds no tables", name)
    table, top = reader.table, len(fabric.lid_owner) - 1
    damaged = {switch: "is missing" for switch in range(len(table)) if switch not in reader.seen} | reader.broken
    # dump_fts and ibroute stop a block short if the highest LID is the first of its block.
    is_hidden = reader.all_from_switches and top % _LFT_BLOCK == 0 and (table[:, top:] == NO_ROUTE).all()
    return Dump(np.ascontiguousarray(table.T), damaged, top if is_hidden else 0)


def _cleaned(text: bytes) -> bytes:
    """Without what terminals and editors add. A last CR may be half of a CRLF, so it stays."""
    if b"\r" in text or b"\xa0" in text:
        text = _ODD_LINE_END.sub(b"\n", text).replace("\u00a0".encode(), b" ")
    return _COLOUR.sub(b"", text) if b"\x1b" in text else text


class _Reader:
    """Collects tables as they stream by. A kernel takes each run of entries, and the lines between are judged here."""

    def __init__(self, fabric: Fabric, tolerant: bool) -> None:
        self.fabric, self.tolerant, self.entries = fabric, tolerant, Entries.empty()
        self.table = np.full((len(fabric.switches), len(fabric.lid_owner)), NO_ROUTE, np.uint8)
        self.seen: dict[int, str] = {}  # by switch, the file and line of its heading
        self.broken: dict[int, str] = {}
        self.all_from_switches = True
        self.name, self.line = "", 1
        self.switch: int | None = None  # whose table is open
        self.heading_line = self.count = 0
        self.placed: tuple[tuple[bytes, bytes, bool], Placement] | None = None

    def read_file(self, source: Source) -> None:
        self.name, self.line = name_of(source), 1
        rest, size, others, most_others = b"", 0, 0, MAX_SPARE_LINES + 16 * len(self.table)
        with opened(source) as stream:
            while (chunk := stream.read(_CHUNK)) or rest:
                if not chunk and _CUT_PORT.fullmatch(rest):
                    raise self._error("the file is cut off in the middle of this entry")
                text = _cleaned(rest + (chunk or b"\n"))
                if b"\0" in text:
                    self.line += text.count(b"\n", 0, text.index(b"\0"))
                    raise self._error("the file holds NUL bytes, so it is binary or UTF-16; save it as UTF-8 text")
                whole, size = text.rfind(b"\n") + 1, size + len(chunk)
                require_table_size(source, self.table.size, size, self.line - 1, 0 if whole else len(text))
                at, rest, data = 0, text[whole:], np.frombuffer(text, np.uint8, whole)
                while (at := self._read_entries(data, at)) < whole:
                    if (others := others + 1) > most_others:
                        limit = f"{most_others:,} lines that are no entries of a table"
                        raise self._error(f"the file is over the limit of {limit}")
                    end = text.index(b"\n", at)
                    self._read_other(text[at:end].strip().lower())
                    at, self.line = end + 1, self.line + 1
        self._close_table()

    def _read_entries(self, data: Bytes, at: int) -> int:
        if self.switch is not None:
            at, count = parse_entries(data, words_of(data), at, self.line, self.count, self.entries)
            self.line, self.count = self.line + count - self.count, count
            if count == MOST_ENTRIES:
                raise self._error(f"this table is over the limit of {MOST_ENTRIES:,} entries")
        return at

    def _read_other(self, line: bytes) -> None:
        """Pass over a line only if it cannot be a part of a table."""
        if line.startswith(b"0x"):
            outside = "this entry is in no switch's table: the heading above it is missing or damaged"
            raise self._error(outside if self.switch is None else "this is not a LID and a port in a switch's table")
        if not line or line.startswith(b"#"):
            return
        if heading := _HEADING.search(line):
            self._close_table()
            self.switch, self.heading_line = self.fabric.switch_index.get(int(heading[1], 16)), self.line
            if self.switch is None:
                raise self._error(f"the fabric has no switch 0x{heading[1].decode()}")
        elif closing := _CLOSING.match(line):
            self._close_table(is_whole=True, from_switch=bool(closing[1]))
        elif private := _PRIVATE_TABLE.match(line):
            if private[1].strip(b"0"):
                cause = (
                    "this switch has several private tables (PLFTs), and the dump does not say which port uses which"
                )
                raise self._error(cause)
        elif _REMARK.match(line):
            return
        elif _ADAPTIVE.search(line):
            raise self._error(f"this is a dump of {ADAPTIVE}")
        elif _PART_OF_A_TABLE.search(line) or (self.switch is not None and _DIGIT.search(line)):
            raise self._error("this line is neither a heading nor an entry of a table; it may be damaged")

    def _close_table(self, is_whole: bool = False, from_switch: bool = False) -> None:
        if (switch := self.switch) is None:
            return
        placement, ports = self._placement(from_switch), self.entries.port[: self.count]
        if contradiction := self._contradiction(placement):
            self.broken[switch] = f"is corrupt: in {self.name}, {contradiction}"
        if (more := placement.highest + 1 - self.table.shape[1]) > 0:
            more = max(more, self.table.shape[1] // 8)  # so that tables of rising length cost linear time
            self.table = np.pad(self.table, ((0, 0), (0, more)), constant_values=NO_ROUTE)
        row = np.full(self.table.shape[1], NO_ROUTE, np.uint8)
        order = slice(None, None, -1 if contradiction else 1)  # the first entry for a LID stands
        row[placement.lids[order]] = ports[order]
        row[0] = NO_ROUTE
        if switch in self.seen:
            self._require_same(switch, row)
            np.minimum(row, self.table[switch], out=row)
        elif not is_whole and row[self._last_lid(placement)] == NO_ROUTE:
            # ibroute can fail after the last entry, and some formats have no closing line, so the entries decide.
            last = placement.lids[(ports != NO_ROUTE) & (placement.lids > 0)][-1:].sum()
            self.broken.setdefault(switch, f"is corrupt: it breaks off after LID {last}")
        self.table[switch] = row
        self.seen.setdefault(switch, f"{self.name}:{self.heading_line}")
        self.all_from_switches &= from_switch
        self.switch, self.count = None, 0

    def _placement(self, from_switch: bool) -> Placement:
        lids, guids = self.entries.lid[: self.count], self.entries.guid[: self.count]
        key = lids.tobytes(), guids.tobytes(), from_switch
        if not self.placed or self.placed[0] != key:
            self.placed = key, place(self.fabric, lids, guids, from_switch)
        return self.placed[1]

    def _last_lid(self, placement: Placement) -> int:
        """The base LID that a whole table ends with."""
        lids = self.fabric.endpoints.lid[: len(self.table) if placement.by_guid else None]
        return int(lids[lids < len(self.fabric.lid_owner)].max(initial=0))

    def _contradiction(self, placement: Placement) -> str:
        """Names two entries of the open table that give one LID different ports, if there are any."""
        earlier, later = placement.repeats
        if not len(earlier) or not (differs := self.entries.port[earlier] != self.entries.port[later]).any():
            return ""
        pair = placement.repeats[:, np.flatnonzero(differs)[later[differs].argmin()]]
        lines, written = self.entries.line[pair].tolist(), self.entries.lid[pair]
        cause = f"lines {lines[0]} and {lines[1]} give LID {placement.lids[pair[0]]} different ports"
        if placement.by_guid and written[0] != written[1]:
            cause += f": the tables are for a higher LMC than the fabric's, which is {self.fabric.lmc}"
        elif self.tolerant:
            return cause
        raise InputError(cause, self.name, lines[1])

    def _require_same(self, switch: int, row: Bytes) -> None:
        """As the switch's earlier table. Only some tools list the entries of LIDs that are not in use."""
        earlier = self.table[switch]
        matters = (row != NO_ROUTE) & (earlier != NO_ROUTE)
        matters[: len(self.fabric.lid_owner)] |= self.fabric.lid_owner >= 0
        if (row != earlier)[matters].any():
            label = self.fabric.label(self.fabric.switches[switch].guid)
            cause = f"there is another table for {label} at {self.seen[switch]}, and the two differ; remove one"
            raise InputError(cause, self.name, self.heading_line)

    def _error(self, cause: str) -> InputError:
        return InputError(cause, self.name, self.line)
