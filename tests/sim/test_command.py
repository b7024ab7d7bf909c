import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from typer.testing import CliRunner

import routegen
from routegen.cli import app
from routegen.formats import lfts
from routegen.sim.settings import Router
from tests.conftest import ROOT
from tests.support.fabrics import shortest_paths
from tests.support.opensm import wait_for

BUNDLE = ROOT / "tests" / "bundle" / "format-1"


def test_json_csv_and_python_give_the_same_on_any_number_of_threads(cli):
    found = json.loads(cli("simulate", BUNDLE, "--load", 0.1, 0.3, "--json", env={"ROUTEGEN_THREADS": "1"}).stdout)
    rows = list(csv.DictReader(cli("simulate", BUNDLE, "--load", "0.1:0.3:0.2", "--csv").stdout.splitlines()))
    points = routegen.simulate(routegen.read_bundle(BUNDLE), loads=[0.1, 0.3]).points
    assert found["deadlock"] is False
    for key in ("offered", "accepted", "latency"):
        values = [getattr(point, key) for point in points]
        assert [point[key] for point in found["points"]] == [float(row[key]) for row in rows] == values
    assert routegen.simulate(BUNDLE, loads=[0.1, 0.3], seed=2).points != points


def test_with_no_load_it_sweeps_up_to_saturation(cli, tmp_path):
    lines = cli("simulate", "mesh:4x4", "--plot", "p.svg", "--links", "links.csv").stdout
    assert "saturated" in lines and "Saturates at 0.6" in lines
    assert "99th percentile" in (tmp_path / "p.svg").read_text()
    assert len((tmp_path / "links.csv").read_text().splitlines()) == 1 + 8 * (48 + 32)


def test_a_deadlock_of_live_tables_is_named_and_fails(cli, tmp_path):
    routing = shortest_paths(routegen.generate("torus:7"))
    routegen.write_fabric(routing.fabric, tmp_path / "ring")
    (tmp_path / "tables").write_bytes(b"".join(lfts.render(routing)))
    arguments = "simulate", "tables", "--fabric", "ring", "--traffic", "tornado"
    assert "DEADLOCK. These 7 buffers" in cli(*arguments, "--message", 1e6, code=1).stdout
    found = json.loads(cli(*arguments, "--load", 1, "--json", code=1).stdout)
    assert found["deadlock"] is True and len(found["deadlock_cycle"]) == 7


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mesh:4x4", "--buffer-flits", 4], "a buffer must hold a whole packet"),
        (["mesh:4x4", "--load", 1.5], "at most 1, not 1.5"),
        (["mesh:4x4", "--load", "much"], "'much' is no load"),
        ([BUNDLE, "--traffic", "t.csv"], 't.csv:2: no host matches "nobody"'),
        (["torus:100x100x100x100"], "2 to 4,194,304 nodes"),
    ],
)
def test_bad_settings_end_with_a_message(cli, tmp_path, arguments, cause):
    (tmp_path / "t.csv").write_text("host00000,host00001\nhost00000,nobody\n")
    assert cause in cli("simulate", *arguments, code=2).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loads": float("nan")}, "a load is"),
        ({"loads": 0}, "a load is"),
        ({"cycles": 0}, "cycles must be"),
        ({"cycles": 10**12}, "cycles must be"),
        ({"seed": -1}, "seed must be"),
        ({"traffic": "zigzag"}, "there is no traffic"),
        ({"traffic": "shift2"}, "there is no traffic"),
        ({"dump": "fabric"}, "has its own cabling"),
        ({"traffic": "shift:16"}, "no host sends"),
        ({"traffic": "shift:inf"}, "whole number"),
        ({"traffic": "hotspot:2"}, "between 0 and 1"),
        ({"traffic": "uniform:2"}, "takes no number"),
        ({"message": 100, "loads": 0.1}, "takes no load"),
        ({"message": 1e30}, "the limit is"),
        ({"broadcast": 2}, "from 0 to 1"),
        ({"router": Router(buffer_flits=8)}, "two packets"),
        ({"router": Router(set_aside=1)}, "bubble"),
        ({"classes": ["a"]}, "needs a share"),
        ({"classes": ["a:1", "a:2"]}, "name of its own"),
        ({"classes": ["a:1,fast"]}, "is no class"),
        ({"classes": ["a:1,high", "b:9"]}, "at least half"),
        ({"classes": ["a:1"], "router": Router("wormhole")}, "cut-through"),
    ],
)
def test_settings_that_make_no_sense_are_refused(options, cause):
    with pytest.raises(routegen.InputError, match=cause):
        routegen.simulate("torus:4x4", **options)


def test_a_classs_load_may_be_a_percentage():
    assert routegen.TrafficClass.parse("a:30%,load=1%") == routegen.TrafficClass("a", 30, load=0.01)


def test_large_networks_run_long_enough_to_show_saturation():
    assert routegen.simulate("hypercube:15", loads=()).cycles == 2000


@pytest.mark.parametrize(
    "command",
    [
        "simulate routes --links routes/opensm-lfts.dump",
        "simulate fabric.html --links ./fabric.html",
        "simulate mesh:4 --traffic flows.svg --links flows.svg",
        "simulate mesh:4 --class a:1,traffic=flows.svg --plot link.svg",
        "simulate routes --cable-delays flows.svg --plot flows.svg",
        "dimensions --traffic flows.svg --plot flows.svg",
        "model router --plot into-bundle.svg",
        "benchmark fabric.html -o fabric.html",
        "benchmark fabric.html --tables tables.html -o tables.html",
        "report tables.html --fabric fabric.html -o fabric.html",
        "report routes --fabric fabric.html --multicast tables.html -o tables.html",
    ],
)
def test_no_output_replaces_an_input_or_a_bundles_file(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(BUNDLE, "routes")
    for name in ("fabric.html", "tables.html", "flows.svg"):
        Path(name).write_text("Unreadable, so the refusal must come before any work")
    Path("link.svg").symlink_to("flows.svg")
    Path("into-bundle.svg").symlink_to("routes/opensm.conf")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert "so it is not overwritten" in str(CliRunner().invoke(app, command.split()).exception)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_a_page_does_not_replace_the_files_that_it_is_about(tmp_path):
    routing = shortest_paths(routegen.generate("mesh:3"))
    fabric, tables = tmp_path / "fabric.html", tmp_path / "tables.html"
    routegen.write_fabric(routing.fabric, fabric)
    tables.write_bytes(b"".join(lfts.render(routing)))
    found = routegen.assess(tables, fabric, simulate=False)
    for path in (fabric, tables):
        with pytest.raises(routegen.OutputError, match="is the input"):
            routegen.write_report(found, path)


def test_ctrl_c_ends_runs_on_other_threads():
    script = """
import routegen
routegen.simulate("mesh:2", loads=0.1)
with routegen.progress.listening(lambda *_: print(flush=True)):
    routegen.simulate("mesh:16x16", loads=[0.1, 0.2], cycles=10**9)
"""
    env = os.environ | {"ROUTEGEN_THREADS": "2", "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(
        [sys.executable, "-c", script], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        try:
            run.stdout.readline()
            wait_for(lambda: len(list(Path(f"/proc/{run.pid}/task").iterdir())) > 2, "its threads")
            time.sleep(0.5)
            run.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in run.communicate(timeout=60)[1]
        finally:
            run.kill()
