import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.opensm import missing_programs

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A background job may start with these signals ignored, and so would the programs that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def _unavailable(reason):
    """CI sets ROUTEGEN_REQUIRE_ALL, so that a missing tool cannot pass as a skip."""
    (pytest.fail if os.environ.get("ROUTEGEN_REQUIRE_ALL") else pytest.skip)(reason)


@pytest.fixture(scope="session", autouse=True)
def _never_this_machines_opensm(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROUTEGEN_ROOT", str(tmp_path_factory.getbasetemp()))
        yield


@pytest.fixture(scope="session")
def opensm():
    if missing := missing_programs():
        _unavailable(f"needs {', '.join(missing)}: apt-get install opensm ibsim-utils infiniband-diags ibutils")
    if not shutil.which("gcc") or not Path("/usr/include/infiniband/opensm").exists():
        _unavailable("needs a compiler and OpenSM's headers: apt-get install gcc libopensm-dev libibumad-dev")


@pytest.fixture
def warm_kernels(monkeypatch):
    """For programs that the test starts with a cache folder of their own, or from another working folder."""
    from routegen.runtime.kernel_cache import cache_folder

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache_folder().parents[1]))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture(scope="session")
def real_dumps():
    if not (folder := os.environ.get("ROUTEGEN_FABRICS")):
        _unavailable("set ROUTEGEN_FABRICS to the folder of real clusters' dumps")
    return (ROOT / folder).resolve()


@pytest.fixture(scope="session")
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        _unavailable("needs chromium: apt-get install chromium")
    return program


@pytest.fixture
def cli(tmp_path):
    """Run the command line in its own process, in a scratch folder."""

    def run(*arguments, code=0, env=None, ulimit=None, **options):
        command = [sys.executable, ROOT / "cli.py", *map(str, arguments)]
        command = ["sh", "-c", f'ulimit {ulimit} && exec "$@"', "-", *command] if ulimit else command
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, env=os.environ | (env or {}), check=False, **options
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
