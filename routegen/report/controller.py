"""Plain text for the events and the status of `serve` and `watch`."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from routegen.report.audit import change_lines
from routegen.report.numbers import counted
from routegen.runtime.text import printable

_EVENTS_SHOWN = 10


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="milliseconds")


def _summary(event: Mapping[str, Any]) -> str:
    if not (done := event["repair"]):
        plain = {
            "unchanged": "The tables fit the fabric",
            "waiting": "The fabric has changed, and new tables are on their way",
        }
        prefix = {"failed": "Failed: ", "refused": "Refused, so the last safe tables stay: "}.get(event["kind"], "")
        return f"{prefix}{printable(plain.get(event['kind'], event['reason']))}."
    verb = {"restore": "Restored the routes", "jobs": "Loaded routes for jobs"}.get(
        done["purpose"], "Balanced the load"
    )
    after = "" if event["outage"] is None else f" after {event['outage']:.3f} s"
    share, steps = done["changed_entries"] / done["entries"], counted(done["safe_steps"], "safe step")
    text = (
        f"{verb}{after}: {done['changed_entries']:,} of {done['entries']:,} entries changed ({share:.2%}) in {steps}."
    )
    if done["withdrawn_entries"]:
        text += f" For a moment {counted(done['withdrawn_entries'], 'entry was', 'entries were')} withdrawn."
    if done["load_over_usual"]:
        text += f" The highest load is {done['load_over_usual']:.2f} of the usual one."
    return text


def event_lines(event: Mapping[str, Any]) -> Iterator[str]:
    """Each begins with the time."""
    return (f"{_time(event['time'])} {line}" for line in (*change_lines(event["changes"]), _summary(event)))


def drained_lines(status: Mapping[str, Any]) -> Iterator[str]:
    return (printable(f"{each['part']}: {each['state']}") for each in status["drained"])


def status_lines(status: Mapping[str, Any]) -> Iterator[str]:
    size = f"{counted(status['switches'], 'switch', 'switches')} and {counted(status['hosts'], 'host port')}"
    if status["safe"]:
        yield f"Safe: every LID of {size} is reached, with no credit loop, multicast included."
    else:
        yield "No verdict: the controller cannot vouch for what the switches hold now."
    if status["last_audit"]:
        yield f"The switches' tables were last read back at {_time(status['last_audit'])}."
    lists = {"needs_attention": status["attention"], "hosts_down": status["down"]["hosts"]}
    lists["drained"] = list(drained_lines(status))
    yield from map(printable, change_lines({kind: parts for kind, parts in lists.items() if parts}))
    if events := status["events"][-_EVENTS_SHOWN:]:
        yield "Last events:"
        yield from (printable(f"  {line}") for event in events for line in event_lines(event))
