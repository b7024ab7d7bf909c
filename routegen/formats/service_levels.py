"""Path SLs and SL2VL maps, as ibdmchk takes them and as OpenSM dumps them."""

import re
from collections.abc import Iterator

import numpy as np

from routegen.fabric import Fabric
from routegen.formats.files import Source, name_of, plain, table_lines
from routegen.routing.model import Levels
from routegen.runtime.arrays import Bytes, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_PORTS, SERVICE_LEVELS

_HEADING = re.compile(r"(?:channel\s+adapter|switch|router)\s+0x([0-9a-f]{1,16})\s*,", re.IGNORECASE)


def _rows(source: Source, entries: int) -> Iterator[tuple[int, int, list[str]]]:
    """Line, GUID and fields. In OpenSM's form the GUID is in a heading, and the row has a colon."""
    guid = None
    for number, text in enumerate(map(plain, table_lines(source, entries)), 1):
        words = text.replace(":", " ").split()
        if not words or not words[0][0].isdigit():
            guid = int(found[1], 16) if (found := _HEADING.match(text)) else guid
        elif ":" in text and guid is not None:
            yield number, guid, words
        elif re.fullmatch(r"0[xX][0-9a-fA-F]+", words[0]):
            yield number, int(words[0], 16), words[1:]
        else:
            raise InputError("this line starts with no GUID, and stands under none", name_of(source), number)


def read_levels(source: Source, fabric: Fabric) -> Levels:
    """Lines of `GUID DLID SL`. A pair that is not listed is on SL 0."""
    count, owner = len(fabric.endpoints.ports), fabric.lid_owner.tolist()
    table, listed = np.zeros((count, count), np.uint8), np.zeros((count, count), np.bool_)
    for line, guid, fields in _rows(source, count * len(owner)):
        try:
            lid, level = int(fields[0], 16 if fields[0][:2] in ("0x", "0X") else 10), int(fields[1])
        except (ValueError, IndexError):
            lid = level = -1
        if len(fields) < 2 or lid < 0 or not 0 <= level < SERVICE_LEVELS:
            raise InputError("expected a LID and an SL from 0 to 15", name_of(source), line)
        if not (senders := fabric.with_guid(guid)):
            raise InputError(f"the fabric has no port or node {guid:#018x}", name_of(source), line)
        for sender in senders if lid < len(owner) and owner[lid] >= 0 else ():
            if listed[sender, owner[lid]] and table[sender, owner[lid]] != level:
                raise InputError(
                    "this pair of ports has another SL earlier; one each is the limit", name_of(source), line
                )
            table[sender, owner[lid]], listed[sender, owner[lid]] = level, True
    return Levels(ints(np.arange(count)), ints(np.arange(count)), table)


def read_lanes(source: Source, fabric: Fabric) -> Bytes:
    """[switch, in port, out port, SL] -> VL. What is not listed keeps SL n on lane n."""
    ports = max(node.ports for node in fabric.switches) + 1
    lanes = np.tile(np.arange(SERVICE_LEVELS, dtype=np.uint8), (len(fabric.switches), ports, ports, 1))
    listed = np.zeros(lanes.shape[:3], np.bool_)
    for line, guid, fields in _rows(source, (2 * len(fabric.cables) + len(fabric.switches)) * (MAX_PORTS + 1)):
        if not (found := fabric.with_guid(guid)):
            raise InputError(f"the fabric has no port or node {guid:#018x}", name_of(source), line)
        try:
            into, out = int(fields[0]), int(fields[1])
            packed = fields[2][:2] in ("0x", "0X")
            row = [lane for word in fields[2:] for lane in (divmod(int(word, 16), 16) if packed else [int(word)])]
        except (ValueError, IndexError):
            row = []
        if len(row) != SERVICE_LEVELS or min(into, out, *row) < 0 or max(row) >= SERVICE_LEVELS:
            raise InputError("expected two ports and the lanes of 16 SLs", name_of(source), line)
        if found[0] < len(fabric.switches) and max(into, out) < ports:
            if listed[found[0], into, out] and lanes[found[0], into, out].tolist() != row:
                raise InputError("these ports have other lanes earlier; is a heading lost?", name_of(source), line)
            lanes[found[0], into, out], listed[found[0], into, out] = row, True
    return lanes
