import csv
import json
import signal
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

import routegen
from routegen.engines import ENGINES
from routegen.progress import listening
from routegen.report.study import spread_of, study_lines
from routegen.report.study_plots import study_plots
from routegen.workflows import study as study_module
from routegen.workflows.emulated_subnet import wait_for
from routegen.workflows.scoring import shared_buffers
from tests.conftest import ROOT

QUICK = {"engines": ["updown", "lash"], "simulate": False}


def untimed(rows):
    return [row._replace(seconds=None) for row in rows]


@pytest.fixture(scope="module")
def found():
    return routegen.study(
        ["torus:4x3", "dragonfly:3x1"],
        engines=["nue", "dor"],
        traffic=["uniform", "permutation"],
        failure_rates=[0.1, 0],
        seeds=[3, 4],
        lanes=4,
        cycles=400,
    )


def test_each_row_is_what_the_single_steps_give(found):
    assert len({row[:7] for row in found.rows}) == len(found.rows) == 2 * 3 * 2 * 2 * 2
    for row in found.rows[::5]:
        fabric = routegen.fail(routegen.generate(row.fabric), cables=row.failure_rate, seed=row.seed)
        assert row.failed_cables == len(routegen.generate(row.fabric).cables) - len(fabric.cables)
        engine, published = row.engine.split()[0], row.engine.endswith("as published")
        if row.status == "refused":
            with pytest.raises(routegen.RoutingError):
                routegen.route(fabric, engine, lanes=4, seed=row.seed)
            continue
        routing = routegen.route(fabric, engine, lanes=4, seed=row.seed, sl_per_direction=published)
        assert row.status == ("hosts-only" if published else "safe")
        assert row.traffic != "uniform" or row.max_load == routegen.measure(routing).max_load
        assert row.max_load >= row.lower_bound
        router = shared_buffers(routing.lanes)
        run = routegen.simulate(routing, row.traffic, router=router, cycles=400, seed=row.seed)
        assert (row.lanes, row.saturation) == (routing.lanes, round(run.saturation, 4))


def test_a_port_has_the_same_buffer_on_any_number_of_lanes():
    assert {lanes * shared_buffers(lanes).buffer_flits for lanes in (1, 2, 4, 8)} == {shared_buffers(1).buffer_flits}
    assert all(lanes * shared_buffers(lanes).buffer_flits <= shared_buffers(1).buffer_flits for lanes in (3, 5, 6, 7))


def test_the_plots_show_the_mean_and_the_range_of_the_rows(found):
    plots = {plot.name: plot for plot in study_plots(found.rows)}
    assert {"torus-4x3-max-load", "torus-4x3-saturation", "dragonfly-3x1-tables"} <= plots.keys()
    figure = plots["torus-4x3-max-load"].figure
    assert [axes.get_title() for axes in figure.axes] == ["uniform", "permutation"]
    assert [text.get_text() for text in figure.legends[0].texts] == ["nue", "nue as published", "dor"]
    chosen = [row for row in found.rows if (row.fabric, row.engine, row.traffic) == ("torus:4x3", "nue", "uniform")]
    loads = [[row.max_load for row in chosen if row.failure_rate == rate] for rate in (0, 0.1)]
    axes = figure.axes[0]
    assert axes.lines[0].get_ydata().tolist() == [sum(each) / 2 for each in loads]
    assert [bar[:, 1].tolist() for bar in axes.collections[0].get_segments()] == [sorted(each) for each in loads]
    assert [len(line.get_xdata()) for line in axes.lines[1:4:2]] == [2, 0]  # filled only where it is safe


def test_a_deadlock_lowers_the_mean_saturation(found):
    row = found.rows[0]._replace(saturation=0.8)
    assert spread_of([row, row._replace(saturation=None, deadlock=True)], "saturation") == (0.4, 0, 0.8)


def test_the_figures_do_not_depend_on_threads_and_progress_is_told(monkeypatch):
    tables, shares = [], []
    for threads in ("1", "3"):
        monkeypatch.setenv("ROUTEGEN_THREADS", threads)
        with listening(lambda _, share: shares.append(share)):
            tables.append(untimed(routegen.study("torus:5x3", failure_rates=0.1, seeds=2, **QUICK).rows))
    assert tables[0] == tables[1]
    assert shares == [0, 0.25, 0.5, 0.75] * 2


