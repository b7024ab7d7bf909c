"""GraphML, with the attributes of `routegen.fabric.graphs`."""

import warnings
from collections.abc import Iterator
from xml.etree.ElementTree import ParseError

import networkx as nx
from networkx.readwrite.graphml import GraphMLReader

from routegen.fabric import Fabric
from routegen.fabric.graphs import to_networkx
from routegen.runtime.errors import InputError


def parse(lines: list[str], source: str) -> "nx.Graph[str]":
    try:
        with warnings.catch_warnings(action="ignore"):  # of keys without a type, and of ports, which change nothing
            graphs: list[nx.Graph[str]] = list(GraphMLReader(force_multigraph=True)(string=_with_namespace(lines)))
    except ParseError as error:
        raise InputError(f"this is not well-formed XML: {error.msg}", source, error.position[0]) from None
    except (nx.NetworkXError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"this is not usable GraphML: {error}", source) from None
    if len(graphs) != 1:
        raise InputError(f"this is not usable GraphML: it holds {len(graphs)} graphs, and a fabric is one", source)
    if not (graph := graphs[0]):
        raise InputError("the graph has no node", source)
    for defaults, items in (("node_default", graph.nodes.values()), ("edge_default", graph.edges.values())):
        for attributes in items:
            given = (*graph.graph.get(defaults, {}).items(), *attributes.items())
            attributes.update({str(name).strip().lower(): value for name, value in given})
    return graph


def _with_namespace(lines: list[str]) -> str:
    """Files that were typed by hand often lack it."""
    return "\n".join(lines).lstrip().replace("<graphml>", f'<graphml xmlns="{GraphMLReader.NS_GRAPHML}">')


def render(fabric: Fabric) -> Iterator[str]:
    return (f"{line}\n" for line in nx.generate_graphml(to_networkx(fabric)))
