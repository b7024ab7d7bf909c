from collections import Counter

import networkx as nx
import pytest

import routegen
from routegen.fabric.failures import trunks_of
from routegen.fabric.generate import SHAPES, _seeded, parse_shape


def switch_graph(fabric):
    return nx.MultiGraph((fabric.nodes[a.node].name, fabric.nodes[b.node].name) for a, b, _ in trunks_of(fabric))


@pytest.mark.parametrize(
    ("shape", "switches", "hosts", "trunks", "diameter"),
    [
        ("directors:8x2x2x8", 8 + 2 * (4 + 4), 32, 32 + 2 * 16, 4),
        ("enclosures:3x2x4x8x2", 3 * 8 + 2 * 7, 24, 48 + 24 + 24, 6),
        ("rails:4x6x2", 8 + 6, 48, 48, 2),
        ("rails:4x6x2x3x2", 8 + 12 + 6, 48, 48 + 24, 4),
        ("xgft:4x2x3x1", 12 + 6 + 2, 24, 24 + 6, 4),
        ("islands:3x4x2x1", 18, 24, 24 + 3, 5),
    ],
)
def test_sizes(shape, switches, hosts, trunks, diameter):
    fabric = routegen.generate(shape)
    graph, (name, sizes) = switch_graph(fabric), parse_shape(shape)
    assert (len(graph), len(fabric.hosts), graph.number_of_edges()) == (switches, hosts, trunks)
    assert nx.diameter(graph) <= diameter
    layout = SHAPES[name].layout(*sizes, **_seeded(name, 1))
    assert layout.switches == switches
    assert layout.degree >= max(degree for _, degree in graph.degree)


def test_an_xgft_that_is_not_tapered_is_the_usual_fat_tree():
    assert nx.is_isomorphic(*(switch_graph(routegen.generate(shape)) for shape in ("xgft:2x2x4x2", "fattree3:4")))


def test_a_node_has_one_adapter_on_each_rail():
    fabric = routegen.generate("rails:4x6x2", hosts=5)
    leaves = [fabric.switches[fabric.endpoints.switch[end]].name for end in fabric.find("node006")]
    assert leaves == [f"leaf-1-{rail}" for rail in range(4)]
    assert len(fabric.find("node010 mlx5_3")) == 1
    assert not fabric.find("node011")


def test_an_uneven_tree_depends_on_its_seed_alone():
    one, again, other = (routegen.generate("uneven:6x6x6", seed=seed) for seed in (1, 1, 2))
    assert one.cables == again.cables != other.cables
    assert len(set(one.hosts_by_switch)) > 2
    assert len(set(Counter(node.name.split("-")[1] for node in one.switches if "leaf" in node.name).values())) > 1


def test_hosts_above_the_leaves():
    assert sorted(routegen.generate("fattree2:3x2", hosts=4, upper_hosts=1).hosts_by_switch) == [1, 1, 4, 4, 4]


def test_mixed_rates():
    def speeds(**options):
        return Counter(cable.link.speed for cable in routegen.generate("torus:4x4", rate="4xHDR", **options).cables)

    assert speeds(slow_cables=0.25) == {"HDR": 40, "EDR": 8}
    assert speeds(slow_switches=1) == {"HDR": 43, "EDR": 5}
    with pytest.raises(routegen.InputError, match="no speed is below SDR"):
        routegen.generate("torus:3", rate="4xSDR", slow_cables=1)
