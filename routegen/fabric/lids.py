"""LIDs that OpenSM will accept, as close to the dump's as can be."""

from dataclasses import replace

import numpy as np

from routegen.fabric.model import Fabric, Port
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID, MAX_LMC


def require_known_lmc(fabric: Fabric) -> None:
    """Some lists show base LIDs only. One odd LID proves that the LMC is 0."""
    if not fabric.lmc_known and not (fabric.endpoints.lid[len(fabric.switches) :] % 2).any():
        cause = "this list does not show the LMC, and every end port's LID is even, so it may be above 0"
        raise InputError(f"{cause}. Use the output of plain ibnetdiscover", fabric.source)


def assign_lids(fabric: Fabric) -> Fabric:
    """As `with_valid_lids`, but refuse a fabric with a LID that some switch's table has no room for."""
    fabric = with_valid_lids(fabric)
    if fabric.lft_overflow:
        raise InputError(f"{fabric.lft_overflow}. Have OpenSM give out lower LIDs, or lower the LMC", fabric.source)
    return fabric


def with_lmc(fabric: Fabric, lmc: int | None) -> Fabric:
    """As `assign_lids`, but first give each end port 2 ** `lmc` LIDs, unless that is None."""
    if lmc is not None:
        if not 0 <= lmc <= MAX_LMC:
            raise InputError(f"the LMC is 0 to {MAX_LMC}, not {lmc}")
        ranges = {port: address._replace(lmc=lmc) for port, address in fabric.addresses.items() if port.number}
        fabric = replace(fabric, addresses={**fabric.addresses, **ranges}, lmc_known=True)
    return assign_lids(fabric)


def with_valid_lids(fabric: Fabric) -> Fabric:
    """Keep each valid LID, and give the other ports the lowest that are free. Those record their `former_lid`."""
    require_known_lmc(fabric)
    ends, switches = fabric.endpoints, len(fabric.switches)
    size = [1] * switches + [1 << fabric.lmc] * (len(ends.ports) - switches)
    if sum(size) > MAX_LID:
        raise InputError(f"the fabric needs {sum(size):,} LIDs, and InfiniBand has {MAX_LID:,}", fabric.source)
    if not fabric.lid_clash and np.array_equal(ends.lid_count, size) and not (ends.lid % ends.lid_count).any():
        return fabric

    lids, taken = ends.lid.tolist(), bytearray(MAX_LID + 1)
    taken[0] = True

    def take(endpoint: int, lid: int) -> bool:
        end = lid + size[endpoint]
        if lid % size[endpoint] or end > len(taken) or any(taken[lid:end]):
            return False
        taken[lid:end], lids[endpoint] = b"\1" * size[endpoint], lid
        return True

    end_ports_first = [*range(switches, len(size)), *range(switches)]
    lacking = [endpoint for endpoint in end_ports_first if not take(endpoint, lids[endpoint])]
    for lid in fabric.virtual_lids:
        taken[lid] = True
    search_from = dict.fromkeys(size, 0)
    for endpoint in lacking:
        while not take(endpoint, search_from[size[endpoint]]):
            search_from[size[endpoint]] += size[endpoint]
            if search_from[size[endpoint]] > MAX_LID:
                raise InputError(f"no aligned range of {size[endpoint]} LIDs is left below {MAX_LID:,}", fabric.source)

    addresses = dict(fabric.addresses)
    for port, lid in zip(ends.ports, lids, strict=True):
        old = addresses[port]
        former = old.former_lid if lid == old.lid else old.lid
        addresses[port] = old._replace(lid=lid, lmc=fabric.lmc if port.number else 0, former_lid=former)
    return replace(fabric, addresses=addresses)


def lmc_mismatch(fabric: Fabric, made_for: Fabric) -> str:
    """Says so if the fabric runs with another LMC than the tables are for. One with no LIDs yet runs with none."""
    has_lids = any(address.lid for port, address in fabric.addresses.items() if port.number)
    if not (has_lids and made_for.lmc_known):
        return ""
    if fabric.lmc_known:
        return f"the LMC is {fabric.lmc}, and the tables are for {made_for.lmc}" * (fabric.lmc != made_for.lmc)
    unaligned = (fabric.endpoints.lid[len(fabric.switches) :] % (1 << made_for.lmc)).any()
    return f"the LIDs show that the LMC is below {made_for.lmc}, which the tables are for" * bool(unaligned)


def moved_ports(fabric: Fabric) -> list[Port]:
    """The ports whose LID is not the one in the dump."""
    return [port for port in fabric.endpoints.ports if fabric.addresses[port].former_lid is not None]
