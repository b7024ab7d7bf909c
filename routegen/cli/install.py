from pathlib import Path
from typing import Annotated

import typer

from routegen.cli.common import AsJson, Drained, ReadBack, Reload, Settle, progress_shown, show


def install(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE", help="A repaired bundle, or a copy of an earlier one.")],
    reload: Reload = None,
    read_back: ReadBack = None,
    settle: Settle = None,
    drained: Drained = False,
    as_json: AsJson = False,
) -> None:
    """Put a bundle in the place of the one that OpenSM runs. Exits 1 if jobs must be drained first."""
    from routegen.operations.install import install as put_in_place
    from routegen.runtime.text import printable

    with progress_shown():
        done = put_in_place(bundle, reload, read_back=read_back, settle=settle, drained=drained)
    show(done, (printable(f"Installed {source} at {done['install_dir']}") for source in done["installed"]), as_json)
