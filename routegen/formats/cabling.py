"""What the readers of dumps share: the checks that make nodes, addresses and cable ends into a fabric."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from routegen.fabric import Address, Cable, Fabric, Kind, Link, Node, Port
from routegen.fabric.links import weaker
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LMC, MAX_PORTS
from routegen.runtime.text import printable

CUT_OFF = "The dump is cut off or was edited; take it again"
PLANES = "as in an XDR fabric of several planes that share LIDs. routegen cannot route such a fabric"


class End(NamedTuple):
    """A cable as one of its ports sees it."""

    line: int
    far_key: Hashable  # how the format refers to the node at the other end
    far_number: int
    link: Link | None


@dataclass
class Cabling:
    """A fabric while it is read. Each cable must be added from both its ends, which shows that the dump is whole."""

    source: str
    nodes: dict[int, Node] = field(default_factory=dict)
    addresses: dict[Port, Address] = field(default_factory=dict)
    ends: dict[Port, End] = field(default_factory=dict)
    guid_of_key: dict[Hashable, int] = field(default_factory=dict)  # for each `End.far_key`, the node's GUID
    node_lines: dict[int, int] = field(default_factory=dict)
    _port_of_guid: dict[int, tuple[Port, int]] = field(default_factory=dict)  # with the line that says so

    def add_node(self, node: Node, line: int) -> None:
        if not 1 <= node.ports <= MAX_PORTS:
            raise InputError(f"a node has 1 to {MAX_PORTS} ports, not {node.ports}", self.source, line)
        if not 0 <= node.guid < 1 << 64:
            raise InputError(f"{node.guid:#x} is not a valid node GUID", self.source, line)
        if node.guid in self.nodes:
            cause = f"duplicate GUID {node.guid:#018x}: line {self.node_lines[node.guid]} has it too"
            raise InputError(cause, self.source, line)
        self.nodes[node.guid] = node if node.name.isprintable() else node._replace(name=printable(node.name))
        self.node_lines[node.guid] = line

    def add_address(self, port: Port, address: Address, line: int) -> None:
        """Of a switch, at port 0, or of an end port."""
        if not 0 < address.guid < 1 << 64:
            raise InputError(f"{address.guid:#x} is not a valid port GUID", self.source, line)
        if address.lmc > MAX_LMC:
            raise InputError(f"LMC is at most {MAX_LMC}, not {address.lmc}", self.source, line)
        owner, first = self._port_of_guid.setdefault(address.guid, (port, line))
        if owner != port:
            cause = f"duplicate port GUID {address.guid:#018x}: line {first} has it too"
            if owner.node == port.node and self.addresses[owner].lid == address.lid:
                cause = f'ports of "{self.nodes[port.node].name}" share a GUID and a LID, {PLANES}'
            raise InputError(cause, self.source, line)
        if self.addresses.setdefault(port, address) != address:
            cause = f'an earlier line gives "{self.nodes[port.node].name}" another LID or port GUID. {CUT_OFF}'
            raise InputError(cause, self.source, line)

    def add_end(self, port: Port, end: End) -> None:
        node = self.nodes[port.node]
        if not 1 <= port.number <= node.ports:
            cause = f'"{node.name}" has ports 1 to {node.ports}, but this is port {port.number}'
            raise InputError(cause, self.source, end.line)
        if port in self.ends:
            cause = f"{self.name(port)} is used twice: line {self.ends[port].line} has it too"
            raise InputError(cause, self.source, end.line)
        self.ends[port] = end

    def name(self, port: Port) -> str:
        return f'port {port.number} of "{self.nodes[port.node].name}"'

    def far_port(self, end: End) -> Port:
        if (guid := self.guid_of_key.get(end.far_key)) is None:
            far = f"{end.far_key:#018x}" if isinstance(end.far_key, int) else f'"{end.far_key}"'
            raise InputError(f"this cable leads to {far}, which has no record. {CUT_OFF}", self.source, end.line)
        return Port(guid, end.far_number)

    def fabric(self, *, origin: int | None = None, lmc_known: bool = True) -> Fabric:
        """Raises unless both ends of each cable agree. A cable for which neither gives a rate has the commonest."""
        rates = Counter(end.link[:2] for end in self.ends.values() if end.link)
        usual = Link(*max(rates, key=lambda rate: (rates[rate], rate))) if rates else Link()
        leads_to = {port: self.far_port(end) for port, end in self.ends.items()}
        cables = []
        for port, far in leads_to.items():
            if far == port or leads_to.get(far) != port:
                raise InputError(self._disagreement(port, far), self.source, self.ends[port].line)
            if port < far:
                cables.append(Cable(port, far, weaker(self.ends[port].link, self.ends[far].link) or usual))
        return Fabric(self.nodes, tuple(sorted(cables)), self.addresses, origin, self.source, lmc_known)

    def _disagreement(self, port: Port, far: Port) -> str:
        if far == port:
            return "this cable leads back to its own port"
        if not (other := self.ends.get(far)):
            return f"this cable leads to {self.name(far)}, whose record lacks it. {CUT_OFF}"
        cause = f"the ends of a cable disagree: {self.name(port)} leads to {self.name(far)}, "
        return f"{cause}but line {other.line} says that leads to {self.name(self.far_port(other))}"


def address_port(node: Node, number: int) -> Port:
    """The port that holds the GUID and LID for one of a node's cables."""
    return Port(node.guid, 0 if node.kind is Kind.SWITCH else number)
