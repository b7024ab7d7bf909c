import json
import signal
import sys
from collections.abc import Generator
from contextlib import closing
from contextvars import Context
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from routegen.cli.common import ReadBack, Rebalance, Reload, Settle, show
from routegen.cli.job_options import JobsCommand, JobsInterval

if TYPE_CHECKING:
    from routegen.operations.control.files import Event


def watch(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="The bundle that OpenSM runs.")],
    reload: Reload = None,
    discover: Annotated[str | None, typer.Option(metavar="COMMAND", help="Prints the fabric: ibnetdiscover.")] = None,
    file: Annotated[Path | None, typer.Option("--file", metavar="FILE", help="Or a dump that is kept fresh.")] = None,
    interval: Annotated[float, typer.Option(min=0, max=1e6, help="Seconds between polls.")] = 10.0,
    subnet_list: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="OpenSM's opensm-subnet.lst.  [default: where the running OpenSM writes it]"),
    ] = None,
    hold: Annotated[float, typer.Option(min=0, help="Seconds that a flapping cable must stay up to be used.")] = 300.0,
    read_back: ReadBack = None,
    settle: Settle = None,
    audit_interval: Annotated[
        float, typer.Option(min=0, max=1e6, help="Seconds between audits, or 0 for none.")
    ] = 60.0,
    prune: Annotated[bool, typer.Option("--prune", help="Drop the routes and LIDs of absent hosts.")] = False,
    rebalance: Rebalance = None,
    safe_only: Annotated[
        bool, typer.Option("--safe-only", help="Make no repair that withdraws a working route for a moment.")
    ] = False,
    jobs_command: JobsCommand = None,
    jobs_interval: JobsInterval = 1.0,
    once: Annotated[
        bool, typer.Option("--once", help="End after one verdict: with 1 if refused, 2 if failed.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """Keep a bundle true: repair it when the fabric changes, and have OpenSM load it."""
    from routegen.operations.watch import watch as watched

    if not once:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    events = watched(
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
        subnet_list=subnet_list,
        audit_interval=audit_interval,
        jobs_command=jobs_command,
        jobs_interval=jobs_interval,
        once=once,
    )
    # In a context of its own, or each file that it ever reads would be noted as an input, and kept from being written.
    raise typer.Exit(Context().run(_show_all, events, as_json))


def _show_all(events: "Generator[Event, None, None]", as_json: bool) -> int:
    """Each event that differs from the one before. Returns the exit code for the worst."""
    from routegen.report.controller import event_lines

    last, code = None, 0
    with closing(events):
        for event in events:
            if event != last:
                show(None, [json.dumps(asdict(event))] if as_json else event_lines(asdict(event)), as_json=False)
            last, code = event, max(code, {"refused": 1, "failed": 2}.get(event.kind, 0))
    return code