def test_only_parts_with_the_same_inputs_are_taken_from_a_checkpoint(tmp_path):
    flows, dump = tmp_path / "flows.csv", tmp_path / "fabric"
    flows.write_text("host00000,host00005,1\n")
    routegen.write_fabric(routegen.generate("torus:3x3"), dump)

    def run(**changes):
        return routegen.study(dump, traffic=flows, checkpoint=tmp_path / "parts", **QUICK | changes)

    first = run()
    assert (first.resumed, run().rows, run(seeds=2).resumed) == (0, first.rows, 2)
    first.saved[0].write_text("[[")
    assert run().resumed == 1
    assert run(lanes=2).resumed == 0
    flows.write_text("host00000,host00004,2\n")
    assert run().resumed == 0
    routegen.write_fabric(routegen.generate("mesh:3x3"), dump)
    assert run().resumed == 0


def test_an_edited_engine_is_run_again(tmp_path, monkeypatch):
    monkeypatch.setitem(ENGINES, "mine", None)
    resumed = []
    for text in ("updown", "updown", "nue"):
        routegen.register_engine("mine", eval(f"lambda problem: routegen.route(problem.fabric, {text!r})"))
        resumed.append(routegen.study("torus:3x3", engines=["mine"], simulate=False, checkpoint=tmp_path).resumed)
    assert resumed == [0, 1, 0]


def test_the_command_resumes_after_ctrl_c_and_ranks_give_the_same_table(cli, tmp_path):
    words = ["benchmark", "torus:8x8", "--engine", "updown", "--fail-cables", "0", "5%", "--seeds", "60"]
    words += ["--no-simulate", "--json", "--csv"]
    command, parts = [sys.executable, ROOT / "cli.py", *words], tmp_path / "one.csv.partial"
    with subprocess.Popen([*command, "one.csv"], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as running:
        wait_for(lambda: list(parts.glob("*.json")), "the first part")
        running.send_signal(signal.SIGINT)
        assert "Run the same command to go on" in running.communicate()[1]
    kept = len(list(parts.glob("*.json")))
    resumed = json.loads(cli(*words, "one.csv").stdout)
    assert 0 < resumed["resumed"] == kept < len(resumed["rows"]) == 120
    launcher = [f"{sys.prefix}/bin/mpiexec", "-n", "2"]
    json.loads(subprocess.run([*launcher, *command, "two.csv"], cwd=tmp_path, capture_output=True, check=True).stdout)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one.csv", "two.csv"]
    one, two = (list(csv.DictReader((tmp_path / name).read_text().splitlines())) for name in ("one.csv", "two.csv"))
    assert [row | {"seconds": 0} for row in one] == [row | {"seconds": 0} for row in two]
    assert [float(row["max_load"]) for row in one] == [row["max_load"] for row in resumed["rows"]]


def test_names_stay_text_in_the_table_the_plots_and_the_terminal(tmp_path):
    named = routegen.study({"=1+1,$x^$/../\x1b": "mesh:3"}, **QUICK)
    routegen.write_table(named, tmp_path / "table.csv")
    assert next(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))["fabric"].startswith("'=1+1,")
    files = routegen.write_plots(named, tmp_path / "plots")
    assert {file.parent for file in files} == {tmp_path / "plots"}
    assert b"/Type3" not in files[0].read_bytes()
    assert "\x1b" not in "".join(study_lines(named))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seeds": 10**12}, "the limit is 100,000"),
        ({"seeds": 40_000, "failure_rates": [0, 0.1]}, "160,000 rows"),
        ({"seeds": 0}, "at least one"),
        ({"engines": []}, "at least one"),
        ({"seeds": [-1]}, "a seed must be"),
        ({"failure_rates": 2}, "from 0 to below 1"),
        ({"failure_rates": float("nan")}, "from 0 to below 1"),
        ({"failure_rates": 0.9}, "without splitting"),
        ({"traffic": ["uniform", "magic"]}, "there is no traffic"),
        ({"traffic": "-"}, "a pattern or a regular file"),
        ({"tables": "live", "failure_rates": 0.1}, "no failures"),
        ({"jobs": [routegen.Job("1", ("absent", "host00000"))]}, "absent"),
    ],
)
def test_bad_input_is_refused_before_any_routing(changes, message, monkeypatch):
    monkeypatch.delattr(study_module, "routed")
    with pytest.raises(routegen.InputError, match=message):
        routegen.study("torus:3x3", **QUICK | changes)


def test_a_study_that_does_not_fit_the_memory_is_refused(monkeypatch):
    monkeypatch.delattr(study_module, "routed")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1 << 20))
    with pytest.raises(routegen.InputError, match=r"torus:20x20: one routing needs about .* GiB"):
        routegen.study(["mesh:2", "torus:20x20"], **QUICK)
