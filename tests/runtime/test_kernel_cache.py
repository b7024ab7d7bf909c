import ast
import fcntl
import os
import re
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec

from routegen.runtime.kernel_cache import kernel_sources
from tests.conftest import ROOT

SCRIPT = """
import sys
import routegen
from routegen.cdg import graph
routegen.describe(routegen.generate("mesh:2x2"))
routegen.route(routegen.generate("mesh:2x2"), "updown")
print(routegen.__file__, sum(graph._breadth_first.stats.cache_misses.values()), "numba.np.linalg" in sys.modules)
"""


def test_two_first_runs_compile_once_outside_the_install_folder_and_later_ones_load_no_compiler(tmp_path):
    installed = shutil.copytree(ROOT / "routegen", tmp_path / "routegen", ignore=shutil.ignore_patterns("__pycache__"))
    before = sorted(installed.rglob("*"))
    env = {key: value for key, value in os.environ.items() if not re.match("NUMBA_|XDG_|PYTHONPATH", key)}
    env |= {"HOME": str(tmp_path / "home"), "PYTHONDONTWRITEBYTECODE": "1"}

    def start():
        return subprocess.Popen(
            [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True
        )

    first = [run.communicate()[0].split() for run in (start(), start())]
    assert sorted(misses for _, misses, _ in first) == ["0", "1"]
    assert start().communicate()[0].split() == [str(installed / "__init__.py"), "0", "False"]
    assert sorted(installed.rglob("*")) == before


def test_the_key_covers_every_module_that_a_kernel_can_use():
    covered = {f"routegen{name.decode()}": text for name, text in kernel_sources().items()}
    assert {"routegen.sim.kernel.state", "routegen.sim.kernel.adaptive", "routegen.runtime.limits"} <= covered.keys()
    assert "routegen.cli" not in covered
    for name, text in covered.items():
        for node in ast.parse(text).body:
            if isinstance(node, ast.Import):
                assert not any(each.name.startswith("routegen") for each in node.names), name
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, name
                if node.module.startswith("routegen"):
                    assert node.module in covered
                    inner = [f"{node.module}.{each.name}" for each in node.names]
                    if find_spec(node.module).submodule_search_locations:
                        assert all(each in covered for each in inner if find_spec(each))


def test_only_our_own_unused_folders_are_cleaned_away(tmp_path):
    home, long_ago = tmp_path / "routegen", time.time() - 30 * 24 * 3600
    unused, released, running, recent, foreign, linked = (home / (digit * 16) for digit in "012345")
    old = [unused / "in-use.lock", unused / "cdg/a.nbc", released / "cdg/a.nbi", running / "in-use.lock"]
    old += [recent / "cdg/a.nbi", foreign / "notes.txt", home / "other/a.nbi", tmp_path / "elsewhere/a.nbi"]
    for path in old:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (long_ago, long_ago))
    os.utime(recent / "cdg/a.nbi", (time.time(), long_ago))
    linked.symlink_to(tmp_path / "elsewhere")
    script = "from routegen.runtime.kernel_cache import cache_folder; print(cache_folder().name)"
    with (running / "in-use.lock").open() as held:
        fcntl.flock(held, fcntl.LOCK_SH)
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        own = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=env, text=True).strip()
    assert set(home.iterdir()) == {home / own, running, recent, foreign, linked, home / "other"}
    assert (linked / "a.nbi").exists()
