"""Plain text for `deploy`."""

from collections.abc import Iterator, Mapping
from typing import Any

from routegen.operations.host import SERVICE
from routegen.runtime.text import printable


def deployed_lines(done: Mapping[str, Any]) -> Iterator[str]:
    return map(printable, _lines(done))


def _lines(done: Mapping[str, Any]) -> Iterator[str]:
    units, planned = ", ".join(done["units"]), done["dry_run"]
    what, theirs = "service" if done["service"] else "bundle", [unit for unit in done["units"] if unit != SERVICE]
    yield f"OpenSM runs as {', '.join(theirs)}, and reads {', '.join(done['confs'])}."
    if not done["changed"]:
        yield f"The {what} is deployed already, so nothing changes."
    else:
        verb = ("Would restore", "Restored") if done["undo"] else ("Would write", "Wrote")
        yield from (f"{verb[not planned]} {path}" for path in done["files"])
        if planned and done["options"]:
            yield "with these options:"
            yield from (f"  {key} {value}" for key, value in done["options"].items())
        if done["undo"]:
            yield f"{'Would put' if planned else 'Put'} {units} back as before the last deployment."
        else:
            yield f"{'Would restart' if planned else 'Restarted'} {units}."
    if done["read_back"]:
        yield f"The switches hold the {what}'s tables."
    elif done["master"]:
        yield f"The master OpenSM is at {done['master']}, on another host, so the tables were not read back."
    elif not planned and not done["undo"]:
        yield "The tables were not read back."
    if done["service"] and not planned:
        yield f"`routegen status {done['service']}` shows how the fabric is doing."
    if done["backup"] and not done["undo"]:
        yield f"The earlier files are in {done['backup']}, and `routegen deploy --undo` puts them back."
    yield from (f"Not checked: {what}." for what in done["unchecked"])
    if done["refusal"]:
        yield f"Would be refused: {done['refusal']}."
