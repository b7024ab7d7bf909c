"""Real MPI ranks on this machine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

CASES = """
import json, sys
import routegen
from routegen import Router, simulate
from tests.support.fabrics import shortest_paths

tree, ring = routegen.route(routegen.generate("fattree3:4")), shortest_paths(routegen.generate("torus:7"))
short = {"cycles": 600, "links": True}
with routegen.on_all_ranks() as team:
    results = [
        simulate("torus:5x4", loads=0.7, **short),
        simulate("torus:5x4", loads=[0.1, 0.2, 0.3, 0.4], **short),
        simulate("torus:5x4", "neighbour", 0.7, router=Router("wormhole", buffer_flits=3, link_delay=4), **short),
        simulate("hypercube:4", loads=0.3, broadcast=0.1, router=Router("wormhole", adaptive_lanes=2), **short),
        simulate(tree, "incast:0.3", 0.8, router=Router(set_aside=2), classes=["a:2", "b:1"], **short),
        simulate(tree, "all-reduce", message=70000),
        simulate("torus:5x4", "all-to-all", message=2500),
        simulate(tree, loads=1, router=Router.infiniband(buffer_flits=48), **short),
        simulate(ring, "tornado", 1, router=Router(), **short),
        simulate(ring, "tornado", 1, cycles=4000, links=True),
        simulate("mesh:2", loads=0.5, **short),
    ]
assert results[-3].deadlock and results[-2].deadlock
if team.rank == team.size - 1:
    print(team.size, [result.points for result in results])
"""


def mpiexec(ranks, *command):
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", str(ranks), sys.executable, *map(str, command)]
    # Ranks that share a core must not spin while they wait for each other.
    env = os.environ | {"PYTHONPATH": str(ROOT), "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1"}
    return subprocess.run(launcher, capture_output=True, text=True, env=env, timeout=240, check=False)


def test_results_are_the_same_on_any_number_of_ranks():
    printed = [mpiexec(ranks, "-c", CASES) for ranks in (1, 2, 3)]
    assert [done.stdout[:2] for done in printed] == ["1 ", "2 ", "3 "], [done.stderr for done in printed]
    assert printed[0].stdout[2:] == printed[1].stdout[2:] == printed[2].stdout[2:]


def test_whatif_is_the_same_on_two_ranks():
    bundle = ROOT / "tests" / "bundle" / "format-1"
    alone, shared = (json.loads(mpiexec(n, ROOT / "cli.py", "whatif", bundle, "--json").stdout) for n in (1, 2))
    assert alone == shared and len(alone["failures"]) == 10


def test_the_command_prints_once():
    alone, shared = (mpiexec(n, ROOT / "cli.py", "simulate", "torus:6x6", "--cycles", 500, "--json") for n in (1, 2))
    assert json.loads(alone.stdout)["points"] == json.loads(shared.stdout)["points"]


@pytest.mark.parametrize(
    ("failure", "said"), [("raise MemoryError", "rank 1: MemoryError"), ("os.kill(os.getpid(), 9)", "Killed")]
)
def test_a_rank_that_fails_ends_the_job(failure, said):
    script = f"""
import os, routegen
with routegen.on_all_ranks() as team:
    if team.rank == 1:
        {failure}
    routegen.simulate("torus:6x6", loads=0.1)
"""
    done = mpiexec(2, "-c", script)
    assert done.returncode and said in done.stdout + done.stderr


def test_bad_input_is_said_once():
    done = mpiexec(2, ROOT / "cli.py", "simulate", "torus:6x6", "--traffic", "zigzag")
    assert done.returncode == 2 and done.stderr.count("there is no traffic") == 1 and "Traceback" not in done.stderr
