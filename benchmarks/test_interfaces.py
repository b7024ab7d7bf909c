"""The main job through the command line and through Python: `pytest benchmarks`."""

import subprocess
import sys
from pathlib import Path

import pytest

import routegen

SHAPES = ["fattree2:12x6", "torus:7x7x7", "fattree3:26"]


@pytest.fixture(scope="module", params=SHAPES)
def dump(request, tmp_path_factory):
    file = tmp_path_factory.mktemp("fabric") / "dump"
    routegen.write_fabric(routegen.fail(routegen.generate(request.param), cables=0.02), file)
    return file


def test_compute_command(benchmark, dump):
    command = [sys.executable, Path(__file__).parent.parent / "cli.py", "compute", dump, "-o", dump.parent / "bundle"]
    done = benchmark.pedantic(subprocess.run, [command], {"capture_output": True}, rounds=2, warmup_rounds=1)
    assert done.returncode == 0


def test_compute_call(benchmark, dump):
    _, report = benchmark.pedantic(routegen.compute, [dump, dump.parent / "bundle"], rounds=2, warmup_rounds=1)
    assert report["safe"]


def test_read_fabric(benchmark, dump):
    assert benchmark.pedantic(routegen.read_fabric, [dump], rounds=3).switches


def test_verify(benchmark, dump):
    routing = routegen.route(routegen.read_fabric(dump), effort="fast")
    assert benchmark.pedantic(routegen.verify, [routing], rounds=3, warmup_rounds=1).safe


def test_export(benchmark, dump):
    routegen.compute(dump, dump.parent / "bundle", effort="fast")
    assert benchmark.pedantic(routegen.export, [dump.parent / "bundle", "ibdmchk", dump.parent / "check"], rounds=2)


def test_benchmark_call(benchmark, dump):
    assert benchmark.pedantic(routegen.benchmark, [dump], {"effort": "fast"}, warmup_rounds=1).best


def test_write_report(benchmark, dump):
    found = routegen.assess(routegen.route(routegen.read_fabric(dump), effort="fast"), simulate=False)
    benchmark.pedantic(routegen.write_report, [found, dump.parent / "page.html"], rounds=2, warmup_rounds=1)


@pytest.mark.parametrize("case", ["router", "router mesh:1000x1000", "broadcast", "broadcast --nodes 65536"])
def test_model_command(benchmark, case):
    command = [sys.executable, Path(__file__).parent.parent / "cli.py", "model", *case.split()]
    assert benchmark.pedantic(subprocess.run, [command], {"capture_output": True}, rounds=3).returncode == 0
