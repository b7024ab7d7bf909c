"""A model's prediction as terminal lines and a plot."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from routegen.models.prediction import Estimate, Prediction
from routegen.report.columns import aligned

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _case(prediction: Prediction) -> str:
    router = prediction.router
    if router.wormhole:
        kind = f"{router.adaptive_lanes + 1} lanes, {100 * prediction.broadcast:.3g}% broadcasts"
    else:
        kind = "output-buffered" if router.output_flits else "input-buffered"
    return f"{prediction.shape}, {kind}, {router.packet_flits}-flit packets"


def _cells(point: Estimate) -> list[tuple[str, str]]:
    def cell(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    return [
        ("Offered", f"{point.offered:.4g}"),
        ("Latency", "saturated" if point.saturated else cell(point.latency, ",.1f")),
        ("Simulated", cell(point.simulated_latency, ",.1f")),
        ("Error", cell(point.errors.unicast, "+.1%")),
        ("Broadcast", cell(point.broadcast_latency, ",.1f")),
        ("Simulated", cell(point.simulated_broadcast_latency, ",.1f")),
        ("Error", cell(point.errors.broadcast, "+.1%")),
        ("Expect", "" if point.saturated else f"±{point.expected_error:.0%}" if point.expected_error else "any error"),
    ]


def prediction_lines(prediction: Prediction) -> Iterator[str]:
    yield f"{_case(prediction)}, uniform traffic."
    yield "Loads are in flits per host per cycle, and latency in cycles.\n"
    columns = (
        [column[0][0], *(cell for _, cell in column)] for column in zip(*map(_cells, prediction.points), strict=True)
    )
    yield from aligned(list(zip(*(column for column in columns if any(column[1:])), strict=True)))
    yield f"\nThe model saturates at {prediction.saturation:.3g}."
    if worst := max(point.worst_error or 0 for point in prediction.points):
        yield f"In trials, nine cases in ten were within the expected error, and the worst was off by {worst:.0%}."
    if prediction.max_error is not None:
        yield f"It differs from {prediction.cycles:,} simulated cycles by at most {prediction.max_error:.1%}."


def prediction_plot(prediction: Prediction) -> "Figure":
    from routegen.report.plots import line_plot

    points = sorted(prediction.points, key=lambda point: point.offered)
    unicast = "unicast, " if prediction.broadcast else ""
    latencies = {
        f"{unicast}model": [point.latency for point in points],
        f"{unicast}simulated": [point.simulated_latency for point in points],
        "broadcast, model": [point.broadcast_latency for point in points],
        "broadcast, simulated": [point.simulated_broadcast_latency for point in points],
    }
    offered = [point.offered for point in points]
    series = {name: (offered, values) for name, values in latencies.items() if any(values)}
    return line_plot(series, "Offered, flits per host per cycle", "Mean latency, cycles", _case(prediction))
