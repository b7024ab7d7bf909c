import json
import signal
import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from routegen.cli.common import show
from routegen.cli.job_options import JobsCommand, JobsInterval


def serve(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="For the plugin, its socket and the stored state.")],
    discover: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Prints the fabric, for the audit: ibnetdiscover.")
    ] = None,
    read_back: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND", help="Prints the switches' tables, for the audit.  [default: OpenSM reads them]"
        ),
    ] = None,
    audit_interval: Annotated[
        float, typer.Option(min=0, max=1e6, help="Seconds between audits, or 0 for none.")
    ] = 60.0,
    hold: Annotated[float, typer.Option(min=0, help="Seconds that a flapping cable must stay up to be used.")] = 300.0,
    prune: Annotated[bool, typer.Option("--prune", help="Drop the routes of absent hosts.")] = False,
    jobs_command: JobsCommand = None,
    jobs_interval: JobsInterval = 1.0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Be OpenSM's routing engine: answer its plugin with proved tables, without end."""
    from routegen.operations.serve import serve as events
    from routegen.report.controller import event_lines

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    options = {"discover": discover, "read_back": read_back, "jobs_command": jobs_command}
    with closing(
        events(folder, **options, audit_interval=audit_interval, hold=hold, prune=prune, jobs_interval=jobs_interval)
    ) as happening:
        for event in map(asdict, happening):
            show(None, [json.dumps(event)] if as_json else event_lines(event), as_json=False)
