from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from routegen.cli.common import AsJson, progress_shown, show
from routegen.runtime.errors import InputError


def whatif(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A folder that `compute` or `repair` wrote.")],
    cable: Annotated[
        list[str] | None, typer.Option(metavar="NODE:PORT", help="A cable that fails, by either end; repeatable.")
    ] = None,
    switch: Annotated[
        list[str] | None, typer.Option(metavar="NODE", help="A switch that fails, by name or GUID; repeatable.")
    ] = None,
    only: Annotated[Literal["cables", "switches"] | None, typer.Option(help="Rank only these.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the effect of losing the given parts together, or rank all single failures, worst first."""
    from routegen.bundle.read import read_bundle
    from routegen.report.repair import whatif_lines
    from routegen.runtime.mpi import on_all_ranks
    from routegen.workflows import whatif as rehearsal

    if only and (cable or switch):
        raise InputError("--only is for the ranking of all failures, not for given ones")
    with on_all_ranks() as team, progress_shown():
        routing = read_bundle(bundle)
        if cable or switch:
            failures = [rehearsal.named_failure(routing.fabric, cable or (), switch or ())]
        else:
            failures = rehearsal.single_failures(routing.fabric, cables=only != "switches", switches=only != "cables")
        effects = rehearsal.whatif(routing, failures)
        found = {"max_load": rehearsal.highest_load(routing), "failures": [asdict(each) for each in effects]}
    if not team.rank:
        show(found, whatif_lines(found), as_json)
