"""Where to draw each switch, from the cabling alone: by level, by dimension, by group, or near its neighbours."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, shortest_path

from routegen.fabric import Fabric
from routegen.fabric.grid import find_grid
from routegen.runtime.arrays import Array, Floats, ints
from routegen.runtime.text import natural

_WIDE = 2.0  # the picture's width over its height, where a layout is free to choose
_PIVOTS = 50
_FEW_SWITCHES = 100  # up to here, springs are quick and give the clearest picture


class Layout(NamedTuple):
    kind: str  # completes "Switches are laid out ..."
    places: Floats  # [switch] -> x, y, with y upwards
    bow: Floats | None = None  # by channel: how far its line bends aside, to clear the switches that it passes
    groups: tuple[tuple[float, float, float], ...] = ()  # discs: x, y, radius
    labels: tuple[tuple[float, str], ...] = ()  # of rows, by their y


class _Cabling(NamedTuple):
    fabric: Fabric
    joined: csr_array  # [switch, switch] -> 1 if there is a cable
    hosts: Array  # by switch
    by_name: Array  # each switch's place in the order of names


def lay_out(fabric: Fabric) -> Layout:
    """No two switches get the same place."""
    count, channels = len(fabric.switches), fabric.channels
    joined = csr_array((np.ones(len(channels.src)), (channels.src, channels.dst)), (count, count)).sign()
    in_order = sorted(range(count), key=lambda switch: natural(fabric.switches[switch].name))
    cabling = _Cabling(fabric, joined, fabric.hosts_by_switch, np.argsort(in_order))
    layouts: tuple[Callable[[_Cabling], Layout | None], ...] = _by_level, _by_dimension, _by_group
    return next(filter(None, (layout(cabling) for layout in layouts)), None) or _by_distance(cabling)


def _levels(cabling: _Cabling) -> Array:
    """Hops from the nearest leaf. Real trees have spines with a few hosts, and leaves whose hosts are off."""
    joined, hosts = cabling.joined, cabling.hosts
    most_nearby = joined.multiply(hosts).max(axis=1).toarray()
    leaf = 4 * hosts > most_nearby
    shared = (joined @ joined[:, leaf]).max(axis=1).toarray()
    leaf |= (shared >= 0.75 * joined.sum(axis=1)) & (joined @ leaf == 0) & (shared > 1)
    level, fresh = np.zeros(len(hosts), int), leaf
    while (fresh := (joined @ fresh > 0) & ~leaf & (level == 0)).any():
        level[fresh] = level.max() + 1
    # A pod with no host at all seems to lie above the roots, which are the lowest level that joins all leaves.
    top = next(top for top in itertools.count() if np.ptp(_parts(cabling, level <= top)[leaf]) == 0)
    return np.where(level > top, abs(2 * top - level), level) if top and (level > top).mean() < 0.25 else level


def _parts(cabling: _Cabling, chosen: Array) -> Array:
    """The connected parts of the chosen switches, each known by the first name in it."""
    part = connected_components(cabling.joined * chosen * chosen[:, None] > 0)[1]
    names: Array = _first_names(part, cabling)[part]
    return names


def _first_names(part: Array, cabling: _Cabling) -> Array:
    """For each part, the earliest place of its switches in the order of names."""
    first = np.full(part.max() + 1, len(part))
    np.minimum.at(first, part, cabling.by_name)
    return first


def _by_level(cabling: _Cabling) -> Layout | None:
    if not cabling.hosts.any():
        return None
    level, (src, dst, *_) = _levels(cabling), cabling.fabric.channels
    top = int(level.max())
    if not top or top > 6 or (level[src] == level[dst]).mean() > 0.2:
        return None
    pods = [_parts(cabling, level <= below) for below in range(top)]
    places = np.zeros((len(level), 2))
    for each in range(top + 1):
        row, plane = np.flatnonzero(level == each), _parts(cabling, level >= each)
        row = row[np.lexsort([key[row] for key in (cabling.by_name, plane, *pods[max(each, 1) :])])]
        block = pods[max(each, 1)] if max(each, 1) < top else plane
        x = np.cumsum(np.r_[0, 1 + 0.6 * (np.diff(block[row]) != 0)]) + 0.5
        places[row] = np.c_[_WIDE * 1.15 * x / (x[-1] + 0.5), np.full(len(row), each / max(top, 1.5))]
    labels = tuple((each / max(top, 1.5), f"Level {each + 1}" if each else "Leaves") for each in range(top + 1))
    return Layout("by level", places, 0.06 * (level[src] == level[dst]), labels=labels)


def _by_dimension(cabling: _Cabling) -> Layout | None:
    if not (grid := find_grid(cabling.fabric)):
        return None
    axes = [_in_order(along, hops, cabling) for along, hops in zip(grid.coordinates, grid.hops, strict=True)]
    axes.sort(key=lambda along: -along.max())
    sizes = [int(along.max()) + 1 for along in axes]
    if len(axes) == 1:
        return Layout("on a circle", _circle(axes[0] / sizes[0]))
    src, dst, *_ = cabling.fabric.channels
    places, extent, bow = np.zeros((len(cabling.hosts), 2)), np.ones(2), np.zeros(len(src))
    if len(axes) == 3:  # in perspective, so that each dimension has a direction of its own
        depth = axes.pop()
        places += np.outer(depth / sizes[2], [0.8, 0.7])
        bow += 0.1 * (abs(depth[src] - depth[dst]) > 1)
    for along, size in zip(axes, sizes, strict=False):
        side = int(extent[0] > extent[1])
        step = extent[side] + (extent[side] > 1) * 0.6
        places[:, side] += along * step
        extent[side] += (size - 1) * step
        passed = np.maximum(abs(along[src] - along[dst]) * step - 1, 0)
        bow += 0.4 * passed / (passed + 2)
    places[:, 0] *= np.clip(_WIDE * extent[1] / extent[0], 1, 1.7)
    return Layout("by dimension, " + " \N{MULTIPLICATION SIGN} ".join(map(str, sizes)), places, bow)


def _in_order(along: Array, hops: Array, cabling: _Cabling) -> Array:
    """Renumber one dimension's coordinates by a walk from neighbour to neighbour, from the end of a line."""
    first_name = _first_names(along, cabling)
    walk = [int(np.lexsort((first_name, -hops.max(axis=1)))[0])]
    while len(walk) < len(hops):
        walk.append(min(set(range(len(hops))) - set(walk), key=lambda to: (hops[walk[-1], to], first_name[to])))
    place: Array = np.argsort(walk)[along]
    return place


