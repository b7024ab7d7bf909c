from dataclasses import asdict
from typing import Annotated

import typer

from routegen.cli.common import AsJson, progress_shown, show
from routegen.cli.simulator_options import PlotFile, checked_plot, traffic_files


def dimensions(
    nodes: int = 3**9,
    counts: Annotated[
        list[int] | None, typer.Option("--dimensions", metavar="N ...", help="[default: 3 5 7 9]")
    ] = None,
    message: Annotated[
        list[float] | None, typer.Option(metavar="BYTES ...", help="What each node sends.  [default: 512 4096 16384]")
    ] = None,
    traffic: Annotated[list[str] | None, typer.Option(help="Repeatable.  [default: neighbour, far]")] = None,
    gbps: Annotated[float, typer.Option(help="Each node's bandwidth, which its cables share.")] = 100,
    seed: int = 1,
    plot: PlotFile = None,
    as_json: AsJson = False,
) -> None:
    """Compare tori of different dimensions, with the same nodes and the same bandwidth for each."""
    from routegen.report.dimensions import dimension_lines, dimension_plot
    from routegen.runtime.mpi import on_all_ranks
    from routegen.sim.dimensions import dimension_study

    save = checked_plot(plot, *traffic_files(traffic or ()))
    given = {"dimensions": counts, "messages": message, "traffic": traffic}
    with on_all_ranks() as team, progress_shown():
        found = dimension_study(nodes, gbps=gbps, seed=seed, **{key: each for key, each in given.items() if each})  # type: ignore[arg-type]
    if not team.rank:
        show({"exchanges": [asdict(each) for each in found]}, dimension_lines(found), as_json)
        if save:
            save(dimension_plot(found))
