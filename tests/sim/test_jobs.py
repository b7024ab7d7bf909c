"""Jobs and their collectives, against times that can be worked out by hand."""

import csv
import json
import random
import re

import networkx as nx
import pytest

import routegen
from routegen import Router
from routegen.routing.jobs import Job
from routegen.workflows.job_routing import measure_jobs
from tests.support.fabrics import shortest_paths

FLIT = Router.flit_bytes


def job(name, hosts, *patterns):
    return Job(name, tuple(f"host{each:05}" for each in hosts), patterns)


@pytest.fixture(scope="module")
def switch():
    return routegen.route(routegen.from_networkx(nx.empty_graph(1), hosts=12))


@pytest.fixture(scope="module")
def dumbbell():
    """Hosts 0 to 3 and 4 to 7, with one cable between."""
    return routegen.route(routegen.generate("mesh:2", hosts=4))


@pytest.mark.parametrize("router", [Router.infiniband(), Router(), Router("wormhole")])
@pytest.mark.parametrize(
    ("collective", "ranks", "rounds"),
    [
        ("ring", 8, [15] * 14),
        ("ring", 2, [60] * 2),
        ("ring:2", 8, [30] * 6),
        ("ring:3", 7, [40] * 4),
        ("halving-doubling", 8, [60, 30, 15, 15, 30, 60]),
        ("halving-doubling", 5, [60, 30, 15, 15, 30, 60]),
        ("all-to-all", 5, [120] * 4),
    ],
)
def test_alone_on_a_switch_each_round_takes_its_flits_and_one_crossing(switch, router, collective, ranks, rounds):
    jobs = [job("a", range(ranks))]
    (found,) = routegen.simulate(switch, jobs=jobs, collective=collective, message=120 * FLIT, router=router).jobs
    crossing = router.zero_load_latency(1) - router.packet_flits
    assert found.completion == sum(rounds) + crossing * len(rounds)
    assert found.bandwidth == pytest.approx(sum(rounds) / found.completion)


def test_a_ring_of_all_hosts_is_the_all_reduce_pattern():
    routing = routegen.route(routegen.generate("fattree2:4x2", hosts=3))
    found = routegen.simulate(routing, jobs=[job("a", range(12))], message=300_000)
    assert found.points == routegen.simulate(routing, "all-reduce", message=300_000).points


def test_jobs_slow_each_other_only_where_they_share_a_cable_or_a_node(dumbbell):
    def bandwidths(*hosts):
        jobs = [job(str(at), each) for at, each in enumerate(hosts)]
        return [each.bandwidth for each in routegen.simulate(dumbbell, jobs=jobs, message=4e6).jobs]

    assert bandwidths([0, 4], [1, 2]) == pytest.approx([1, 1], abs=0.01)
    assert bandwidths([0, 4], [1, 5], [2, 6]) == pytest.approx([1 / 3] * 3, abs=0.01)
    assert bandwidths([0, 1], [0, 2], [4, 5]) == pytest.approx([0.5, 0.5, 1], abs=0.01)


def test_a_ring_goes_at_the_pace_of_its_slowest_cable():
    fabric = routegen.from_networkx(nx.Graph([(0, 1, {"rate": "4xEDR"})]), hosts=4, rate="4xHDR")
    (found,) = routegen.simulate(routegen.route(fabric), jobs=[job("a", range(8))], message=8e6).jobs
    assert (found.bandwidth, found.gbps) == pytest.approx((0.5, 100), rel=0.02)


def test_a_credit_loop_stops_its_jobs_and_not_the_others():
    routing = shortest_paths(routegen.generate("torus:7", hosts=3))
    jobs = [job("loop", [9 * step % 21 for step in range(7)]), job("local", [1, 2])]
    found = routegen.simulate(routing, jobs=jobs, message=1e5, router=Router.infiniband(buffer_flits=16))
    assert len(found.deadlock) == 7
    assert [each.bandwidth is None for each in found.jobs] == [True, False]


