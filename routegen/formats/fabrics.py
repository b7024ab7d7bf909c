"""A fabric in any of its formats. Graph formats go by the file's ending, and the others by their content."""

import gzip
import os
import re
import sys
from dataclasses import replace
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from types import ModuleType

from routegen.fabric import Fabric
from routegen.formats import db_csv, ibdiagnet, iblinkinfo, ibnetdiscover, net_dump, port_list, subnet_list
from routegen.formats.files import Source, check_output, name_of, plain, read_lines, replace_files
from routegen.runtime.errors import InputError

# Modules with `parse(lines, source) -> Fabric`, known by a line that matches their `SIGN`.
_DUMPS = (port_list, subnet_list, iblinkinfo, db_csv, net_dump)
# Modules with `parse(lines, source) -> networkx.Graph` and `render(fabric)`. NetworkX is slow to load, so go by name.
GRAPH_FORMATS = {".graphml": "graphml", ".edges": "edge_list", ".edgelist": "edge_list"}
# A plan is a graph too, but goes by its content, as `.topo` is also a common ending for the output of ibnetdiscover.
_PLAN_SIGN = re.compile(r"\s*+(\S*/)?P\d+\s+-\S*>", re.IGNORECASE | re.ASCII)
_SHAPE = re.compile(r"[a-z][\w+-]*:[^/.]*", re.IGNORECASE | re.ASCII)


def is_shape(source: object) -> bool:
    """Whether this is text such as `torus:8x8`. A file of that name comes first."""
    return isinstance(source, str) and bool(_SHAPE.fullmatch(source)) and not os.path.lexists(source)


def _graph_format(path: Source) -> ModuleType | None:
    name = GRAPH_FORMATS.get(Path(str(path).lower().removesuffix(".gz")).suffix)
    return import_module(f"{__package__}.{name}") if name else None


def _format_by_content(lines: list[str]) -> ModuleType:
    for line in takewhile(lambda line: not ibnetdiscover.SIGN.match(line), lines):
        if module := next((each for each in _DUMPS if each.SIGN.match(line)), None):
            return module
        if _PLAN_SIGN.match(line):
            return import_module(f"{__package__}.topo_plan")
    return ibnetdiscover


def _dump_in(folder: Source) -> Path:
    if dump := ibdiagnet.find_file(folder, *ibdiagnet.FABRIC_ENDINGS):
        return dump
    names = ", ".join(f"ibdiagnet2.{ending}" for ending in ibdiagnet.FABRIC_ENDINGS)
    raise InputError(f"a folder serves as a fabric if ibdiagnet wrote it, but this has none of {names}", str(folder))


def read_fabric(source: Source, *, hosts: int | None = None, rate: str | None = None, parallel: int = 1) -> Fabric:
    """Read a fabric from a dump, a cabling plan or a graph, or make one of a shape.

    Dumps and `.topo` plans are recognised by their content, and graphs by the endings `.graphml`, `.edges` and
    `.edgelist`. Any of them may be gzipped.

    Parameters
    ----------
    source : str or path
        A file, the folder that `ibdiagnet` wrote, `-` for standard input, or a shape such as `torus:8x8`.
    hosts, rate, parallel : optional
        For graphs, plans and shapes only, as for `from_networkx`.

    Returns
    -------
    Fabric

    Raises
    ------
    InputError
        If the file cannot be read, is not whole, or holds something unknown. The message names the line.

    Examples
    --------
    >>> routegen.write_fabric(routegen.generate("torus:3x3"), "small.ibnetdiscover")
    >>> routegen.read_fabric("small.ibnetdiscover")
    <Fabric of 9 switches, 9 adapters, 0 routers, 27 cables>
    """
    if is_shape(source):
        from routegen.fabric.generate import generate

        return replace(generate(str(source), hosts=hosts, rate=rate, parallel=parallel), source=str(source))
    source = _dump_in(source) if str(source) != "-" and os.path.isdir(source) else source  # noqa: PTH112 (it never raises)
    # Colour codes come from a saved terminal, and no-break spaces from a web page.
    lines = [plain(line).replace("\u00a0", " ") for line in read_lines(source)]
    module = _graph_format(source) or _format_by_content(lines)
    if module in (ibnetdiscover, *_DUMPS):
        if hosts is not None or parallel != 1 or rate:
            cause = "a dump has its own hosts, rates and cables; those options are for graphs"
            raise InputError(cause, name_of(source))
        return module.parse(lines, name_of(source))  # type: ignore[no-any-return]

    from routegen.fabric.graphs import from_networkx

    graph = module.parse(lines, name_of(source))
    try:
        return replace(from_networkx(graph, hosts, rate, parallel), source=name_of(source))
    except InputError as error:
        raise InputError(str(error), name_of(source)) from None


def write_fabric(fabric: Fabric, target: Source) -> None:
    """Write a fabric as `ibnetdiscover` would print it, or as a graph.

    Parameters
    ----------
    fabric : Fabric
    target : str or path
        A file, or `-` for standard output. The endings `.graphml`, `.edges` and `.edgelist` choose a graph format,
        and a further `.gz` compresses the file.

    Raises
    ------
    OutputError
        If the file cannot be written, is inside a bundle, or is the one that the fabric was read from.

    Examples
    --------
    >>> routegen.write_fabric(routegen.generate("mesh:2"), "pair.edges")
    >>> from pathlib import Path
    >>> print(Path("pair.edges").read_text(), end="")
    # hosts sw-0 1
    # hosts sw-1 1
    sw-0 sw-1 {'rate': '4xEDR'}
    """
    check_output(target, fabric.source)
    data = "".join((_graph_format(target) or ibnetdiscover).render(fabric)).encode()
    if str(target) == "-":
        sys.stdout.buffer.write(data)
    else:
        replace_files({Path(target): [gzip.compress(data, mtime=0) if str(target).endswith(".gz") else data]})
