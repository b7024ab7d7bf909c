"""How a switch picks the lane that a queue's head asks for. This is the plain switch, which the others vary."""

from typing import NamedTuple

from routegen.runtime.arrays import Record
from routegen.runtime.compiled import helper, method, unsigned, wide
from routegen.sim.kernel.events import enqueue, post, wake
from routegen.sim.kernel.routes import Routes
from routegen.sim.kernel.state import CREDITS, HOST, NEVER, NONE, OUTPUT_BUFFER, Rules, State


@helper
def room_needed(rules: Rules, queue: Record) -> int:
    """The credits that a queue's head needs to start: one for each flit under cut-through, and one under wormhole."""
    return rules.span if rules.whole_slots else int(min(rules.span, queue["left"]))


@helper
def routed_lane(state: State, rules: Rules, routes: Routes, queue: Record) -> int:
    """The lane that the routing gives a queue's head. Sets how many credits it needs there."""
    inlet, packet = state.ports[unsigned(queue["port"])], state.packets[unsigned(queue["head"])]
    queue["need"] = room_needed(rules, queue)
    if inlet["kind"] == HOST:
        return int(queue["port"] * rules.width + packet["level"])
    came, goes = queue["port"] - inlet["base"], routes.exit_at(inlet["place"], packet["address"])
    while came >= inlet["size"]:  # a set-aside queue counts as its input
        came -= inlet["size"]
    queue["need"] <<= routes.needs_bubble(came, goes)
    return int((inlet["base"] + goes) * rules.width + routes.lane_at(inlet["place"], came, goes, packet))


@helper
def request(state: State, index: int, out: int) -> None:
    """Make a queue wait for a lane."""
    queue, lane = state.queues[unsigned(index)], state.lanes[unsigned(out)]
    link = state.ports[unsigned(lane["port"])]
    queue["out"], queue["next"], lane["waiters"] = out, lane["waiters"], index
    link["waiting"] += 1
    wake(state, lane["port"], max(state.counters[0]["now"], queue["free"], link["busy"]))


@helper
def withdraw(state: State, link: Record, lane: Record, index: int) -> None:
    """Take a queue off the list of those that wait for a lane."""
    link["waiting"] -= 1
    after = state.queues[unsigned(index)]["next"]
    if lane["waiters"] == index:
        lane["waiters"] = after
        return
    before = state.queues[unsigned(lane["waiters"])]
    while before["next"] != index:
        before = state.queues[unsigned(before["next"])]
    before["next"] = after


@helper
def credited_at(lane: Record, need: int) -> int:
    """When a lane has so many credits, as far as is known."""
    surplus = lane["credits"] - need
    return NEVER if surplus < 0 else int(lane["last"] - surplus * lane["period"])


class Steering:
    """The points at which a kind of switch may step in. A kind is also a `NamedTuple`, of its own state."""

    @method
    def admit(self, state: State, rules: Rules, routes: Routes, event: Record) -> None:
        """A train of flits arrives. It joins its input's queue, and a packet that is now the head is routed."""
        queue, now = state.queues[unsigned(event["target"])], state.counters[0]["now"]
        starved = not queue["buffered"]
        queue["buffered"] += event["count"]
        queue["last"] = now + (event["count"] - 1) * event["period"]
        if event["packet"] == NONE:
            if starved:
                wake(state, state.lanes[queue["out"]]["port"], now)
        elif enqueue(state, queue, event["packet"]):
            queue["left"] = state.packets[unsigned(event["packet"])]["flits"]
            self.steer(state, rules, routes, wide(event["target"]))

    @method
    def steer(self, state: State, rules: Rules, routes: Routes, index: int) -> None:
        """A queue has a new head."""
        request(state, index, routed_lane(state, rules, routes, state.queues[unsigned(index)]))

    @method
    def before_sending(self, state: State, rules: Rules, routes: Routes) -> None:
        """All that arrives in this tick is in, and no port has been served."""

    @method
    def holds_back(self, state: State, routes: Routes, queue: Record) -> bool:
        """Whether a queue's head must wait even if it has credits."""
        return False

    @method
    def return_credits(self, state: State, rules: Rules, index: int, credits: int, period: int) -> None:
        """A switch's queue starts to send a train, whose credits go back as its flits leave."""
        port = state.queues[unsigned(index)]["port"]
        inlet = state.ports[unsigned(port)]
        upstream = index + (inlet["peer"] - port) * rules.width
        post(state, CREDITS, state.counters[0]["now"] + inlet["credit_delay"], upstream, NONE, credits, period)

    @method
    def after_packet(self, state: State, rules: Rules, index: int, out: int, flits: int) -> None:
        """Queue `index` has sent the last of a packet's `flits` on lane `out`."""

    @method
    def takes_notice(self, event: Record) -> bool:
        """Whether this event among the credits was a message of the switch's own."""
        return False

    @method
    def watches_idle_lanes(self) -> bool:
        """Whether a queue may want a lane without having asked for it."""
        return False


class Stateless(NamedTuple):
    nothing: int = 0  # kernels cannot tell empty tuples apart


class InputBuffered(Steering, Stateless):
    """The plain switch, with one FIFO for each lane of each input."""


class OutputBuffered(Steering, Stateless):
    """Each port has a second one, whose queue is its output buffer."""

    @method
    def steer(self, state: State, rules: Rules, routes: Routes, index: int) -> None:
        queue = state.queues[index]
        inlet = state.ports[queue["port"]]
        to_buffer = inlet["size"] * rules.width
        if inlet["kind"] == OUTPUT_BUFFER:
            queue["need"] = room_needed(rules, queue)
            request(state, index, index - to_buffer)
        else:
            request(state, index, routed_lane(state, rules, routes, queue) + to_buffer * (inlet["kind"] != HOST))
