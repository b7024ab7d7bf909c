"""What a simulation found. Throughput is in flits per sending host per cycle, and time in cycles."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from routegen.sim.deadlock import FullBuffer
from routegen.sim.settings import Router


@dataclass(frozen=True)
class ClassPoint:
    """One traffic class in one run."""

    name: str
    share: float  # what the arbitration tables grant it of a contested link
    offered: float | None
    accepted: float  # for each host that sends in this class
    latency: float | None
    part: float | None  # of all that was delivered


@dataclass(frozen=True)
class LinkUse:
    """One direction of a cable in one run."""

    leaves: str
    enters: str
    use: float  # the share of the time that it sends


@dataclass(frozen=True)
class JobResult:
    """One job's collective operation. The figures are `None` if it sends nothing, or a deadlock stopped it."""

    id: str
    nodes: int
    collective: str
    completion: float | None
    completion_us: float | None
    bandwidth: float | None  # what its busiest port sent over that time, as a share of its usual port's line rate
    gbps: float | None


@dataclass(frozen=True)
class Point:
    """One run. An error is half the width of a 95% confidence interval. A latency is `None` if nothing arrived."""

    offered: float | None  # `None` in a closed loop
    accepted: float
    accepted_error: float | None
    gbps: float  # accepted, for each sending host
    latency: float | None  # the mean, from a packet's creation until its last flit has arrived
    latency_error: float | None
    latency_p99: float | None
    latency_us: float | None
    latency_p99_us: float | None
    served: float | None  # what even the worst-off traffic got of the load
    saturated: bool
    completion: float | None  # of a closed loop
    completion_us: float | None
    broadcast_latency: float | None  # until the last host has it
    victims: float | None  # of the traffic that does not go to a hotspot, the share that is accepted
    classes: tuple[ClassPoint, ...]
    busiest_link: LinkUse
    links: tuple[LinkUse, ...]  # if asked for
    packets: int
    packet_hops: int  # over cables, warm-up included
    deadlock: tuple[FullBuffer, ...]
    frozen_by: float | None  # the cycle at which the deadlock was seen


@dataclass(frozen=True)
class Simulation:
    """What `simulate` returns: a `Point` for each load, and the settings that they share."""

    points: tuple[Point, ...]
    saturation: float | None  # the most that every host can have at once, if it was searched for
    saturation_gbps: float | None
    deadlock: tuple[FullBuffer, ...]  # of the lowest load that deadlocked, in the search too
    hosts: int
    traffic: str
    router: Router
    cycles: int | None
    warmup: int | None
    seed: int
    cycle_ns: float
    seconds: float  # of the runs, without compiling; the one thing that the seed does not fix
    plain: "Simulation | None" = None  # the same with plain switches, if they were compared
    jobs: tuple[JobResult, ...] = ()

    def as_json(self) -> dict[str, Any]:
        data = asdict(replace(self, plain=None, points=tuple(replace(point, links=()) for point in self.points)))
        for point in data["points"]:
            del point["links"]
            point["deadlock"] = bool(point["deadlock"])
        hops = sum(point.packet_hops for point in self.points)
        return data | {
            "deadlock": bool(self.deadlock),
            "plain": self.plain and self.plain.as_json(),
            "deadlock_cycle": data["deadlock"],
            "packet_hops_per_second": None if self.saturation is not None else round(hops / self.seconds),
        }
