"""GraphML, with the attributes of `routegen.fabric.graphs`."""

import warnings
from collections.abc import Iterator
from xml.etree.ElementTree import ParseError

import networkx as nx

from routegen.fabric import Fabric
from routegen.fabric.graphs import to_networkx
from routegen.runtime.errors import InputError


def parse(lines: list[str], source: str) -> "nx.Graph[str]":
    try:
        with warnings.catch_warnings(action="ignore"):  # of keys without a type, and of ports, which change nothing
            graph: nx.Graph[str] = nx.parse_graphml("\n".join(lines).lstrip(), force_multigraph=True)
    except ParseError as error:
        raise InputError(f"this is not well-formed XML: {error.msg}", source, error.position[0]) from None
    except (nx.NetworkXError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"this is not usable GraphML: {error}", source) from None
    if not graph:
        raise InputError("the graph has no node", source)
    for defaults, items in (("node_default", graph.nodes.values()), ("edge_default", graph.edges.values())):
        for attributes in items:
            attributes.update(graph.graph.get(defaults, {}) | attributes)
    return graph


def render(fabric: Fabric) -> Iterator[str]:
    return (f"{line}\n" for line in nx.generate_graphml(to_networkx(fabric)))
