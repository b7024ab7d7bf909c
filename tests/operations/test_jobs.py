"""The service follows a scheduler: on switches that are arrays, and with the real Slurm and OpenSM."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest

import routegen
from routegen.fabric.failures import trunks_of
from routegen.formats import hostlist
from routegen.formats.squeue import parse_queue
from routegen.operations.control import scheduler
from routegen.routing.jobs import Job
from tests.conftest import _unavailable
from tests.support import slurm as real
from tests.support.controller import Controlled
from tests.support.jobs import node_names, ring_loads, scattered
from tests.support.opensm import wait_for
from tests.support.service import ServedSubnet


@pytest.fixture
def slurm():
    if cause := real.lacking():
        _unavailable(cause)


def test_a_lost_cable_goes_first_and_the_rings_are_then_restored():
    site = Controlled(fabric := routegen.generate("fattree2:8x5", hosts=4))
    jobs, plain = scattered(fabric, (16, 16), ("ring",)), site.tables
    site.controller.jobs.running = jobs[:1]
    first = site.see(fabric)
    changed = np.flatnonzero((first.ports != plain.ports).any(axis=1))
    assert {*changed} <= {*fabric.endpoints.lid[jobs[0].ports(fabric).ravel()]}
    assert [(each.purpose, len(each.steps)) for each in site.decisions[-1:]] == [("jobs", 1)]

    site.controller.jobs.running, site.decisions = jobs, []
    site.controller.follow_up()
    wait_for(lambda: site.controller.has_tables_ready, "the second job's routes", 200)
    cut = fabric.with_trunks(trunks_of(fabric)[:1])
    assert ring_loads(site.see(cut), jobs) == [1, 1]
    assert (site.decisions[0].purpose, site.decisions[-1].purpose) == ("restore", "jobs")
    assert {len(each.steps) for each in site.decisions if each.purpose == "jobs"} == {1}
    assert ring_loads(site.see(fabric), jobs) == [1, 1]


def test_jobs_that_end_or_name_no_known_node_change_nothing():
    site = Controlled(fabric := routegen.generate("fattree2:4x2"))
    site.controller.jobs.running = scattered(fabric, (8,))
    before = site.see(fabric)
    for running in ([], [Job("9", ("elsewhere1", "elsewhere2"))]):
        site.controller.jobs.running = running
        assert np.array_equal(site.see(fabric).ports, before.ports)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo down >&2; exit 1", "exited with 1: down"),
        ("sleep 60 & echo $! >pid; wait", "did not end"),
        ("echo Segmentation fault", "no job ID"),
        ("yes 1", "printed more than"),
    ],
)
def test_a_failing_scheduler_leaves_the_jobs_as_they_were(tmp_path, monkeypatch, script, cause):
    monkeypatch.setattr(scheduler, "TIME_OUT", 1.0)
    monkeypatch.setattr(scheduler, "MAX_OUTPUT", 10_000)
    (tmp_path / "squeue").write_text("echo 1 'n[1-2]'")
    with closing(scheduler.Scheduler(f"cd {tmp_path} && sh squeue", 1e6, tmp_path, lambda: None)) as asked:
        wait_for(lambda: asked.jobs, "the jobs", 10)
        (tmp_path / "squeue").write_text(script)
        (tmp_path / scheduler.WAKE_FILE).touch()
        assert cause in wait_for(lambda: asked.fault, "the fault", 10)
        assert asked.jobs == [Job("1", ("n1", "n2"))]
    if (tmp_path / "pid").exists():
        pid = int((tmp_path / "pid").read_text())
        wait_for(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie", "its child to end", 5)


def test_a_submitted_job_gets_a_ring_with_no_shared_cable(tmp_path, opensm, slurm):
    fabric = routegen.generate("fattree2:4x3", hosts=3, rate="4xQDR")
    names = node_names(fabric)
    with ServedSubnet(fabric, tmp_path) as subnet:
        manager = subnet.add_manager(sanitized=False)
        (prolog := tmp_path / "prolog").write_text(f"#!/bin/sh\ntouch {manager.state}/control/jobs-changed\nexit 0\n")
        prolog.chmod(0o755)
        cluster = subnet.enter_context(real.Slurm(tmp_path / "slurm", names, f"PrologSlurmctld={prolog}")).start()
        listening = psutil.Process(cluster.controller.pid).net_connections()
        assert {each.laddr.ip.startswith("127.") for each in listening if each.status == "LISTEN"} == {True}
        manager.env["SLURM_CONF"] = str(cluster.conf)
        manager.start("--jobs-command", "squeue --json", "--jobs-interval", 1e6)
        plain = manager.sound()

        # Of the jobs that Slurm could start, one whose ring these tables do put on a shared cable.
        choices = (job for seed in range(99) for job in scattered(fabric, [10], ("ring:3",), seed, in_order=True))
        job = next(job for job in choices if ring_loads(plain, [job]) > [1])
        job = job._replace(id=cluster.submit(job.nodes, "--comment", "$(reboot)\n9 x routegen=ring:3"))
        manager.sound(lambda tables: ring_loads(tables, [job]) == [1])
        assert parse_queue(cluster.run("squeue", "--json"), "") == [job]
        assert parse_queue(cluster.run("squeue", "-h", "-o", "%i %N"), "") == [job._replace(patterns=())]
        assert not manager.at_rest()["attention"]
        assert f"Routed job {job.id} on 10 ports. Share of line rate: ring:3 1.00" in manager.output("service")


def renamed(fabric, names):
    nodes = {guid: node._replace(name=names.get(node.name, node.name)) for guid, node in fabric.nodes.items()}
    return replace(fabric, nodes=nodes)


def test_slurm_accepts_the_topology_whatever_the_names(tmp_path, slurm):
    fabric = routegen.generate("fattree3:4")
    hosts = [fabric.nodes[fabric.endpoints.ports[host].node].name for host in fabric.hosts]
    odd = {
        hosts[0]: "MT4123 ConnectX6 Mellanox Technologies",
        hosts[1]: "x,y[1-9]#\\",
        hosts[2]: "host00002.example.org ib0",
    }
    odd |= {node.name: "a \\" for node in fabric.switches}
    routegen.write_bundle(routegen.route(renamed(fabric, odd)), tmp_path / "bundle")
    routegen.export(tmp_path / "bundle", "slurm-topology", tmp_path / "slurm")
    names = node_names(fabric)[2:-1]  # Slurm need not know every host of the fabric
    with real.Slurm(tmp_path / "slurm", names, "TopologyPlugin=topology/tree") as cluster:
        lines = cluster.start(with_nodes=False).run("scontrol", "show", "topology").splitlines()
    switches = [dict(word.split("=") for word in line.split()) for line in lines]
    found = [(each["Level"], [name for name in hostlist.expand(each["Nodes"]) if name in names]) for each in switches]
    assert [nodes for level, nodes in found if level == "0"] == [names[n : n + 2] for n in range(0, 13, 2)]
    assert [nodes for level, nodes in found if level == "1"] == [names[2:6], names[6:10], names[10:]]
    assert found[-1] == ("2", names)


def test_watch_routes_for_jobs_and_its_bundle_keeps_them_through_a_repair(tmp_path):
    fabric, bundle = routegen.generate("fattree2:8x5", hosts=4), tmp_path / "bundle"
    jobs = scattered(fabric, (20, 12), ("ring",))
    (tmp_path / "queue").write_text("".join(f"{job.id} {hostlist.fold(job.nodes)} ring\n" for job in jobs))
    routegen.write_bundle(routegen.route(fabric), bundle)
    for now, command in ((fabric, f"cat {tmp_path}/queue"), (fabric.with_trunks(trunks_of(fabric)[:1]), None)):
        routegen.write_fabric(now, tmp_path / "now")
        events = list(routegen.watch(bundle, "true", file=tmp_path / "now", settle=0, jobs_command=command, once=True))
        assert [event.repair["purpose"] for event in events if event.repair][-1] == "jobs"
        assert ring_loads(routegen.read_bundle(bundle), jobs) == [1, 1]
        assert routegen.audit(tmp_path / "now", bundle)["job_rates"] == {"ring": 1}
