"""Multicast forwarding tables (MFTs): `.mcfdbs` of OpenSM or ibdiagnet, and the output of `dump_fts -M`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from routegen.cdg.graph import hops_from
from routegen.fabric import Fabric, Port
from routegen.formats.files import Source, name_of, plain, read_lines
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools, ints
from routegen.runtime.errors import InputError

Table = dict[int, frozenset[int]]  # by multicast LID (MLID), the ports that a switch copies a packet to

_FIRST_MLID = 0xC000
_LIST_HEADING = re.compile(r"switch\s+0x([0-9a-f]{1,16})")
_LIST_ROW = re.compile(r"0x([c-f][0-9a-f]{3})\s*:((?:\s+0x0[0-9a-f]{2})*)")
_GRID_HEADING = re.compile(r"multicast\s+mlids\s+\[0x([0-9a-f]{1,4})-0x[0-9a-f]+\].*?\sguid\s+0x([0-9a-f]{1,16})\s")
_GRID_ROW = re.compile(r"0x([c-f][0-9a-f]{3})[ x]*")
_GRID_END = re.compile(r"(\d{1,5})\s+(?:valid\s+)?mlids\s+dumped")
_PORTS_INDENT = 5  # of the line that numbers a grid's columns, against its rows
_MAY_BE_DATA = re.compile(r"0x[0-9a-f]{4}|^0x|^[x ]+$|\bfailed\b")


@dataclass
class _Section:
    """One switch's part of a dump, as far as it has been read."""

    switch: int
    line: int
    is_grid: bool  # an `x` in each port's column, as `dump_fts -M` prints, rather than a list of ports
    table: Table = field(default_factory=dict)
    port_in_column: dict[int, int] = field(default_factory=dict)
    has_ended: bool = False


def _heading(text: str, line: int, fabric: Fabric) -> _Section | None:
    if found := _GRID_HEADING.match(text):
        if int(found[1], 16) != _FIRST_MLID:
            raise InputError("this table leaves out the first multicast LIDs; dump it with no range")
    elif not (found := _LIST_HEADING.fullmatch(text)):
        if _LIST_HEADING.match(text):
            raise InputError("this is not a switch's GUID alone")
        return None
    guid = int(found.groups()[-1], 16)
    if guid not in fabric.switch_index:
        raise InputError(f"the fabric has no switch {guid:#018x}")
    return _Section(fabric.switch_index[guid], line, found.re is _GRID_HEADING)


def _row(text: str, section: _Section) -> tuple[int, list[int]] | None:
    if not section.is_grid:
        found = _LIST_ROW.fullmatch(text)
        return (int(found[1], 16), [int(port, 16) for port in found[2].split()]) if found else None
    if section.has_ended or not (found := _GRID_ROW.fullmatch(text)):
        return None
    columns = [column for column, mark in enumerate(text) if mark == "x"][1:]
    if not section.port_in_column.keys() >= set(columns):
        raise InputError("an x stands in no port's column; save the output with its spaces as they are")
    return int(found[1], 16), [section.port_in_column[column] for column in columns]


def _take(text: str, section: _Section | None, fabric: Fabric) -> None:
    """Add a line that is no heading to its section."""
    if section and (row := _row(text, section)):
        mlid, ports = row
        if mlid in section.table:
            raise InputError("this switch has the group twice; is a heading lost?")
        if max(ports, default=0) > fabric.switches[section.switch].ports:
            raise InputError(f"{fabric.label(fabric.switches[section.switch].guid)} has no port {max(ports)}")
        section.table[mlid] = frozenset(ports)
    elif section and text.startswith("ports:"):
        # Only the last digit of each number is printed, so ports are counted.
        ends = [number.end() - 1 + _PORTS_INDENT for number in re.finditer(r"\d+", text)]
        section.port_in_column = {column: port for port, column in enumerate(ends)}
    elif section and (found := _GRID_END.fullmatch(text)):
        if int(found[1]) != len(section.table):
            raise InputError(f"the table above has {len(section.table)} groups, not {found[1]}")
        section.has_ended = True
    elif _MAY_BE_DATA.search(text):
        raise InputError("this is not a multicast LID and its ports, under a switch")


