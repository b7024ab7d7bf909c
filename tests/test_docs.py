import re

import pytest

from tests.conftest import ROOT

PAGES = "".join((ROOT / "docs" / name).read_text() for name in ("python.md", "comparing.md"))
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGES, re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_python_examples_run(example, tmp_path, monkeypatch, capsys):
    (tmp_path / "topologies").symlink_to(ROOT / "topologies")
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert re.search(r"\d", capsys.readouterr().out)
