import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from routegen.cli.common import ReadBack, Rebalance, Reload, Settle, show


def watch(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="The bundle that OpenSM runs.")],
    reload: Reload = None,
    discover: Annotated[str | None, typer.Option(metavar="COMMAND", help="Prints the fabric: ibnetdiscover.")] = None,
    file: Annotated[Path | None, typer.Option("--file", metavar="FILE", help="Or a dump that is kept fresh.")] = None,
    interval: Annotated[float, typer.Option(min=0, max=1e6, help="Seconds between polls.")] = 10.0,
    hold: Annotated[float, typer.Option(min=0, help="Seconds that a cable must be back before it is used.")] = 300.0,
    read_back: ReadBack = None,
    settle: Settle = None,
    prune: Annotated[bool, typer.Option("--prune", help="Drop the routes and LIDs of absent hosts.")] = False,
    rebalance: Rebalance = None,
    safe_only: Annotated[bool, typer.Option("--safe-only", help="Make no repair whose transition is unsafe.")] = False,
    once: Annotated[
        bool, typer.Option("--once", help="End after one verdict: with 1 if refused, 2 if failed.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Keep a bundle true: repair it when the fabric changes, and have OpenSM load it."""
    from routegen.operations.watch import watch as events
    from routegen.report.repair import event_lines

    last = None
    for event in events(
        bundle,
        reload,
        discover=discover,
        file=file,
        interval=interval,
        hold=hold,
        read_back=read_back,
        settle=settle,
        prune=prune,
        rebalance=rebalance,
        safe_only=safe_only,
    ):
        if event != last and not (once and event.kind == "waiting"):
            show(None, [json.dumps(asdict(event))] if as_json else event_lines(asdict(event)), as_json=False)
        if once and event.kind != "waiting":
            raise typer.Exit({"refused": 1, "failed": 2}.get(event.kind, 0))
        last = event
