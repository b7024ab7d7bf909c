"""The messages between routegen.c and the service: packed records in this machine's byte order.

The plugin opens two connections, and says with its first byte what each is for. On `LISTENER` the service calls for a
new request. On `ROUTING` each request has the subnet and the LFTs that the service cannot know. The answer has all
steps of a transition, as LFT blocks and as each switch's port toward the root of the multicast tree. The plugin
confirms it with one byte once every switch has taken every step. After any fault it closes the connection, and the
first request on the next one has all LFTs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from routegen.runtime.arrays import Records
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID, MAX_PORTS

SOCKET = "socket"
MAGIC = 0x01474E52  # "RNG", and the version of these messages
ROUTING, LISTENER = b"R", b"L"
ASK_AGAIN, SWEEP_AND_READ_BACK = 0, 255  # a call n between these has one switch in n read back first
BLOCK = 64  # LIDs
SWITCH, ROUTER = 2, 3  # node types

HEAD = np.dtype([(name, "u4") for name in ("magic", "ends", "links", "tables", "width", "taking_over", "sweep_ms")])
END = np.dtype(
    [("guid", "u8"), ("node", "u8"), ("lid", "u2"), ("lft_size", "u2")]
    + [(name, "u1") for name in ("type", "ports", "port", "lmc", "uplink")]
    + [("pad", "S7"), ("name", "S64")]
)
LINK = np.dtype(
    [("node", "u8"), ("peer", "u8")]
    + [(name, "u1") for name in ("port", "peer_port", "width", "speed", "extended_speed", "fdr10")]
    + [("pad", "S2")]
)
RECORD = np.dtype([("step", "u1"), ("is_uplink", "u1"), ("to", "u2"), ("block", "u2"), ("ports", "u1", BLOCK)])

_MOST_ENDS = 2 * MAX_LID  # ports with no LID count too
_MOST_BYTES = 2 << 30


class Request(NamedTuple):
    ends: Records  # each port with a LID, and each switch's port 0. Answers number the switches in `switch_order`
    links: Records  # each cabled port of a switch
    tables: Records  # `guid` and `ports`
    width: int  # the LIDs that each LFT has room for
    taking_over: bool  # another manager, or none, has routed the fabric until now
    sweep_seconds: float  # since OpenSM began the sweep that this is part of, or 0


def read_request(receive: Callable[[int], bytes | bytearray]) -> Request:
    """`receive` gives exactly so many bytes."""
    magic, ends, links, tables, width, taking_over, sweep_ms = np.frombuffer(receive(HEAD.itemsize), HEAD)[0].tolist()
    if magic != MAGIC:
        raise InputError("the plugin in OpenSM is of another version. Run `routegen plugin`, and restart OpenSM")
    size = links * LINK.itemsize + tables * width
    is_possible = tables <= ends <= _MOST_ENDS and links <= ends * MAX_PORTS and 0 < width <= MAX_LID + 1
    if not is_possible or width % BLOCK or size > _MOST_BYTES:
        raise InputError(f"the plugin's request is beyond the limits of a subnet, or over {_MOST_BYTES >> 30} GiB")
    table = np.dtype([("guid", "u8"), ("ports", "u1", width)])
    parts = [
        np.frombuffer(receive(count * kind.itemsize), kind)
        for count, kind in ((ends, END), (links, LINK), (tables, table))
    ]
    return Request(parts[0], parts[1], parts[2], width, bool(taking_over), sweep_ms / 1000)


def switch_order(guids: Records) -> Records:
    """The number of each switch in an answer. OpenSM sorts them by their GUIDs in network byte order."""
    return np.argsort(np.argsort(guids.astype(">u8").view(np.uint64)))


def packed_answer(steps: int, records: Records) -> bytes:
    return np.array([MAGIC, steps, len(records)], np.uint32).tobytes() + records.tobytes()
