"""Turn the results of `against_opensm` into the tables of docs/ and the README's plot.

python -m benchmarks.tables results.json --plot docs/against-opensm.svg
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

SAME_NAME = {"dfsssp": "dfsssp", "lash": "lash", "nue": "nue", "nue-8": "nue-8", "dor": "dor", "updown": "updn"}


def best_rival(row, one_lane):
    """Figure by figure, among OpenSM's results without a credit loop: on one lane, or on the lanes they ask for."""
    safe = [run for run in row["opensm"].values() if run and (not run["loop"] or (run["lanes"] > 1 and not one_lane))]
    return safe and {"max_load": min(run["max_load"] for run in safe), "ebb": max(run["ebb"] for run in safe)}


def cell(run, lanes=False):
    if not run:
        return "-"
    return f"{run['max_load']:,.0f} / {run['ebb']:.3f}" + (f" ({run['lanes']})" if lanes else "")


def speed_up(row, ours, theirs):
    ours, theirs = row["ours"].get(ours), row["opensm"].get(theirs)
    return ours and theirs and theirs["seconds"] / ours["seconds"]


def times(ratio):
    return f"{ratio:.1f}" if ratio else "-"


def table(heading, rows):
    for cells in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(cells), "|")
    print()


def quality(results):
    def line(name, row):
        ours = row["ours"]
        rivals = (cell(best_rival(row, one_lane)) for one_lane in (True, False))
        bound = f"{ours['ranked']['lower_bound']:,.0f}"
        return [f"`{name}`", bound, *rivals, cell(ours["ranked"]), cell(ours["ranked-8"], lanes=True)]

    heading = ["Fabric", "Bound", "OpenSM, one lane", "OpenSM, any lanes", "`ranked`", "`ranked --vls 8` (lanes)"]
    table(heading, [line(name, row) for name, row in results.items()])


def speed(results):
    pairs = [("ranked", "nue"), ("ranked-fast", "dfsssp"), ("ranked-fast", "minhop"), ("ranked-fast", "ftree")]
    rows = [
        [f"`{name}`", f"{row['ours']['ranked']['seconds']:.2f}", f"{row['ours']['ranked-fast']['seconds']:.2f}"]
        + [times(speed_up(row, *pair)) for pair in pairs]
        + [cell(row["ours"]["ranked-fast"]), cell(row["opensm"].get("minhop"))]
        for name, row in results.items()
    ]
    ratios = [[ratio for row in results.values() if (ratio := speed_up(row, *pair))] for pair in pairs]
    rows.append(["Geometric mean", "", "", *(times(each and geometric_mean(each)) for each in ratios), "", ""])
    heading = ["`normal`, s", "`fast`, s", "`normal` on `nue`", "`fast` on `dfsssp`", "on `minhop`", "on `ftree`"]
    table(["Fabric", *heading, "`fast`", "`minhop`"], rows)


def classics(results):
    def versus(row, name):
        ours, theirs = row["ours"].get(name), row["opensm"].get(SAME_NAME[name])
        if not ours or not theirs:
            return f"{cell(ours, lanes=True)}; OpenSM -" if ours else "refuses"
        looping = "†" * (theirs["loop"] and theirs["lanes"] == 1)
        ratio = times(speed_up(row, name, SAME_NAME[name]))
        return f"{cell(ours, lanes=True)}; {cell(theirs, lanes=True)}{looping}; {ratio}x"

    for names in (("dfsssp", "lash", "dor"), ("nue", "nue-8", "updown")):
        rows = [[f"`{fabric}`", *(versus(row, name) for name in names)] for fabric, row in results.items()]
        table(["Fabric", *(f"`{name}`" for name in names)], rows)
    refused = [f"`{name}`" for name, row in results.items() if not row["ours"].get("dfsssp-symmetric")]
    print("Symmetric dfsssp refuses:", ", ".join(refused))


def plot(results, file):
    import matplotlib.pyplot as plt

    def gain(name, one_lane):
        rival = best_rival(results[name], one_lane)
        return rival["max_load"] / results[name]["ours"]["ranked"]["max_load"] if rival else 0

    names = sorted(results, key=lambda name: gain(name, False))
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "routegen", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8, 0.2 * len(names) + 1.1), layout="constrained")
    axes.axvline(1, color="0.3", linewidth=1)
    for one_lane, label, style in (
        (True, "on one lane", {"marker": "o", "facecolors": "none", "edgecolors": "#d95f02", "s": 70}),
        (False, "on up to eight lanes", {"marker": "o", "color": "#1b6ca8", "s": 25}),
    ):
        axes.scatter(
            [gain(name, one_lane) for name in names], names, label=f"against OpenSM's best {label}", zorder=3, **style
        )
    axes.set(
        xscale="log", xlabel="OpenSM's highest link load over routegen's on one lane (right of 1: routegen is better)"
    )
    axes.set_xticks([1, 2, 5, 10, 20, 50, 100], labels=["1", "2", "5", "10", "20", "50", "100"])
    axes.tick_params(which="minor", labelbottom=False)
    axes.grid(color="0.9")
    figure.legend(loc="outside upper right", ncols=2)
    figure.savefig(file, metadata={"Date": None, "Creator": None} if file.suffix == ".svg" else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    results = json.loads(arguments.results.read_text())
    for section in (quality, speed, classics):
        section(results)
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
