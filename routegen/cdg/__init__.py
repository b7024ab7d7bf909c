"""The channel dependency graph (Dally and Seitz, IEEE Transactions on Computers 36, 1987), and its algorithms.

A channel is one direction of a cable between two switches. A turn is a step from one channel into the next, at the
switch between them. A cycle of turns that are in use on one virtual lane (VL) is a credit loop.
"""

from routegen.cdg.graph import Graph, make_graph

__all__ = ["Graph", "make_graph"]
