"""The service level (SL) of each path, and the SL2VL maps that turn an SL into a virtual lane (VL) at each hop.

Each comes in two forms. In ibdmchk's and ibdiagnet's (`.psl`, `.slvl`) every row starts with a GUID. In OpenSM's, rows
stand under a heading with the GUID.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from routegen.fabric import Fabric, Port
from routegen.formats.files import Source, name_of, plain, table_lines
from routegen.routing.model import Levels, Routing
from routegen.runtime.arrays import Bools, Bytes, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_PORTS, SERVICE_LEVELS

_MANAGEMENT_VL = 15  # a data packet that is mapped to it is dropped
_USUAL_VLS = 8  # what ports run unless the dump says less
_GUID = r"0x([0-9a-f]{1,16})"
_HEADING = re.compile(rf"(?:channel\s+adapter|switch|router)\s+{_GUID}\s*,")
_MAY_BE_DATA = re.compile(r"0x[0-9a-f]{4}|^0x|^\d[\d\s:]*$")


class _Format(NamedTuple):
    with_guid: re.Pattern[str]
    under_heading: re.Pattern[str]
    row: str  # what a row holds, for messages


_PATHS = _Format(
    re.compile(rf"{_GUID}\s+(0x[0-9a-f]{{1,4}}|\d{{1,5}})\s+(\d\d?)"),
    re.compile(r"(0x[0-9a-f]{1,4})\s*:\s*(\d\d?)(?:\s*:\s*\w+)*"),
    "a GUID, a LID and an SL from 0 to 15",
)
_MAPS = _Format(
    re.compile(rf"{_GUID}\s+(\d{{1,3}})\s+(\d{{1,3}})((?:\s+0x[0-9a-f]{{2}}){{8}})"),
    re.compile(r"(\d{1,3})\s+(\d{1,3})\s*:\s*((?:\d\d?\s+){15}\d\d?)"),
    "a GUID, two ports and the VLs of 16 SLs",
)


def with_levels(routing: Routing, path_sl: Source | None, sl2vl: Source | None) -> Routing:
    """The routing with the SLs and SL2VL maps of these dumps, and a note of whatever had to be assumed."""
    fabric, notes = routing.fabric, list[str]()
    levels, listed = _read_paths(path_sl, fabric) if path_sl else (Levels.single(fabric), None)
    is_mixed = levels.table.min() < levels.table.max()
    if listed is None and sl2vl:
        notes.append("SLs other than 0, as no path SLs were given")
    if listed is not None and is_mixed and (unlisted := np.count_nonzero(~listed)):
        notes.append(f"the SLs of the {unlisted:,} paths that their dump does not list, such as those between switches")
    if is_mixed and not sl2vl:
        vls = fabric.lanes or _USUAL_VLS
        levels = levels._replace(table=levels.table % np.uint8(vls))
        notes.append(f"the SL2VL maps, which were not given: OpenSM's default for {vls} VLs was taken")
    maps, lacks_port_0 = _read_maps(sl2vl, fabric) if sl2vl else (None, False)
    if lacks_port_0:
        notes.append("the SL2VL maps for what switches send themselves, which their dump does not list")
    return replace(routing, levels=levels, sl2vl=maps, unchecked=(*routing.unchecked, *notes))


def _rows(source: Source, fabric: Fabric, form: _Format, most: int) -> Iterator[tuple[int, list[int], tuple[str, ...]]]:
    """Each row's line, the endpoints that its GUID names, and its other fields."""
    heading, first_text, has_rows = "", 0, False
    for number, line in enumerate(table_lines(source, most), 1):
        if not (text := plain(line).lower()) or text.startswith("#"):
            continue
        first_text = first_text or number
        if found := form.with_guid.fullmatch(text):
            guid, fields = found[1], found.groups()[1:]
        elif heading and (found := form.under_heading.fullmatch(text)):
            guid, fields = heading, found.groups()
        elif found := _HEADING.match(text):
            heading = found[1]
            continue
        elif _MAY_BE_DATA.search(text):
            raise InputError(f"expected {form.row}", name_of(source), number)
        else:
            continue
        if not (endpoints := fabric.with_guid(int(guid, 16))):
            raise InputError(f"the fabric has no port or node 0x{guid}", name_of(source), number)
        has_rows = True
        yield number, endpoints, fields
    if first_text and not has_rows:
        raise InputError(f"the file is of another format: no line has {form.row}", name_of(source), first_text)


