from pathlib import Path
from typing import Annotated, Literal

import typer

from routegen.cli.common import AsJson, Drained, FabricFile, engine_names, progress_shown, show


def compute(
    fabric: FabricFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The bundle.  [default: NAME.routes]")
    ] = None,
    engine: Annotated[str, typer.Option(help="See `routegen engines`.", autocompletion=engine_names)] = "ranked",
    vls: Annotated[int, typer.Option(min=1, max=8, help="The most virtual lanes to use.")] = 1,
    lmc: Annotated[
        int | None, typer.Option(min=0, max=7, metavar="N", help="Give each host 2^N LIDs.  [default: as in the dump]")
    ] = None,
    effort: Annotated[Literal["fast", "normal", "best"], typer.Option(help="How long `ranked` searches.")] = "normal",
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same tables.")] = 1,
    traffic: Annotated[
        str | None, typer.Option(metavar="FILE", help="Balance for a pattern such as shift:3, or a CSV file.")
    ] = None,
    jobs: Annotated[
        str | None, typer.Option(metavar="FILE", help="Route for these jobs, from squeue -h -o '%i %N' or --json.")
    ] = None,
    sm: Annotated[
        list[str] | None,
        typer.Option(metavar="GUID", help="A port that runs OpenSM; repeatable.  [default: where the dump was taken]"),
    ] = None,
    root: Annotated[str | None, typer.Option(metavar="GUID", help="The root switch for `updown`.")] = None,
    sl_per_direction: Annotated[
        bool, typer.Option("--sl-per-direction", help="`dfsssp` and `nue` as published. For study only.")
    ] = False,
    opensm_conf: Annotated[
        str | None, typer.Option(metavar="FILE", help="The site's opensm.conf, to merge the options into.")
    ] = None,
    install_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where OpenSM will find the bundle.  [default: where it is]")
    ] = None,
    drained: Drained = False,
    as_json: AsJson = False,
) -> None:
    """Route a fabric, prove the tables safe, and write a bundle for OpenSM."""
    from routegen.bundle.deploy import deploy_commands
    from routegen.report.terminal import computed_lines
    from routegen.workflows.compile_ahead import compiling_ahead
    from routegen.workflows.compute import compute as compute_bundle

    folder = output or Path(f"{'fabric' if fabric == '-' else Path(fabric.removesuffix('.gz')).stem}.routes")
    with progress_shown(), compiling_ahead(engine.lower() == "ranked"):
        routing, report = compute_bundle(
            fabric,
            folder,
            traffic=traffic,
            jobs=jobs,
            opensm_conf=opensm_conf,
            install_dir=install_dir,
            drained=drained,
            engine=engine.lower(),
            lanes=vls,
            lmc=lmc,
            effort=effort,
            seed=seed,
            managers=sm or (),
            root=root,
            sl_per_direction=sl_per_direction,
        )
    lines = list(computed_lines(routing, report, folder, vls))
    commands = [] if routing.study_only else deploy_commands(folder, report)
    if commands:
        lines.append("\nTo deploy, run as root on each OpenSM host, standbys first:")
        lines += [f"  {command}" for command in commands]
    show({**report, "bundle": str(folder), "deploy": commands}, lines, as_json)
