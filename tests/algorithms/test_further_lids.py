from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

import routegen
from routegen.algorithms.further_lids import add_detours
from routegen.algorithms.problem import Problem
from routegen.cdg.channel_order import up_down_ranks
from tests.support.fabrics import fabrics


def without_and_with_detours(fabric):
    """Up*/down* tables in which a host's two LIDs share their tree, and the same after `add_detours`."""
    routing = routegen.route(fabric, "updown", lmc=1, root=f"{fabric.switches[0].guid:#x}")
    fabric = routing.fabric
    lids = fabric.endpoints.lid[fabric.hosts] + np.arange(2)[:, None]
    routing.ports[lids[1]] = routing.ports[lids[0]]
    by_offset, ports = routing.ports[lids], routing.ports.copy()
    add_detours(
        Problem(fabric, 1, 1, "normal", (), None, None, False), up_down_ranks(routing.graph, 0)[None], by_offset
    )
    ports[lids] = by_offset
    return routing, replace(routing, ports=ports)


@given(fabrics.filter(lambda fabric: len(fabric.switches) > 1 and len(fabric.hosts)))
def test_detours_are_safe_and_leave_the_base_lid_alone(fabric):
    before, after = without_and_with_detours(fabric)
    assert routegen.verify(after).safe
    assert np.array_equal(routegen.channel_loads(after), routegen.channel_loads(before))


@pytest.mark.parametrize("shape", ["slimfly:5", "torus:5x5"])
def test_most_pairs_gain_a_second_path(shape):
    before, after = without_and_with_detours(routegen.generate(shape))
    assert routegen.measure(before).path_diversity == 0
    assert routegen.measure(after).path_diversity > 0.5
