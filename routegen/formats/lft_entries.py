"""The entries of one switch's linear forwarding table (LFT): parsing them, and finding the LID that each is for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from routegen.fabric import Fabric
from routegen.runtime.arrays import Bools, Bytes, Ints, ints
from routegen.runtime.compiled import helper, kernel, next_byte, wide
from routegen.runtime.limits import MAX_LID, MAX_LMC, NO_ROUTE

MOST_ENTRIES = 2 * (MAX_LID + 1)  # in one table

Words = NDArray[np.int64]

_LOWER_CASE = int.from_bytes(b" " * 8, "little")
_PORTGUID, _UNREACHABLE = (int.from_bytes(word, "little") for word in (b"portguid", b"unreacha"))
_TAB, _NEWLINE, _RETURN, _SPACE, _HASH, _BRACKET, _ZERO, _NINE, _COLON, _A, _F, _X = b"\t\n\r #(09:afx"


class Entries(NamedTuple):
    """The lines of the table that is being read, in their order. The next table is written over them."""

    lid: Ints
    port: Bytes
    guid: Words  # the bits of the `portguid`, or 0
    line: Ints
    digits: Words  # [entry, 2]: the text of a GUID of 16 digits. Tables repeat it, so it is seldom parsed again
    digits_guid: Words  # what that text stands for

    @classmethod
    def empty(cls) -> "Entries":
        lid, line = np.zeros((2, MOST_ENTRIES), np.int32)
        guid, digits_guid = np.zeros((2, MOST_ENTRIES), np.int64)
        digits = np.zeros((MOST_ENTRIES, 2), np.int64)
        return cls(lid, np.zeros(MOST_ENTRIES, np.uint8), guid, line, digits, digits_guid)


def words_of(text: Bytes) -> Words:
    """The eight bytes from each position of a text, as one number."""
    return np.ndarray(max(len(text) - 7, 0), "<i8", text, strides=(1,))


@kernel
def parse_entries(text: Bytes, words: Words, start: int, line: int, count: int, entries: Entries) -> tuple[int, int]:
    """Append lines of the form `0xLID [:] PORT [comment]` to the `count` entries that there are.

    `text` ends with a newline, `words` is `words_of(text)`, and `line` is the number of the line at `start`.
    Returns where the first other line starts, and the new count.
    """
    while start < len(text) and count < len(entries.lid):
        at = _skip_blanks(text, start)
        if text[at] != _ZERO or text[at + 1] | _SPACE != _X:
            break
        lid, lid_end = _hex_number(text, at + 2)
        port_start = lid_end
        while text[port_start] == _SPACE or text[port_start] == _COLON or text[port_start] == _TAB:
            port_start += 1
        if lid_end == at + 2 or port_start == lid_end or not 0 <= lid <= MAX_LID:
            break
        at, port = port_start, 0
        while _ZERO <= text[at] <= _NINE and port <= NO_ROUTE:
            port, at = port * 10 + text[at] - _ZERO, at + 1
        if at == port_start:
            if at >= len(words) or words[at] | _LOWER_CASE != _UNREACHABLE:
                break
            port = NO_ROUTE
        else:
            # Only a comment may follow. More numbers would be the further ports of adaptive routing.
            mark = text[_skip_blanks(text, at)]
            if port > NO_ROUTE or text[at] > _SPACE or mark not in (_HASH, _COLON, _NEWLINE, _BRACKET):
                break
        end = next_byte(text, _NEWLINE, at)
        entries.lid[count], entries.port[count], entries.line[count] = lid, port, line
        entries.guid[count] = _port_guid(text, words, at, end, entries, count)
        start, line, count = end + 1, line + 1, count + 1
    return start, count


@helper
def _skip_blanks(text: Bytes, at: int) -> int:
    while text[at] == _SPACE or text[at] == _TAB or text[at] == _RETURN:
        at += 1
    return at


@helper
def _hex_number(text: Bytes, at: int) -> tuple[int, int]:
    """Its value and its end. It stops after 16 digits."""
    value, end = 0, at + 16
    while at < end and (_ZERO <= text[at] <= _NINE or _A <= text[at] | _SPACE <= _F):
        value, at = (value << 4) + wide(text[at] & 15) + 9 * (text[at] > _NINE), at + 1
    return value, at


@helper
def _port_guid(text: Bytes, words: Words, at: int, end: int, entries: Entries, index: int) -> int:
    """The number after the first `portguid 0x` before `end`, or 0. As in OpenSM, a space or a colon must end it."""
    while at + 11 < end and words[at] | _LOWER_CASE != _PORTGUID:
        at += 1
    if at + 11 >= end:
        return 0
    at = _skip_blanks(text, at + 8)
    if text[at] != _ZERO or text[at + 1] | _SPACE != _X:
        return 0
    at += 2
    if at + 16 <= end and words[at] == entries.digits[index, 0] and words[at + 8] == entries.digits[index, 1]:
        guid, after = entries.digits_guid[index], at + 16
    else:
        guid, after = _hex_number(text, at)
        if after == at + 16:
            entries.digits[index, 0], entries.digits[index, 1] = words[at], words[at + 8]
            entries.digits_guid[index] = guid
    return guid if text[after] <= _SPACE or text[after] == _COLON else 0


class Placement(NamedTuple):
    """Where the entries of a table go. Most tables of a dump list the same LIDs in the same order, and share one."""

    lids: NDArray[np.intp]  # by entry; 0 for one that is for no port
    highest: int
    repeats: Ints  # [2, n]: pairs of entries, the earlier first, that are for one LID and so must agree
    by_guid: bool  # the LIDs as written are offsets into each port's range, as in a bundle


def place(fabric: Fabric, written: Ints, guids: Words, from_switch: bool) -> Placement:
    """The LID that OpenSM's file engine gives each entry (`remap_lid` in osm_ucast_file.c).

    A `portguid` outranks the LID as written, of which only the offset into the port's range counts. If the fabric lacks
    the port, the LID stands. `from_switch` says that the table was read from a switch, and not written for OpenSM.
    """
    ends, owner = fabric.endpoints, fabric.lid_owner
    known = ends.guid.view(np.int64)
    order = np.argsort(known)
    endpoint = order[np.searchsorted(known, guids, sorter=order).clip(max=len(order) - 1)]
    present: Bools = (guids != 0) & (known[endpoint] == guids)
    absent: Bools = (guids != 0) & ~present
    by_guid = not from_switch and bool(((written == 0) & (guids != 0)).sum() > 1)

    base = ends.lid[endpoint]
    size = ends.lid_count[endpoint] if fabric.lmc_known else np.where(ends.exit[endpoint] > 0, 1 << MAX_LMC, 1)
    in_range = (base <= written) & (written < base + size) & (fabric.lmc_known or not by_guid)
    offset = written % (size if by_guid else ends.lid_count[endpoint])
    lids = np.where(present & ~in_range, base + offset, written)
    if from_switch:
        # A switch names a virtual port's LID after the physical port, which has an entry of its own too.
        is_free = ~np.isin(written, np.flatnonzero(owner >= 0))
        lids = np.where(present & is_free & np.isin(endpoint, endpoint[present & in_range]), written, lids)
    lids[lids > MAX_LID] = 0

    # An absent port's entry yields to a later one. Where it is only an offset, it routes nothing that is in use.
    counted = np.flatnonzero(lids > 0)
    counted = counted[np.argsort(lids[counted], kind="stable")]
    pairs = np.array([counted[:-1], counted[1:]])[:, lids[counted[:-1]] == lids[counted[1:]]]
    yields = absent[pairs[0]] & (by_guid | ~absent[pairs[1]])
    lids[pairs[0, yields]] = 0
    if by_guid:
        lids[absent & ~np.isin(lids, lids[~absent])] = 0
    return Placement(lids.astype(np.intp), int(lids.max(initial=0)), ints(pairs[:, ~yields]), by_guid)
