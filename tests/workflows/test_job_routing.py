import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import routegen
from routegen.analysis.transition import transition_cycle
from routegen.fabric.links import Link
from routegen.formats import hostlist
from routegen.report.terminal import job_lines
from routegen.routing.collectives import ALL_TO_ALL
from routegen.routing.jobs import Job
from tests.support.jobs import all_to_all_rate, node_names, ring_loads, scattered


def fitted(plain, jobs, **options):
    """With what must hold of any result."""
    routing = routegen.route_jobs(plain, jobs, **options)
    own = plain.fabric.endpoints.lid[np.concatenate([job.ports(plain.fabric).ravel() for job in jobs])]
    assert set(np.flatnonzero((routing.ports != plain.ports).any(axis=1))) <= set(own)
    assert routegen.verify(routing).safe
    assert not transition_cycle(plain, routing)
    return routing


@pytest.mark.parametrize("engine", ["ranked", "updown"])
@pytest.mark.parametrize(("shape", "sizes"), [("fattree2:12x6", (30, 25, 17)), ("fattree3:8", (100, 28))])
def test_rings_that_fill_a_whole_tree_share_no_cable(shape, sizes, engine):
    plain = routegen.route(routegen.generate(shape), engine)
    jobs = scattered(plain.fabric, sizes, ("ring",))
    assert max(ring_loads(plain, jobs)) > 1
    assert ring_loads(fitted(plain, jobs), jobs) == [1] * len(jobs)


def test_where_one_cable_is_short_only_the_smaller_job_gives_way():
    fabric = routegen.generate("fattree2:6x4", hosts=4)
    names, leaf = node_names(fabric), fabric.endpoints.switch[fabric.hosts[0]]
    cable = next(
        each
        for each in fabric.cables
        if fabric.switch_index.get(each.a.node) == leaf and each.b.node in fabric.switch_index
    )
    plain = routegen.route(fabric.with_trunks([cable]))
    small = Job("small", tuple(names[n] for n in (0, 4, 1, 5)), ("ring",))
    large = Job("large", tuple(names[n] for n in (2, 8, 12, 16, 3, 9, 13, 17, 20)), ("ring",))
    assert ring_loads(fitted(plain, [small, large]), [small, large]) == [2, 1]


def test_all_collectives_gain_and_the_balance_stays():
    plain = routegen.route(routegen.fail(routegen.generate("fattree2:12x6", hosts=8), cables=2))
    jobs = scattered(plain.fabric, (32, 24, 16, 12, 8), in_order=True)
    routing = fitted(plain, jobs)
    before, after = (routegen.measure_jobs(each, jobs).mean for each in (plain, routing))
    assert all(after[kind] > 1.15 * before[kind] for kind in ("ring", "halving-doubling", "all-to-all"))
    assert routegen.measure(routing).max_load <= 1.3 * routegen.measure(plain).max_load
    assert np.array_equal(routegen.route_jobs(plain, jobs).ports, routing.ports)


@settings(max_examples=12)
@given(
    st.sampled_from(["torus:4x4", "mesh:9", "fattree3:4", "hypercube:3", "rails:2x4x3"]),
    st.sampled_from(["ranked", "updown", "nue"]),
    st.lists(st.sampled_from(["ring", "ring:2", "ring:50", "halving-doubling", "all-to-all"]), max_size=3),
    st.integers(0, 99),
)
def test_any_fabric_stays_safe_and_a_running_ring_gets_no_slower(shape, engine, patterns, seed):
    plain = routegen.route(routegen.generate(shape), engine, lmc=seed % 2, effort="fast")
    first, second = scattered(plain.fabric, (5, 3), seed=seed)
    second = second._replace(nodes=(*second.nodes, first.nodes[0]), patterns=tuple(patterns))
    running = fitted(plain, [first])
    both = fitted(running, [second], running=[first])
    lids = plain.fabric.endpoints.lid[first.ports(plain.fabric).ravel()]
    assert np.array_equal(both.ports[lids], running.ports[lids])
    if second.collectives[0].kind == "ring" and second.collectives[0].stride < 4:
        assert ring_loads(both, [first, second])[0] <= ring_loads(running, [first, second])[0]


def test_jobs_that_come_and_go_keep_their_rings_and_the_load_does_not_creep():
    routing = plain = routegen.route(routegen.generate("fattree2:12x6"))
    rng, running = np.random.default_rng(0), []
    for number in range(12):
        running = running[-2:]
        free = sorted(set(node_names(plain.fabric)).difference(*(job.nodes for job in running)))
        job = Job(str(number), tuple(sorted(rng.choice(free, 16, replace=False))))
        routing = fitted(routing, [job], running=running)
        running.append(job)
        assert ring_loads(routing, running) == [1] * len(running)
    assert routegen.measure(routing).max_load <= 1.3 * routegen.measure(plain).max_load


