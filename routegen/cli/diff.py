from typing import Annotated

import typer

from routegen.cli.common import AsJson, CablingFile, progress_shown, show


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A fabric, a bundle or tables.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Likewise.")],
    fabric: CablingFile = None,
    as_json: AsJson = False,
) -> None:
    """Show what differs between two fabrics or two routings. Exits 1 if jobs must be drained to go from OLD to NEW."""
    from routegen.analysis import differences
    from routegen.bundle.sources import read_sides
    from routegen.report.audit import diff_lines

    with progress_shown():
        found = differences.diff(*read_sides(old, new, dump=fabric))
    show(found, diff_lines(found), as_json)
    raise typer.Exit(not found.get("transition_safe", True))
