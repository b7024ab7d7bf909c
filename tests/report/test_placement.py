from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from scipy.spatial.distance import pdist

import routegen
from routegen.fabric.failures import without
from routegen.report.placement import lay_out
from tests.support.fabrics import fabrics


def names(fabric):
    return np.array([node.name for node in fabric.switches])


def nameless(fabric):
    """Names that give nothing away, in another order."""
    return replace(fabric, nodes={guid: node._replace(name=str(guid * 7 % 101)) for guid, node in fabric.nodes.items()})


def apart(layout):
    return np.isfinite(layout.places).all() and pdist(layout.places).min(initial=1) > 1e-4


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        ("fattree2:12x6", "by level"),
        ("kary:3x4", "by level"),
        ("torus:7x6x5", "by dimension, 7 \u00d7 6 \u00d7 5"),
        ("hyperx:6x5", "by dimension, 6 \u00d7 5"),
        ("hypercube:6", "by dimension, 2" + " \u00d7 2" * 5),
        ("dragonfly:6x3", "in 19 groups"),
        ("dragonflyplus:5x8", "in 8 groups"),
        ("random:60x4", "near their neighbours"),
        ("random:1000x6", "near their neighbours"),
    ],
)
def test_the_shape_is_found_from_damaged_cabling(shape, kind):
    layout = lay_out(nameless(routegen.shuffle_ports(routegen.fail(routegen.generate(shape), cables=2))))
    assert layout.kind == kind
    assert apart(layout)


@given(fabrics)
def test_any_fabric_has_a_place_for_each_switch(fabric):
    assert apart(lay_out(fabric))


def test_leaves_whose_hosts_are_off_stay_leaves_and_pods_stay_together():
    whole = routegen.generate("fattree3:8")
    idle = {node.guid for node in whole.switches if node.name.startswith(("leaf-2-", "leaf-5-1"))}
    ends = [({cable.a.node, cable.b.node}, cable) for cable in whole.cables]
    hosts = [cable for nodes, cable in ends if nodes & idle and nodes - whole.switch_index.keys()]
    x, y = lay_out(nameless(without(whole, hosts))).places.T
    rows = [names(whole)[y == height][np.argsort(x[y == height])] for height in np.unique(y)]
    assert [{name.split("-")[0] for name in row} for row in rows] == [{"leaf"}, {"spine"}, {"core"}]
    pods = [[name.split("-")[1] for name in row] for row in rows[:2]]
    assert pods[0] == pods[1] == np.repeat(pods[0][::4], 4).tolist()


def test_a_meshs_cables_join_neighbours_and_only_a_toruss_wrap_round_is_bent():
    for shape, bent in (("mesh:7x5", 0), ("torus:7x5", 2 * (7 + 5))):
        fabric = nameless(routegen.generate(shape))
        layout, (src, dst, *_) = lay_out(fabric), fabric.channels
        cell = np.array([np.unique(axis, return_inverse=True)[1] for axis in layout.places.T])
        far = abs(cell[:, src] - cell[:, dst]).sum(axis=0) > 1
        assert far.sum() == bent
        assert ((layout.bow > 0) == far).all()


def test_an_irregular_fabrics_cables_are_short():
    graph = nx.random_geometric_graph(400, 0.1, seed=1)
    fabric = routegen.from_networkx(nx.Graph(graph.edges), hosts=1)
    places, (src, dst, *_) = lay_out(fabric).places, fabric.channels
    assert np.hypot(*(places[src] - places[dst]).T).mean() < 0.3 * pdist(places).mean()


@pytest.mark.parametrize(("dump", "levels"), [("selene-compute", 3), ("hdr-directors", 3), ("qdr-cluster", 2)])
def test_real_trees_have_their_levels(real_dumps, dump, levels):
    layout = lay_out(routegen.read_fabric(real_dumps / f"{dump}.ibnetdiscover"))
    assert len(layout.labels) == levels
    assert apart(layout)
