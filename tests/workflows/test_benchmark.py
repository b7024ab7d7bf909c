import json
import shutil
import time
from dataclasses import replace

import numba
import numpy as np
import pytest
from hypothesis import given, settings

import routegen
from routegen.engines import ENGINES
from routegen.fabric.failures import without
from routegen.formats import lfts
from routegen.report.benchmark import advice, remarks
from routegen.runtime.limits import NO_ROUTE
from routegen.workflows import contenders
from tests.conftest import ROOT
from tests.support.fabrics import fabrics, shortest_paths

TREE = ROOT / "topologies" / "fattree-damaged.ibnetdiscover"


@pytest.fixture
def ring(tmp_path):
    """A ring under shortest paths, which have a credit loop, as the dumps of a running fabric."""
    routing = shortest_paths(routegen.generate("torus:7", hosts=2))
    routegen.write_fabric(routing.fabric, tmp_path / "ring")
    (tmp_path / "live").write_bytes(b"".join(lfts.render(routing)))
    return routing


def test_each_row_is_what_compute_gives_with_its_options(cli, tmp_path):
    cli("generate", "torus:5x5", "-o", "torus")
    found = json.loads(cli("benchmark", "torus", "--json", "--vls", 4, "--seed", 3, "--effort", "fast").stdout)
    rows = {row["name"]: row for row in found["entries"]}
    assert {name.split()[0] for name in rows} == set(ENGINES)
    assert {"dor", "dor (4 lanes)"} <= rows.keys()
    assert "dfsssp needs" in rows["dfsssp"]["reason"]
    loads = [row["figures"]["max_load"] for row in rows.values() if row["safe"]]
    assert loads == sorted(loads)
    assert found["best"] == next(iter(rows))
    for name in ("ranked", "dor (4 lanes)", "nue as published (4 lanes)"):
        made = json.loads(cli("compute", "torus", "--json", *rows[name]["options"].split()).stdout)
        assert made["lanes"] == rows[name]["lanes"]
        assert all(made["figures"][key] == rows[name]["figures"][key] for key in ("max_load", "ebb", "stretch"))
    cli("compute", "torus", *rows["dfsssp"]["options"].split(), code=1)


@settings(max_examples=15)
@given(fabrics)
def test_any_fabric_gets_safe_rows_over_one_true_bound(fabric):
    found = routegen.benchmark(fabric, {"shortest": shortest_paths(fabric)}, effort="fast", cycles=200)
    json.dumps(found.as_json(), allow_nan=False)
    assert len({entry.name for entry in found.entries}) == len(found.entries)
    assert all(
        entry.status == ("hosts-only" if "as published" in entry.name else "safe")
        for entry in found.entries
        if entry.options and entry.routing
    )
    figures = [entry.figures for entry in found.entries if entry.figures]
    (bound,) = {each.lower_bound for each in figures}
    assert all(each.max_load == pytest.approx(bound * (1 + each.gap)) for each in figures)
    assert found.best is found.entries[0]
    assert bool(found.best.simulation) == (len(fabric.hosts) > 1) != bool(found.best.not_simulated)


def test_unsafe_tables_are_rows_with_their_reason_and_never_best(ring):
    lossy = replace(ring, ports=ring.ports.copy())
    lossy.ports[ring.fabric.endpoints.lid[ring.fabric.hosts[0]]] = NO_ROUTE
    found = routegen.benchmark(ring.fabric, {"lossy": lossy, "updown": ring}, engines=["updown"])
    safe, looped, lost = found.entries
    assert (safe.name, looped.name, lost.name) == ("updown", "updown (given)", "lossy")
    assert looped.figures.max_load < safe.figures.max_load
    assert found.best is safe
    assert (
        looped.reason
        == "Credit loop of 7 cables on lane 0. It deadlocked in simulation, with 7 full buffers in a cycle"
    )
    assert (looped.saturation, looped.as_json()["froze"]) == (None, True)
    assert "routes to 1 LIDs fail" in lost.reason
    assert lost.figures is lost.simulation is None


def test_saturation_is_the_simulators_and_stays_under_what_the_highest_load_allows():
    fabric = routegen.generate("torus:8x8", hosts=2)
    found = routegen.benchmark(fabric, engines=["nue", "ranked"], lanes=1, seed=2, cycles=4000)
    for entry in found.entries:
        assert entry.saturation == routegen.simulate(entry.routing, cycles=4000, seed=2).saturation
        assert 0.3 < entry.saturation / (127 / entry.figures.max_load) < 1.05
    assert found.entries[0].saturation > 1.5 * found.entries[1].saturation


