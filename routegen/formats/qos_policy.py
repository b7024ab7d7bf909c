"""Service levels as an OpenSM QoS policy. Rules are searched in turn, so ports are grouped and rules are few."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from routegen.fabric import Fabric
from routegen.formats.files import Source, name_of, read_lines
from routegen.routing.model import Levels
from routegen.runtime.arrays import Ints, ints
from routegen.runtime.errors import InputError
from routegen.runtime.limits import SERVICE_LEVELS

_PER_LINE = 8


def _listed(key: str, items: Sequence[str]) -> str:
    return "".join(f"    {key}: {', '.join(items[at : at + _PER_LINE])}\n" for at in range(0, len(items), _PER_LINE))


def render(fabric: Fabric, levels: Levels) -> Iterator[str]:
    """Groups have numbers for names, so no node's name reaches OpenSM's parser."""
    prefixes = ("g", "g") if np.array_equal(levels.source, levels.target) else ("s", "t")
    yield "port-groups\n"
    for prefix, groups in dict(zip(prefixes, levels[:2], strict=True)).items():
        for group in np.unique(groups).tolist():
            guids = [f"{guid:#018x}" for guid in fabric.endpoints.guid[groups == group].tolist()]
            yield f"  port-group\n    name: {prefix}{group}\n{_listed('port-guid', guids)}  end-port-group\n"
    yield "end-port-groups\n\nqos-levels\n"
    for level in range(int(levels.table.max()) + 1):
        yield f"  qos-level\n    name: {f'lane{level}' if level else 'default'}\n    sl: {level}\n  end-qos-level\n"
    yield "end-qos-levels\n\nqos-match-rules\n"
    present = np.unique(levels.target)
    for group in np.unique(levels.source).tolist():
        row = levels.table[group, present]
        for level in np.unique(row[row > 0]).tolist():
            targets = _listed("destination", [f"{prefixes[1]}{target}" for target in present[row == level].tolist()])
            yield f"  qos-match-rule\n    source: {prefixes[0]}{group}\n{targets}"
            yield f"    qos-level-name: lane{level}\n  end-qos-match-rule\n"
    yield "end-qos-match-rules\n"


def read(source: Source, fabric: Fabric) -> Levels:
    """A policy of the shape that `render` writes: groups by port GUID, and rules from one group to others."""
    endpoint = {guid: index for index, guid in enumerate(fabric.endpoints.guid.tolist())}
    members: dict[str, list[int]] = {}
    level_named: dict[str, int] = {}
    rules: list[tuple[str, list[str], int]] = []
    fields: dict[str, list[str]] = {}
    for number, line in enumerate(read_lines(source), 1):
        key, *values = re.split(r"[\s:,]+", line.partition("#")[0].strip())
        try:
            if values:
                fields.setdefault(key, []).extend(values)
            elif key == "end-port-group":
                members[fields["name"][0]] = [endpoint[int(guid, 16)] for guid in fields["port-guid"]]
            elif key == "end-qos-level":
                level_named[fields["name"][0]] = range(SERVICE_LEVELS).index(int(fields["sl"][0]))
            elif key == "end-qos-match-rule":
                (sender,), targets = fields["source"], fields["destination"]
                if not members.keys() >= {sender, *targets}:
                    raise InputError("this rule names a group that is not defined", name_of(source), number)
                rules.append((sender, targets, level_named[fields["qos-level-name"][0]]))
        except (KeyError, ValueError):
            raise InputError("this block is not as routegen writes it", name_of(source), number) from None
        if key.startswith("end-"):
            fields = {}

    def number_groups(names: set[str]) -> tuple[dict[str, int], Ints]:
        """Group 0 is for the ports that no rule names."""
        numbers, group = {name: index for index, name in enumerate(sorted(names), 1)}, np.zeros(len(endpoint))
        for name, index in numbers.items():
            group[members[name]] = index
        return numbers, ints(group)

    rows, senders = number_groups({rule[0] for rule in rules})
    columns, receivers = number_groups({name for rule in rules for name in rule[1]})
    table = np.zeros((len(rows) + 1, len(columns) + 1), np.uint8)
    for name, targets, level in reversed(rules):
        table[rows[name], [columns[target] for target in targets]] = level
    return Levels(senders, receivers, table)
