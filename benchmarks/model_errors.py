"""The analytical models' errors on random inputs from the range that they accept, small enough to simulate.

python -m benchmarks.model_errors router|broadcast [--seeds FIRST END]
"""

import argparse
import math
import random
from dataclasses import replace
from functools import partial

import numpy as np

import routegen
from routegen import Router
from routegen.models.prediction import ERROR_SHARES


def _delays(rng):
    usual = rng.random() < 0.5
    drawn = {"switch_delay": (1, 3, 10), "link_delay": (1, 2, 5, 20), "credit_delay": (0, 0, 3, 10)}
    return {} if usual else {name: rng.choice(values) for name, values in drawn.items()}


def router_case(rng):
    sides = rng.choice([(3, 5, 8, 16, 64), (2, 3, 4, 6, 8, 16), (2, 3, 4, 6), (2, 3, 4)][: rng.randint(1, 4)])
    sizes = [rng.choice(sides) for _ in range({64: 1, 16: 2, 6: 3, 4: 4}[sides[-1]])]
    flits = rng.choice([1, 2, 4, 8, 16, 64])
    buffer, output = rng.choice([1, 1.5, 2, 3, 4, 8, 16]), rng.choice([0, 0, 0, 0, 1, 2, 4])
    router = Router("cut-through", flits, int(buffer * flits), output_flits=output * flits, **_delays(rng))
    return partial(routegen.model_router, f"{rng.choice(['torus', 'mesh'])}:{'x'.join(map(str, sizes))}", router=router)


def broadcast_case(rng):
    delays, flits = _delays(rng), rng.choice([1, 4, 8, 16, 32, 64, 128])
    buffer = math.ceil(Router(**delays).credit_round_trip * rng.choice([1, 1.5, 3, 6, 12]))
    router = Router("wormhole", flits, buffer, adaptive_lanes=rng.choice([1, 2, 3, 7]), **delays)
    share = rng.choice([0, 0.001, 0.01, 0.01, 0.05, 0.3, 1])
    return partial(routegen.model_broadcast, 2 ** rng.randint(2, 8), router=router, broadcast=share)


def drawn(kind, seed):
    """The first case of this seed that the model accepts, and its prediction."""
    rng = random.Random(f"{kind} {seed}")
    while True:
        try:
            model = {"router": router_case, "broadcast": broadcast_case}[kind](rng)
            return model, model(1e-9)
        except routegen.InputError:
            continue


def simulated(case):
    """Runs of some 60,000 packets at half of saturation, and at least 1,000 packet times or 300 broadcasts."""
    copies = 1 + case.broadcast * (case.nodes - 2)
    messages = max(60_000 / copies, 300 / case.broadcast if case.broadcast else 0)
    cycles = max(round(messages / (case.nodes * case.saturation / 2)), 1000) * case.router.packet_flits
    loads = [share * case.saturation for share in ERROR_SHARES]
    return routegen.simulate(
        case.shape, loads=loads, router=case.router, broadcast=case.broadcast, cycles=cycles
    ).points


def compared(model, runs):
    """The model is given the load that each run happened to create, unless it fell behind."""
    prediction = model([run.offered if run.saturated else run.accepted for run in runs])
    points = (
        replace(point, simulated_latency=run.latency, simulated_broadcast_latency=run.broadcast_latency)
        for point, run in zip(prediction.points, runs, strict=True)
    )
    return replace(prediction, points=tuple(points))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["router", "broadcast"])
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 60))
    arguments, rows = parser.parse_args(), []
    print("The larger error of either latency, at these shares of the model's saturation point:", ERROR_SHARES)
    for seed in range(*arguments.seeds):
        model, case = drawn(arguments.kind, seed)
        points = compared(model, simulated(case)).points
        rows.append([max((error for error in point.errors if error is not None), key=abs) for point in points])
        print(*(f"{error:+6.1%}" for error in rows[-1]), case.shape, case.broadcast, case.router, flush=True)
    for name, share in {"median": 0.5, "nine in ten": 0.9, "worst": 1}.items():
        print(*(f"{error:6.1%}" for error in np.quantile(np.abs(rows), share, axis=0)), name)


if __name__ == "__main__":
    main()
