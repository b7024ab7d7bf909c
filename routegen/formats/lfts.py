"""Forwarding tables as OpenSM's file engine loads them, and as OpenSM, `dump_fts` and `ibroute` print them."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from routegen.fabric import Fabric, Node
from routegen.formats.files import Source, name_of, opened, require_table_size
from routegen.progress import steps
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bytes, Ints
from routegen.runtime.compiled import kernel, next_byte
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_SPARE_LINES, NO_ROUTE
from routegen.runtime.text import printable

_HEADING = re.compile(
    rb"(?:unicast\s+lids.{0,500}?\sguid|dump_ucast_routes:\s+switch)\s+0x([0-9a-f]{1,16})\b", re.IGNORECASE
)
_ODD_LINE_END = re.compile(rb"\r(?=[^\n])")
_CHUNK = 1 << 18  # small enough to stay in the processor's cache
_SWITCHES_AT_ONCE = 64


def comment_name(node: Node) -> str:
    """A name that OpenSM cannot mistake: it cuts lines at 1,023 bytes, and finds GUIDs by searching for `guid 0x`."""
    return printable(node.name)[:80].replace("0x", "0X")


def entry_blocks(routing: Routing, line: Callable[[int], bytes]) -> Iterator[bytes]:
    """By switch, its entries. `line` gives a LID's, of a fixed length, with `PPP ` in the place of the port."""
    lids = np.flatnonzero(routing.fabric.lid_owner >= 0)
    lines = np.frombuffer(b"".join(map(line, lids.tolist())), np.uint8).reshape(len(lids), -1).copy()
    port_field = lines[:, lines[0].tobytes().index(b"PPP ") :][:, :4].view(np.uint32)[:, 0]
    digits = np.frombuffer(b"%03d " * 256 % (*range(256),), np.uint32)
    for first in steps("Writing the tables", range(0, len(routing.fabric.switches), _SWITCHES_AT_ONCE)):
        for ports in routing.ports[lids, first : first + _SWITCHES_AT_ONCE].T:
            port_field[:] = digits[ports]
            yield (lines[ports != NO_ROUTE] if ports.max() == NO_ROUTE else lines).tobytes()


def render(routing: Routing) -> Iterator[bytes]:
    """The file, a switch at a time. Entries without a route are left out, since OpenSM refuses port 255."""
    fabric, ends, top = routing.fabric, routing.fabric.endpoints, len(routing.fabric.lid_owner) - 1
    guids = ends.guid[fabric.lid_owner].tolist()
    blocks = entry_blocks(routing, lambda lid: b"0x%04x PPP # portguid 0x%016x\n" % (lid, guids[lid]))
    for node, lid, block in zip(fabric.switches, ends.lid.tolist(), blocks, strict=False):
        yield f"Unicast lids [0-{top}] of switch Lid {lid} guid {node.guid:#018x} ('{comment_name(node)}'):\n".encode()
        yield block


def holds_tables(source: Source) -> bool:
    if str(source) == "-":
        return False  # it cannot be read twice
    with opened(source) as stream:
        return bool(_HEADING.search(stream.read(1 << 16)))


def read(source: Source, fabric: Fabric) -> Bytes:
    """[LID, switch] -> port, for a fabric with the same LIDs."""
    return read_all([source], fabric, len(fabric.lid_owner), name_of(source))[0]


def read_all(sources: Sequence[Source], fabric: Fabric, lids: int, name: str) -> tuple[Bytes, dict[int, str]]:
    """[LID, switch] -> port from several files, and what is wrong with the tables that are not whole."""
    table = np.full((len(fabric.switches), lids), NO_ROUTE, np.uint8)
    closed: dict[int, bool] = {}
    for source in steps("Reading the tables", sources):
        for switch, earlier in _read_file(source, fabric, table, closed).items():
            if not np.array_equal(earlier, table[switch]):
                label = fabric.label(fabric.switches[switch].guid)
                raise InputError(f"an earlier file has another table for {label}; remove one", name_of(source))
    if not closed:
        raise InputError("there is no `Unicast lids` or `dump_ucast_routes` line, so this holds no tables", name)
    # ibroute can fail after the last entry, and some formats have no closing line, so the entries decide.
    last = fabric.endpoints.lid[fabric.endpoints.lid < lids].max(initial=0)
    damaged = {switch: "is missing" for switch in range(len(table)) if switch not in closed}
    for switch, row in enumerate(table):
        if not closed.get(switch, True) and row[last] == NO_ROUTE:
            damaged[switch] = f"is corrupt: it breaks off after LID {np.flatnonzero(row != NO_ROUTE).max(initial=0)}"
    return np.ascontiguousarray(table.T), damaged


