from typing import Annotated

import typer

from routegen.cli.common import AsJson, show
from routegen.cli.status import ControlledFolder

_Cables = Annotated[
    list[str] | None, typer.Option("--cable", metavar="NODE:PORT", help="Either end of a cable; repeatable.")
]
_Switches = Annotated[list[str] | None, typer.Option("--switch", metavar="NODE", help="A name or GUID; repeatable.")]
_Wait = Annotated[float, typer.Option(min=0, help="The most seconds to wait for the new tables.")]


def drain(
    folder: ControlledFolder,
    cables: _Cables = None,
    switches: _Switches = None,
    force: Annotated[bool, typer.Option("--force", help="Even if some routes must be withdrawn for a moment.")] = False,
    wait: _Wait = 600.0,
    as_json: AsJson = False,
) -> None:
    """Move all routes off a cable or a switch before planned work. Exits 1 if that cannot be done without loss."""
    from routegen.operations.control.drain import drain as empty
    from routegen.report.controller import drained_lines

    found = empty(folder, cables or (), switches or (), force=force, wait=wait)
    show(found, drained_lines(found), as_json)


def undrain(
    folder: ControlledFolder,
    cables: _Cables = None,
    switches: _Switches = None,
    wait: _Wait = 600.0,
    as_json: AsJson = False,
) -> None:
    """Use a drained cable or switch again, or all of them if none is named."""
    from routegen.operations.control.drain import undrain as take_back
    from routegen.report.controller import drained_lines

    found = take_back(folder, cables or (), switches or (), wait=wait)
    show(found, list(drained_lines(found)) or ["Nothing is drained."], as_json)
