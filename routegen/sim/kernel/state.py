"""All that changes in a run, as arrays of records that each fit a cache line.

A port has an output half, with a `LANE` for each virtual lane (VL), and an input half, with a `QUEUE` for each. Both
have index `port * width + lane`. A switch's ports are consecutive, and its hosts' ports are among them. Time is in
ticks: a cycle has as many as it takes for every cable to need a whole number of them for a flit.

Flits and credits come in trains, one each `period`. A count includes the whole of the newest train, whose last member
is there at `last`. So member `j` is there at `last - (count - 1 - j) * period`, or has been for a while.
"""

from typing import NamedTuple

import numpy as np

from routegen.runtime.arrays import Array, Ints, Records

NEVER = 2**31 - 1
NONE = -1

# Kinds of port. The last two have no cable, and lead to their own input half.
UNUSED, TO_SWITCH, TO_HOST, HOST, OUTPUT_BUFFER, SET_ASIDE = range(6)
# Kinds of event.
CREDITS, FLITS = range(2)
UNICAST = -1


def _record(*fields: tuple[str, str | np.dtype[np.void]]) -> np.dtype[np.void]:
    return np.dtype(list(fields), align=True)


PORT = _record(
    ("peer", "i4"),  # the port at the far end of its cable
    ("base", "i4"),  # its switch's first port
    ("place", "i4"),  # its switch, as the routes know it
    ("host", "i4"),  # at both ends of a host's cable: that host's index on this MPI rank
    ("busy", "i4"),  # it is sending until then
    ("delay", "i4"),  # from sending a flit until the far end can pass it on
    ("credit_delay", "i4"),  # from freeing a flit's room until the far end has the credit
    ("sent", "i4"),  # flits so far
    ("size", "i2"),  # its switch's number of ports, not counting those without a cable
    ("period", "i2"),  # ticks for a flit
    ("waiting", "i2"),  # queues that have requested one of its lanes
    ("kind", "u1"),
    ("turn", "u1"),  # the lane that round robin tries first
)
LANE = _record(
    ("port", "i4"),
    ("credits", "i4"),  # room in the queue that it leads to, in flits
    ("last", "i4"),  # when the last of those credits is there
    ("period", "i4"),  # of the newest train of credits
    ("free", "i4"),  # when it may start another packet
    ("waiters", "i4"),  # the first of the queues that have requested it
    ("owner", "i4"),  # the queue whose packet is partly sent on it
    ("turn", "i4"),  # the queue that it served last
)
QUEUE = _record(
    ("port", "i4"),
    ("head", "i4"),  # its first packet
    ("tail", "i4"),  # its last
    ("buffered", "i4"),  # flits that it holds
    ("last", "i4"),  # when the last of those is there
    ("free", "i4"),  # when it may start another packet
    ("left", "i4"),  # flits of the head that are yet to go
    ("out", "i4"),  # the lane that the head has requested
    ("need", "i4"),  # the credits that the head needs there
    ("next", "i4"),  # the next queue that waits for that lane
)
PACKET = _record(
    ("next", "i4"),  # in its queue, or in the free list
    ("previous", "i4"),  # in its list, with virtual output queues
    ("held_in", "i4"),  # with those, the input queue whose buffer it takes up
    ("address", "i4"),  # of its destination
    ("source", "i4"),
    ("created", "i4"),
    ("ready", "i4"),  # when its host, or a virtual output queue, may send it
    ("flits", "i2"),  # the last packet of a message may be short
    ("level", "i1"),  # its service level (SL)
    ("group", "i1"),  # its traffic class, or which of its host's jobs it belongs to
    ("step", "i1"),  # the levels of a broadcast's tree that lie below its destination, or UNICAST
    ("escaped", "i1"),  # whether it must stay on the escape lanes
)
# A train of `count` flits for the queue `target`, or of credits for that lane. `packet` is set if its head leads.
EVENT = _record(("target", "i4"), ("packet", "i4"), ("count", "i2"), ("period", "i2"))
# An event for a port that another MPI rank holds.
RANK_MESSAGE = _record(("kind", "i4"), ("time", "i4"), ("event", EVENT), ("packet", PACKET))
DELIVERY = _record(
    ("source", "i4"),
    ("destination", "i4"),
    ("created", "i4"),
    ("delivered", "i4"),
    ("flits", "i2"),
    ("group", "i1"),
    ("step", "i1"),
)
# What one host sends in one traffic class.
SOURCE = _record(
    ("random", "u8"),  # the state of its random number generator
    ("gap_scale", "f8"),  # times the logarithm of a uniform number, gives the cycles to the next packet
    ("made", "i8"),  # packets so far
    ("budget", "i8"),  # packets in all
    ("received", "i8"),  # packets of this class that have reached its host
    ("port", "i4"),
    ("rank", "i4"),  # its host's number in the job
    ("first_row", "i4"),  # its destinations are `rows[first_row:end_row]`
    ("end_row", "i4"),
    ("clock", "i4"),  # when its latest packet was due
    ("last_received", "i4"),
    ("round", "i4"),  # packets in a round, if each round waits for the one before; else 0
    ("least_gap", "i4"),  # cycles, on top of the random ones
    ("job", "i4"),  # its index in `awaited`
    ("in_order", "u1"),  # whether it goes through its destinations in turn, or draws them at random
)
# The destinations from `first` on. They take `weight` of their source's packets, and the rows before take `start`.
ROW = _record(
    ("start", "f8"),
    ("weight", "f8"),
    ("first", "i4"),
    ("count", "i4"),
    ("message_packets", "i8"),  # in a closed loop, the packets of one message
    ("last_flits", "i4"),  # and the length of the last of them
)
COUNTERS = _record(
    ("now", "i8"),
    ("arrivals_taken", "i8"),  # the latest tick whose flits and credits have been taken in
    ("budget", "i8"),  # sends until the kernel returns to Python
    ("used", "i8"),  # of `packets`
    ("free_list", "i8"),  # the first packet that can be used again
    ("logged", "i8"),  # of `log`
    ("outgoing", "i8"),  # of `outbox`
    ("short_by", "i8"),  # the flits that short packets lacked, summed over the cables that they crossed
)


