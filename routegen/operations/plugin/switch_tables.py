"""The service's copy of what OpenSM has put into the switches, and the records that change it."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from routegen.analysis.running_proof import Step
from routegen.cdg import Graph
from routegen.cdg.graph import hops_from
from routegen.fabric import Fabric
from routegen.operations.plugin.protocol import BLOCK, RECORD, SWITCH, Request, packed_answer, switch_order
from routegen.routing.model import Levels, Routing, graph_of
from routegen.runtime.arrays import Array, Bools, Bytes, Ints, Records, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import NO_ROUTE


class SwitchTables:
    """For one connection of the plugin. Switches are in GUID order, as in a `Fabric`."""

    def __init__(self) -> None:
        self._guids = np.zeros(0, np.uint64)
        self._ports = np.zeros((0, 0), np.uint8)  # [switch, LID]
        self._uplinks = np.zeros(0, np.uint8)
        self._laid_on: Fabric | None = None  # set if `held` was called for this request

    def update(self, request: Request) -> int:
        """Take in the LFTs of a request. Returns how many switches do not hold what they were last given."""
        switches = request.ends[request.ends["type"] == SWITCH]
        guids, first = np.unique(switches["node"], return_index=True)
        known, given = np.isin(guids, self._guids), np.isin(guids, request.tables["guid"])
        fits = request.width == self._ports.shape[1]
        if given.sum() != len(request.tables) or not (given | (known & fits)).all():
            raise InputError("the plugin's request lacks the table of a switch, or has one too many")
        if not (fits and np.array_equal(guids, self._guids)):
            ports = np.full((len(guids), request.width), NO_ROUTE, np.uint8)
            if fits:
                ports[known] = self._ports[np.searchsorted(self._guids, guids[known])]
            self._guids, self._ports = guids, ports
        self._ports[np.searchsorted(guids, request.tables["guid"])] = request.tables["ports"]
        self._uplinks, self._laid_on = switches["uplink"][first], None
        return int((given & known).sum()) * fits

    def digest(self) -> bytes:
        """The same for the same switches with the same tables."""
        digest = hashlib.sha256()
        for each in (self._guids, self._ports, self._uplinks):
            digest.update(np.ascontiguousarray(each).data)
        return digest.digest()

    def held(self, fabric: Fabric) -> Routing:
        """The entries for the fabric's LIDs. The answer begins by withdrawing those for any others."""
        graph, owner, self._laid_on = graph_of(fabric), fabric.lid_owner, fabric
        ports = np.full((len(owner), graph.switches), NO_ROUTE, np.uint8)
        ports[: self._ports.shape[1]] = self._ports[:, : len(owner)].T
        ports[owner < 0] = NO_ROUTE
        return Routing(fabric, ports, Levels.single(fabric), self._tree(graph))

    def answer(self, graph: Graph, steps: Sequence[Step], taking_over: bool) -> bytes:
        """When OpenSM is taking over, the plugin clears the old multicast trees in a first step of their own."""
        parts = [list(self._withdraw_unowned())] if self._laid_on or taking_over else []
        parts = parts if taking_over or (parts and len(parts[0][0])) else []
        for step in steps:
            fits = step.lids < self._ports.shape[1]  # a host that is off may have a LID above all live ones
            parts.append([self._blocks(step.lids[fits], step.rows[fits]), self._uplink_records(graph, step.multicast)])
        for number, records in enumerate(parts):
            for each in records:
                each["step"] = number
        joined = np.concatenate([np.zeros(0, RECORD), *(each for records in parts for each in records)])
        joined["to"] = switch_order(self._guids)[joined["to"]]
        return packed_answer(len(parts), joined)

    def _withdraw_unowned(self) -> Iterator[Records]:
        owned = np.flatnonzero(self._laid_on.lid_owner >= 0) if self._laid_on else np.arange(self._ports.shape[1])
        lids = ints(np.setdiff1d(np.flatnonzero((self._ports != NO_ROUTE).any(axis=0)), owned))
        yield self._blocks(lids, np.full((len(lids), len(self._guids)), NO_ROUTE, np.uint8))

    def _blocks(self, lids: Ints, rows: Bytes) -> Records:
        switch, row = np.nonzero(self._ports[:, lids] != rows.T)
        self._ports[switch, lids[row]] = rows[row, switch]
        changed = np.zeros((self._ports.shape[1] // BLOCK, len(self._guids)), np.bool_)
        changed[lids[row] // BLOCK, switch] = True
        block, switch = np.nonzero(changed)  # by block, so that all switches work at once
        return _records(switch, self._ports.reshape(len(self._guids), -1, BLOCK)[switch, block], block)

    def _tree(self, graph: Graph) -> Bools:
        channels, tree = graph.at[np.arange(graph.switches), self._uplinks], np.zeros(graph.channels, np.bool_)
        tree[channels[channels >= 0]] = True
        return np.asarray(tree | tree[graph.reverse])

    def _uplink_records(self, graph: Graph, tree: Bools) -> Records:
        """Each piece of the tree hangs from its first switch."""
        if np.array_equal(tree, self._tree(graph)):
            return np.zeros(0, RECORD)
        depth = np.where(np.bincount(graph.src[tree], minlength=graph.switches), -1, 0)
        while depth.min() < 0:
            depth = np.maximum(depth, hops_from(graph, ints([depth.argmin()]), tree)[0])
        upward, uplinks = tree & (depth[graph.dst] < depth[graph.src]), np.zeros_like(self._uplinks)
        uplinks[graph.src[upward]] = graph.port[upward]
        changed, self._uplinks = np.flatnonzero(uplinks != self._uplinks), uplinks
        return _records(changed, uplinks[changed, None], 0, is_uplink=True)


def _records(switch: Array, ports: Bytes, block: Array | int, *, is_uplink: bool = False) -> Records:
    records = np.zeros(len(switch), RECORD)
    records["to"], records["ports"], records["block"], records["is_uplink"] = switch, ports, block, is_uplink
    return records
