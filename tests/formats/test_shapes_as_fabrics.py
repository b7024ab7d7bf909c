import json

import pytest

import routegen


def test_a_shape_serves_wherever_a_fabric_does(cli, tmp_path):
    assert json.loads(cli("info", "torus:4x3", "--json").stdout)["switches"] == 12
    _, report = routegen.compute("torus:4x3", tmp_path / "bundle", engine="updown")
    assert report["safe"] and routegen.audit("torus:4x3", tmp_path / "bundle")["safe"]
    assert "cables_lost" in cli("diff", "torus:4x3", "mesh:4x3", "--json").stdout


def test_a_file_comes_before_a_shape_and_a_mistake_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    routegen.write_fabric(routegen.generate("mesh:2"), "torus:5")
    assert len(routegen.read_fabric("torus:5").switches) == 2
    assert len(routegen.read_fabric("Torus:6", hosts=3).hosts) == 18
    for text, message in (("tours:4x4", "there is no shape 'tours'"), ("dump-12:30.txt", "cannot read it")):
        with pytest.raises(routegen.InputError, match=message):
            routegen.read_fabric(text)
