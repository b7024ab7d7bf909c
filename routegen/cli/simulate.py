from pathlib import Path
from typing import Annotated

import typer

from routegen.cli.common import AsJson, CablingFile, progress_shown, show
from routegen.cli.simulator_options import (
    Delay,
    Loads,
    OutputFlits,
    PlotFile,
    checked_plot,
    parse_loads,
    traffic_files,
)
from routegen.runtime.errors import InputError
from routegen.sim.settings import Router


def simulate(
    subject: Annotated[
        str, typer.Argument(metavar="BUNDLE", help="A bundle, tables with --fabric, a fabric, or a shape: torus:8x8.")
    ],
    fabric: CablingFile = None,
    traffic: Annotated[str, typer.Option(metavar="T", help="A pattern, or a CSV file.")] = "uniform",
    load: Loads = None,
    saturation: Annotated[bool, typer.Option("--saturation", help="Search for the saturation point too.")] = False,
    message: Annotated[
        float | None, typer.Option(metavar="BYTES", help="Send so many bytes as fast as possible, and report the time.")
    ] = None,
    jobs: Annotated[
        str | None, typer.Option(metavar="FILE", help="Run these jobs at once, in place of a pattern. Needs --message.")
    ] = None,
    collective: Annotated[
        str | None,
        typer.Option(metavar="C", help="ring, halving-doubling or all-to-all.  [default: as declared, else ring]"),
    ] = None,
    cycles: Annotated[
        int | None, typer.Option(help="To measure.  [default: 1250 packets' time; less if large]")
    ] = None,
    warmup: Annotated[int | None, typer.Option(help="Cycles before that.  [default: a fifth]")] = None,
    seed: int = 1,
    to_self: Annotated[bool, typer.Option("--to-self", help="A host may pick itself as destination.")] = False,
    switching: Annotated[str, typer.Option(help="cut-through or wormhole.")] = Router.switching,
    queues: Annotated[
        str | None, typer.Option(help="At each input: virtual (one for each output) or single.  [default: see above]")
    ] = None,
    packet_flits: Annotated[
        int | None, typer.Option("--packet-flits", "--packet", help="[default: 16, or 8 with single queues]")
    ] = None,
    buffer_flits: Annotated[
        int | None,
        typer.Option(
            "--buffer-flits", "--buffer", help="For each lane of each input.  [default: 512, or 32 with single queues]"
        ),
    ] = None,
    flit_bytes: int = Router.flit_bytes,
    switch_delay: Delay = Router.switch_delay,
    link_delay: Delay = Router.link_delay,
    credit_delay: Delay = Router.credit_delay,
    packet_gap: Annotated[int, typer.Option(help="Idle cycles between two packets on a lane.")] = Router.packet_gap,
    cable_delays: Annotated[str | None, typer.Option(metavar="FILE", help="CSV of switch, switch, cycles.")] = None,
    rate: Annotated[str | None, typer.Option(help="Of a shape's cables.  [default: 4xEDR]")] = None,
    output_flits: OutputFlits = 0,
    adaptive_lanes: Annotated[int, typer.Option(help="Route adaptively on so many more lanes.")] = 0,
    set_aside: Annotated[int, typer.Option(help="Queues for congested flows at each input.")] = 0,
    broadcast: Annotated[float, typer.Option(help="The share of messages that go to all hosts.")] = 0,
    classes: Annotated[
        list[str] | None,
        typer.Option("--class", metavar="NAME:SHARE", help="A traffic class. May go on: ,high ,traffic=T ,load=L"),
    ] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Do it again with plain switches.")] = False,
    plot: PlotFile = None,
    links: Annotated[str | None, typer.Option(metavar="FILE", help="Write each cable's use as CSV.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV and nothing else.")] = False,
    as_json: AsJson = False,
) -> None:
    """Simulate traffic flit by flit, for throughput and latency. Exits 1 on a deadlock.

    Fabrics and bundles get switches like InfiniBand's, with virtual output queues. A mesh, torus or hypercube shape
    gets a small switch with single queues, and so do wormhole switching, output buffers, adaptive lanes and set-aside
    queues.

    \b
    Patterns: uniform, permutation, shift[:HOSTS], transpose, bit-complement, tornado, neighbour, far,
              hotspot[:SHARE], incast[:SHARE], all-to-all, all-reduce
    """
    if as_csv and as_json:
        raise InputError("choose --csv or --json")
    loads = parse_loads(load)
    settings = {
        "switching": switching.lower(),
        "queues": queues and queues.lower(),
        "packet_flits": packet_flits,
        "buffer_flits": buffer_flits,
        "flit_bytes": flit_bytes,
        "switch_delay": switch_delay,
        "link_delay": link_delay,
        "credit_delay": credit_delay,
        "packet_gap": packet_gap,
        "output_flits": output_flits,
        "adaptive_lanes": adaptive_lanes,
        "set_aside": set_aside,
    }

    from routegen.formats.files import check_output, replace_files
    from routegen.report import simulation as report
    from routegen.runtime.mpi import on_all_ranks
    from routegen.sim import sweep
    from routegen.sim.arbitration import TrafficClass
    from routegen.sim.subject import usual_router

    router = usual_router(subject, **{name: value for name, value in settings.items() if value is not None})
    own_traffic = [TrafficClass.parse(each).traffic for each in classes or ()]
    inputs = subject, fabric, cable_delays, jobs, *traffic_files([traffic, *own_traffic])
    check_output(links, *inputs)
    save = checked_plot(plot, *inputs)
    if links and plot and Path(links).resolve() == Path(plot).resolve():
        raise InputError("--links and --plot need a file each", plot)
    with on_all_ranks() as team, progress_shown():
        result = sweep.simulate(
            subject,
            traffic,
            loads,
            router=router,
            cycles=cycles,
            warmup=warmup,
            seed=seed,
            find_saturation=saturation,
            message=message,
            jobs=jobs,
            collective=collective,
            broadcast=broadcast,
            classes=classes or (),
            to_self=to_self,
            links=bool(links),
            compare=compare,
            dump=fabric,
            rate=rate,
            cable_delays=cable_delays,
        )
    if team.rank:
        return
    show(
        result.as_json(), report.points_csv(result).splitlines() if as_csv else report.simulation_lines(result), as_json
    )
    if links:
        replace_files({Path(links): [report.links_csv(result).encode()]})
    if save:
        save(report.simulation_plot(result))
    raise typer.Exit(bool(result.deadlock))
