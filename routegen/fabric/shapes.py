"""Topologies as cables between named switches, with the usual number of hosts on each."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import networkx as nx

from routegen.runtime.errors import InputError

Edges = Iterable[tuple[Hashable, Hashable]]


class Layout(NamedTuple):
    """`edges` is lazy, so that a shape past the limits is refused before it is built."""

    switches: int
    degree: int  # the most cables to other switches
    edges: Callable[[], Edges]
    hosts: Callable[[str], int]  # by switch name
    leaves: int = 0  # if only some switches have hosts: at least how many
    adapter: Callable[[str, int, int], str] | None = (
        None  # a host's name, by its switch, its place there, and of how many
    )


def require(holds: bool, cause: str) -> None:
    if not holds:
        raise InputError(cause)


def switch_name(prefix: str, place: Iterable[int]) -> str:
    return "-".join([prefix, *map(str, place)])


def on_leaves(count: int) -> Callable[[str], int]:
    return lambda name: count * name.startswith("leaf")


def each_place(*sizes: int) -> Iterable[tuple[int, ...]]:
    return itertools.product(*map(range, sizes))


def fat_tree2(leaves: int, spines: int) -> Layout:
    def edges() -> Edges:
        return ((f"leaf-{leaf}", f"spine-{spine}") for leaf, spine in each_place(leaves, spines))

    return Layout(leaves + spines, max(leaves, spines), edges, on_leaves(spines), leaves)


def fat_tree3(radix: int, pods: int = 0, uplinks: int = 0) -> Layout:
    require(radix % 2 == 0, "a fat tree's radix is even")
    half, pods, uplinks = radix // 2, pods or radix, uplinks or radix // 2

    def edges() -> Edges:
        yield from ((f"leaf-{pod}-{leaf}", f"spine-{pod}-{spine}") for pod, leaf, spine in each_place(pods, half, half))
        yield from (
            (f"spine-{pod}-{spine}", f"core-{spine}-{core}") for pod, spine, core in each_place(pods, half, uplinks)
        )

    return Layout(half * (2 * pods + uplinks), max(pods, half + uplinks), edges, on_leaves(half), half * pods)


def k_ary_n_tree(arity: int, levels: int) -> Layout:
    """Petrini and Vanneschi: switches on neighbouring levels are joined if their words differ in that place alone."""
    require(2 <= levels <= 16, "a k-ary n-tree has 2 to 16 levels")

    def edges() -> Edges:
        for level, digit, *word in each_place(levels - 1, arity, *[arity] * (levels - 1)):
            above = switch_name(f"level{level + 1}", [*word[:level], digit, *word[level + 1 :]])
            yield switch_name(f"level{level}" if level else "leaf", word), above

    return Layout(levels * arity ** (levels - 1), 2 * arity, edges, on_leaves(arity), arity ** (levels - 1))


def _product(sizes: Sequence[int], degree: int, later: Callable[[int, int], Iterable[int]]) -> Layout:
    require(math.prod(sizes) > 1, "a grid has two switches or more")

    def edges() -> Edges:
        for axis, size in enumerate(sizes):
            for place in each_place(*sizes):
                for other in later(place[axis], size):
                    yield switch_name("sw", place), switch_name("sw", [*place[:axis], other, *place[axis + 1 :]])

    return Layout(math.prod(sizes), degree, edges, lambda _: 1)


def mesh(*sizes: int) -> Layout:
    return _product(sizes, 2 * len(sizes), lambda at, size: range(at + 1, min(at + 2, size)))


def torus(*sizes: int) -> Layout:
    return _product(sizes, 2 * len(sizes), lambda at, size: [(at + 1) % size] * (size > 2 or at + 1 < size))


def hypercube(dimensions: int) -> Layout:
    return mesh(*[2] * min(dimensions, 64))


def hyperx(*sizes: int) -> Layout:
    return _product(sizes, sum(sizes) - len(sizes), lambda at, size: range(at + 1, size))


def _global_cables(prefix: str, groups: int, switches: int, ports: int) -> Edges:
    """The same number between every two groups, dealt out to each group's switches in turn."""
    for bundle in range(switches * ports // (groups - 1)):
        for one, other in itertools.combinations(range(groups), 2):
            slots = (bundle * (groups - 1) + offset for offset in (other - one - 1, groups - (other - one) - 1))
            near, far = (slot % switches for slot in slots)
            yield f"{prefix}-{one}-{near}", f"{prefix}-{other}-{far}"


def dragonfly(switches: int, global_ports: int, groups: int = 0) -> Layout:
    """Kim, Dally, Scott and Abts: each group is a clique, and every two groups are joined."""
    most = switches * global_ports + 1
    groups = groups or most
    require(2 <= groups <= most, f"these switches can join 2 to {most} groups")

    def edges() -> Edges:
        for group in range(groups):
            yield from itertools.combinations((f"sw-{group}-{each}" for each in range(switches)), 2)
        yield from _global_cables("sw", groups, switches, global_ports)

    return Layout(switches * groups, switches - 1 + global_ports, edges, lambda _: global_ports)


def dragonfly_plus(leaves: int, groups: int) -> Layout:
    """Shpiner et al.: each group is a two-level fat tree, whose spines hold the global cables."""
    require(2 <= groups <= leaves**2 + 1, f"these spines can join 2 to {leaves**2 + 1} groups")

    def edges() -> Edges:
        yield from (
            (f"leaf-{group}-{leaf}", f"spine-{group}-{spine}")
            for group, leaf, spine in each_place(groups, leaves, leaves)
        )
        yield from _global_cables("spine", groups, leaves, leaves)

    return Layout(2 * leaves * groups, 2 * leaves, edges, on_leaves(leaves), leaves * groups)


def kautz(degree: int, length: int) -> Layout:
    """Words without a doubled letter, joined when one is the other shifted. Each arc becomes a cable."""
    require(length <= 16, "a Kautz word has up to 16 letters")

    def edges() -> Edges:
        for first, *shifts in each_place(degree + 1, *[degree] * length):
            word = list(itertools.accumulate(shifts, lambda at, shift: (at + shift + 1) % (degree + 1), initial=first))
            yield switch_name("sw", word[:-1]), switch_name("sw", word[1:])

    return Layout((degree + 1) * degree ** (length - 1), 2 * degree, edges, lambda _: 1)


def random_regular(switches: int, degree: int, *, seed: int) -> Layout:
    require(
        degree < switches and switches * degree % 2 == 0, "the degree is below the switches, and their product even"
    )
    require(degree > 2, "a random fabric needs a degree of 3 or more to be connected")

    def edges() -> Edges:
        drawn = (nx.random_regular_graph(degree, switches, seed + 1_000_003 * attempt) for attempt in itertools.count())
        return ((f"sw-{one}", f"sw-{other}") for one, other in sorted(next(filter(nx.is_connected, drawn)).edges))

    return Layout(switches, degree, edges, lambda _: degree // 2)
