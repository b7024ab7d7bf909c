"""The clock. In each tick credits arrive, then flits, and then the ports that were woken are served in order.

All that one switch does reaches another a tick later at the soonest, so results do not depend on who holds which.
"""

from routegen.runtime.arrays import Array, Record
from routegen.runtime.compiled import helper, kernel, lowest_bit, prefetch, unsigned, wide
from routegen.sim.kernel.arbiters import Arbiter
from routegen.sim.kernel.events import enqueue, free_packet, post, wake
from routegen.sim.kernel.hosts import refill, take_in
from routegen.sim.kernel.routes import Routes
from routegen.sim.kernel.state import CREDITS, FLITS, HOST, NEVER, NONE, OUTPUT_BUFFER, TO_HOST, Rules, State
from routegen.sim.kernel.steering import Steering, credited_at, withdraw

_AHEAD = 12


@kernel
def start(state: State, rules: Rules, routes: Routes, steering: Steering, first: int) -> int:
    """Give sources their first packets, from the one numbered `first` until room runs short. Returns the next."""
    for each in range(first, len(state.sources)):
        if state.meter[0]["budget"] <= 0:
            return each
        _next_head(state, rules, routes, steering, state.sources[each]["port"] * rules.width + each % rules.groups)
    return len(state.sources)


@kernel
def advance(state: State, rules: Rules, routes: Routes, steering: Steering, arbiter: Arbiter, until: int) -> None:
    """Run to the tick before `until`, or until the budget of sends is spent. A later call goes on from there."""
    meter, alarms = state.meter[0], state.alarms
    while meter["now"] < until:
        now = meter["now"]
        if meter["steered"] < now:
            meter["steered"] = now
            _take_credits(state, steering, now)
            _take_flits(state, rules, routes, steering, now)
            steering.before_sending(state, rules, routes)
        slot = unsigned(now & (len(alarms) - 1))
        for each in range(alarms.shape[1]):
            word = unsigned(each)
            if _is_large(state) and each + _AHEAD < alarms.shape[1]:
                _prefetch_ports(state, rules, alarms[slot], each)
            while alarms[slot, word]:
                if meter["budget"] <= 0:
                    return
                bits = alarms[slot, word]
                alarms[slot, word] = bits & (bits - 1)
                _serve(state, rules, routes, steering, arbiter, each * 64 + lowest_bit(bits), now)
        meter["now"] = now + 1


@helper
def _is_large(state: State) -> bool:
    """Past the caches, waiting for memory takes most of the time, unless records are asked for ahead."""
    return len(state.queues) > 1 << 14


