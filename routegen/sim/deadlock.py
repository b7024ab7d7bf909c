"""A deadlock is a cycle of buffers, each too full to take the head of the one before. No time-out is involved."""

from dataclasses import dataclass

import numpy as np

from routegen.runtime.arrays import Array
from routegen.sim.kernel.set_aside import SetAside, find_stops
from routegen.sim.kernel.state import HOST, NONE, OUTPUT_BUFFER, TO_SWITCH
from routegen.sim.simulator import Simulator


@dataclass(frozen=True)
class FullBuffer:
    """At the far end of a cable, unless it is an output buffer. Its head waits for the next of the cycle."""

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
    index, waits = _waits(simulator, index)
    cycle = _cycle(np.vstack(simulator.team.gather(waits)))
    own = np.isin(waits[:, 0], cycle)
    mine = {
        name: _describe(simulator, at) for name, at in zip(waits[own, 0].tolist(), index[own].tolist(), strict=True)
    }
    described = {name: buffer for part in simulator.team.gather(mine) for name, buffer in part.items()}
    return tuple(described[name] for name in cycle)


def _names(simulator: Simulator, port: Array, lane: Array) -> Array:
    """Numbers for queues that all ranks agree on: that of the real port's queue, and then which copy of it."""
    ports, layout = simulator.state.ports, simulator.layout
    here = ports[port.clip(0, len(ports) - 1)]
    copy = np.where((port >= 0) & (port < len(ports)), (port - here["base"]) // here["size"], 0)
    return np.asarray(((port - copy * here["size"] + layout.first) * layout.width + lane) * layout.copies + copy)


def _waits(simulator: Simulator, index: Array) -> tuple[Array, Array]:
    """The queues that lack credits or were told to stop, with rows of: name, that of the one ahead, need, own room."""
    state, layout, steering = simulator.state, simulator.layout, simulator.steering
    out, need, stop = state.queues["out"][index], state.queues["need"][index], np.full(len(index), NONE)
    starved = state.lanes["credits"][out] < need
    if isinstance(steering, SetAside):
        find_stops(steering, state, simulator.routes, index, stop)
        need = np.where(stop != NONE, layout.router.set_aside_flits - steering.threshold + 1, need)
    index, out, need, stop = (each[starved | (stop != NONE)] for each in (index, out, need, stop))
    (port, lane), (out_port, out_lane) = np.divmod(index, layout.width), np.divmod(out, layout.width)
    ahead = _names(simulator, state.ports["peer"][out_port].astype(np.int64), out_lane) + stop + 1
    room = layout.room(state.ports[port]) - state.queues["buffered"][index]
    return index, np.c_[_names(simulator, port, lane), ahead, need, room]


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


def _describe(simulator: Simulator, index: int) -> FullBuffer:
    port, lane = divmod(index, simulator.layout.width)
    kind, (near, far) = simulator.state.ports[port]["kind"], simulator.layout.cable(port)
    flits = int(simulator.state.queues[index]["buffered"])
    if kind == OUTPUT_BUFFER:
        return FullBuffer(near, far, lane, flits, "output")
    return FullBuffer(far, near, lane, flits, "input" if kind == TO_SWITCH else "set-aside")
