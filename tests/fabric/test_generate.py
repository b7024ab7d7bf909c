import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import routegen
from routegen.fabric.failures import without
from routegen.fabric.grid import find_grid, missing_cables
from tests.support import naive
from tests.support.fabrics import seeds


@pytest.mark.parametrize(
    ("shape", "switches", "hosts", "cables", "diameter"),
    [
        ("fattree2:36x18", 54, 648, 648, 2),
        ("fattree3:8", 80, 128, 256, 4),
        ("fattree3:8x4x2", 40, 64, 96, 4),
        ("kary:3x3", 27, 27, 54, 4),
        ("mesh:3x4", 12, 12, 17, 5),
        ("Torus 5X4x2", 40, 40, 100, 5),
        ("hypercube:5", 32, 32, 80, 5),
        ("hyperx:4x3", 12, 12, 30, 2),
        ("dragonfly:4x2", 36, 72, 90, 3),
        ("dragonfly+:3x4", 24, 36, 54, 5),
        ("slimfly:5", 50, 150, 175, 2),
        ("slimfly:7", 98, 490, 539, 2),
        ("slimfly:11", 242, 1936, 2057, 2),
        ("kautz:2x3", 12, 12, 24, 3),
        ("random:10x9", 10, 40, 45, 1),
    ],
)
def test_shapes_have_their_known_figures(shape, switches, hosts, cables, diameter):
    fabric = routegen.generate(shape)
    graph = naive.switch_graph(fabric)
    assert (len(graph), len(fabric.hosts), graph.number_of_edges(), nx.diameter(graph)) == (
        switches,
        hosts,
        cables,
        diameter,
    )


def test_the_smallest_slim_fly_is_the_hoffman_singleton_graph():
    graph = nx.Graph(naive.switch_graph(routegen.generate("slimfly:5")))
    assert (nx.girth(graph), {degree for _, degree in graph.degree}) == (5, {7})


@pytest.mark.parametrize(
    "shape",
    [
        "blob:3",
        "torus",
        "torus:0x3",
        "kary:3",
        "fattree3:5",
        "slimfly:6",
        "random:5x3",
        "torus:999x999x999",
        "hypercube:99999",
        "hyperx:300",
    ],
)
def test_bad_shapes_are_refused(shape):
    with pytest.raises(routegen.InputError):
        routegen.generate(shape)


@given(seeds, st.integers(0, 10), st.integers(0, 3))
def test_failures_are_counted_seeded_and_never_split_the_fabric(seed, cables, switches):
    whole = routegen.generate("torus:3x3x3")
    fewer = routegen.fail(whole, switches=switches, seed=seed)
    fabric = routegen.fail(whole, cables=cables, switches=switches, seed=seed)
    assert (len(fabric.switches), len(fabric.hosts)) == (27 - switches, 27 - switches)
    assert len(fewer.cables) - len(fabric.cables) == cables
    assert nx.is_connected(naive.switch_graph(fabric))
    assert fabric.cables == routegen.fail(whole, cables=cables, switches=switches, seed=seed).cables


def test_failures_that_must_split_the_fabric_are_refused():
    with pytest.raises(routegen.InputError, match="only 1 cables can fail"):
        routegen.fail(routegen.generate("torus:6"), cables=2)


@pytest.mark.parametrize(
    ("shape", "lost", "sizes", "rings"),
    [
        ("torus:7", 0, [7], 1),
        ("torus:6x5x3", 0, [3, 5, 6], 2),
        ("torus:4x6", 0, [2, 2, 6], 1),
        ("torus:8x8x8", 30, [8, 8, 8], 3),
        ("torus:12x10", 5, [10, 12], 2),
        ("mesh:9x8", 3, [8, 9], 0),
        ("hypercube:7", 12, [2] * 7, 0),
        ("hyperx:7x6", 8, [6, 7], 0),
    ],
)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_grids_are_found_from_the_cabling_alone(shape, lost, sizes, rings, seed):
    fabric = routegen.shuffle_ports(routegen.fail(routegen.generate(shape), cables=lost, seed=seed), seed)
    grid = find_grid(fabric)
    assert (sorted(map(len, grid.hops)), len(grid.rings)) == (sizes, rings)
    assert len(list(missing_cables(fabric, grid))) == lost


def test_a_grid_may_lack_a_switch():
    fabric = routegen.generate("torus:5x5x5", parallel=2)
    fabric = without(fabric, switches=[fabric.switches[7].guid])
    assert [other for _, other in missing_cables(fabric, find_grid(fabric))] == [None] * 6


@pytest.mark.parametrize(
    "shape", ["fattree2:6x3", "fattree3:4", "dragonfly:4x2", "slimfly:5", "random:30x4", "kautz:2x4"]
)
def test_other_shapes_are_no_grid(shape):
    assert find_grid(routegen.generate(shape)) is None
