"""What `iblinkinfo` prints, by node or with `--line`. Each port of an adapter counts as an adapter."""

import re
from collections import Counter
from collections.abc import Iterator

from routegen.fabric import Address, Fabric, Kind, Node
from routegen.fabric.links import from_signalling
from routegen.formats.cabling import CUT_OFF, Sighting, assemble, broken_line, whole_line
from routegen.runtime.errors import InputError

_FLAGS = re.IGNORECASE | re.ASCII
SIGN = re.compile(r".*?\]\s*==\(")
_HEADING = re.compile(r"(switch|ca|router):\s*+(?:0x([0-9a-f]{16})\s)?(.*):", _FLAGS)
_LINE = re.compile(
    r'(?:0x([0-9a-f]{16})\s*)?(?:"(.*?)"\s*)?(\d{1,5})\s+(\d{1,3})\[[^]]*\]\s*==\((.*?)\)==>\s*'
    r'(?:(?:0x([0-9a-f]{16})\s+)?(\d{1,5})\s+(\d{1,3})\[[^]]*\]\s*".*"\s*\(.*\)'
    r'|\[\s*\]\s*""\s*\(\s*\)|"Port not available")',
    _FLAGS,
)
_RATE = re.compile(r"\s*(\d+)x\s+([\d.]+)\s*gbps\s*(\(fdr10\))?", _FLAGS)
_KINDS = {"switch": Kind.SWITCH, "ca": Kind.ADAPTER, "router": Kind.ROUTER}


def parse(lines: list[str], source: str) -> Fabric:
    seen = list(_sightings(lines, source))
    if not any(_HEADING.fullmatch(text.strip()) for text in lines):
        # `--line` names no kinds, but only a switch has several ports under one GUID.
        ports = Counter(each.address.guid for each in seen)
        kinds = (Kind.SWITCH if ports[each.address.guid] > 1 else Kind.ADAPTER for each in seen)
        return assemble(
            (each._replace(node=each.node._replace(kind=kind)) for each, kind in zip(seen, kinds, strict=True)), source
        )

    owners: dict[int, set[int]] = {}
    for each in seen:
        owners.setdefault(each.address.lid, set()).add(each.address.guid)

    def with_far_guid(each: Sighting) -> Sighting:
        if not each.far:
            return each
        lid, number = each.far
        if lid not in owners:
            raise InputError(f"this cable leads to LID {lid}, which has no line. {CUT_OFF}", source, each.line)
        if len(owners[lid]) > 1:
            raise InputError(f"several ports have LID {lid}, so this cable is ambiguous. Use --line", source, each.line)
        return each._replace(far=(min(owners[lid]), number))

    return assemble(map(with_far_guid, seen), source)


def _sightings(lines: list[str], source: str) -> Iterator[Sighting]:
    """By node, the far end has a LID in place of its GUID."""
    node = Node(0, Kind.ADAPTER, "", 1)
    for number, text in enumerate(map(str.strip, lines), 1):
        if found := whole_line(_LINE, text):
            guid, name, lid, port, state, far_guid, far_lid, far_port = found.groups()
            own = node._replace(guid=int(guid, 16), name=(name or node.name).strip()) if guid else node
            far = (int(far_guid, 16) if far_guid else int(far_lid), int(far_port)) if far_port else None
            rate = _RATE.match(state)
            link = from_signalling(rate[1], "FDR10" if rate[3] else rate[2]) if rate else None
            yield Sighting(number, own, int(port), Address(own.guid, int(lid)), far, link)
        elif SIGN.match(text):
            raise broken_line(text, source, number)
        elif found := _HEADING.fullmatch(text):
            node = Node(int(found[2] or "0", 16), _KINDS[found[1].lower()], found[3].strip(), 1)
