"""Channels, turns, ranks and cycle search: the one dependency graph that all else uses."""

from routegen.cdg.graph import Graph, make_graph

__all__ = ["Graph", "make_graph"]
