"""Sum up the results of `against_opensm` by family of fabrics, with the worst case beside each mean.

python -m benchmarks.families results.json
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

from benchmarks.fabrics import REAL
from benchmarks.tables import best_rival, speed_up, table

FAMILIES = {  # by how a fabric's name starts
    "Fat trees": ("fattree", *REAL),
    "Tori, hypercubes and HyperX": ("torus", "mesh", "hypercube", "hyperx"),
    "Dragonfly and Dragonfly+": ("dragonfly",),
    "Other graphs": ("",),
}


def _load_ratio(row, one_lane):
    ours, rival = row["ours"].get("ranked"), best_rival(row, one_lane)
    return ours and rival and rival["max_load"] / ours["max_load"]


RATIOS = {
    "Load, OpenSM on up to 8 VLs": lambda row: _load_ratio(row, one_lane=False),
    "Load, OpenSM on one VL": lambda row: _load_ratio(row, one_lane=True),
    "Time, OpenSM's `nue`": lambda row: speed_up(row, "ranked", "nue"),
}


def _mean_and_worst(ratios):
    known = [ratio for ratio in ratios if ratio]
    return f"{geometric_mean(known):.1f} ({min(known):.{2 if min(known) < 1 else 1}f})" if known else "-"


def print_families(results):
    """Each cell is OpenSM's figure over that of `ranked` on one VL: the geometric mean, and the worst case."""
    rows = {family: [] for family in FAMILIES}
    for name, row in results.items():
        rows[next(family for family, starts in FAMILIES.items() if name.startswith(starts))].append(row)
    lines = [
        [family, str(len(own)), *(_mean_and_worst(map(ratio, own)) for ratio in RATIOS.values())]
        for family, own in rows.items()
        if own
    ]
    table(["Family", "Fabrics", *RATIOS], lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    print_families(json.loads(parser.parse_args().results.read_text()))
