from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from routegen.cli.common import AsJson, Command, progress_shown, show
from routegen.cli.simulator_options import (
    BufferFlits,
    Delay,
    Loads,
    OutputFlits,
    PacketFlits,
    PlotFile,
    checked_plot,
    parse_loads,
)
from routegen.runtime.limits import MAX_LANES
from routegen.sim.settings import WORMHOLE_ROUTER, Router

if TYPE_CHECKING:
    from routegen.models.prediction import Prediction

app = typer.Typer(name="model", no_args_is_help=True, help="Latency and saturation from an analytical model.")

Compare = Annotated[bool, typer.Option("--compare", help="Simulate the same case, and give the differences.")]
Cycles = Annotated[int | None, typer.Option(help="To simulate at each load, with --compare.")]
Seed = Annotated[int, typer.Option(help="For --compare.")]


@app.command(cls=Command)
def router(
    shape: Annotated[str, typer.Argument(metavar="SHAPE", help="A torus or mesh.")] = "torus:8x8",
    load: Loads = None,
    output_flits: OutputFlits = 0,
    packet_flits: PacketFlits = Router.packet_flits,
    buffer_flits: BufferFlits = Router.buffer_flits,
    switch_delay: Delay = Router.switch_delay,
    link_delay: Delay = Router.link_delay,
    credit_delay: Delay = Router.credit_delay,
    compare: Compare = False,
    cycles: Cycles = None,
    seed: Seed = 1,
    plot: PlotFile = None,
    as_json: AsJson = False,
) -> None:
    """Input- or output-buffered cut-through routers, as Petri nets."""
    from routegen.models.router import model_router

    delays: dict[str, Any] = {"switch_delay": switch_delay, "link_delay": link_delay, "credit_delay": credit_delay}
    switch = Router("cut-through", packet_flits, buffer_flits, output_flits=output_flits, **delays)
    _answer(lambda: model_router(shape, parse_loads(load), router=switch), compare, cycles, seed, plot, as_json)


@app.command(cls=Command)
def broadcast(
    nodes: Annotated[int, typer.Option(help="A power of two.")] = 256,
    load: Loads = None,
    share: Annotated[float, typer.Option("--broadcast", help="The share of messages that go to all hosts.")] = 0.01,
    lanes: Annotated[
        int, typer.Option(min=2, max=MAX_LANES, help="One to escape on, and the others adaptive.")
    ] = WORMHOLE_ROUTER.adaptive_lanes + 1,
    packet_flits: PacketFlits = WORMHOLE_ROUTER.packet_flits,
    buffer_flits: BufferFlits = WORMHOLE_ROUTER.buffer_flits,
    switch_delay: Delay = Router.switch_delay,
    link_delay: Delay = Router.link_delay,
    credit_delay: Delay = Router.credit_delay,
    compare: Compare = False,
    cycles: Cycles = None,
    seed: Seed = 1,
    plot: PlotFile = None,
    as_json: AsJson = False,
) -> None:
    """Broadcasts among unicasts in a wormhole hypercube with adaptive routing, as queues."""
    from routegen.models.broadcast import model_broadcast

    delays: dict[str, Any] = {"switch_delay": switch_delay, "link_delay": link_delay, "credit_delay": credit_delay}
    switch = Router("wormhole", packet_flits, buffer_flits, adaptive_lanes=lanes - 1, **delays)
    _answer(
        lambda: model_broadcast(nodes, parse_loads(load), router=switch, broadcast=share),
        compare,
        cycles,
        seed,
        plot,
        as_json,
    )


def _answer(
    predict: Callable[[], "Prediction"], compare: bool, cycles: int | None, seed: int, plot: str | None, as_json: bool
) -> None:
    from routegen.report.models import prediction_lines, prediction_plot

    save = checked_plot(plot)
    prediction = predict()
    if compare:
        with progress_shown():
            prediction = prediction.compared(cycles, seed)
    show(prediction.as_json(), prediction_lines(prediction), as_json)
    if save:
        save(prediction_plot(prediction))
