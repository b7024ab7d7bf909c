"""Damage a running fabric's dumps, and hold our verdict against a naive packet walk and against ibdmchk.

For a long run: python -m tests.robustness.mutated_dumps FIRST_SEED END_SEED
"""

import random
import re
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import pairwise, permutations
from pathlib import Path

import networkx as nx

import routegen
from routegen.fabric import Port
from routegen.formats import ibdmchk as export
from tests.support import naive
from tests.support.fabrics import shortest_paths
from tests.support.opensm import ibdmchk

DUMPS = ("opensm.fdbs", "opensm.mcfdbs", "opensm.psl", "opensm.slvl")
SHAPES = (("torus:7", "dor", 2), ("torus:3x3", "updown", 1), ("torus:5", "lash", 4), ("fattree2:4x2", "updown", 1))


@cache
def good_dumps(shape, engine, lanes):
    """A safe routing's fabric and dumps, and the dumps of other tables for it."""
    routing = routegen.route(routegen.generate(shape, hosts=1), engine, lanes=lanes)
    every_cable = routing.multicast | True
    other = replace(shortest_paths(routing.fabric), multicast=every_cable)
    good, others = (
        {name: b"".join(text).decode() for name, text in export.render(each).items()} for each in (routing, other)
    )
    others["opensm.psl"] = re.sub(r"\d\n", "0\n", good["opensm.psl"])
    return routing.fabric, good, others


def mutated(text, other, rng):
    lines, others = text.splitlines(keepends=True), other.splitlines(keepends=True)
    one, two = sorted(rng.randrange(len(lines)) for _ in range(2))
    match rng.choice(
        ["cut", "cut line", "drop", "join", "splice", "swap", "swap headings", "duplicate", "alter", "alter"]
    ):
        case "cut":
            return text[: rng.randrange(1, len(text))]
        case "cut line":
            del lines[max(one, 1) :]
        case "drop":
            del lines[one : rng.choice([one + 1, two])]
        case "join":
            lines = rng.choice([lines + others, others + lines, lines + lines])
        case "splice":
            lines[one:two] = others[one:two]
        case "swap":
            lines[one], lines[two] = lines[two], lines[one]
        case "swap headings":
            names = rng.sample(sorted(set(re.findall(r"0x\w{16}", text))), 2)
            return re.sub("|".join(names), lambda found: names[found[0] == names[0]], text)
        case "duplicate":
            lines[two:two] = lines[one:two]
        case "alter":
            for at in rng.sample(range(len(lines)), min(len(lines), rng.choice([1, 3, 20]))):
                lines[at] = re.sub(r"(?<= : 00)\d|(?<= 0x00)\d$|(?<=\d )\d$", str(rng.randrange(4)), lines[at])
                lines[at] = re.sub(r"(?<= \d )0x\w\w", f"0x{rng.choice('00011f')}{rng.choice('00111f')}", lines[at])
                lines[at] = re.sub(r" 0x00\d ", rng.choice(["", r"\g<0> 0x002 ", r"\g<0> 0x003 "]), lines[at], count=1)
    return "".join(lines)


def _values(texts):
    """Every value that the dumps give for each thing."""
    values = defaultdict(set)
    for name in DUMPS:
        switch = None
        for line in texts[name].splitlines():
            words = line.replace(":", " ").split()
            if found := re.search(r"Switch (0x\w{16})", line):
                switch = int(found[1], 16)
            elif not line.startswith("0x") or len(words) < 2:
                continue
            elif name == "opensm.fdbs":
                values["port", switch, int(words[0], 16)].add(int(words[1]))
            elif name == "opensm.mcfdbs":
                values["group", switch].add(frozenset(int(word, 16) for word in words[1:]))
            elif name == "opensm.psl":
                values["sl", int(words[0], 16), int(words[1])].add(int(words[2]))
            else:
                values["vl", int(words[0], 16), int(words[1]), int(words[2])].add(
                    "".join(word[2:] for word in words[3:])
                )
    return values


def naively_safe(fabric, texts):
    """Whether the dumps leave no doubt that each packet between hosts, and each reply, arrives with no credit loop."""
    values, waits = _values(texts), nx.DiGraph()

    def the(*key):
        (value,) = values[key]
        return value

    def lane(entry, out, level):
        if (vl := int(the("vl", entry.node, entry.number, out.number)[level], 16)) == 15:
            raise ValueError
        return out, vl

    def send(sender, receiver, level):
        entry, held = fabric.far_end[sender][0], []
        while entry != receiver:
            out = Port(entry.node, the("port", entry.node, fabric.addresses[receiver].lid))
            if len(held) > 64:
                raise ValueError
            held.append(lane(entry, out, level))
            entry = fabric.far_end[out][0]
        waits.add_edges_from(pairwise(held))

    def multicast(entry, held):
        if len(held) > 64:
            raise ValueError
        waits.add_edges_from(pairwise(held[-2:]))
        if entry.node in fabric.switch_index:
            for out in (Port(entry.node, number) for number in the("group", entry.node) - {0, entry.number}):
                multicast(fabric.far_end[out][0], [*held, lane(entry, out, 0)])

    try:
        for one, other in permutations(naive.hosts(fabric), 2):
            level = the("sl", one.node, fabric.addresses[other].lid) if texts["opensm.psl"] else 0
            send(one, other, level)
            send(other, one, level)
        for host in naive.hosts(fabric):
            if (entry := fabric.far_end[host][0]).number in set().union(*values["group", entry.node]):
                multicast(entry, [])
    except (ValueError, KeyError):
        return False
    return nx.is_directed_acyclic_graph(waits)


def try_seed(seed, folder, second_opinion=False):
    """Returns our verdict and the naive one. Fails if we say "safe" and another does not."""
    rng = random.Random(seed)
    fabric, good, others = good_dumps(*rng.choice(SHAPES))
    name = rng.choice([name for name in DUMPS if good[name]])
    texts = good | {name: mutated(good[name], others[name], rng)}
    for each, text in texts.items():
        (folder / each).write_text(text)
    try:
        verdict = routegen.verify(routegen.read_tables(fabric, folder))
    except routegen.InputError:
        return "refused", None
    truth = naively_safe(fabric, texts)
    if not verdict.carries_jobs:
        return "unsafe", truth
    assert truth, f"seed {seed}: {name} is not safe"
    if second_opinion and verdict.safe:
        report = ibdmchk(folder, levels=folder)
        assert "-E- credit loops" not in report, f"seed {seed}: ibdmchk finds a loop in {name}"
        # It gives no verdict if a switch's SL is missing, and may crash if there are more SLs than VLs.
        if "-I- no credit loops found" in report:
            return "safe by ibdmchk too", truth
    return "safe", truth


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(Counter(try_seed(seed, Path(scratch), True) for seed in range(*map(int, sys.argv[1:]))))
