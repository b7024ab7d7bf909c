"""What the commands that simulate or model share."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from routegen.runtime.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LOADS = 1000

Loads = Annotated[
    list[str] | None,
    typer.Option(metavar="L ...", help="Flits per host per cycle, or FIRST:LAST:STEP.  [default: a sweep]"),
]
PacketFlits = Annotated[int, typer.Option("--packet-flits", "--packet")]
BufferFlits = Annotated[int, typer.Option("--buffer-flits", "--buffer", help="For each lane of each input.")]
OutputFlits = Annotated[int, typer.Option(help="Give each output a buffer of this size.")]
Delay = Annotated[int, typer.Option(help="In cycles.")]
PlotFile = Annotated[str | None, typer.Option(metavar="FILE", help="Write a plot: .svg, .png or .pdf.")]


def checked_plot(path: str | None, *inputs: str | None) -> "Callable[[Figure], None] | None":
    """How to save a plot there. A wrong name, or that of an input, is refused before the work, not after."""
    if not path:
        return None
    from routegen.formats.files import check_output
    from routegen.report.plots import plot_format, save_plot

    plot_format(path)
    check_output(path, *inputs)
    return lambda figure: save_plot(figure, path)


def traffic_files(texts: Iterable[str | None]) -> list[str]:
    """Those of the traffic's names that are files, not patterns."""
    from routegen.sim.traffic import is_pattern

    return [text for text in texts if text and not is_pattern(text)]


def _loads(text: str) -> list[float]:
    try:
        if ":" not in text:
            return [float(each) for each in text.replace(",", " ").split()] or [float(text)]
        first, last, step = map(float, text.split(":"))
        if 0 <= (steps := (last - first) / step + 1e-9) < _MOST_LOADS:
            return [round(first + step * each, 9) for each in range(int(steps) + 1)]
    except (ValueError, ZeroDivisionError):
        pass
    raise InputError(f"{text!r} is no load; write 0.3, or FIRST:LAST:STEP for up to {_MOST_LOADS:,} loads")


def parse_loads(texts: list[str] | None) -> list[float] | None:
    return [each for text in texts for each in _loads(text)] if texts else None
