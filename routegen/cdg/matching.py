"""Carrying what is known of channels and turns from one cabling of some switches to another."""

import numpy as np

from routegen.cdg.graph import Graph, leaving
from routegen.runtime.arrays import Bools, Ints, ints
from routegen.runtime.compiled import kernel


def same_channels(old: Graph, new: Graph) -> Ints:
    """For each channel of `new`, that of `old` between the same two ports, or -1."""
    was = old.at[new.src, new.port]
    found = np.flatnonzero(was >= 0)
    was[found[old.reverse[was[found]] != was[new.reverse[found]]]] = -1
    return ints(was)


def same_tree(old: Graph, new: Graph, tree: Bools) -> Bools:
    """Those channels of a tree in `old` that `new` has too."""
    return np.asarray(np.append(tree, False)[same_channels(old, new)])


def same_turns(old: Graph, new: Graph, counts: Ints) -> Ints:
    """Counts by [VL, turn of `old`], as counts by [VL, turn of `new`]. A new turn has 0."""
    carried = np.zeros((len(counts), new.turns), np.int32)
    _carry_turns(old, new, same_channels(old, new), counts, carried)
    return carried


@kernel
def _carry_turns(old: Graph, new: Graph, was: Ints, counts: Ints, carried: Ints) -> None:
    """Fill `carried` from `counts`. `was` is the result of `same_channels`."""
    for lane in range(len(counts)):
        for channel in range(len(was)):
            for onward in leaving(new, new.dst[channel]):
                if was[channel] >= 0 and was[onward] >= 0:
                    carried[lane, new.turn[channel] + onward] = counts[lane, old.turn[was[channel]] + was[onward]]
