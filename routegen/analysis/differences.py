"""What differs between two routings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from routegen.analysis.fabric_changes import fabric_changes, matching, matching_lids, moved_to
from routegen.analysis.transition import transition_cycle
from routegen.fabric import Fabric
from routegen.fabric.lids import lmc_mismatch
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bools
from routegen.runtime.limits import NO_ROUTE


def diff(old: Fabric | Routing, new: Fabric | Routing) -> dict[str, Any]:
    """Compare two fabrics or two routings, and check whether jobs can run through the change.

    A transition is safe if no credit loop can form while each switch has either its old or its new port for each LID,
    and no end port loses its LID or a route.

    Parameters
    ----------
    old, new : Fabric or Routing
        Ports are matched by their GUIDs.

    Returns
    -------
    dict
        What `routegen diff --json` prints. `changes` lists what differs in the fabrics. Two routings also give
        `entries`, `changed_entries`, `changed_switches`, `transition_safe`, `transition_reasons`, `transition_cycle`
        and `unchecked`. A routing and a fabric give the last four only if their LMCs differ.

    Raises
    ------
    InputError
        If the fabric of a new routing is not one subnet.

    Examples
    --------
    >>> ring = routegen.generate("torus:6")
    >>> one, other = (routegen.route(ring, "updown", root=root) for root in ("sw-0", "sw-3"))
    >>> routegen.diff(one, one)["transition_safe"], routegen.diff(one, other)["transition_safe"]
    (True, False)
    """
    before, after = (each.fabric if isinstance(each, Routing) else each for each in (old, new))
    found: dict[str, Any] = {"changes": fabric_changes(before, after)}
    if not isinstance(old, Routing) or not isinstance(new, Routing):
        fabric, made_for = (after, before) if isinstance(old, Routing) else (before, after)
        if (isinstance(old, Routing) or isinstance(new, Routing)) and (cause := lmc_mismatch(fabric, made_for)):
            found |= {"transition_safe": False, "transition_reasons": [cause], "transition_cycle": [], "unchecked": []}
        return found

    after.require_routable()
    carried, new = _comparable(old, new)
    lids = np.flatnonzero((after.lid_owner >= 0) & ~after.is_leftover_lid)
    was, now = carried.ports[lids], new.ports[lids]
    changed = (was != now).sum(axis=0)

    cycle = transition_cycle(carried, new)
    reasons = ["a mixture of the old and the new tables has a credit loop or a multicast forwarding loop"] * bool(cycle)
    reasons += _other_obstacles(old, new)
    if lost := np.count_nonzero(((was != NO_ROUTE) & (now == NO_ROUTE)).any(axis=1)):
        reasons.append(f"the new tables lack routes that the old have (LIDs: {lost:,})")
    unchecked = ["multicast"] * (not (old.multicast_known and new.multicast_known))
    if old.multicast is not None and _has_replugged_port(old.fabric, old.multicast, after):
        unchecked.append("multicast on ports of the old tree that now lead elsewhere")
    return found | {
        "entries": int(was.size),
        "changed_entries": int(changed.sum()),
        "changed_switches": [after.label(after.switches[switch].guid) for switch in np.flatnonzero(changed).tolist()],
        "transition_safe": not reasons,
        "transition_reasons": reasons,
        "transition_cycle": [after.cable_label(channel) for channel in cycle],
        "unchecked": list(dict.fromkeys([*unchecked, *old.unchecked, *new.unchecked])),
    }


def _comparable(old: Routing, new: Routing) -> tuple[Routing, Routing]:
    """Both on the new fabric. A LID that one dump leaves out takes the other's entries."""
    carried = moved_to(old, new.fabric)
    if old.hidden_lid:
        lids, counterparts = matching_lids(old.fabric, new.fabric)
        hidden = lids[counterparts == old.hidden_lid]
        carried.ports[hidden] = new.ports[hidden]
    if new.hidden_lid:
        new = replace(new, ports=new.ports.copy())
        new.ports[new.hidden_lid] = carried.ports[new.hidden_lid]
    return carried, new


def _has_replugged_port(old: Fabric, channels: Bools, new: Fabric) -> bool:
    """Whether one of these channels of `old` leaves by a port that has another cable in `new`."""
    exits = map(old.exit_of, np.flatnonzero(channels).tolist())
    return any(port in new.far_end and new.far_end[port][0] != old.far_end[port][0] for port in exits)


def _other_obstacles(old: Routing, new: Routing) -> Iterator[str]:
    """What makes a transition unsafe, or keeps it from being checked, whatever the entries are."""
    before, after = old.fabric, new.fabric
    for side, routing in (("old", old), ("new", new)):
        for switch, fault in sorted(routing.damaged.items())[:1]:
            yield f"the {side} table of {routing.fabric.label(routing.fabric.switches[switch].guid)} {fault}"
    if (old.sl2vl is not None and old.lanes > 1) or (new.sl2vl is not None and new.lanes > 1):
        yield "the SL2VL maps may change, which cannot be checked"
    if before.lmc != after.lmc:
        yield f"the LMC changes from {before.lmc} to {after.lmc}"
    same = matching(before, after)
    if ((same >= 0) & (before.endpoints.lid[same] != after.endpoints.lid) & (after.endpoints.exit > 0)).any():
        yield "end ports change their LIDs, which breaks their connections"
    virtual = np.flatnonzero(before.is_virtual_lid & ~before.is_leftover_lid & np.isin(before.lid_owner, same))
    if len(lost := np.setdiff1d(virtual, matching_lids(before, after)[1])):
        yield f"virtual ports lose their routes (LIDs: {len(lost):,}, such as {lost[0]}), which `repair` would keep"
