"""A plain twin of the LFT reader, after OpenSM's file engine. It is only asked about files that the reader accepts."""

import re

from routegen.formats import lfts
from routegen.formats.files import opened
from routegen.runtime.limits import NO_ROUTE

_ENTRY = re.compile(rb"[\0- ]*0x([0-9a-f]+)[\0- :]+0*([0-9]+|unreacha)(.*)")
_GUID = re.compile(rb"[\0- ]*0x([0-9a-f]{1,16})(?:[\0- :]|$)")


def _tables(path):
    """Each as the switch's GUID, its entries, and whether ibroute or dump_fts printed it."""
    with opened(path) as stream:
        text = re.sub(rb"\x1b\[[0-9;]*[mK]", b"", stream.read().replace("\u00a0".encode(), b" "))
    tables = []
    for line in map(bytes.strip, text.lower().splitlines()):
        if entry := _ENTRY.match(line):
            guid = _GUID.match(entry[3].partition(b"portguid")[2])
            port = int(entry[2]) if entry[2].isdigit() else NO_ROUTE
            tables[-1][1].append((int(entry[1], 16), port, int(guid[1], 16) if guid else 0))
        elif not line.startswith(b"#") and (heading := lfts._HEADING.search(line)):
            tables.append([int(heading[1], 16), [], None])
        elif (closing := re.match(rb"\d+\s+(valid\s+)?lids\s+dumped", line)) and tables and tables[-1][2] is None:
            tables[-1][2] = bool(closing[1])
    return tables


def read(path, fabric):
    """[LID, switch] -> port, for the LIDs that are in use. The rest are as the reader has them."""
    ranges = {each.guid: range(each.lid, each.lid + (1 << each.lmc)) for each in fabric.addresses.values()}
    used = {lid for lids in ranges.values() for lid in lids}
    ports = lfts.read(path, fabric).copy()
    ports[sorted(used)] = NO_ROUTE
    for switch, entries, from_switch in _tables(path):
        offsets_only = not from_switch and sum(lid == 0 and guid != 0 for lid, _, guid in entries) > 1
        at_own_lid = {guid for lid, _, guid in entries if lid in ranges.get(guid, ())}
        for written, port, guid in entries:
            lid, lids = written, ranges.get(guid)
            if lids and written not in lids and not (from_switch and guid in at_own_lid and written not in used):
                lid = lids[written % len(lids)]
            if lid in used and not (offsets_only and guid and not lids):
                ports[lid, fabric.switch_index[switch]] = port
    return ports
