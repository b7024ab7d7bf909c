"""Past each limit of docs/limits.md the refusal is clear, within the least `ulimit -v` that routegen runs under."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from routegen.runtime import limits
from tests.conftest import ROOT
from tests.robustness.samples import BUNDLE

MODEST = f"-v {768 << 10}"  # KiB, as docs/limits.md advises
FABRIC, TABLES = BUNDLE / "fabric.ibnetdiscover", BUNDLE / "opensm-lfts.dump"

# Each reader, as a call on `path`. They share one process, since most of a refusal's time is spent on starting it.
READERS = {
    "dump": "routegen.read_fabric(path)",
    "graph.edges": "routegen.read_fabric(path)",
    "graph.graphml": "routegen.read_fabric(path)",
    "traffic": "routegen.read_traffic(path, fabric)",
    "site.conf": "opensm_conf.Site.read(path)",
    "report.json": "manifest.read_report(path)",
    "policy": "qos_policy.read(path, fabric)",
    "multicast": "multicast_tables.read_mfts(path, fabric)",
    "tables": "lfts.read(path, fabric)",
    "matrix": "lid_matrix.read(path, fabric)",
    "path-sl": "service_levels.with_levels(routing, path, None)",
    "sl2vl": "service_levels.with_levels(routing, None, path)",
}
READ_EACH = f"""
import json, sys, routegen
from routegen.bundle import manifest
from routegen.formats import lfts, lid_matrix, multicast_tables, opensm_conf, qos_policy, service_levels
routing = routegen.read_bundle({str(BUNDLE)!r})
fabric = routing.fabric
for path, call in json.loads(sys.argv[1]).items():
    try:
        eval(call)
    except routegen.InputError as error:
        print(error)
