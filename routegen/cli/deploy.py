from pathlib import Path
from typing import Annotated

import typer

from routegen.cli.common import AsJson, Drained, ReadBack, Settle, progress_shown, show


def deploy(
    bundle: Annotated[Path | None, typer.Argument(metavar="BUNDLE", help="[default: the plugin]")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and say what would change.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last deployment on this host.")] = False,
    drained: Drained = False,
    discover: Annotated[
        str, typer.Option(metavar="COMMAND", help="Prints the fabric as it is now.")
    ] = "ibnetdiscover --full",
    read_back: ReadBack = None,
    settle: Settle = None,
    opensm_conf: Annotated[
        Path | None, typer.Option(metavar="FILE", help="This host's opensm.conf.  [default: the service's]")
    ] = None,
    root: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Stands for /, as in a test.  [default: $ROUTEGEN_ROOT, or /]")
    ] = None,
    jobs_command: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Has the service follow the jobs that this prints.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Put the plugin, or a bundle, into this host's OpenSM, whole or not at all. Exits 1 if that is not safe."""
    from routegen.operations.deploy import deploy as deploy_bundle
    from routegen.report.deploy import deployed_lines

    with progress_shown():
        done = deploy_bundle(
            bundle,
            dry_run=dry_run,
            undo=undo,
            drained=drained,
            discover=discover,
            read_back=read_back,
            settle=settle,
            opensm_conf=opensm_conf,
            root=root,
            jobs_command=jobs_command,
        )
    show(done, deployed_lines(done), as_json)
    if done["refusal"]:
        raise typer.Exit(1)
