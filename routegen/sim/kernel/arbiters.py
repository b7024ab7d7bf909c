"""VL arbitration: which lane of a link sends next, given a bit in `able` for each lane that could."""

from typing import NamedTuple

from routegen.runtime.arrays import Ints, Record
from routegen.runtime.compiled import helper, lowest_bit, method


class RoundRobin(NamedTuple):
    nothing: int = 0  # kernels cannot tell empty tuples apart

    @method
    def pick_lane(self, port: int, link: Record, able: int) -> int:
        later = able >> link["turn"] << link["turn"]
        return lowest_bit(later or able)


HIGH, LOW = range(2)


class WeightedTables(NamedTuple):
    """InfiniBand's VL arbitration tables of high and low priority. Weights and the limit are in packets."""

    lane: Ints  # [priority, entry]
    weight: Ints
    served: Ints  # by priority: a bit for each lane in its table
    high_limit: int
    entry: Ints  # [port, priority]
    used: Ints  # of that entry's weight
    high_run: Ints  # by port: packets of high priority since the low table last had its chance

    @method
    def pick_lane(self, port: int, link: Record, able: int) -> int:
        if able & self.served[HIGH] and (self.high_run[port] < self.high_limit or not able & self.served[LOW]):
            self.high_run[port] = self.high_run[port] % self.high_limit + 1
            return _next_of(self, port, HIGH, able)
        self.high_run[port] = 0
        return _next_of(self, port, LOW, able)


@helper
def _next_of(tables: WeightedTables, port: int, priority: int, able: int) -> int:
    """The next lane of one table, by weighted round robin."""
    entry, used = tables.entry[port, priority], tables.used[port, priority]
    while used >= tables.weight[priority, entry] or not able >> tables.lane[priority, entry] & 1:
        entry, used = (entry + 1) % tables.lane.shape[1], 0
    tables.entry[port, priority], tables.used[port, priority] = entry, used + 1
    return int(tables.lane[priority, entry])


Arbiter = RoundRobin | WeightedTables
