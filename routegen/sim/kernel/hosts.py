"""Hosts make packets and take them in.

A host's queues are its port's input half: one for each traffic class, and then one for broadcasts that it passes on.
A source makes a packet only when the one before has gone, with the time when it was due, so a backlog costs nothing.
"""

import math

import numpy as np

from routegen.runtime.arrays import Record
from routegen.runtime.compiled import helper, wide
from routegen.sim.kernel.events import append, enqueue, new_packet
from routegen.sim.kernel.routes import Routes
from routegen.sim.kernel.state import NEVER, NONE, UNICAST, Rules, State


@helper
def _uniform(source: Record) -> float:
    """A number in [0, 1), by SplitMix64 (Steele, Lea and Flood, OOPSLA 2014).

    Each source has its own stream, so results do not depend on which MPI rank simulates it.
    """
    source["random"] += np.uint64(0x9E3779B97F4A7C15)
    mixed = source["random"]
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return wide((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@helper
def _next_packet(state: State, rules: Rules, source: Record) -> tuple[int, int]:
    """The destination and the flits of a source's next packet, by binary search in its rows."""
    low, high = source["first_row"], source["end_row"] - 1
    total = state.rows[high]["start"] + state.rows[high]["weight"]
    position = source["made"] % total if source["in_order"] else _uniform(source) * total
    while low < high:
        middle = (low + high + 1) >> 1
        low, high = (middle, high) if state.rows[middle]["start"] <= position else (low, middle - 1)
    row = state.rows[low]
    own = source["rank"] - row["first"]
    inside = 0 <= own < row["count"]
    choices = row["count"] - (inside and not rules.to_self)
    # Counting on from its own place leaves the sender for last, and spreads hosts that all go in order.
    offset = min(int((position - row["start"]) * choices / row["weight"]), choices - 1) + (own + 1) * inside
    flits = rules.packet_flits
    if rules.closed:
        before = int(position - row["start"]) if source["in_order"] else source["made"]
        if (before + 1) % row["message_packets"] == 0:
            flits = row["last_flits"]
    return int(row["first"] + offset - row["count"] * (offset >= row["count"])), flits


@helper
def _make(state: State, rules: Rules, routes: Routes, queue: Record, host: int, destination: int, group: int) -> Record:
    """Append a new packet to a host's queue, addressed and with the SL of its path."""
    index = new_packet(state)
    enqueue(state, queue, index)
    packet = state.packets[index]
    packet["address"] = routes.address_of(destination)
    packet["level"] = routes.level_from_host(host, packet["address"]) + group * rules.classes
    packet["group"], packet["step"], packet["escaped"] = group, UNICAST, 0
    return packet


@helper
def _fan_out(
    state: State, rules: Rules, routes: Routes, queue: Record, host: int, root: int, step: int, created: int, ready: int
) -> None:
    """Queue a copy for each of the host's children in the binomial tree, largest subtree first."""
    hosts, bits = rules.hosts, 0
    while 1 << bits < hosts:
        bits += 1
    for below in range(min(step, bits) - 1, -1, -1):
        if hosts == 1 << bits:
            # Turning the tree loads all dimensions alike. Turned by its root, it would favour some hosts as relays.
            child = host ^ (1 << (below + created // rules.ticks) % bits)
        elif (host - root) % hosts + (1 << below) < hosts:
            child = (host + (1 << below)) % hosts
        else:
            continue
        packet = _make(state, rules, routes, queue, host, child, 0)
        packet["flits"] = rules.packet_flits
        packet["source"], packet["step"], packet["created"], packet["ready"] = root, below, created, ready


@helper
def refill(state: State, rules: Rules, routes: Routes, index: int) -> None:
    """Put its source's next message, if one is to come, into a host's empty queue."""
    queue = state.queues[index]
    port, group = state.ports[queue["port"]], index - queue["port"] * rules.width
    if group >= rules.groups:
        return
    source = state.sources[port["host"] * rules.groups + group]
    if source["made"] >= source["budget"]:
        return
    if rules.closed:
        due = max(queue["free"], state.counters[0]["now"], source["clock"])
        if source["round"]:
            surplus = source["received"] - source["made"] // source["round"] * source["round"]
            if surplus < 0:
                return
            # The round's last packet was in before the surplus ones, of which one in each round may be short.
            short_by = (
                surplus // source["round"] * (rules.packet_flits - state.rows[source["end_row"] - 1]["last_flits"])
            )
            due = max(due, source["last_received"] - (surplus * rules.packet_flits - short_by) * port["period"])
    else:
        cycles = min(math.log(1 - _uniform(source)) * source["gap_scale"], NEVER)
        due = min(source["clock"] + (source["least_gap"] + int(cycles)) * rules.ticks, NEVER)
    source["clock"], host = due, source["rank"]
    if rules.broadcast and _uniform(source) < rules.broadcast:
        _fan_out(state, rules, routes, queue, host, host, NEVER, due, due)
    else:
        destination, flits = _next_packet(state, rules, source)
        packet = _make(state, rules, routes, queue, host, destination, group)
        packet["source"], packet["created"], packet["ready"], packet["flits"] = host, due, due, flits
    source["made"] += 1


@helper
def take_in(state: State, rules: Rules, routes: Routes, link: Record, packet: Record, time: int) -> int:
    """Log a delivery that will be complete at `time`. Returns the host's queue that got a new head by it, if any."""
    counters, source = state.counters[0], state.sources[link["host"] * rules.groups + packet["group"]]
    entry = append(state, state.log, counters["logged"])
    counters["logged"] += 1
    entry["source"], entry["destination"], entry["delivered"] = packet["source"], source["rank"], time
    entry["created"], entry["group"], entry["step"] = packet["created"], packet["group"], packet["step"]
    entry["flits"] = packet["flits"]
    source["received"] += 1
    source["last_received"] = time
    state.awaited[source["job"]] -= 1
    if not state.awaited[source["job"]]:
        counters["budget"] = 0
    if packet["step"] <= 0 and not source["round"]:
        return NONE
    index: int = source["port"] * rules.width + (rules.groups if packet["step"] > 0 else packet["group"])
    queue = state.queues[index]
    was_empty = queue["head"] == NONE
    if packet["step"] > 0:
        _fan_out(state, rules, routes, queue, source["rank"], packet["source"], packet["step"], packet["created"], time)
    elif was_empty:
        refill(state, rules, routes, index)
    return index if was_empty and queue["head"] != NONE else NONE
