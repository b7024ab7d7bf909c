"""Jobs for tests, and their rates counted the plain way."""

from collections import Counter

import numpy as np

from routegen.routing.jobs import Job, host_names


def node_names(fabric):
    return sorted(set(host_names(fabric)[len(fabric.switches) :]))


def scattered(fabric, sizes, patterns=(), seed=0, *, in_order=False):
    """Jobs on nodes that are drawn at random. Their ranks are in random order too, unless `in_order`."""
    drawn = iter(np.random.default_rng(seed).permutation(node_names(fabric)).tolist())
    chosen = ([next(drawn) for _ in range(size)] for size in sizes)
    return [Job(str(n), tuple(sorted(each) if in_order else each), patterns) for n, each in enumerate(chosen, 1)]


def path(routing, source, target):
    """The cables from one endpoint to another, each by the switch port that it leaves from."""
    fabric, ends = routing.fabric, routing.fabric.endpoints
    at, ports = fabric.far_end[ends.ports[source]][0], []
    while at.node in fabric.switch_index:
        ports.append(at._replace(number=int(routing.ports[ends.lid[target], fabric.switch_index[at.node]])))
        at = fabric.far_end[ports[-1]][0]
    assert at == ends.ports[target]
    return ports


def ring_loads(routing, jobs):
    """By job, the most flows on any cable of its first ring, while all jobs run theirs."""
    paths = []
    for job in jobs:
        ports, stride = job.ports(routing.fabric), job.collectives[0].stride
        rings = (ports[first::stride, rail] for first in range(stride) for rail in range(ports.shape[1]))
        pairs = (pair for ring in rings if len(ring) > 1 for pair in zip(ring, np.roll(ring, -1), strict=True))
        paths.append([port for pair in pairs for port in path(routing, *pair)])
    load = Counter(port for each in paths for port in each)
    return [max(load[port] for port in each) for each in paths]


def all_to_all_rate(routing, job):
    """Of a job that is alone, on cables of one rate."""
    ports = job.ports(routing.fabric)
    rounds = (zip(ports.ravel(), np.roll(ports, -shift, axis=0).ravel(), strict=True) for shift in range(1, len(ports)))
    return 1 / np.mean(
        [max(Counter(port for pair in each for port in path(routing, *pair)).values()) for each in rounds]
    )
