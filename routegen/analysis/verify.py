"""The proof: every LID is reached from every port, and no virtual lane (VL) has a credit loop.

A credit loop is a cycle in the channel dependency graph, and a routing without one cannot deadlock (Dally and Seitz,
"Deadlock-free message routing in multiprocessor interconnection networks", 1987).
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from routegen.analysis.multicast import multicast_findings, multicast_level
from routegen.analysis.trace import follow
from routegen.analysis.verdict import Dependency, Finding, Verdict
from routegen.analysis.walk import Counted, Masks, Walked, walk_tables
from routegen.cdg.cycles import short_cycle
from routegen.fabric import Port
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError

_ALL = Counted.REPLIES | Counted.BETWEEN_SWITCHES
_LOOPS_SHOWN = 4
REPLY_LOOP = "reply_loop"


def verify(routing: Routing) -> Verdict:
    """Prove that a routing delivers every packet and cannot deadlock, or show why not.

    The proof counts traffic between hosts, traffic to and from switch LIDs, replies on the requester's service level
    (SL), and multicast. Its time grows with switches times LIDs.

    Parameters
    ----------
    routing : Routing
        Tables from `route`, `read_bundle` or `read_tables`.

    Returns
    -------
    Verdict
        The findings, each with its witness, and a list of what could not be checked.

    Raises
    ------
    InputError
        If a port has no valid LID of its own, or the tables do not have the fabric's shape.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("torus:4x4"))
    >>> routegen.verify(routing).safe
    True
    >>> routing.ports[1, 5] = 255  # one switch loses its entry for LID 1
    >>> [finding.kind for finding in routegen.verify(routing).findings]
    ['undelivered']
    """
    fabric = routing.fabric
    if routing.ports.shape != (len(fabric.lid_owner), len(fabric.switches)):
        raise InputError("the tables need a row for each LID up to the highest, and a column for each switch")
    if fabric.lid_clash:
        raise InputError(fabric.lid_clash, fabric.source)

    everything = walk_tables(routing, _ALL)
    findings = [
        Finding(
            "table",
            f"The table of {fabric.label(fabric.switches[switch].guid)}, LID {fabric.endpoints.lid[switch]}, {fault}",
        )
        for switch, fault in sorted(routing.damaged.items())
    ]
    findings += [Finding("table", fabric.lft_overflow)] * bool(fabric.lft_overflow)
    findings += [*multicast_findings(routing), *_lane_findings(routing)]
    if everything.failures.any():
        jobs = walk_tables(routing, Counted.REPLIES)
        findings.append(_undelivered(routing, jobs if jobs.failures.any() else everything, not jobs.failures.any()))
    if _cycle(routing, everything.turn_levels):
        findings += _credit_loops(routing)
    return Verdict(tuple(findings), tuple(_unchecked(routing)))


def lanes_in_use(routing: Routing) -> int:
    """How many VLs carry traffic. In a dump that may be fewer than `Routing.lanes`, the highest SL plus 1."""
    if routing.sl2vl is not None:
        from routegen.analysis.lane_changes import mapped_lanes

        return mapped_lanes(routing, routing.sl2vl)
    return routing.lanes if routing.multicast is not None else len(np.unique(routing.levels.table))


def _lane_findings(routing: Routing) -> Iterator[Finding]:
    if routing.sl2vl is not None:
        from routegen.analysis.lane_changes import dropped_by_maps

        yield from dropped_by_maps(routing, routing.sl2vl)
    elif (running := routing.fabric.lanes) and (needed := lanes_in_use(routing)) > running:
        narrowest = next(cable for cable in routing.fabric.cables if cable.link.lanes == running)
        yield Finding(
            "lanes",
            f"The routing needs {needed} lanes, but {routing.fabric.port_label(narrowest.a)} runs {running}, "
            "so SLs that must stay apart would share a lane",
        )


def _unchecked(routing: Routing) -> Iterator[str]:
    if not routing.multicast_known:
        yield "multicast, whose tree is not known"
    elif routing.groups and routing.lanes > multicast_level(routing) + 1:
        yield f"multicast on SLs other than {multicast_level(routing)}"
    if routing.lanes > 1 and not routing.managers:
        yield "the subnet manager's traffic on SL 0"
    yield from routing.unchecked


def _undelivered(routing: Routing, walked: Walked, lesser: bool) -> Finding:
    fabric, ends = routing.fabric, routing.fabric.endpoints
    failed = np.flatnonzero(walked.failures)
    lid = int(failed[ends.is_host[fabric.lid_owner[failed]].argmax()])
    switch, receiver = int(walked.culprit[lid]), int(fabric.lid_owner[lid])
    sender = next(each for each in [*_senders(routing, switch), switch] if each != receiver or each == switch)
    return Finding(
        "undelivered",
        f"{int(walked.failures.sum()):,} routes to {len(failed):,} LIDs fail. For one, "
        f"{_pair(routing, sender, lid)}: {follow(routing, switch, lid).fault}",
        lesser,
    )


def _cycle(routing: Routing, turn_levels: Masks, avoided: Sequence[int] = ()) -> list[tuple[int, int, int]]:
    """Each channel of a cycle, with its lane and the SL of the traffic that goes on from it."""
    graph = routing.graph
    turn_levels[routing.multicast_turns] |= 1 << multicast_level(routing)
    for channel in avoided:
        first, end = graph.turn[channel] + graph.first[graph.dst[channel] :][:2]
        turn_levels[first:end] = 0
    if routing.sl2vl is not None:
        from routegen.analysis.lane_changes import mapped_cycle

        return mapped_cycle(routing, routing.sl2vl, turn_levels)
    for lane in range(routing.lanes):
        if channels := short_cycle(graph, turn_levels & (1 << lane) > 0):
            return [(channel, lane, lane) for channel in channels]
    return []


def _credit_loops(routing: Routing) -> Iterator[Finding]:
    """Show the loops that need the least exotic traffic: a few, which share no channel."""
    cases = [
        (Counted.NO_SWITCHES, "credit_loop", ""),
        (Counted.NOTHING_ELSE, "credit_loop", ""),
        (Counted.BETWEEN_SWITCHES, "credit_loop", ", closed by traffic from one switch's LID to another's"),
        (Counted.REPLIES, REPLY_LOOP, ", closed by replies on the requester's SL"),
        (_ALL, REPLY_LOOP, ", closed by replies and traffic between switches"),
    ]
    # A study may have loops of replies, so they must not hide one that it may not have.
    cases.sort(key=lambda case: case[1] == REPLY_LOOP if routing.study_only else Counted.BETWEEN_SWITCHES in case[0])
    walks = ((case, walk_tables(routing, case[0]).turn_levels) for case in cases)
    (counted, kind, why), turn_levels = next(walk for walk in walks if _cycle(routing, walk[1]))
    shown: list[int] = []
    for _ in range(_LOOPS_SHOWN):
        if not (steps := _cycle(routing, turn_levels, shown)):
            break
        shown += [channel for channel, _, _ in steps]
        cycle = tuple(_dependencies(routing, steps, counted))
        lanes = " and ".join(map(str, sorted({step.lane for step in cycle})))
        message = f"Credit loop of {len(cycle)} cables on lane {lanes}{why}"
        yield Finding(kind, message, Counted.BETWEEN_SWITCHES in counted, cycle)


def _dependencies(routing: Routing, steps: list[tuple[int, int, int]], counted: Counted) -> Iterator[Dependency]:
    fabric = routing.fabric
    for (held, lane, level), (wanted, _, _) in pairwise([*steps, steps[0]]):
        exits = [fabric.exit_of(held), fabric.exit_of(wanted)]
        ends = fabric.port_label(exits[0]), fabric.port_label(fabric.far_end[exits[0]][0])
        yield Dependency(*ends, lane, _cause(routing, exits, level, counted))


def _cause(routing: Routing, turn: list[Port], level: int, counted: Counted) -> str:
    """A pair whose traffic takes this turn on this SL: two end ports if there are any."""
    fabric, levels, switches = routing.fabric, routing.levels_in_force, len(routing.fabric.switches)
    first, second = (fabric.switch_index[port.node] for port in turn)
    takes_it = (routing.ports[:, first] == turn[0].number) & (routing.ports[:, second] == turn[1].number)
    lids = np.flatnonzero(takes_it & (fabric.lid_owner >= 0))
    fallback = ""
    for lid in lids[np.argsort(fabric.lid_owner[lids] < switches, kind="stable")].tolist():
        receiver = int(fabric.lid_owner[lid])
        if receiver < switches and fallback:
            break
        for switch in _upstream(routing, first, lid):
            for sender in [*_senders(routing, switch), switch]:
                between_switches = max(sender, receiver) < switches
                if between_switches and Counted.BETWEEN_SWITCHES not in counted:
                    continue
                direct = levels.between(sender, receiver) == level
                if direct or (Counted.REPLIES in counted and levels.between(receiver, sender) == level):
                    text = ("" if direct else "replies, ") + _pair(routing, sender, lid)
                    if min(sender, receiver) >= switches:
                        return text
                    fallback = fallback or text
    return fallback or "multicast"


def _upstream(routing: Routing, switch: int, lid: int) -> list[int]:
    """The switch, and all whose path to the LID passes through it, nearest first."""
    graph = routing.graph
    out = graph.at[np.arange(graph.switches), routing.ports[lid]]
    parent, found = np.where(out >= 0, graph.dst[out], -1), np.zeros(graph.switches, np.bool_)
    order, fresh = [], np.array([switch])
    while len(fresh):
        order += fresh.tolist()
        found[fresh] = True
        fresh = np.flatnonzero(np.isin(parent, fresh) & ~found)
    return order


def _senders(routing: Routing, switch: int) -> list[int]:
    """The end ports on a switch."""
    switches = len(routing.fabric.switches)
    first, end = np.searchsorted(routing.fabric.endpoints.switch[switches:], [switch, switch + 1]) + switches
    return list(range(first, end))


def _pair(routing: Routing, sender: int, lid: int) -> str:
    fabric, ports = routing.fabric, routing.fabric.endpoints.ports
    return f"{fabric.port_label(ports[sender])} to {fabric.port_label(ports[fabric.lid_owner[lid]])}, LID {lid}"


def acceptable(routing: Routing, verdict: Verdict) -> bool:
    """Whether a bundle may be written: it is safe, or a study whose only loops are those of replies."""
    return all(routing.study_only and finding.kind == REPLY_LOOP for finding in verdict.findings)
