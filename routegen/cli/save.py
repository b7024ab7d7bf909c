from pathlib import Path
from typing import Annotated

import typer

from routegen.cli.common import AsJson, progress_shown, show
from routegen.cli.status import ControlledFolder


def save(
    folder: ControlledFolder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The bundle.")],
    as_json: AsJson = False,
) -> None:
    """Write the tables in force under `serve` as an ordinary bundle."""
    from routegen.operations.control.save import save_bundle
    from routegen.report.terminal import figure_lines, verdict_lines

    with progress_shown():
        report = save_bundle(folder, output)
    lines = [*verdict_lines(report["verdict"], report["lanes"]), *figure_lines(report["figures"], report["traffic"])]
    show({**report, "bundle": str(output)}, lines, as_json)
