from pathlib import Path
from typing import Annotated

import typer

from routegen.cli.common import AsJson, Drained, FabricFile, Rebalance, progress_shown, show


def repair(
    fabric: FabricFile,
    tables: Annotated[str, typer.Argument(metavar="BUNDLE", help="The bundle in force, or a running fabric's tables.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The new bundle.")],
    rebalance: Rebalance = None,
    traffic: Annotated[str | None, typer.Option(metavar="FILE", help="Balance for this traffic, as `compute`.")] = None,
    jobs: Annotated[
        str | None, typer.Option(metavar="FILE", help="Route for these jobs.  [default: those of the bundle]")
    ] = None,
    multicast: Annotated[str | None, typer.Option(metavar="FILE", help="With tables: OpenSM's opensm.mcfdbs.")] = None,
    opensm_conf: Annotated[
        str | None, typer.Option(metavar="FILE", help="The site's opensm.conf, to merge into.")
    ] = None,
    install_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where OpenSM will find it.  [default: as the old bundle]")
    ] = None,
    drained: Drained = False,
    as_json: AsJson = False,
) -> None:
    """Write a safe bundle for a changed fabric, with few changed entries, and say whether the transition is safe."""
    from routegen.report.repair import repaired_lines
    from routegen.workflows.repair_bundle import repair_bundle

    with progress_shown():
        _, report = repair_bundle(
            fabric,
            tables,
            output,
            rebalance=rebalance,
            traffic=traffic,
            jobs=jobs,
            multicast=multicast,
            opensm_conf=opensm_conf,
            install_dir=install_dir,
            drained=drained,
        )
    show(report, repaired_lines(report), as_json)
