"""The event queues: two timing wheels (Varghese and Lauck, SOSP 1987), and the packets that they refer to.

A timing wheel is a ring with a slot for each tick, so that adding an event and finding the next take constant time.
`state.events` holds the flits and credits that are crossing cables, and `state.wakeups` the ports to serve.

Nothing here allocates. When an array is nearly full the budget drops to nothing, and the caller makes room.
"""

from routegen.runtime.arrays import Record, Records
from routegen.runtime.compiled import helper, kernel, lowest_bit, unsigned
from routegen.sim.kernel.state import FLITS, NONE, State

MARGIN = 64  # more of anything than one send can take


@helper
def wake(state: State, port: int, time: int) -> None:
    """Have a port served at a time. One beyond the wheel's end is cut short, as serving too early does no harm."""
    horizon = len(state.wakeups) - 1
    slot = min(time, state.counters[0]["now"] + horizon) & horizon
    state.wakeups[unsigned(slot), unsigned(port >> 6)] |= 1 << (port & 63)


@helper
def next_woken(state: State, port: int) -> int:
    """The first port from this one on that is to be served now, or `NONE`."""
    slot = state.counters[0]["now"] & (len(state.wakeups) - 1)
    for word in range(port >> 6, state.wakeups.shape[1]):
        skipped = max(port - word * 64, 0)
        if state.wakeups[slot, word] >> skipped:
            return word * 64 + skipped + lowest_bit(state.wakeups[slot, word] >> skipped)
    return NONE


@helper
def _pause_if_full(state: State, used: int, room: int) -> None:
    if used + MARGIN > room:
        state.counters[0]["budget"] = 0


@helper
def append(state: State, records: Records, count: int) -> Record:
    """The record after the first `count`, for the caller to fill."""
    _pause_if_full(state, count, len(records))
    return records[count]


@helper
def _schedule(state: State, kind: int, time: int) -> Record:
    slot = unsigned(time & (state.pending.shape[1] - 1))
    count = state.pending[kind, slot]
    state.pending[kind, slot] = count + 1
    _pause_if_full(state, count, state.events.shape[2])
    return state.events[kind, slot, unsigned(count)]


@helper
def post(state: State, kind: int, time: int, target: int, packet: int, count: int, period: int) -> None:
    """Schedule a train of flits or credits. If another MPI rank holds its target, it goes into the outbox."""
    if 0 <= target < len(state.queues):
        event = _schedule(state, kind, time)
    else:
        counters = state.counters[0]
        message = append(state, state.outbox, counters["outgoing"])
        counters["outgoing"] += 1
        message["kind"], message["time"], event = kind, time, message["event"]
        if kind == FLITS and packet != NONE:
            _copy_packet(state.packets[packet], message["packet"])
    event["target"], event["packet"], event["count"], event["period"] = target, packet, count, period


@helper
def _copy_packet(old: Record, new: Record) -> None:
    new["address"], new["source"], new["created"] = old["address"], old["source"], old["created"]
    new["flits"] = old["flits"]
    new["level"], new["group"], new["step"], new["escaped"] = old["level"], old["group"], old["step"], old["escaped"]


@kernel
def receive_messages(state: State, messages: Records) -> int:
    """Schedule the events that other MPI ranks sent, with a copy of each packet whose head arrives.

    `messages` holds `RANK_MESSAGE` records, whose targets are numbered as on this rank. It stops early if an array is
    nearly full. Returns how many it took.
    """
    for done in range(len(messages)):
        if state.counters[0]["budget"] <= 0:
            return done
        message = messages[done]
        event, packet = message["event"], message["event"]["packet"]
        if message["kind"] == FLITS and packet != NONE:
            packet = new_packet(state)
            _copy_packet(message["packet"], state.packets[packet])
        post(state, message["kind"], message["time"], event["target"], packet, event["count"], event["period"])
    return len(messages)


@helper
def new_packet(state: State) -> int:
    """The index of an unused packet record."""
    counters = state.counters[0]
    packet: int = counters["free_list"]
    if packet != NONE:
        counters["free_list"] = state.packets[unsigned(packet)]["next"]
        return packet
    counters["used"] += 1
    _pause_if_full(state, counters["used"], len(state.packets))
    return int(counters["used"] - 1)


@helper
def free_packet(state: State, packet: int) -> None:
    state.packets[unsigned(packet)]["next"] = state.counters[0]["free_list"]
    state.counters[0]["free_list"] = packet


@helper
def enqueue(state: State, queue: Record, packet: int) -> bool:
    """Append a packet to a queue. Returns whether it is the head."""
    is_head: bool = queue["head"] == NONE
    if is_head:
        queue["head"] = packet
    else:
        state.packets[unsigned(queue["tail"])]["next"] = packet
    queue["tail"] = packet
    return is_head
