"""The LIDs that a running fabric's tables route, although no port in the dump of its cabling has them."""

from dataclasses import replace

import numpy as np

from routegen.fabric import Fabric
from routegen.routing.model import Levels, Routing, graph_of
from routegen.runtime.arrays import Bytes
from routegen.runtime.limits import NO_ROUTE


def with_extra_lids(fabric: Fabric, ports: Bytes) -> Routing:
    """The tables `ports[lid, switch]`, on a fabric whose `virtual_lids` are the further LIDs that they route.

    One that some switch delivers to an end port is a virtual port's, as with SR-IOV. One whose routes all end at one
    switch is left over from a port that is off. Packets to it still hold buffers, so it counts as a LID of that switch,
    as does one that goes round a forwarding loop. The rest lead nowhere in particular, and are noted as unchecked.
    """
    ends, switches = fabric.endpoints, np.arange(len(fabric.switches))
    # Some switches hold port 0 for a LID that is not in use.
    is_routed = ((ports != NO_ROUTE) & (ports != 0)).any(axis=1)
    is_routed[: len(fabric.lid_owner)] &= fabric.lid_owner < 0
    extra: dict[int, int] = {}
    unchecked = []
    if is_routed.any():
        graph, ports = graph_of(fabric), ports.copy()
        end_port_at = np.full((len(switches), NO_ROUTE + 1), -1)
        end_port_at[ends.switch, ends.exit] = np.where(ends.exit > 0, np.arange(len(ends.exit)), -1)
    for lid in np.flatnonzero(is_routed).tolist():
        if (reached := end_port_at[switches, ports[lid]].max()) >= 0:
            extra[lid] = int(ends.guid[reached])
            continue
        out = graph.at[switches, ports[lid]]
        last = np.where(out >= 0, np.r_[graph.dst, 0][out], switches)
        for _ in range(len(switches).bit_length()):  # pointer doubling, to where each path ends or loops
            last = last[last]
        if len(looping := last[out[last] >= 0]):
            extra[lid] = int(ends.guid[looping[0]])
        elif (last == last[0]).all():
            extra[lid], ports[lid, last[0]] = int(ends.guid[last[0]]), 0
        else:
            unchecked.append(lid)

    fabric = replace(fabric, virtual_lids={**fabric.virtual_lids, **extra}) if extra else fabric
    ports = np.ascontiguousarray(ports[: len(fabric.lid_owner)])
    ports[fabric.lid_owner < 0] = NO_ROUTE
    notes = [f"entries for LIDs that lead to no port ({len(unchecked):,}), such as {lid}" for lid in unchecked[:1]]
    return Routing(fabric, ports, Levels.single(fabric), unchecked=tuple(notes))
