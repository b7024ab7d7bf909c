"""Ctrl-C at every moment at which Python could deliver it, in the code that hands work to threads or to LLVM."""

import hashlib
import itertools
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from routegen.bundle.folder import Draft
from routegen.runtime.threads import begin, spread
from tests.conftest import ROOT


def interrupt_everywhere(job, expected):
    """Python looks for signals as a function starts and as a call into C returns. Returns how often that was."""
    moment = 0

    def profile(_, event, __):
        if event in ("call", "c_return") and next(moments) == moment:
            signal.raise_signal(signal.SIGINT)

    while True:
        moments = itertools.count()
        try:
            sys.setprofile(profile)
            job()
            sys.setprofile(None)
        except KeyboardInterrupt:
            assert job() == expected
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
            moment += 1
        else:
            assert next(moments) <= moment, "Ctrl-C was lost"
            return moment


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        draft, names = Draft(Path(scratch, "draft")), map(str, itertools.count())

        def write():
            draft.add(name := next(names), [b"a", b"b"])
            return draft.checksums[name]

        print(interrupt_everywhere(write, hashlib.sha256(b"ab").hexdigest()))
    print(interrupt_everywhere(lambda: spread(abs, [-1, -2, -3]), [1, 2, 3]))
    print(interrupt_everywhere(lambda: begin(abs, [-1, -2])(), [1, 2]))


def test_ctrl_c_is_never_lost_and_leaves_the_threads_usable():
    """In a process of its own, since a fault here is a hang."""
    command, env = [sys.executable, "-m", "tests.robustness.test_ctrl_c"], os.environ | {"ROUTEGEN_THREADS": "2"}
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    assert [int(moments) > 50 for moments in done.stdout.split()] == [True] * 3


def test_ctrl_c_inside_a_callback_from_llvm_is_not_lost(tmp_path):
    (tmp_path / "job.py").write_text(
        """
import signal, sys
from routegen.runtime.compiled import kernel

def profile(frame, event, _):
    if event == "call" and frame.f_code.co_name == "_raw_object_cache_notify":
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

@kernel
def double(number):
    return 2 * number

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.setprofile(profile)
try:
    double(1)
except KeyboardInterrupt:
    print("interrupted, then", double(2))
"""
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, tmp_path / "job.py"], env=env, capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("interrupted, then 4\n", "")


if __name__ == "__main__":
    main()
