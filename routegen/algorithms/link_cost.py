"""The cost of flow on a channel, which `ranked` and repairs both minimise."""

from routegen.runtime.compiled import helper

HOP_COST = 0.5  # of a unit of flow on an idle channel. A full channel adds about 1 for contention


@helper
def link_cost(hop_cost: float, contention: float, peak_factor: float, low: float, high: float, squarings: int) -> float:
    """The mean cost of a unit of flow that takes a channel's utilisation from `low` to `high`.

    `hop_cost` keeps paths short, and `contention` counts the flows that this one meets. The third term flattens the
    highest loads. It is `peak_factor` times the mean slope of `x ** n / n` between the two utilisations, where the load
    exponent `n` is `2 ** squarings`.
    """
    peak = peak_factor
    for _ in range(squarings):  # (high ** n - low ** n) / (high - low) / n, factored so that `high` may equal `low`
        peak, low, high = peak * 0.5 * (low + high), low * low, high * high
    return float(hop_cost + contention + peak)
