"""Array types, and the few array idioms that NumPy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Records = NDArray[Any]  # of a structured type
Record = Any  # one of them, which refers into its array


def ints(values: Any) -> Ints:
    """Contiguous int32, the one index type that kernels are compiled for."""
    return np.ascontiguousarray(values, np.int32)


def runs(starts: Array, lengths: Array) -> Ints:
    """`range(start, start + length)` for each pair, concatenated."""
    return ints(np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum()))


def commonest(values: Array, default: float) -> float:
    """The value that occurs most often; the largest of them on a tie."""
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts == counts.max()][-1]) if len(values) else default
