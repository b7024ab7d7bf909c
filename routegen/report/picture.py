"""The data that the page's script draws the fabric from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from routegen.analysis.figures import channel_loads
from routegen.analysis.verdict import Dependency
from routegen.fabric import Fabric
from routegen.report.placement import lay_out
from routegen.routing.demand import Traffic, inverse_bandwidth
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.arrays import Array, Floats
from routegen.runtime.text import printable
from routegen.workflows.comparison import Entry


def loads_of(entry: Entry, demand: Traffic | None) -> Floats | None:
    """By channel, in the unit of `Figures.max_load`."""
    routing = entry.routing
    return channel_loads(routing, demand) * inverse_bandwidth(routing.fabric) if routing and entry.figures else None


def picture(
    fabric: Fabric, entries: Sequence[Entry], loads: Sequence[Floats | None], jobs: Sequence[Job]
) -> dict[str, Any]:
    """Cable `i` has channels `2 * i`, from its first switch, and `2 * i + 1`, back."""
    channels, layout = fabric.channels, lay_out(fabric)
    forward = np.flatnonzero(channels.src < channels.dst)
    order = np.c_[forward, channels.reverse[forward]].ravel()
    hosts: list[list[str]] = [[] for _ in fabric.switches]
    for host in fabric.hosts.tolist():
        hosts[fabric.endpoints.switch[host]].append(printable(fabric.nodes[fabric.endpoints.ports[host].node].name))

    def channels_of(steps: Sequence[Dependency]) -> list[int]:
        known = {fabric.port_label(fabric.exit_of(each)): at for at, each in enumerate(order.tolist() if steps else ())}
        return [known[step.leaves] for step in steps]

    return {
        "kind": layout.kind,
        "labels": layout.labels,
        "groups": layout.groups,
        "switches": [
            {"name": printable(node.name), "guid": f"{node.guid:#018x}", "x": x, "y": y, "hosts": names}
            for node, (x, y), names in zip(fabric.switches, layout.places.round(5).tolist(), hosts, strict=True)
        ],
        "source": channels.src[order].tolist(),
        "port": channels.port[order].tolist(),
        "gbps": channels.gbps[forward].round().astype(int).tolist(),
        "bow": [] if layout.bow is None else layout.bow[forward].round(2).tolist(),
        "bound": max((entry.figures.lower_bound for entry in entries if entry.figures), default=0),
        "jobs": [
            np.unique(fabric.endpoints.switch[each[each >= 0]]).tolist() for each in (job.ports(fabric) for job in jobs)
        ],
        "routings": [
            {
                "loads": None if load is None else _short(load[order]),
                "jobs": entry.routing and entry.job_rates and _job_flows(entry.routing, jobs, np.argsort(order)),
                "loop": channels_of([step for cycle in credit_loops(entry) for step in cycle]),
                "damaged": sorted(entry.routing.damaged) if entry.routing else [],
            }
            for entry, load in zip(entries, loads, strict=True)
        ],
    }


def _short(loads: Floats) -> list[float]:
    """Whole numbers where that loses little, as they are most of the page's size."""
    return [round(load) if load >= 100 or load % 1 == 0 else round(load, 2) for load in loads.tolist()]


def _job_flows(routing: Routing, jobs: Sequence[Job], number: Array) -> list[list[int]]:
    """By job, the `number` of each channel that a flow takes in the first round of its first collective."""
    graph, ends, found = routing.graph, routing.fabric.endpoints, []
    for job in jobs:
        sources, targets = job.collectives[0].flows(job.ports(routing.fabric), 0)
        at, taken = ends.switch[sources], list[int]()
        while (moving := at != ends.switch[targets]).any():
            at, targets = at[moving], targets[moving]
            channels = graph.at[at, routing.ports[ends.lid[targets], at]]
            at, taken = graph.dst[channels], taken + number[channels].tolist()
        found.append(taken)
    return found


def credit_loops(entry: Entry) -> list[tuple[Dependency, ...]]:
    """Those of an engine as published are expected, and not shown."""
    findings = entry.verdict.findings if entry.verdict and not entry.study_only else ()
    return [finding.cycle for finding in findings if finding.cycle]
