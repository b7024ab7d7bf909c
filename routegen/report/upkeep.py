"""Plain text for the commands that repair."""

from collections.abc import Iterator, Mapping
from typing import Any

from routegen.report.audit import SHOWN, change_lines
from routegen.report.terminal import figure_lines, verdict_lines
from routegen.routing import Routing
from routegen.text import printable


def _repair_lines(done: Mapping[str, Any], unsafe: str) -> Iterator[str]:
    share = done["changed_entries"] / done["entries"]
    yield f"{done['changed_entries']:,} of {done['entries']:,} entries changed ({share:.2%})."
    if done["recomputed"]:
        yield "No small repair was found, so the tables were computed afresh, with the same LIDs and SLs."
    if done["transition_safe"]:
        yield "The transition is safe."
    elif done["safe_steps"]:
        yield f"The transition is safe in {done['safe_steps']} steps, but not in one."
    else:
        yield f"The transition is NOT SAFE: {unsafe}."
    yield from (f"Not checked in the transition: {what}." for what in done["unchecked"])


def repaired_lines(routing: Routing, report: Mapping[str, Any]) -> Iterator[str]:
    yield from change_lines(report["changes"] | ({"new_lids": report["new_lids"]} if report["new_lids"] else {}))
    yield f"Repaired in {report['seconds']['route']:.2f} s, and wrote {printable(report['bundle'])}\n"
    yield from verdict_lines(report["verdict"], report["lanes"])
    yield from figure_lines(report["figures"], report["traffic"])
    yield ""
    yield from _repair_lines(report, "drain the jobs first")
    if (report["safe_steps"] or 1) > len(report["steps"]) + 1:
        yield "The steps cannot be taken in the folder that OpenSM reads, so drain the jobs. Next time use another -o."
    fabric = routing.fabric
    if (top := fabric.endpoints.ports[fabric.lid_owner[-1]]).number:
        yield (
            f"{fabric.port_label(top)} holds the highest LID, and OpenSM may crash if it starts while that port is "
            "down. The next `compute` puts a switch on top."
        )
    if report["deploy"]:
        yield "\nTo deploy, run as root on each OpenSM host:"
        yield from (f"  {command}" for command in report["deploy"])


def event_lines(event: Mapping[str, Any]) -> Iterator[str]:
    if event["kind"] == "unchanged":
        yield "The bundle fits the fabric."
    elif event["kind"] == "waiting":
        yield "The fabric has changed. Looking again."
    elif event["kind"] == "repaired":
        yield from change_lines(event["changes"])
        yield from _repair_lines(event["repair"], "jobs may have stalled while the switches changed")
        yield "Replaced the bundle, and signalled OpenSM."
    else:
        yield from change_lines(event["changes"])
        yield f"{event['kind'].capitalize()}, so the last good bundle stays: {event['reason']}"


def whatif_lines(found: Mapping[str, Any]) -> Iterator[str]:
    yield f"The highest load is {found['max_load']:,.0f} now.\n"
    yield f"{'Pairs lost':>12} {'For good':>12} {'Entries':>9} {'Highest load':>13} {'Safe steps':>11}  Failure"
    for each in found["failures"][:SHOWN]:
        after = f"{'no repair':>35}"
        if each["max_load"] is not None:
            after = f"{each['changed_entries']:>9,} {each['max_load']:>13,.0f} {each['safe_steps'] or 'none':>11}"
        yield f"{each['pairs_lost']:>12,} {each['pairs_cut_off']:>12,} {after}  {each['failure']}"
    if len(found["failures"]) > SHOWN:
        yield f"... --json lists all {len(found['failures']):,}"
