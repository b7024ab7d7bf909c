"""OpenSM's cache of LIDs by port GUID."""

import re
from collections.abc import Iterator
from pathlib import Path

from routegen.fabric import Fabric
from routegen.formats.files import read_lines
from routegen.runtime.errors import InputError

Lids = dict[int, range]  # by port GUID

_ENTRY = re.compile(r"0x([0-9a-f]{1,16})\s+0x([0-9a-f]{1,4})\s+0x([0-9a-f]{1,4})", re.IGNORECASE)


def lids_of(fabric: Fabric) -> Lids:
    ends = fabric.endpoints
    entries = zip(ends.guid.tolist(), ends.lid.tolist(), ends.lid_count.tolist(), strict=True)
    return {guid: range(lid, lid + count) for guid, lid, count in entries}


def render(fabric: Fabric) -> Iterator[str]:
    return render_lids(lids_of(fabric))


def render_lids(lids: Lids) -> Iterator[str]:
    for guid in sorted(lids):
        yield f"{guid:#018x} {lids[guid].start:#06x} {lids[guid].stop - 1:#06x}\n\n"


def read(path: Path) -> Lids:
    """The entries of a cache, which has none until OpenSM first runs. Of two for one port, OpenSM takes the first."""
    lids: Lids = {}
    for number, line in enumerate(read_lines(path) if path.exists() else (), 1):
        if entry := _ENTRY.fullmatch(line.strip()):
            guid, first, last = (int(field, 16) for field in entry.groups())
            lids.setdefault(guid, range(first, last + 1))
        elif line.strip():
            raise InputError("this is not `0xGUID 0xFIRST 0xLAST`. Correct or delete the line", str(path), number)
    return lids


def merge(cached: Lids, wanted: Lids) -> Lids:
    """The wanted LIDs, and those of all other ports, such as hosts that are off, unless a wanted one takes them."""
    taken = {lid for lids in wanted.values() for lid in lids}
    return {guid: lids for guid, lids in cached.items() if taken.isdisjoint(lids)} | wanted
