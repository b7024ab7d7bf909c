"""The command line. Commands import what they need when they run, so that `--help` answers at once."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from routegen.cli import (
    benchmark,
    compute,
    deploy,
    diff,
    dimensions,
    drain,
    engines,
    export,
    generate,
    info,
    install,
    model,
    plugin,
    qos,
    repair,
    report,
    save,
    serve,
    simulate,
    status,
    trace,
    verify,
    watch,
    whatif,
)
from routegen.cli.common import Command
from routegen.runtime.errors import RoutegenError
from routegen.runtime.text import printable
from routegen.version import __version__

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for _command in (
    compute.compute,
    deploy.deploy,
    plugin.plugin,
    serve.serve,
    status.status,
    drain.drain,
    drain.undrain,
    save.save,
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


def _fail(message: str, code: int = 2) -> NoReturn:
    print(f"routegen: {printable(message)}", file=sys.stderr)
    sys.exit(code)


def main() -> None:
    # A closed pipe ends the process as it does any Unix filter. Typer would exit with 1, which means "not safe".
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.stdout is None:
        _fail("standard output is closed")
    # routegen has threads of its own, so those of OpenBLAS would only cost start-up time and address space.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and big dumps make many objects and little garbage. Collecting it, at exit too, slows a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="routegen")
    except RoutegenError as error:
        _fail(str(error), error.exit_code)
    except MemoryError:
        _fail("there is not enough memory for this fabric")
    except OSError as error:  # such as a full disk under standard output or under the cache of kernels
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    except SystemExit as leaving:
        if leaving.code == 130:  # how Typer passes on Ctrl-C
            print("routegen: interrupted. No output is left half written", file=sys.stderr)
        raise
