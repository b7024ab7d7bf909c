"""The data that the page's script draws the fabric from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from routegen.analysis.figures import channel_loads
from routegen.analysis.verdict import Dependency
from routegen.fabric import Fabric
from routegen.report.placement import lay_out
from routegen.routing.demand import slowness
from routegen.runtime.arrays import Floats
from routegen.runtime.text import printable
from routegen.workflows.comparison import Entry


def loads_of(entry: Entry) -> Floats | None:
    """By channel, in the unit of `Figures.max_load`."""
    return channel_loads(entry.routing) * slowness(entry.routing.fabric) if entry.routing and entry.figures else None


def picture(fabric: Fabric, entries: Sequence[Entry], loads: Sequence[Floats | None]) -> dict[str, Any]:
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
        "routings": [
            {
                "loads": None if load is None else load[order].round().astype(int).tolist(),
                "loop": channels_of([step for cycle in credit_loops(entry) for step in cycle]),
                "damaged": sorted(entry.routing.damaged) if entry.routing else [],
            }
            for entry, load in zip(entries, loads, strict=True)
        ],
    }


def credit_loops(entry: Entry) -> list[tuple[Dependency, ...]]:
    return [finding.cycle for finding in entry.verdict.findings if finding.cycle] if entry.verdict else []