def _read_file(source: Source, fabric: Fabric, table: Bytes, closed: dict[int, bool]) -> dict[int, Bytes]:
    """A kernel reads each run of entries as they stream by. Returns other files' whole tables that it replaced."""
    replaced: dict[int, Bytes] = {}
    whole_before = {switch for switch, is_closed in closed.items() if is_closed}
    switch, line, rest = None, np.ones(1, np.int32), b""
    size, passed_over, most_passed_over = 0, 0, MAX_SPARE_LINES + 16 * len(table)
    with opened(source) as stream:
        while (chunk := stream.read(_CHUNK)) or rest:
            text = rest + (chunk or b"\n")
            if b"\r" in text or b"\xa0" in text:
                # A last CR may be half of a CRLF, so it waits for the next chunk.
                text = _ODD_LINE_END.sub(b"\n", text).replace("\u00a0".encode(), b" ")
            whole = text.rfind(b"\n") + 1
            size += len(chunk)
            require_table_size(source, table.size, size, int(line[0]) - 1, 0 if whole else len(text))
            at, rest, data = 0, text[whole:], np.frombuffer(text, np.uint8, whole)
            while (at := at if switch is None else _read_entries(data, at, table[switch], line)) < whole:
                other = text[at : text.index(b"\n", at)]
                is_entry = other.lstrip()[:2].lower() == b"0x"
                if (passed_over := passed_over + (not is_entry)) > most_passed_over:
                    cause = f"the file is over the limit of {most_passed_over:,} lines that are no entries of a table"
                    raise InputError(cause, name_of(source), line[0])
                if heading := _HEADING.search(other):
                    if (switch := fabric.switch_index.get(int(heading[1], 16))) is None:
                        raise InputError(f"the fabric has no switch 0x{heading[1].decode()}", name_of(source), line[0])
                    if switch in whole_before:
                        replaced.setdefault(switch, table[switch].copy())
                    table[switch], closed[switch] = NO_ROUTE, False
                elif switch is not None and b"lids dumped" in other.lower():
                    closed[switch] = True
                elif is_entry and b"unreachable" not in other.lower():
                    raise InputError("this is not a LID and a port in a switch's table", name_of(source), line[0])
                at, line[0] = at + len(other) + 1, line[0] + 1
    return replaced


@kernel
def _read_entries(text: Bytes, start: int, row: Bytes, line: Ints) -> int:
    """Read lines of the form `0xLID PORT ...` or `0xLID : PORT ...`, and return where the first other line starts."""
    while start < len(text):
        at = start
        while text[at] == 32 or text[at] == 9:
            at += 1
        if text[at] != 48 or text[at + 1] | 32 != 120:
            break
        at, lid, port = at + 2, 0, 0
        lid_start = at
        while (48 <= text[at] <= 57 or 97 <= text[at] | 32 <= 102) and lid <= 0xFFFF:
            lid, at = lid * 16 + (text[at] & 15) + 9 * (text[at] > 57), at + 1
        lid_end = at
        while text[at] == 32 or text[at] == 9 or text[at] == 58:
            at += 1
        port_start = at
        while 48 <= text[at] <= 57 and port <= NO_ROUTE:
            port, at = port * 10 + text[at] - 48, at + 1
        if not lid_start < lid_end < port_start < at or lid > 0xFFFF or port > NO_ROUTE or text[at] > 32:
            break
        if lid < len(row):
            row[lid] = port
        start = next_byte(text, 10, at) + 1
        line[0] += 1
    return start
