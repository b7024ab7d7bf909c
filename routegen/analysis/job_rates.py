"""How fast the collectives of jobs run on given tables, by counting flows on cables."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from routegen.analysis.figures import require_delivery
from routegen.cdg import Graph
from routegen.routing.collectives import Collective
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bytes, Floats, Ints, ints
from routegen.runtime.compiled import kernel

_SAMPLES = 256  # moments that are looked at, unless each job has a single round
_FLOWS_AT_ONCE = 1 << 20


class JobRate(NamedTuple):
    """One job's collectives."""

    id: str
    nodes: int
    ports: int
    rates: dict[str, float]  # by pattern, the share of line rate


@dataclass(frozen=True)
class JobRates:
    """The share of line rate at which the collectives of jobs run, as `measure_jobs` finds it.

    Attributes
    ----------
    by_job : tuple
        For each job its `id`, its numbers of `nodes` and `ports`, and its `rates` by pattern.
    mean : dict
        By pattern, the mean over the jobs that have it, weighted by their ports. All strides count as `ring`.

    Examples
    --------
    >>> routing = routegen.route(routegen.generate("fattree2:4x2"))
    >>> routegen.measure_jobs(routing, [routegen.Job("1", ("host00000", "host00005"), ("ring",))]).mean
    {'ring': 1.0}
    """

    by_job: tuple[JobRate, ...]

    @property
    def mean(self) -> dict[str, float]:
        total, ports = defaultdict[str, float](float), Counter[str]()
        for job in self.by_job:
            for pattern, rate in job.rates.items():
                total[kind := pattern.partition(":")[0]] += rate * job.ports
                ports[kind] += job.ports
        return {kind: total[kind] / ports[kind] for kind in total}

    def as_json(self) -> dict[str, Any]:
        def rounded(rates: dict[str, float]) -> dict[str, float]:
            return {pattern: round(rate, 4) for pattern, rate in rates.items()}

        return {
            "mean": rounded(self.mean),
            "jobs": [job._asdict() | {"rates": rounded(job.rates)} for job in self.by_job],
        }


def job_rates(routing: Routing, jobs: Sequence[Job]) -> JobRates:
    """See `measure_jobs`. Nodes that the fabric lacks are left out."""
    require_delivery(routing)
    ports = [job.ports(routing.fabric) for job in jobs]
    rates: list[dict[str, float]] = [{} for _ in jobs]
    for phase in range(max((len(job.collectives) for job in jobs), default=0)):
        running = [job.in_phase(phase) for job in jobs]
        for found, collective, rate in zip(rates, running, phase_rates(routing, ports, running).tolist(), strict=True):
            found.setdefault(str(collective), rate)
    sizes = (int(np.count_nonzero(each >= 0)) for each in ports)
    rows = zip(jobs, sizes, rates, strict=True)
    return JobRates(
        tuple(
            JobRate(job.id, len(job.nodes), size, rate if size > 1 and len(job.nodes) > 1 else {})
            for job, size, rate in rows
        )
    )


def phase_rates(routing: Routing, ports: Sequence[Ints], running: Sequence[Collective]) -> Floats:
    """By job, its share of line rate while each runs one collective. The tables must deliver between all hosts.

    Each job goes through its rounds in an order of its own, and gives each round moments by its share of the data.
    """
    rng, ends, graph = np.random.default_rng(0), routing.fabric.endpoints, routing.graph
    shares = [collective.shares(len(each)) for collective, each in zip(running, ports, strict=True)]
    samples = _SAMPLES if max(map(len, shares)) > 1 else 1
    numbers = [
        np.searchsorted(np.cumsum(each), (rng.permutation(samples) + rng.random(samples)) / samples) for each in shares
    ]
    sources = ints(np.concatenate([each.ravel() for each in ports]))
    job, time = ints(np.repeat(np.arange(len(ports)), [each.size for each in ports])), np.zeros(len(ports))
    for part in np.array_split(np.arange(samples), min(samples, 1 + samples * len(sources) // _FLOWS_AT_ONCE)):
        targets = np.hstack(
            [
                each[collective.partners(len(each), rounds[part, None]) * np.ones((len(part), 1), np.int32)].reshape(
                    len(part), -1
                )
                for each, collective, rounds in zip(ports, running, numbers, strict=True)
            ]
        )
        scratch = np.zeros(graph.channels + 2 * len(ends.lid)), np.zeros(len(ports))
        cables = _Cables(ends.switch, ends.lid, ends.gbps, routing.fabric.channels.gbps)
        _add_times(graph, routing.ports, cables, sources, ints(targets), job, *scratch, time)
    return np.asarray(samples / time)


class _Cables(NamedTuple):
    switch: Ints  # by endpoint
    lid: Ints  # by endpoint
    port_gbps: Floats  # by endpoint
    gbps: Floats  # by channel


@kernel
def _add_times(
    graph: Graph,
    lfts: Bytes,
    cables: _Cables,
    sources: Ints,
    moments: Ints,
    job: Ints,
    load: Floats,
    worst: Floats,
    time: Floats,
) -> None:
    """For each row of targets in `moments`, add to `time[job]` the highest load that any of the job's flows meets.

    `load` is scratch space by channel, then by each port's way in, then by its way out. `worst` is the same by job.
    """
    channels, ports = len(cables.gbps), len(cables.lid)
    for targets in moments:
        load[:], worst[:] = 0.0, 1.0
        for adding in (1.0, 0.0):
            for flow in range(len(sources)):
                source, target = sources[flow], targets[flow]
                if source < 0 or target < 0 or source == target:
                    continue
                gbps, at = adding * min(cables.port_gbps[source], cables.port_gbps[target]), cables.switch[source]
                load[channels + target] += gbps / cables.port_gbps[target]
                load[channels + ports + source] += gbps / cables.port_gbps[source]
                highest = max(load[channels + target], load[channels + ports + source])
                while at != cables.switch[target]:
                    channel = graph.at[at, lfts[cables.lid[target], at]]
                    load[channel] += gbps / cables.gbps[channel]
                    highest, at = max(highest, load[channel]), graph.dst[channel]
                worst[job[flow]] = max(worst[job[flow]], highest)
        for each in range(len(time)):
            time[each] += worst[each]
