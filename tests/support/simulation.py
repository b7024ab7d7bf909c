"""Runs of the simulator that are watched packet by packet."""

import numpy as np

from routegen.runtime.mpi import ALONE
from routegen.sim.deadlock import find_deadlock
from routegen.sim.kernel.state import CREDITS, FLITS, HOST, TO_HOST
from routegen.sim.kernel.virtual_queues import list_packets
from routegen.sim.simulator import Simulator
from routegen.sim.traffic import pattern_named
from routegen.sim.workload import Stream, Workload
from tests.support.flit_by_flit import Packet


def watched(network, router, traffic="uniform", load=0.5, seed=1, each=8, arbitration=None, **workload):
    """Each host sends so many messages. Returns when each packet was delivered, any deadlock, and the simulator."""
    delivered = {}

    def note(log):
        for source, destination, created, time, flits, _, step in log.tolist():
            packet = Packet(source, destination, created, step, router.packet_flits - flits)
            assert delivered.setdefault(packet, time) == time

    streams = (Stream("", pattern_named(traffic, network, seed), load),)
    simulator = Simulator(network, router, Workload(streams, seed, **workload), arbitration, ALONE, note)
    if "message" not in workload:
        simulator.state.sources["budget"] = simulator.state.sources["budget"].clip(max=each)
    while (simulator.state.queues["head"] >= 0).any() or simulator.state.pending.any():
        since = simulator.now
        simulator.run_until(since + 37 * network.ticks)
        if not (simulator.rules.whole_slots and simulator.rules.closed):  # short packets hold more credits than flits
            assert_nothing_lost(simulator)
        if deadlock := find_deadlock(simulator, since):
            simulator.run_until(simulator.now + 3000 * network.ticks)
            return delivered, deadlock, simulator
        assert simulator.now < 200_000 * network.ticks, "it is stuck, and no deadlock was found"
    return delivered, (), simulator


def buffered(simulator):
    """The flits in each input's buffer."""
    state = simulator.state
    if not simulator.layout.router.virtual_queues:
        return state.queues["buffered"]
    found = np.empty((len(state.packets), 3), np.int64)
    lanes = np.flatnonzero(state.ports["kind"][state.queues["port"]] != HOST)
    holder, _, flits = found[: list_packets(state, lanes, found)].T
    return np.bincount(holder, flits, len(state.queues))


def assert_nothing_lost(simulator):
    """A lane's credits, its buffer's flits, and both on their way always add up to the buffer's size."""
    state, width = simulator.state, simulator.layout.width
    under_way = np.zeros((2, len(state.lanes)), np.int64)
    for kind, slot in zip(*np.nonzero(state.pending), strict=True):
        events = state.events[kind, slot, : state.pending[kind, slot]]
        np.add.at(under_way[kind], events["target"], events["count"].clip(0))
    ports = np.flatnonzero((state.ports["kind"] != TO_HOST) & (state.ports["kind"] > 0))
    lanes, queues = ((each[:, None] * width + np.arange(width)) for each in (ports, state.ports["peer"][ports]))
    assert (state.ports["kind"][queues // width] != HOST).all()
    parts = state.lanes["credits"][lanes], under_way[CREDITS, lanes], under_way[FLITS, queues]
    parts = np.array([*parts, buffered(simulator)[queues]])
    assert (parts >= 0).all()
    assert (parts.sum(axis=0) == simulator.layout.room(state.ports[ports])[:, None]).all()
