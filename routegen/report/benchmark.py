"""A comparison in words and cells, which the terminal and the page share."""

from collections.abc import Iterator
from typing import NamedTuple

from routegen.report.columns import aligned
from routegen.report.numbers import amount, counted
from routegen.sim.results import Simulation
from routegen.workflows.comparison import Comparison, Entry

_NONE = "-"
_BEYOND_NOISE = 1.1
_FAULTS = {
    "table": "a table is missing or damaged",
    "multicast": "multicast is broken",
    "undelivered": "some traffic does not arrive",
    "credit_loop": "it has a credit loop",
    "reply_loop": "replies close a credit loop",
}


class Cells(NamedTuple):
    name: str
    safe: str
    lanes: str
    load: str
    gap: str
    effective_bisection: str
    stretch: str
    saturation: str
    seconds: str


HEADINGS = Cells(
    "Routing",
    "Safe",
    "Lanes",
    "Highest load",
    "Above bound",
    "Effective bisection",
    "Stretch",
    "Saturates",
    "Routed in",
)


def cells(entry: Entry) -> Cells:
    figures = entry.figures
    return Cells(
        entry.name,
        "yes" if entry.safe else "NO" if entry.routing else "refuses",
        str(entry.routing.lanes) if entry.routing else _NONE,
        amount(figures.max_load) if figures else _NONE,
        f"{figures.gap:,.1%}" if figures else _NONE,
        f"{figures.ebb:.3f}" if figures else _NONE,
        f"{figures.stretch:.3f}" if figures else _NONE,
        "deadlocks" if entry.froze else _NONE if entry.saturation is None else f"{entry.saturation:.3f}",
        _NONE if entry.seconds is None else f"{entry.seconds:{',.1f' if entry.seconds >= 1 else '.2g'}} s",
    )


def conclusions(comparison: Comparison) -> Iterator[tuple[bool, str]]:
    """Sentences, the most urgent first, each with whether it is good news."""
    best, entries = comparison.best, comparison.entries
    for entry in entries:
        if entry.verdict and not entry.safe:
            faults = [_FAULTS.get(each.kind, each.message) for each in entry.verdict.findings if not each.lesser]
            faults += ["it deadlocked in simulation"] * entry.froze
            yield False, f"{entry.name} is not safe: {', and '.join(dict.fromkeys(faults))}."
    if not any(entry.routing for entry in entries):
        yield False, "No engine that was tried can route this fabric."
    for entry in entries:
        if entry.routing and entry.safe and (entry is best or not entry.options):
            lanes = counted(entry.routing.lanes, "lane")
            merit = " does best, and" * (entry is best and len(entries) > 1)
            yield True, f"{entry.name.removesuffix(f' ({lanes})')}{merit} is safe on {lanes}."


def remarks(comparison: Comparison) -> Iterator[str]:
    """What the best routing gains over the given ones, and what it costs."""
    if not (best := comparison.best) or not best.figures or not best.figures.max_load or not best.routing:
        return
    for entry in comparison.entries:
        if entry is not best and entry.figures and not entry.options:
            times = entry.figures.max_load / best.figures.max_load
            yield f"Under {entry.name}, the busiest link carries {times:,.2f} times as much as under {best.name}."
    fastest = max((each for each in comparison.entries if each.safe), key=lambda each: each.saturation or 0)
    if best.saturation and fastest.saturation and fastest.saturation > _BEYOND_NOISE * best.saturation:
        yield (
            f"{best.name} has the lowest highest load, but in simulation {fastest.name} saturates later: "
            f"at {fastest.saturation:.3f} against {best.saturation:.3f}."
        )
    if best.routing.lanes > 1:
        yield "On more than one lane, tables are safe only if every job uses the SL that OpenSM gives its path."
        plain = [each for each in comparison.entries if each.safe and each.routing and each.routing.lanes == 1]
        if plain and plain[0].figures:
            yield f"On one lane, {plain[0].name} is best, with a highest load of {amount(plain[0].figures.max_load)}."


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    yield from (sentence for _, sentence in conclusions(comparison))
    yield from remarks(comparison)
    yield ""
    yield from aligned([HEADINGS, *map(cells, comparison.entries)], 1)
    yield ""
    if figures := next((entry.figures for entry in comparison.entries if entry.figures), None):
        yield "Effective bisection bandwidth is the share of line rate that hosts get in random pairs."
        yield f"Loads are host pairs under all-to-all. No routing can go below {amount(figures.lower_bound)}."
    if comparison.simulation:
        yield f"Saturation is a share of line rate. {method(comparison.simulation)}"
    for entry in comparison.entries:
        yield from (f"{entry.name}: {note}." for note in notes(entry))


def method(simulation: Simulation) -> str:
    return (
        f"Simulated with {simulation.traffic} traffic, for {simulation.cycles:,} cycles at each load "
        f"after {simulation.warmup:,} to warm up."
    )


def notes(entry: Entry) -> Iterator[str]:
    if entry.reason:
        yield entry.reason
    if entry.verdict:
        yield from dict.fromkeys(f"Lesser finding. {each.message}" for each in entry.verdict.findings if each.lesser)
        yield from (f"Not checked: {what}" for what in entry.verdict.unchecked)
    if entry.not_simulated:
        yield f"Not simulated: {entry.not_simulated}"
