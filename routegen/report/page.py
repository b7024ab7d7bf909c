"""The report: one HTML file that fetches nothing."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from routegen.formats.files import Source, check_output, replace_files
from routegen.report import benchmark as words
from routegen.report.numbers import amount
from routegen.report.picture import credit_loops, loads_of, picture
from routegen.report.plots import COLOURS, line_plot, rendered
from routegen.runtime.arrays import Floats
from routegen.runtime.errors import InputError
from routegen.runtime.text import printable
from routegen.version import __version__
from routegen.workflows.comparison import Comparison, Entry

_TALLEST = 4  # times the latency of an idle fabric
_WIDEST_LINEAR = 8  # the highest load over the bound, past which a linear axis would flatten the good routings


def check_page_name(path: Source, *inputs: Source | None) -> None:
    """Refuse a name that is not HTML, or that of an input or a bundle's file. Call it before long work."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError("a page's name ends in .html", str(path))
    check_output(path, *inputs)


def write_report(comparison: Comparison, path: Source) -> None:
    """Write a comparison as one HTML page, with its verdict, table, plots and a picture of the fabric.

    Parameters
    ----------
    comparison : Comparison
        What `benchmark` or `assess` returned.
    path : path
        The file to write. Its name ends in ``.html``.

    Raises
    ------
    InputError
        If the name has another ending.
    OutputError
        If the file cannot be written, is one of the comparison's inputs, or is inside a bundle.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("mesh:2x2"), "updown")
    >>> routegen.write_report(routegen.assess(routing, simulate=False), "mesh.html")
    >>> from pathlib import Path
    >>> "is safe on 1 lane" in Path("mesh.html").read_text()
    True
    """
    check_page_name(path, *comparison.inputs)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    fabric, routed = comparison.fabric, [entry for entry in comparison.entries if entry.routing]
    loads = [loads_of(entry) for entry in routed]
    drawn = picture(fabric, routed, loads)
    alone = len(comparison.entries) == 1 and not comparison.entries[0].options
    text = environment.get_template("page.html").render(
        title=printable(routed[0].name if alone else Path(fabric.source).name or "Fabric"),
        version=__version__,
        counts=comparison.as_json()["fabric"],
        comparison=comparison,
        routed=routed,
        words=words,
        amount=amount,
        credit_loops=credit_loops,
        colours=COLOURS,
        latency=_embedded(_latency_plot(routed)) if comparison.simulation else None,
        spread=_embedded(_spread_plot(loads, drawn["bound"])) if drawn["bound"] else None,
        picture=drawn,
    )
    replace_files({Path(path): [text.encode()]})


def _latency_plot(entries: Sequence[Entry]) -> Figure:
    """Past saturation latency grows with the run's length, so curves leave by the top. A cross marks a deadlock."""
    runs = [entry.simulation.points if entry.simulation else () for entry in entries if entry.figures]
    steady = [[(each.offered or 0, each.latency) for each in run if each.latency and not each.deadlock] for run in runs]
    series = {str(row): ([x for x, _ in curve], [y for _, y in curve]) for row, curve in enumerate(steady)}
    figure = line_plot(series, "Offered load (share of line rate)", "Mean latency (cycles)")
    axes, top = figure.axes[0], _TALLEST * max((curve[0][1] for curve in steady if curve), default=1)
    for line, run in zip(list(axes.lines), runs, strict=True):
        if deadlocked := [each.offered for each in run if each.deadlock and each.offered]:
            axes.plot(min(deadlocked), 0.93 * top, "X", color=line.get_color(), markersize=9)
            axes.annotate("deadlock", (min(deadlocked), 0.93 * top), (7, -3), textcoords="offset points")
    axes.set(xlim=(0, None), ylim=(0, top))
    return figure


def _spread_plot(loads: Sequence[Floats | None], bound: float) -> Figure:
    """The busiest links set the pace, so a logarithmic axis gives them room."""
    measured = [np.sort(load)[::-1] for load in loads if load is not None]
    places = np.unique(np.geomspace(1, len(measured[0]), 400).round().astype(int))
    series = {str(row): (places.tolist(), load[places - 1].tolist()) for row, load in enumerate(measured)}
    figure = line_plot(series, "Links, from the busiest to the idlest", "Load (host pairs)")
    axes = figure.axes[0]
    axes.set_xscale("log")
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    axes.axhline(bound, color="0.35", linestyle="--", linewidth=1)
    highest = max(load[0] for load in measured)
    axes.set_ylim(0, 1.1 * highest)
    if highest > _WIDEST_LINEAR * bound:
        axes.set_ylim(bound / 10, 1.3 * highest)
        axes.set_yscale("log")
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
    axes.yaxis.set_major_formatter(lambda load, _: amount(load))
    return figure


def _embedded(figure: Figure) -> str:
    """The page has one legend for all plots."""
    if legend := figure.axes[0].get_legend():
        legend.remove()
    return f"data:image/svg+xml;base64,{b64encode(rendered(figure, 'svg')).decode()}"
