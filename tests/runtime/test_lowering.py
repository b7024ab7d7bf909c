from typing import NamedTuple

import numba
import numpy as np

from routegen.cdg.heap import make_heap, pop, push


class Theirs(NamedTuple):
    values: np.ndarray
    count: int


def test_other_code_keeps_numbas_own_way_of_passing_tuples():
    def model(value):
        return numba.core.datamodel.default_manager[numba.typeof(value)]

    assert type(model(Theirs(np.zeros(1), 1))) is numba.core.datamodel.models.TupleModel
    assert type(model(make_heap(1))) is not numba.core.datamodel.models.TupleModel


def test_helpers_without_machine_code_of_their_own_run_inside_a_function_that_numba_compiles_as_usual():
    @numba.njit
    def order_of(keys, heap):
        for size, key in enumerate(keys):
            push(heap, size, key, size)
        return [pop(heap, size) for size in range(len(keys), 0, -1)]

    keys = np.random.default_rng(1).random(50)
    assert order_of(keys, make_heap(50)) == keys.argsort().tolist()