def test_a_row_is_what_simulate_gives_for_the_same_tables():
    (entry,) = routegen.benchmark(routegen.generate("torus:3x3"), engines=["updown"]).entries
    assert entry.simulation.points == routegen.simulate(entry.routing).points


def test_a_row_that_simulates_better_than_the_first_is_pointed_out(ring):
    found = routegen.benchmark(ring.fabric, engines=["ranked", "updown"], lanes=1, cycles=500)
    first, second = found.entries
    for factor, said in ((1.05, False), (1.2, True)):
        later = replace(second, simulation=replace(second.simulation, saturation=factor * first.saturation))
        assert any("saturates later" in line for line in remarks(replace(found, entries=(first, later)))) == said


def test_simulation_can_be_shortened_or_skipped(cli, ring):
    (row,) = json.loads(cli("benchmark", "ring", "--engine", "updown", "--cycles", 300, "--json").stdout)["entries"]
    assert row["simulation"]["cycles"] == 300
    out = cli("report", "live", "--fabric", "ring", "--no-simulate", code=1).stdout
    assert out.startswith("live is not safe: it has a credit loop.\n")
    assert "Simulated" not in out


def test_tables_with_one_file_name_keep_their_folders(ring, tmp_path):
    (tmp_path / "old").mkdir()
    paths = [tmp_path / "live", shutil.copy(tmp_path / "live", tmp_path / "old")]
    found = routegen.benchmark(ring.fabric, paths, engines=[], simulate=False)
    assert [entry.name for entry in found.entries] == list(map(str, paths))


def test_given_tables_get_the_verdict_of_verify(ring, tmp_path):
    fabric = routegen.route(ring.fabric).fabric
    routegen.write_bundle(routegen.route(fabric), tmp_path / "bundle")
    switch = fabric.endpoints.ports[1]
    moved = replace(fabric, addresses={**fabric.addresses, switch: fabric.addresses[switch]._replace(lid=99)})
    trunk = next(cable for cable in fabric.cables if {cable.a.node, cable.b.node} <= fabric.switch_index.keys())
    cases = [(ring.fabric, "live"), (fabric, "bundle"), (moved, "bundle"), (without(fabric, [trunk]), "bundle")]
    verdicts = []
    for cabling, tables in cases:
        routegen.write_fabric(cabling, tmp_path / "now")
        expected = routegen.audit(tmp_path / "now", tmp_path / tables)
        (row,) = routegen.assess(tmp_path / tables, tmp_path / "now", simulate=False).as_json()["entries"]
        assert row["verdict"].items() <= expected.items()
        assert row["figures"] == expected["figures"]
        verdicts.append(row["safe"])
    assert verdicts == [False, True, False, False]


def test_routing_time_leaves_out_compiling(monkeypatch):
    routing, kernel, runs = shortest_paths(routegen.generate("mesh:2")), numba.njit(lambda: 1), []

    def route(*_, **__):
        runs.append(time.perf_counter())
        kernel()
        runs.append(time.perf_counter())
        return routing

    monkeypatch.setattr(contenders, "route", route)
    entry = contenders.routed(routing.fabric, contenders.Contender("updown", "updown", 1), contenders.Conditions())
    assert entry.seconds < (runs[1] - runs[0]) / 2


def test_the_terminal_shows_the_verdict_first_and_a_row_each(cli, tmp_path, ring):
    out = cli("benchmark", "ring", "--tables", "live", "--engine", "LASH", "--engine", "nue", "--vls", 1).stdout
    lines = out.splitlines()
    assert lines[:2] == [
        "live is not safe: it has a credit loop, and it deadlocked in simulation.",
        "nue does best, and is safe on 1 lane.",
    ]
    table = out.split("\n\n")[1].splitlines()
    assert [row.split()[:2] for row in table[1:]] == [["nue", "yes"], ["live", "NO"], ["lash", "refuses"]]
    assert "deadlocks" in table[2]
    assert "for 20,000 cycles at each load" in out
    assert "lash: lash needs 2 lanes" in out
    assert not list(tmp_path.glob("*.html"))


