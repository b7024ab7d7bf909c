"""Do the flow counts of job-aware routing hold in simulation? Each cell is counted / simulated, with the worst job's.

python -m benchmarks.simulated_jobs [--seed N]
"""

import argparse
import random

import numpy as np

import routegen
from routegen.routing.jobs import Job, host_names
from routegen.workflows.job_routing import measure_jobs, route_jobs

FABRICS = {  # shape, and the cables that have failed
    "`fattree2:16x8`": ("fattree2:16x8", 0),
    "`fattree3:10`": ("fattree3:10", 0),
    "The same, 25 cables lost": ("fattree3:10", 25),
    "`dragonfly:6x3`": ("dragonfly:6x3", 0),
}
SIZES = (8, 16, 32, 64)
MESSAGES = {"ring": 8e6, "halving-doubling": 8e6, "all-to-all": 128e3}


def scattered_jobs(fabric, pattern, seed):
    """The fabric is filled with jobs whose nodes are drawn at random, and ranked by name."""
    rng, names = random.Random(seed), host_names(fabric)
    free, jobs = rng.sample([names[each] for each in fabric.hosts], len(fabric.hosts)), []
    while len(free) >= SIZES[0]:
        size = rng.choice([each for each in SIZES if each <= len(free)])
        jobs.append(Job(str(len(jobs)), tuple(sorted(free[:size])), (pattern,)))
        del free[:size]
    return jobs


def cell(routing, jobs, pattern):
    counted = [job.rates[pattern] for job in measure_jobs(routing, jobs).by_job]
    simulated = [job.bandwidth for job in routegen.simulate(routing, jobs=jobs, message=MESSAGES[pattern]).jobs]
    means = (np.average(each, weights=[len(job.nodes) for job in jobs]) for each in (counted, simulated))
    return "{:.2f} / {:.2f} ({:.2f} / {:.2f})".format(*means, min(counted), min(simulated))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    print("| Fabric | Collective | Without the jobs | Routed for the jobs |\n" + "|---" * 4 + "|")
    for name, (shape, lost) in FABRICS.items():
        fabric = routegen.generate(shape)
        routing = routegen.route(routegen.fail(fabric, cables=lost, seed=seed) if lost else fabric)
        for pattern in MESSAGES:
            jobs = scattered_jobs(routing.fabric, pattern, seed)
            cells = (cell(each, jobs, pattern) for each in (routing, route_jobs(routing, jobs)))
            print(f"| {name} | {pattern} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
