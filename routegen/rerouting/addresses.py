"""A new dump with the LIDs that a repair must use, and with the ports that are only away for now."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from routegen.fabric import Fabric
from routegen.fabric.lids import assign_lids, lmc_mismatch, moved_ports, require_known_lmc
from routegen.runtime.errors import InputError


def with_live_lids(fabric: Fabric, old: Fabric) -> Fabric:
    """Each port keeps the LID in the dump. If it has none, or one that `old` replaced, it gets the one in `old`.

    The LIDs of virtual ports stay too, unless a port has taken them since.
    """
    fabric.require_routable()
    require_known_lmc(fabric)
    if cause := lmc_mismatch(fabric, old):
        raise InputError(f"{cause}. That takes a new `compute` and a restart of OpenSM", fabric.source)
    if virtual := {**old.virtual_lids, **fabric.virtual_lids}:
        taken = (fabric.lid_owner >= 0) & ~fabric.is_virtual_lid
        gone = {lid for lids in (taken, old.is_leftover_lid) for lid in np.flatnonzero(lids).tolist()}
        fabric = replace(fabric, virtual_lids={lid: guid for lid, guid in virtual.items() if lid not in gone})
    if fabric.addresses == old.addresses and not fabric.lid_clash:
        return assign_lids(fabric)
    known, owner = {address.guid: address for address in old.addresses.values()}, fabric.lid_owner
    addresses = {port: address._replace(lmc=old.lmc * (port.number > 0)) for port, address in fabric.addresses.items()}
    pending = {
        port: was
        for port, address in addresses.items()
        if (was := known.get(address.guid)) and address.lid in (0, was.lid, was.former_lid)
    }
    for port, was in pending.items():
        holders = owner[was.lid : was.lid + (1 << was.lmc)].tolist()
        if all(holder < 0 or fabric.endpoints.ports[holder] in pending for holder in holders):
            addresses[port] = was
    return assign_lids(replace(fabric, addresses=addresses, lmc_known=True))


def with_absent(fabric: Fabric, old: Fabric, endpoints: Collection[int]) -> Fabric:
    """Put these end ports of `old` back where they are missing, unless their switch port or LIDs are in other use."""
    present, owner = {address.guid for address in fabric.addresses.values()}, fabric.lid_owner
    nodes, addresses, absent = dict(fabric.nodes), dict(fabric.addresses), set()
    for port in (old.endpoints.ports[endpoint] for endpoint in endpoints):
        address = old.addresses[port]
        if not port.number or address.guid in present or port in addresses:
            continue
        socket, end = old.far_end[port][0], address.lid + (1 << address.lmc)
        is_free = socket.node in fabric.switch_index and socket not in fabric.far_end
        if is_free and (owner[address.lid : end] < 0).all():
            nodes[port.node], addresses[port] = old.nodes[port.node], address
            # Some lists show only the ports that are up.
            nodes[socket.node] = nodes[socket.node]._replace(ports=max(nodes[socket.node].ports, socket.number))
            absent.add(port)
    if not absent:
        return fabric
    cables = (*fabric.cables, *(cable for cable in old.cables if cable.a in absent or cable.b in absent))
    return replace(fabric, nodes=nodes, addresses=addresses, cables=tuple(sorted(cables)))


def newly_assigned(fabric: Fabric, old: Fabric) -> list[str]:
    """The ports that had no usable LID in the dump or in `old`. OpenSM takes theirs only when it starts."""
    known = set(old.addresses.values())
    return [
        f"{fabric.port_label(port)}: {fabric.addresses[port].lid}"
        for port in moved_ports(fabric)
        if fabric.addresses[port] not in known
    ]
