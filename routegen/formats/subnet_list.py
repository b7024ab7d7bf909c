"""OpenSM's `opensm-subnet.lst`."""

import re
from collections.abc import Iterator

from routegen.fabric import Address, Fabric, Node
from routegen.fabric.links import from_signalling
from routegen.formats.cabling import KINDS, Sighting, assemble, broken_line, whole_line

_END = (
    r"\{ (SW|CA|RT)\S* Ports:([0-9a-f]{2}) SystemGUID:\w+ NodeGUID:([0-9a-f]{16}) PortGUID:([0-9a-f]{16}) "
    r"VenID:\w+ DevID:\w+ Rev:\w+ \{(.*?)\} LID:([0-9a-f]{4}) PN:([0-9a-f]{2}) \}"
)
SIGN = re.compile(r"\s*\{\s*(SW|CA|RT)\S*\s+Ports:", re.IGNORECASE | re.ASCII)
_LINE = re.compile(rf"{_END} {_END} PHY=(\S+?)x? LOG=(\w+) SPD=(\S*)".replace(" ", r"\s+"), re.IGNORECASE | re.ASCII)


def parse(lines: list[str], source: str) -> Fabric:
    def sightings() -> Iterator[Sighting]:
        for number, text in enumerate(lines, 1):
            if found := whole_line(_LINE, text.strip()):
                kind, ports, node_guid, guid, name, lid, port, *far, width, state, speed = found.groups()
                node = Node(int(node_guid, 16), KINDS[kind.upper()], name, int(ports, 16))
                leads_to = (int(far[3], 16), int(far[6], 16)) if state.upper() != "DWN" else None
                address = Address(int(guid, 16), int(lid, 16))
                yield Sighting(number, node, int(port, 16), address, leads_to, from_signalling(width, speed))
            elif SIGN.match(text):
                raise broken_line(text, source, number)

    return assemble(sightings(), source)
