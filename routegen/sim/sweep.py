"""`simulate`: runs at given loads, and the search for the saturation point."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from os import PathLike
from typing import TypeVar

from routegen.bundle.jobs import bundle_jobs
from routegen.formats.files import Source
from routegen.formats.squeue import jobs_from
from routegen.progress import steps
from routegen.routing.collectives import Collective
from routegen.routing.demand import Traffic
from routegen.routing.jobs import Job
from routegen.runtime.compiled import stopwatch
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_TICKS
from routegen.runtime.mpi import spread_over_ranks, team
from routegen.sim.arbitration import Arbitration, TrafficClass
from routegen.sim.deliveries import BATCHES
from routegen.sim.job_rounds import JobRounds
from routegen.sim.network import Network
from routegen.sim.results import Point, Simulation
from routegen.sim.run import Setup, run
from routegen.sim.settings import Router, checked_loads, require_whole
from routegen.sim.subject import Subject, network_of, usual_router
from routegen.sim.table_network import TableNetwork
from routegen.sim.traffic import pattern_named, pattern_of
from routegen.sim.workload import Stream, Workload

_USUAL_CYCLES, _USUAL_HOSTS = 10_000, 4000
_FEWEST_CYCLES = 2000  # where the default is to search for the saturation point, which takes time to show
_LARGE = 1 << 16  # hosts, beyond which runs take turns for the sake of memory, and there is no search unasked
_LARGE_LOAD = 0.1
_SWEEP = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 1.0, 1.1)  # of the saturation point
_ROUNDS, _PRECISION = 12, 1.02

Case = TypeVar("Case")
Result = TypeVar("Result")
Runner = Callable[[Sequence[float]], list[Point]]


def simulate(
    subject: Subject,
    traffic: Traffic | Source = "uniform",
    loads: float | Iterable[float] | None = None,
    *,
    router: Router | None = None,
    cycles: int | None = None,
    warmup: int | None = None,
    seed: int = 1,
    find_saturation: bool = False,
    message: float | None = None,
    jobs: Source | Iterable[Job] | None = None,
    collective: str | None = None,
    broadcast: float = 0.0,
    classes: Sequence[TrafficClass | str] = (),
    to_self: bool = False,
    links: bool = False,
    compare: bool = False,
    dump: Source | None = None,
    rate: str | None = None,
    cable_delays: Source | None = None,
) -> Simulation:
    """Simulate traffic on a network, flit by flit, for its throughput and latency.

    Switches follow the routing's real forwarding tables, SLs and VLs, with credit flow control. With neither `loads`
    nor `message`, it finds the saturation point and sweeps the load up to it.

    Parameters
    ----------
    subject : Routing, Fabric, path or str
        A routing, a bundle, a dump of tables (with `dump`), a fabric, or a shape like ``"torus:8x8"``. A mesh, torus
        or hypercube shape is routed in dimension order, and any other fabric by the default engine.
    traffic : str, path or Traffic, default "uniform"
        A name in `routegen.sim.traffic.PATTERNS`, a CSV file of flows, or what `read_traffic` made of one.
    loads : float or iterable of float, optional
        What the busiest host offers, as a share of line rate. Each load is one run.
    router : Router, optional
        The switches' buffers, delays and kind. By default ``Router.infiniband()``, or ``Router()`` for a mesh, torus or
        hypercube shape.
    cycles, warmup : int, optional
        The cycles to measure in each run, and those to skip first. By default the time of 1,250 packets, less on large
        networks, and a fifth of that. They do not apply with `message`.
    seed : int, default 1
        The same seed gives the same results.
    find_saturation : bool, default False
        Search for the saturation point although `loads` are given.
    message : float, optional
        Each host sends so many bytes as fast as it can, and the run lasts until all have arrived.
    jobs : path or iterable of Job, optional
        In place of `traffic`, all these jobs run a collective operation at once. `message` is the vector of a ring or
        of halving-doubling, and what each partner gets of an all-to-all.
    collective : str, optional
        ``"ring"``, ``"ring:STRIDE"``, ``"halving-doubling"`` or ``"all-to-all"``. By default each job runs the first
        pattern that it declares, or else a ring. Without `jobs`, those run that the bundle was routed for.
    broadcast : float, default 0
        The share of messages that go to all hosts.
    classes : sequence of TrafficClass or str, optional
        Traffic classes, each on a VL of its own.
    to_self : bool, default False
        A host may be its own destination.
    links : bool, default False
        Record the use of every cable in each point's `links`.
    compare : bool, default False
        Run once more with plain switches (single input queues and static routes), and put the result in `plain`.
    dump : path, optional
        The fabric that bare tables belong to.
    rate : str, optional
        The link rate of a shape, such as ``"4xHDR"``.
    cable_delays : path, optional
        A CSV file of switch, switch, cycles.

    Returns
    -------
    Simulation
        Its `points` hold one result for each load. `deadlock` lists a cycle of full buffers, if one formed.
        `jobs` has each job's `id`, `completion` and `bandwidth`.

    Raises
    ------
    InputError
        If a file cannot be read, the settings contradict each other, or the tables do not connect all hosts.

    Examples
    --------
    >>> (point,) = routegen.simulate("mesh:4x4", loads=0.2).points
    >>> round(point.accepted, 1), point.saturated
    (0.2, False)
    >>> routegen.simulate("mesh:2", message=512).points[0].completion
    11.0
    >>> job = routegen.Job("17", ("host00000", "host00001", "host00002", "host00003"))
    >>> round(routegen.simulate("fattree2:2x2", jobs=[job], message=1e6).jobs[0].bandwidth, 2)
    0.99
    """
    router = router or usual_router(subject)
    given = None if loads is None else checked_loads(loads)
    arbitration = Arbitration.of(classes, router.packet_flits * router.flit_bytes) if classes else None
    _check(router, given, find_saturation, message, broadcast, arbitration)
    if collective and jobs is None and isinstance(subject, str | PathLike):
        jobs = bundle_jobs(subject) or None
    _check_jobs(jobs is not None, collective, message, traffic != "uniform" or bool(classes) or to_self)
    operation = Collective.parse(collective) if collective else None
    if compare and router == router.plain:
        raise InputError(
            "there is nothing to compare: add virtual queues, adaptive lanes, set-aside queues or output buffers"
        )
    require_whole("the seed", seed, 0, 2**63)
    network = network_of(subject, dump, rate, cable_delays)
    setup = Setup(network, router, arbitration, *_duration(network, router, warmup, cycles), links)
    if jobs is not None and message is not None:
        if not isinstance(network, TableNetwork):
            raise InputError("the hosts of this shape have no names for jobs to use; `generate` it as a file")
        listed = jobs_from(jobs, network.fabric)
        return _compared(
            setup,
            compare,
            lambda setup: _run_jobs(
                setup, JobRounds(network, listed, operation, message, setup.router), Workload((), int(seed), message)
            ),
        )
    kinds = arbitration.classes if arbitration else (TrafficClass("all", 1),)
    pattern = cache(lambda text: pattern_named(text, network, seed))
    if isinstance(traffic, Traffic):
        usual, names = pattern_of(traffic, network), [each.traffic or "given" for each in kinds]
        patterns = [pattern(each.traffic) if each.traffic else usual for each in kinds]
    else:
        names = [each.traffic or str(traffic) for each in kinds]
        patterns = [pattern(name) for name in names]
    label = " and ".join(dict.fromkeys(names))

    def workload(load: float) -> Workload:
        streams = (Stream(c.name, flows, c.load or load, not c.load) for c, flows in zip(kinds, patterns, strict=True))
        return Workload(tuple(streams), int(seed), message, broadcast, to_self, router.virtual_queues)

    # Deep buffers hide a slight overload for longer than a run lasts, but the tables tell where it begins.
    one_pattern = message is None and not (classes or broadcast or to_self)
    if router.virtual_queues and one_pattern and isinstance(network, TableNetwork):
        setup = replace(setup, load_bound=network.load_bound(patterns[0]))

    if message is not None or all(each.load for each in kinds):
        given = [1.0]
    elif given is None and network.hosts > _LARGE and not find_saturation:
        given = [_LARGE_LOAD]
    return _compared(setup, compare, lambda setup: _sweep(setup, workload, given, find_saturation, label))


def _compared(setup: Setup, compare: bool, simulation: Callable[[Setup], Simulation]) -> Simulation:
    result = simulation(setup)
    return replace(result, plain=simulation(replace(setup, router=setup.router.plain))) if compare else result


def _sweep(
    setup: Setup, workload: Callable[[float], Workload], loads: list[float] | None, search: bool, traffic: str
) -> Simulation:
    def run_all(some: Sequence[float]) -> list[Point]:
        return runs_of(lambda load: run(setup, workload(load)), some, setup.network.hosts)

    any_load = workload(1)
    with stopwatch() as elapsed:
        saturation, probes = _search(run_all, setup, any_load.broadcast) if search or loads is None else (None, [])
        if loads is None:
            loads = sorted({min(float(f"{share * (saturation or 1 / 64):.3g}"), 1.0) for share in _SWEEP})
        points, seconds = run_all(loads), elapsed()
    return _result(setup, any_load, traffic, seconds, points, probes, saturation)


def _run_jobs(setup: Setup, jobs: JobRounds, workload: Workload) -> Simulation:
    with stopwatch() as elapsed:
        point, seconds = run(setup, workload, jobs), elapsed()
    return replace(_result(setup, workload, jobs.label, seconds, [point]), jobs=tuple(jobs.results(setup.cycle_ns)))


def _result(
    setup: Setup,
    workload: Workload,
    traffic: str,
    seconds: float,
    points: Sequence[Point],
    probes: Sequence[Point] = (),
    saturation: float | None = None,
) -> Simulation:
    deadlocked = sorted((each for each in (*points, *probes) if each.deadlock), key=lambda each: each.offered or 0)
    is_open = workload.message is None
    return Simulation(
        points=tuple(points),
        saturation=saturation,
        saturation_gbps=None if saturation is None else saturation * setup.network.gbps,
        deadlock=deadlocked[0].deadlock if deadlocked else (),
        hosts=setup.network.hosts,
        traffic=traffic,
        router=setup.router,
        cycles=setup.cycles if is_open else None,
        warmup=setup.warmup if is_open else None,
        seed=workload.seed,
        cycle_ns=setup.cycle_ns,
        seconds=seconds,
    )


def runs_of(job: Callable[[Case], Result], cases: Sequence[Case], hosts: int) -> list[Result]:
    """Side by side on all ranks and cores; or, if they are large or too few for that, in turn and each split up."""
    if hosts > _LARGE or len(cases) < team().size:
        return [job(case) for case in cases]
    return spread_over_ranks(job, cases, "Simulating")


def _check(
    router: Router,
    loads: list[float] | None,
    search: bool,
    message: float | None,
    broadcast: float,
    arbitration: Arbitration | None,
) -> None:
    if not 0 <= broadcast <= 1:
        raise InputError(f"the share of broadcasts is from 0 to 1, not {broadcast:g}")
    if message is not None and not 0 < message < math.inf:
        raise InputError(f"a message has more than 0 bytes, not {message:g}")
    own_loads = [each.load is not None for each in arbitration.classes] if arbitration else [False]
    if message is not None and (loads or search or broadcast or any(own_loads)):
        raise InputError("a closed loop sends its messages as fast as it can, so it takes no load and no broadcasts")
    if all(own_loads) and (loads or search):
        raise InputError("every class has a load of its own, so there is none left to vary")
    if arbitration and (router.wormhole or router.adaptive_lanes or broadcast):
        raise InputError("traffic classes are InfiniBand's: cut-through, on static routes, without broadcast trees")


def _check_jobs(has_jobs: bool, collective: str | None, message: float | None, has_traffic: bool) -> None:
    if collective and not has_jobs:
        raise InputError("a collective needs jobs to run it: give a list of them, or a bundle that was routed for some")
    if has_jobs and message is None:
        raise InputError("jobs need the size of their message, in bytes")
    if has_jobs and has_traffic:
        raise InputError("jobs bring their own traffic, so they take no pattern, no classes and no sending to oneself")


def _duration(network: Network, router: Router, warmup: int | None, cycles: int | None) -> tuple[int, int]:
    """By default, large networks run for less time, as their many hosts give as many samples."""
    crossing = math.ceil(router.zero_load_latency(network.diameter))
    if cycles is None:
        longer = max(router.packet_flits // Router.packet_flits, 1)
        usual, fewest = (
            _USUAL_CYCLES * longer,
            _FEWEST_CYCLES * (longer if router.virtual_queues else 1) if network.hosts <= _LARGE else BATCHES,
        )
        cycles = max(min(usual, usual * _USUAL_HOSTS // network.hosts), 2 * crossing, fewest)
    longest = MAX_TICKS // network.ticks
    require_whole("cycles", cycles, BATCHES, longest // 2)
    warmup = max(cycles // 5, 2 * crossing) if warmup is None else warmup
    require_whole("the warm-up", warmup, 0, longest // 2)
    return int(warmup), int(cycles)


def _search(run_all: Runner, setup: Setup, broadcast: float) -> tuple[float, list[Point]]:
    """What all got of the highest load that did not saturate, and the runs that closed in on it, two at a time."""
    probes: dict[float, Point] = {}
    most = setup.load_bound or 1 / (1 + broadcast * (setup.network.hosts - 2))  # which fills some cable
    # Below the bound no buffer need fill, so only a run at full load shows whether the tables can deadlock.
    loads = sorted({most / 4, most, 1.0 if setup.load_bound else most})
    for _ in steps("Searching for the saturation point", range(_ROUNDS)):
        probes |= zip(loads, run_all(loads), strict=True)
        high = min((load for load, point in probes.items() if point.saturated), default=math.inf)
        low = max((load for load in probes if load < high), default=0)
        if min(high, most) <= low * _PRECISION:
            break
        # What the worst-off host got of too high a load is a good first guess.
        guess = 0.8 * high * (probes[high].served or 0) / (probes[high].offered or 1)
        floor = max(low, guess, high / 64)
        loads = [floor * (high / floor) ** (third / 3) for third in (1, 2)]
    if not low:
        return 0.0, list(probes.values())
    if setup.load_bound:
        return probes[low].served or 0.0, list(probes.values())
    # A link that was nearly full may have been spared by chance, so allow for two standard deviations of its load.
    use = probes[low].busiest_link.use + 2 * math.sqrt(setup.router.packet_flits / setup.cycles)
    return (probes[low].served or 0.0) / max(use, 1), list(probes.values())