@helper
def _prefetch_arrival(state: State, rules: Rules, event: Record) -> None:
    prefetch(state.queues, event["target"])
    prefetch(state.ports, unsigned(event["target"]) // unsigned(rules.width))
    prefetch(state.packets, event["packet"])


@helper
def _prefetch_ports(state: State, rules: Rules, woken: Array, word: int) -> None:
    """The records of ports further on, and for nearer ones, whose lanes have come by now, the first waiting queue's."""
    bits = woken[word + _AHEAD]
    while bits:
        port, bits = (word + _AHEAD) * 64 + lowest_bit(bits), bits & (bits - 1)
        prefetch(state.ports, port)
        prefetch(state.lanes, port * rules.width)
    bits = woken[word + _AHEAD // 2]
    while bits:
        port, bits = (word + _AHEAD // 2) * 64 + lowest_bit(bits), bits & (bits - 1)
        prefetch(state.queues, state.lanes[unsigned(port * rules.width)]["waiters"])


@helper
def _take_credits(state: State, steering: Steering, now: int) -> None:
    slot = unsigned(now & (state.pending.shape[1] - 1))
    for each in range(state.pending[CREDITS, slot]):
        if _is_large(state) and each + _AHEAD < state.pending[CREDITS, slot]:
            prefetch(state.lanes, state.events[CREDITS, slot, each + _AHEAD]["target"])
        event = state.events[CREDITS, slot, unsigned(each)]
        lane = state.lanes[unsigned(event["target"])]
        if not steering.takes_notice(event):
            lane["credits"] += event["count"]
            lane["last"], lane["period"] = now + (event["count"] - 1) * event["period"], event["period"]
        if lane["waiters"] != NONE:
            wake(state, lane["port"], max(now, state.ports[unsigned(lane["port"])]["busy"]))
        elif steering.watches_idle_lanes():
            wake(state, lane["port"], now)
    state.pending[CREDITS, slot] = 0


@helper
def _take_flits(state: State, rules: Rules, routes: Routes, steering: Steering, now: int) -> None:
    slot = unsigned(now & (state.pending.shape[1] - 1))
    for each in range(state.pending[FLITS, slot]):
        if _is_large(state) and each + _AHEAD < state.pending[FLITS, slot]:
            _prefetch_arrival(state, rules, state.events[FLITS, slot, each + _AHEAD])
        event = state.events[FLITS, slot, unsigned(each)]
        queue = state.queues[unsigned(event["target"])]
        starved = not queue["stock"]
        queue["stock"] += event["count"]
        queue["last"] = now + (event["count"] - 1) * event["period"]
        if event["packet"] == NONE:
            if starved:
                wake(state, state.lanes[queue["out"]]["port"], now)
        elif enqueue(state, queue, event["packet"]):
            queue["left"] = rules.packet_flits
            steering.steer(state, rules, routes, wide(event["target"]))
    state.pending[FLITS, slot] = 0


@helper
def _next_head(state: State, rules: Rules, routes: Routes, steering: Steering, index: int) -> None:
    queue = state.queues[unsigned(index)]
    if state.ports[unsigned(queue["port"])]["kind"] == HOST:
        if queue["head"] == NONE:
            refill(state, rules, routes, index)
        if queue["head"] != NONE:
            queue["stock"] = rules.packet_flits
            queue["free"] = max(queue["free"], state.packets[unsigned(queue["head"])]["ready"])
    if queue["head"] != NONE:
        queue["left"] = rules.packet_flits
        steering.steer(state, rules, routes, index)


@helper
def _able_at(state: State, rules: Rules, queue: Record, lane: Record, period: int) -> int:
    """When a queue can send on a lane, as far as is known. A faster link waits until it cannot run dry."""
    if not queue["stock"]:
        return NEVER
    inflow = state.ports[unsigned(queue["port"])]["period"]
    stocked = queue["last"] - (queue["stock"] - 1) * inflow + (rules.span - 1) * max(inflow - period, 0)
    return int(max(stocked, queue["free"], lane["free"], credited_at(lane, queue["need"])))


@helper
def _serve(
    state: State, rules: Rules, routes: Routes, steering: Steering, arbiter: Arbiter, port: int, now: int
) -> None:
    link = state.ports[unsigned(port)]
    if link["busy"] > now:
        wake(state, port, link["busy"])
        return
    able, soonest = 0, NEVER
    for number in range(rules.lanes):
        lane = state.lanes[unsigned(port * rules.width + number)]
        index, nearest = lane["waiters"], 1 << 32
        while index != NONE:
            queue = state.queues[unsigned(index)]
            if (lane["owner"] == NONE or lane["owner"] == index) and not steering.holds_back(state, routes, queue):
                when, distance = _able_at(state, rules, queue, lane, link["period"]), (index - lane["turn"] - 1) & NEVER
                soonest = min(soonest, when)
                if when <= now and distance < nearest:
                    able, nearest, state.chosen[unsigned(number)] = able | 1 << number, distance, index
            index = queue["next"]
    if able:
        number = arbiter.pick_lane(port, link, able)
        _send(state, rules, routes, steering, wide(state.chosen[unsigned(number)]), port, number, now)
        if link["waiting"]:
            wake(state, port, max(now, link["busy"]))
    elif soonest != NEVER:
        wake(state, port, soonest)


@helper
def _keeps_up(supply: Record, count: int, inflow: int, period: int, now: int) -> int:
    """How many of a supply's `count` are there in time for a link that starts now."""
    if inflow <= period:
        return count
    return int(min(count, 1 + (now - supply["last"] + (count - 1) * inflow) // (inflow - period)))


@helper
def _send(
    state: State, rules: Rules, routes: Routes, steering: Steering, index: int, port: int, number: int, now: int
) -> None:
    """Send the longest train of the queue's head that needs no break."""
    out = port * rules.width + number
    queue, lane, link = state.queues[unsigned(index)], state.lanes[unsigned(out)], state.ports[unsigned(port)]
    inlet, packet, period, flits = state.ports[unsigned(queue["port"])], queue["head"], link["period"], queue["left"]
    if rules.span < rules.packet_flits:
        flits = min(flits, _keeps_up(queue, queue["stock"], inlet["period"], period, now))
        flits = min(flits, _keeps_up(lane, lane["credits"], lane["period"], period, now))
    pace = min(period, inlet["period"]) if link["kind"] == OUTPUT_BUFFER else period  # a buffer takes all that comes
    end = now + flits * pace
    state.meter[0]["budget"] -= 1
    if inlet["kind"] != HOST:
        upstream = index + (inlet["peer"] - queue["port"]) * rules.width
        post(state, CREDITS, now + inlet["credit_delay"], upstream, NONE, flits, pace)
    if link["kind"] != TO_HOST:
        lane["credits"] -= flits
        head = packet if queue["left"] == rules.packet_flits else NONE
        post(state, FLITS, now + link["delay"], link["peer"] * rules.width + number, head, flits, period)
    if link["kind"] != OUTPUT_BUFFER:
        link["busy"] = end
    link["sent"] += flits
    queue["stock"] -= flits
    queue["left"] -= flits
    if queue["left"]:
        lane["owner"], link["turn"] = index, number
        return

    lane["owner"], lane["turn"], link["turn"] = NONE, index, number + 1
    queue["free"] = end + rules.gap
    lane["free"] = now if link["kind"] == OUTPUT_BUFFER else queue["free"]
    queue["head"] = NONE if packet == queue["tail"] else state.packets[unsigned(packet)]["next"]
    withdraw(state, link, lane, index)
    steering.after_packet(state, rules, index, out)
    prompted = NONE
    if link["kind"] == TO_HOST:
        prompted = take_in(state, rules, routes, link, state.packets[unsigned(packet)], end + link["delay"])
    if link["kind"] == TO_HOST or not 0 <= link["peer"] < len(state.ports):
        free_packet(state, packet)
    while index != NONE:
        _next_head(state, rules, routes, steering, index)
        index, prompted = prompted, NONE
