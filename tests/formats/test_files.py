"""Nothing overwrites its own input or a file inside a bundle."""

import os
import shutil
from pathlib import Path

import pytest

import routegen
from routegen.formats.files import check_output, protecting_inputs, read_lines, replace_files

FABRIC = routegen.generate("mesh:2x2")


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("folder").mkdir()
    routegen.write_fabric(FABRIC, "folder/ibdiagnet2.ibnetdiscover")
    routegen.write_fabric(FABRIC, "dump")
    Path("soft").symlink_to("dump")
    os.link("dump", "hard")


@pytest.mark.parametrize("name", ["dump", "soft", "hard", "folder/../dump"])
def test_an_input_is_safe_under_any_name(name):
    before = Path("dump").read_bytes()
    with pytest.raises(routegen.OutputError, match="is the input dump"):
        routegen.write_fabric(routegen.read_fabric("dump"), name)
    with protecting_inputs(), pytest.raises(routegen.OutputError, match="is the input dump"):
        read_lines("dump")
        replace_files({Path("new"): [b""], Path(name): [b""]})
    assert Path(name).read_bytes() == before and not Path("new").exists()
    replace_files({Path(name): [b"no input now"]})


def test_a_file_in_an_input_folder_is_safe_but_a_new_one_may_join_it():
    check_output("folder/new", "folder")
    replace_files({Path("folder/ibdiagnet2.pm"): [b"counters"]})
    with protecting_inputs(), pytest.raises(routegen.OutputError, match="inside the input folder"):
        routegen.write_fabric(routegen.read_fabric("folder"), "folder/ibdiagnet2.pm")


def test_the_files_of_a_bundle_and_of_its_plain_copy_are_safe():
    routegen.write_bundle(routegen.route(FABRIC, "updown"), "routes")
    shutil.copytree("routes", "copy")
    Path("link").symlink_to("routes/guid2lid")
    for name in ("routes/opensm.conf", "routes/.current/report.json", "routes/.current/new", "copy/guid2lid", "link"):
        with pytest.raises(routegen.OutputError, match="inside a bundle"):
            routegen.write_fabric(FABRIC, name)
    with pytest.raises(routegen.OutputError, match="inside a bundle"):
        routegen.export("routes", "ibdmchk", "routes/.current")
    assert routegen.verify(routegen.read_bundle("routes")).safe and routegen.read_bundle("copy")


def test_generate_refuses_with_exit_code_2(cli):
    assert "is the input dump" in cli("generate", "dump", "--fail-cables", 1, "-o", "hard", code=2).stderr
