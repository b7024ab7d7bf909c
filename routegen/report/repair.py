"""Plain text for the commands that repair."""

from collections.abc import Iterator, Mapping
from typing import Any

from routegen.report.audit import SHOWN, change_lines
from routegen.report.columns import aligned
from routegen.report.terminal import figure_lines, job_lines, verdict_lines
from routegen.rerouting.reroute import OVERLOADED
from routegen.runtime.text import printable


def _repair_lines(done: Mapping[str, Any]) -> Iterator[str]:
    share = done["changed_entries"] / done["entries"]
    yield f"{done['changed_entries']:,} of {done['entries']:,} entries changed ({share:.2%})."
    if done["recomputed"]:
        yield "No small repair was found, so the tables were computed afresh, with the same LIDs and SLs."
    if done["transition_safe"]:
        yield "The transition is safe."
    elif done["safe_steps"]:
        yield f"The transition is safe in {done['safe_steps']} steps, but not in one."
    else:
        yield "The transition is NOT SAFE: drain the jobs first."
    yield from (f"Not checked in the transition: {what}." for what in done["unchecked"])
    if (done["load_over_usual"] or 0) > OVERLOADED:
        yield f"The highest load is {done['load_over_usual']} times the usual one. A new `compute` may lower it."


def repaired_lines(report: Mapping[str, Any]) -> Iterator[str]:
    yield from change_lines(report["changes"] | ({"new_lids": report["new_lids"]} if report["new_lids"] else {}))
    yield f"Repaired in {report['seconds']['route']:.2f} s, and wrote {printable(report['bundle'])}\n"
    yield from verdict_lines(report["verdict"], report["lanes"])
    yield from figure_lines(report["figures"], report["traffic"])
    yield from job_lines(report)
    yield ""
    yield from _repair_lines(report)
    if virtual := report["virtual_lids"]:
        yield f"Kept {len(virtual):,} LIDs of virtual ports. Load these tables only into an OpenSM that gives them out."
    if (report["safe_steps"] or 1) > len(report["steps"]) + 1:
        yield "The steps cannot be taken in the folder that OpenSM reads, so drain the jobs. Next time use another -o."
    if report["deploy"]:
        yield "\nTo deploy, run as root on each OpenSM host, standbys first:"
        yield from (f"  {command}" for command in report["deploy"])


def _failure_cells(each: Mapping[str, Any]) -> list[str]:
    lost = [f"{each[key] or 0:,}" for key in ("pairs_lost", "pairs_cut_off", "multicast_pairs_lost")]
    if each["max_load"] is None:
        return [*lost, "", "", "no repair"]
    return [*lost, f"{each['changed_entries']:,}", f"{each['max_load']:,.0f}", str(each["safe_steps"] or "none")]


def whatif_lines(found: Mapping[str, Any]) -> Iterator[str]:
    yield f"The highest load is {found['max_load']:,.0f} now.\n"
    shown = found["failures"][:SHOWN]
    rows = [
        ["Pairs lost", "For good", "No multicast", "Entries", "Highest load", "Safe steps"],
        *map(_failure_cells, shown),
    ]
    yield from map("  ".join, zip(aligned(rows), ["Failure", *(each["failure"] for each in shown)], strict=True))
    if len(found["failures"]) > SHOWN:
        yield f"... --json lists all {len(found['failures']):,}"
