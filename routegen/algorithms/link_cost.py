"""The cost of flow on a channel, which `ranked` and repairs both minimise."""

from routegen.runtime.compiled import helper

HOP_COST = 0.5  # of a unit of flow on an idle channel. A full channel adds about 1 for contention


@helper
def peak_cost(factor: float, low: float, high: float, squarings: int) -> float:
    """`factor` times the mean slope of `x ** n / n` from `low` to `high`, for a load exponent n of 2 ** squarings."""
    for _ in range(squarings):  # (high ** n - low ** n) / (high - low) / n, factored so that `high` may equal `low`
        factor, low, high = factor * 0.5 * (low + high), low * low, high * high
    return float(factor)


@helper
def link_cost(hop_cost: float, contention: float, peak_factor: float, low: float, high: float, squarings: int) -> float:
    """The mean cost of a unit of flow that takes a channel's utilisation from `low` to `high`.

    `hop_cost` keeps paths short, `contention` counts the flows that this one meets, and `peak_cost` flattens the
    highest loads.
    """
    return float(hop_cost + contention + peak_cost(peak_factor, low, high, squarings))
