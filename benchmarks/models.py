"""The analytical models against the simulator, up to 70% of the simulator's saturation point.

python -m benchmarks.models [WORD...]    the cases whose names hold all these words
"""

import argparse
from dataclasses import replace
from functools import partial
from itertools import product

import routegen
from routegen import Router

SHARES = (0.1, 0.3, 0.5, 0.7)
PACKET_TIMES = {64: 16_000, 256: 6000, 1024: 3000}  # that each run lasts, by the nodes of a hypercube


def router_case(shape, **settings):
    router = Router(**settings)
    return partial(routegen.model_router, shape, router=router), 5000 * router.packet_flits


def broadcast_case(nodes, lanes=3, packet=32, buffer=8, share=0.01):
    router = Router("wormhole", packet, buffer, adaptive_lanes=lanes - 1)
    return partial(routegen.model_broadcast, nodes, router=router, broadcast=share), PACKET_TIMES[nodes] * packet


def cases():
    for shape, output in product(("torus:8x8", "torus:16x16", "mesh:8x8"), (0, 32)):
        yield f"router {shape} output={output}", router_case(shape, output_flits=output)
    for shape in "torus:4x4x4", "torus:32x32", "mesh:16x16":
        yield f"router other {shape}", router_case(shape)
    for shape, (packet, buffer, output) in product(
        ("torus:8x8", "mesh:8x8"), ((8, 16, 0), (8, 128, 0), (2, 32, 0), (32, 128, 0), (8, 32, 64), (8, 8, 16))
    ):
        case = router_case(shape, packet_flits=packet, buffer_flits=buffer, output_flits=output)
        yield f"router other {shape} packet={packet} buffer={buffer} output={output}", case
    yield "router other mesh:8x8 buffer=8", router_case("mesh:8x8", buffer_flits=8)

    for nodes, lanes, packet in product(PACKET_TIMES, (2, 3, 4), (32, 64)):
        yield f"broadcast nodes={nodes} lanes={lanes} packet={packet}", broadcast_case(nodes, lanes, packet)
    for setting, value in ("share", 0), ("share", 0.1), ("buffer", 16), ("buffer", 32):
        yield f"broadcast other nodes=64 {setting}={value}", broadcast_case(64, **{setting: value})


def measure(model, cycles):
    """The simulator's saturation point, and the prediction with the simulated latencies in it.

    The model is given the load that each run happened to create, which takes most of the chance out of the errors.
    """
    case = model()
    run = partial(routegen.simulate, case.shape, router=case.router, broadcast=case.broadcast, cycles=cycles)
    if case.broadcast and case.nodes > 64:  # a search would start far too high, and take most of the time
        (overloaded,) = run(loads=min(1.15 * case.saturation, 1)).points
        assert overloaded.saturated
        saturation = overloaded.served
    else:
        saturation = run(loads=case.points[0].offered, find_saturation=True).saturation
    runs = run(loads=[share * saturation for share in SHARES]).points
    prediction = model([each.accepted for each in runs])
    points = [
        replace(point, simulated_latency=each.latency, simulated_broadcast_latency=each.broadcast_latency)
        for point, each in zip(prediction.points, runs, strict=True)
    ]
    return saturation, replace(prediction, points=tuple(points))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    words = set(parser.parse_args().words)
    print("Case | saturation, simulated and modelled | errors of unicasts | of broadcasts, at", SHARES)
    for name, case in cases():
        if words <= set(name.split()):
            saturation, prediction = measure(*case)
            kinds = zip(*(point.errors for point in prediction.points), strict=True)
            errors = (" ".join("-" if error is None else f"{error:+.1%}" for error in kind) for kind in kinds)
            print(name, f"{saturation:.3g} {prediction.saturation:.3g}", *errors, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
