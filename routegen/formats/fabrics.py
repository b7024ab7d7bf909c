"""A fabric in any of its formats. Graph formats go by the file's ending; dumps by their content."""

import gzip
import sys
from dataclasses import replace
from importlib import import_module
from itertools import takewhile
from pathlib import Path

from routegen.fabric import Fabric
from routegen.formats import ibdiagnet, iblinkinfo, ibnetdiscover, port_list, subnet_list
from routegen.formats.files import Source, check_output, name_of, read_lines, replace_files
from routegen.runtime.errors import InputError

# Modules of this package with `parse(lines, source) -> networkx.Graph` and `render(fabric)`.
GRAPH_FORMATS = {".graphml": "graphml", ".edges": "edge_list", ".edgelist": "edge_list"}
# Modules with `parse(lines, source) -> Fabric`, known by a line that matches their `SIGN`.
_LISTS = (port_list, subnet_list, iblinkinfo)


def _graph_format(path: Source) -> str | None:
    name = GRAPH_FORMATS.get(Path(str(path).lower().removesuffix(".gz")).suffix)
    return name and f"{__package__}.{name}"


def read_fabric(source: Source, *, hosts: int | None = None, rate: str | None = None, parallel: int = 1) -> Fabric:
    """Read a path, or standard input for `-`, gzipped or not. The options are those of `from_networkx`, for graphs."""
    source = ibdiagnet.find_file(source, *ibdiagnet.FABRIC_ENDINGS[1:]) or source
    if not (module := _graph_format(source)):
        if hosts is not None or parallel != 1 or rate:
            raise InputError(
                "a dump has its own hosts, rates and cables; those options are for graphs", name_of(source)
            )
        lines = [line.replace("\u00a0", " ") for line in read_lines(source)]  # as pasted from a web page
        listed = (
            each
            for line in takewhile(lambda line: not ibnetdiscover.SIGN.match(line), lines)
            for each in _LISTS
            if each.SIGN.match(line)
        )
        return next(listed, ibnetdiscover).parse(lines, name_of(source))  # type: ignore[no-any-return]

    from routegen.fabric.graphs import from_networkx

    graph = import_module(module).parse(read_lines(source), name_of(source))
    try:
        return replace(from_networkx(graph, hosts, rate, parallel), source=name_of(source))
    except InputError as error:
        raise InputError(str(error), name_of(source)) from None


def write_fabric(fabric: Fabric, target: Source) -> None:
    """Write to a path, or to standard output for `-`."""
    check_output(target, fabric.source)
    module = _graph_format(target)
    data = "".join((import_module(module) if module else ibnetdiscover).render(fabric)).encode()
    if str(target) == "-":
        sys.stdout.buffer.write(data)
    else:
        replace_files({Path(target): [gzip.compress(data, mtime=0) if str(target).endswith(".gz") else data]})