def test_tables_that_know_the_jobs_run_rings_at_line_rate_as_the_flow_counts_say(tmp_path):
    fabric, scattered = routegen.generate("fattree2:16x8"), random.Random(1).sample(range(128), 128)
    jobs = [job(str(at), scattered[at::4], "ring") for at in range(4)]
    routegen.write_fabric(fabric, tmp_path / "tree")
    routegen.compute(tmp_path / "tree", tmp_path / "routes", jobs=jobs)
    aware = routegen.simulate(tmp_path / "routes", collective="ring", message=4e6).jobs
    assert len(aware) == 4 and min(each.bandwidth for each in aware) >= 0.9
    unaware = routegen.route(fabric)
    counted = [each.rates["ring"] for each in measure_jobs(unaware, jobs).by_job]
    simulated = [each.bandwidth for each in routegen.simulate(unaware, jobs=jobs, message=4e6).jobs]
    assert max(counted) <= 0.5 and simulated == pytest.approx(counted, rel=0.25)


def test_the_command_runs_what_each_job_declares(cli, tmp_path):
    (tmp_path / "jobs").write_text("7 host[00000-00003] all-to-all\n8 host[00004-00007]\n9 host00002\n")
    arguments = "simulate", "fattree2:4x2", "--jobs", "jobs", "--message", 1e5
    found = json.loads(cli(*arguments, "--json").stdout)["jobs"]
    assert [(each["id"], each["collective"]) for each in found] == [("7", "all-to-all"), ("8", "ring"), ("9", "ring")]
    wanted = routegen.simulate("fattree2:4x2", jobs=tmp_path / "jobs", message=1e5).jobs
    assert [each["bandwidth"] for each in found] == [wanted[0].bandwidth, wanted[1].bandwidth, None]
    rows = list(csv.DictReader(cli(*arguments, "--collective", "Halving-Doubling", "--csv").stdout.splitlines()))
    assert [row["collective"] for row in rows] == ["halving-doubling"] * 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"message": None}, "size of their message"),
        ({"message": 1e30}, "the limit is"),
        ({"message": 5e-324}, "too small"),
        ({"jobs": None, "collective": "ring"}, "needs jobs"),
        ({"collective": "tree"}, "is no pattern"),
        ({"traffic": "shift"}, "their own traffic"),
        ({"loads": 0.5}, "takes no load"),
        ({"jobs": []}, "nothing to simulate"),
        ({"jobs": [job("a", [0])]}, "nothing to simulate"),
        ({"jobs": [job("a", [0, 99])]}, "host00099"),
        ({"jobs": [job(str(each), [0, 1]) for each in range(65)]}, "share nodes"),
        ({"subject": "mesh:4"}, "no names"),
    ],
)
def test_what_makes_no_sense_is_refused(dumbbell, options, cause):
    with pytest.raises(routegen.InputError, match=cause):
        routegen.simulate(**{"subject": dumbbell, "jobs": [job("a", [0, 1])], "message": 1000} | options)


@pytest.mark.parametrize("collective", ["ring", "ring:2", "halving-doubling", "all-to-all"])
def test_each_rail_carries_the_whole_message_even_if_a_node_lacks_an_adapter(switch, collective, tmp_path):
    routegen.write_fabric(switch.fabric, tmp_path / "dump")
    text = (tmp_path / "dump").read_text()
    for each in range(11):
        text = re.sub(f'"host{each:05}[^"]*"', f'"node{each // 2} mlx5_{each % 2}"', text)
    (tmp_path / "dump").write_text(text)
    rails = Job("a", tuple(f"node{each}" for each in range(6)))
    (found,) = routegen.simulate(tmp_path / "dump", jobs=[rails], collective=collective, message=1e5).jobs
    (alone,) = routegen.simulate(switch, jobs=[job("a", range(6))], collective=collective, message=1e5).jobs
    assert found == alone
