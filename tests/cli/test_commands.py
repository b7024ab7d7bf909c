import json
import os
import pty
import re
import resource
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

import routegen
from routegen.engines import ENGINES
from routegen.fabric.generate import SHAPES
from tests.conftest import ROOT
from tests.support.opensm import wait_for

SAMPLE = ROOT / "topologies" / "fattree-damaged.ibnetdiscover"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_compute_prints_the_verdict_the_figures_and_how_to_deploy(cli, tmp_path):
    (tmp_path / "site.conf").write_text("sm_priority 5\n")
    out = cli("compute", SAMPLE, "--opensm-conf", "site.conf").stdout
    assert re.search(r"Safe on 1 lane.*\nHighest load .* lower bound of [\d.]+\nEffective bisection.* 0\.\d+", out)
    bundle = tmp_path / "fattree-damaged.routes"
    assert re.findall(r"^  (.*)", out, re.MULTILINE) == [f"routegen deploy {bundle}"]
    files = cli("export", bundle, "--format", "ibdmchk", "-o", "check").stdout.split()
    assert sorted(files) == sorted(str(path.relative_to(tmp_path)) for path in (tmp_path / "check").iterdir())


def test_json_from_standard_input(cli, tmp_path):
    dump = cli("generate", "torus", "5x3", "--hosts", 2, "--fail-cables", 1, "--shuffle-ports").stdout.encode()
    info = json.loads(cli("info", "-", "--json", input=dump).stdout)
    assert (info["switches"], info["adapters"], info["cables"]) == (15, 30, 59)
    report = json.loads(cli("compute", "-", "--json", "--engine", "lash", "--vls", 8, input=dump).stdout)
    assert report["safe"]
    assert report["seconds"].keys() >= {"read", "route", "verify", "write"}
    assert json.loads((tmp_path / "fabric.routes" / "report.json").read_text()).items() <= report.items()


def test_a_study_is_marked_and_cannot_be_deployed(cli, tmp_path):
    cli("generate", "torus:5x5", "-o", "torus.graphml")
    out = cli("compute", "torus.graphml", "--engine", "nue", "--vls", 8, "--sl-per-direction").stdout
    assert "For study only" in out
    assert "closed by replies" in out
    assert "routegen deploy" not in out
    assert not (tmp_path / "torus.routes" / "opensm.conf").exists()


TWO_PIECES = 'Switch 2 "a"\n[1] "x"[1]\nHca 2 "x"\n[1] "a"[1]\n[2] "b"[1]\nSwitch 2 "b"\n[1] "x"[2]\n'


@pytest.mark.parametrize(
    ("text", "options", "code", "message"),
    [
        ("", [], 2, "bad: the file is empty"),
        (SAMPLE.read_text()[:5000], [], 2, r"bad:\d+: .*cut off"),
        (TWO_PIECES, [], 2, "bad: the fabric is in 2 pieces"),
        ('Ca 1 "x"\n', [], 2, "bad: the fabric has no switch"),
        (SAMPLE.read_text(), ["--engine", "dor"], 1, "dor needs a mesh"),
        (SAMPLE.read_text(), ["--engine", "magic"], 2, "no engine 'magic'"),
        (SAMPLE.read_text(), ["--sm", "0x99"], 2, "no port has the GUID"),
        (SAMPLE.read_text(), ["--traffic", "absent.csv"], 2, "absent.csv: cannot read it: No such file"),
    ],
    ids=range(8),
)
def test_a_failure_is_one_message_and_leaves_the_earlier_bundle(cli, tmp_path, text, options, code, message):
    routegen.compute(SAMPLE, tmp_path / "bundle", engine="updown")
    before = snapshot(tmp_path / "bundle")
    (tmp_path / "bad").write_text(text)
    done = cli("compute", "bad", "-o", "bundle", "--json", *options, code=code)
    assert re.fullmatch(f"routegen: .*{message}.*\n", done.stderr)
    assert not done.stdout
    assert snapshot(tmp_path / "bundle") == before


def test_a_disk_that_takes_no_more_leaves_the_earlier_bundle(cli, tmp_path):
    cli("compute", SAMPLE, "-o", "bundle", "--engine", "updown")
    before = snapshot(tmp_path)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    for folder in ("bundle", "fresh"):
        done = cli("compute", SAMPLE, "-o", folder, "--engine", "updown", code=2, preexec_fn=limit)
        assert re.fullmatch(f"routegen: {folder}: cannot write: .*unchanged\n", done.stderr)
    assert snapshot(tmp_path) == before
    assert not (tmp_path / "fresh").exists()


@pytest.mark.parametrize("stage", [b"Negotiating", b"Writing the tables"])
def test_a_terminal_shows_progress_and_ctrl_c_leaves_the_earlier_bundle(tmp_path, stage):
    routegen.compute(SAMPLE, tmp_path / "bundle")
    before = snapshot(tmp_path / "bundle")
    routegen.write_fabric(routegen.fail(routegen.generate("fattree3:32"), cables=9), tmp_path / "large")
    ours, theirs = pty.openpty()
    effort = "best" if stage == b"Negotiating" else "fast"
    command = [sys.executable, ROOT / "cli.py", "compute", "large", "-o", "bundle", "--effort", effort]
    with subprocess.Popen(command, cwd=tmp_path, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while stage not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 130
    assert b"routegen: interrupted" in shown
    assert b"Traceback" not in shown
    assert snapshot(tmp_path / "bundle") == before


def test_a_killed_run_leaves_the_earlier_bundle_and_the_next_tidies_up(tmp_path):
    routegen.compute(SAMPLE, tmp_path / "bundle", engine="updown")
    routegen.write_fabric(routegen.generate("fattree3:28"), tmp_path / "large")
    command = [sys.executable, ROOT / "cli.py", "compute", "large", "-o", "bundle", "--engine", "updown"]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        wait_for(lambda: len(list((tmp_path / "bundle").glob(".bundle-*"))) == 2, "the draft")
        process.kill()
    assert routegen.verify(routegen.read_bundle(tmp_path / "bundle")).safe
    routegen.compute(SAMPLE, tmp_path / "bundle", engine="updown")
    assert len(list((tmp_path / "bundle").glob(".bundle-*"))) == 1


def test_names_stay_text_on_the_terminal(cli, tmp_path):
    text = SAMPLE.read_text().replace("leaf-0-0", "[red]\x1b[2J\u00e9").replace("4xEDR", "1xSDR", 1)
    (tmp_path / "dump").write_text(text, encoding="utf-8")
    assert '"[red]\\x1b[2J\\xe9"' in cli("info", "dump", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_help_lists_all_and_imports_nothing_heavy(cli):
    done = cli("generate", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert all(f"{name}:{shape.sizes}" in done.stdout for name, shape in SHAPES.items())
    assert "typer" in done.stderr
    assert not re.search("numba|scipy|numpy", done.stderr)
    assert list(json.loads(cli("engines", "--json").stdout)) == list(ENGINES)


@pytest.mark.parametrize("arguments", [("info", SAMPLE), ("generate", "torus:3"), ("--help",), ("--version",)])
def test_a_closed_pipe_is_no_verdict(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, ROOT / "cli.py", *arguments], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


def test_nor_is_a_closed_standard_output(cli):
    assert "is closed" in cli("info", SAMPLE, code=2, preexec_fn=lambda: os.close(1)).stderr
