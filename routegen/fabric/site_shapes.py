"""Fat trees as sites build them: from director switches, in rails, tapered, uneven, or in islands."""

import itertools
import math
import random

from routegen.fabric.shapes import Edges, Layout, each_place, on_leaves, require, switch_name


def _enclosure(prefix: str, line_chips: int, radix: int) -> Edges:
    """The inside of a director: each line chip gives half of its ports to the fabric chips, one to each."""
    return ((f"{prefix}-line-{line}", f"{prefix}-fabric-{chip}") for line, chip in each_place(line_chips, radix // 2))


def _line_chips(cables: int, radix: int) -> int:
    require(radix % 2 == 0, "a director's chips have an even radix")
    require(cables <= radix**2 // 2, f"a director of such chips has {radix**2 // 2:,} ports, and needs {cables:,}")
    return -(-cables // (radix // 2))


def directors(leaves: int, count: int, cables: int = 1, radix: int = 36) -> Layout:
    """Leaves under directors. The `cables` from a leaf to one director are spread over its line chips."""
    line_chips, half = _line_chips(leaves * cables, radix), radix // 2

    def edges() -> Edges:
        for leaf, director, cable in each_place(leaves, count, cables):
            yield f"leaf-{leaf}", f"director-{director}-line-{(cable * leaves + leaf) // half}"
        for director in range(count):
            yield from _enclosure(f"director-{director}", line_chips, radix)

    switches = leaves + count * (line_chips + half)
    return Layout(switches, max(count * cables, radix), edges, on_leaves(count * cables), leaves)


def enclosures(edge_directors: int, core_directors: int, line_chips: int, radix: int = 36, uplinks: int = 0) -> Layout:
    """Directors under directors. Each line chip of the lower ones has `uplinks` cables up, and hosts on the rest."""
    half = radix // 2
    uplinks = uplinks or max(half // 3, 1)
    require(uplinks < half and line_chips <= radix, "a director has up to RADIX line chips, with RADIX/2 outer ports")
    core_line_chips = _line_chips(edge_directors * -(-line_chips * uplinks // core_directors), radix)

    def edges() -> Edges:
        for edge in range(edge_directors):
            yield from _enclosure(f"edge-{edge}", line_chips, radix)
        for edge, line, uplink in each_place(edge_directors, line_chips, uplinks):
            cable, core = divmod(line * uplinks + uplink, core_directors)
            yield f"edge-{edge}-line-{line}", f"core-{core}-line-{(cable * edge_directors + edge) // half}"
        for core in range(core_directors):
            yield from _enclosure(f"core-{core}", core_line_chips, radix)

    def hosts(name: str) -> int:
        return (half - uplinks) * (name.startswith("edge") and "line" in name)

    require(core_directors <= line_chips * uplinks, "each lower director needs a cable to each upper one")
    switches = edge_directors * (line_chips + half) + core_directors * (core_line_chips + half)
    return Layout(switches, radix, edges, hosts, edge_directors * line_chips)


def rails(count: int, nodes: int, units: int, spines: int = 0, cores: int = 0) -> Layout:
    """A rail-optimised cluster: adapter `r` of each of a unit's nodes is cabled to the unit's leaf `r`.

    A leaf has as many cables up as it has nodes. Without `cores`, all leaves share the spines. With them, each rail has
    spines of its own, and the spines of the same number are joined through that many cores.
    """
    spines = spines or nodes
    require(spines <= nodes, "a leaf has one cable up for each node, so there are no more spines than nodes")

    def edges() -> Edges:
        for unit, rail, uplink in each_place(units, count, nodes):
            yield f"leaf-{unit}-{rail}", switch_name("spine", [rail] * bool(cores) + [uplink % spines])
        for rail, spine, core in each_place(count, spines, cores):
            yield f"spine-{rail}-{spine}", f"core-{spine}-{core}"

    def adapter(leaf: str, place: int, of: int) -> str:
        unit, rail = map(int, leaf.split("-")[1:])
        return f"node{unit * of + place + 1:0{max(3, len(str(units * of)))}} mlx5_{rail}"

    down = units * -(-nodes // spines) * (1 if cores else count)
    switches = units * count + spines * (count + cores if cores else 1)
    return Layout(switches, max(nodes, down + cores, count), edges, on_leaves(nodes), units * count, adapter)


def xgft(*sizes: int) -> Layout:
    """Öhring et al.'s extended generalised fat tree: for each upper level, its children and their parents."""
    require(len(sizes) % 2 == 0 and len(sizes) <= 16, "give two sizes for each of up to 8 levels above the leaves")
    down, up = sizes[::2], sizes[1::2]

    def edges() -> Edges:
        for level, parents in enumerate(up):
            for parent, *word in each_place(parents, *down[level:][::-1], *up[:level]):
                child = len(down) - level - 1
                above = switch_name(f"level{level + 1}", [*word[:child], *word[child + 1 :], parent])
                yield switch_name(f"level{level}" if level else "leaf", word), above

    switches = sum(math.prod(down[level:]) * math.prod(up[:level]) for level in range(len(up) + 1))
    degree = max(map(sum, zip((0, *down), (*up, 0), strict=True)))
    return Layout(switches, degree, edges, on_leaves(up[0]), math.prod(down))


def uneven(pods: int, leaves: int, spines: int, cores: int = 0, *, seed: int) -> Layout:
    """A three-level tree grown in steps: pods have a third to all of `leaves`, and leaves half to all their hosts."""
    cores = cores or leaves

    def drawn(least: int, most: int, what: str) -> int:
        return random.Random(f"{seed} {what}").randint(max(least, 1), most)

    def edges() -> Edges:
        for pod in range(pods):
            for leaf, spine in each_place(drawn(leaves // 3, leaves, f"pod-{pod}"), spines):
                yield f"leaf-{pod}-{leaf}", f"spine-{pod}-{spine}"
        for pod, spine, core in each_place(pods, spines, cores):
            yield f"spine-{pod}-{spine}", f"core-{spine}-{core}"

    def hosts(name: str) -> int:
        return drawn(spines // 2, spines, name) * name.startswith("leaf")

    return Layout(pods * (leaves + spines) + spines * cores, max(pods, leaves + cores, spines), edges, hosts, pods)


def islands(count: int, leaves: int, spines: int, cables: int) -> Layout:
    """Two-level fat trees, every two of which are joined by a few cables between their spines."""
    require(count > 1, "there are two islands or more")

    def edges() -> Edges:
        for island, leaf, spine in each_place(count, leaves, spines):
            yield f"leaf-{island}-{leaf}", f"spine-{island}-{spine}"
        turn = [itertools.cycle(range(spines)) for _ in range(count)]
        for pair, _ in itertools.product(itertools.combinations(range(count), 2), range(cables)):
            one, other = (f"spine-{island}-{next(turn[island])}" for island in pair)
            yield one, other

    degree = max(spines, leaves + -(-(count - 1) * cables // spines))
    return Layout(count * (leaves + spines), degree, edges, on_leaves(spines), count * leaves)
