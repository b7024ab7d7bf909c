"""A study's figures against the failure rate, at the size of a two-column page."""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from routegen.formats.files import Source, check_output, replace_files
from routegen.report.plots import COLOURS, rendered
from routegen.report.study import grouped, spread_of
from routegen.workflows.comparison import Comparison, Row
from routegen.workflows.contenders import DEFAULT_ENGINE, OPENSM, TOLD
from routegen.workflows.study import Study

_WIDTH, _PANEL_HEIGHT, _ACROSS = 7.0, 2.1, 3  # inches, inches, and panels
_WIDEST_LINEAR = 8  # the highest value over the lowest, past which a linear axis would flatten the good routings
_MOST_LINES = 9  # in a panel, past which OpenSM's engines get a row of panels to themselves
_DODGE = 0.3  # of the closest two rates: the room over which the engines' bars stand side by side
_PAPER: Any = {"font.size": 8, "axes.titlesize": 8, "axes.linewidth": 0.6, "text.parse_math": False}
_SAME_METHOD = {"updn": "updown"}
_USUAL = ("ranked", "dfsssp", "nue", "lash", "updown", "minhop", "dor", "ftree")

# column: its label, and whether it may get a logarithmic axis
_LABELS = {
    "max_load": ("Highest load (flows)", True),
    "saturation": ("Saturation (share of line rate)", False),
    "latency_ns": ("Latency at light load (ns)", False),
    "stretch": ("Path stretch", False),
    "ebb": ("Effective bisection bandwidth", False),
    "lanes": ("Virtual lanes in use", False),
    "seconds": ("Routing time (s)", True),
    "jobs_ring": ("Ring (share of line rate)", False),
    "jobs_halving_doubling": ("Halving-doubling (share of line rate)", False),
    "jobs_all_to_all": ("All-to-all (share of line rate)", False),
}
_BY_TRAFFIC = {
    "max_load": "The load of the busiest link",
    "saturation": "The simulated throughput that every host still gets",
    "latency_ns": "The simulated mean latency of a packet at 2% of line rate",
    "stretch": "The hops of all flows over those of shortest paths",
}
_WHATEVER_THE_TRAFFIC = {
    "tables": ("Bandwidth between random pairs, lanes, and time on one core", ("ebb", "lanes", "seconds")),
    "jobs": ("The mean rate of the jobs' collectives", ("jobs_ring", "jobs_halving_doubling", "jobs_all_to_all")),
}


Styles = dict[str, dict[str, Any]]  # by engine


class Plot(NamedTuple):
    name: str  # for its file
    fabric: str
    caption: str
    figure: Figure


class _Panel(NamedTuple):
    title: str
    column: str
    rows: Sequence[Row]


def study_plots(rows: Sequence[Row]) -> Iterator[Plot]:
    styles, names = _styles(list(grouped(rows, "engine"))), set[str]()
    for number, (fabric, own) in enumerate(grouped(rows, "fabric").items(), 1):
        stem = re.sub(r"[^a-z0-9]+", "-", fabric.lower()).strip("-")[:80]
        stem = stem if stem and stem not in names else f"{stem}_{number}"
        names.add(stem)
        by_traffic = grouped(own, "traffic")
        # These figures are the same under each pattern, except for the routing that is made for the pattern.
        once = [row for row in next(iter(by_traffic.values())) if row.engine != TOLD]
        wanted = [
            (key, what, [_Panel(each, key, part) for each, part in by_traffic.items()])
            for key, what in _BY_TRAFFIC.items()
        ]
        wanted += [
            (key, what, [_Panel("", each, once) for each in columns])
            for key, (what, columns) in _WHATEVER_THE_TRAFFIC.items()
        ]
        for key, what, panels in wanted:
            if panels := [panel for panel in panels if spread_of(panel.rows, panel.column)]:
                with matplotlib.rc_context(_PAPER):
                    figure = _figure(panels, styles)
                yield Plot(f"{stem}-{key.replace('_', '-')}", fabric, _caption(what, own, key), figure)


