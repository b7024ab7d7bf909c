"""The simulator's naive twin: every flit and credit is an object, and every link is visited in every tick."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import NamedTuple


class Packet(NamedTuple):
    source: int
    destination: int
    created: int
    step: int = -1  # of a broadcast's tree
    short_by: int = 0  # flits, if it ends a message


@dataclass(eq=False)
class Buffer:
    order: tuple  # among those of its switch
    switch: object
    port: int
    size: float
    feeder: object = None  # the lane that fills it
    period: int = 0  # of that lane's link
    onward: object = None  # of an output buffer: the one lane that it feeds
    flits: deque = field(default_factory=deque)  # (packet, index, when it may leave)
    free: int = 0


@dataclass(eq=False)
class Lane:
    link: object
    buffer: Buffer | None
    credits: deque  # when each is there
    owner: Buffer | None = None
    last: tuple = (-1,)
    free: int = 0


@dataclass(eq=False)
class Link:
    period: int
    delay: int
    credit_delay: int
    lanes: list = field(default_factory=list)
    busy: int = 0
    turn: int = 0


class Twin:
    """`cables` has (switch, port) -> (switch, port, period, cycles), and `hosts` has (switch, port, period) for each.

    `route(switch, in port, packet)` gives the out port, the lane, and for how many packets it needs room.
    """

    def __init__(self, cables, hosts, route, first_lane, lanes, router, ticks, children=lambda packet: []):
        self.route, self.first_lane, self.router, self.ticks, self.children = route, first_lane, router, ticks, children
        self.links, self.buffers, self.staged, self.moving, self.delivered = {}, [], {}, [], {}
        self.sources = [[Buffer((slot,), None, host, float("inf")) for slot in (0, 1)] for host in range(len(hosts))]
        for near, (*far, period, cycles) in cables.items():
            self.connect(near, far, period, cycles or router.link_delay, lanes)
        for host, (*port, period) in enumerate(hosts):
            self.connect((None, host), port, period, router.link_delay, lanes)
            self.connect(tuple(port), None, period, router.link_delay, lanes)
        self.buffers += [buffer for pair in self.sources for buffer in pair]

    def connect(self, near, far, period, cycles, lanes):
        router, ticks = self.router, self.ticks
        switching = router.switch_delay * ticks + max(period - ticks, 0) - bool(router.output_flits) if far else period
        link = self.links[near] = Link(period, cycles * ticks + switching, (cycles + router.credit_delay) * ticks)
        for number in range(lanes):
            link.lanes.append(self.lane(link, far and Buffer((far[1], number), *far, router.buffer_flits)))
            if router.output_flits and near[0] is not None:
                buffer = Buffer((0,), *near, router.output_flits, onward=link.lanes[-1])
                self.staged[link.lanes[-1]] = self.lane(Link(period, 1, 1), buffer)

    def lane(self, link, buffer):
        lane = Lane(link, buffer, deque([0] * (buffer.size if buffer else 0)))
        if buffer:
            buffer.feeder, buffer.period = lane, link.period
            self.buffers.append(buffer)
        return lane

    def flits(self, packet):
        return self.router.packet_flits - packet.short_by

    def offer(self, buffer, packet, ready):
        buffer.flits += [(packet, index, ready) for index in range(self.flits(packet))]

    def wish(self, buffer):
        packet = buffer.flits[0][0]
        if buffer.onward:
            return buffer.onward, 1
        if buffer.switch is None:
            return self.links[None, buffer.port].lanes[self.first_lane(buffer.port, packet)], 1
        port, number, room = self.route(buffer.switch, buffer.port, packet)
        lane = self.links[buffer.switch, port].lanes[number]
        return self.staged.get(lane, lane), room

    def can_send(self, buffer, lane, room, now):
        packet, index, ready = buffer.flits[0]
        whole = not self.router.wormhole and index == 0
        need = room * self.flits(packet) if whole else 1
        dry = (self.flits(packet) - 1) * max(buffer.period - lane.link.period, 0) * whole
        credited = not lane.buffer or sum(time <= now for time in lane.credits) >= need
        return credited and lane.owner in (None, buffer) and max(ready + dry, buffer.free, lane.free) <= now

    def run(self, packets, patience=3000):
        """Delivery times, of all that is delivered before nothing has moved for a long time."""
        for packet in sorted(packets, key=lambda packet: (packet.created, -packet.step)):
            self.offer(self.sources[packet.source][0], packet, packet.created)
        now, self.moved = 0, max(packet.created for packet in packets)
        while any(buffer.flits for buffer in self.buffers) and now < self.moved + patience:
            self.tick(now)
            now += 1
        return self.delivered

    def tick(self, now):
        wishes = defaultdict(list)
        for buffer in self.buffers:
            assert len(buffer.flits) <= buffer.size
            if buffer.flits and buffer.flits[0][2] <= now:
                lane, room = self.wish(buffer)
                wishes[lane].append((buffer, room))

        def winner(lane):
            return self.pick(lane, wishes[lane], now)

        for lane in self.staged.values():
            while buffer := winner(lane):
                self.stage(buffer, lane, now)
                wishes[lane] = [wish for wish in wishes[lane] if wish[0] is not buffer]
        self.drain(now)
        for link in self.links.values():
            if link.busy <= now:
                order = link.lanes[link.turn :] + link.lanes[: link.turn]
                lane, buffer = next(((lane, found) for lane in order if (found := winner(lane))), (None, None))
                if not self.router.wormhole and order[0].owner:
                    assert buffer is order[0].owner, "a packet under cut-through never breaks"
                if buffer:
                    self.send(buffer, lane, now)

    def pick(self, lane, wishes, now):
        able = [buffer for buffer, room in wishes if self.can_send(buffer, lane, room, now)]
        return min(able, key=lambda buffer: (buffer.order <= lane.last, buffer.order), default=None)

    def store(self, buffer, flit):
        buffer.flits.append(flit)

    def take(self, buffer, now):
        if buffer.feeder:
            buffer.feeder.credits.append(now + buffer.feeder.link.credit_delay)
        self.moved = max(self.moved, now)
        return buffer.flits.popleft()

    def stage(self, buffer, lane, now):
        """A packet's way into an output buffer is its own, so it is booked at once, and its flits follow."""
        flits, pace = self.flits(buffer.flits[0][0]), min(buffer.period, lane.link.period)
        packet, lane.last = buffer.flits[0][0], buffer.order
        buffer.free = now + flits * pace + self.router.packet_gap * self.ticks
        for index in range(flits):
            lane.credits.popleft()
            lane.buffer.flits.append((packet, index, now + 1 + index * lane.link.period))
            self.moving.append((now + index * pace, buffer))

    def drain(self, now):
        for time, buffer in self.moving:
            if time == now:
                assert self.take(buffer, now)[2] <= now
        self.moving = [each for each in self.moving if each[0] > now]

    def send(self, buffer, lane, now):
        (packet, index, _), link = self.take(buffer, now), lane.link
        link.busy, link.turn, lane.owner = now + link.period, link.lanes.index(lane), buffer
        if lane.buffer:
            lane.credits.popleft()
            self.store(lane.buffer, (packet, index, now + link.delay))
        if index == self.flits(packet) - 1:
            buffer.free = lane.free = link.busy + self.router.packet_gap * self.ticks
            lane.owner, lane.last, link.turn = None, buffer.order, link.turn + 1
            if not lane.buffer:
                assert packet not in self.delivered
                self.delivered[packet] = now + link.delay
                for child in self.children(packet):
                    self.offer(self.sources[packet.destination][1], child, now + link.delay)
