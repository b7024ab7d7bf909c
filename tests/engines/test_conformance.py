"""What every engine must do."""

import random
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import routegen
from routegen.analysis.verify import acceptable
from routegen.engines import ENGINES
from routegen.formats import ibnetdiscover
from routegen.workflows.conformance import GRIDS, OTHER_SHAPES
from tests.support import naive
from tests.support.fabrics import ALWAYS_ROUTE, fabrics, with_lmc

pytestmark = pytest.mark.parametrize("engine", ENGINES)


def test_the_checks_that_ship_pass(engine):
    outcomes = {check.outcome for check in routegen.check_engine(engine)}
    assert outcomes == {"passed"} if engine in ALWAYS_ROUTE else outcomes <= {"passed", "refused"}


@pytest.mark.parametrize("shape", GRIDS + OTHER_SHAPES)
@pytest.mark.parametrize("lost", [0, 1])
def test_named_shapes_are_safe_with_eight_lanes(engine, shape, lost):
    fabric = routegen.shuffle_ports(routegen.fail(routegen.generate(shape, hosts=2), cables=lost))
    if engine == "dor" and shape in OTHER_SHAPES:
        with pytest.raises(routegen.RoutingError, match=r"needs a mesh.*ranked, nue and updown"):
            routegen.route(fabric, engine, lanes=8)
        return
    routing = routegen.route(fabric, engine, lanes=8, effort="fast")
    assert routegen.verify(routing).safe
    assert naive.is_safe(routing)


@settings(max_examples=60)
@given(fabrics, st.sampled_from([1, 1, 2, 3, 8]), st.booleans(), st.sampled_from(["fast", "fast", "normal"]))
def test_random_fabrics_are_safe_or_refused(engine, fabric, lanes, per_direction, effort):
    per_direction &= "sl_per_direction" in ENGINES[engine].options
    try:
        routing = routegen.route(fabric, engine, lanes=lanes, sl_per_direction=per_direction, effort=effort)
    except routegen.RoutingError:
        assert engine not in ALWAYS_ROUTE
        return
    assert routing.lanes <= lanes
    assert naive.is_safe(routing, replies=not per_direction)
    assert acceptable(routing, routegen.verify(routing))
    if not per_direction:
        source, target, table = routing.levels
        assert np.array_equal(table[source][:, target], table[source][:, target].T)


def test_one_switch_alone(engine):
    assert naive.is_safe(routegen.route(routegen.from_networkx(nx.empty_graph(1), hosts=3), engine))


def test_parallel_cables_share_the_load_by_their_speed(engine):
    pair = nx.MultiGraph([(0, 1), (0, 1), (0, 1, {"rate": "2xEDR"})])
    routing = routegen.route(routegen.from_networkx(pair, hosts=20), engine)
    assert sorted(routegen.channel_loads(routing)) == [80, 80, 160, 160, 160, 160]


def test_each_lid_of_a_port_has_its_own_path_and_the_base_lids_are_balanced(engine):
    routing = routegen.route(with_lmc(routegen.generate("mesh:2", hosts=4, parallel=4), 2), engine)
    fabric = routing.fabric
    for host in fabric.hosts:
        far = 1 - fabric.endpoints.switch[host]
        assert len(set(routing.ports[naive.lids_of(fabric, fabric.endpoints.ports[host]), far])) == 4
    assert set(routegen.channel_loads(routing)) == {4}


def test_ports_that_run_fewer_lanes_cap_the_budget(engine):
    fabric = routegen.generate("torus:6")
    fabric = replace(fabric, cables=tuple(cable._replace(link=cable.link._replace(lanes=1)) for cable in fabric.cables))
    if engine in ("dfsssp", "lash"):
        with pytest.raises(
            routegen.RoutingError, match=r"needs 2 lanes for this fabric and has 1\. The engines ranked"
        ):
            routegen.route(fabric, engine, lanes=8)
    else:
        assert routegen.route(fabric, engine, lanes=8).lanes == 1


def test_the_tables_depend_on_neither_threads_nor_the_order_of_records(engine, monkeypatch):
    fabric = routegen.generate("torus:5x5x6" if engine in ("ranked", "dor", "nue") else "fattree3:14", hosts=20)
    records = "".join(ibnetdiscover.render(fabric)).split("\n\n")
    random.Random(1).shuffle(records)
    tables = []
    for threads, each in (("1", fabric), ("5", ibnetdiscover.parse("\n\n".join(records).split("\n")))):
        monkeypatch.setenv("ROUTEGEN_THREADS", threads)
        routing = routegen.route(each, engine, lanes=8, effort="fast")
        tables.append([part.tobytes() for part in (routing.ports, routing.multicast, routing.levels.table)])
    assert tables[0] == tables[1]