def _caption(what: str, rows: Sequence[Row], key: str) -> str:
    seeds, first = len(grouped(rows, "seed")), rows[0]
    return " ".join(
        [f"{what}, on {first.fabric} with {first.hosts:,} hosts."]
        + [f"Points are means over {seeds} seeds, and bars span the lowest to the highest."] * (seeds > 1)
        + ["At a hollow point, some tables were refused or not proved free of deadlock."]
        * any(row.status != "safe" for row in rows)
        + ["A run that deadlocked counts as 0."] * (key == "saturation" and any(row.deadlock for row in rows))
        + ["No routing can go below the grey line."] * (key == "max_load")
    )


def _styles(engines: Sequence[str]) -> Styles:
    """A colour for each method, and a line and marker for each variant of it, so that print tells them apart too."""
    engines = sorted(engines, key=lambda name: (name.startswith(OPENSM), not name.startswith(DEFAULT_ENGINE)))
    bare = {name: name.removeprefix(OPENSM).split(" ")[0] for name in engines}
    method = {name: _SAME_METHOD.get(word, word) for name, word in bare.items()}
    others = [each for each in dict.fromkeys(method.values()) if each not in _USUAL]
    colour = dict(zip(_USUAL, COLOURS, strict=False))
    spare = [each for name, each in colour.items() if name not in method.values()] + list(COLOURS[len(_USUAL) :])
    colour |= zip(others, cycle(spare), strict=False)
    return {
        name: {
            "color": colour[method[name]],
            "marker": marker,
            "linestyle": "--" if name.startswith(OPENSM) else "-" if name == bare[name] else ":",
            "linewidth": 0.9,
            "markersize": 3.6,
            "markeredgewidth": 0.7,
        }
        for name, marker in zip(engines, cycle("os^Dv<>pPXhd"))
    }


