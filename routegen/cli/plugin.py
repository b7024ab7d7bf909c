from pathlib import Path
from typing import Annotated

import typer

from routegen.cli.common import AsJson, show


def plugin(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `serve` will run on.")],
    as_json: AsJson = False,
) -> None:
    """Build the library that makes routegen a routing engine of the installed OpenSM."""
    from routegen.operations.plugin.build import build_plugin
    from routegen.runtime.text import printable

    files = [str(path) for path in build_plugin(folder)]
    show({"files": files}, map(printable, files), as_json)