def _read_paths(source: Source, fabric: Fabric) -> tuple[Levels, Bools | None]:
    """The SLs, and [sender, LID] -> listed or no path at all. An empty file lists nothing, and all is on SL 0.

    Every pair of hosts on different switches must be listed. Tools leave out switches and the like: such a pair takes
    the SL of its other direction, or else the lowest in the file.
    """
    count, owner = len(fabric.endpoints.ports), fabric.lid_owner.tolist()
    table, known = np.zeros((count, count), np.uint8), np.zeros((count, count), np.bool_)
    listed = np.zeros((count, len(owner)), np.bool_)
    for line, senders, fields in _rows(source, fabric, _PATHS, count * len(owner)):
        lid, level = int(fields[0], 16 if "x" in fields[0] else 10), int(fields[1])
        if level >= SERVICE_LEVELS:
            raise InputError(f"expected {_PATHS.row}", name_of(source), line)
        if lid >= len(owner) or owner[lid] < 0:
            raise InputError(f"no port of the fabric has LID {lid}", name_of(source), line)
        for sender in senders:
            if known[sender, owner[lid]] and table[sender, owner[lid]] != level:
                cause = "this pair of ports has another SL earlier; one each is the limit"
                raise InputError(cause, name_of(source), line)
            table[sender, owner[lid]], known[sender, owner[lid]], listed[sender, lid] = level, True, True
    if not known.any():
        return Levels.single(fabric), None
    _require_host_pairs(source, fabric, known)
    table = np.where(known, table, np.where(known.T, table.T, table[known].min()))
    listed |= (fabric.lid_owner < 0) | fabric.is_virtual_lid | (fabric.lid_owner == np.arange(count)[:, None])
    return Levels(ints(np.arange(count)), ints(np.arange(count)), table), listed


def _require_host_pairs(source: Source, fabric: Fabric, known: Bools) -> None:
    hosts, switch = fabric.hosts, fabric.endpoints.switch[fabric.hosts]
    missing = ~known[np.ix_(hosts, hosts)] & (switch[:, None] != switch)
    if missing.any():
        one, other = (
            fabric.port_label(fabric.endpoints.ports[hosts[at]]) for at in divmod(missing.argmax(), len(hosts))
        )
        cause = f"the SL from {one} to {other} is missing ({missing.sum():,} pairs in all)"
        raise InputError(f"{cause}: the file is cut off, or of another fabric", name_of(source))


def _read_maps(source: Source, fabric: Fabric) -> tuple[Bytes, bool]:
    """[switch, in port, out port, SL] -> VL, and whether some map from port 0 had to be copied from another port's.

    Every way through a switch from one cable to another must be listed.
    """
    ends, ports = fabric.endpoints, max(node.ports for node in fabric.switches) + 1
    lanes = np.zeros((len(fabric.switches), ports, ports, SERVICE_LEVELS), np.uint8)
    listed, never_sent = np.zeros(lanes.shape[:3], np.bool_), np.zeros((len(ends.ports), SERVICE_LEVELS), np.bool_)
    most = (2 * len(fabric.cables) + len(fabric.switches)) * (MAX_PORTS + 1)
    for line, endpoints, (in_port, out_port, words) in _rows(source, fabric, _MAPS, most):
        switch, into, out = endpoints[0], int(in_port), int(out_port)
        row = [vl for word in words.split() for vl in (divmod(int(word, 16), 16) if "x" in word else [int(word)])]
        if max(row) > _MANAGEMENT_VL:
            raise InputError(f"expected {_MAPS.row}", name_of(source), line)
        if switch >= len(fabric.switches):
            never_sent[endpoints] |= np.equal(row, _MANAGEMENT_VL)
        elif max(into, out) > fabric.switches[switch].ports:
            cause = f"{fabric.label(fabric.switches[switch].guid)} has no port {max(into, out)}"
            raise InputError(cause, name_of(source), line)
        elif listed[switch, into, out] and lanes[switch, into, out].tolist() != row:
            raise InputError("these ports have other lanes earlier; is a heading lost?", name_of(source), line)
        else:
            lanes[switch, into, out], listed[switch, into, out] = row, True
    _require_cabled_ports(source, fabric, listed)
    switch_at, out_at = np.nonzero(listed.any(axis=1) & ~listed[:, 0])
    lanes[switch_at, 0, out_at] = lanes[switch_at, listed.argmax(axis=1)[switch_at, out_at], out_at]
    # What an adapter's own map drops is as lost as if its switch dropped it.
    endpoint, level = np.nonzero(never_sent)
    lanes[ends.switch[endpoint], ends.exit[endpoint], :, level] = _MANAGEMENT_VL
    return lanes, bool(len(switch_at))


def _require_cabled_ports(source: Source, fabric: Fabric, listed: Bools) -> None:
    for switch, node in enumerate(fabric.switches):
        cabled = [number for number in range(1, node.ports + 1) if Port(node.guid, number) in fabric.far_end]
        entries = cabled if len(cabled) > 1 else [0]
        missing = ~listed[switch][np.ix_(entries, cabled)] & np.not_equal.outer(entries, cabled)
        for into, out in np.argwhere(missing).tolist():
            cause = f"the map of {fabric.label(node.guid)} from port {entries[into]} to port {cabled[out]} is missing"
            raise InputError(f"{cause}: the file is cut off, or of other cabling", name_of(source))
