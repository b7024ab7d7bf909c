import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from routegen.cli.common import AsJson, Cycles, Simulate, engine_names, progress_shown, show
from routegen.runtime.errors import InputError
from routegen.runtime.text import printable

_SECONDS_BETWEEN_LINES = 10


def benchmark(
    fabrics: Annotated[
        list[str], typer.Argument(metavar="FABRIC...", help="Dumps of fabrics, or shapes such as dragonfly:8x4.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.html", help="Also write a page with plots.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write all figures as one table.")] = None,
    plots: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write the plots as PDF files.")] = None,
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
    opensm: Annotated[bool, typer.Option("--opensm", help="Add the installed OpenSM's engines, run on ibsim.")] = False,
    traffic: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="A pattern or a CSV file of flows; repeatable.  [default: uniform]"),
    ] = None,
    jobs: Annotated[str | None, typer.Option(metavar="FILE", help="Add the rates of these jobs' collectives.")] = None,
    fail_cables: Annotated[
        list[str] | None, typer.Option(metavar="RATE ...", help="Shares of the cables to lose, such as 0 0.01 5%.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Repeat everything with so many seeds, from --seed on.")] = 1,
    vls: Annotated[int, typer.Option(min=1, max=8, help="The most virtual lanes that an engine may use.")] = 8,
    effort: Annotated[Literal["fast", "normal", "best"], typer.Option(help="How long `ranked` searches.")] = "normal",
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same figures.")] = 1,
    simulate: Simulate = True,
    cycles: Cycles = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep a study's parts here for good.  [default: NAME.partial, until it ends]"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Set every engine, and any given tables, side by side. Exits 1 if none is safe.

    With several fabrics, patterns or seeds, or with failures, it is a study. Run it again to resume after an interrupt.
    """
    import routegen
    from routegen.runtime.mpi import on_all_ranks
    from routegen.workflows.checkpoints import discard

    patterns, rates = traffic or ["uniform"], [_rate(word) for each in fail_cables or () for word in each.split(",")]
    _check_outputs(output, csv, plots, [*fabrics, *(tables or ()), *patterns, jobs])
    common: dict[str, Any] = {"engines": engine and [name.lower() for name in engine], "opensm": opensm, "jobs": jobs}
    common |= {"lanes": vls, "effort": effort, "simulate": simulate, "cycles": cycles}
    found: routegen.Study | routegen.Comparison
    with on_all_ranks() as team, nullcontext() if team.rank else progress_shown():
        if len(fabrics) > 1 or len(patterns) > 1 or rates or seeds > 1 or checkpoint:
            folder = checkpoint or Path(f"{output or csv or 'study'}.partial")
            common |= {"traffic": patterns, "failure_rates": rates or 0, "seeds": range(seed, seed + seeds)}
            with nullcontext() if team.rank else _narrated(folder):
                found = routegen.study(fabrics, tables or (), checkpoint=folder, **common)
        else:
            found = routegen.benchmark(fabrics[0], tables or (), traffic=patterns[0], seed=seed, **common)
    if team.rank:
        return
    if isinstance(found, routegen.Study):
        from routegen.report.study import study_lines

        lines = study_lines(found)
        if found.resumed:
            print(f"Resumed: {found.resumed:,} of {len(found.saved):,} routings were done already.", file=sys.stderr)
    else:
        from routegen.report.benchmark import comparison_lines

        lines = comparison_lines(found)
    # The files come first: a closed pipe ends the process.
    for path, write in ((csv, "write_table"), (output, "write_report"), (plots, "write_plots")):
        if path:
            getattr(routegen, write)(found, path)
    show(found.as_json(), lines, as_json)
    if isinstance(found, routegen.Study) and not checkpoint:
        discard(found.saved)
    raise typer.Exit(not any(row.status == "safe" for row in found.rows))


def _rate(word: str) -> float:
    try:
        return round(float(word.removesuffix("%")) / (100 if word.endswith("%") else 1), 12)
    except ValueError:
        raise InputError(f'a failure rate is a number such as 0.02 or 2%, not "{word}"') from None


def _check_outputs(page: Path | None, table: Path | None, plots: Path | None, inputs: list[str | None]) -> None:
    """Before the long work."""
    from routegen.formats.files import check_output

    if page:
        from routegen.report.page import check_page_name

        check_page_name(page, *inputs, table)
    if table and (table == page or table.is_dir() or str(table) == "-"):
        raise InputError("the table needs a file of its own", str(table))
    check_output(table, *inputs)
    if plots and plots.exists() and not plots.is_dir():
        raise InputError("the plots go into a folder, and this is a file", str(plots))


@contextmanager
def _narrated(folder: Path) -> Iterator[None]:
    """A batch job's log has no bar, so it gets a line now and then. After Ctrl-C, say how to go on."""
    from routegen.progress import listening

    began = told = time.monotonic()

    def tell(stage: str, share: float) -> None:
        nonlocal told
        if share and (now := time.monotonic()) > told + _SECONDS_BETWEEN_LINES:
            told = now
            print(f"{stage}: {share:.0%} done, about {(now - began) * (1 / share - 1):,.0f} s left", file=sys.stderr)

    try:
        with nullcontext() if sys.stderr.isatty() else listening(tell):
            yield
    except KeyboardInterrupt:
        print(printable(f"What is done is kept in {folder}. Run the same command to go on."), file=sys.stderr)
        raise
