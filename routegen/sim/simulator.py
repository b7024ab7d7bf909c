"""A simulation under way: the kernel's state, the room that it needs, and the exchange with other ranks.

MPI ranks are synchronised conservatively: each runs ahead by the shortest delay of a cable between two ranks, its
lookahead, and then swaps events with its neighbours.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from routegen.runtime.arrays import Array, Records
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LANES, MAX_TICKS
from routegen.runtime.mpi import Team
from routegen.runtime.threads import stop_if_abandoned
from routegen.sim.arbitration import Arbitration
from routegen.sim.kernel import state as records
from routegen.sim.kernel.adaptive import Adaptive
from routegen.sim.kernel.advance import advance, start
from routegen.sim.kernel.arbiters import Arbiter, RoundRobin
from routegen.sim.kernel.events import MARGIN, receive_messages
from routegen.sim.kernel.routes import GridRoutes
from routegen.sim.kernel.set_aside import ROOT, SetAside
from routegen.sim.kernel.state import HOST, NONE, Rules, State
from routegen.sim.kernel.steering import InputBuffered, OutputBuffered, Steering
from routegen.sim.kernel.virtual_queues import VirtualQueues
from routegen.sim.network import Network
from routegen.sim.partition import Layout
from routegen.sim.settings import Router
from routegen.sim.workload import Workload, make_sources

if TYPE_CHECKING:
    from routegen.sim.job_rounds import JobRounds

_SENDS_PER_CALL = 1 << 20  # few enough for Ctrl-C to answer
_LOG = 1 << 15
_WAKEUP_WORDS = 1 << 23
_LONGEST_DELAY = 1 << 16


class Simulator:
    """`on_deliveries` is given each batch of `DELIVERY` records. Some are from a few cycles ahead of the clock.

    `jobs` take the place of the workload's streams.
    """

    def __init__(
        self,
        network: Network,
        router: Router,
        workload: Workload,
        arbitration: Arbitration | None,
        team: Team,
        on_deliveries: Callable[[Records], None],
        jobs: "JobRounds | None" = None,
    ) -> None:
        groups, escape_lanes = jobs.groups if jobs else len(workload.streams), network.lanes(router)
        lanes = groups if arbitration else escape_lanes + router.adaptive_lanes
        if router.adaptive_lanes and lanes > MAX_LANES:
            raise InputError(
                f"the routing has {escape_lanes} lanes, and with the adaptive ones that is over {MAX_LANES}"
            )
        self.team, self.on_deliveries, self.ticks, self.jobs = team, on_deliveries, network.ticks, jobs
        self.routes = network.routes(router, arbitration is not None)
        self.layout = layout = Layout(network, router, max(lanes, groups + bool(workload.broadcast)), team)
        self.rules = Rules(
            layout.width,
            lanes,
            int(router.packet_flits),
            int(router.buffer_flits),
            1 if router.wormhole else int(router.packet_flits),
            isinstance(self.routes, GridRoutes) and bool(self.routes.axes["wraps"].any()) and not self.routes.datelines,
            int(router.packet_gap) * network.ticks,
            network.ticks,
            network.hosts,
            groups,
            arbitration is not None,
            workload.message is not None,
            bool(workload.to_self),
            float(workload.broadcast),
        )
        ports, hosts = layout.ports()
        sources, rows, self.offer = (
            jobs.idle_sources(hosts) if jobs else make_sources(workload, router, hosts, network.ticks, team)
        )
        sources["port"] = np.repeat(np.flatnonzero(ports["kind"] == HOST), groups)
        self.state = self._empty_state(ports, sources, rows)
        self.steering = self._steering(router, escape_lanes)
        self.arbiter: Arbiter = arbitration.for_kernel(len(ports)) if arbitration else RoundRobin()

        border = layout.border(ports)
        self.neighbours = np.unique(layout.rank_of(ports["peer"][border])).tolist()
        quickest = np.minimum(ports["delay"][border], ports["credit_delay"][border]).min(initial=MAX_TICKS)
        self.lookahead = int(min(team.gather(quickest)))  # no rank can affect another sooner
        self._start(np.arange(len(sources)))
        self._start_next_rounds()

    def _start(self, sources: Array) -> None:
        while len(sources):
            self._make_room()
            sources = sources[start(self.state, self.rules, self.routes, self.steering, sources) :]

    def _start_next_rounds(self) -> None:
        for sources in self.jobs.next_rounds(self.state) if self.jobs else ():
            self._start(sources)

    def _empty_state(self, ports: Records, sources: Records, rows: Records) -> State:
        longest = max(self.team.gather(max(int(ports[name].max(initial=1)) for name in ("delay", "credit_delay"))))
        if longest >= _LONGEST_DELAY:
            raise InputError(f"with these cable speeds, a hop can take at most {_LONGEST_DELAY // self.ticks:,} cycles")
        slots, words, counters = 1 << longest.bit_length(), len(ports) // 64 + 1, np.zeros(1, records.COUNTERS)
        horizon = 1 << min(max((_WAKEUP_WORDS // words).bit_length() - 1, 4), 8)
        counters["free_list"] = counters["arrivals_taken"] = NONE
        return State(
            ports,
            *self.layout.buffers(ports),
            np.empty(4 * len(sources) + 4 * MARGIN, records.PACKET),
            sources,
            rows,
            np.empty((2, slots, 4 * MARGIN), records.EVENT),
            np.zeros((2, slots), np.int32),
            np.zeros((horizon, words), np.int64),
            np.empty(_LOG, records.DELIVERY),
            np.empty(4 * MARGIN, records.RANK_MESSAGE),
            np.zeros(self.rules.lanes, np.int32),
            np.zeros(len(self.jobs) if self.jobs else 1, np.int64),
            counters,
        )

    def _steering(self, router: Router, escape_lanes: int) -> Steering:
        if router.virtual_queues:
            return VirtualQueues()
        if router.adaptive_lanes:
            return Adaptive(
                escape_lanes, isinstance(self.routes, GridRoutes), np.zeros(len(self.state.ports), np.int32)
            )
        if router.set_aside:
            own, ahead = np.zeros((2, len(self.state.queues), router.set_aside), ROOT)
            return SetAside(own, ahead, int(router.buffer_flits) // 2)
        return OutputBuffered() if router.output_flits else InputBuffered()

    @property
    def counters(self) -> Any:
        return self.state.counters[0]

    @property
    def now(self) -> int:
        return int(self.counters["now"])

    def run_until(self, end: int) -> None:
        if end > MAX_TICKS:
            raise InputError(f"a run on this network can last at most {MAX_TICKS // self.ticks:,} cycles")
        while self.now < end:
            until = min(end, self.now + self.lookahead)
            while self.now < until:
                stop_if_abandoned()
                self._make_room()
                advance(self.state, self.rules, self.routes, self.steering, self.arbiter, until)
                self._start_next_rounds()
            if self.neighbours:
                self._exchange()
        self._hand_over_log()

    def _hand_over_log(self) -> None:
        self.on_deliveries(self.state.log[: self.counters["logged"]])
        self.counters["logged"] = 0

    def _make_room(self) -> None:
        counters = self.counters
        if counters["budget"] > 0:
            return
        counters["budget"] = _SENDS_PER_CALL
        self._hand_over_log()
        for name, used in (
            ("packets", counters["used"]),
            ("outbox", counters["outgoing"]),
            ("events", self.state.pending.max()),
        ):
            old = getattr(self.state, name)
            if used + 2 * MARGIN > old.shape[-1]:
                new = np.empty((*old.shape[:-1], 2 * old.shape[-1]), old.dtype)
                new.view(np.uint8)[..., : old.shape[-1] * old.itemsize] = old.view(np.uint8)
                self.state = self.state._replace(**{name: new})

    def _exchange(self) -> None:
        messages, layout = self.state.outbox[: self.counters["outgoing"]], self.layout
        ranks = layout.rank_of(messages["event"]["target"] // layout.width)
        messages["event"]["target"] += (layout.first - layout.bounds[ranks]) * layout.width
        raw = messages.view(np.uint8).reshape(-1, messages.itemsize)
        arrived = self.team.exchange({rank: raw[ranks == rank] for rank in self.neighbours}).view(records.RANK_MESSAGE)
        self.counters["outgoing"] = 0
        while len(arrived):
            self._make_room()
            arrived = arrived[receive_messages(self.state, arrived) :]