def test_exit_codes_and_pages(cli, tmp_path, ring):
    assert "No engine" in cli("benchmark", TREE, "--engine", "dor", "-o", "none.html", code=1).stdout
    assert not json.loads(cli("report", "live", "--fabric", "ring", "--json", code=1).stdout)["best"]
    routegen.compute(TREE, tmp_path / "tree.routes", engine="updown")
    assert cli("report", "tree.routes/").stdout.endswith("Wrote tree.routes.html\n")
    assert {page.name for page in tmp_path.glob("*.html")} == {"none.html", "live.html", "tree.routes.html"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("benchmark ring -o ring", "ring: a page's name ends in .html"),
        ("benchmark ring --engine magic", "there is no engine 'magic'"),
        ("benchmark ring --tables absent", "absent: cannot read it"),
        ("benchmark ring --cycles 0", "cycles must be a whole number from 100"),
        ("benchmark ring --fail-cables some", "a failure rate is a number"),
        ("benchmark ring --csv ring", "is the input"),
        ("report live", "give its dump with --fabric"),
        ("report ring", "ring: this is a fabric, and holds no tables"),
        ("report live --fabric ring --no-simulate -o ring/page.html", "cannot write"),
    ],
)
def test_bad_input_is_one_message(cli, ring, arguments, message):
    done = cli(*arguments.split(), code=2)
    assert message in done.stderr
    assert not done.stdout


@pytest.mark.parametrize("engine", ["ranked", "dfsssp", "updown"])
def test_the_advice_asks_for_no_lane_that_the_tables_do_not_use(engine):
    found = routegen.benchmark("fattree2:4x2", engines=[engine], simulate=False)
    assert [command for _, command in advice(found)] == [f"routegen compute fattree2:4x2 --engine {engine}"]
    assert np.array_equal(found.best.routing.ports, routegen.route(found.fabric, engine).ports)


def test_the_advice_fits_given_tables(ring):
    assert "To get safe tables" in next(advice(routegen.assess(ring, simulate=False)))[0]
    good = routegen.route(routegen.generate("torus:6x6"))
    found = routegen.benchmark(good.fabric, {"live": good}, engines=["updown"], simulate=False)
    assert "keep those tables" in next(advice(found))[0]


def test_traffic_sets_the_loads_and_the_simulation_and_one_row_is_told_it():
    found = routegen.benchmark("torus:4x4", engines=["ranked"], lanes=1, traffic="shift:5", cycles=400)
    rows = {entry.name: entry for entry in found.entries}
    assert rows["ranked for the traffic"].figures.max_load <= rows["ranked"].figures.max_load < 5
    assert rows["ranked for the traffic"].options == "--engine ranked --traffic shift:5"
    assert {entry.simulation.traffic for entry in found.entries} == {"shift:5"}


def test_jobs_get_their_rates_and_a_row_that_is_routed_for_them(cli, tmp_path):
    order = np.random.default_rng(1).permutation(32)
    (tmp_path / "jobs").write_text(
        "".join(f"{job} {','.join(f'host{each:05}' for each in order[job::2])}\n" for job in (0, 1))
    )
    words = "benchmark", "fattree2:8x4", "--engine", "ranked", "--jobs", "jobs", "--no-simulate"
    told, plain = json.loads(cli(*words, "--json").stdout)["entries"]
    assert told["name"] == "ranked for the jobs"
    assert told["jobs"]["mean"]["ring"] == 1 > plain["jobs"]["mean"]["ring"]
    cli(*cli(*words).stdout.splitlines()[-1].partition(": routegen ")[2].split(), "-o", "bundle")
    (made,) = json.loads(cli("report", "bundle", "--no-simulate", "--json").stdout)["entries"]
    assert made["jobs"] == told["jobs"]


def test_a_routing_of_another_fabric_is_refused(ring):
    with pytest.raises(routegen.InputError, match="mine: this routing is for another fabric"):
        routegen.benchmark(TREE, {"mine": ring})


def test_a_real_clusters_tables_beside_the_engines(real_dumps):
    found = routegen.benchmark(real_dumps / "avakas.ports", real_dumps / "avakas.ibroutes", engines=["ranked"])
    ours, theirs = found.entries
    assert ours.name == "ranked"
    assert theirs.figures.max_load == np.max(routegen.channel_loads(theirs.routing)) > ours.figures.max_load
