"""The examples in docstrings run, and each public name has the parts that a reader of NetworkX would look for."""

import doctest
import inspect
from importlib import import_module

import pytest

import routegen
from routegen.sim import traffic
from tests.conftest import ROOT

MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "routegen").rglob("*.py"))
    if ">>> " in path.read_text()
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_run(name, tmp_path, monkeypatch, request):
    if "plugin" in name:
        request.getfixturevalue("opensm")
    monkeypatch.setattr(traffic, "PATTERNS", dict(traffic.PATTERNS))
    examples = doctest.DocTestFinder().find(import_module(name), extraglobs={"routegen": routegen})
    for each in filter(lambda each: each.examples, examples):
        (folder := tmp_path / each.name).mkdir()
        (folder / "topologies").symlink_to(ROOT / "topologies")
        monkeypatch.chdir(folder)
        assert not doctest.DocTestRunner().run(each).failed


@pytest.mark.parametrize("name", [name for name in routegen.__all__ if name != "__version__"])
def test_a_public_name_is_documented(name):
    public = getattr(routegen, name)
    text = inspect.getdoc(public)
    assert "\nExamples\n--------\n" in text
    if inspect.isfunction(public):
        parameters = text.partition("\nParameters\n----------\n")[2]
        assert [each for each in inspect.signature(public).parameters if each not in parameters] == []
        gives_something = inspect.signature(public).return_annotation not in (None, "None")
        assert not gives_something or "\nReturns\n" in text or "\nYields\n" in text
