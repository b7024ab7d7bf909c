import os
import re
import shutil
import subprocess
import sys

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
