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

_HOSTS = re.compile(r"hosts?[\s:=,;]+([^\s,;]+?)[\s:=,;]+([0-9]{1,9})", re.IGNORECASE)
_MEANT_AS_HOSTS = re.compile(r"hosts?\b(.*\d.*|\W*\S+\W*)", re.IGNORECASE)  # as opposed to a remark about hosts
_LONGEST_COMMENT = 400  # that is searched for hosts
_HEADINGS = (["source", "target"], ["source", "destination"], ["src", "dst"], ["from", "to"])


def parse(lines: list[str], source: str) -> "nx.Graph[str]":
    graph: nx.MultiGraph[str] = nx.MultiGraph()
    ports: Counter[str] = Counter()
    for number, line in enumerate(lines, 1):
        cable, *comments = (" ".join(part.split()).strip(" ,;") for part in line.split("#"))
        words = re.split("[ ,;]+", cable, maxsplit=2)
        names = [word.strip('"') for word in words[:2]]
        try:
            if cable and (ports or [name.lower() for name in names] not in _HEADINGS):
                if len(names) < 2 or (attributes := _attributes(words[2]) if words[2:] else {}) is None:
                    cause = "expected two switch names and perhaps a rate such as 4xHDR"
                    raise InputError(f"{cause}, but the line is: {line[:80]}")
                graph.add_edge(names[0], names[1], **attributes)
                ports.update(names)
                if max(ports[name] for name in names) > MAX_PORTS:
                    raise InputError(f"with this cable a switch is over the limit of {MAX_PORTS} ports")
            for comment in comments:
                _take_hosts(comment, graph)
        except InputError as error:
            raise InputError(str(error), source, number) from None
        if len(graph) > MAX_LID:
            raise InputError(f"that is more switches than InfiniBand's {MAX_LID:,} LIDs", source, number)
    if not graph:
        raise InputError("the file lists no cable", source)
    return graph


def _take_hosts(comment: str, graph: "nx.Graph[str]") -> None:
    if len(comment) < _LONGEST_COMMENT and (found := _HOSTS.fullmatch(comment)):
        graph.add_node(name := found[1].strip('"'))
        if (earlier := graph.nodes[name].setdefault("hosts", int(found[2]))) != int(found[2]):
            raise InputError(f'an earlier line gives "{name}" {earlier} hosts')
    elif _MEANT_AS_HOSTS.fullmatch(comment[:_LONGEST_COMMENT]):
        raise InputError(f"expected `# hosts SWITCH COUNT`, but the comment is: {comment[:80]}")


def _attributes(text: str) -> dict[str, str] | None:
    """From what follows the two names, or nothing if that is neither a rate nor a dictionary."""
    if not text.startswith("{"):
        return {"rate": str(Link.parse(text.strip('"')))} if re.match(r'"?\d+x', text, re.IGNORECASE) else None
    try:
        with warnings.catch_warnings(action="ignore"):  # of Python's parser, about odd escapes
            items = ast.literal_eval(text).items()
    except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError, MemoryError):
        return None
    return {str(key).lower(): str(Link.parse(str(value))) for key, value in items if str(key).lower() == "rate"}


def render(fabric: Fabric) -> Iterator[str]:
    """Only the shape: ports, GUIDs, LIDs and the names of hosts are left out."""
    names = [re.sub(r'[\s,;#"]+', "_", node.name) for node in fabric.switches]
    if len(set(names)) < len(names) or not all(names):
        names = [f"{node.guid:#018x}" for node in fabric.switches]
    hosts, index = Counter(fabric.endpoints.switch[fabric.hosts].tolist()), fabric.switch_index
    yield from (f"# hosts {name} {hosts[switch]}\n" for switch, name in enumerate(names))
    for a, b, link in fabric.cables:
        if a.node in index and b.node in index:
            yield f"{names[index[a.node]]} {names[index[b.node]]} {{'rate': '{link}'}}\n"
