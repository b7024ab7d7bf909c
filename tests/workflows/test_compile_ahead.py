import subprocess

import numba
import pytest

from routegen.analysis.walk import _walk
from routegen.workflows import compile_ahead


@pytest.mark.parametrize(("threads", "compiles", "started"), [("2", True, 1), ("2", False, 0), ("1", True, 0)])
def test_one_process_starts_if_there_is_a_kernel_and_a_core_for_it_and_does_not_outlive_the_run(
    monkeypatch, threads, compiles, started
):
    processes, start = [], subprocess.Popen

    def recorded(*arguments, **options):
        processes.append(start(*arguments, **options))
        return processes[-1]

    monkeypatch.setenv("ROUTEGEN_THREADS", threads)
    monkeypatch.setattr(subprocess, "Popen", recorded)
    with compile_ahead.compiling_ahead():
        for _ in range(2 * compiles):
            numba.njit(lambda: 1)()
    assert [process.returncode is not None for process in processes] == [True] * started


def test_the_small_job_runs():
    compile_ahead._small_job()
    assert _walk.signatures
