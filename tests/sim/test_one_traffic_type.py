"""A pattern, a file and what `read_traffic` returns mean the same to the engines, the figures and the simulator."""

import numpy as np
import pytest

import routegen
from routegen.sim.traffic import PATTERNS, FabricHosts, pattern_named, traffic_for

FABRIC = routegen.generate("fattree2:4x2", hosts=3)


@pytest.mark.parametrize("name", [*sorted(PATTERNS.keys() - {"uniform", "all-to-all"}), "shift:5", "incast:0.5"])
def test_a_pattern_adds_up_as_its_pairs_do(name):
    hosts, switch = FabricHosts(FABRIC), FABRIC.endpoints.switch
    flows = pattern_named(name, hosts, 7)(np.arange(hosts.hosts))
    wanted = np.zeros((len(switch), len(FABRIC.switches)))
    for sender, first, length, amount in zip(*np.broadcast_arrays(*flows[:4]), strict=True):
        for receiver in hosts.endpoints[first : first + length]:
            wanted[receiver, switch[hosts.endpoints[sender]]] += amount * flows.rounds
    row, supply = traffic_for(FABRIC, name, 7)
    crosses = switch[:, None] != np.arange(len(FABRIC.switches))
    assert wanted[crosses].any() and supply[row][crosses] == pytest.approx(wanted[crosses])


def test_even_patterns_are_the_default():
    assert traffic_for(FABRIC, "Uniform") is traffic_for(FABRIC, "all-to-all") is None


def test_a_file_simulates_the_same_by_name_and_once_read(tmp_path):
    (file := tmp_path / "flows.csv").write_text("host00000,host[00004-00009],2\nhost0001*,host00001\n")
    routing, traffic = routegen.route(FABRIC), routegen.read_traffic(file, FABRIC)
    by_name, once_read = (routegen.simulate(routing, each, message=9000).points for each in (file, traffic))
    assert by_name == once_read
    assert np.array_equal(traffic_for(FABRIC, file).supply, traffic.supply)
    for other in ("mesh:3", "fattree2:2x2"):
        with pytest.raises(routegen.InputError, match="this traffic"):
            routegen.simulate(other, traffic, 0.1)


@pytest.mark.parametrize(
    ("text", "cause"), [("zigzag", "there is no traffic"), ("shift:0", "no host sends"), ("uniform:2", "no number")]
)
def test_what_is_no_traffic_is_refused(text, cause):
    with pytest.raises(routegen.InputError, match=cause):
        traffic_for(FABRIC, text)
