"""Plain text for the terminal. It has no markup, so a node's name is never taken for any."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from routegen.fabric.lids import moved_ports
from routegen.report.numbers import amount, counted
from routegen.runtime.text import printable

if TYPE_CHECKING:
    from routegen.routing.model import Routing


def describe_lines(info: Mapping[str, Any]) -> Iterator[str]:
    yield f"Switches  {info['switches']:,}"
    yield f"Adapters  {info['adapters']:,}, with {counted(info['hosts'], 'host port')}"
    if info["routers"]:
        yield f"Routers   {info['routers']:,}"
    yield f"Cables    {info['cables']:,}, of which {info['switch_cables']:,} join two switches"
    if info["rates"]:
        yield "Rates     " + ", ".join(f"{count:,} at {rate}" for rate, count in info["rates"].items())
    yield f"LMC       {info['lmc']}"
    yield from (f"\n{oddity}" for oddity in info["oddities"])


def verdict_lines(verdict: Mapping[str, Any], lanes: int) -> Iterator[str]:
    if verdict["safe"] and verdict["findings"]:
        yield "Safe for all traffic to and from end ports."
    elif verdict["safe"]:
        also = "" if any("multicast" in what for what in verdict["unchecked"]) else ", multicast included"
        yield f"Safe on {counted(lanes, 'lane')}: every LID is reached, with no credit loop{also}."
    for finding in verdict["findings"]:
        yield f"{'Lesser finding' if verdict['safe'] else 'NOT SAFE'}. {finding['message']}."
        for step in finding["cycle"]:
            yield f"  {step['leaves']} -> {step['enters']}\n      held by {step['cause']}"
    yield from (f"Not checked: {what}." for what in verdict["unchecked"])


def figure_lines(figures: Mapping[str, Any], traffic: str) -> Iterator[str]:
    unit = "host pairs" if traffic == "all-to-all" else "units of the given traffic"
    load, bound = amount(figures["max_load"]), amount(figures["lower_bound"])
    yield f"Highest load                   {load} {unit}, {figures['gap']:.1%} above the lower bound of {bound}"
    yield f"Effective bisection bandwidth  {figures['ebb']:.3f} of line rate"
    yield f"Path length                    {figures['stretch']:.3f} of the shortest"


def notice_lines(routing: "Routing", lanes_asked: int) -> Iterator[str]:
    """What the operator must know before deploying."""
    fabric, moved = routing.fabric, moved_ports(routing.fabric)
    if ends := [port for port in moved if port.number]:
        yield f"{counted(len(ends), 'end port')} had no valid LID of their own and got one: see report.json."
    for port in (switches := [port for port in moved if not port.number])[:3]:
        address = fabric.addresses[port]
        yield f"Switch {fabric.label(port.node)} moves from LID {address.former_lid} to {address.lid}."
    if len(switches) > 3:
        yield f"{counted(len(switches) - 3, 'more switch', 'more switches')} got a new LID: see report.json."
    if fabric.lanes and fabric.lanes < lanes_asked:
        yield f"Some ports can run only {counted(fabric.lanes, 'lane')}, so that was the budget."
    if routing.study_only:
        yield "For study only: the two directions of a pair may use different SLs, so there is no opensm.conf."
    elif routing.lanes > 1:
        managers = ", ".join(fabric.port_label(fabric.endpoints.ports[manager]) for manager in routing.managers)
        yield f"Safe only if OpenSM runs at {managers} (see --sm), and every job asks it for each path's SL."


def computed_lines(routing: "Routing", report: Mapping[str, Any], folder: Path, lanes_asked: int) -> Iterator[str]:
    counts = report["fabric"]
    yield (
        f"Routed {counted(counts['switches'], 'switch', 'switches')} and {counted(counts['hosts'], 'host port')} "
        f"with {report['engine']} in {report['seconds']['route']:.2f} s, and wrote {printable(str(folder))}\n"
    )
    yield from verdict_lines(report["verdict"], report["lanes"])
    yield from figure_lines(report["figures"], report["traffic"])
    if notices := list(notice_lines(routing, lanes_asked)):
        yield from ("", *notices)
