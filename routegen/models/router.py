"""Latency in a torus or mesh of cut-through routers, from Petri nets of one router's ports.

Each port's net gives the waits of the inputs that ask for it. Those waits hold up the FIFOs that turn into that kind
of port, its own among them, so each net is solved again until its waits stay the same. Time is in ticks of the nets.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from routegen.fabric.generate import parse_shape
from routegen.models.port_net import SOURCE_PACKETS, Build, port_net
from routegen.models.ports import Port, ports_of
from routegen.models.prediction import Accuracy, Latencies, Overloaded, Prediction, sweep
from routegen.models.steady_state import SteadyState, solve
from routegen.runtime.arrays import Floats
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_MODEL_DIMENSIONS, MAX_MODEL_PACKETS, MAX_MODEL_SIDE
from routegen.sim.settings import Router

_TOLERANCE, _ROUNDS = 2e-3, 200
_ACCURACY = Accuracy(expected=(0.03, 0.05, 0.10), worst=(0.03, 0.07, 0.16))


def model_router(
    shape: str = "torus:8x8", loads: float | Iterable[float] | None = None, *, router: Router | None = None
) -> Prediction:
    """Predict latency and saturation in a torus or mesh of cut-through routers, from Petri nets of one router.

    Traffic is uniform, and routed in dimension order. The cost does not depend on the lengths of the sides.

    Parameters
    ----------
    shape : str, default "torus:8x8"
        A torus or mesh.
    loads : float or iterable of float, optional
        In flits per host per cycle. By default, from 10% to 70% of the saturation point.
    router : Router, optional
        A cut-through router. It is output-buffered if it has `output_flits`.

    Returns
    -------
    Prediction
        With `saturation`, and `points` that hold a latency and its `expected_error` for each load. Its `compared()`
        adds a simulation.

    Raises
    ------
    InputError
        If the shape or the router is not of a kind that the model covers.

    References
    ----------
    Gregorio, Beivide and Vallejo, Performance Evaluation 47, 2002.

    Examples
    --------
    >>> round(routegen.model_router("torus:8x8", 0.2).saturation, 2)
    0.56
    """
    name, sizes = parse_shape(shape)
    if name not in ("torus", "mesh"):
        raise InputError("the router model is of a torus or mesh, such as torus:8x8", shape)
    if not 1 < max(sizes) <= MAX_MODEL_SIDE or len(sizes) > MAX_MODEL_DIMENSIONS:
        raise InputError(f"a model has up to {MAX_MODEL_DIMENSIONS} sides of 2 to {MAX_MODEL_SIDE:,} nodes", shape)
    nets = _RouterNets(ports_of(sizes, name == "torus"), router or Router())
    ceiling = 1 / max(sum(port.flows) for port in nets.ports)
    shape = f"{name}:{'x'.join(map(str, sizes))}"
    return Prediction(shape, math.prod(sizes), nets.router, 0.0, *sweep(nets.latency, _ACCURACY, ceiling, loads))


class _RouterNets:
    def __init__(self, ports: Sequence[Port], router: Router) -> None:
        if router.wormhole or router.adaptive_lanes or router.set_aside or router.packet_gap:
            raise InputError("the router model is of cut-through on one lane, with no set-aside queues or packet gap")
        if router.virtual_queues:
            raise InputError("the router model is of a single queue at each input, not of virtual output queues")
        *self.ports, self.host = ports
        self.router, flits = router, router.packet_flits
        packets, spare_flits = divmod(router.buffer_flits, flits)
        self.output = router.output_flits // flits
        if packets * max(self.output, 1) > MAX_MODEL_PACKETS:
            raise InputError(
                f"a model takes up to {MAX_MODEL_PACKETS} packets in an input buffer, times any in an output buffer"
            )

        # The cycles for which a packet's room stays taken. If buffers run out within that, it sets the links' pace.
        taken = flits + max(router.credit_round_trip - 1 - spare_flits, 0)
        # An output buffer's credits take a cycle too, which shows if it holds just one packet. No other credits hold
        # back the link to a host.
        self.host_tick = flits + (router.output_flits == flits)
        self.tick = max(self.host_tick, taken / packets)
        ticks, self.late = divmod(max(round(taken / self.tick, 9), 1), 1)
        self.far = packets + 1 - int(ticks)
        if (self.output or self.far) < 2 and any(port.in_ring for port in ports):
            raise InputError("bubble flow control on a torus needs room for two packets, beyond the credits under way")

    def latency(self, load: float) -> Latencies:
        router, rate = self.router, load * self.tick / self.router.packet_flits
        waits: list[Floats] = []
        held = 0.0  # packets that wait, for each node
        for port in self.ports:
            pace = 1 if port.turns else self.host_tick / self.tick
            state = self._settle(port, rate * pace, waits)
            waits[-1] *= pace
            held += port.per_node * (state.tokens("queued") + state.tokens("far"))

        # Room for three keeps the far FIFO supplied. With more, packets would only wait there and not at their host.
        net = port_net(Build((), SOURCE_PACKETS, min(self.far, 3)))
        source = solve(net, {"create": rate, **self._head(self.host, waits)})
        if source.throughput["create"] < rate * (1 - 0.5 / SOURCE_PACKETS):  # the loss of M/D/1/K at a load of 1
            raise Overloaded
        held += source.tokens("queued") + source.tokens("far")
        # Little's law. A real host waits for no tick, and creates at most one packet in a cycle.
        waiting = (held / rate - 0.5) * self.tick - rate / (2 * (1 - rate))
        switches = sum(port.per_node * sum(port.flows) for port in self.ports)
        return Latencies(float(router.zero_load_latency(switches) + max(waiting, 0)))

    def _settle(self, port: Port, rate: float, waits: list[Floats]) -> SteadyState:
        """Appends each input's mean wait for this port to `waits`."""
        needs = (1,) * bool(port.straight) + (1 + port.in_ring,) * len(port.entering)
        net = port_net(Build(needs, self.output, self.far if port.turns else 0))
        waits.append(np.zeros(len(needs)))
        for _ in range(_ROUNDS):
            state = solve(net, _requests(np.array(port.flows) * rate, waits[-1]) | self._head(port, waits))
            asking = [state.tokens(f"asking {at}") / state.throughput[f"grant {at}"] for at in range(len(needs))]
            before, waits[-1] = waits[-1], np.maximum(np.array(asking) - 1, 0)
            if np.allclose(waits[-1], before, rtol=_TOLERANCE, atol=_TOLERANCE * rate):
                return state
        raise Overloaded

    def _head(self, port: Port, waits: Sequence[Floats]) -> dict[str, float]:
        """Weights that give the far FIFO's head two moments of its mix of geometric waits, one for each turn."""
        if not port.turns:
            return {}
        shares = np.array([turn.share for turn in port.turns])
        wait = np.array([self.ports[turn.port].wait(waits[turn.port], turn.straight) for turn in port.turns])
        mean = shares @ wait
        freed = mean / (shares @ (wait * (1 + wait))) if mean else 1
        return (
            _either("is freed", "stays blocked", freed)
            | _either("is blocked", "passes", mean * freed)
            | _either("credit is late", "credit returns", self.late)
        )


def _requests(flows: Floats, waits: Floats) -> dict[str, float]:
    """Weights that give each input its flow, with the variance of a Poisson stream, which no queue changes for long."""
    rest = 1 / flows - 1 - waits
    if rest.min() <= 0:
        raise Overloaded
    ask = 2 * rest / (rest + rest**2 + 1 / flows**2 - waits * (1 + waits))
    weights: dict[str, float] = {}
    for at in range(len(flows)):
        weights |= _either(f"ask {at}", f"rest {at}", ask[at])
        weights |= _either(f"pause {at}", f"ask again {at}", rest[at] * ask[at])
    return weights


def _either(one: str, other: str, chance: float) -> dict[str, float]:
    return {one: min(chance, 1), other: max(1 - chance, 0)}
