"""A deadlock is a cycle of buffers, each too full to take the head of the one before. No time-out is involved."""

from dataclasses import dataclass

import numpy as np

from routegen.runtime.arrays import Array
from routegen.sim.kernel.set_aside import SetAside, find_stops
from routegen.sim.kernel.state import HOST, NONE, OUTPUT_BUFFER, TO_SWITCH
from routegen.sim.kernel.virtual_queues import list_packets
from routegen.sim.simulator import Simulator


@dataclass(frozen=True)
class FullBuffer:
    """At the far end of a cable, unless it is an output buffer. Its packets wait for the next of the cycle."""

    leaves: str
    enters: str
    lane: int
    flits: int
    buffer: str  # "input", "output" or "set-aside"


def find_deadlock(simulator: Simulator, still_since: int) -> tuple[FullBuffer, ...]:
    """A cycle in the graph of which buffer waits for which, or nothing.

    It searches only the queues that have finished no packet since `still_since`, as the others plainly move.
    """
    if simulator.layout.router.adaptive_lanes:
        return ()  # a head that waits has chosen no lane, and the escape lanes were proved safe before the run
    queues = simulator.state.queues
    index = np.flatnonzero((queues["head"] != NONE) & (queues["free"] <= still_since))
    index = index[simulator.state.ports["kind"][index // simulator.layout.width] != HOST]
    waits, holders = (_virtual_waits if simulator.layout.router.virtual_queues else _waits)(simulator, index)
    cycle = _cycle(waits)
    own = holders[np.isin(holders[:, 0], cycle)].tolist()
    mine = {name: _describe(simulator, at, flits) for name, at, flits in own}
    described = {name: buffer for part in simulator.team.gather(mine) for name, buffer in part.items()}
    return tuple(described[name] for name in cycle)


def _names(simulator: Simulator, port: Array, lane: Array) -> Array:
    """Numbers for queues that all ranks agree on: that of the real port's queue, and then which copy of it."""
    ports, layout = simulator.state.ports, simulator.layout
    here = ports[port.clip(0, len(ports) - 1)]
    copy = np.where((port >= 0) & (port < len(ports)), (port - here["base"]) // here["size"], 0)
    return np.asarray(((port - copy * here["size"] + layout.first) * layout.width + lane) * layout.copies + copy)


def _waits(simulator: Simulator, index: Array) -> tuple[Array, Array]:
    """The queues that lack credits or were told to stop.

    For those of all ranks, rows of: name, that of the one ahead, need, own room. For this rank's: name, index, flits.
    """
    state, layout, steering = simulator.state, simulator.layout, simulator.steering
    out, need, stop = state.queues["out"][index], state.queues["need"][index], np.full(len(index), NONE)
    starved = state.lanes["credits"][out] < need
    if isinstance(steering, SetAside):
        find_stops(steering, state, simulator.routes, index, stop)
        need = np.where(stop != NONE, layout.router.set_aside_flits - steering.threshold + 1, need)
    index, out, need, stop = (each[starved | (stop != NONE)] for each in (index, out, need, stop))
    (port, lane), (out_port, out_lane) = np.divmod(index, layout.width), np.divmod(out, layout.width)
    ahead = _names(simulator, state.ports["peer"][out_port].astype(np.int64), out_lane) + stop + 1
    names, flits = _names(simulator, port, lane), state.queues["buffered"][index]
    waits = np.c_[names, ahead, need, layout.room(state.ports[port]) - flits]
    return np.vstack(simulator.team.gather(waits)), np.c_[names, index, flits]


def _virtual_waits(simulator: Simulator, index: Array) -> tuple[Array, Array]:
    """As `_waits`, for virtual output queues, where one buffer's packets wait for several lanes.

    A lane is stuck only if the buffer ahead stays too full when all has left it but what waits for stuck lanes. So the
    other lanes are struck off until none is left to strike. Each buffer that remains then waits for one that does too.
    """
    state, layout, size = simulator.state, simulator.layout, simulator.layout.router.buffer_flits
    starved = index[state.lanes["credits"][index] < state.queues["need"][index]]
    held = np.empty((int(simulator.counters["used"]), 3), np.int64)
    holder, out, flits = held[: list_packets(state, starved, held)].T
    names, (port, lane) = _names(simulator, *np.divmod(holder, layout.width)), np.divmod(out, layout.width)
    ahead = _names(simulator, state.ports["peer"][port].astype(np.int64), lane)
    every = np.vstack(simulator.team.gather(np.c_[names, ahead, state.queues["need"][out], flits]))
    buffers, numbers = np.unique(every[:, :2].ravel(), return_inverse=True)
    (near, far), stuck = numbers.reshape(-1, 2).T, np.arange(len(every))
    while True:
        staying = np.bincount(near[stuck], every[stuck, 3], len(buffers)).astype(np.int64)
        if (still := size - staying[far[stuck]] < every[stuck, 2]).all():
            break
        stuck = stuck[still]
    stuck = stuck[np.lexsort((far[stuck], near[stuck]))]
    stuck = stuck[np.diff(near[stuck], prepend=NONE) != 0]
    own = np.flatnonzero(np.isin(names, every[stuck, 0]))
    own = own[np.unique(names[own], return_index=True)[1]]
    holders = np.c_[names[own], holder[own], staying[np.searchsorted(buffers, names[own])]]
    return np.c_[every[stuck, :3], size - staying[near[stuck]]], holders


def _cycle(waits: Array) -> list[int]:
    """Each queue waits for one at most, so pointer jumping along the waits ends on a cycle or nowhere."""
    queue, ahead, need, room = waits[np.argsort(waits[:, 0])].T
    nowhere, onward = len(queue), np.searchsorted(queue, ahead).clip(max=len(queue) - 1)
    far = step = np.r_[np.where((queue[onward] == ahead) & (room[onward] < need), onward, nowhere), nowhere]
    for _ in range(nowhere.bit_length()):
        far = far[far]
    cycle = [int(far.min())]
    while step[cycle[-1]] != cycle[0]:
        cycle.append(int(step[cycle[-1]]))
    return [] if cycle[0] == nowhere else [int(each) for each in queue[cycle]]


def _describe(simulator: Simulator, index: int, flits: int) -> FullBuffer:
    port, lane = divmod(index, simulator.layout.width)
    kind, (near, far) = simulator.state.ports[port]["kind"], simulator.layout.cable(port)
    if kind == OUTPUT_BUFFER:
        return FullBuffer(near, far, lane, flits, "output")
    return FullBuffer(far, near, lane, flits, "input" if kind == TO_SWITCH else "set-aside")
