"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import sys
from typing import Annotated

import typer

from routegen.cli import (
    benchmark,
    compute,
    diff,
    dimensions,
    engines,
    export,
    generate,
    info,
    install,
    model,
    qos,
    repair,
    report,
    simulate,
    trace,
    verify,
    watch,
    whatif,
)
from routegen.cli.common import Command
from routegen.errors import RoutegenError
from routegen.version import __version__

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for _command in (
    compute.compute,
    info.info,
    verify.verify,
    diff.diff,
    trace.trace,
    simulate.simulate,
    qos.qos,
    dimensions.dimensions,
    benchmark.benchmark,
    report.report,
    repair.repair,
    install.install,
    watch.watch,
    whatif.whatif,
    export.export,
    generate.generate,
    engines.engines,
):
    app.command(cls=Command)(_command)
app.add_typer(model.app)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"routegen {__version__}")
        raise typer.Exit


@app.callback()
def _routegen(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Deadlock-free InfiniBand forwarding tables for OpenSM.

    Exit codes: 0 done, 1 not safe or the engine cannot route the fabric, 2 bad input or usage.
    """


def main() -> None:
    try:
        app(prog_name="routegen")
    except RoutegenError as error:
        print(f"routegen: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except MemoryError:
        print("routegen: there is not enough memory for this fabric", file=sys.stderr)
        sys.exit(2)
    except SystemExit as leaving:
        if leaving.code == 130:  # how Typer passes on Ctrl-C
            print("routegen: interrupted. No output is left half written", file=sys.stderr)
        raise
