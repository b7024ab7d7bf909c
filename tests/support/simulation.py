"""Runs of the simulator that are watched packet by packet."""

import numpy as np

from routegen.runtime.mpi import ALONE
from routegen.sim.deadlock import find_deadlock
from routegen.sim.kernel.state import CREDITS, FLITS, HOST, TO_HOST
from routegen.sim.machine import Machine
from routegen.sim.sources import Stream, Workload
from routegen.sim.traffic import pattern_named
from tests.support.flit_by_flit import Packet


def watched(network, router, traffic="uniform", load=0.5, seed=1, each=8, arbitration=None, **workload):
    """Each host sends so many messages. Returns when each packet was delivered, any deadlock, and the machine."""
    delivered = {}

    def note(log):
        for source, destination, created, time, step in log[
            ["source", "destination", "created", "delivered", "step"]
        ].tolist():
            assert delivered.setdefault(Packet(source, destination, created, step), time) == time

    streams = (Stream("", pattern_named(traffic, network, seed), load),)
    machine = Machine(network, router, Workload(streams, seed, **workload), arbitration, ALONE, note)
    if "message" not in workload:
        machine.state.sources["budget"] = machine.state.sources["budget"].clip(max=each)
    while (machine.state.queues["head"] >= 0).any() or machine.state.pending.any():
        since = machine.now
        machine.run_until(since + 37 * network.ticks)
        assert_nothing_lost(machine)
        if deadlock := find_deadlock(machine, since):
            machine.run_until(machine.now + 3000 * network.ticks)
            return delivered, deadlock, machine
        assert machine.now < 200_000 * network.ticks, "it is stuck, and no deadlock was found"
    return delivered, (), machine


def assert_nothing_lost(machine):
    """A lane's credits, its buffer's flits, and both on their way always add up to the buffer's size."""
    state, width = machine.state, machine.layout.width
    under_way = np.zeros((2, len(state.lanes)), np.int64)
    for kind, slot in zip(*np.nonzero(state.pending), strict=True):
        events = state.events[kind, slot, : state.pending[kind, slot]]
        np.add.at(under_way[kind], events["target"], events["count"].clip(0))
    ports = np.flatnonzero((state.ports["kind"] != TO_HOST) & (state.ports["kind"] > 0))
    lanes, queues = ((each[:, None] * width + np.arange(width)) for each in (ports, state.ports["peer"][ports]))
    assert (state.ports["kind"][queues // width] != HOST).all()
    parts = state.lanes["credits"][lanes], under_way[CREDITS, lanes], under_way[FLITS, queues]
    parts = np.array([*parts, state.queues["stock"][queues]])
    assert (parts >= 0).all()
    assert (parts.sum(axis=0) == machine.layout.room(state.ports[ports])[:, None]).all()
