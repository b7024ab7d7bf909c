import random
from dataclasses import replace

import networkx as nx
import pytest
from hypothesis import assume, given, settings

import routegen
from routegen.fabric import Port
from routegen.formats import hop_weights
from routegen.formats.multicast_tables import read_mfts
from tests.support import naive
from tests.support.fabrics import fabrics, seeds
from tests.support.multicast_builder import build_group, has_forwarding_loop, hop_matrix, miswired, trunk_exits
from tests.support.opensm import Subnet


def weights_of(routing):
    return "".join(hop_weights.render(routing, routing.multicast))


def some_switches(fabric, rng):
    return rng.sample(sorted(fabric.switch_index), rng.randint(1, len(fabric.switches)))


def assert_joined_on_the_tree(routing, members):
    fabric = routing.fabric
    exits = build_group(fabric, hop_matrix(fabric, weights_of(routing)), members)
    assert exits <= set(naive.multicast_exits(routing))
    group = nx.Graph((port.node, fabric.far_end[port][0].node) for port in exits)
    group.add_nodes_from(members)
    assert nx.is_tree(group)


@given(fabrics, seeds)
def test_any_group_is_joined_on_the_verified_tree(fabric, seed):
    assert_joined_on_the_tree(routegen.route(fabric, "updown"), some_switches(fabric, random.Random(seed)))


def test_the_longest_tree_stays_open_from_end_to_end():
    routing = routegen.route(routegen.generate("mesh:64"), "updown")
    switches = sorted(routing.fabric.switch_index)
    assert len(hop_matrix(routing.fabric, weights_of(routing))) == 64 * 64
    assert_joined_on_the_tree(routing, [switches[0], switches[-1]])


@settings(max_examples=150)
@given(fabrics, seeds)
def test_no_miswiring_gives_a_forwarding_loop(fabric, seed):
    assume(len(fabric.switches) > 1)
    rng, routing = random.Random(seed), routegen.route(fabric, "updown")
    stale, now = weights_of(routing), miswired(routing, rng)
    for members in (sorted(now.switch_index), some_switches(now, rng)):
        assert not has_forwarding_loop(now, build_group(now, hop_matrix(now, stale), members))


def group_in_opensm(fabric, bundle, folder, *options):
    """The ports between switches of a group that all hosts have joined."""
    with Subnet(fabric, folder) as subnet:
        (folder / "guid2lid").write_text((bundle / "guid2lid").read_text())
        joining = subnet.join_multicast(fabric.endpoints.guid[fabric.hosts].tolist())
        subnet.conf.write_text(f"{(bundle / 'opensm.conf').read_text()}{joining}")
        assert subnet.start_opensm(*options)
        (folder / "mfts").write_text(subnet.run("dump_fts", "-M"))
    tables = read_mfts(folder / "mfts", fabric)
    ports = {Port(fabric.switches[at].guid, port) for at, table in tables.items() for port in table.get(0xC001, ())}
    return ports & trunk_exits(fabric).keys()


@pytest.mark.usefixtures("opensm")
def test_opensm_loops_on_swapped_plugs_with_the_matrix_but_not_with_the_bundles_options(tmp_path):
    routing, bundle, rng = routegen.route(routegen.generate("torus:3x4")), tmp_path / "bundle", random.Random(1)
    routegen.write_bundle(routing, bundle)
    fabric, members = routing.fabric, sorted(routing.fabric.switch_index)
    assert group_in_opensm(fabric, bundle, tmp_path / "intact") == set(naive.multicast_exits(routing))
    stale_matrix = hop_matrix(fabric, weights_of(routing))
    swaps = (replace(miswired(routing, rng), origin=None) for _ in range(100))
    looping = (now for now in swaps if has_forwarding_loop(now, build_group(now, stale_matrix, members)))
    for number in range(3):
        exits = group_in_opensm(now := next(looping), bundle, tmp_path / f"weights{number}")
        assert exits == build_group(now, hop_matrix(now, weights_of(routing)), members)
        assert not has_forwarding_loop(now, exits)
    with_matrix = group_in_opensm(now, bundle, tmp_path / "matrix", "-M", bundle / "opensm-lid-matrix.dump")
    assert has_forwarding_loop(now, with_matrix)
