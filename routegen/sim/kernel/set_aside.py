"""Congestion management: packets bound through the root of a congestion tree wait in queues of their own.

Each input has a few more ports, whose queues are its set-aside queues. One is taken for a root, which is an output
anywhere ahead, when the input's own queue grows behind that output, or when the next switch says that it has such a
queue. That switch also says stop and go, and when its queue is free again.

The method is that of RECN, regional explicit congestion notification (Duato et al., HPCA 2005).
"""

from typing import NamedTuple

import numpy as np

from routegen.runtime.arrays import Array, Record, Records
from routegen.runtime.compiled import helper, kernel, method, wide
from routegen.sim.kernel.events import next_woken, post
from routegen.sim.kernel.routes import Routes
from routegen.sim.kernel.state import CREDITS, HOST, NONE, SET_ASIDE, Rules, State
from routegen.sim.kernel.steering import Steering, request, routed_lane, withdraw

FREE, GO, STOP = range(3)
# A congested output, the last signal that was sent about it, and the flits that are set aside for it.
ROOT = np.dtype([("place", "i4"), ("outlet", "i2"), ("signal", "i2"), ("held", "i4")], align=True)


class _SetAside(NamedTuple):
    own: Records  # [queue, k]: what its k-th set-aside queue holds, and the last signal about it
    ahead: Records  # [lane, k]: the same of the queue that it leads to
    threshold: int  # flits in a queue that mean congestion, and that stop the switch before


class SetAside(Steering, _SetAside):
    @method
    def steer(self, state: State, rules: Rules, routes: Routes, index: int) -> None:
        queue = state.queues[index]
        inlet, out = state.ports[queue["port"]], routed_lane(state, rules, routes, queue)
        if _is_input(inlet):
            aside = _classify(self, state, rules, routes, index, out)
            if aside != NONE:
                self.own[index, aside]["held"] += queue["left"]
                queue["need"], out = queue["left"], index + (1 + aside) * inlet["size"] * rules.width
        request(state, index, out)

    @method
    def before_sending(self, state: State, rules: Rules, routes: Routes) -> None:
        """A head that was told to stop while it waited in an input's own queue now makes way."""
        port = next_woken(state, 0)
        while port != NONE:
            for out in range(port * rules.width, port * rules.width + rules.lanes):
                index = wide(state.lanes[out]["waiters"])
                while index != NONE:
                    queue, following = state.queues[index], state.queues[index]["next"]
                    if _is_input(state.ports[queue["port"]]) and self.holds_back(state, routes, queue):
                        withdraw(state, state.ports[port], state.lanes[out], index)
                        self.steer(state, rules, routes, index)
                    index = following
            port = next_woken(state, port + 1)

    @method
    def holds_back(self, state: State, routes: Routes, queue: Record) -> bool:
        return _stopped_by(self, state, routes, queue) != NONE

    @method
    def after_packet(self, state: State, rules: Rules, index: int, out: int, flits: int) -> None:
        leaves = state.ports[state.queues[index]["port"]]["kind"] == SET_ASIDE
        side = index if leaves else out
        port = state.queues[side]["port"]
        if state.ports[port]["kind"] != SET_ASIDE:
            return
        size = state.ports[port]["size"]
        copy = (port - state.ports[port]["base"]) // size
        root, inlet = self.own[side - copy * size * rules.width, copy - 1], state.ports[port - copy * size]
        root["held"] -= flits * leaves
        signal = STOP if root["held"] >= self.threshold else GO if root["held"] else FREE
        if signal != root["signal"] and (signal == STOP or root["signal"] != FREE):
            root["signal"] = signal
            # A notice travels as credits do. Its negative count says which queue it is about, and the signal.
            time, lane = state.counters[0]["now"] + inlet["credit_delay"], side + (inlet["peer"] - port) * rules.width
            post(state, CREDITS, time, lane, root["place"], -3 * copy + signal, root["outlet"])

    @method
    def takes_notice(self, event: Record) -> bool:
        if event["count"] > 0:
            return False
        root = self.ahead[event["target"], -(event["count"] // 3) - 1]
        root["place"], root["outlet"], root["signal"] = event["packet"], event["period"], event["count"] % 3
        return True


@helper
def _is_input(port: Record) -> bool:
    return bool(port["kind"] != HOST and port["kind"] != SET_ASIDE)


@helper
def _stopped_by(policy: SetAside, state: State, routes: Routes, queue: Record) -> int:
    """The set-aside queue ahead that has told a queue's head to stop, or `NONE`."""
    for aside in range(policy.ahead.shape[1]):
        root = policy.ahead[queue["out"], aside]
        if root["signal"] == STOP and _hops_to(state, routes, queue, root) != NONE:
            return aside
    return NONE


@kernel
def find_stops(policy: SetAside, state: State, routes: Routes, queues: Array, found: Array) -> None:
    """Find the heads that the next switch has told to stop, for the search for a deadlock.

    `queues` holds indices into `state.queues`. For each, `found` gets the number of the set-aside queue ahead that
    stops its head, or `NONE`.
    """
    for at in range(len(queues)):
        found[at] = _stopped_by(policy, state, routes, state.queues[queues[at]])


@helper
def _hops_to(state: State, routes: Routes, queue: Record, root: Record) -> int:
    """How far ahead the head's path leaves by the root, or `NONE` if it does not."""
    place, address, hops = state.ports[queue["port"]]["place"], state.packets[queue["head"]]["address"], 0
    while place != NONE and place != root["place"]:
        place, hops = routes.place_beyond(place, routes.exit_at(place, address)), hops + 1
    return hops if place != NONE and routes.exit_at(place, address) == root["outlet"] else NONE


@helper
def _classify(policy: SetAside, state: State, rules: Rules, routes: Routes, index: int, out: int) -> int:
    """The set-aside queue for a head, if any. The farthest root wins, as a nearer one may be a branch of its tree."""
    queue, best, farthest, unused = state.queues[index], NONE, NONE, NONE
    for aside in range(policy.own.shape[1]):
        root = policy.own[index, aside]
        hops = _hops_to(state, routes, queue, root) if root["held"] else NONE
        if hops > farthest:
            best, farthest = aside, hops
        if not root["held"]:
            unused = aside
    if unused == NONE:
        return best
    new = policy.own[index, unused]
    for aside in range(policy.own.shape[1]):
        root = policy.ahead[out, aside]
        hops = _hops_to(state, routes, queue, root) if root["signal"] != FREE else NONE
        if hops > farthest:
            best, farthest, new["place"], new["outlet"] = unused, hops, root["place"], root["outlet"]
    lane = state.lanes[out]
    link = state.ports[lane["port"]]
    # An output that lacks credits is a branch of some tree, not its root.
    congested = queue["buffered"] > policy.threshold and lane["waiters"] != NONE and lane["credits"] >= rules.span
    if best == NONE and congested:
        best, new["place"], new["outlet"] = unused, link["place"], lane["port"] - link["base"]
    return best
