"""What `ibnetdiscover -p` prints. It has no node GUIDs, so each port of an adapter counts as an adapter."""

import re
from collections.abc import Iterator

from routegen.fabric import Address, Fabric, Link, Node
from routegen.fabric.links import RATE
from routegen.formats.cabling import KINDS, Sighting, assemble, broken_line, whole_line

_END = r"(SW|CA|RT)\s+(\d{1,5})\s+(\d{1,3})\s+0x([0-9a-f]{16})"
SIGN = re.compile(r"\s*(SW|CA|RT)\s+\d+\s+\d+\s+0x", re.IGNORECASE | re.ASCII)
_LINE = re.compile(rf"{_END}\s([^'-]*)(?:-\s*{_END}\s*\(\s*'(.*?)'\s+-\s+'.*'\s*\)|'(.*)')", re.IGNORECASE | re.ASCII)


def parse(lines: list[str], source: str) -> Fabric:
    def sightings() -> Iterator[Sighting]:
        for number, text in enumerate(lines, 1):
            if found := whole_line(_LINE, text.strip()):
                kind, lid, port, guid, rate, _, _, far_port, far_guid, name, lone_name = found.groups()
                node = Node(int(guid, 16), KINDS[kind.upper()], name or lone_name or "", 1)
                far = (int(far_guid, 16), int(far_port)) if far_guid else None
                link = Link.parse(rate) if RATE.fullmatch(rate.strip()) else None
                yield Sighting(number, node, int(port), Address(node.guid, int(lid)), far, link)
            elif SIGN.match(text):
                raise broken_line(text, source, number)

    return assemble(sightings(), source)
