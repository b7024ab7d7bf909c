"""OpenSM's hop matrix. Multicast follows it rather than the tables, so a matrix of one tree confines every group.

That holds only while the cabling is as it was. `hop_weights` describes the same tree in a way that always holds.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from routegen.cdg.graph import hops_from
from routegen.fabric import Fabric
from routegen.formats.files import Source, name_of, table_lines_with
from routegen.progress import steps
from routegen.routing.model import Routing, graph_of
from routegen.runtime.arrays import Bools, Bytes, Ints, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID

_SWITCH = re.compile(r"\s*+Switch.* guid 0x([0-9a-fA-F]+)")
_HEX = np.frombuffer(b" %02x" * 256 % (*range(256),), np.uint8).reshape(256, 3)


def _rows(fabric: Fabric) -> tuple[Ints, Ints]:
    """The LIDs to write, and their switches.

    OpenSM does not match rows by GUID. So a moved switch also stands under its former LID, in case a manager starts
    without the new guid2lid.
    """
    switch_of = {lid: switch for switch, lid in enumerate(fabric.endpoints.lid[: len(fabric.switches)].tolist())}
    for switch, port in enumerate(fabric.endpoints.ports[: len(fabric.switches)]):
        if 0 < (former := fabric.addresses[port].former_lid or 0) <= MAX_LID:
            switch_of.setdefault(former, switch)
    return ints(list(switch_of)), ints(list(switch_of.values()))


def render(routing: Routing, tree: Bools) -> Iterator[bytes]:
    """Hops by port to each switch's LID. A row ends after the tree's last port; OpenSM takes the rest as closed."""
    fabric, graph = routing.fabric, routing.graph
    lids, targets = _rows(fabric)
    hops = hops_from(graph, ints(np.arange(graph.switches)), tree)
    labels = np.frombuffer(b"0x%04x:" * len(lids) % tuple(lids.tolist()), np.uint8).reshape(len(lids), -1)
    comments = b" # portguid 0x%016x\n" * len(lids) % tuple(fabric.endpoints.guid[targets].tolist())
    notes = np.frombuffer(comments, np.uint8).reshape(len(lids), -1)

    @lru_cache(8)
    def closed_rows(ports: int) -> Bytes:
        return np.hstack([labels, np.tile(_HEX[0xFF], (len(lids), ports + 1)), notes])

    for switch in steps("Writing the multicast tree", range(graph.switches)):
        own = graph.first[switch] + np.flatnonzero(tree[graph.first[switch] : graph.first[switch + 1]])
        distance, rows = hops[switch, targets], closed_rows(int(graph.port[own].max(initial=0))).copy()
        # On a tree, one port leads nearer to each other switch.
        port = graph.port[own] @ (hops[graph.dst[own]] < hops[switch])
        cells = np.arange(len(lids)) * rows.shape[1] + labels.shape[1] + 3 * port[targets]
        for place in (1, 2):
            rows.ravel()[cells + place] = _HEX[:, place][distance]
        yield f"Switch: guid {fabric.switches[switch].guid:#018x}\n".encode()
        yield rows.tobytes()


def read(source: Source, fabric: Fabric) -> Bools:
    """The channels that multicast may take: those one hop from a switch's LID."""
    graph = graph_of(fabric)
    used, switch = np.zeros(graph.channels, np.bool_), None
    # A switch may have two rows, and a row with 254 ports is as long as four entries of other tables.
    for number, line in table_lines_with((" 01 ", "S"), source, 8 * graph.switches**2):
        if " 01 " in line and switch is not None:
            cells = line.partition("#")[0].split()[1:]
            channels = graph.at[switch, [port for port, cell in enumerate(cells[:255]) if cell == "01"]]
            used[channels[channels >= 0]] = True
        elif heading := _SWITCH.match(line):
            switch = fabric.switch_index.get(int(heading[1], 16))
            if switch is None:
                raise InputError(f"the fabric has no switch 0x{heading[1]}", name_of(source), number)
    return used
