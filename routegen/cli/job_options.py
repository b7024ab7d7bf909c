"""The options by which `serve` and `watch` follow a scheduler."""

from typing import Annotated

import typer

JobsCommand = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Prints the jobs to route for: squeue -h -o '%i %N', or --json.")
]
JobsInterval = Annotated[float, typer.Option(min=0.05, max=1e6, help="Seconds between runs of --jobs-command.")]
