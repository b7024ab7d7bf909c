import json
import shutil

import pytest

import routegen
from routegen.fabric.failures import trunks_of, without


@pytest.fixture
def installed(tmp_path):
    """A fat tree's bundle in `routes`, merged with a site's options, and dumps of it whole and with a cable lost."""
    routing = routegen.route(routegen.generate("fattree2:8x4"))
    (tmp_path / "site.conf").write_text("sm_priority 7\n")
    routegen.write_bundle(routing, tmp_path / "routes", opensm_conf=tmp_path / "site.conf")
    (tmp_path / "site.conf").unlink()
    routegen.write_fabric(routing.fabric, tmp_path / "whole")
    routegen.write_fabric(without(routing.fabric, trunks_of(routing.fabric)[9:10]), tmp_path / "cut")
    return routing


def test_repair_agrees_with_diff_and_keeps_the_options_and_lids(cli, tmp_path, installed):
    found = json.loads(cli("repair", "cut", "routes", "-o", "new", "--json").stdout)
    differs = json.loads(cli("diff", "routes", "new", "--json", code=1).stdout)
    assert found["changed_entries"] == differs["changed_entries"] > 0
    assert (found["safe"], found["transition_safe"], found["safe_steps"]) == (True, False, 2)
    cli("verify", "cut", "new", "--strict")
    for name in ("opensm.conf", "guid2lid"):
        assert (tmp_path / "new" / name).read_text() == (tmp_path / "routes" / name).read_text()
    assert (tmp_path / "new" / "opensm.conf").stat().st_mode & 0o077 == 0

    assert "The transition is safe." in cli("repair", "whole", "routes", "-o", "new").stdout
    assert not (tmp_path / "new" / "step-1").exists()


def test_in_place_there_are_no_steps(cli, tmp_path, installed):
    assert "drain the jobs" in cli("repair", "cut", "routes", "-o", "routes").stdout
    assert not (tmp_path / "routes" / "step-1").exists()
    assert routegen.audit(tmp_path / "cut", tmp_path / "routes")["safe"]


def test_install_takes_the_steps_and_refuses_an_unsafe_way_back(cli, tmp_path, installed):
    shutil.copytree(tmp_path / "routes", tmp_path / "earlier", symlinks=True)
    done, _ = routegen.repair_bundle(tmp_path / "cut", tmp_path / "routes", tmp_path / "new")
    options = "--settle", 0, "--reload", "cat routes/opensm-lfts.dump >> loaded"
    cli("install", "new", *options)
    tables = [(tmp_path / name / "opensm-lfts.dump").read_text() for name in ("new/step-1", "new")]
    assert (tmp_path / "loaded").read_text() == "".join(tables)
    assert (routegen.read_bundle(tmp_path / "routes").ports == done.routing.ports).all()
    assert (tmp_path / "routes" / "opensm.conf").stat().st_mode & 0o077 == 0

    assert "Drain the jobs" in cli("install", "earlier", *options, code=1).stderr
    cli("install", "earlier", *options, "--drained")
    assert (routegen.read_bundle(tmp_path / "routes").ports == installed.ports).all()


def test_install_refuses_other_lids(tmp_path, installed):
    other = routegen.route(routegen.generate("fattree2:8x4", hosts=3))
    routegen.write_bundle(other, tmp_path / "other", install_dir=tmp_path / "routes")
    with pytest.raises(routegen.InputError, match="restart of OpenSM"):
        routegen.install(tmp_path / "other", "true", drained=True)


def test_watch_once(cli, installed):
    options = "watch", "routes", "--reload", "true", "--interval", 0, "--settle", 0, "--once"
    assert "Restored the routes" in cli(*options, "--discover", "cat cut").stdout
    assert json.loads(cli(*options, "--file", "cut", "--json").stdout)["kind"] == "unchanged"
    assert "Failed: `false` exited with 1" in cli(*options, "--discover", "false", code=2).stdout
    assert "--discover" in cli(*options, code=2).stderr
