"""A binary min-heap for kernels. The caller keeps its size."""

from typing import NamedTuple

import numpy as np

from routegen.runtime.arrays import Floats, Ints
from routegen.runtime.compiled import helper


class Heap(NamedTuple):
    key: Floats
    item: Ints


def make_heap(capacity: int) -> Heap:
    return Heap(np.empty(capacity + 1), np.empty(capacity + 1, np.int32))


@helper
def push(heap: Heap, size: int, key: float, item: int) -> None:
    at = size
    while at and heap.key[(at - 1) >> 1] > key:
        parent = (at - 1) >> 1
        heap.key[at], heap.item[at] = heap.key[parent], heap.item[parent]
        at = parent
    heap.key[at], heap.item[at] = key, item


@helper
def pop(heap: Heap, size: int) -> int:
    """Remove the item of least key, which frees slot `size - 1`."""
    least, key, item = heap.item[0], heap.key[size - 1], heap.item[size - 1]
    at, child = 0, 1
    while child < size - 1:
        child += child + 1 < size - 1 and heap.key[child + 1] < heap.key[child]
        if heap.key[child] >= key:
            break
        heap.key[at], heap.item[at] = heap.key[child], heap.item[child]
        at, child = child, 2 * child + 1
    heap.key[at], heap.item[at] = key, item
    return int(least)
