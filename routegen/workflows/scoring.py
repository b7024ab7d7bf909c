"""Judging the routings of a comparison, all in the same way."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from routegen.analysis.dependencies import loops_between_hosts
from routegen.analysis.figures import measure
from routegen.analysis.job_rates import job_rates
from routegen.analysis.verdict import Finding
from routegen.analysis.verify import verify
from routegen.fabric import Fabric
from routegen.formats.files import Source, name_of
from routegen.routing.demand import Traffic
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError
from routegen.runtime.text import printable
from routegen.sim import sweep
from routegen.sim.settings import Router
from routegen.workflows.audit import lay_on
from routegen.workflows.comparison import Entry
from routegen.workflows.contenders import Conditions

Tables = Routing | Source
SomeTables = Source | Sequence[Source] | Mapping[str, Tables]

_LIGHT_LOAD = 0.02


def traffic_name(traffic: Source) -> str:
    """A file is read again for each routing, so it cannot be a pipe."""
    if (name := os.fspath(traffic)) == "-" or (Path(name).exists() and not Path(name).is_file()):
        raise InputError("the traffic of a comparison is a pattern or a regular file", name)
    return name


def named(sources: Sequence[Source]) -> dict[str, Source]:
    """By the last part of each path, if that tells them apart."""
    short = {Path(name_of(path)).absolute().name: path for path in sources}
    return short if len(short) == len(sources) else {name_of(path): path for path in sources}


def named_tables(tables: SomeTables, taken: Iterable[str]) -> dict[str, Tables]:
    """A name stands for one row, and a bundle is easily named after its engine."""
    listed = (
        tables if isinstance(tables, Mapping) else named([tables] if isinstance(tables, str | os.PathLike) else tables)
    )
    taken = set(taken)
    return {name + " (given)" * (name.partition(" (")[0] in taken): each for name, each in listed.items()}


def input_files(inputs: Iterable[object]) -> tuple[Path, ...]:
    return tuple(Path(each).absolute() for each in inputs if each and isinstance(each, str | os.PathLike))


def given(name: str, tables: Tables, fabric: Fabric, jobs: Sequence[Job], **more_dumps: Source | None) -> Entry:
    if not isinstance(tables, Routing):
        routing, _, faults = lay_on(fabric, tables, **more_dumps)
        return verified(Entry(printable(name), routing), jobs, faults)
    if any(more_dumps.values()):
        raise InputError("a routing has its own multicast tree, SLs and lanes", name)
    if set(tables.fabric.cables) != set(fabric.cables):
        raise InputError("this routing is for another fabric", name)
    return verified(Entry(printable(name), tables), jobs)


def verified(entry: Entry, jobs: Sequence[Job], faults: tuple[Finding, ...] = ()) -> Entry:
    """With all that does not depend on the traffic: the verdict, and the jobs' rates."""
    if not (routing := entry.routing):
        return entry
    if jobs:
        with suppress(InputError):  # some host is not reached, and the verdict says which
            entry = replace(entry, job_rates=job_rates(routing, jobs))
    if entry.not_verified:
        return entry
    verdict = verify(routing)
    entry = replace(entry, verdict=replace(verdict, findings=(*faults, *verdict.findings)))
    # Tables that are in service are simply safe or not. For a method, it matters where its promise ends.
    return replace(entry, safe_between_hosts=entry.safe or (not entry.given and not loops_between_hosts(routing)))


def measured(entry: Entry, demand: Traffic | None) -> Entry:
    try:
        return replace(entry, figures=measure(entry.routing, demand) if entry.routing else None)
    except InputError:  # some host is not reached
        return replace(entry, safe_between_hosts=False)


def shared_buffers(lanes: int) -> Router:
    """A port has the same memory under every routing, and divides it among the lanes in use."""
    whole = Router.infiniband()
    return replace(whole, buffer_flits=whole.buffer_flits // whole.packet_flits // lanes * whole.packet_flits)


def simulated(entry: Entry, traffic: str, conditions: Conditions, *, curve: bool, fair_buffers: bool = True) -> Entry:
    """With the saturation point, and latency either as a `curve` up to it or only at a light load."""
    if not conditions.simulate or not entry.routing or not entry.figures or entry.not_verified:
        return entry
    try:
        simulation = sweep.simulate(
            entry.routing,
            traffic,
            None if curve else _LIGHT_LOAD,
            find_saturation=not curve,
            router=shared_buffers(entry.routing.lanes) if fair_buffers else None,
            cycles=conditions.cycles,
            seed=conditions.seed,
        )
    except InputError as error:
        return replace(entry, not_simulated=str(error))
    return replace(entry, simulation=simulation)
