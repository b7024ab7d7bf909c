"""Plain text for the terminal. It has no markup, so a node's name is never taken for any."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from routegen.fabric.lids import moved_ports
from routegen.report.columns import aligned
from routegen.report.numbers import amount, counted
from routegen.runtime.text import printable

if TYPE_CHECKING:
    from routegen.routing.model import Routing

_JOBS_SHOWN = 20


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
    if (diversity := figures.get("path_diversity")) is not None:
        yield f"Path diversity                 {diversity:.1%} of the host pairs between switches have several paths"


def job_lines(report: Mapping[str, Any]) -> Iterator[str]:
    """The largest jobs of a report that has some, each with a column for each kind of collective."""
    if not (kinds := list(report.get("job_rates", ()))):
        return

    def cell(kind: str, rates: Mapping[str, float], before: Mapping[str, float] | None) -> str:
        return ", ".join(
            f"every {stride}: " * bool(stride) + (f"{before[name]:.2f} -> " if before else "") + f"{rate:.2f}"
            for name, rate in rates.items()
            for its_kind, _, stride in [name.partition(":")]
            if its_kind == kind
        )

    jobs = sorted((job for job in report["jobs"] if job["rates"]), key=lambda job: -job["ports"])
    total: dict[str, Any] = {"id": "All", "ports": sum(job["ports"] for job in jobs)}
    total |= {"rates": report["job_rates"], "rates_before": report["job_rates_before"]}
    rows = [
        [printable(job["id"]), f"{job['ports']:,}", *(cell(kind, job["rates"], job["rates_before"]) for kind in kinds)]
        for job in (*jobs[:_JOBS_SHOWN], total)
    ]
    yield "\nShare of line rate" + ", before and after routing for the jobs" * bool(report["job_rates_before"])
    yield from aligned([["Job", "Ports", *kinds], *rows], names=1)
    if len(jobs) > _JOBS_SHOWN:
        yield f"... --json lists all {len(jobs):,}"


def notice_lines(routing: "Routing", lanes_asked: int) -> Iterator[str]:
    """What the operator must know before deploying."""
    fabric, moved = routing.fabric, moved_ports(routing.fabric)
    ends = [port for port in moved if port.number]
    if "lmc" in routing.settings:
        yield (
            f"LMC {fabric.lmc} gives each end port {counted(1 << fabric.lmc, 'LID')}, and the base LID changes for "
            f"{counted(len(ends), 'end port')}. A change of LMC breaks connections: drain the jobs, and deploy "
            "with --drained."
        )
    elif ends:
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
    yield from job_lines(report)
    if notices := list(notice_lines(routing, lanes_asked)):
        yield from ("", *notices)
