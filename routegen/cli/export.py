from pathlib import Path
from typing import Annotated, Literal

import typer

from routegen.cli.common import AsJson, progress_shown, show


def export(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A folder that `compute` wrote.")],
    form: Annotated[
        Literal["ibdmchk", "slurm-topology", "host-order"],
        typer.Option("--format", help="For ibdmchk, for Slurm, or the order of hosts for shifts."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for them.")],
    as_json: AsJson = False,
) -> None:
    """Write a bundle in another program's format."""
    from routegen.workflows.export import export as export_bundle

    with progress_shown():
        files = [str(path) for path in export_bundle(bundle, form, output)]
    show({"files": files}, files, as_json)
