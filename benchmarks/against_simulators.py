"""Time the simulator beside CNSim and BookSim 2, each on one core, and a 10,000-host fat tree near saturation.

python -m benchmarks.against_simulators --cnsim PATH --booksim PATH
"""

import argparse
import math
import os
import re
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import routegen
from routegen import Router
from routegen.sim.run import Setup, run
from routegen.sim.table_network import TableNetwork
from routegen.sim.traffic import pattern_named
from routegen.sim.workload import Stream, Workload

CASES = ((8, 0.2, 40_000), (32, 0.05, 8_000))  # side of the mesh, load, cycles
ROUTERS = {"cut-through": Router(), "wormhole": Router("wormhole"), "virtual queues": Router(queues="virtual")}


def _run(program, settings, folder):
    (folder / "settings").write_text(settings)
    return subprocess.run([program.resolve(), "settings"], cwd=folder, capture_output=True, text=True, check=False)


def cnsim(program, side, load, cycles, folder):
    """Its own clock's time for the first load of its sweep, which leaves out its start-up.

    That is a wall clock, so it is scaled by the share of a core that the program got.
    """
    settings = f"""[Network]
topology = SingleChipMesh
routing_algorithm = XY
scale = {side}
buffer_size = 32
vc_number = 1
[Workload]
traffic = uniform
packet_length = 8
[Simulation]
simulation_time = {cycles}
warmup_time = 0
injection_increment = {load}
timeout_threshold = 1000
threads = 0
[Files]
output_file = points.csv
log_file = log.txt
"""
    before = os.times()
    _run(program, settings, folder)
    *_, user, system, wall = (new - old for new, old in zip(os.times(), before, strict=True))
    seconds, arrived = re.search(r"elapsed: (\S+)s.*?Arrived: +(\d+)", (folder / "log.txt").read_text(), re.S).groups()
    assert int(arrived) > 0.95 * side**2 * load * cycles / 8, "CNSim stopped early"
    return float(seconds) * min((user + system) / wall, 1)


def booksim(program, side, load, cycles, folder):
    settings = {
        "topology": "mesh",
        "k": side,
        "n": 2,
        "routing_function": "dor",
        "num_vcs": 1,
        "vc_buf_size": 32,
        "packet_size": 8,
        "routing_delay": 0,
        "st_final_delay": 1,
        "wait_for_tail_credit": 0,
        "vc_allocator": "separable_input_first",
        "sw_allocator": "separable_input_first",
        "injection_rate_uses_flits": 1,
        "injection_rate": load,
        "sim_type": "throughput",
        "warmup_periods": 1,
        "max_samples": 2,
        "sample_period": cycles // 2,
    }
    output = _run(program, "".join(f"{key} = {value};\n" for key, value in settings.items()), folder).stdout
    return float(re.search(r"Total run time (\S+)", output)[1])


def ours(router, side, load, cycles):
    """The whole call: building the network, the run and the statistics, in processor time."""
    began = time.process_time()
    routegen.simulate(f"mesh:{side}x{side}", loads=load, cycles=cycles, warmup=0, router=router)
    return time.process_time() - began


def cost_of_a_hop(shape, repeats):
    """In processor time, at a load that both switches carry and at one that fills their buffers."""
    network = TableNetwork(routegen.route(routegen.generate(shape)))
    for load in (0.4, 1):
        costs = {}
        for name, router in (("single queues", Router()), ("virtual queues", Router.infiniband())) * (1 + repeats):
            cycles, began = 1000 * router.packet_flits, time.process_time()
            workload = Workload((Stream("all", pattern_named("uniform", network, 1), load),), 1)
            hops = run(Setup(network, router, None, 0, cycles, False), workload).packet_hops
            costs[name] = min(costs.get(name, math.inf), (time.process_time() - began) / hops * 1e9)
        figures = ", ".join(f"{name} {cost:.0f} ns" for name, cost in costs.items())
        print(f"A hop in {shape} at load {load}: {figures} ({costs['virtual queues'] / costs['single queues']:.2f}x)")


def fat_tree(shape):
    routing = routegen.route(routegen.generate(shape))
    routegen.simulate("fattree2:2x2", loads=0.1)
    (flooded,) = routegen.simulate(routing, loads=1, cycles=4000).points
    result = routegen.simulate(routing, loads=round(0.95 * flooded.accepted, 2), cycles=10_000)
    (point,), peak = result.points, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"\n{shape}: {result.hosts:,} hosts at load {point.offered} of {flooded.accepted:.3f}, "
        f"{result.cycles + result.warmup:,} cycles in {result.seconds:.1f} s, "
        f"{point.packet_hops / result.seconds / 1e6:.1f} million packet hops a second, {peak:,.0f} MiB at the peak"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cnsim", type=Path, help="its program, from the branch atc24_artifact, built for release")
    parser.add_argument("--booksim", type=Path)
    parser.add_argument("--repeats", type=int, default=5, help="the best counts; BookSim runs once")
    parser.add_argument("--fat-tree", default="fattree3:36x32", help="a shape, or nothing")
    arguments = parser.parse_args()
    for router in ROUTERS.values():
        ours(router, 2, 0.1, 100)
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            rivals = {}
            if arguments.cnsim:
                rivals["CNSim"] = min(cnsim(arguments.cnsim, *case, Path(scratch)) for _ in range(arguments.repeats))
            if arguments.booksim:
                rivals["BookSim 2"] = booksim(arguments.booksim, *case, Path(scratch))
        for kind, router in ROUTERS.items():
            seconds = min(ours(router, *case) for _ in range(arguments.repeats))
            ratios = "".join(f", {name} {time:.3f} s ({time / seconds:.1f}x)" for name, time in rivals.items())
            print(f"{case[0]}x{case[0]} mesh, {kind}: {seconds:.3f} s{ratios}", flush=True)
    for shape in ("fattree2:16x8", "fattree3:16"):
        cost_of_a_hop(shape, arguments.repeats)
    if arguments.fat_tree:
        fat_tree(arguments.fat_tree)


if __name__ == "__main__":
    main()
