"""The kernel delivers each packet at the very tick at which the flit-by-flit twin does."""

import math
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given

import routegen
from routegen.routing.model import Levels
from routegen.sim.grid_network import GridNetwork
from routegen.sim.settings import Router
from routegen.sim.table_network import TableNetwork
from tests.support.adaptive_twin import AdaptiveTwin
from tests.support.fabrics import random_fabric, seeds, shortest_paths
from tests.support.flit_by_flit import Packet, Twin
from tests.support.simulation import watched
from tests.support.virtual_queue_twin import VirtualQueueTwin

KINDS = ("cut-through", "wormhole", "output-buffered", "virtual queues")


def random_router(rng, kind, packets=1):
    flits = rng.choice([1, 2, 3, 5, 8])
    least = 1 if kind == "wormhole" else packets * flits
    return Router(
        switching="wormhole" if kind == "wormhole" else "cut-through",
        packet_flits=flits,
        buffer_flits=least + rng.choice([0, 1, 2, 5, 12]),
        switch_delay=rng.randint(kind == "output-buffered", 3),
        link_delay=rng.randint(1, 4),
        credit_delay=rng.randint(0, 2),
        packet_gap=rng.randint(0, 2),
        output_flits=(least + rng.randint(0, 9)) * (kind == "output-buffered"),
        queues="virtual" if kind == "virtual queues" else "single",
    )


def twin_of(router):
    return VirtualQueueTwin if router.virtual_queues else Twin


def table_twin(network, router, delays=None, twin=None, **more):
    routing, fabric, ticks = network.routing, network.routing.fabric, network.ticks
    ends, channels, hosts = fabric.endpoints, fabric.channels, network.endpoints

    def period(gbps):
        return round(ticks * network.gbps / gbps)

    cables = {
        (src, port): (dst, channels.port[back], period(gbps), (delays or {}).get(frozenset((src, dst)), 0))
        for src, dst, port, back, gbps in zip(*channels, strict=True)
    }

    def level(host, packet):
        return routing.levels_in_force.between(hosts[host], hosts[packet.destination])

    def route(switch, came, packet):
        goes, sl = routing.ports[ends.lid[hosts[packet.destination]], switch], level(packet.source, packet)
        return goes, sl if routing.sl2vl is None else routing.sl2vl[switch, came, goes, sl], 1

    attached = [(ends.switch[host], ends.exit[host], period(ends.gbps[host])) for host in hosts]
    return (twin or twin_of(router))(cables, attached, route, level, network.lanes(router), router, ticks, **more)


def with_random_lanes(routing, rng):
    numbers, count = np.random.default_rng(rng.randrange(99)), len(routing.fabric.endpoints.ports)
    group = np.arange(count, dtype=np.int32)
    levels = Levels(group, group, numbers.integers(0, rng.randint(1, 3), (count, count), np.uint8))
    size = max(node.ports for node in routing.fabric.switches) + 1
    sl2vl = numbers.integers(0, 3, (len(routing.fabric.switches), size, size, 16), np.uint8)
    return replace(routing, levels=levels, sl2vl=rng.choice([None, sl2vl]))


@pytest.mark.parametrize("kind", KINDS)
@given(seeds)
def test_on_tables_with_mixed_speeds_delays_and_lanes(kind, tmp_path_factory, seed):
    rng = random.Random(seed)
    fabric = random_fabric(rng, 6)
    assume(len(fabric.hosts) > 1)
    routing, router = with_random_lanes(shortest_paths(fabric, seed), rng), random_router(rng, kind)
    channels, guid = routing.fabric.channels, [f"{node.guid:#x}" for node in routing.fabric.switches]
    delays = {frozenset(pair): rng.randint(1, 9) for pair in zip(channels.src[::3], channels.dst[::3], strict=True)}
    listed = tmp_path_factory.mktemp("delays") / "delays.csv"
    listed.write_text("".join(f"{guid[one]},{guid[other]},{cycles}\n" for (one, other), cycles in delays.items()))
    network, load = TableNetwork(routing, listed if delays else None), rng.choice([0.1, 0.6, 1])
    delivered, deadlock, _ = watched(network, router, load=load, seed=seed)
    assume(not deadlock)
    assert len(delivered) == 8 * network.hosts
    assert table_twin(network, router, delays).run(delivered) == delivered


@pytest.mark.parametrize("kind", KINDS)
@given(seeds)
def test_with_messages_that_end_in_short_packets(kind, seed):
    rng = random.Random(seed)
    fabric = random_fabric(rng, 5)
    assume(len(fabric.hosts) > 1)
    network, router = TableNetwork(shortest_paths(fabric, seed)), random_router(rng, kind)
    message, traffic = rng.randint(1, 12 * 256), rng.choice(["all-to-all", "uniform", "shift:1"])
    delivered, deadlock, _ = watched(network, router, traffic, seed=seed, message=message)
    assume(not deadlock)
    messages = network.hosts * (network.hosts - 1 if traffic == "all-to-all" else 1)
    assert sum(router.packet_flits - packet.short_by for packet in delivered) == messages * math.ceil(message / 256)
    assert table_twin(network, router).run(delivered) == delivered


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_both_deadlock_with_the_same_packets_delivered(kind, seed):
    fabric, router = routegen.generate("torus:7", hosts=2), random_router(random.Random(seed), kind)
    options = {"traffic": "shift:6", "load": 1, "seed": seed, "each": 40}
    everything, none, _ = watched(TableNetwork(routegen.route(fabric, "updown")), router, **options)
    network = TableNetwork(shortest_paths(fabric))
    delivered, deadlock, _ = watched(network, router, **options)
    assert deadlock and not none and len(delivered) < len(everything)
    assert table_twin(network, router).run(everything, patience=300) == delivered


