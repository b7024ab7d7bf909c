"""Unicast and broadcast latency in a wormhole hypercube with Duato's adaptive routing.

Channel rates give the chance that a worm's head is blocked, and M/G/1 queues for how long. A blocked worm holds its
lanes and its host's FIFO, which blocks others in turn, so holding times are solved to a fixed point. Time is in cycles.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from routegen.models.binomial_tree import Sender, Tree
from routegen.models.delays import Delay, queue_wait, residual, wait_if_busy
from routegen.models.prediction import Accuracy, Latencies, Overloaded, Prediction, sweep
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_MODEL_DIMENSIONS
from routegen.sim.settings import WORMHOLE_ROUTER, Router

_TOLERANCE, _ROUNDS = 1e-5, 200
_ACCURACY = Accuracy(expected=(0.05, 0.08, 0.17), worst=(0.06, 0.13, 0.41))
_FIRST_COPIES = 0.5  # of those relayed: half of a binomial tree's hosts are some relay's first child


def model_broadcast(
    nodes: int = 256,
    loads: float | Iterable[float] | None = None,
    *,
    router: Router = WORMHOLE_ROUTER,
    broadcast: float = 0.01,
) -> Prediction:
    """Predict unicast and broadcast latency in a wormhole hypercube with adaptive routing, from a queueing model.

    Unicasts are uniform. A broadcast goes to all hosts along a binomial tree.

    Parameters
    ----------
    nodes : int, default 256
        A power of two.
    loads : float or iterable of float, optional
        In flits per host per cycle, counting each message once, broadcast or not. By default, from 10% to 70% of the
        saturation point.
    router : Router, optional
        A wormhole router with adaptive lanes. By default it has two, 32-flit packets and 8-flit buffers.
    broadcast : float, default 0.01
        The share of messages that are broadcasts.

    Returns
    -------
    Prediction
        With `saturation`, and `points` that hold both latencies and their `expected_error` for each load. Its
        `compared()` adds a simulation.

    Raises
    ------
    InputError
        If the nodes, the share or the router are not of a kind that the model covers.

    References
    ----------
    Shahrabi, Ould-Khaoua and Mackenzie, Microprocessors and Microsystems 25, 2001.

    Examples
    --------
    >>> (point,) = routegen.model_broadcast(64, 0.1).points
    >>> point.broadcast_latency > 3 * point.latency
    True
    """
    if nodes not in (2**power for power in range(2, MAX_MODEL_DIMENSIONS + 1)):
        raise InputError(f"the nodes are a power of two from 4 to {2**MAX_MODEL_DIMENSIONS:,}, not {nodes}")
    if not 0 <= broadcast <= 1:
        raise InputError(f"the share of broadcasts is from 0 to 1, not {broadcast:g}")
    if not router.wormhole or not router.adaptive_lanes or router.packet_gap:
        raise InputError("the broadcast model is of wormhole switching with adaptive lanes, and no packet gap")
    if router.buffer_flits < router.credit_round_trip:
        raise InputError(
            f"the broadcast model needs buffers of a credit's round trip, {router.credit_round_trip} flits"
        )
    dimensions = int(nodes).bit_length() - 1

    def latencies(load: float) -> Latencies:
        return _Cube(dimensions, router, broadcast, load).latencies()

    ceiling = 1 / (1 + broadcast * (nodes - 2))
    return Prediction(
        f"hypercube:{dimensions}", int(nodes), router, float(broadcast), *sweep(latencies, _ACCURACY, ceiling, loads)
    )


class _Hop(NamedTuple):
    wait: Delay  # of the head, for a link and a lane of it
    rivals: float  # the share of the link's time that other inputs use


class _Journey(NamedTuple):
    turn: Delay  # the wait for the host's link
    waiting: Delay  # in all, from the first switch on
    stall: Delay  # the part of that in which the tail is still at its host

    def service(self, packet: Delay) -> Delay:
        """The time at the head of its host's FIFO."""
        return packet + self.turn + self.stall

    def sender(self, queue: Delay) -> Sender:
        mean, variance = self.waiting.mean - self.stall.mean, self.waiting.variance - self.stall.variance
        return Sender(queue, self.turn + self.stall, Delay(max(mean, 0), max(variance, 0)))


