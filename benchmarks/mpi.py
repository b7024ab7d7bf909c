"""One simulation on one MPI rank and on two, and from the traffic between those two, an estimate for many.

python -m benchmarks.mpi [--sizes 16 16 16 16 16] [--many 1000]
"""

import argparse
import json
import math
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import routegen
from routegen.sim.grid_network import GridNetwork
from routegen.sim.kernel.state import TO_SWITCH

# The network that the estimate assumes: 100 Gb/s, and so many seconds for each message.
BYTES_PER_SECOND, MESSAGE_SECONDS = 12.5e9, 5e-6


def as_a_rank(arguments):
    with routegen.on_all_ranks() as team:
        routegen.simulate("torus:4x4", loads=0.1, cycles=100)
        sent, exchange = [], team.exchange

        def counted(outgoing):
            sent.append(sum(each.size for each in outgoing.values()))
            return exchange(outgoing)

        team.exchange, shape = counted, "torus:" + "x".join(map(str, arguments.sizes))
        result = routegen.simulate(shape, loads=arguments.load, cycles=arguments.cycles)
        (point,), peak = result.points, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        found = {"seconds": result.seconds, "hops": point.packet_hops, "cycles": result.cycles + result.warmup}
        found |= {"latency": point.latency, "sent": sum(sent), "GiB": max(team.gather(peak))}

        # What a step costs a rank however little it holds.
        began = time.perf_counter()
        routegen.simulate("torus:4x4", loads=0.1, cycles=5000, warmup=0)
        found["step"] = (time.perf_counter() - began) / 5000
    if not team.rank:
        print(json.dumps(found))


def border(sizes, ranks):
    """The cables from the first rank to others, and how many others those are."""
    network = GridNetwork(tuple(sizes), True, 100)
    cuts = np.arange(ranks + 1) * network.switches // ranks
    wires = network.wires(range(cuts[1]))
    beyond = np.searchsorted(cuts, wires.peer_switch[wires.kind == TO_SWITCH], "right") - 1
    return np.count_nonzero(beyond), len(set(beyond.tolist()) - {0})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[16] * 5)
    parser.add_argument("--load", type=float, default=0.1)
    parser.add_argument("--cycles", type=int)
    parser.add_argument("--many", type=int, default=1000)
    parser.add_argument("--as-a-rank", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_a_rank:
        return as_a_rank(arguments)

    launcher, command = Path(sys.executable).with_name("mpiexec"), ["-m", "benchmarks.mpi", *sys.argv[1:]]
    one, two = (
        json.loads(subprocess.check_output([launcher, "-n", ranks, sys.executable, *command, "--as-a-rank"]))
        for ranks in "12"
    )
    assert (one["latency"], one["hops"]) == (two["latency"], two["hops"])
    print(f"{math.prod(arguments.sizes):,} nodes, {one['cycles']:,} cycles, {one['hops']:,} packet hops")
    for ranks, found in enumerate((one, two), 1):
        speed = f"{found['hops'] / found['seconds'] / 1e6:.1f} million hops a second"
        print(f"{ranks} rank(s): {found['seconds']:.1f} s, {speed}, {found['GiB']:.2f} GiB each")
    per_cable = two["sent"] / two["cycles"] / border(arguments.sizes, 2)[0]
    print(f"{one['seconds'] / two['seconds']:.2f} times as fast. A rank sends {two['sent'] / two['cycles']:,.0f} bytes")
    print(f"a cycle, or {per_cable:.2f} for each cable that is cut. An empty step takes {two['step'] * 1e6:.0f} us.")

    cables, neighbours = border(arguments.sizes, arguments.many)
    work = 2 * two["seconds"] / two["cycles"] / arguments.many
    talk = two["step"] * neighbours + MESSAGE_SECONDS * neighbours + per_cable * cables / BYTES_PER_SECOND
    print(f"Estimate for {arguments.many:,} ranks: {per_cable * cables:,.0f} bytes a cycle to {neighbours} neighbours,")
    print(f"{work * 1e6:,.0f} us of work and {talk * 1e6:,.0f} us of exchange a cycle, so ", end="")
    print(f"{one['seconds'] / one['cycles'] / (work + talk):,.0f} times as fast as one rank")
    return None


if __name__ == "__main__":
    main()
