"""OpenSM's engines, timed on ibsim and scored with routegen's figures."""

import routegen
from routegen.analysis.dependencies import loops_between_hosts
from routegen.workflows.opensm_engines import OPENSM_ENGINES, route_with_opensm

# name: engine, lanes
ENGINES = {name: (name, 8) for name in OPENSM_ENGINES} | {"nue": ("nue", 1), "nue-8": ("nue", 8)}


def tables(fabric, name, seconds):
    """The routing, on one lane, with the lanes it asks for and its time. Nothing if it refuses or takes too long."""
    try:
        found = route_with_opensm(fabric, *ENGINES[name], patience=seconds, most_queries=0)
    except routegen.RoutingError:
        return None
    return found.routing, found.lanes, found.seconds


def run(fabric, name, seconds):
    """Nothing if the engine gives no tables, or loses a host. `loop` is for all traffic between hosts on one lane."""
    if not (found := tables(fabric, name, seconds)):
        return None
    routing, lanes, spent = found
    try:
        figures = routegen.measure(routing)
    except routegen.InputError:
        return None
    loop = loops_between_hosts(routing)
    return {"seconds": spent, "lanes": lanes, "max_load": figures.max_load, "ebb": figures.ebb, "loop": loop}
