"""The naive twin of the adaptive switch: in every tick, each head that has no lane looks at all that it may take."""

from collections import defaultdict

import networkx as nx

from tests.support.flit_by_flit import Twin


class AdaptiveTwin(Twin):
    """`host_order` has the hosts as their switches ask them. With `may_return`, an escaped packet may adapt again."""

    def __init__(self, cables, hosts, route, first_lane, lanes, router, ticks, *, host_order, may_return):
        super().__init__(cables, hosts, route, first_lane, lanes + router.adaptive_lanes, router, ticks)
        self.escape_lanes, self.may_return, self.cables, self.hosts = lanes, may_return, cables, hosts
        self.hops = dict(nx.shortest_path_length(nx.Graph((near[0], far[0]) for near, far in cables.items())))
        self.given, self.escaped, self.last_asked, self.inputs = {}, set(), defaultdict(int), defaultdict(list)
        for buffer in sorted((each for each in self.buffers if each.switch is not None), key=lambda each: each.order):
            self.inputs[buffer.switch].append(buffer)
        for host in host_order:
            self.inputs[hosts[host][0]].append(self.sources[host][0])

    def wish(self, buffer):
        return self.given.get(buffer, (None, 0))

    def tick(self, now):
        for switch, inputs in self.inputs.items():
            first = self.last_asked[switch]
            for at in [*range(first, len(inputs)), *range(first)]:
                buffer = inputs[at]
                waits = buffer.flits and buffer not in self.given and max(buffer.flits[0][2], buffer.free) <= now
                if waits and (choice := self.choose(buffer, now)):
                    self.given[buffer], self.last_asked[switch] = choice, at + 1
        super().tick(now)

    def send(self, buffer, lane, now):
        if buffer.flits[0][1] == self.router.packet_flits - 1:
            del self.given[buffer]
        super().send(buffer, lane, now)

    def credits(self, lane, now):
        return sum(time <= now for time in lane.credits) if lane.buffer else self.router.buffer_flits

    def is_open(self, lane, need, now):
        return (
            all(lane is not each for each, _ in self.given.values())
            and lane.free <= now
            and self.credits(lane, now) >= need
        )

    def choose(self, buffer, now):
        packet, router, flits = buffer.flits[0][0], self.router, self.router.packet_flits
        if buffer.switch is None:
            routed, number, room = (None, buffer.port), self.first_lane(buffer.port, packet), 1
        else:
            came = buffer.port if buffer.order[1] < self.escape_lanes else None
            port, number, room = self.route(buffer.switch, came, packet)
            routed = buffer.switch, port
        ports = [routed]
        if routed in self.cables:
            hops = self.hops[self.hosts[packet.destination][0]]
            ports = [near for near, far in self.cables.items() if near[0] == routed[0] and hops[far[0]] < hops[near[0]]]
            ports *= packet not in self.escaped

        def merit(port, lane):
            """Packets on the link, and then in the far buffer. One that has begun to leave that counts as gone."""
            link = self.links[port]
            sharing = sum(each.link is link for each, _ in self.given.values())
            ending = link.busy > now and not any(each.owner for each in link.lanes)
            return sharing + ending, (router.buffer_flits - self.credits(lane, now)) // flits, port != routed

        need = router.buffer_flits if router.wormhole and flits > 1 else flits
        lanes = [(port, lane) for port in sorted(ports) for lane in self.links[port].lanes[self.escape_lanes :]]
        if lanes := [(port, lane) for port, lane in lanes if self.is_open(lane, need, now)]:
            return min(lanes, key=lambda each: merit(*each))[1], 1
        if not self.is_open(escape := self.links[routed].lanes[number], 1 if router.wormhole else room * flits, now):
            return None
        if routed in self.cables and not self.may_return:
            self.escaped.add(packet)
        return escape, room
