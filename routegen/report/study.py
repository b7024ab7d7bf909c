"""A study's rows, summed up over the seeds, in words, cells and CSV."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

from routegen.formats.files import Source, check_output, replace_files
from routegen.report.benchmark import LOAD_UNIT, OPENSM_NOTE, STATUS_NOTES, STATUS_WORDS, switch_sentence
from routegen.report.columns import aligned
from routegen.report.numbers import amount, counted
from routegen.workflows.comparison import Comparison, Row
from routegen.workflows.contenders import DEFAULT_ENGINE, OPENSM, TOLD
from routegen.workflows.study import Study

_CLOSE = 1.05


class Spread(NamedTuple):
    mean: float
    least: float
    most: float


def grouped(rows: Iterable[Row], column: str) -> dict[Any, list[Row]]:
    """In the order of first appearance."""
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(getattr(row, column), []).append(row)
    return groups


def spread_of(rows: Iterable[Row], column: str) -> Spread | None:
    """Of the rows that have this figure. A run that deadlocked carried nothing, so it is not left out of saturation."""
    values = [0.0 if column == "saturation" and row.deadlock else getattr(row, column) for row in rows]
    known = [value for value in values if value is not None]
    return Spread(fmean(known), min(known), max(known)) if known else None


def percent(rate: float) -> str:
    return f"{100 * rate:.6g}%"


def overview(study: Study) -> str:
    sizes = [len(grouped(study.rows, each)) for each in ("engine", "fabric", "failure_rate", "seed", "traffic")]
    engines, fabrics, rates, seeds, patterns = map(
        counted, sizes, ("routing", "fabric", "failure rate", "seed", "traffic pattern")
    )
    return f"{engines} on {fabrics}, at {rates} with {seeds}, under {patterns}."


def _always_safe(rows: Sequence[Row]) -> dict[str, float]:
    """The engines that are safe in all of these rows, with the geometric mean of their highest loads, best first."""
    safe = {name: own for name, own in grouped(rows, "engine").items() if all(row.status == "safe" for row in own)}
    loads = {name: geometric_mean(row.max_load or 1e-9 for row in own) for name, own in safe.items()}
    return dict(sorted(loads.items(), key=lambda each: round(each[1], 6)))


def findings(rows: Sequence[Row]) -> Iterator[str]:
    """For one fabric: who has the lowest highest load under each pattern, among engines that are always safe."""
    for traffic, part in grouped(rows, "traffic").items():
        loads = _always_safe(part)
        told = loads.pop(TOLD, None)
        if not loads:
            yield f"Under {traffic}, no routing is safe in every case."
            continue
        (best, lowest), *others = loads.items()
        sentence = f"Under {traffic}, {best} has the lowest load of the routings that are always safe"
        close = sum(load < _CLOSE * lowest for _, load in others)
        sentence += f", with {counted(close, 'other')} within {_CLOSE - 1:.0%}." if close else "."
        if (rival := next((name for name in loads if name.startswith(OPENSM)), best)) != best:
            times = loads[rival] / lowest
            sentence += f" OpenSM's best such engine, {rival.removeprefix(OPENSM)}, has {times:.2f} times as much."
        yield sentence + (f" Told the traffic, {DEFAULT_ENGINE} has {told / lowest:.2f} times as much." if told else "")


def _cell(spread: Spread | None, form: Callable[[float], str]) -> str:
    if not spread:
        return "-"
    least, most = form(spread.least), form(spread.most)
    return form(spread.mean) + (f" ({least}-{most})" if least != most else "")


def _safety(rows: Sequence[Row]) -> str:
    statuses = grouped(rows, "status")
    counts = (f"{len(own)} {STATUS_WORDS[status]}" for status, own in statuses.items())
    return STATUS_WORDS[rows[0].status] if len(statuses) == 1 else ", ".join(counts)


def summary(rows: Sequence[Row], column: str = "max_load") -> list[list[str]]:
    """For one fabric and pattern: a line for each engine, and the figure at each failure rate. Headings come first."""
    rates, form = list(grouped(rows, "failure_rate")), amount if column == "max_load" else "{:.3f}".format
    lines = [["Routing", "Safe", "Lanes", *(f"{percent(rate)} failed" for rate in rates)]]
    for name, own in grouped(rows, "engine").items():
        lanes, by_rate = spread_of(own, "lanes"), grouped(own, "failure_rate")
        used = "-".join(dict.fromkeys(f"{each:g}" for each in lanes[1:])) if lanes else "-"
        lines.append([name, _safety(own), used, *(_cell(spread_of(by_rate[rate], column), form) for rate in rates)])
    return lines


def notes(rows: Sequence[Row]) -> Iterator[str]:
    """What the marks in use mean, and one reason for each engine that gave no tables."""
    statuses = grouped(rows, "status")
    yield from (note for status, note in STATUS_NOTES.items() if status in statuses)
    yield from [OPENSM_NOTE] * any(row.engine.startswith(OPENSM) for row in rows)
    for name, own in grouped([*statuses.get("refused", ()), *statuses.get("unverified", ())], "engine").items():
        yield f"{name}: {own[0].reason}."


def method(study: Study) -> Iterator[str]:
    conditions = study.conditions
    yield (
        "Each seed draws the failed cables among those between switches, never so that the fabric splits. "
        f"Every engine gets the same damaged fabrics, and up to {counted(conditions.lanes, 'virtual lane')}."
    )
    yield f"Loads are {LOAD_UNIT}. Uniform traffic has one flow for each pair of hosts."
    if conditions.simulate:
        yield switch_sentence()
        yield from [f"Each run measures {conditions.cycles:,} cycles."] if conditions.cycles else ()


def study_lines(study: Study) -> Iterator[str]:
    yield overview(study)
    for fabric, rows in grouped(study.rows, "fabric").items():
        yield from ("", f"{fabric}:", *findings(rows))
        for traffic, part in grouped(rows, "traffic").items():
            yield from ("", f"Highest load on {fabric} under {traffic}: the mean over the seeds, and the range.")
            yield from aligned(summary(part), 2)
        first = next(iter(grouped(rows, "traffic").values()))
        for column in ("jobs_ring", "jobs_halving_doubling", "jobs_all_to_all"):
            if spread_of(first, column):
                yield from ("", f"The jobs' share of line rate in {column.removeprefix('jobs_').replace('_', '-')}.")
                yield from aligned(summary(first, column), 2)
    yield from ("", *notes(study.rows))


def as_csv(rows: Iterable[Row]) -> bytes:
    """A spreadsheet would run a name that starts like a formula, so such a name gets a quote in front."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        ["'" + cell if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell for cell in row]
        for row in (Row._fields, *rows)
    )
    return text.getvalue().encode()


def write_table(found: Study | Comparison, path: Source) -> None:
    """Write the rows of a study or a comparison as one tidy CSV table.

    Parameters
    ----------
    found : Study or Comparison
    path : path

    Raises
    ------
    OutputError
        If the file cannot be written, or is one of the inputs.

    Examples
    --------
    >>> routegen.write_table(routegen.study("mesh:3x3", engines=["updown"], simulate=False), "mesh.csv")
    >>> from pathlib import Path
    >>> Path("mesh.csv").read_text().splitlines()[1].split(",")[:8]
    ['mesh:3x3', '9', '0.0', '0', '1', 'uniform', 'updown', 'safe']
    """
    check_output(path, *found.inputs)
    replace_files({Path(path): [as_csv(found.rows)]})