class _Cube:
    """Rates are in packets per cycle, at one host or on one channel."""

    def __init__(self, dimensions: int, router: Router, broadcast: float, load: float) -> None:
        self.dimensions, self.router, self.share, self.nodes = dimensions, router, broadcast, 2**dimensions
        self.packet = Delay(router.packet_flits)
        self.distances = {hops: math.comb(dimensions, hops) / (self.nodes - 1) for hops in range(1, dimensions + 1)}
        self.distance = sum(hops * chance for hops, chance in self.distances.items())
        self.span = (router.packet_flits - 1) // router.buffer_flits  # links behind a blocked head that it stops
        self.slack = router.buffer_flits - router.credit_round_trip  # cycles of waiting that each buffer absorbs

        self.created = load / router.packet_flits
        self.unicasts, self.broadcasts = self.created * (1 - broadcast), self.created * broadcast
        self.own = self.unicasts + self.broadcasts * dimensions
        self.relayed = self.broadcasts * (self.nodes - 1 - dimensions)
        self.copies = 1 - self.unicasts / (self.own + self.relayed)  # their share of all packets
        self.first_hops = (self.own + self.relayed) / dimensions
        self.later_hops = self.unicasts * (self.distance - 1) / dimensions

    def latencies(self) -> Latencies:
        unicast, root, relay = self._settle()
        batch = root.service(self.packet).repeated(self.dimensions)
        message = Delay.mixed([(1 - self.share, unicast.service(self.packet)), (self.share, batch)])
        queue = queue_wait(self.created, message)
        latency = self.router.zero_load_latency(self.distance + 1) + (queue + unicast.turn + unicast.waiting).mean
        if not self.broadcasts:
            return Latencies(latency)
        senders = root.sender(queue), relay.sender(self._relay_queue(relay.service(self.packet)))
        tree = Tree(self.dimensions, self.router.packet_flits, self.router.zero_load_latency(2), *senders)
        broadcast = tree.latency(self.broadcasts * self.nodes, self.copies)
        return Latencies(latency if self.unicasts else None, broadcast)

    def _settle(self) -> tuple[_Journey, _Journey, _Journey]:
        """The journeys of a unicast, of a root's copy and of a relayed one, at the fixed point."""
        lane = own = relay = self.packet  # for how long a packet holds a lane, or the head of its host's FIFO
        turn = relay_turn = Delay()
        for _ in range(_ROUNDS):
            routes, before = self._routes(lane), (lane, own, relay)
            turn = self._turn(self.own, own, self.created / self.own, self.relayed, relay_turn)
            relay_turn = self._turn(self.relayed, relay, _FIRST_COPIES, self.own, turn)
            journeys = {hops: self._journey(turn, route, self.relayed) for hops, route in routes.items()}
            mixes = (zip(self.distances.values(), part, strict=True) for part in zip(*journeys.values(), strict=True))
            unicast, root = _Journey(*map(Delay.mixed, mixes)), journeys[1]
            passed_on = self._journey(relay_turn, routes[1], self.own)

            part = self.unicasts / self.own
            own = Delay.mixed([(part, unicast.service(self.packet)), (1 - part, root.service(self.packet))])
            lane, relay = self._lane_holding(routes), passed_on.service(self.packet)
            if (
                max(abs(new.mean / old.mean - 1) for new, old in zip((lane, own, relay), before, strict=True))
                < _TOLERANCE
            ):
                return unicast, root, passed_on
        raise Overloaded

    def _routes(self, lane: Delay) -> dict[int, list[_Hop]]:
        """By distance. Packets that come in by the same link have had their turns already, so they are no rivals."""
        flits, lanes, channel = self.packet.mean, self.router.adaptive_lanes + 1, self.first_hops + self.later_hops
        stalled = channel * (lane.mean - flits)  # to the power k, the chance that idle worms hold k lanes
        if max(channel * lane.mean, (self.own + self.relayed) * flits) >= 1:
            raise Overloaded
        lane_wait = wait_if_busy(channel / lanes, lane)

        def hop(rivals: float, choices: int) -> _Hop:
            """The head is blocked if no other port has an idle link with a free adaptive lane, and its own is taken."""
            busy = rivals * flits
            others_closed = (busy + (1 - busy) * stalled ** (lanes - 1)) ** (choices - 1)
            cases = (busy, wait_if_busy(rivals, self.packet)), ((1 - busy) * stalled**lanes, lane_wait)
            return _Hop(Delay.mixed(cases).sometimes(others_closed), busy)

        last = self._last_hop()
        later = [hop(channel - self.later_hops / (self.dimensions - 1), choices) for choices in self.distances]
        return {hops: [hop(self.later_hops, hops), *reversed(later[: hops - 1]), last] for hops in self.distances}

    def _last_hop(self) -> _Hop:
        """The link to the host. Its queue grows less if a worm that waits stops its input from sending more."""
        arriving, flits = self.own + self.relayed, self.packet.mean
        others = arriving * (1 - 1 / self.dimensions)
        if not self.span:
            return _Hop(wait_if_busy(arriving, self.packet).sometimes(others * flits), others * flits)
        # A copy stops its very sender, so each that waits leaves one neighbour fewer to add to the queue.
        growth = 1.0
        for neighbours in range(1, self.dimensions - 1):
            growth = 1 + growth * neighbours * arriving * flits / self.dimensions
        among_unicasts, among_copies = (wait_if_busy(rate, self.packet) for rate in (others, (1 - 1 / growth) / flits))
        wait = Delay.mixed([(1 - self.copies, among_unicasts), (self.copies, among_copies)])
        return _Hop(wait.sometimes(others * flits), others * flits)

    def _journey(self, turn: Delay, route: Sequence[_Hop], other_fifo: float) -> _Journey:
        """Lanes share a link: one that a stalled worm leaves idle may be sending another packet when it moves again."""
        rivals = [other_fifo * self.packet.mean, *(hop.rivals for hop in route)]  # by link, from the host's own
        rest, regaining = residual(self.packet), []
        for at, hop in enumerate(route):
            behind = range(1, min(self.span, at + 1) + 1)
            lost = sum(hop.wait.chance_beyond(back * self.slack) * rivals[at + 1 - back] for back in behind)
            regaining.append(rest.sometimes(min(lost, 1)))
        waits, reach = [hop.wait for hop in route], min(self.span, len(route))
        stall = sum(waits[:reach], Delay()).beyond(reach * self.slack)
        return _Journey(turn, sum(waits + regaining, Delay()), sum(regaining[:reach], stall))

    def _lane_holding(self, routes: dict[int, list[_Hop]]) -> Delay:
        """A lane is held through the waits that follow, until the head is so far on that the tail has left."""
        channel = self.dimensions * (self.first_hops + self.later_hops)
        rates = {hops: self.unicasts * chance for hops, chance in self.distances.items()}
        rates[1] += self.broadcasts * (self.nodes - 1)
        return self.packet + Delay.mixed(
            (rate / channel, sum((hop.wait for hop in routes[hops][at : at + self.span]), Delay()))
            for hops, rate in rates.items()
            for at in range(1, hops + 1)
        )

    def _turn(self, rate: float, service: Delay, leading: float, other_rate: float, other_turn: Delay) -> Delay:
        """A FIFO's wait for the host's link, which it shares with the other. A share `leading` begin their batches."""
        if rate * service.mean >= 1:
            raise Overloaded
        # A packet that comes to an empty FIFO may find a rival being sent; one that follows another, a rival waiting.
        fresh = (1 - rate * service.mean) * leading
        sending, ready = other_rate * self.packet.mean, other_rate * (self.packet + other_turn).mean
        return Delay.mixed([(fresh * sending, residual(self.packet)), ((1 - fresh) * ready, self.packet)])

    def _relay_queue(self, copy: Delay) -> Delay:
        """Copies arrive spaced out by the queues before, so of M/G/1's wait only the part from uneven batches stays."""
        batches = [(0.5 ** (children + 1), copy.repeated(children)) for children in range(1, self.dimensions)]
        work = Delay.mixed(batches)
        relays = sum(chance for chance, _ in batches)
        batch = Delay.mixed((chance / relays, each) for chance, each in batches)
        return queue_wait(self.broadcasts * self.nodes * relays, batch).scaled(work.variance / work.square)
