"""All that changes in a run, as records that each fit a cache line.

A port has an output half, with a `LANE` for each lane, and an input half, with a `QUEUE` for each. Both have index
`port * width + lane`. A switch's ports are consecutive, and its hosts' ports are among them. Time is in ticks.

Flits and credits come in trains, one each `period`. A count includes the whole of the newest train, whose last member
is there at `last`. So member `j` is there at `last - (count - 1 - j) * period`, or has been for a while.
"""

from typing import NamedTuple

import numpy as np

from routegen.runtime.arrays import Array, Ints, Records

NEVER = 2**31 - 1
NONE = -1

# Kinds of port. The last two lead to their own input half.
UNUSED, TO_SWITCH, TO_HOST, HOST, OUTPUT_BUFFER, SET_ASIDE = range(6)
# Kinds of event.
CREDITS, FLITS = range(2)
UNICAST = -1


def _record(**types: str) -> np.dtype[np.void]:
    return np.dtype([(name, code) for code, names in types.items() for name in names.split()], align=True)


PORT = _record(
    i4="peer base place host busy delay credit_delay sent",  # `base` is its switch's first port; `sent` is in flits
    i2="size period waiting",  # `size` is its switch's number of ports, not counting those that lead to themselves
    u1="kind turn",
)
LANE = _record(i4="port credits last period free waiters owner turn")
QUEUE = _record(i4="port head tail stock last free left out need next")  # `left` of the head's flits are yet to go
PACKET = _record(i4="next address source created ready", i1="level group step escaped")
EVENT = _record(i4="target packet", i2="count period")
PARCEL = np.dtype([("kind", "i4"), ("time", "i4"), ("event", EVENT), ("packet", PACKET)], align=True)
DELIVERY = _record(i4="source destination created delivered", i1="group step")
SOURCE = _record(
    u8="random",
    f8="gap_scale",  # times the logarithm of a uniform number, gives the cycles to the next packet
    i8="made budget received",
    i4="port rank first_row end_row clock last_received round",
    u1="in_order",
)
ROW = _record(f8="start weight", i4="first count")  # a range of destinations, and its place in the source's total
METER = _record(i8="now steered budget used spare logged parcels")


class State(NamedTuple):
    ports: Records
    lanes: Records
    queues: Records
    packets: Records
    sources: Records  # [host * groups + group]
    rows: Records
    events: Records  # [kind, time modulo its length, index]
    pending: Ints  # how many of them there are
    alarms: Array  # [time modulo its length] -> a bit for each port that must be looked at then
    log: Records
    outbox: Records  # events for ports that another rank holds
    chosen: Ints  # by lane of the port being served: the queue that would send
    meter: Records  # just one


class Rules(NamedTuple):
    width: int
    lanes: int
    packet_flits: int
    buffer_flits: int
    span: int  # the flits that must be able to follow without a break: a packet, or one under wormhole
    gap: int
    ticks: int  # to a cycle
    hosts: int
    groups: int  # traffic classes
    closed: bool
    to_self: bool
    broadcast: float
