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
    """Work out OpenSM's options for traffic classes, and check that the tables are safe with them.

    Class n gets SL n and VL n. All its traffic is on that one VL, so the tables must be free of credit loops on one.

    Parameters
    ----------
    routing : Routing
        The tables that the classes will run on.
    classes : sequence of TrafficClass or str
        Up to eight classes, such as ``"mpi:50"`` or ``"control:high"``.
    mtu : int, default 4096
        The size in bytes of the packets that the shares are for.

    Returns
    -------
    dict
        The verdict as JSON; `classes`, with each one's `sl` and `share`; and `options` for ``opensm.conf``, which is
        None unless `safe` is true.

    Raises
    ------
    InputError
        If the ports have too few VLs, or the arbitration tables cannot give the shares to within 2%.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("mesh:2x2"), "updown")
    >>> found = routegen.qos(routing, ["mpi:75", "storage:25"])
    >>> found["safe"], found["options"]["qos_vlarb_low"]
    (True, '0:64,0:64,1:64,0:64')
    """
    if mtu not in _MTUS:
        raise InputError(f"an MTU is one of {', '.join(map(str, _MTUS))} bytes, not {mtu}")
    arbitration, fabric = Arbitration.of(classes, mtu), routing.fabric
    if fabric.lanes and fabric.lanes < len(classes):
        raise InputError(f"{len(classes)} classes need a lane each, but some ports can run only {fabric.lanes}")
    verdict, shares = verify_classes(routing), arbitration.shares().tolist()
    options = lane_options(len(classes), *arbitration.in_opensm_units())
    # OpenSM prefers its options for one kind of port to the general ones, so a site's own would void the shares.
    general = {key.removeprefix("qos_"): value for key, value in options.items() if key.startswith("qos_")}
    options |= {f"qos_{kind}_{key}": value for kind in ("ca", "swe") for key, value in general.items()}
    return verdict.as_json() | {
        "safe": verdict.carries_jobs,
        "classes": [{"name": each.name, "sl": sl, "share": shares[sl]} for sl, each in enumerate(arbitration.classes)],
        "options": {"qos": "TRUE", **options} if verdict.carries_jobs else None,
    }