def _circle(turns: Array) -> Floats:
    """Clockwise from the top."""
    return np.column_stack([np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)])


def _by_group(cabling: _Cabling) -> Layout | None:
    """Dragonflies: each dense group is a small ring on a large one, with its host-less switches facing inwards."""
    graph = nx.from_scipy_sparse_array(cabling.joined)
    groups = [ints(sorted(group)) for group in nx.community.louvain_communities(graph, seed=1)] if graph.edges else []
    inside = sum(cabling.joined[group][:, group].nnz for group in groups)
    if len(groups) < 2 or inside < 0.45 * max(cabling.joined.nnz, sum(len(each) * (len(each) - 1) for each in groups)):
        return None
    groups.sort(key=lambda group: cabling.by_name[group].min())
    outline = _circle(np.linspace(0, 1, 1000)) * [1.6, 1]
    length = np.r_[0, np.cumsum(np.hypot(*np.diff(outline, axis=0).T))]
    centres = outline[np.searchsorted(length, np.arange(len(groups)) / len(groups) * length[-1])]
    places, radius = np.zeros((len(cabling.hosts), 2)), min(0.33 * length[-1] / len(groups), 0.55)
    for group, centre in zip(groups, centres, strict=True):
        group = group[np.lexsort((cabling.by_name[group], cabling.hosts[group] == 0))]
        turns = (np.arange(len(group)) - ((cabling.hosts[group] > 0).sum() - 1) / 2) / len(group)
        places[group] = centre + radius * _circle(turns + np.arctan2(*centre) / (2 * np.pi))
    return Layout(f"in {len(groups)} groups", places, groups=tuple((x, y, 1.3 * radius) for x, y in centres.tolist()))


def _by_distance(cabling: _Cabling) -> Layout:
    """Scaling by the hops to a few pivots (Brandes and Pich, 2006), spread out over the seeds of a sunflower."""
    count = len(cabling.hosts)
    pivots = np.random.default_rng(1).permutation(count)[:_PIVOTS]
    squared = shortest_path(cabling.joined, unweighted=True, indices=pivots).T ** 2
    squared -= squared.mean(axis=0)
    left, strength, _ = np.linalg.svd(squared - squared.mean(axis=1, keepdims=True), full_matrices=False)
    wanted = np.pad(left * np.sqrt(strength), ((0, 0), (0, 1)))[:, :2]
    seeds = np.sqrt(np.arange(count) + 0.5)[:, None] * _circle(np.arange(count) * (3 - 5**0.5) / 2)
    places = np.zeros((count, 2))

    def match(switches: Array, free: Array) -> None:
        if len(switches) == 1:
            places[switches] = free
            return
        side, half = int(np.ptp(free, axis=0).argmax()), len(switches) // 2
        switches, free = switches[np.argsort(wanted[switches, side])], free[np.argsort(free[:, side])]
        match(switches[:half], free[:half])
        match(switches[half:], free[half:])

    match(np.arange(count), seeds)
    if 2 < count <= _FEW_SWITCHES:
        sprung = nx.kamada_kawai_layout(nx.from_scipy_sparse_array(cabling.joined), pos=dict(enumerate(places)))
        places = np.array([sprung[switch] for switch in range(count)])
    return Layout("near their neighbours", places * [1.6, 1])
