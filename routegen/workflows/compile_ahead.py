"""On a first run, a second process compiles the kernels that `compute` will need later, as Numba uses but one core.

It runs a small job for the sake of its kernels. The cache has a lock for each kernel, so none is compiled twice.
"""

import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import routegen
from routegen.runtime.compiled import on_first_compile
from routegen.runtime.kernel_cache import cache_folder
from routegen.runtime.threads import cores


@contextmanager
def compiling_ahead(is_wanted: bool = True) -> Iterator[None]:
    """Start that process if a kernel turns out not to be in the cache. It ends with the block."""
    with ExitStack() as stack:

        def start() -> None:
            if is_wanted and cores() > 1 and os.access(cache_folder(), os.W_OK):
                variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
                # Whatever goes wrong there, this process then compiles the kernel itself and reports its own errors.
                command, nowhere = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
                process = subprocess.Popen(command, env=variables, stdin=nowhere, stdout=nowhere, stderr=nowhere)
                stack.enter_context(process)
                stack.callback(process.kill)

        with on_first_compile(start):
            yield


def _small_job() -> None:
    """A torus goes straight to the largest kernel, which a fat tree comes to last."""
    routing = routegen.route(routegen.generate("torus:7x7"), effort="fast")
    routegen.verify(routing)
    routegen.measure(routing)
    routegen.route(routing.fabric)


if __name__ == "__main__":
    gc.set_threshold(100_000)
    _small_job()
