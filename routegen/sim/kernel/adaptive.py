"""Duato's protocol (IEEE TPDS 4, 1993): any minimal port on the adaptive lanes, or the routing's own escape lane."""

from typing import NamedTuple

from routegen.runtime.arrays import Ints, Record
from routegen.runtime.compiled import helper, method
from routegen.sim.kernel.events import next_woken, wake
from routegen.sim.kernel.routes import Routes
from routegen.sim.kernel.state import HOST, NEVER, NONE, TO_SWITCH, Rules, State
from routegen.sim.kernel.steering import Steering, credited_at, request, room_needed, routed_lane


class _Adaptive(NamedTuple):
    escape_lanes: int  # the first ones
    may_return: bool  # from the escape lanes, which is safe where those are in dimension order
    turn: Ints  # by a switch's first port: which of its queues chooses first


class Adaptive(Steering, _Adaptive):
    """A head asks for a lane only once it can have it at once. Until then its `out` is `NONE`."""

    @method
    def steer(self, state: State, rules: Rules, routes: Routes, index: int) -> None:
        queue = state.queues[index]
        queue["out"] = NONE
        wake(state, queue["port"], max(state.counters[0]["now"], queue["free"]))

    @method
    def before_sending(self, state: State, rules: Rules, routes: Routes) -> None:
        woken = next_woken(state, 0)
        while woken != NONE:
            base, size = state.ports[woken]["base"], state.ports[woken]["size"]
            _allocate(self, state, rules, routes, base, size * rules.width)
            woken = next_woken(state, base + size)

    @method
    def after_packet(self, state: State, rules: Rules, index: int, out: int, flits: int) -> None:
        wake(state, state.lanes[out]["port"], state.lanes[out]["free"])

    @method
    def watches_idle_lanes(self) -> bool:
        return True


@helper
def _allocate(adaptive: Adaptive, state: State, rules: Rules, routes: Routes, base: int, queues: int) -> None:
    """Give lanes to the heads of one switch's queues, round robin."""
    now, first, soonest = state.counters[0]["now"], adaptive.turn[base], NEVER
    for each in range(first, first + queues):
        index = base * rules.width + each - queues * (each >= queues)
        queue = state.queues[index]
        if queue["head"] == NONE or queue["out"] != NONE:
            continue
        out, when = (NONE, queue["free"]) if queue["free"] > now else _choose(adaptive, state, rules, routes, index)
        if out == NONE:
            soonest = min(soonest, when)
        else:
            request(state, index, out)
            adaptive.turn[base] = (each + 1) % queues
    if soonest != NEVER:
        wake(state, base, soonest)


@helper
def _open_at(lane: Record, need: int) -> int:
    """When a lane that no queue waits for is free and has `need` credits."""
    return max(credited_at(lane, need), int(lane["free"])) if lane["waiters"] == NONE else NEVER


@helper
def _choose(adaptive: Adaptive, state: State, rules: Rules, routes: Routes, index: int) -> tuple[int, int]:
    """The best lane that is open now, or else `NONE` and when one will be."""
    now, queue = state.counters[0]["now"], state.queues[index]
    inlet, packet = state.ports[queue["port"]], state.packets[queue["head"]]
    if inlet["kind"] != HOST and not packet["escaped"]:
        packet["level"] = routes.level_from_switch(inlet["place"], packet["address"])
    escape = routed_lane(state, rules, routes, queue)
    routed = state.lanes[escape]["port"]
    between_switches = state.ports[routed]["kind"] == TO_SWITCH
    # A worm that queued behind another would lose its way to the escape lanes, so it takes only an empty lane.
    need = rules.buffer_flits if rules.span < rules.packet_flits else room_needed(rules, queue)
    first, end = (inlet["base"], inlet["base"] + inlet["size"]) if between_switches else (routed, routed + 1)
    best, best_cost, soonest = NONE, 0, NEVER
    for port in range(first, first if between_switches and packet["escaped"] else end):
        link = state.ports[port]
        if between_switches and (
            link["kind"] != TO_SWITCH or not routes.leads_closer(inlet["place"], port - first, packet["address"])
        ):
            continue
        for out in range(port * rules.width + adaptive.escape_lanes, port * rules.width + rules.lanes):
            when = _open_at(state.lanes[out], need)
            soonest = min(soonest, when)
            # Idle links come first, then empty buffers, then the routing's own port.
            cost = ((link["waiting"] + (link["busy"] > now)) << 32) - 2 * state.lanes[out]["credits"] - (port == routed)
            if when <= now and (best == NONE or cost < best_cost):
                best, best_cost = out, cost
    if best != NONE:
        queue["need"] = room_needed(rules, queue)
        return best, now

    if index - queue["port"] * rules.width >= adaptive.escape_lanes and inlet["kind"] != HOST:
        # From an adaptive lane it enters the escape ring anew, even in the same dimension.
        queue["need"] = room_needed(rules, queue) << routes.needs_bubble(inlet["size"] - 1, routed - inlet["base"])
    when = _open_at(state.lanes[escape], queue["need"])
    if when > now:
        return NONE, min(soonest, when)
    packet["escaped"] |= between_switches and not adaptive.may_return
    return escape, now