def _sections(source: Source, fabric: Fabric) -> list[_Section]:
    sections: list[_Section] = []
    first_text = 0
    for number, line in enumerate(read_lines(source), 1):
        if not (text := plain(line.expandtabs()).lower()) or text.startswith("#"):
            continue
        first_text = first_text or number
        try:
            if section := _heading(text, number, fabric):
                sections.append(section)
            else:
                _take(text, sections[-1] if sections else None, fabric)
        except InputError as error:
            raise InputError(str(error), name_of(source), number) from None
    if first_text and not sections:
        cause = "the file holds no multicast table, as in opensm.mcfdbs or the output of `dump_fts -M`"
        raise InputError(cause, name_of(source), first_text)
    return sections


def read_mfts(source: Source, fabric: Fabric) -> dict[int, Table]:
    """The table of each switch that the file lists. Raises `InputError` if the file is not whole."""
    tables: dict[int, Table] = {}
    sections = _sections(source, fabric)
    for section in sections:
        if section.is_grid and not section.has_ended:
            raise InputError('this table is cut off: it has no line "mlids dumped"', name_of(source), section.line)
        table = {mlid: ports for mlid, ports in section.table.items() if ports}
        if tables.setdefault(section.switch, table) != table:
            cause = f"there is another table for {fabric.label(fabric.switches[section.switch].guid)} earlier"
            raise InputError(cause, name_of(source), section.line)
    # OpenSM leaves out a switch that is in no group. The other tools list them all.
    needed = set(range(len(fabric.switches))) if any(section.is_grid for section in sections) else set()
    for switch, table in tables.items():
        exits = (Port(fabric.switches[switch].guid, port) for port in set().union(*table.values()))
        neighbours = {fabric.far_end[port][0].node for port in exits if port in fabric.far_end}
        needed |= {fabric.switch_index[guid] for guid in neighbours if guid in fabric.switch_index}
    if missing := sorted(needed - tables.keys()):
        cause = f"the multicast table of {fabric.label(fabric.switches[missing[0]].guid)} is missing"
        raise InputError(f"{cause} ({len(missing)} in all): the file is cut off, or of other cabling", name_of(source))
    return tables


def with_multicast(routing: Routing, source: Source) -> Routing:
    """The routing with the groups of a dump. Groups on the same channels share one array."""
    fabric, graph, tables = routing.fabric, routing.graph, read_mfts(source, routing.fabric)
    if not tables:
        return routing  # an empty file may as well be a failed copy, so it is no check of multicast
    ports_of: dict[int, dict[int, frozenset[int]]] = {}
    for switch, table in sorted(tables.items()):
        for mlid, ports in table.items():
            ports_of.setdefault(mlid, {})[switch] = ports
    index_of: dict[bytes, int] = {}
    groups: list[Bools] = []
    group_of, faults = {}, []
    for mlid, ports_by_switch in sorted(ports_of.items()):
        channels = np.concatenate([graph.at[switch, sorted(ports)] for switch, ports in ports_by_switch.items()])
        group = np.zeros(graph.channels, np.bool_)
        group[channels := channels[channels >= 0]] = True
        group_of[mlid] = index_of.setdefault(channels.tobytes(), len(groups))
        if group_of[mlid] == len(groups):
            groups.append(group)
        if fault := next(_faults(routing, ports_by_switch, group), None):
            faults.append(f"Multicast group {mlid:#06x} {fault}")
    unlisted = len(set(np.flatnonzero(fabric.hosts_by_switch).tolist()) - tables.keys())
    note = f"multicast on the switches with hosts that its dump does not list ({unlisted})"
    return replace(
        routing,
        groups=tuple(groups),
        group_of=group_of,
        multicast_faults=tuple(faults),
        unchecked=routing.unchecked + (note,) * bool(unlisted),
    )


def _faults(routing: Routing, ports_by_switch: dict[int, frozenset[int]], group: Bools) -> Iterator[str]:
    """The ways in which one group does not fit the cabling."""
    fabric, graph = routing.fabric, routing.graph
    for switch, numbers in ports_by_switch.items():
        for port in (Port(fabric.switches[switch].guid, number) for number in sorted(numbers) if number):
            if port not in fabric.far_end:
                yield f"leaves by {fabric.port_label(port)}, which has no cable"
            elif fabric.far_end[port][0].node == port.node:
                yield f"has a forwarding loop: {fabric.port_label(port)} is cabled to the same switch"
    for channel in np.flatnonzero(group & ~group[graph.reverse]).tolist():
        yield f"takes a cable in one direction only: {fabric.cable_label(channel)}"
    switches = ints(list(ports_by_switch))
    for apart in switches[hops_from(graph, switches[:1], group)[0, switches] < 0].tolist():
        one, other = (fabric.label(fabric.switches[switch].guid) for switch in (switches[0], apart))
        yield f"is in pieces: it does not lead from {one} to {other}"
