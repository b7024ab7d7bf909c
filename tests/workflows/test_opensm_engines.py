from dataclasses import replace

import pytest

import routegen
from routegen.analysis.dependencies import loops_between_hosts
from routegen.fabric.lids import assign_lids, with_lmc
from routegen.report.benchmark import comparison_lines
from routegen.routing.model import Levels
from routegen.workflows import emulated_subnet
from routegen.workflows.opensm_engines import route_with_opensm

pytestmark = pytest.mark.usefixtures("opensm")


@pytest.mark.parametrize("engine", ["dfsssp", "lash", "nue"])
def test_the_sls_that_opensm_hands_out_are_what_keeps_its_tables_free_of_loops(engine):
    routing = route_with_opensm(assign_lids(routegen.generate("torus:7")), engine, 5).routing
    assert 1 < routing.lanes <= 4
    assert not loops_between_hosts(routing)
    assert loops_between_hosts(replace(routing, levels=Levels.single(routing.fabric)))


def test_each_engine_gets_a_row_and_minhop_its_credit_loop(monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", "libm.so.6")
    found = routegen.benchmark("torus:7", engines=["ranked"], lanes=1, opensm=True, simulate=False)
    rows = {entry.name.removeprefix("OpenSM "): entry for entry in found.entries}
    assert [rows[name].status for name in ("ranked", "minhop", "nue", "lash")] == ["safe", "unsafe", "safe", "refused"]
    assert "Lane requirements (2) exceed" in rows["lash"].reason
    assert rows["minhop"].figures.stretch == 1
    assert "the best safe engine of OpenSM" in "".join(comparison_lines(found))


def test_ftree_is_told_the_roots_and_hosts_of_a_real_damaged_tree():
    fabric = routegen.fail(routegen.generate("fattree2:6x3", rate="4xNDR"), cables=1)
    sharp = fabric.endpoints.ports[fabric.hosts[0]].node
    nodes = {**fabric.nodes, sharp: fabric.nodes[sharp]._replace(name='Aggregation Node "\n')}
    routing = route_with_opensm(assign_lids(replace(fabric, nodes=nodes)), "ftree", 8).routing
    assert routegen.measure(routing).stretch == 1


def test_sls_that_cannot_be_read_are_not_guessed():
    fabric = with_lmc(routegen.generate("torus:7"), 1)
    run = route_with_opensm(fabric, "nue", 8)
    assert "differ between the LIDs" in run.levels_unknown
    found = routegen.benchmark(fabric, engines=[], opensm=True, cycles=200)
    (row,) = (row for row in found.rows if row.engine == "OpenSM nue")
    assert (row.status, row.lanes, row.saturation) == ("unverified", None, None)
    assert row.max_load >= row.lower_bound > 0


def test_a_missing_program_is_named_before_any_work(monkeypatch):
    monkeypatch.setattr(emulated_subnet, "SEARCH_PATH", "")
    with pytest.raises(routegen.InputError, match="opensm is not installed"):
        routegen.benchmark("mesh:2", opensm=True)
