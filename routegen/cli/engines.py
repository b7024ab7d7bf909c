from collections import Counter
from typing import Annotated

import typer

from routegen.cli.common import AsJson, engine_names, progress_shown, show


def engines(
    check: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Run this engine's conformance checks.", autocompletion=engine_names),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the routing engines, what each suits, and the lanes it needs. With --check, exits 1 if one fails."""
    from routegen.engines import registry
    from routegen.runtime.text import printable

    if check is not None:
        raise typer.Exit(not _conforms(check.lower(), as_json))
    known = {name: registry.engine_named(name) for name in registry.engine_names()}
    width = max(map(len, known)) + 2
    lines = [f"{name:{width}}{printable(each.suits)}\n{'':{width}}Lanes: {each.lanes}" for name, each in known.items()]
    show({name: {"suits": each.suits, "lanes": each.lanes} for name, each in known.items()}, lines, as_json)


def _conforms(name: str, as_json: bool) -> bool:
    from routegen.runtime.text import printable
    from routegen.workflows.conformance import check_engine

    with progress_shown():
        checks = check_engine(name)
    count = Counter(each.outcome for each in checks)
    lines = [printable(f"{each.case}: {each.reason}") for each in checks if each.outcome == "failed"]
    lines.append(f"{name}: {count['passed']} passed, {count['refused']} refused, {count['failed']} failed.")
    show({"conforms": not count["failed"], "checks": [each._asdict() for each in checks]}, lines, as_json)
    return not count["failed"]