"""


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("ROUTEGEN_THREADS", "1")


def refusals(readers, bomb, folder):
    for name in readers:
        (folder / name).symlink_to(bomb)
    command = ["sh", "-c", f'ulimit {MODEST} && exec "$@"', "-", sys.executable, "-c", READ_EACH, json.dumps(readers)]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert [line.partition(":")[0] for line in done.stdout.splitlines()] == list(readers)
    return done.stdout.splitlines()


def bomb_of(text, folder, start=b""):
    """Eight gibibytes, in members of gzip that each hold four mebibytes."""
    (folder / "bomb").write_bytes(gzip.compress(start) + gzip.compress(text * ((4 << 20) // len(text))) * 2048)
    return folder / "bomb"


@pytest.mark.parametrize("text", [b"x", b"\n"], ids=["one line", "blank lines"])
def test_a_gzip_bomb(text, tmp_path):
    assert all("over the limit of" in line for line in refusals(READERS, bomb_of(text, tmp_path), tmp_path))


def test_a_gzip_bomb_of_long_lines(tmp_path):
    streamed, bomb = {name: READERS[name] for name in ("tables", "matrix")}, bomb_of(b"#" * 4095 + b"\n", tmp_path)
    assert all("256 MiB for a table of this fabric" in line for line in refusals(streamed, bomb, tmp_path))


def test_a_file_without_end(tmp_path):
    assert all(re.search("over the limit of|NUL bytes", line) for line in refusals(READERS, "/dev/zero", tmp_path))


@pytest.mark.parametrize(
    ("reader", "entry", "limit"),
    [
        ("tables", b"0x0001 001\n", "98,304 entries"),
        ("tables", b"0x0001 : UNREACHABLE\n", "98,304 entries"),
        ("path-sl", b"0x0200000100000000 1 0\n", "lines for a table of this fabric"),
    ],
)
def test_a_bomb_of_good_entries(reader, entry, limit, tmp_path):
    bomb = bomb_of(entry, tmp_path, TABLES.read_bytes() * (reader == "tables"))
    assert limit in refusals({reader: READERS[reader]}, bomb, tmp_path)[0]


def test_a_line_without_end_on_standard_input(cli):
    with subprocess.Popen(["sh", "-c", r"exec tr '\0' x < /dev/zero"], stdout=subprocess.PIPE) as writer:
        refused = cli("verify", FABRIC, "-", stdin=writer.stdout, ulimit=MODEST, code=2)
    assert "standard input:1: this line is over the limit" in refused.stderr


def test_a_file_of_a_bundle_without_end(cli, tmp_path):
    shutil.copytree(BUNDLE, tmp_path / "routes", ignore=lambda *_: [TABLES.name])
    (tmp_path / "routes" / TABLES.name).symlink_to("/dev/zero")
    assert "is missing" in cli("verify", FABRIC, "routes", ulimit=MODEST, code=2).stderr


def ring(switches, lmc):
    """Each has 200 hosts."""
    for switch in range(switches):
        yield f'Switch 254 "s{switch}"\n' + "".join(f'[{port}] "h{switch}-{port}"[1]\n' for port in range(1, 201))
        yield f'[253] "s{(switch + 1) % switches}"[254]\n[254] "s{(switch - 1) % switches}"[253]\n'
        yield from (f'Ca 1 "h{switch}-{port}"\n[1] "s{switch}"[{port}] # lid 0 lmc {lmc}\n' for port in range(1, 201))


FILES = {
    "lids": lambda: ring(2, 7),
    "ports": lambda: ['Switch 255 "a"\n'],
    "lids.edges": lambda: (f"{switch} {switch + 1}\n" for switch in range(500_000)),
    "ports.edges": lambda: ["a b\n"] * 500_000,
}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compute lids", "51,202 LIDs, and InfiniBand has 49,151"),
        ("compute ports", "ports:1: a node has 1 to 254 ports"),
        ("info lids.edges", "lids.edges:49151: .* 49,151 LIDs"),
        ("info ports.edges", "ports.edges:255: .* 254 ports"),
        ("generate torus:1000x1000x1000 -o out", "49,151 LIDs"),
        ("generate torus:8 --hosts 999999999 -o out", "InfiniBand has 49,151"),
        ("generate hyperx:300 -o out", "at most 254"),
        ("generate random:40000x250 -o out", "InfiniBand has 49,151"),
        ("generate fattree3:196 -o out", "needs 1,930,404 LIDs"),
        ("simulate torus:2048x2049", "2 to 4,194,304 nodes"),
        ("simulate hypercube:22 --adaptive-lanes 7", "the limit is 134,217,728"),
        ("simulate torus:4 --cycles 9999999999", "must be a whole number"),
    ],
)
def test_past_a_limit(cli, tmp_path, command, message):
    if (name := command.split()[1]) in FILES:
        (tmp_path / name).write_text("".join(FILES[name]()))
    assert re.search(message, cli(*command.split(), ulimit=MODEST, code=2).stderr)


def test_within_the_limits_but_not_the_memory(cli):
    assert "not enough memory" in cli("simulate", "torus:128x128x128", ulimit=MODEST, code=2).stderr


def test_ordinary_commands_work_in_the_least_address_space(cli):
    dump = ROOT / "topologies" / "torus.ibnetdiscover"
    for command in (
        ["compute", dump, "-o", "routes"],
        ["verify", dump, "routes"],
        ["simulate", "routes", "--load", 0.1],
    ):
        cli(*command, ulimit=MODEST)


def test_the_manual_states_the_limits_in_force():
    page = (ROOT / "docs" / "limits.md").read_text()
    counts = "LID", "PORTS", "HOPS", "TURNS", "SPARE_LINES", "ENTRY_BYTES", "SIMULATED_NODES", "SIMULATED_BUFFERS"
    assert all(
        f" {getattr(limits, f'MAX_{name}'):,} " in page
        for name in (*counts, "TICKS", "MARKINGS", "LIST_LINE", "LISTED_NAMES")
    )
    sizes = "MAX_TEXT_BYTES", "MAX_TABLE_LINE"
    assert all(f" {getattr(limits, name) >> 20} MiB" in page for name in sizes)
