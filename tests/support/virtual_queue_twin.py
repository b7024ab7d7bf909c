"""The naive twin of the switch with virtual output queues: each input buffer has a real queue for each output lane."""

from tests.support.flit_by_flit import Buffer, Twin


class VirtualQueueTwin(Twin):
    """An input's own `Buffer` stays empty. Each flit that comes to it goes into one of its virtual queues."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.virtual, self.input_of = {}, {}

    def ready_at(self, buffer, lane):
        packet, _, arrived = buffer.flits[0]
        return arrived + (self.flits(packet) - 1) * max(buffer.period - lane.link.period, 0)

    def pick(self, lane, wishes, now):
        """Of the queues' first packets the oldest, even if it lacks credits and a shorter one does not."""
        waiting = [buffer for buffer, _ in wishes]
        if not waiting or waiting[0].switch is None:
            return super().pick(lane, wishes, now)
        oldest = lane.owner or min(waiting, key=lambda buffer: (self.ready_at(buffer, lane), buffer.order))
        return oldest if oldest in waiting and self.can_send(oldest, lane, 1, now) else None

    def store(self, buffer, flit):
        port, number, _ = self.route(buffer.switch, buffer.port, flit[0])
        if (buffer, port, number) not in self.virtual:
            size = buffer.size + self.router.packet_flits  # the packet that is leaving has given up its room
            queue = Buffer(buffer.order, buffer.switch, buffer.port, size, period=buffer.period)
            self.virtual[buffer, port, number], self.input_of[queue] = queue, buffer
            self.buffers.append(queue)
        self.virtual[buffer, port, number].flits.append(flit)

    def take(self, buffer, now):
        packet, index, _ = buffer.flits[0]
        if buffer in self.input_of and index == 0:
            feeder = self.input_of[buffer].feeder
            feeder.credits += [now + feeder.link.credit_delay] * self.flits(packet)
        return super().take(buffer, now)
