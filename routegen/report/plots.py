"""Plots, by Matplotlib's object API, which needs no screen and leaves a notebook's own figures alone."""

import io
import warnings
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from routegen.formats.files import Source, replace_files
from routegen.runtime.errors import InputError
from routegen.runtime.text import printable

Series = Mapping[str, tuple[Sequence[float], Sequence[float | None]]]

# Okabe and Ito's colours, which colour-blind readers can tell apart. More, mostly Paul Tol's, follow for long
# lists. The markers tell lines apart in print.
COLOURS: tuple[str, ...] = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#333333", "#8c6d31")
COLOURS += (
    "#882255",
    "#332288",
    "#999933",
    "#44aa99",
    "#aa4499",
    "#888888",
    "#117733",
    "#ee6677",
    "#664400",
    "#bbaadd",
)
_MARKERS = "os^DvPX"
# Publishers refuse the Type 3 fonts that a PDF would get by default.
_TEXT_AS_TEXT: Any = {"svg.fonttype": "none", "svg.hashsalt": "routegen", "pdf.fonttype": 42}
# What would make two files of one plot differ.
_UNDATED: dict[str, dict[str, str | None]] = {
    "svg": dict.fromkeys(("Date", "Creator", "Format", "Type")),
    "png": {"Software": None},
    "pdf": dict.fromkeys(("CreationDate", "Creator", "Producer")),
}


def line_plot(series: Series, x_label: str, y_label: str, title: str = "") -> Figure:
    """A line for each `name: (xs, ys)`. A y of None leaves a gap. All text is shown as it is, never as mathtext."""
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    lines = [
        axes.plot(xs, np.array(ys, float), color=colour, marker=marker, markersize=4 * (len(xs) <= 40))[0]
        for (xs, ys), colour, marker in zip(series.values(), cycle(COLOURS), cycle(_MARKERS))
    ]
    texts = [axes.set_xlabel(printable(x_label)), axes.set_ylabel(printable(y_label))]
    texts.append(axes.set_title(printable(title), loc="left"))
    if lines:
        texts += axes.legend(lines, map(printable, series), edgecolor="none").get_texts()
    for text in texts:
        text.set_parse_math(False)
    axes.update_datalim([(0, 0)], updatex=False)
    axes.set_ylim(bottom=0 if axes.dataLim.y0 >= 0 else None)
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def plot_format(path: Source) -> str:
    """The format that a file's name asks for. Call it before long work, to refuse a wrong name at once."""
    form = Path(path).suffix.lower().removeprefix(".")
    if form not in _UNDATED:
        raise InputError(f"a plot's name ends in one of .{', .'.join(_UNDATED)}", str(path))
    return form


def rendered(figure: Figure, form: str) -> bytes:
    """The same plot gives the same bytes. In SVG, text stays text."""
    stream = io.BytesIO()
    with matplotlib.rc_context(_TEXT_AS_TEXT), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # a name in another script
        figure.savefig(stream, format=form, dpi=150, metadata=_UNDATED[form])
    return stream.getvalue()


def save_plot(figure: Figure, path: Source) -> None:
    """Write a .svg, .png or .pdf file."""
    replace_files({Path(path): [rendered(figure, plot_format(path))]})
