"""LIDs that OpenSM will accept, as close to the dump's as can be."""

from dataclasses import replace

import numpy as np

from routegen.fabric.model import Fabric, Port
from routegen.runtime.arrays import Array
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID


def require_known_lmc(fabric: Fabric) -> None:
    """Some lists show base LIDs only. One odd LID proves that the LMC is 0."""
    if not fabric.lmc_known and not (fabric.endpoints.lid[len(fabric.switches) :] % 2).any():
        cause = "this list does not show the LMC, and every end port's LID is even, so it may be above 0"
        raise InputError(f"{cause}. Use the output of plain ibnetdiscover", fabric.source)


def assign_lids(fabric: Fabric, switch_on_top: bool = True) -> Fabric:
    """Keep each valid LID, choose the rest, and give the highest to a well-connected switch.

    OpenSM sizes its tables by the highest live LID, and overruns them if the file names a higher one. With a switch
    on top, hosts can be powered off freely. A changed address records its `former_lid`.
    """
    require_known_lmc(fabric)
    ends, switches = fabric.endpoints, len(fabric.switches)
    size = [1] * switches + [1 << fabric.lmc] * (len(ends.ports) - switches)
    if sum(size) > MAX_LID:
        raise InputError(f"the fabric needs {sum(size):,} LIDs, and InfiniBand has {MAX_LID:,}", fabric.source)

    if _is_in_order(fabric, size):
        return fabric
    lids, taken = ends.lid.tolist(), bytearray(MAX_LID + 1)
    taken[0] = True

    def take(endpoint: int, lid: int) -> bool:
        end = lid + size[endpoint]
        # The last LID is left for a switch, so that one can always be on top.
        if lid % size[endpoint] or end > MAX_LID + (endpoint < switches) or any(taken[lid:end]):
            return False
        taken[lid:end], lids[endpoint] = b"\1" * size[endpoint], lid
        return True

    end_ports_first = [*range(switches, len(size)), *range(switches)]
    search_from = dict.fromkeys(size, 0)
    for endpoint in [endpoint for endpoint in end_ports_first if not take(endpoint, lids[endpoint])]:
        while not take(endpoint, search_from[size[endpoint]]):
            search_from[size[endpoint]] += size[endpoint]
            if search_from[size[endpoint]] > MAX_LID:
                raise InputError(f"no aligned range of {size[endpoint]} LIDs is left below {MAX_LID:,}", fabric.source)

    top, cables = taken.rindex(1), _cables(fabric)
    if switch_on_top and not _may_hold_top(fabric, lids.index(max(lids)), top):
        lids[int(cables.argmax())] = top + 1 + (top % 64 == 63)  # dump_fts hides a top LID that starts a block

    addresses = dict(fabric.addresses)
    for port, lid in zip(ends.ports, lids, strict=True):
        old = addresses[port]
        former = old.former_lid if lid == old.lid else old.lid
        addresses[port] = old._replace(lid=lid, lmc=fabric.lmc if port.number else 0, former_lid=former)
    return replace(fabric, addresses=addresses)


def _cables(fabric: Fabric) -> Array:
    return np.bincount(fabric.channels.src, minlength=len(fabric.switches))


def _may_hold_top(fabric: Fabric, endpoint: int, top: int) -> bool:
    cables = _cables(fabric)
    return endpoint < len(cables) and (top == MAX_LID or 2 * cables[endpoint] >= cables.max())


def _is_in_order(fabric: Fabric, size: list[int]) -> bool:
    ends, owner = fabric.endpoints, fabric.lid_owner
    distinct = not fabric.lid_clash and np.array_equal(ends.lid_count, size)
    return distinct and not (ends.lid % ends.lid_count).any() and _may_hold_top(fabric, owner[-1], len(owner) - 1)


def moved_ports(fabric: Fabric) -> list[Port]:
    """The ports whose LID is not the one in the dump."""
    return [port for port in fabric.endpoints.ports if fabric.addresses[port].former_lid is not None]
