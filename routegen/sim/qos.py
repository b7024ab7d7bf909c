"""Traffic classes on a real fabric: the proof that they are safe, and OpenSM's options for them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from routegen.analysis.verdict import Verdict
from routegen.analysis.verify import verify
from routegen.formats.opensm_conf import lane_options
from routegen.routing.model import Levels, Routing
from routegen.runtime.errors import InputError
from routegen.sim.arbitration import Arbitration, TrafficClass

_MTUS = (256, 512, 1024, 2048, 4096)


def within_a_class(routing: Routing) -> Routing:
    """A class keeps all its pairs on its own lane, whatever SL the routing gives them. Classes share no lane."""
    return replace(routing, levels=Levels.single(routing.fabric), sl2vl=None)


def verify_classes(routing: Routing) -> Verdict:
    """The verdict for any number of classes, since each lane has the same dependencies."""
    return verify(within_a_class(routing))


def qos(routing: Routing, classes: Sequence[TrafficClass | str], mtu: int = 4096) -> dict[str, Any]:
    """The verdict, each class's SL and share, and, only if it is safe, the options for `opensm.conf`."""
    if mtu not in _MTUS:
        raise InputError(f"an MTU is one of {', '.join(map(str, _MTUS))} bytes, not {mtu}")
    arbitration, fabric = Arbitration.of(classes, mtu), routing.fabric
    if fabric.lanes and fabric.lanes < len(classes):
        raise InputError(f"{len(classes)} classes need a lane each, but some ports can run only {fabric.lanes}")
    verdict, shares = verify_classes(routing), arbitration.shares().tolist()
    options = lane_options(len(classes), *arbitration.in_opensm_units())
    return verdict.as_json() | {
        "safe": verdict.carries_jobs,
        "classes": [{"name": each.name, "sl": sl, "share": shares[sl]} for sl, each in enumerate(arbitration.classes)],
        "options": {"qos": "TRUE", **options} if verdict.carries_jobs else None,
    }
