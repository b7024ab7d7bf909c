"""A cable between two switches per line: `A B`, `A B 4xHDR`, or `A B {...}` as NetworkX writes it.

A comment `# hosts A 4` gives a switch its hosts.
"""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator

import networkx as nx

from routegen.fabric import Fabric, Link
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID, MAX_PORTS

_HOSTS = re.compile(r"\s*#\s*hosts\s+(\S+)\s+([0-9]{1,9})\s*", re.IGNORECASE)
_HEADINGS = (["source", "target"], ["source", "destination"], ["src", "dst"], ["from", "to"])


def parse(lines: list[str], source: str) -> "nx.Graph[str]":
    graph: nx.MultiGraph[str] = nx.MultiGraph()
    ports: Counter[str] = Counter()
    for number, line in enumerate(lines, 1):
        words = re.split("[ ,;]+", " ".join(line.partition("#")[0].split()).strip(" ,;"), maxsplit=2)
        if hosts := _HOSTS.fullmatch(line):
            graph.add_node(hosts[1], hosts=int(hosts[2]))
        elif words != [""] and (ports or [word.lower() for word in words[:2]] not in _HEADINGS):
            try:
                one, other, *more = words
                graph.add_edge(one, other, **_attributes(*more) if more else {})
            except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError, MemoryError, InputError):
                cause = f"expected two switch names and perhaps a rate such as 4xHDR, but the line is: {line[:80]}"
                raise InputError(cause, source, number) from None
            ports.update((one, other))
            if max(ports[one], ports[other]) > MAX_PORTS:
                raise InputError(f"with this cable a switch is over the limit of {MAX_PORTS} ports", source, number)
        if len(graph) > MAX_LID:
            raise InputError(f"that is more switches than InfiniBand's {MAX_LID:,} LIDs", source, number)
    if not graph:
        raise InputError("the file lists no cable", source)
    return graph


def _attributes(text: str) -> dict[str, str]:
    with warnings.catch_warnings(action="ignore"):  # of Python's parser, about odd escapes
        data = ast.literal_eval(text) if text[0] == "{" else {"rate": text}
    return {key: str(Link.parse(value)) for key, value in data.items() if key == "rate"}


def render(fabric: Fabric) -> Iterator[str]:
    """Only the shape: ports, GUIDs, LIDs and the names of hosts are left out."""
    names = [re.sub(r"[\s,;#]+", "_", node.name) for node in fabric.switches]
    if len(set(names)) < len(names) or not all(names):
        names = [f"{node.guid:#018x}" for node in fabric.switches]
    hosts, index = Counter(fabric.endpoints.switch[fabric.hosts].tolist()), fabric.switch_index
    yield from (f"# hosts {name} {hosts[switch]}\n" for switch, name in enumerate(names))
    for a, b, link in fabric.cables:
        if a.node in index and b.node in index:
            yield f"{names[index[a.node]]} {names[index[b.node]]} {{'rate': '{link}'}}\n"