class State(NamedTuple):
    ports: Records  # PORT
    lanes: Records  # LANE
    queues: Records  # QUEUE
    packets: Records  # PACKET
    sources: Records  # SOURCE, at [host * groups + group]
    rows: Records  # ROW
    events: Records  # EVENT: a timing wheel, at [kind, time modulo its length, index]
    pending: Ints  # how many events each slot of that wheel holds
    wakeups: Array  # a timing wheel of bit sets: at [time modulo its length], the ports to serve then
    log: Records  # DELIVERY
    outbox: Records  # RANK_MESSAGE
    chosen: Ints  # by lane of the port being served: the queue that would send
    awaited: Array  # by job: the packets of its round that are yet to arrive. At 0 the kernel returns
    counters: Records  # COUNTERS, just one


class Rules(NamedTuple):
    """What stays the same in a run."""

    width: int  # lanes and queues that are laid out for each port
    lanes: int  # those that cables use
    packet_flits: int  # of a full packet
    buffer_flits: int
    span: int  # the flits that must be able to follow without a break: a full packet, or one under wormhole
    whole_slots: bool  # a short packet takes a full one's room, as a ring's bubble must not break into pieces
    gap: int  # idle ticks between two packets on a lane
    ticks: int  # to a cycle
    hosts: int
    groups: int  # sources at each host: for traffic classes, or for jobs that share it
    classes: bool  # each group has an SL of its own
    closed: bool  # hosts send given messages as fast as they can
    to_self: bool
    broadcast: float  # the share of messages that go to all hosts
