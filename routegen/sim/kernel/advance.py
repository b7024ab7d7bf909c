"""The main loop. In each tick credits arrive, then flits, and then the ports that were woken are served in order.

All that one switch does reaches another a tick later at the soonest. So results depend neither on the order of the
switches nor on which MPI rank holds which. `state.py` says what the arrays hold.
"""

from routegen.runtime.arrays import Array, Record
from routegen.runtime.compiled import helper, kernel, lowest_bit, prefetch, unsigned, wide
from routegen.sim.kernel.arbiters import Arbiter
from routegen.sim.kernel.events import free_packet, post, wake
from routegen.sim.kernel.hosts import refill, take_in
from routegen.sim.kernel.routes import Routes
from routegen.sim.kernel.state import CREDITS, FLITS, HOST, NEVER, NONE, OUTPUT_BUFFER, TO_HOST, Rules, State
from routegen.sim.kernel.steering import Steering, credited_at, withdraw

_AHEAD = 12  # how far ahead records are prefetched, in events or in words of the wheel


@kernel
def start(state: State, rules: Rules, routes: Routes, steering: Steering, sources: Array) -> int:
    """Put the first packet of each of some sources into its host's empty queue, and request a lane for it.

    `sources` holds indices into `state.sources`. It stops early if an array is nearly full. Returns how many it took.
    """
    for done, each in enumerate(sources):
        if state.counters[0]["budget"] <= 0:
            return done
        _next_head(state, rules, routes, steering, state.sources[each]["port"] * rules.width + each % rules.groups)
    return len(sources)


@kernel
def advance(state: State, rules: Rules, routes: Routes, steering: Steering, arbiter: Arbiter, until: int) -> None:
    """Simulate up to the tick before `until`, changing `state` in place and appending deliveries to `state.log`.

    `routes` gives each packet's next port, `steering` is the kind of switch, and `arbiter` picks among a link's lanes.
    It returns early when the budget of sends is spent, an array is nearly full or a job's round has ended. A later call
    goes on from there.
    """
    counters, wakeups = state.counters[0], state.wakeups
    while counters["now"] < until and counters["budget"] > 0:
        now = counters["now"]
        if counters["arrivals_taken"] < now:
            counters["arrivals_taken"] = now
            _take_credits(state, steering, now)
            _take_flits(state, rules, routes, steering, now)
            steering.before_sending(state, rules, routes)
        slot = unsigned(now & (len(wakeups) - 1))
        for each in range(wakeups.shape[1]):
            word = unsigned(each)
            if _is_large(state) and each + _AHEAD < wakeups.shape[1]:
                _prefetch_ports(state, rules, wakeups[slot], each)
            while wakeups[slot, word]:
                if counters["budget"] <= 0:
                    return
                bits = wakeups[slot, word]
                wakeups[slot, word] = bits & (bits - 1)
                _serve(state, rules, routes, steering, arbiter, each * 64 + lowest_bit(bits), now)
        counters["now"] = now + 1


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
    """Add this tick's credits to their lanes, and wake the ports where a queue waits for them."""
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
    """Hand this tick's flits to their switches."""
    slot = unsigned(now & (state.pending.shape[1] - 1))
    for each in range(state.pending[FLITS, slot]):
        if _is_large(state) and each + _AHEAD < state.pending[FLITS, slot]:
            _prefetch_arrival(state, rules, state.events[FLITS, slot, each + _AHEAD])
        steering.admit(state, rules, routes, state.events[FLITS, slot, unsigned(each)])
    state.pending[FLITS, slot] = 0


@helper
def _next_head(state: State, rules: Rules, routes: Routes, steering: Steering, index: int) -> None:
    """Route the packet that is next in a queue. A host makes one first, if its queue is empty."""
    queue = state.queues[unsigned(index)]
    if state.ports[unsigned(queue["port"])]["kind"] == HOST:
        if queue["head"] == NONE:
            refill(state, rules, routes, index)
        if queue["head"] != NONE:
            queue["buffered"] = state.packets[unsigned(queue["head"])]["flits"]
            queue["free"] = max(queue["free"], state.packets[unsigned(queue["head"])]["ready"])
    if queue["head"] != NONE:
        queue["left"] = state.packets[unsigned(queue["head"])]["flits"]
        steering.steer(state, rules, routes, index)


@helper
def _able_at(state: State, rules: Rules, queue: Record, lane: Record, period: int) -> int:
    """When a queue can send on a lane, as far as is known. A faster link waits until it cannot run dry."""
    if not queue["buffered"]:
        return NEVER
    inflow = state.ports[unsigned(queue["port"])]["period"]
    lead = (min(rules.span, queue["left"]) - 1) * max(inflow - period, 0)
    arrived = queue["last"] - (queue["buffered"] - 1) * inflow + lead
    return int(max(arrived, queue["free"], lane["free"], credited_at(lane, queue["need"])))


@helper
def _serve(
    state: State, rules: Rules, routes: Routes, steering: Steering, arbiter: Arbiter, port: int, now: int
) -> None:
    """Arbitrate for one port: round robin among the queues that can send on each lane, and then among the lanes."""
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
    """Send the longest train of the queue's head that needs no break, on lane `number`, and return its credits."""
    out = port * rules.width + number
    queue, lane, link = state.queues[unsigned(index)], state.lanes[unsigned(out)], state.ports[unsigned(port)]
    inlet, packet, period, flits = state.ports[unsigned(queue["port"])], queue["head"], link["period"], queue["left"]
    if rules.span < rules.packet_flits:
        flits = min(flits, _keeps_up(queue, queue["buffered"], inlet["period"], period, now))
        flits = min(flits, _keeps_up(lane, lane["credits"], lane["period"], period, now))
    pace = min(period, inlet["period"]) if link["kind"] == OUTPUT_BUFFER else period  # a buffer takes all that comes
    end = now + flits * pace
    length = state.packets[unsigned(packet)]["flits"]
    credits = rules.packet_flits if rules.whole_slots else flits
    state.counters[0]["budget"] -= 1
    if inlet["kind"] != HOST:
        steering.return_credits(state, rules, index, wide(credits), wide(pace * flits // credits))
    if link["kind"] != TO_HOST:
        lane["credits"] -= credits
        head = packet if queue["left"] == length else NONE
        post(state, FLITS, now + link["delay"], link["peer"] * rules.width + number, head, flits, period)
    if link["kind"] != OUTPUT_BUFFER:
        link["busy"] = end
    link["sent"] += flits
    queue["buffered"] -= flits
    queue["left"] -= flits
    if queue["left"]:
        lane["owner"], link["turn"] = index, number
        return

    lane["owner"], lane["turn"], link["turn"] = NONE, index, number + 1
    queue["free"] = end + rules.gap
    if length < rules.packet_flits and link["kind"] < OUTPUT_BUFFER:
        state.counters[0]["short_by"] += rules.packet_flits - length
    lane["free"] = now if link["kind"] == OUTPUT_BUFFER else queue["free"]
    queue["head"] = NONE if packet == queue["tail"] else state.packets[unsigned(packet)]["next"]
    withdraw(state, link, lane, index)
    steering.after_packet(state, rules, index, out, wide(length))
    prompted = NONE
    if link["kind"] == TO_HOST:
        prompted = take_in(state, rules, routes, link, state.packets[unsigned(packet)], end + link["delay"])
    if link["kind"] == TO_HOST or not 0 <= link["peer"] < len(state.ports):
        free_packet(state, packet)
    while index != NONE:
        _next_head(state, rules, routes, steering, index)
        index, prompted = prompted, NONE
