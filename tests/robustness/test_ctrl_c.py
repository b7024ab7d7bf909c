"""Ctrl-C at every moment at which Python could deliver it, in the code that hands work to threads."""

import hashlib
import itertools
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from routegen.bundle.folder import Draft
from routegen.parallel import begin, spread
from tests.conftest import ROOT


def interrupt_everywhere(job, expected):
    """Python looks for signals as a function starts and as a call into C returns. Returns how often that was."""
    for moment in itertools.count():
        moments = itertools.count()

        def profile(_, event, __, moment=moment, moments=moments):
            if event in ("call", "c_return") and next(moments) == moment:
                signal.raise_signal(signal.SIGINT)

        try:
            sys.setprofile(profile)
            job()
            sys.setprofile(None)
        except KeyboardInterrupt:
            assert job() == expected
            assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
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


if __name__ == "__main__":
    main()
