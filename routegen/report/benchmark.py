"""A comparison in words and cells, which the terminal and the page share."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from routegen.bundle.sources import is_bundle
from routegen.report.columns import aligned
from routegen.report.numbers import amount, counted
from routegen.runtime.text import printable
from routegen.sim.results import Simulation
from routegen.workflows.comparison import Comparison, Entry
from routegen.workflows.scoring import shared_buffers

LOAD_UNIT = "flows on one direction of a cable between switches, per unit of the usual cable's bandwidth"
STATUS_WORDS = {
    "safe": "yes",
    "hosts-only": "hosts only",
    "unsafe": "NO",
    "unverified": "unknown",
    "refused": "refuses",
}
STATUS_NOTES = {
    "hosts-only": "Hosts only: packets from host to host close no credit loop, which is what most papers prove. "
    "With replies and the switches' own traffic, the tables are not proved safe.",
    "unsafe": "NO: the tables have a credit loop or lose packets.",
}
OPENSM_NOTE = "The verdicts on OpenSM's engines leave out multicast, and traffic from one switch to another."

_NONE = "-"
_JOBS_LISTED = 20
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
        STATUS_WORDS[entry.status],
        str(entry.lanes or _NONE),
        amount(figures.max_load) if figures else _NONE,
        f"{figures.gap:,.1%}" if figures else _NONE,
        f"{figures.ebb:.3f}" if figures else _NONE,
        f"{figures.stretch:.3f}" if figures else _NONE,
        "deadlocks" if entry.froze else _NONE if entry.saturation is None else f"{entry.saturation:.3f}",
        _NONE if entry.seconds is None else _duration(entry.seconds),
    )


def _duration(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds:.2g} s" if seconds >= 1e-4 else "<0.0001 s"


def conclusions(comparison: Comparison) -> Iterator[tuple[bool, str]]:
    """Sentences, the most urgent first, each with whether it is good news."""
    best, entries = comparison.best, comparison.entries
    for entry in entries:
        if entry.verdict and not entry.safe and not entry.opensm and not entry.study_only:
            faults = [_FAULTS.get(each.kind, each.message) for each in entry.verdict.findings if not each.lesser]
            faults += ["it deadlocked in simulation"] * entry.froze
            yield False, f"{entry.name} is not safe: {', and '.join(dict.fromkeys(faults))}."
    if not any(entry.routing for entry in entries):
        yield False, "No engine that was tried can route this fabric."
    for entry in entries:
        if entry.routing and entry.safe and (entry is best or entry.given):
            lanes = counted(entry.routing.lanes, "lane")
            merit = " does best, and" * (entry is best and len(entries) > 1)
            yield True, f"{entry.name.removesuffix(f' ({lanes})')}{merit} is safe on {lanes}."


def remarks(comparison: Comparison) -> Iterator[str]:
    """What the best routing gains over the given ones, and what it costs."""
    if not (best := comparison.best) or not best.figures or not best.figures.max_load or not best.routing:
        return
    rival = next((entry for entry in comparison.entries if entry.opensm and entry.safe), None)
    if not rival and any(entry.opensm for entry in comparison.entries):
        yield "None of OpenSM's engines gives safe tables for this fabric."
    for entry in comparison.entries:
        if entry is not best and entry.figures and (entry.given or entry is rival or entry.opensm == "minhop"):
            role = ", the best safe engine of OpenSM" * (entry is rival) or ", its default" * bool(entry.opensm)
            times = entry.figures.max_load / best.figures.max_load
            yield f"Under {entry.name}{role}, the busiest link carries {times:,.2f} times as much as under {best.name}."
    fastest = max((each for each in comparison.entries if each.safe), key=lambda each: each.saturation or 0)
    if best.saturation and fastest.saturation and fastest.saturation > _BEYOND_NOISE * best.saturation:
        merit = "suits the jobs best" if comparison.jobs else "has the lowest highest load"
        yield (
            f"{best.name} {merit}, but in simulation {fastest.name} saturates later: "
            f"at {fastest.saturation:.3f} against {best.saturation:.3f}."
        )
    if best.routing.lanes > 1:
        yield "On more than one lane, tables are safe only if every job uses the SL that OpenSM gives its path."
        plain = [each for each in comparison.entries if each.safe and each.routing and each.routing.lanes == 1]
        if plain and plain[0].figures:
            yield f"On one lane, {plain[0].name} is best, with a highest load of {amount(plain[0].figures.max_load)}."


def advice(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """What to do next, each as a sentence and a command."""
    best, source, jobs_file = comparison.best, comparison.fabric.source, comparison.jobs_file
    is_own_dump = source not in ("", "standard input") and not any(map(is_bundle, Path(source).parents))
    fabric = shlex.quote(printable(source)) if is_own_dump else "FABRIC"
    if not best:
        yield "To get safe tables:", f"routegen compute {fabric}"
    elif best.options:
        options = best.options.replace("--jobs JOBS", f"--jobs {shlex.quote(printable(jobs_file) or 'JOBS')}")
        yield f"To get the tables of {best.name}:", f"routegen compute {fabric} {options}"
    elif best.opensm:
        yield f"OpenSM does best here with its own engine {best.opensm}, so no bundle is needed.", ""
    elif best.given and len(comparison.entries) > 1:
        yield f"No engine that was tried does better than {best.name}, so keep those tables.", ""
    elif best.given and best.figures and best.figures.gap > _BEYOND_NOISE - 1:
        yield "To see whether another engine comes closer to the bound:", f"routegen benchmark {fabric}"


def job_means(comparison: Comparison) -> list[list[str]]:
    """Headings, and for each routing the jobs' mean share of line rate in each kind of collective."""
    means = {entry.name: entry.job_rates.mean for entry in comparison.entries if entry.job_rates}
    kinds = list(next(iter(means.values()), ()))
    lines = [[name, *(f"{mean[kind]:.3f}" for kind in kinds)] for name, mean in means.items()]
    return [["Routing", *(kind.capitalize() for kind in kinds)], *lines] if kinds else []


