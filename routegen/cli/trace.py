from typing import Annotated

import typer

from routegen.cli.common import AsJson, CablingFile, progress_shown, show


def trace(
    tables: Annotated[str, typer.Argument(metavar="TABLES", help="A bundle, or tables with --fabric.")],
    source: Annotated[str, typer.Argument(metavar="SRC", help="A name, a GUID or a LID.")],
    destination: Annotated[str, typer.Argument(metavar="DST", help="Likewise.")],
    fabric: CablingFile = None,
    as_json: AsJson = False,
) -> None:
    """Print a path hop by hop. Exits 1 if it does not arrive."""
    from routegen.analysis.trace import trace as trace_path
    from routegen.bundle.sources import read_routing
    from routegen.report.audit import trace_lines

    with progress_shown():
        routing = read_routing(tables, fabric)
    found = trace_path(routing, source, destination)
    show(found, trace_lines(found), as_json)
    raise typer.Exit(not found["delivered"])
