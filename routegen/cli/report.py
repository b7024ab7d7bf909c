from pathlib import Path
from typing import Annotated

import typer

from routegen.cli.common import AsJson, CablingFile, Cycles, Simulate, progress_shown, show


def report(
    tables: Annotated[str, typer.Argument(metavar="BUNDLE", help="A bundle, or tables with --fabric.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="The page.  [default: BUNDLE.html]")
    ] = None,
    fabric: CablingFile = None,
    multicast: Annotated[str | None, typer.Option(metavar="FILE", help="As for `verify`.")] = None,
    path_sl: Annotated[str | None, typer.Option(metavar="FILE", help="As for `verify`.")] = None,
    sl2vl: Annotated[str | None, typer.Option("--sl2vl", metavar="FILE", help="As for `verify`.")] = None,
    traffic: Annotated[str, typer.Option(metavar="PATTERN", help="A pattern or a CSV file of flows.")] = "uniform",
    jobs: Annotated[str | None, typer.Option(metavar="FILE", help="Add the rates of these jobs' collectives.")] = None,
    simulate: Simulate = True,
    cycles: Cycles = None,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page with the verdict, plots and a picture of the fabric. Exits 1 if the tables are not safe."""
    from routegen.report.benchmark import comparison_lines
    from routegen.report.page import check_page_name, write_report
    from routegen.runtime.text import printable
    from routegen.workflows.benchmark import assess

    page = output or Path(f"{'tables' if tables == '-' else Path(tables).resolve().name}.html")
    check_page_name(page, tables, fabric, multicast, path_sl, sl2vl, traffic, jobs)
    with progress_shown():
        dumps = {"multicast": multicast, "path_sl": path_sl, "sl2vl": sl2vl}
        found = assess(tables, fabric, seed=1, simulate=simulate, cycles=cycles, traffic=traffic, jobs=jobs, **dumps)
        write_report(found, page)
    lines = [*comparison_lines(found), f"\nWrote {printable(str(page))}"]
    show(found.as_json() | {"page": str(page)}, lines, as_json)
    raise typer.Exit(not found.best)
