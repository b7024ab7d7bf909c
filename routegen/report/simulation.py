"""A simulation's results as terminal lines, CSV and a plot."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Any

from routegen.report.columns import aligned
from routegen.report.numbers import fixed
from routegen.runtime.text import printable
from routegen.sim.results import JobResult, Point, Simulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NOT_IN_CSV = ("classes", "busiest_link")


def _cells(point: Point) -> dict[str, str]:
    cells = {
        "Offered": fixed(point.offered, 3),
        "Accepted": fixed(point.accepted, 3, point.accepted_error),
        "Gb/s": fixed(point.gbps, 1 if point.gbps >= 1 else 3),
        "Latency": fixed(point.latency, 1, point.latency_error),
        "99%": fixed(point.latency_p99, 0),
        "Latency µs": fixed(point.latency_us, 2),
        "99% µs": fixed(point.latency_p99_us, 2),
        "Broadcast": fixed(point.broadcast_latency, 1),
        "Victims": "-" if point.victims is None else f"{point.victims:.0%}",
        "Busiest link": f"{point.busiest_link.use:.0%}",
    }
    return cells | {"": "deadlock" if point.deadlock else "saturated" if point.saturated else ""}


def simulation_lines(result: Simulation) -> Iterator[str]:
    router, points = result.router, result.points
    length = f", {result.cycles:,} cycles after {result.warmup:,} to warm up" if result.cycles else ", closed loop"
    switches = "virtual output queues" if router.virtual_queues else router.switching
    yield f"{result.hosts:,} hosts, {printable(result.traffic)} traffic, {switches}{length}."
    yield f"Throughput is in flits per host per cycle, and latency in cycles of {result.cycle_ns:.3g} ns.\n"
    rows = [_cells(point) for point in points]
    used = [heading for heading in rows[0] if any(row[heading] != "-" for row in rows)]
    yield from aligned([used, *([row[each] for each in used] for row in rows)])
    if points[0].classes:
        yield ""
        yield from aligned([["Class", "Share", "Offered", "Accepted", "Part", "Latency"], *_class_rows(points)], 1)
    if result.jobs:
        yield ""
        yield from aligned(
            [["Job", "Collective", "Nodes", "Time µs", "Gb/s", "Bandwidth"], *map(_job_row, result.jobs)], 2
        )
    yield ""
    for point in points:
        if point.completion is not None:
            yield f"All was delivered after {point.completion:,.0f} cycles, or {point.completion_us:,.2f} µs."
    if result.saturation is not None:
        yield f"Saturates at {result.saturation:.3f}, or {result.saturation_gbps:,.1f} Gb/s for each host."
    else:
        hops = sum(point.packet_hops for point in points)
        yield f"{hops:,} packet hops in {result.seconds:,.2f} s, {hops / result.seconds / 1e6:,.1f} million a second."
    if result.deadlock:
        yield f"\nDEADLOCK. These {len(result.deadlock)} buffers are full, and each waits for the next:"
        for each in result.deadlock:
            kind = "" if each.buffer == "input" else f"{each.buffer} buffer, "
            yield f"  {each.leaves} -> {each.enters}: {kind}lane {each.lane}, {each.flits} flits"
    if result.plain:
        yield "\nWith plain switches:"
        yield from simulation_lines(result.plain)


def _job_row(job: JobResult) -> list[str]:
    figures = fixed(job.completion_us, 2), fixed(job.gbps, 1), fixed(job.bandwidth, 3)
    return [printable(job.id), job.collective, f"{job.nodes:,}", *figures]


def _class_rows(points: Sequence[Point]) -> Iterator[list[str]]:
    for point in points:
        for each in point.classes:
            part = "-" if each.part is None else f"{each.part:.1%}"
            rates = fixed(each.offered, 3), fixed(each.accepted, 3)
            yield [printable(each.name), f"{each.share:.1%}", *rates, part, fixed(each.latency, 1)]


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _csv_rows(result: Simulation) -> list[dict[str, Any]]:
    if result.jobs:
        return [asdict(job) | {"id": printable(job.id)} for job in result.jobs]
    return [
        {key: value for key, value in point.items() if key not in _NOT_IN_CSV}
        | {"busiest_link": point["busiest_link"]["use"]}
        | {f"{key}_{printable(c['name'])}": c[key] for c in point["classes"] for key in ("accepted", "latency")}
        for point in result.as_json()["points"]
    ]


def points_csv(result: Simulation) -> str:
    """A row for each run, or for each job if there are jobs."""
    rows = [
        row | ({"switches": "plain" if each is result.plain else "as given"} if result.plain else {})
        for each in filter(None, (result, result.plain))
        for row in _csv_rows(each)
    ]
    return _csv([rows[0], *(row.values() for row in rows)])


def links_csv(result: Simulation) -> str:
    rows = ((point.offered, *astuple(link)) for point in result.points for link in point.links)
    return _csv([("offered", "leaves", "enters", "use"), *rows])


def simulation_plot(result: Simulation) -> "Figure":
    """Latency against load; or throughput, where a hotspot's victims or classes are the point."""
    from routegen.report.plots import line_plot

    label, series = _curves(result, tails=not result.plain)
    if result.plain:
        series |= {f"{name}, plain switches": curve for name, curve in _curves(result.plain, tails=False)[1].items()}
    return line_plot(series, "Offered, flits per host per cycle", label, f"{result.traffic} traffic")


def _curves(result: Simulation, tails: bool) -> tuple[str, dict[str, tuple[list[float], list[float | None]]]]:
    points = sorted(result.points, key=lambda point: point.offered or 0)
    values: dict[str, list[float | None]]
    if points[0].victims is not None:
        label, values = "Share of their traffic that is accepted", {"victims": [point.victims for point in points]}
    elif points[0].classes:
        label, names = "Accepted, flits per host per cycle", enumerate(each.name for each in points[0].classes)
        values = {name: [point.classes[at].accepted for point in points] for at, name in names}
    else:
        # Past saturation latency only grows with the run's length, and would flatten the rest.
        points = [point for point in points if not point.saturated] or points
        label, values = f"Latency, cycles of {result.cycle_ns:.3g} ns", {"mean": [point.latency for point in points]}
        values["99th percentile"] = [point.latency_p99 if tails else None for point in points]
        values["broadcast"] = [point.broadcast_latency for point in points]
    offered = [point.offered or point.accepted for point in points]
    return label, {name: (offered, each) for name, each in values.items() if any(y is not None for y in each)}


def qos_lines(found: Mapping[str, Any]) -> Iterator[str]:
    """Part of an `opensm.conf`."""
    for each in found["classes"]:
        # OpenSM would read the rest of a very long line as a new one.
        yield f"# SL {each['sl']} gets {each['share']:.1%} of a contested link: {printable(each['name'])[:200]}"
    yield from (f"{key} {value}" for key, value in found["options"].items())
