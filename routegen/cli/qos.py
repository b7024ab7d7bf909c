import sys
from typing import Annotated

import typer

from routegen.cli.common import AsJson, CablingFile, progress_shown, show


def qos(
    tables: Annotated[str, typer.Argument(metavar="BUNDLE", help="A bundle, or tables with --fabric.")],
    classes: Annotated[
        list[str], typer.Option("--class", metavar="NAME:SHARE[,high]", help="A traffic class; repeatable.")
    ],
    mtu: Annotated[int, typer.Option(help="The size of the packets that the shares are for.")] = 4096,
    fabric: CablingFile = None,
    as_json: AsJson = False,
) -> None:
    """Print OpenSM's options for traffic classes. Exits 1, with none, if classes would allow a credit loop."""
    from routegen.bundle.sources import read_routing
    from routegen.report.simulation import qos_lines
    from routegen.report.terminal import verdict_lines
    from routegen.sim import qos as classes_on

    with progress_shown():
        found = classes_on.qos(read_routing(tables, fabric), classes, mtu)
    print("Within each class:", *verdict_lines(found, 1), sep="\n", file=sys.stderr)
    if found["safe"] or as_json:
        show(found, qos_lines(found), as_json)
    raise typer.Exit(not found["safe"])
