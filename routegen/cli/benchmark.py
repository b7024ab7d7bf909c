from pathlib import Path
from typing import Annotated, Literal

import typer

from routegen.cli.common import AsJson, Cycles, FabricFile, Simulate, engine_names, progress_shown, show


def benchmark(
    fabric: FabricFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="Also write a page with plots.")
    ] = None,
    tables: Annotated[
        list[str] | None,
        typer.Option("--tables", metavar="TABLES", help="A bundle or a dump of tables to compare too; repeatable."),
    ] = None,
    engine: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Run only this engine; repeatable.  [default: all]", autocompletion=engine_names
        ),
    ] = None,
    vls: Annotated[int, typer.Option(min=1, max=8, help="The most virtual lanes that an engine may use.")] = 8,
    effort: Annotated[Literal["fast", "normal", "best"], typer.Option(help="How long `ranked` searches.")] = "normal",
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same figures.")] = 1,
    simulate: Simulate = True,
    cycles: Cycles = None,
    as_json: AsJson = False,
) -> None:
    """Set every engine, and any given tables, side by side. Exits 1 if none is safe."""
    from routegen.report.benchmark import comparison_lines
    from routegen.workflows.benchmark import benchmark as run_benchmark

    if output:
        from routegen.report.page import check_page_name, write_report

        check_page_name(output, fabric, *(tables or ()))
    with progress_shown():
        engines = engine and [name.lower() for name in engine]
        found = run_benchmark(
            fabric, tables or (), engines=engines, lanes=vls, effort=effort, seed=seed, simulate=simulate, cycles=cycles
        )
    show(found.as_json(), comparison_lines(found), as_json)
    if output:
        write_report(found, output)
    raise typer.Exit(not found.best)
