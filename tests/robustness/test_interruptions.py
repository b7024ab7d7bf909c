import json
import subprocess
import sys
import tempfile

import pytest

import routegen
from routegen.operations.subnet_manager import output_of
from tests.conftest import ROOT
from tests.robustness.interruptions import COMMANDS, UNSHARE


def states(*trials):
    """In a process of its own, since forking one with threads is not safe."""
    command = [sys.executable, "-m", "tests.robustness.interruptions", *trials, "--count", "8"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return {(line["trial"], line["command"]): line["found"] for line in map(json.loads, done.stdout.splitlines())}


def test_killed_and_racing_runs_leave_one_whole_bundle():
    found = states("kill", "ctrl-c", "race")
    assert all(sum(found["kill", command].values()) == 8 for command in COMMANDS)
    assert {state for command in COMMANDS for state in found["kill", command]} >= {"old", "new"}


def test_a_full_disk_leaves_one_whole_bundle(tmp_path):
    if subprocess.run(
        [*UNSHARE, "mount", "-t", "tmpfs", "none", tmp_path], capture_output=True, check=False
    ).returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    found = states("fill")
    assert all(found["fill", command].get("old") for command in COMMANDS)


def test_a_failed_write_is_a_message_and_leaves_the_bundle(cli, tmp_path):
    """Where no small disk can be mounted, a limit on the size of files still makes a write fail."""
    arguments = "compute", ROOT / "topologies" / "torus.ibnetdiscover", "-o", "routes", "--engine"
    cli(*arguments, "updown")
    assert "cannot write" in cli(*arguments, "updown", "--seed", 2, ulimit="-f 8", code=2).stderr
    assert routegen.read_bundle(tmp_path / "routes").settings["seed"] == 1


def test_a_full_disk_under_standard_output_is_a_message():
    command = ["sh", "-c", '"$@" > /dev/full', "-", sys.executable, ROOT / "cli.py", "generate", "mesh:2", "-o", "-"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, "routegen: No space left on device")


def test_no_room_for_a_temporary_file_is_a_failure_that_watch_outlives(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(routegen.OutputError, match="temporary files"), output_of("true"):
        pass
