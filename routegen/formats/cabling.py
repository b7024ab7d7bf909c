"""A fabric from lines that each show a cable from one of its ends. Both ends must be there, or the list was cut off."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from routegen.fabric import Address, Cable, Fabric, Kind, Link, Node, Port
from routegen.fabric.links import weaker
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_PORTS
from routegen.runtime.text import printable

CUT_OFF = "The dump is cut off or was edited; take it again"
KINDS = {"SW": Kind.SWITCH, "CA": Kind.ADAPTER, "RT": Kind.ROUTER}
_LONGEST_LINE = 2000


class Sighting(NamedTuple):
    """A port, and what its cable leads to."""

    line: int
    node: Node  # whose `ports` may be too few, as most lists do not say
    number: int
    address: Address
    far: tuple[int, int] | None  # a port GUID and a port number; nothing if the port is down
    link: Link | None


class End(NamedTuple):
    """A cable as one line shows it."""

    line: int
    far: Port
    link: Link | None


def paired(ends: Mapping[Port, End], nodes: Mapping[int, Node], source: str) -> tuple[Cable, ...]:
    """The cables, if each is shown from both its ends and they agree. One with no rate has the usual one."""

    def name(port: Port) -> str:
        return f'port {port.number} of "{nodes[port.node].name}"'

    rates = Counter(end.link._replace(lanes=0) for end in ends.values() if end.link)
    usual, cables = max(rates, key=lambda link: (rates[link], link), default=Link()), []
    for port, (line, far, link) in ends.items():
        if not (other := ends.get(far)):
            raise InputError(f"this cable leads to {name(far)}, whose record lacks it. {CUT_OFF}", source, line)
        if far == port:
            raise InputError("this cable leads back to its own port", source, line)
        if other.far != port:
            cause = f"the ends of a cable disagree: {name(port)} leads to {name(far)}, "
            raise InputError(f"{cause}but line {other.line} says that leads to {name(other.far)}", source, line)
        if port < far:
            cables.append(Cable(port, far, weaker(link, other.link) or usual))
    return tuple(sorted(cables))


def assemble(sightings: Iterable[Sighting], source: str) -> Fabric:
    nodes: dict[int, Node] = {}
    addresses: dict[Port, Address] = {}
    cabled: dict[tuple[int, int], Sighting] = {}
    for seen in sightings:
        node, key = seen.node, (seen.address.guid, seen.number)
        lowest = int(node.kind is not Kind.SWITCH)
        if not (lowest <= seen.number <= MAX_PORTS and node.ports <= MAX_PORTS and node.guid and seen.address.guid):
            raise InputError(f"a GUID is 0, or a port is not one of 1 to {MAX_PORTS}", source, seen.line)
        if key in cabled or nodes.get(node.guid, node).kind is not node.kind:
            raise InputError(f"port {seen.number} of {key[0]:#018x} is listed twice", source, seen.line)
        if seen.far or node.kind is Kind.SWITCH:
            ports = max(node.ports, seen.number, nodes.get(node.guid, node).ports)
            nodes[node.guid] = node._replace(name=printable(node.name), ports=ports)
            addresses[Port(node.guid, 0 if node.kind is Kind.SWITCH else seen.number)] = seen.address
        if seen.far and seen.number:
            cabled[key] = seen
    if not cabled:
        raise InputError("the file lists no cable", source)

    node_of = {address.guid: port.node for port, address in addresses.items()}
    ends = {}
    for seen in cabled.values():
        if not seen.far or seen.far[0] not in node_of:
            raise InputError(f"no line shows this cable from its other end. {CUT_OFF}", source, seen.line)
        ends[Port(seen.node.guid, seen.number)] = End(seen.line, Port(node_of[seen.far[0]], seen.far[1]), seen.link)
    if len({address.guid for address in addresses.values()}) < len(addresses):
        raise InputError("two ports have the same GUID", source)
    return Fabric(nodes, paired(ends, nodes, source), addresses, source=source, lmc_known=False)


def whole_line(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Names may hold any character, so matching takes cubic time at worst. No real line is half this long."""
    return pattern.fullmatch(text) if len(text) <= _LONGEST_LINE else None


def broken_line(text: str, source: str, line: int) -> InputError:
    if len(text.strip()) > _LONGEST_LINE:
        return InputError(f"this line is over the limit of {_LONGEST_LINE:,} characters", source, line)
    return InputError(f"this line is not whole: {text.strip()[:80]}. {CUT_OFF}", source, line)
