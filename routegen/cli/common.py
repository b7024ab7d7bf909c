"""What the commands share."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

FabricFile = Annotated[
    str,
    typer.Argument(metavar="FABRIC", help="A dump, gzipped or not, - for standard input, or a shape like torus:8x8."),
]
CablingFile = Annotated[
    str | None, typer.Option("--fabric", metavar="FILE", help="The dump that bare tables belong to.")
]
Simulate = Annotated[bool, typer.Option(help="Simulate for latency and saturation, which takes most of the time.")]
Cycles = Annotated[int | None, typer.Option(help="Of each simulated run.  [default: 10,000; fewer on large fabrics]")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Rebalance = Annotated[
    bool | None,
    typer.Option(
        "--rebalance/--no-rebalance",
        help="Move routes that work to even the load, or never.  [default: only off overloaded cables]",
    ),
]
Reload = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Sends SIGHUP to OpenSM.  [default: what does so on this system]")
]
ReadBack = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Prints the switches' tables.  [default: dump_fts -n]")
]
Settle = Annotated[
    float | None,
    typer.Option(
        min=0, max=1e6, help="Seconds that the switches get to take new tables. Without --read-back, a blind wait."
    ),
]
Drained = Annotated[bool, typer.Option("--drained", help="No jobs run, so any transition will do.")]


def engine_names() -> list[str]:
    """For the shell's completion."""
    from routegen.engines import registry

    return registry.engine_names()


class Command(TyperCommand):
    """An option whose value is shown as `X ...` takes all the numbers that follow it. No input is overwritten."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        several = {name for each in self.params if (each.metavar or "").endswith("...") for name in each.opts}
        spelt: list[str] = []
        for word in args:
            more = len(spelt) > 1 and spelt[-2] in several and re.fullmatch(r"[\d.][\d.,:e%-]*", word)
            spelt += [spelt[-2], word] if more else [word]
        return super().parse_args(ctx, spelt)

    def invoke(self, ctx: Any) -> Any:
        from routegen.formats.files import protecting_inputs

        with protecting_inputs():
            return super().invoke(ctx)


def show(data: Any, lines: Iterable[str], as_json: bool) -> None:
    text = json.dumps(data, indent=2) if as_json else "\n".join(lines)
    print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), flush=True)


@contextmanager
def progress_shown() -> Iterator[None]:
    """A bar on a terminal's standard error, and a word on any when kernels have to be compiled."""
    from routegen.progress import listening
    from routegen.runtime.compiled import on_first_compile

    with on_first_compile(lambda: print("Compiling for this machine, which happens once.", file=sys.stderr)):
        if not sys.stderr.isatty():
            yield
            return

        from rich.console import Console
        from rich.progress import BarColumn, Progress, TimeElapsedColumn

        columns = "{task.description}", BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("Reading", total=1)
            with listening(lambda stage, share: bar.update(task, description=stage, completed=share)):
                yield
