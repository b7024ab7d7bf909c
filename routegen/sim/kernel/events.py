"""The calendar: what crosses a cable, and when to look at a port.

Nothing here allocates. When an array is nearly full the budget drops to nothing, and the caller makes room.
"""

from routegen.runtime.arrays import Record, Records
from routegen.runtime.compiled import helper, kernel, lowest_bit, unsigned
from routegen.sim.kernel.state import FLITS, NONE, State

MARGIN = 64  # more of anything than one send can take


@helper
def wake(state: State, port: int, time: int) -> None:
    """A time beyond the horizon is cut short, as a look at a port too early does no harm."""
    horizon = len(state.alarms) - 1
    slot = min(time, state.meter[0]["now"] + horizon) & horizon
    state.alarms[unsigned(slot), unsigned(port >> 6)] |= 1 << (port & 63)


@helper
def next_woken(state: State, port: int) -> int:
    """The first port from this one on that is to be looked at now, or `NONE`."""
    slot = state.meter[0]["now"] & (len(state.alarms) - 1)
    for word in range(port >> 6, state.alarms.shape[1]):
        skipped = max(port - word * 64, 0)
        if state.alarms[slot, word] >> skipped:
            return word * 64 + skipped + lowest_bit(state.alarms[slot, word] >> skipped)
    return NONE


@helper
def _pause_if_full(state: State, used: int, room: int) -> None:
    if used + MARGIN > room:
        state.meter[0]["budget"] = 0


@helper
def append(state: State, records: Records, count: int) -> Record:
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
    if 0 <= target < len(state.queues):
        event = _schedule(state, kind, time)
    else:
        meter = state.meter[0]
        parcel = append(state, state.outbox, meter["parcels"])
        meter["parcels"] += 1
        parcel["kind"], parcel["time"], event = kind, time, parcel["event"]
        if kind == FLITS and packet != NONE:
            _copy_packet(state.packets[packet], parcel["packet"])
    event["target"], event["packet"], event["count"], event["period"] = target, packet, count, period


@helper
def _copy_packet(old: Record, new: Record) -> None:
    new["address"], new["source"], new["created"] = old["address"], old["source"], old["created"]
    new["level"], new["group"], new["step"], new["escaped"] = old["level"], old["group"], old["step"], old["escaped"]


@kernel
def unpack(state: State, parcels: Records) -> int:
    """Take in other ranks' events until room runs short. Returns how many."""
    for done in range(len(parcels)):
        if state.meter[0]["budget"] <= 0:
            return done
        parcel = parcels[done]
        event, packet = parcel["event"], parcel["event"]["packet"]
        if parcel["kind"] == FLITS and packet != NONE:
            packet = new_packet(state)
            _copy_packet(parcel["packet"], state.packets[packet])
        post(state, parcel["kind"], parcel["time"], event["target"], packet, event["count"], event["period"])
    return len(parcels)


@helper
def new_packet(state: State) -> int:
    meter = state.meter[0]
    packet: int = meter["spare"]
    if packet != NONE:
        meter["spare"] = state.packets[unsigned(packet)]["next"]
        return packet
    meter["used"] += 1
    _pause_if_full(state, meter["used"], len(state.packets))
    return int(meter["used"] - 1)


@helper
def free_packet(state: State, packet: int) -> None:
    state.packets[unsigned(packet)]["next"] = state.meter[0]["spare"]
    state.meter[0]["spare"] = packet


@helper
def enqueue(state: State, queue: Record, packet: int) -> bool:
    """Returns whether it is the head."""
    is_head: bool = queue["head"] == NONE
    if is_head:
        queue["head"] = packet
    else:
        state.packets[unsigned(queue["tail"])]["next"] = packet
    queue["tail"] = packet
    return is_head
