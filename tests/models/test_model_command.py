import json
import re

import pytest

import routegen


@pytest.mark.parametrize(("name", "unneeded"), [("broadcast", "numba|scipy|networkx"), ("router", "numba")])
def test_a_model_needs_no_arguments_and_no_compiler(cli, name, unneeded):
    done = cli("model", name, "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert json.loads(done.stdout) == getattr(routegen, f"model_{name}")().as_json()
    assert "max_error" not in done.stdout
    assert "numpy" in done.stderr
    assert not re.search(unneeded, done.stderr)


def test_compare_adds_the_largest_error_of_either_latency(cli):
    options = "--nodes 16 --lanes 2 --packet 16 --broadcast 0.1 --load 0.05 0.15 --cycles 20000 --seed 3"
    result = json.loads(cli("model", "broadcast", *options.split(), "--compare", "--json").stdout)
    router = routegen.Router("wormhole", 16, 8, adaptive_lanes=1)
    runs = routegen.simulate("hypercube:4", loads=[0.05, 0.15], router=router, broadcast=0.1, cycles=20_000, seed=3)
    errors = [
        abs(point[kind] / getattr(run, kind) - 1)
        for point, run in zip(result["points"], runs.points, strict=True)
        for kind in ("latency", "broadcast_latency")
    ]
    assert result["max_error"] == max(errors)


def test_the_table_and_the_plot(cli, tmp_path):
    out = cli(
        "model", "router", "Torus:4x4", "--output-flits", 16, "--load", 0.2, 1, "--compare", "--plot", "p.svg"
    ).stdout
    assert out.startswith("torus:4x4, output-buffered, 8-flit packets")
    assert re.search(r"Offered +Latency +Simulated +Error +Expect\n", out)
    assert re.search(r"\n +0.2 +2\d\.\d +2\d\.\d +[-+]\d\.\d% +±3%\n +1 +saturated", out)
    assert ">simulated<" in (tmp_path / "p.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("router ring", "no shape"), ("router --plot p.txt", "ends in one of"), ("broadcast --load much", "is no load")],
)
def test_bad_usage_is_explained(cli, arguments, cause):
    assert cause in cli("model", *arguments.split(), code=2).stderr
