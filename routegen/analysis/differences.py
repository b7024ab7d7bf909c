"""What differs between two routings."""

from dataclasses import replace
from typing import Any

import numpy as np

from routegen.analysis.fabric_changes import carried_over, fabric_changes, matching
from routegen.analysis.transition import transition_cycle
from routegen.fabric import Fabric
from routegen.routing.model import Routing
from routegen.runtime.limits import NO_ROUTE


def diff(old: Fabric | Routing, new: Fabric | Routing) -> dict[str, Any]:
    """The changes in the fabric and, between two routings, in the entries, and whether jobs can run through them."""
    before, after = (each.fabric if isinstance(each, Routing) else each for each in (old, new))
    found: dict[str, Any] = {"changes": fabric_changes(before, after)}
    if not isinstance(old, Routing) or not isinstance(new, Routing):
        return found

    carried = carried_over(old, after)
    same, owner = matching(carried.fabric, after), after.lid_owner
    lids = np.flatnonzero(owner >= 0)
    offset = np.minimum(
        lids - after.endpoints.lid[owner[lids]], carried.fabric.endpoints.lid_count[same[owner[lids]]] - 1
    )
    by_port = np.full_like(new.ports, NO_ROUTE)
    by_port[lids] = carried.ports[carried.fabric.endpoints.lid[same[owner[lids]]] + offset]
    changed = (by_port[lids] != new.ports[lids]).sum(axis=0)

    cycle = transition_cycle(replace(carried, fabric=after, ports=by_port), new)
    reasons = ["a mixture of the old and the new tables has a credit loop"] * bool(cycle)
    if (old.sl2vl is not None and old.lanes > 1) or (new.sl2vl is not None and new.lanes > 1):
        reasons.append("the SL2VL maps may change, which cannot be checked")
    was = matching(before, after)
    if ((was >= 0) & (before.endpoints.lid[was] != after.endpoints.lid) & (after.endpoints.exit > 0)).any():
        reasons.append("end ports change their LIDs, which breaks their connections")
    return found | {
        "entries": int(len(lids) * len(after.switches)),
        "changed_entries": int(changed.sum()),
        "changed_switches": [after.label(after.switches[switch].guid) for switch in np.flatnonzero(changed).tolist()],
        "transition_safe": not reasons,
        "transition_reasons": reasons,
        "transition_cycle": [after.cable_label(channel) for channel in cycle],
        "unchecked": ["multicast"] * (not (old.multicast_known and new.multicast_known)),
    }
