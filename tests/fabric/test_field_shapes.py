import networkx as nx
import pytest

import routegen
from routegen.fabric.field_shapes import polar_fly, slim_fly


@pytest.mark.parametrize(("order", "degree"), [(3, 5), (4, 6), (5, 7), (8, 12), (9, 13), (11, 17), (16, 24), (27, 41)])
def test_slim_fly_is_regular_with_diameter_two(order, degree):
    layout = slim_fly(order)
    graph = nx.MultiGraph(layout.edges())
    assert (len(graph), {each for _, each in graph.degree}) == (2 * order**2, {degree})
    assert (layout.switches, layout.degree) == (len(graph), degree)
    joined = nx.to_scipy_sparse_array(graph)
    assert joined.max() == 1
    assert (joined @ joined + joined).nnz == len(graph) ** 2


@pytest.mark.parametrize("order", [2, 3, 4, 7, 8, 9, 25])
def test_polar_fly_has_one_way_of_two_hops_at_most_between_any_two(order):
    graph = nx.MultiGraph(polar_fly(order).edges())
    assert sorted(each for _, each in graph.degree) == [order] * (order + 1) + [order + 1] * order**2
    joined = nx.to_numpy_array(graph)
    two_hops = joined @ joined
    assert (two_hops + joined).all()
    assert (two_hops > 1).sum() == len(graph)  # the diagonal


@pytest.mark.parametrize("layout", [slim_fly, polar_fly])
@pytest.mark.parametrize("order", [1, 6, 12, 999_999_937])
def test_only_prime_powers_have_a_field(layout, order):
    with pytest.raises(routegen.InputError, match="prime power"):
        layout(order)