def job_figures(entries: Sequence[Entry]) -> list[list[str]]:
    """Headings, and for each collective of each job its share of line rate under each routing."""
    found = {entry.name: entry.job_rates.by_job for entry in entries if entry.job_rates}
    lines = [["Job", "Collective", "Nodes", *found]]
    for under_each in zip(*found.values(), strict=True):
        job = under_each[0]
        for pattern in job.rates:
            rates = (f"{each.rates[pattern]:.3f}" for each in under_each)
            lines.append([printable(job.id), pattern, f"{job.nodes:,}", *rates])
    return lines


def load_sentence(comparison: Comparison) -> str:
    if comparison.demand:
        return f"Loads are flows under {printable(comparison.traffic)} traffic."
    return "Loads are host pairs under all-to-all."


def switch_sentence() -> str:
    router = shared_buffers(1)
    return (
        f"Simulated switches have virtual output queues and packets of {router.packet_flits * router.flit_bytes:,} "
        f"bytes. Each port has {router.buffer_flits * router.flit_bytes >> 10} KiB of buffer under every routing, "
        "divided among the lanes in use."
    )


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    yield from (sentence for _, sentence in conclusions(comparison))
    yield from remarks(comparison)
    yield ""
    yield from aligned([HEADINGS, *map(cells, comparison.entries)], 1)
    yield ""
    if means := job_means(comparison):
        yield from ("The jobs' mean share of line rate, all running at once:", *aligned(means, 1), "")
        by_job = job_figures([comparison.best or comparison.entries[0]])
        yield from aligned(by_job[: 1 + _JOBS_LISTED], 2)
        yield from ["The other jobs are on the page and in the JSON."] * (len(by_job) > 1 + _JOBS_LISTED)
        yield ""
    if figures := next((entry.figures for entry in comparison.entries if entry.figures), None):
        yield "Effective bisection bandwidth is the share of line rate that hosts get in random pairs."
        yield f"{load_sentence(comparison)} No routing can go below {amount(figures.lower_bound)}."
    if comparison.simulation:
        yield f"Saturation is a share of line rate. {method(comparison.simulation)}"
    if any(entry.opensm for entry in comparison.entries):
        yield OPENSM_NOTE
    if any(entry.status == "hosts-only" for entry in comparison.entries):
        yield STATUS_NOTES["hosts-only"]
    for entry in comparison.entries:
        yield from (f"{entry.name}: {note}." for note in notes(entry))
    yield from (f"{sentence} {command}".rstrip() for sentence, command in advice(comparison))


def method(simulation: Simulation) -> str:
    return (
        f"Simulated with {printable(simulation.traffic)} traffic, for {simulation.cycles:,} cycles at each load "
        f"after {simulation.warmup:,} to warm up."
    )


def notes(entry: Entry) -> Iterator[str]:
    if entry.reason:
        yield entry.reason
    if entry.verdict and not entry.opensm:  # for OpenSM's engines, the same goes unchecked in every row
        yield from dict.fromkeys(f"Lesser finding. {each.message}" for each in entry.verdict.findings if each.lesser)
        yield from (f"Not checked: {what}" for what in entry.verdict.unchecked)
    if entry.not_simulated:
        yield f"Not simulated: {entry.not_simulated}"
