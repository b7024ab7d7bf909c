import sys
from pathlib import Path
from typing import Annotated

import typer

from routegen.cli.common import AsJson, show

ControlledFolder = Annotated[
    Path, typer.Argument(metavar="DIR", help="The folder of `serve`, or the bundle of `watch`.")
]


def status(
    folder: ControlledFolder,
    metrics: Annotated[bool, typer.Option("--metrics", help="Print Prometheus metrics, and exit 0.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the verdict, what is down, held or drained, and the last events. Exits 1 if something needs attention."""
    from routegen.operations.control.status import status as status_now
    from routegen.report.controller import status_lines

    found = status_now(folder)
    if metrics:
        from routegen.operations.control.metrics import metrics_text

        sys.stdout.buffer.write(metrics_text(found))
        return
    show(found, status_lines(found), as_json)
    raise typer.Exit(bool(found["attention"]))
