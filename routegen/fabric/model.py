"""A fabric as records, and the dense arrays that kernels use."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from routegen.fabric.links import Link
from routegen.runtime.arrays import Bools, Floats, Ints, ints, runs
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID, MAX_PORTS
from routegen.runtime.text import printable

_PORTS = MAX_PORTS + 1
_SHARP_NAME = "aggregation node"
# The cached properties of a fabric that do not depend on the cables between its switches.
_UNTOUCHED_BY_TRUNKS = (
    *("switches", "switch_index", "lmc", "endpoints", "hosts", "hosts_by_switch"),
    *("lid_owner", "is_virtual_lid", "lid_offset", "lid_clash"),
)


class Kind(Enum):
    SWITCH = "switch"
    ADAPTER = "adapter"
    ROUTER = "router"


class Node(NamedTuple):
    guid: int
    kind: Kind
    name: str
    ports: int
    lft_size: int = 0  # the LIDs that a switch can route (LinearFDBCap), or 0 if the dump does not say

    @property
    def is_host(self) -> bool:
        """SHARP aggregation nodes and routers get routes, but carry no weight in balancing."""
        return self.kind is Kind.ADAPTER and _SHARP_NAME not in self.name.lower()


class Port(NamedTuple):
    node: int  # the node's GUID
    number: int


class Address(NamedTuple):
    """How a switch (at port 0) or an end port is addressed."""

    guid: int
    lid: int = 0
    lmc: int = 0
    former_lid: int | None = None  # what the dump said, if routegen had to choose another


class Cable(NamedTuple):
    a: Port
    b: Port
    link: Link = Link()


class Channels(NamedTuple):
    """The directions of the cables between two switches, sorted by source, far switch and port."""

    src: Ints
    dst: Ints
    port: Ints
    reverse: Ints
    gbps: Floats


class Endpoints(NamedTuple):
    """All that has a LID: the switches in order, then the end ports by the switch port they hang on."""

    ports: tuple[Port, ...]
    guid: NDArray[np.uint64]
    lid: Ints
    lid_count: Ints
    switch: Ints
    exit: Ints  # the port of `switch` that delivers to it: 0 for the switch itself
    is_host: Bools
    gbps: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Fabric:
    """The switches, adapters and routers of one subnet, with their cables and LIDs.

    `read_fabric`, `generate` and `from_networkx` make one. Switches are indexed in GUID order, so the order of a dump's
    records changes nothing.

    Parameters
    ----------
    nodes : mapping of int to Node
        By node GUID.
    cables : tuple of Cable
        Each joins two ports.
    addresses : mapping of Port to Address
        The GUID, LID and LMC of each end port, and of port 0 of each switch.
    origin : int, optional
        The GUID of the port that the dump was taken from.
    source : str, optional
        The file that it was read from, for messages.
    lmc_known : bool, optional
        False if the dump shows base LIDs only.
    virtual_lids : mapping of int to int, optional
        Further LIDs, such as those of SR-IOV's virtual ports, each with the GUID of the port that it leads to. No dump
        of the cabling shows them, so `read_tables` learns them from the tables.

    Examples
    --------
    >>> fabric = routegen.generate("torus:5")
    >>> fabric
    <Fabric of 5 switches, 5 adapters, 0 routers, 10 cables>
    >>> fabric.switches[0].name
    'sw-0'
    """

    nodes: Mapping[int, Node]
    cables: tuple[Cable, ...]
    addresses: Mapping[Port, Address]
    origin: int | None = None
    source: str = ""
    lmc_known: bool = True
    virtual_lids: Mapping[int, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Fabric of {', '.join(f'{count} {what}' for what, count in self.counts().items())}>"

    def with_trunks(self, lost: Collection[Cable], gained: Collection[Cable] = ()) -> "Fabric":
        """The same nodes and LIDs with other cables between switches. It shares the arrays that those leave alone."""
        kept = tuple(filterfalse(set(lost).__contains__, self.cables))
        changed = replace(self, cables=tuple(sorted([*kept, *gained])) if gained else kept)
        vars(changed).update({name: getattr(self, name) for name in _UNTOUCHED_BY_TRUNKS})
        if not gained and len(kept) + len(lost) == len(self.cables):
            src, dst, port, reverse, gbps = self.channels
            ends = [self.switch_index[end.node] * _PORTS + end.number for cable in lost for end in cable[:2]]
            keep = ~np.isin(src * _PORTS + port, ends)
            reverse = ints((np.cumsum(keep) - 1)[reverse[keep]])
            vars(changed)["channels"] = Channels(src[keep], dst[keep], port[keep], reverse, gbps[keep])
        return changed

    def counts(self) -> dict[str, int]:
        """The numbers of switches, adapters, routers and cables."""
        kinds = Counter(node.kind for node in self.nodes.values())
        return {
            "switches": kinds[Kind.SWITCH],
            "adapters": kinds[Kind.ADAPTER],
            "routers": kinds[Kind.ROUTER],
            "cables": len(self.cables),
        }

    @cached_property
    def switches(self) -> tuple[Node, ...]:
        return tuple(node for _, node in sorted(self.nodes.items()) if node.kind is Kind.SWITCH)

    @cached_property
    def switch_index(self) -> Mapping[int, int]:
        return {node.guid: index for index, node in enumerate(self.switches)}

    @cached_property
    def far_end(self) -> Mapping[Port, tuple[Port, Link]]:
        ends = {cable.a: (cable.b, cable.link) for cable in self.cables}
        return ends | {cable.b: (cable.a, cable.link) for cable in self.cables}

    @cached_property
    def lmc(self) -> int:
        """OpenSM has one LMC for all end ports of the subnet."""
        return max((address.lmc for port, address in self.addresses.items() if port.number), default=0)

    @cached_property
    def lanes(self) -> int | None:
        """The data VLs that every cable can run, if the dump says."""
        return min((cable.link.lanes for cable in self.cables if cable.link.lanes), default=None)

    @cached_property
    def operational_lanes(self) -> int | None:
        """The data VLs that every cable runs now, if the dump says. OpenSM's `max_op_vls` may keep it below `lanes`."""
        return min(filter(None, (cable.link.operational_lanes for cable in self.cables)), default=None)

    @cached_property
    def channels(self) -> Channels:
        index = self.switch_index
        rows = [
            (index[a.node], index[b.node], a.number, b.number, link.gbps)
            for a, b, link in self.cables
            if a.node in index and b.node in index and a.node != b.node
        ]
        forward = np.array(rows, np.float64).reshape(-1, 5)
        src, dst, port, _, gbps = np.vstack([forward, forward[:, [1, 0, 3, 2, 4]]]).T
        order = np.lexsort((port, dst, src))
        reverse = np.roll(np.argsort(order), len(rows))[order]
        return Channels(ints(src[order]), ints(dst[order]), ints(port[order]), ints(reverse), gbps[order])

    @cached_property
    def endpoints(self) -> Endpoints:
        index = self.switch_index
        hung = [
            (index[near.node], near.number, far, link.gbps)
            for a, b, link in self.cables
            for near, far in ((a, b), (b, a))
            if near.node in index and far.node not in index
        ]
        rows = [(at, 0, Port(guid, 0), 0.0) for guid, at in index.items()] + sorted(hung)
        ports = tuple(row[2] for row in rows)
        addresses = [self.addresses[port] for port in ports]
        return Endpoints(
            ports,
            np.array([address.guid for address in addresses], np.uint64),
            ints([address.lid for address in addresses]),
            ints([1 << address.lmc for address in addresses]),
            ints([row[0] for row in rows]),
            ints([row[1] for row in rows]),
            np.array([self.nodes[port.node].is_host for port in ports], np.bool_),
            np.array([row[3] for row in rows], np.float64),
        )

    @cached_property
    def hosts(self) -> Ints:
        """The endpoints that carry jobs' traffic."""
        return ints(np.flatnonzero(self.endpoints.is_host))

    @cached_property
    def hosts_by_switch(self) -> Ints:
        """How many are cabled to each."""
        return ints(np.bincount(self.endpoints.switch[self.hosts], minlength=len(self.switches)))

    @cached_property
    def lid_owner(self) -> Ints:
        """The endpoint behind each LID, or -1. A virtual LID counts while its port is there and no port has it."""
        ends = self.endpoints
        endpoint_of = {guid: at for at, guid in enumerate(ends.guid.tolist())} if self.virtual_lids else {}
        virtual = {lid: endpoint_of[guid] for lid, guid in self.virtual_lids.items() if guid in endpoint_of}
        valid = np.flatnonzero((ends.lid > 0) & (ends.lid + ends.lid_count - 1 <= MAX_LID))
        lids = runs(ends.lid[valid], ends.lid_count[valid])
        owner = np.full(lids.max(initial=max(virtual, default=0)) + 1, -1, np.int32)
        owner[list(virtual)] = list(virtual.values())
        owner[lids] = np.repeat(valid, ends.lid_count[valid])
        return owner

    @cached_property
    def is_virtual_lid(self) -> Bools:
        """By LID: whether it is in use, but outside the range of the port that it leads to."""
        ends, owner = self.endpoints, self.lid_owner
        offset = np.arange(len(owner)) - ends.lid[owner]
        return np.asarray((owner >= 0) & ((offset < 0) | (offset >= ends.lid_count[owner])))

    @cached_property
    def is_leftover_lid(self) -> Bools:
        """By LID: whether it is a virtual LID that ends at a switch, which the tables still have from a lost port."""
        return np.asarray(self.is_virtual_lid & (self.lid_owner < len(self.switches)))

    @cached_property
    def lid_offset(self) -> Ints:
        """By LID: how far it is above its port's base LID. It is 0 for a virtual LID, and for one not in use."""
        owner = self.lid_owner
        return ints((np.arange(len(owner)) - self.endpoints.lid[owner]) * ((owner >= 0) & ~self.is_virtual_lid))

    @cached_property
    def highest_routable_lid(self) -> int:
        """The last LID that the table of every switch has room for."""
        return min([MAX_LID, *(node.lft_size - 1 for node in self.switches if node.lft_size)])

    @cached_property
    def lft_overflow(self) -> str:
        """Names a switch whose table has no room for a LID that is in use, if there is one."""
        if (top := len(self.lid_owner) - 1) <= self.highest_routable_lid:
            return ""
        switch = next(node for node in self.switches if node.lft_size == self.highest_routable_lid + 1)
        return (
            f"LID {top:,} of {self.port_label(self.endpoints.ports[self.lid_owner[top]])} is beyond the table of "
            f"{self.label(switch.guid)}, which ends at LID {self.highest_routable_lid:,}"
        )

    @cached_property
    def lid_clash(self) -> str:
        """Names a port that has no valid LIDs of its own, if there is one."""
        ends, owner = self.endpoints, self.lid_owner[~self.is_virtual_lid]
        lacking = np.flatnonzero(np.bincount(owner[owner >= 0], minlength=len(ends.ports)) < ends.lid_count)
        if not len(lacking):
            return ""
        return (
            f"LID {ends.lid[lacking[0]]} of {self.port_label(ends.ports[lacking[0]])} is invalid or another port's too"
        )

    @cached_property
    def pieces(self) -> list[list[int]]:
        """The GUIDs in each connected part, largest first. Adapters do not forward, so they join nothing."""
        neighbours: dict[int, list[int]] = {guid: [] for guid in self.nodes}
        for a, b, _ in self.cables:
            neighbours[a.node].append(b.node)
            neighbours[b.node].append(a.node)
        pieces, seen = [], set()
        for first in (*self.switch_index, *sorted(self.nodes)):
            if first not in seen:
                piece = [first]
                seen.add(first)
                for guid in piece:
                    if guid in self.switch_index or guid == first:
                        found = sorted(set(neighbours[guid]) - seen)
                        seen.update(found)
                        piece += found
                pieces.append(piece)
        return sorted(pieces, key=len, reverse=True)

    @cached_property
    def _planes_sharing_lids(self) -> str:
        """Names an adapter that shows that this is a fabric of several planes, if it is one."""
        lids = Counter(
            (port.node, address.lid) for port, address in self.addresses.items() if 0 < address.lid <= MAX_LID
        )
        shared = next((guid for (guid, _), ports in lids.items() if ports > 1), None)
        if shared is None or not (len(self.pieces) > 1 or any(cable.link.speed == "XDR" for cable in self.cables)):
            return ""
        return f"the ports of {self.label(shared)} share a LID, as in an XDR fabric of several planes that share LIDs"

    def require_routable(self) -> None:
        """Raise unless this is one subnet with a switch in it."""
        if not self.switches:
            raise InputError("the fabric has no switch, so there is nothing to route", self.source)
        if self._planes_sharing_lids:
            raise InputError(f"{self._planes_sharing_lids}. routegen cannot route such a fabric", self.source)
        if len(self.pieces) > 1:
            largest, other = self.pieces[:2]
            raise InputError(
                f"the fabric is in {len(self.pieces)} pieces: no path leads from {self.label(largest[0])} "
                f"({len(largest)} nodes) to {self.label(other[0])} ({len(other)}). Dump one subnet at a time",
                self.source,
            )
        if not self.cables:
            raise InputError("the fabric has no cable, so there is nothing to route", self.source)

    def label(self, guid: int) -> str:
        """A node's name for messages. Names need not be unique, so the GUID is part of it."""
        return f'"{printable(self.nodes[guid].name)}" ({guid:#018x})'

    def port_label(self, port: Port) -> str:
        return f"{self.label(port.node)} port {port.number}" if port.number else self.label(port.node)

    def exit_of(self, channel: int) -> Port:
        """The switch port that a channel leaves by."""
        return Port(self.switches[self.channels.src[channel]].guid, int(self.channels.port[channel]))

    def cable_label(self, channel: int) -> str:
        near = self.exit_of(channel)
        return f"{self.port_label(near)} -> {self.port_label(self.far_end[near][0])}"

    def with_guid(self, guid: int) -> list[int]:
        """The endpoint with this port GUID, or those of the node with it."""
        return self._directory.get(guid, [])

    def find(self, text: str) -> list[int]:
        """The endpoints that a port GUID, node GUID, node name or host name (a name's first word) stands for."""
        return self._directory.get(guid_or_name(text), [])

    @cached_property
    def _directory(self) -> Mapping[Any, list[int]]:
        directory: dict[Any, list[int]] = {}
        for endpoint, port in enumerate(self.endpoints.ports):
            words = self.nodes[port.node].name.casefold().split()
            for key in {self.addresses[port].guid, port.node, " ".join(words), *words[:1]}:
                directory.setdefault(key, []).append(endpoint)
        # A port's own GUID means that port alone, even where its node has the same one.
        return directory | {guid: [endpoint] for endpoint, guid in enumerate(self.endpoints.guid.tolist())}


def guid_or_name(text: str) -> int | str:
    """`0x…` and 16 bare hex digits are GUIDs. Names ignore letter case and spacing."""
    name = " ".join(text.casefold().split())
    digits = name.removeprefix("0x")
    is_guid = digits and (digits != name or len(digits) == 16) and not digits.strip("0123456789abcdef")
    return int(digits, 16) if is_guid else name
