"""The jobs that a scheduler runs on a fabric, and the ports that their ranks use."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from routegen.fabric import Fabric
from routegen.routing.collectives import COLLECTIVES, Collective
from routegen.runtime.arrays import Ints
from routegen.runtime.text import natural

_Adapters = dict[tuple[str, int, int], int]  # (adapter's name, port number, count of earlier namesakes) -> endpoint


class Job(NamedTuple):
    """A parallel job: its nodes in the order of their ranks, and the patterns of traffic that it declares.

    It names nodes, so it stays valid when the fabric changes. `read_jobs` makes these from what `squeue` prints.

    Parameters
    ----------
    id : str
        The scheduler's name for it.
    nodes : tuple of str
        Host names, which are the first word of their adapters' node descriptions.
    patterns : tuple of str, optional
        Any of `ring`, `ring:STRIDE`, `halving-doubling` and `all-to-all`. A job that declares none
        is routed for a ring first, and then for halving-doubling and all-to-all.

    Examples
    --------
    >>> job = routegen.Job("17", ("host00000", "host00002"), ("ring",))
    >>> job.ports(routegen.generate("mesh:4")).tolist()
    [[4], [6]]
    """

    id: str
    nodes: tuple[str, ...]
    patterns: tuple[str, ...] = ()

    @property
    def collectives(self) -> tuple[Collective, ...]:
        """What it is routed for, rings first."""
        declared = dict.fromkeys(map(Collective.parse, self.patterns))
        return tuple(sorted(declared, key=lambda each: each.kind != "ring")) or COLLECTIVES

    def in_phase(self, phase: int) -> Collective:
        """What it is taken to run while other jobs run their collective of this number: its own, or else its last."""
        return self.collectives[: phase + 1][-1]

    def ports(self, fabric: Fabric) -> Ints:
        """[rank, rail] -> endpoint, or -1 where the fabric lacks that node or that adapter of it.

        Rails follow the order of the adapters' names. A node that has fewer than others keeps its adapters on the rails
        that their namesakes are on, so one lost cable does not shift the rest.
        """
        found = [adapters_of(fabric, node) for node in self.nodes]
        rails = max(map(len, found), default=0)
        rail_of = {name: rail for each in found if len(each) == rails for rail, name in enumerate(each)}
        ports = np.full((len(found), max(rails, 1)), -1, np.int32)
        for rank, adapters in enumerate(found):
            named = {rail_of[name]: endpoint for name, endpoint in adapters.items() if name in rail_of}
            placed = named if len(named) == len(adapters) < rails else dict(enumerate(adapters.values()))
            ports[rank, list(placed)] = list(placed.values())
        return ports


def adapters_of(fabric: Fabric, node: str) -> _Adapters:
    """The ports of a host, in the order of its rails. Letter case is ignored, and a domain that only one side has."""
    hosts, name = _hosts(fabric), node.casefold()
    return hosts.get(name) or hosts.get(f"{name}.") or hosts.get(name.partition(".")[0], {})


def host_names(fabric: Fabric) -> list[str]:
    """By endpoint, the first word of its node description."""
    return ["".join(fabric.nodes[port.node].name.split()[:1]) for port in fabric.endpoints.ports]


@lru_cache(2)
def _hosts(fabric: Fabric) -> dict[str, _Adapters]:
    """By host name. One that has a domain is also listed by its first label and a dot, unless two hosts share that."""
    ports = fabric.endpoints.ports
    described = [(fabric.nodes[ports[each].node].name.casefold().split(), each) for each in fabric.hosts.tolist()]
    hosts: dict[str, _Adapters] = {}
    for words, endpoint in sorted(described, key=lambda each: (natural(" ".join(each[0][1:])), ports[each[1]])):
        adapters, name = hosts.setdefault("".join(words[:1]), {}), (" ".join(words[1:]), ports[endpoint].number)
        adapters[*name, len(adapters) * ((*name, 0) in adapters)] = endpoint
    for host in [host for host in hosts if "." in host]:
        short = host.partition(".")[0] + "."
        hosts[short] = {} if short in hosts else hosts[host]
    return hosts