def grid_twin(sizes, wraps, router, twin=None, **more):
    """Ports are numbered as the simulator's, since that is the order of its round robin."""
    count, first = math.prod(sizes), np.cumsum([0, *(min(size - 1, 2) for size in sizes)])
    place = [np.unravel_index(node, sizes, order="F") for node in range(count)]
    cables, axis_of, datelines = {}, {}, router.wormhole or router.virtual_queues
    for node in range(count):
        for axis, size in enumerate(sizes):
            for down, step in enumerate((1, -1)[: size - 1]):
                there = list(place[node])
                there[axis] += step
                if size > 2 and not wraps and not 0 <= there[axis] < size:
                    continue
                far = np.ravel_multi_index(there, sizes, mode="wrap", order="F")
                cables[node, first[axis] + down] = far, first[axis] + (size > 2 and not down), 1, 0
                axis_of[first[axis] + down] = axis

    def route(switch, came, packet):
        for axis, (here, there, size) in enumerate(zip(place[switch], place[packet.destination], sizes, strict=True)):
            if here != there:
                ring, up = wraps and size > 2, (there - here) % size
                down = (up, here % 2) > (size - up, 0) if ring else there < here and size > 2
                crosses = ring and down != (there < here)
                bubble = ring and not datelines and axis_of.get(came) != axis
                return first[axis] + down, int(crosses and datelines), 1 + bubble
        return first[-1], 0, 1

    hosts = [(node, first[-1], 1) for node in range(count)]
    return (twin or twin_of(router))(cables, hosts, route, lambda *_: 0, 1 + (wraps and datelines), router, 1, **more)


@pytest.mark.parametrize("kind", KINDS)
@given(seeds)
def test_on_coordinates_with_bubbles_and_datelines(kind, seed):
    rng = random.Random(seed)
    sizes, wraps = rng.choice([(6,), (5, 2), (4, 3), (2, 2, 3), (7,)]), rng.random() < 0.7
    router, network = random_router(rng, kind, 2), GridNetwork(sizes, wraps, 100)
    delivered, deadlock, _ = watched(network, router, rng.choice(["uniform", "far"]), 1, seed, each=6)
    assert not deadlock and len(delivered) == 6 * network.hosts
    assert grid_twin(sizes, wraps, router).run(delivered) == delivered


@given(seeds)
def test_adaptive_switches_on_tables(seed):
    rng = random.Random(seed)
    fabric = random_fabric(rng, 6)
    assume(len(fabric.hosts) > 1)
    network = TableNetwork(routegen.route(fabric, "updown"))
    router = replace(random_router(rng, "cut-through"), adaptive_lanes=rng.randint(1, 2))
    delivered, _, _ = watched(network, router, load=rng.choice([0.3, 1]), seed=seed)
    twin = table_twin(network, router, twin=AdaptiveTwin, host_order=np.argsort(network.endpoints), may_return=False)
    assert len(delivered) == 8 * network.hosts
    assert twin.run(delivered) == delivered


@pytest.mark.parametrize("kind", KINDS[:2])
@given(seeds)
def test_adaptive_switches_on_coordinates(kind, seed):
    """Worms have one shortest way, as the kernel's choice between two busy links depends on its trains of flits."""
    rng = random.Random(seed)
    sizes = rng.choice([(5,), (7,)] if kind == "wormhole" else [(6,), (5, 2), (4, 3), (2, 2, 3)])
    router, wraps = replace(random_router(rng, kind, 2), adaptive_lanes=rng.randint(1, 2)), rng.random() < 0.7
    network = GridNetwork(sizes, wraps, 100)
    delivered, _, _ = watched(network, router, rng.choice(["uniform", "far"]), 1, seed, each=6)
    twin = grid_twin(sizes, wraps, router, AdaptiveTwin, host_order=range(network.hosts), may_return=True)
    assert len(delivered) == 6 * network.hosts
    assert twin.run(delivered) == delivered


@pytest.mark.parametrize("sizes", [(2, 2, 2), (3, 2), (11,)])
@pytest.mark.parametrize("kind", KINDS[:2])
def test_broadcasts_follow_the_binomial_tree_to_every_host_once(sizes, kind):
    hosts, router = math.prod(sizes), random_router(random.Random(len(sizes)), kind)
    bits = (hosts - 1).bit_length()

    def children(packet):
        root, host = packet.source, packet.destination
        for step in reversed(range(packet.step)):
            if hosts == 2**bits:
                yield Packet(root, host ^ 1 << (step + packet.created) % bits, packet.created, step)
            elif (host - root) % hosts + 2**step < hosts:
                yield Packet(root, (host + 2**step) % hosts, packet.created, step)

    delivered, _, _ = watched(GridNetwork(sizes, False, 100), router, load=0.2, broadcast=0.3)
    broadcasts = {(packet.source, packet.created) for packet in delivered if packet.step >= 0}
    assert broadcasts
    for root, created in broadcasts:
        reached = [packet.destination for packet in delivered if (packet.source, packet.created) == (root, created)]
        assert sorted(reached) == [host for host in range(hosts) if host != root]
    first = [copy for root, created in broadcasts for copy in children(Packet(root, root, created, bits))]
    unicasts = [packet for packet in delivered if packet.step < 0]
    assert grid_twin(sizes, False, router, children=children).run(unicasts + first) == delivered


def test_all_hosts_of_a_hypercube_relay_as_many_copies():
    (point,) = routegen.simulate("hypercube:4", loads=0.02, broadcast=1, cycles=100_000, links=True).points
    busiest = sorted(link.use for link in point.links)[-32:]  # the hosts' cables, both ways
    assert busiest == pytest.approx([0.02 * 15] * 32, rel=0.1)
