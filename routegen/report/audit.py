"""Plain text for the commands that judge and compare."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from routegen.report.terminal import figure_lines, job_lines, verdict_lines

SHOWN = 20


def _listed(heading: str, items: Sequence[str]) -> Iterator[str]:
    yield f"{heading} ({len(items):,}):"
    yield from (f"  {item}" for item in items[:SHOWN])
    if len(items) > SHOWN:
        yield "  ... --json lists them all"


def change_lines(changes: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for kind, parts in changes.items():
        yield from _listed(kind.replace("_", " ").capitalize().replace("Lid", "LID").replace("Lmc", "LMC"), parts)


def audit_lines(found: Mapping[str, Any]) -> Iterator[str]:
    yield from change_lines(found["changes"])
    yield from verdict_lines(found, found["lanes"])
    if found["figures"]:
        yield from figure_lines(found["figures"], "all-to-all")
    yield from job_lines(found)


def diff_lines(found: Mapping[str, Any]) -> Iterator[str]:
    yield from change_lines(found["changes"]) if found["changes"] else ["The fabrics are the same."]
    if "transition_safe" not in found:
        return
    if found.get("changed_entries"):
        yield f"{found['changed_entries']:,} of {found['entries']:,} entries differ."
        yield from _listed("On switches", found["changed_switches"])
    elif "entries" in found:
        yield "The tables are the same."
    if found["transition_safe"]:
        yield "The transition is safe."
    else:
        yield f"The transition is NOT SAFE, so drain the jobs first: {'; '.join(found['transition_reasons'])}."
        yield from (f"  {cable}" for cable in found["transition_cycle"])
    yield from (f"Not checked: {what}." for what in found["unchecked"])


def trace_lines(found: Mapping[str, Any]) -> Iterator[str]:
    yield f"From {found['source']} to {found['destination']}, LID {found['lid']}, on SL {found['sl']}"
    yield from (f"  {hop['leaves']} -> {hop['enters']}  {hop['rate']}" for hop in found["hops"])
    yield "It arrives." if found["delivered"] else f"It does NOT arrive: {found['fault']}."
