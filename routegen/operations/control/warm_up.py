"""Failures of small made-up fabrics, so that every kernel is compiled and loaded before a real one needs it."""

from threading import Event

import numpy as np

from routegen.analysis.fabric_changes import moved_to
from routegen.analysis.job_rates import job_rates
from routegen.engines import route
from routegen.fabric import Fabric
from routegen.fabric.failures import fail, trunks_of
from routegen.fabric.generate import generate
from routegen.operations.control.controller import Controller, Policy
from routegen.operations.control.memory import Memory
from routegen.rerouting.for_jobs.fitting import fit_to_jobs
from routegen.routing.jobs import Job, host_names
from routegen.routing.model import Levels, Routing
from routegen.runtime.limits import NO_ROUTE


def warm_up() -> None:
    for shape in ("fattree2:4x3", "torus:4x5"):
        fabric = generate(shape, hosts=2)
        cut = [fabric.with_trunks(trunks_of(fabric)[first::7]) for first in range(2)]
        _play([fabric, cut[0], fabric, cut[1], fail(fabric, switches=1), fabric])


def warm_up_jobs() -> None:
    """A job that starts beside another, on a tree whose cables are too few for their rings."""
    routing = route(generate("fattree2:6x2", hosts=4))
    nodes = host_names(routing.fabric)[len(routing.fabric.switches) :]
    first, second = (Job(str(start), tuple(nodes[start::2][::-1]), ("ring:3", "all-to-all")) for start in range(2))
    job_rates(fit_to_jobs(routing, [second], fixed=[first], effort=0.001), [first, second])


def unrouted(fabric: Fabric) -> Routing:
    """Switches that hold no table."""
    ports = np.full((len(fabric.lid_owner), len(fabric.switches)), NO_ROUTE, np.uint8)
    return Routing(fabric, ports, Levels.single(fabric), np.zeros(len(fabric.channels.src), np.bool_))


def _play(fabrics: list[Fabric]) -> None:
    ready = Event()
    controller = Controller(Memory(), Policy(patience=0), ready.set)

    def held(fabric: Fabric) -> Routing:
        return moved_to(controller.in_force, fabric) if controller.proof else unrouted(fabric)

    for fabric in fabrics:
        while True:
            controller.decide(fabric, held)
            controller.follow_up()
            if not controller.is_busy:
                break
            while not controller.has_tables_ready:
                ready.wait(0.1)
                ready.clear()
