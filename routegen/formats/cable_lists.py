"""What the formats with a line for each port share. None of them shows the LMC."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from routegen.fabric import Address, Fabric, Kind, Link, Node, Port
from routegen.formats.cabling import CUT_OFF, PLANES, Cabling, End, address_port
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID, MAX_LIST_LINE, MAX_PORTS

KINDS = {"SW": Kind.SWITCH, "CA": Kind.ADAPTER, "RT": Kind.ROUTER}
# Plus its LID, the GUID of an adapter that a list names by LID alone. Locally administered, so no device has it.
STAND_IN_GUID = 0x0200_0004_0000_0000
MOST_ADAPTER_PORTS = 2
_SWITCH_NAME = re.compile(r"(?!.*aggregation node)(MF\d;|Switch(X|-?IB)\b|Quantum\S* Mellanox|.*Infiniscale)", re.I)


class ListedPort(NamedTuple):
    """A port as a line shows it. Most lists do not say how many ports its node has, so `node.ports` may be too few."""

    node: Node
    number: int
    address: Address

    @classmethod
    def of(cls, guid: int, kind: Kind, name: str, number: int, lid: int) -> "ListedPort":
        """Where a list has no node GUIDs, each port of an adapter counts as an adapter."""
        return cls(Node(guid, kind, name, 1), number, Address(guid, lid))

    def as_switch(self) -> "ListedPort":
        return self._replace(node=self.node._replace(kind=Kind.SWITCH))


class Row(NamedTuple):
    """A port, and what its cable leads to."""

    line: int
    near: ListedPort
    far: ListedPort | None  # nothing if the port is down
    link: Link | None


def assemble(rows: Sequence[Row], source: str) -> Fabric:
    """The fabric of rows that show each cable from both its ends."""
    _refuse_planes(rows, source)
    cabling = Cabling(source)
    for line, (node, number, address), far, link in rows:
        if not (int(node.kind is not Kind.SWITCH) <= number <= MAX_PORTS and max(node.ports, 1) <= MAX_PORTS):
            raise InputError(f"a port is not one of 1 to {MAX_PORTS}", source, line)
        if not far and node.kind is not Kind.SWITCH:
            continue
        if node.guid not in cabling.nodes or cabling.nodes[node.guid].kind is not node.kind:
            cabling.add_node(node._replace(ports=1), line)
        known = cabling.nodes[node.guid]
        cabling.nodes[node.guid] = known._replace(ports=max(known.ports, node.ports, number))
        cabling.add_address(address_port(node, number), address, line)
        cabling.guid_of_key[address.guid] = node.guid
        if far and number:
            cabling.add_end(Port(node.guid, number), End(line, far.address.guid, far.number, link))
    if not cabling.ends:
        raise InputError("the file lists no cable", source)
    return cabling.fabric(lmc_known=False)


def _refuse_planes(rows: Sequence[Row], source: str) -> None:
    """Most lists have no node GUIDs, so an adapter with a port in each plane is known by its name and LID."""
    switches = {row.near.address.guid for row in rows if row.near.node.kind is Kind.SWITCH}
    plugged_into: dict[tuple[str, int], ListedPort] = {}
    for line, near, far, link in rows:
        if not (far and link and link.speed == "XDR") or far.address.guid in switches:
            continue
        name, lid = far.node.name, far.address.lid
        if 0 < lid <= MAX_LID and not _SWITCH_NAME.match(name) and plugged_into.setdefault((name, lid), near) != near:
            raise InputError(f'several ports of "{name}" have LID {lid}, {PLANES}', source, line)


def from_the_other_end(rows: Iterable[Row]) -> list[Row]:
    """The rows that a list leaves out if it shows these cables from one end only."""
    return [row._replace(near=row.far, far=row.near) for row in rows if row.far]


def with_adapters(rows: Sequence[Row]) -> list[Row]:
    """Complete a list that has rows for switches only. A far end with no row is an adapter, if it can be one.

    What cannot be one is a switch that the list has lost. It gets no row, so `assemble` refuses the list.
    """
    listed = {row.near.address.guid for row in rows}
    cables = Counter(row.far.address.guid for row in rows if row.far)

    def is_adapter(port: ListedPort) -> bool:
        is_unlisted_end = port.address.guid not in listed and cables[port.address.guid] == 1
        return is_unlisted_end and port.number <= MOST_ADAPTER_PORTS and not _SWITCH_NAME.match(port.node.name)

    return [*rows, *from_the_other_end(row for row in rows if row.far and is_adapter(row.far))]


def require_real_guids(fabric: Fabric) -> None:
    """Raise if the fabric's list left out the adapters' GUIDs. OpenSM would then give them LIDs that have no route."""
    if any(address.guid >> 32 == STAND_IN_GUID >> 32 for address in fabric.addresses.values()):
        cause = "this list does not show the GUIDs of adapters, which OpenSM needs to keep their LIDs"
        raise InputError(f"{cause}. Use the output of ibnetdiscover or of iblinkinfo --line", fabric.source)


def whole_line(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Names may hold any character, so matching takes cubic time at worst. No real line is half as long as allowed."""
    return pattern.fullmatch(text) if len(text) <= MAX_LIST_LINE else None


def broken_line(text: str, source: str, line: int, is_last: bool) -> InputError:
    """The error for a line that is meant to show a port, and has no form that the reader knows."""
    if len(text) > MAX_LIST_LINE:
        return InputError(f"this line is over the limit of {MAX_LIST_LINE:,} characters", source, line)
    if is_last:
        return InputError(f"the file ends in the middle of this line. {CUT_OFF}", source, line)
    return InputError(f"this line is damaged, or in a form that routegen does not know: {text[:80]}", source, line)


def silent_neighbour(source: str, line: int) -> InputError:
    cause = "this port is active, but the dump does not say what it leads to. The node there may not have answered"
    return InputError(f"{cause}; take the dump again", source, line)
