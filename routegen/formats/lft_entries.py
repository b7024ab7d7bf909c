"""The entries of one switch's linear forwarding table (LFT): parsing them, and finding the LID that each is for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from routegen.fabric import Fabric
from routegen.runtime.arrays import Bools, Bytes, Ints, ints
from routegen.runtime.compiled import helper, kernel, next_byte, unsigned, wide
from routegen.runtime.limits import MAX_LID, MAX_LMC, NO_ROUTE

MOST_ENTRIES = 2 * (MAX_LID + 1)  # in one table

Words = NDArray[np.int64]

_PATTERN_WORDS = 8
_LOWER_CASE = int.from_bytes(b" " * 8, "little")
_PORTGUID, _UNREACHABLE = (int.from_bytes(word, "little") for word in (b"portguid", b"unreacha"))
_NEWLINE, _SPACE, _HASH, _BRACKET, _ZERO, _NINE, _COLON, _A, _F, _X = b"\n #(09:afx"


class Entries(NamedTuple):
    """The lines of the table that is being read, in their order. The next table is written over them.

    The tables of a dump mostly differ in their ports alone. So each line with a GUID leaves a pattern, and if the line
    in its place in the next table fits that, only its port is parsed.
    """

    lid: Ints
    port: Bytes
    guid: Words  # the bits of the `portguid`, or 0
    line: Ints
    pattern: Words  # [entry, word]: the text from the start of the line to the byte after its GUID, in whole words
    pattern_size: Bytes  # in bytes; 0 if there is none

    @classmethod
    def empty(cls) -> "Entries":
        lid, line = np.zeros((2, MOST_ENTRIES), np.int32)
        port, pattern_size = np.zeros((2, MOST_ENTRIES), np.uint8)
        pattern = np.empty((MOST_ENTRIES, _PATTERN_WORDS), np.int64)
        return cls(lid, port, np.zeros(MOST_ENTRIES, np.int64), line, pattern, pattern_size)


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
        index = unsigned(count)
        end = _parse_by_pattern(text, words, start, entries, index)
        if end < 0:
            end = _parse_entry(text, words, start, entries, index)
        if end < 0:
            break
        entries.line[index] = line
        start, line, count = end + 1, line + 1, count + 1
    return start, count


@helper
def _parse_by_pattern(text: Bytes, words: Words, start: int, entries: Entries, index: int) -> int:
    """The end of the line, or -1 if it differs from the entry's pattern in more than the three digits of its port."""
    size, pattern = wide(entries.pattern_size[index]), entries.pattern[index]
    if not size or start + size > len(words):
        return -1
    first, second = words[unsigned(start)], words[unsigned(start + 8)]
    differs = (first ^ pattern[0]) << 8 | (second ^ pattern[1]) >> 16  # the port is in bytes 7 to 9
    for word in range(2, (size + 7) >> 3):
        differs |= words[unsigned(start + 8 * word)] ^ pattern[unsigned(word)]
    hundreds, tens, ones = (first >> 56 & 255) ^ _ZERO, (second & 255) ^ _ZERO, (second >> 8 & 255) ^ _ZERO
    port = 100 * hundreds + 10 * tens + ones
    if differs or tens > 9 or ones > 9 or port > NO_ROUTE:
        return -1
    entries.port[index], last = port, start + size - 1
    return last if text[unsigned(last)] == _NEWLINE else next_byte(text, _NEWLINE, last)


@helper
def _parse_entry(text: Bytes, words: Words, start: int, entries: Entries, index: int) -> int:
    """The end of the line, or -1 if it is no entry."""
    at = _skip_blanks(text, start)
    if text[unsigned(at)] != _ZERO or text[unsigned(at + 1)] | _SPACE != _X:
        return -1
    lid, lid_end = _hex_number(text, at + 2)
    port_start = _skip_blanks(text, lid_end)
    if text[unsigned(port_start)] == _COLON:
        port_start = _skip_blanks(text, port_start + 1)
    if lid_end == at + 2 or port_start == lid_end or not 0 <= lid <= MAX_LID:
        return -1
    at, port = port_start, 0
    while _ZERO <= text[unsigned(at)] <= _NINE and port <= NO_ROUTE:
        port, at = port * 10 + text[unsigned(at)] - _ZERO, at + 1
    if at == port_start:
        if at >= len(words) or words[at] | _LOWER_CASE != _UNREACHABLE:
            return -1
        port = NO_ROUTE
    else:
        # Only a comment may follow. More numbers would be the further ports of adaptive routing.
        mark = text[unsigned(_skip_blanks(text, at))]
        is_comment = (mark == _COLON) | (mark == _HASH) | (mark == _NEWLINE) | (mark == _BRACKET)
        if port > NO_ROUTE or text[unsigned(at)] > _SPACE or not is_comment:
            return -1
    end = next_byte(text, _NEWLINE, at)
    guid, guid_end = _port_guid(text, words, at, end)
    size = guid_end + 1 - start
    if not guid or port_start != start + 7 or at != start + 10 or size > min(8 * _PATTERN_WORDS, len(words) - start):
        size = 0
    for word in range((size + 7) >> 3):
        entries.pattern[index, word] = words[start + 8 * word]
    entries.lid[index], entries.port[index], entries.guid[index], entries.pattern_size[index] = lid, port, guid, size
    return end


@helper
def _skip_blanks(text: Bytes, at: int) -> int:
    while text[unsigned(at)] <= _SPACE and text[unsigned(at)] != _NEWLINE:
        at += 1
    return at


@helper
def _hex_number(text: Bytes, at: int) -> tuple[int, int]:
    """Its value and its end. It stops after 16 digits."""
    value, end = 0, at + 16
    while at < end:
        digit = wide(text[unsigned(at)])
        if not (_ZERO <= digit <= _NINE or _A <= digit | _SPACE <= _F):
            break
        value, at = (value << 4) + (digit & 15) + 9 * (digit >> 6), at + 1
    return value, at


@helper
def _port_guid(text: Bytes, words: Words, at: int, end: int) -> tuple[int, int]:
    """The number after the first `portguid 0x`, or 0, and its end. As in OpenSM, a space or a colon must end it."""
    while at + 11 < end and words[unsigned(at)] | _LOWER_CASE != _PORTGUID:
        at += 1
    if at + 11 >= end:
        return 0, end
    at = _skip_blanks(text, at + 8)
    if text[at] != _ZERO or text[at + 1] | _SPACE != _X:
        return 0, end
    guid, at = _hex_number(text, at + 2)
    return guid if text[at] <= _SPACE or text[at] == _COLON else 0, at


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
