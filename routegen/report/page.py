"""The report: one HTML file that fetches nothing."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from routegen.formats.files import Source, check_output, replace_files
from routegen.report import benchmark as words
from routegen.report import study as study_words
from routegen.report.numbers import amount
from routegen.report.picture import credit_loops, loads_of, picture
from routegen.report.plots import COLOURS, line_plot, rendered
from routegen.report.study_plots import drawn, study_plots
from routegen.runtime.arrays import Floats
from routegen.runtime.errors import InputError
from routegen.runtime.text import printable
from routegen.version import __version__
from routegen.workflows.comparison import Comparison, Entry
from routegen.workflows.study import Study

_TALLEST = 4  # times the latency of an idle fabric
_WIDEST_LINEAR = 8  # the highest load over the bound, past which a linear axis would flatten the good routings


def check_page_name(path: Source, *inputs: Source | None) -> None:
    """Refuse a name that is not HTML, or that of an input or a bundle's file. Call it before long work."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError("a page's name ends in .html", str(path))
    check_output(path, *inputs)


def write_report(comparison: Comparison | Study, path: Source) -> None:
    """Write a comparison as one HTML page, with its verdict, table, plots and a picture of the fabric.

    A study's page has its plots against the failure rate, each also as a PDF file, and its table.

    Parameters
    ----------
    comparison : Comparison or Study
        What `benchmark`, `assess` or `study` returned.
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
    if isinstance(comparison, Study):
        text = environment.get_template("study.html").render(_study_page(comparison), version=__version__)
    else:
        text = environment.get_template("page.html").render(_comparison_page(comparison), version=__version__)
    replace_files({Path(path): [text.encode()]})


def _study_page(study: Study) -> dict[str, Any]:
    forms = {"svg": "image/svg+xml", "pdf": "application/pdf"}
    return {
        "title": ", ".join(study_words.grouped(study.rows, "fabric")),
        "study": study,
        "words": study_words,
        "csv": _data_address(study_words.as_csv(study.rows), "text/csv"),
        "plots": [
            (plot, *(_data_address(drawn(plot, form), kind) for form, kind in forms.items()))
            for plot in study_plots(study.rows)
        ],
    }


def _comparison_page(comparison: Comparison) -> dict[str, Any]:
    fabric, routed = comparison.fabric, [entry for entry in comparison.entries if entry.routing]
    loads = [loads_of(entry, comparison.demand) for entry in routed]
    data = picture(fabric, routed, loads, comparison.jobs)
    unit = "flows" if comparison.demand else "host pairs"
    alone = len(comparison.entries) == 1 and comparison.entries[0].given and bool(routed)
    return {
        "title": printable(routed[0].name if alone else Path(fabric.source).name or "Fabric"),
        "counts": comparison.as_json()["fabric"],
        "comparison": comparison,
        "routed": routed,
        "words": words,
        "amount": amount,
        "credit_loops": credit_loops,
        "colours": COLOURS,
        "latency": _embedded(_latency_plot(routed)) if comparison.simulation else None,
        "spread": _embedded(_spread_plot(loads, data["bound"], unit)) if data["bound"] else None,
        "picture": data,
        "unit": unit,
    }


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


def _spread_plot(loads: Sequence[Floats | None], bound: float, unit: str) -> Figure:
    """The busiest links set the pace, so a logarithmic axis gives them room."""
    measured = [np.sort(load)[::-1] for load in loads if load is not None]
    places = np.unique(np.geomspace(1, len(measured[0]), 400).round().astype(int))
    series = {str(row): (places.tolist(), load[places - 1].tolist()) for row, load in enumerate(measured)}
    figure = line_plot(series, "Links, from the busiest to the idlest", f"Load ({unit})")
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
    return _data_address(rendered(figure, "svg"), "image/svg+xml")


def _data_address(data: bytes, kind: str) -> str:
    return f"data:{kind};base64,{b64encode(data).decode()}"