def test_rates_are_those_of_a_plain_count():
    routing = routegen.route(routegen.generate("torus:3x3", hosts=2))
    jobs = scattered(routing.fabric, (9, 6), ("ring:2",))
    found = routegen.measure_jobs(routing, jobs)
    assert [1 / job.rates["ring:2"] for job in found.by_job] == ring_loads(routing, jobs)
    alone = jobs[0]._replace(patterns=("all-to-all",))
    assert routegen.measure_jobs(routing, [alone]).mean["all-to-all"] == pytest.approx(
        all_to_all_rate(routing, alone), 0.01
    )


def test_a_cable_of_twice_the_hosts_rate_carries_two_flows():
    fabric = routegen.generate("fattree2:8x3", hosts=6, rate="4xHDR")
    cables = (
        c if {c.a.node, c.b.node} <= fabric.switch_index.keys() else c._replace(link=Link(2, "HDR"))
        for c in fabric.cables
    )
    plain = routegen.route(replace(fabric, cables=tuple(cables)))
    jobs = scattered(plain.fabric, (48,), ("ring",))
    routing = fitted(plain, jobs)
    assert (ring_loads(routing, jobs), routegen.measure_jobs(routing, jobs).mean) == ([2], {"ring": 1.0})


def test_the_rounds_of_a_huge_job_take_little_memory():
    tracemalloc.start()
    flows = sum(len(each.sources) for each in ALL_TO_ALL.rounds(np.arange(2000, dtype=np.int32)[:, None]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (flows, peak < 500_000) == (2000 * 1999, True)


@pytest.mark.parametrize("shape", ["fattree2:12x6", "fattree3:8"])
def test_a_permutation_as_traffic_gets_one_flow_a_cable_and_keeps_the_balance(tmp_path, shape):
    fabric = routegen.generate(shape)
    names = node_names(fabric)
    (tmp_path / "flows.csv").write_text(
        "\n".join(map(",".join, zip(names, scattered(fabric, [len(names)])[0].nodes, strict=True)))
    )
    traffic = routegen.read_traffic(tmp_path / "flows.csv", fabric)
    routing = routegen.route(fabric, traffic=traffic)
    assert routegen.verify(routing).safe
    assert routegen.channel_loads(routing, traffic).max() == 1
    assert routegen.measure(routing).max_load <= 1.3 * routegen.measure(routegen.route(fabric)).max_load


def test_a_bundle_keeps_its_jobs_through_verify_and_repair(tmp_path):
    fabric = routegen.generate("fattree2:8x5", hosts=4)
    jobs = [job._replace(id=f"{job.id}\x1b[2J") for job in scattered(fabric, (20, 12), ("ring",))]
    routegen.write_fabric(fabric, tmp_path / "whole")
    routegen.write_fabric(routegen.fail(fabric, cables=1), tmp_path / "cut")
    _, report = routegen.compute(tmp_path / "whole", tmp_path / "first", jobs=jobs)
    assert report["job_rates_before"]["ring"] < report["job_rates"]["ring"] == 1
    assert "\x1b" not in "".join(job_lines(report))
    assert routegen.audit(tmp_path / "whole", tmp_path / "first")["job_rates"] == {"ring": 1}
    done, report = routegen.repair_bundle(tmp_path / "cut", tmp_path / "first", tmp_path / "second")
    assert report["job_rates_before"]["ring"] < report["job_rates"]["ring"] == 1
    assert [tuple(hostlist.expand(job["nodelist"])) for job in report["jobs"]] == [job.nodes for job in jobs]
    assert done.safe_steps
    assert ring_loads(routegen.read_bundle(tmp_path / "second"), jobs) == [1, 1]


def test_the_command_reads_squeue_from_a_pipe(cli):
    text = b"7 host[00000,00004,00001,00005] ring\n8 \n"
    report = json.loads(cli("compute", "fattree2:4x2", "-o", "out", "--jobs", "-", "--json", input=text).stdout)
    assert [(job["id"], job["rates"]) for job in report["jobs"]] == [("7", {"ring": 1})]


@pytest.mark.parametrize(("options", "cause"), [({"lanes": 2}, "one lane"), ({"traffic": "shift:1"}, "either")])
def test_what_does_not_go_with_jobs_is_refused(tmp_path, options, cause):
    with pytest.raises(routegen.InputError, match=cause):
        routegen.compute("mesh:3", tmp_path / "out", jobs=[], **options)


def test_every_shift_in_the_exported_order_is_free_of_contention(tmp_path):
    fabric = routegen.shuffle_ports(routegen.generate("fattree3:4"))
    routing, _ = routegen.compute(_written(fabric, tmp_path), tmp_path / "bundle")
    [order] = routegen.export(tmp_path / "bundle", "host-order", tmp_path / "out")
    job = Job("1", tuple(order.read_text().split()))
    assert (sorted(job.nodes), all_to_all_rate(routing, job)) == (node_names(fabric), 1)
    routegen.compute(_written(fabric, tmp_path), tmp_path / "bundle", jobs=scattered(fabric, [16]))
    with pytest.raises(routegen.InputError, match="no order of the hosts"):
        routegen.export(tmp_path / "bundle", "host-order", tmp_path / "out")


def _written(fabric, folder):
    routegen.write_fabric(fabric, folder / "fabric")
    return folder / "fabric"
