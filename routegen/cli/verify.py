from typing import Annotated

import typer

from routegen.cli.common import AsJson, FabricFile, progress_shown, show


def verify(
    fabric: FabricFile,
    tables: Annotated[
        str,
        typer.Argument(
            metavar="TABLES", help="A bundle, a dump of the tables, a folder of dumps, or ibdiagnet's folder."
        ),
    ],
    strict: Annotated[bool, typer.Option("--strict", help="Also fail on traffic between switches' own LIDs.")] = False,
    jobs: Annotated[
        str | None, typer.Option(metavar="FILE", help="Measure these jobs.  [default: those of a bundle]")
    ] = None,
    multicast: Annotated[str | None, typer.Option(metavar="FILE", help="A .mcfdbs file, or `dump_fts -M`.")] = None,
    path_sl: Annotated[str | None, typer.Option(metavar="FILE", help="The SL of each path.")] = None,
    sl2vl: Annotated[str | None, typer.Option("--sl2vl", metavar="FILE", help="The SL2VL maps.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check tables for credit loops and lost pairs, and measure them. Exits 1 if they are not safe."""
    from routegen.report.audit import audit_lines
    from routegen.workflows.audit import audit

    with progress_shown():
        found = audit(fabric, tables, strict=strict, jobs=jobs, multicast=multicast, path_sl=path_sl, sl2vl=sl2vl)
    show(found, audit_lines(found), as_json)
    raise typer.Exit(not found["safe"])