def _figure(panels: Sequence[_Panel], styles: Styles) -> Figure:
    shown = {row.engine for panel in panels for row in panel.rows if getattr(row, panel.column) is not None}
    styles = {name: style for name, style in styles.items() if name in shown}
    has_rates = len(grouped(panels[0].rows, "failure_rate")) > 1
    layers = _layers(styles) if has_rates else {"": styles}
    across = 2 if len(panels) == 4 else min(len(panels), _ACROSS)
    down, columns = len(layers) * -(-len(panels) // across), min(len(styles), 4 if across > 1 else 2)
    legend = 0.15 * -(-len(styles) // columns) + 0.1
    height = down * _PANEL_HEIGHT + legend if has_rates else down * (0.7 + 0.17 * len(styles))
    figure = Figure(figsize=(_WIDTH if across > 1 else _WIDTH / 2, height), layout="constrained")
    for at, panel in enumerate(panels):
        (row, column), axes = divmod(at, across), None
        for layer, (heading, some) in enumerate(layers.items(), row * len(layers)):
            axes = figure.add_subplot(down, across, layer * across + column + 1, sharex=axes, sharey=axes)
            (_against_rate if has_rates else _side_by_side)(axes, panel, some)
            _scale(axes, "y" if has_rates else "x", panel, labelled=not (has_rates and panel.title and column))
            axes.tick_params(width=0.6, length=2.5, labelleft=has_rates or not column)
            if layer % len(layers) < len(layers) - 1:
                axes.set_xlabel("")
            axes.set_title(": ".join(filter(None, (panel.title, heading))))
            axes.grid(color="0.92", linewidth=0.5)
            axes.set_axisbelow(True)
            axes.spines[["top", "right"]].set_visible(False)
    if has_rates:
        lines = [Line2D([], [], **style) for style in styles.values()]
        figure.legend(
            lines, styles, loc="outside lower center", ncols=columns, frameon=False, handlelength=3, labelspacing=0.3
        )
    return figure


def _layers(styles: Styles) -> dict[str, Styles]:
    """By heading, the engines of each row of panels. The default engine is in both, to compare by."""
    ours = {name: style for name, style in styles.items() if not name.startswith(OPENSM)}
    if len(styles) <= _MOST_LINES or len(ours) in (0, len(styles)):
        return {"": styles}
    theirs = {name: style for name, style in styles.items() if name == DEFAULT_ENGINE or name not in ours}
    return {"routegen": ours, "OpenSM": theirs}


def _scale(axes: Axes, axis: str, panel: _Panel, labelled: bool) -> None:
    (label, may_be_log), whole = _LABELS[panel.column], spread_of(panel.rows, panel.column)
    values = getattr(axes, f"{axis}axis")
    values.set_label_text(label if labelled else "")
    if may_be_log and whole and 0 < _WIDEST_LINEAR * whole.least < whole.most:
        axes.set(**{f"{axis}scale": "log"})
        ratio = whole.most / whole.least
        steps = (1, 1.5, 2, 3, 5, 7) if ratio < 15 else (1, 2, 5) if ratio < 300 else (1,)
        values.set(major_locator=LogLocator(subs=steps), minor_formatter=NullFormatter())
        values.set_major_formatter(lambda value, _: f"{value:,.10g}")
    elif panel.column not in ("stretch", "latency_ns"):
        axes.set(**{f"{axis}lim": (0, 1.06 * whole.most if whole and whole.most else 1)})


def _points(rows: Sequence[Row], column: str) -> tuple[Any, Any, Any]:
    """By failure rate: the means, the bars' lengths below and above, and whether every seed was safe."""
    groups = grouped(rows, "failure_rate").values()
    mean, least, most = np.array([spread_of(each, column) or [np.nan] * 3 for each in groups]).T
    return (
        mean,
        np.abs([mean - least, most - mean]),
        np.array([all(row.status == "safe" for row in each) for each in groups]),
    )


def _against_rate(axes: Axes, panel: _Panel, styles: Styles) -> None:
    rates = 100 * np.array(list(grouped(panel.rows, "failure_rate")))
    engines, room = grouped(panel.rows, "engine"), _DODGE * np.diff(rates).min()
    for at, (name, style) in enumerate(styles.items()):
        if name in engines:
            mean, bars, safe = _points(engines[name], panel.column)
            x, layer = rates + room * ((at + 0.5) / len(styles) - 0.5), 3 - at / len(styles)
            axes.errorbar(x, mean, bars, fmt="none", ecolor=style["color"], elinewidth=0.5, alpha=0.7)
            axes.plot(x, mean, **style, markerfacecolor="white", zorder=layer, clip_on=False)
            axes.plot(x[safe], mean[safe], **style, zorder=layer)[0].set_linestyle("none")
    if panel.column == "max_load":
        axes.plot(rates, _points(panel.rows, "lower_bound")[0], color="0.75", linewidth=2, zorder=1)
    axes.set_xlabel("Failed cables (%)")
    if len(rates) <= 6 and np.diff(rates).min() > np.ptp(rates) / 12:
        axes.set_xticks(rates, [f"{rate:.6g}" for rate in rates])


def _side_by_side(axes: Axes, panel: _Panel, styles: Styles) -> None:
    """With one failure rate, the engines stand one below the other."""
    engines = grouped(panel.rows, "engine")
    for at, (name, style) in enumerate(styles.items()):
        if name in engines:
            mean, bars, (safe,) = _points(engines[name], panel.column)
            fill = style["color"] if safe else "white"
            axes.errorbar(mean, [at], xerr=bars, **style, markerfacecolor=fill, clip_on=False)
    if panel.column == "max_load" and (bound := spread_of(panel.rows, "lower_bound")):
        axes.axvline(bound.mean, color="0.75", linewidth=2, zorder=1)
    axes.set_yticks(range(len(styles)), styles)
    axes.set_ylim(len(styles) - 0.5, -0.5)


def write_plots(found: Study | Comparison, folder: Source) -> list[Path]:
    """Write a study's plots as PDF files, 7 inches wide or half that, with 8-point text.

    Parameters
    ----------
    found : Study or Comparison
    folder : path
        It is made if need be. Each file is named after its fabric and figure.

    Returns
    -------
    list of Path
        The files.

    Raises
    ------
    OutputError
        If a file cannot be written, or is one of the inputs.

    Examples
    --------
    >>> found = routegen.study("mesh:3x3", engines=["updown"], simulate=False)
    >>> routegen.write_plots(found, "plots")[0].name
    'mesh-3x3-max-load.pdf'
    """
    files = {Path(folder, f"{plot.name}.pdf"): [drawn(plot, "pdf")] for plot in study_plots(found.rows)}
    for path in files:
        check_output(path, *found.inputs)
    replace_files(files)
    return list(files)


def drawn(plot: Plot, form: str) -> bytes:
    with matplotlib.rc_context(_PAPER):
        return rendered(plot.figure, form)
