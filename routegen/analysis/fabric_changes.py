"""What differs between two fabrics, and what tables made for one do on the other. Ports are matched by port GUID."""

from dataclasses import replace

import numpy as np

from routegen.fabric import Fabric, Port
from routegen.fabric.lids import with_valid_lids
from routegen.routing.model import Levels, Routing
from routegen.runtime.arrays import Bools, Ints, ints
from routegen.runtime.limits import NO_ROUTE


def _ends(fabric: Fabric) -> dict[int, Port]:
    return {address.guid: port for port, address in fabric.addresses.items()}


def _cables(fabric: Fabric) -> dict[frozenset[tuple[int, int]], tuple[str, str]]:
    def key(port: Port) -> tuple[int, int]:
        return (fabric.addresses.get(port) or fabric.addresses[Port(port.node, 0)]).guid, port.number

    return {
        frozenset((key(a), key(b))): (f"{fabric.port_label(a)} - {fabric.port_label(b)}", str(link))
        for a, b, link in fabric.cables
    }


def changed_lids(old: Fabric, new: Fabric) -> list[tuple[Port, int, int]]:
    """The ports of `new` with their old and new LIDs. Still having one that routegen replaced is no change."""
    known = {address.guid: address for address in old.addresses.values()}
    return sorted(
        (port, was.lid, now.lid)
        for port, now in new.addresses.items()
        if (was := known.get(now.guid)) and now.lid not in (was.lid, was.former_lid)
    )


def fabric_changes(old: Fabric, new: Fabric) -> dict[str, list[str]]:
    """By kind of change, the parts that it hit. Kinds that hit none are left out."""
    changes: dict[str, list[str]] = {}
    (old_ends, new_ends), (old_cables, new_cables) = map(_ends, (old, new)), map(_cables, (old, new))
    for what, fabric, ends, other in (("lost", old, old_ends, new_ends), ("added", new, new_ends, old_ends)):
        ports = sorted(port for guid, port in ends.items() if guid not in other)
        changes[f"switches_{what}"] = [fabric.port_label(port) for port in ports if not port.number]
        changes[f"end_ports_{what}"] = [fabric.port_label(port) for port in ports if port.number]
    for what, cables, others in (("lost", old_cables, new_cables), ("added", new_cables, old_cables)):
        changes[f"cables_{what}"] = [label for key, (label, _) in cables.items() if key not in others]
    changes["rates_changed"] = [
        f"{label}: {old_cables[key][1]} to {rate}"
        for key, (label, rate) in new_cables.items()
        if old_cables.get(key, ("", rate))[1] != rate
    ]
    changes["lids_changed"] = [f"{new.port_label(port)}: {was} to {now}" for port, was, now in changed_lids(old, new)]
    if old.lmc_known and new.lmc_known and old.lmc != new.lmc:
        changes["lmc_changed"] = [f"{old.lmc} to {new.lmc}"]
    return {kind: parts for kind, parts in changes.items() if parts}


def matching(old: Fabric, new: Fabric) -> Ints:
    """For each endpoint of `new`, that of `old` with the same GUID, or -1."""
    index = {guid: endpoint for endpoint, guid in enumerate(old.endpoints.guid.tolist())}
    return ints([index.get(guid, -1) for guid in new.endpoints.guid.tolist()])


def carried_over(routing: Routing, fabric: Fabric) -> Routing:
    """The tables as OpenSM would run them on this cabling, once it has given the ports the LIDs that they assume.

    They cannot bring their LMC with them: see `lmc_mismatch`.
    """
    old, known = routing.fabric, _ends(routing.fabric)
    fabric.require_routable()
    addresses = {
        port: old.addresses[known[address.guid]] if address.guid in known else address._replace(lid=0, lmc=0)
        for port, address in fabric.addresses.items()
    }
    assumed = replace(fabric, addresses=addresses, lmc_known=True, virtual_lids=old.virtual_lids)
    return moved_to(routing, with_valid_lids(assumed))


def moved_to(routing: Routing, fabric: Fabric) -> Routing:
    """The same entries for the same ports, under the LIDs that they have in `fabric`."""
    old, owner, switches = routing.fabric, fabric.lid_owner, len(fabric.switches)
    same = matching(old, fabric)
    present = np.flatnonzero((same[:switches] >= 0) & (same[:switches] < len(old.switches)))
    lids, rows = matching_lids(old, fabric)
    ports = np.full((len(owner), switches), NO_ROUTE, np.uint8)
    if len(present) == switches == len(old.switches) and (same[:switches] == present).all():
        ports[lids] = routing.ports[rows]
    else:
        ports[np.ix_(lids, present)] = routing.ports[np.ix_(rows, same[present])]

    def still_there(tree: Bools) -> Bools:
        channels, graph = fabric.channels, routing.graph
        if not graph.channels:
            return np.zeros(len(channels.src), np.bool_)
        before = graph.at[same[channels.src].clip(0, len(old.switches) - 1), channels.port]
        kept = (before >= 0) & (graph.dst[before] == same[channels.dst]) & np.isin(channels.src, present)
        return np.asarray(
            kept & kept[channels.reverse] & (graph.reverse[before] == before[channels.reverse]) & tree[before]
        )

    return Routing(
        fabric,
        ports,
        _levels(routing, fabric, same),
        None if routing.multicast is None else still_there(routing.multicast),
        tuple(np.flatnonzero(np.isin(same, routing.managers)).tolist()),
        routing.settings,
        None if routing.groups is None else tuple(map(still_there, routing.groups)),
        damaged=dict.fromkeys(np.setdiff1d(np.arange(switches), present).tolist(), "is missing"),
        group_of=routing.group_of,
    )


def matching_lids(old: Fabric, new: Fabric) -> tuple[Ints, Ints]:
    """The LIDs of `new` that `old` has a counterpart of, and those counterparts."""
    lids, same = np.flatnonzero(new.lid_owner >= 0), matching(old, new)
    was, offset, virtual = same[new.lid_owner[lids]], new.lid_offset[lids], new.is_virtual_lid[lids]
    stays = np.isin(lids, np.flatnonzero(old.is_virtual_lid)) & (old.lid_owner.take(lids, mode="clip") == was)
    found = (was >= 0) & np.where(virtual, stays, offset < old.endpoints.lid_count[was])
    return ints(lids[found]), ints(np.where(virtual, lids, old.endpoints.lid[was] + offset)[found])


def _levels(routing: Routing, fabric: Fabric, same: Ints) -> Levels:
    """A new end port takes the SLs of its switch, and a new switch those of a neighbour, whose paths they share."""
    source, target, table = routing.levels
    like, channels = same.copy(), fabric.channels
    while len(outward := np.flatnonzero((like[channels.src] >= 0) & (like[channels.dst] < 0))):
        like[channels.dst[outward[0]]] = like[channels.src[outward[0]]]
    like = np.where(like >= 0, like, like[fabric.endpoints.switch])
    return Levels(source[like], target[like], table)
