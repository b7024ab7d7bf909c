"""Virtual output queues (Tamir and Frazier, ISCA 1988): the packets in an input's buffer queue by output.

So a packet never waits behind one that is bound elsewhere. An input may feed any number of outputs at once, and each
lane of an output takes the packet that has been ready longest, or of several that from the lowest input.

That order is known when a packet arrives. So all the virtual queues for one lane are kept merged in one list, and a
switch needs no record for each pair of ports. The list is the `QUEUE` with the lane's own index, and each packet in it
notes in `held_in` whose buffer it takes up.
"""

from routegen.runtime.arrays import Array, Record
from routegen.runtime.compiled import helper, kernel, method, unsigned, wide
from routegen.sim.kernel.events import post, wake
from routegen.sim.kernel.routes import Routes
from routegen.sim.kernel.state import CREDITS, HOST, NONE, Rules, State
from routegen.sim.kernel.steering import Stateless, Steering, request, routed_lane


class VirtualQueues(Steering, Stateless):
    @method
    def admit(self, state: State, rules: Rules, routes: Routes, event: Record) -> None:
        index, packet = wide(event["target"]), state.packets[unsigned(event["packet"])]
        port = wide(unsigned(index) // unsigned(rules.width))
        inlet = state.ports[unsigned(port)]
        goes = routes.exit_at(inlet["place"], packet["address"])
        link = state.ports[unsigned(inlet["base"] + goes)]
        out = (inlet["base"] + goes) * rules.width + routes.lane_at(inlet["place"], port - inlet["base"], goes, packet)
        # A packet from a slower cable is ready once it can leave without a break.
        lead = (packet["flits"] - 1) * max(inlet["period"] - link["period"], 0)
        packet["held_in"], packet["ready"] = index, state.counters[0]["now"] + lead
        queue = state.queues[unsigned(out)]
        was_empty = queue["head"] == NONE
        _insert(state, queue, event["packet"])
        if queue["head"] == event["packet"]:
            _offer_head(state, queue)
            if was_empty:
                request(state, out, out)
            else:
                wake(state, queue["port"], packet["ready"])

    @method
    def steer(self, state: State, rules: Rules, routes: Routes, index: int) -> None:
        queue = state.queues[unsigned(index)]
        if state.ports[unsigned(queue["port"])]["kind"] == HOST:
            request(state, index, routed_lane(state, rules, routes, queue))
        else:
            _offer_head(state, queue)
            request(state, index, index)

    @method
    def return_credits(self, state: State, rules: Rules, index: int, credits: int, period: int) -> None:
        """All at once: a packet gives up its room when it wins its output, as if that had a buffer for one."""
        packet = state.packets[unsigned(state.queues[unsigned(index)]["head"])]
        port = wide(unsigned(packet["held_in"]) // unsigned(rules.width))
        inlet = state.ports[unsigned(port)]
        upstream = packet["held_in"] + (inlet["peer"] - port) * rules.width
        post(state, CREDITS, state.counters[0]["now"] + inlet["credit_delay"], upstream, NONE, credits, 0)


@kernel
def list_packets(state: State, lanes: Array, found: Array) -> int:
    """List the packets that wait for some lanes, for the search for a deadlock. Returns their number.

    Each gets a row of `found`: the input queue whose buffer it takes up, its lane, and its flits.
    """
    count = 0
    for out in lanes:
        index = state.queues[out]["head"]
        while index != NONE:
            packet = state.packets[index]
            found[count, 0], found[count, 1], found[count, 2] = packet["held_in"], out, packet["flits"]
            count, index = count + 1, packet["next"]
    return count


@helper
def _goes_before(one: Record, other: Record) -> bool:
    return bool(one["ready"] < other["ready"] or (one["ready"] == other["ready"] and one["held_in"] < other["held_in"]))


@helper
def _insert(state: State, queue: Record, index: int) -> None:
    """Put a packet in its place in a lane's list, searching from the end, where it nearly always belongs."""
    packet, after = state.packets[unsigned(index)], NONE
    before = NONE if queue["head"] == NONE else queue["tail"]
    while before != NONE and _goes_before(packet, state.packets[unsigned(before)]):
        after, before = before, NONE if before == queue["head"] else state.packets[unsigned(before)]["previous"]
    packet["previous"], packet["next"] = before, after
    if before == NONE:
        queue["head"] = index
    else:
        state.packets[unsigned(before)]["next"] = index
    if after == NONE:
        queue["tail"] = index
    else:
        state.packets[unsigned(after)]["previous"] = index


@helper
def _offer_head(state: State, queue: Record) -> None:
    """Make the list look to the arbiter like a queue into which just its first packet flows, from when it is ready."""
    packet = state.packets[unsigned(queue["head"])]
    queue["buffered"] = queue["left"] = queue["need"] = packet["flits"]
    queue["last"] = packet["ready"] + (packet["flits"] - 1) * state.ports[unsigned(queue["port"])]["period"]
