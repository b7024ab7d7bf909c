"""OpenSM's `opensm.mcfdbs`: the ports of each multicast group on each switch."""

import re

import numpy as np

from routegen.fabric import Fabric
from routegen.formats.files import Source, name_of, plain, read_lines
from routegen.routing.model import graph_of
from routegen.runtime.arrays import Bools
from routegen.runtime.errors import InputError

_SWITCH = re.compile(r"switch\s+0x([0-9a-f]{1,16})", re.IGNORECASE)
_GROUP = re.compile(r"0x([0-9a-f]{4})\s*:((?:\s+0x0[0-9a-f]{2})+)", re.IGNORECASE)


def read(source: Source, fabric: Fabric) -> tuple[Bools, ...]:
    """The channels of each group. Groups on the same channels count once."""
    graph, switch = graph_of(fabric), None
    groups: dict[str, set[int]] = {}
    listed: set[str] = set()  # under the last heading
    for number, text in enumerate(map(plain, read_lines(source)), 1):
        if found := _SWITCH.fullmatch(text):
            if (switch := fabric.switch_index.get(int(found[1], 16))) is None:
                raise InputError(f"the fabric has no switch 0x{found[1]}", name_of(source), number)
            listed = set()
        elif switch is not None and (found := _GROUP.fullmatch(text)):
            if (group := found[1].lower()) in listed:
                raise InputError("this switch has the group twice; is a heading lost?", name_of(source), number)
            listed.add(group)
            channels = graph.at[switch, [int(port, 16) for port in found[2].split()]]
            groups.setdefault(group, set()).update(channels[channels >= 0].tolist())
        elif _SWITCH.match(text):
            raise InputError("this is not a switch's GUID alone", name_of(source), number)
        elif text.lower().startswith("0x"):
            raise InputError("this is not a multicast LID and its ports, under a switch", name_of(source), number)
    distinct = {tuple(sorted(channels)) for channels in groups.values()}
    return tuple(np.isin(np.arange(graph.channels), channels) for channels in sorted(distinct))
