"""The docs' examples run. The operator's guide and the README's deployment have tests of their own."""

import re
import subprocess
import sys

import pytest

import routegen
from routegen.engines import ENGINES
from routegen.sim import traffic
from tests.conftest import ROOT
from tests.support.opensm import Subnet

PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
BLOCKS = {name: re.findall(r"(?ms)^```(\w*)\n(.*?)^```", text) for name, text in PAGES.items()}
SCRIPTS = {
    name: script
    for name, blocks in BLOCKS.items()
    if name not in ("README.md", "operating.md", "operating-with-bundles.md")
    and (script := "".join(text for kind, text in blocks if kind in ("", "sh") and "routegen " in text))
}
EXAMPLES = [text for blocks in BLOCKS.values() for kind, text in blocks if kind == "python"]
# What a page cannot know of a site, or would take minutes.
STAND_INS = {
    "/etc/opensm": "etc",
    "node01 0x0002c90300000011": "host00001 0x0200000200000501",
    "16x16x16x16x16": "4x4x4",
    "routegen dimensions": "routegen dimensions --nodes 512 --message 512",
    "srun --mpi=pmi2": "mpiexec -n 2",
    "pip install '.[mpi]'": "",
    "--fail-cables 0 2% 5% 10% --seeds 5": "--fail-cables 5% --engine updown --no-simulate",
}
PROGRAMS = {
    # That two routings differ is no failure of an example.
    "routegen": f'{sys.executable} {ROOT / "cli.py"} "$@" || test "$1$?" = diff1',
    "mpiexec": f'exec {sys.prefix}/bin/mpiexec "$@"',
    "ibdmchk": 'PATH=${PATH#*:} ibdmchk "$@" | grep "no credit loops found"',  # it crashes after its verdict
    **{tool: f'PATH=${{PATH#*:}} exec ibsim-run {tool} "$@"' for tool in ("ibnetdiscover", "dump_fts")},
}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / "topologies").symlink_to(ROOT / "topologies")
    (tmp_path / "docs").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_python_examples_run(example, checkout, capsys, monkeypatch):
    monkeypatch.setattr(traffic, "PATTERNS", dict(traffic.PATTERNS))
    monkeypatch.setitem(ENGINES, "least-used", None)  # so that the engine which an example registers goes again
    del ENGINES["least-used"]
    exec(example, {})
    assert re.search(r"\d", capsys.readouterr().out)


@pytest.mark.parametrize("page", SCRIPTS)
def test_the_commands_run_on_an_emulated_fabric(opensm, page, checkout):
    for folder in ("bin", "etc"):
        (checkout / folder).mkdir()
    (checkout / "etc" / "opensm.conf").touch()
    for name, program in PROGRAMS.items():
        (checkout / "bin" / name).write_text(f"#!/bin/sh\n{program}\n")
        (checkout / "bin" / name).chmod(0o755)
    script = SCRIPTS[page]
    for written, run in STAND_INS.items():
        script = script.replace(written, run)
    with Subnet(routegen.generate("fattree2:4x2"), checkout / "subnet") as subnet:
        assert subnet.start_opensm()
        (checkout / "topo.ibnetdiscover").write_text(subnet.run("ibnetdiscover"))
        (checkout / "live.fts").write_text(subnet.run("dump_fts"))
        routegen.compute("topo.ibnetdiscover", "topo.routes")
        env = subnet.env | {"PATH": f"{checkout / 'bin'}:{subnet.env['PATH']}"}
        done = subprocess.run(["bash", "-ex", "-c", script], env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for name, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = (ROOT if name == "README.md" else ROOT / "docs") / (target or name)
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text().lower())
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], name
        assert name == "README.md" or f"](docs/{name})" in PAGES["README.md"]
