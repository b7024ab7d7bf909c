"""The dimension study as terminal lines and a plot."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from routegen.report.columns import aligned
from routegen.report.numbers import fixed
from routegen.runtime.text import printable
from routegen.sim.dimensions import Exchange

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def dimension_lines(exchanges: Sequence[Exchange]) -> Iterator[str]:
    rows = [
        [printable(each.traffic), each.shape, str(each.dimensions), f"{each.cable_gbps:,.1f}", f"{each.message:,.0f}"]
        + [fixed(value, 2) for value in (each.completion_us, each.latency_us, each.gbps)]
        for each in exchanges
    ]
    headings = ["Traffic", "Torus", "Dimensions", "Cable Gb/s", "Bytes", "Done in µs", "Latency µs", "Node Gb/s"]
    return aligned([headings, *rows], 2)


def dimension_plot(exchanges: Sequence[Exchange]) -> "Figure":
    from routegen.report.plots import line_plot

    series: dict[str, tuple[list[float], list[float | None]]] = {}
    for each in exchanges:
        dimensions, times = series.setdefault(f"{each.traffic}, {each.message:,.0f} bytes", ([], []))
        dimensions.append(each.dimensions)
        times.append(each.completion_us)
    figure = line_plot(series, "Dimensions", "Microseconds until all have their message")
    axes = figure.axes[0]
    axes.set(yscale="log", xticks=sorted({each.dimensions for each in exchanges}))
    axes.autoscale(axis="y")
    if legend := axes.get_legend():
        legend.set(loc="upper left", bbox_to_anchor=(1, 1))
    return figure
