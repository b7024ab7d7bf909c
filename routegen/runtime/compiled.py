"""How inner loops are compiled.

Kernels allocate nothing: the caller passes results and scratch space in. That lets Numba drop reference counting,
so a kernel can hand tuples of arrays to small helpers at no cost.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, overload_method

from routegen.runtime.kernel_cache import OnStart, with_cache
from routegen.runtime.lowering import Pipeline

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation vectorises sums. Infinities keep their meaning, as kernels use them for "no path".
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
    "pipeline_class": Pipeline,
}
_methods: set[str] = set()


# Casts for kernels. An unsigned index skips the check for negative ones; a wide argument avoids a second compilation.
unsigned = cast(Callable[[int], int], np.uint32)
wide = cast(Callable[[int], int], np.int64)
lowest_bit = cast(Callable[[int], int], trailing_zeros)


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        item = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        hints = [ir.IntType(32)(each) for each in (1, 3, 1)]  # to write, to keep, as data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *(each.type for each in hints)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [builder.bitcast(item, cgutils.voidptr_t), *hints])

    return numba.void(array, numba.int64), emit


# Has the processor fetch an item that will be needed soon. An index out of range does no harm.
prefetch = cast(Callable[[Any, int], None], intrinsic(_prefetch))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    return cast(Function, with_cache(numba.njit(nogil=True, **_OPTIONS)(function)))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It is inlined into them."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def method(function: Function) -> Function:
    """Let kernels call a method of a `NamedTuple`. The class picks the code at compile time, so the choice is free."""
    function.__annotations__ = {}  # Numba wants all methods of one name to have the very same signature
    if (name := function.__name__) not in _methods:
        _methods.add(name)
        register = overload_method(numba.types.BaseNamedTuple, name, jit_options=_OPTIONS | {"forceinline": True})
        register(wraps(function)(lambda self, *_: getattr(self.instance_class, name, None)))
    return function


_memchr = numba.types.ExternalFunction("memchr", numba.intp(numba.intp, numba.intc, numba.intp))


@helper
def next_byte(text: Any, byte: int, start: int) -> int:
    """Where a byte next stands in an array of them, which must hold it."""
    address = wide(text.ctypes.data)
    return int(_memchr(address + start, byte, len(text) - start) - address)


@contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Gives a function for the seconds since the start, less those spent on compiling kernels or loading them."""
    compiling, began = event.TimingListener(), time.perf_counter()
    with event.install_listener("numba:compiler_lock", compiling):
        yield lambda: time.perf_counter() - began - (compiling.duration if compiling.done else 0.0)


@contextmanager
def on_first_compile(tell: Callable[[], None]) -> Iterator[None]:
    """Call `tell` once if any kernel is not in the cache."""
    with event.install_listener("numba:compile", OnStart(cache(tell))):
        yield
