"""The `.topo` cabling plan of `ibdmchk` and `ibdiagnet -t`, as the manual page ibdm-topo-file(1) describes it.

A heading `TYPE NAME` is followed by that system's cables, such as `P1 -4x-25G-> TYPE NAME P3`. A plan has no GUIDs or
LIDs, so it is read as a graph.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import networkx as nx

from routegen.fabric import Link
from routegen.fabric.links import weaker
from routegen.formats.cable_lists import MOST_ADAPTER_PORTS
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID, MAX_PORTS

_FLAGS = re.IGNORECASE | re.ASCII
_HEADING = re.compile(r"([^\s/>]++)\s+([^\s/>]++)(?:\s+CFG\s*:.*)?", _FLAGS)
_CABLE = re.compile(r"(\S++)\s+-(?:(\d+)x-)?(?:([^\s>]+?)G?-)?>\s*(\S++)\s+(\S++)\s+(\S++)", _FLAGS)
_PORT = re.compile(r"(?:(\S+)/)?P(\d{1,3})", _FLAGS)
# The plan does not say which systems are switches. These are the families of the common types.
_ADAPTER_TYPE = re.compile(
    r"HCA|ConnectX|MCX|MH[A-Z]|MT(PB|LP)?2[35]\d{3}$|MT4\d{3}$|Cougar|Cheetah|Lion|Eagle", _FLAGS
)
_SWITCH_TYPE = re.compile(r"SW|MTS|M?(SX|SB|QM|IS)\d|Q\d{4}|Buffalo|Reindeer|Shark", _FLAGS)


class _Socket(NamedTuple):
    system: str
    part: str  # what stands before the slash: a chip, a board, or one of a host's adapters
    number: int


class _Cable(NamedTuple):
    line: int
    near: _Socket
    far: _Socket
    link: Link | None


def parse(lines: list[str], source: str) -> "nx.Graph[str]":
    types: dict[str, str] = {}
    cables = _distinct(list(_cables(lines, types, source)), source)
    if not cables:
        raise InputError("the file lists no cable", source)
    wide = {types[end.system] for cable in cables for end in cable[1:3] if end.number > MOST_ADAPTER_PORTS}
    graph: nx.MultiGraph[str] = nx.MultiGraph()

    def node(end: _Socket, line: int) -> str:
        model = types[end.system]
        is_switch = not _ADAPTER_TYPE.match(model) and (model in wide or _SWITCH_TYPE.match(model))
        if is_switch and end.part:
            raise _chassis(end.system, model, source, line)
        name = f"{end.system} {end.part}".strip()
        graph.add_node(name, kind="switch" if is_switch else "adapter")
        return name

    # As in ibdmchk, a cable without a rate is 4x SDR, unless the plan gives no rate at all.
    has_rates = any(cable.link for cable in cables)
    for line, near, far, link in cables:
        one, other = node(near, line), node(far, line)
        rate = {"rate": str(link or Link(4, "SDR"))} if has_rates else {}
        graph.add_edge(one, other, a=one, a_port=near.number, b_port=far.number, **rate)
    return graph


def _cables(lines: list[str], types: dict[str, str], source: str) -> Iterator[_Cable]:
    """Notes each system's type in `types`."""
    heading = None

    def socket(model: str, system: str, label: str, line: int) -> _Socket:
        model = types.setdefault(system, model)
        if not (port := _PORT.fullmatch(label)):
            raise InputError(f'the port "{label[:40]}" is not named by its number, as P7 is', source, line)
        if not 1 <= int(port[2]) <= MAX_PORTS or len(types) > MAX_LID:
            raise InputError(f"the limits are ports 1 to {MAX_PORTS}, and {MAX_LID:,} systems", source, line)
        return _Socket(system, "" if (port[1] or "U1").upper() == "U1" else port[1], int(port[2]))

    for line, text in enumerate((text.partition("#")[0].strip() for text in lines), 1):
        if (found := _CABLE.fullmatch(text)) and heading:
            label, width, speed, *far = found.groups()
            link = Link.from_signalling(width or "4", speed or "SDR", source, line) if width or speed else None
            near = socket(heading[1], heading[2], label, line)
            yield _Cable(line, near, socket(far[0], far[1], far[2], line), link)
        elif found := _HEADING.fullmatch(text):
            heading = found
        elif "->" in text or (text and types):  # a banner may stand above the plan
            expected = "a system such as `MTS3600 leaf1`, or below one a cable such as `P1 -> MT25408 node1 P1`"
            raise InputError(f"expected {expected}, but the line is: {text[:80]}", source, line)


def _distinct(cables: list[_Cable], source: str) -> list[_Cable]:
    """A plan may show a cable from one end or from both."""
    plugged: dict[_Socket, _Cable] = {}
    for cable in cables:
        for end in (cable.near, cable.far):
            earlier = plugged.get(end, cable)
            if cable.near == cable.far or {earlier.near, earlier.far} != {cable.near, cable.far}:
                cause = f'port {end.number} of "{end.system}" is used twice: line {earlier.line} has it too'
                raise InputError(cause, source, cable.line)
        plugged[cable.near] = plugged[cable.far] = earlier._replace(link=weaker(earlier.link, cable.link))
    return list(dict.fromkeys(plugged.values()))


def _chassis(system: str, model: str, source: str, line: int) -> InputError:
    cause = f'"{system}" ({model}) is a chassis of several switches, and the plan does not show the cables inside it'
    return InputError(f"{cause}. Use a dump of the fabric, or list each switch as a system", source, line)
