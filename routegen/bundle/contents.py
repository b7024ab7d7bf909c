"""What a bundle's files hold for a routing."""

import json
from collections.abc import Callable, Iterable

from routegen.analysis.verdict import Verdict
from routegen.bundle import layout
from routegen.bundle.folder import Draft
from routegen.bundle.manifest import Report
from routegen.fabric.lids import moved_ports
from routegen.formats import guid2lid, hop_weights, hostlist, ibnetdiscover, lfts, lid_matrix, qos_policy
from routegen.routing.model import Routing
from routegen.version import __version__


def add_files(draft: Draft, routing: Routing, conf: str, is_private: bool, only: Iterable[str] = layout.NAMES) -> None:
    """All but the report, or `only` some. A configuration `is_private` if it holds the site's keys."""
    fabric, tree = routing.fabric, routing.multicast
    assert tree is not None
    renderers: dict[str, Callable[[], Iterable[bytes]]] = {
        layout.TABLES: lambda: lfts.render(routing),
        layout.MATRIX: lambda: lid_matrix.render(routing, tree),
        layout.WEIGHTS: lambda: _encoded(hop_weights.render(routing, tree)),
        layout.LIDS: lambda: _encoded(guid2lid.render(fabric)),
        layout.FABRIC: lambda: _encoded(ibnetdiscover.render(fabric)),
    }
    if routing.lanes > 1:
        renderers[layout.POLICY] = lambda: _encoded(qos_policy.render(fabric, routing.levels))
    if conf:
        renderers[layout.CONF] = lambda: _encoded([conf])
    for name in filter(set(only).__contains__, renderers):
        draft.add(name, renderers[name](), 0o600 if name == layout.CONF and is_private else 0o666)


def add_report(draft: Draft, routing: Routing, verdict: Verdict, more: Report) -> Report:
    """Write report.json, which ends with `more`, and return it as it would be read."""
    fabric = routing.fabric
    report = {
        "format_version": layout.FORMAT_VERSION,
        "routegen": __version__,
        **routing.settings,
        "lanes": routing.lanes,
        "study_only": routing.study_only,
        "managers": [f"{guid:#018x}" for guid in fabric.endpoints.guid[list(routing.managers)].tolist()],
        "fabric": {**fabric.counts(), "hosts": len(fabric.hosts), "lmc": fabric.lmc},
        "assigned_lids": [
            {"guid": f"{address.guid:#018x}", "former_lid": address.former_lid, "lid": address.lid}
            for address in map(fabric.addresses.__getitem__, moved_ports(fabric))
        ],
        "virtual_lids": [{"guid": f"{guid:#018x}", "lid": lid} for lid, guid in sorted(fabric.virtual_lids.items())],
        **_host_order(routing),
        "safe": verdict.safe,
        "verdict": verdict.as_json(),
        **more,
    }
    text = json.dumps(report, indent=2) + "\n"
    draft.add(layout.REPORT, _encoded([text]))
    return dict(json.loads(text))


def _host_order(routing: Routing) -> dict[str, str]:
    """As a list of base LIDs in the manner of a node list, which is short where they follow the cabling."""
    if routing.host_order is None:
        return {}
    return {"host_order": hostlist.fold(map(str, routing.fabric.endpoints.lid[routing.host_order].tolist()))}


def _encoded(text: Iterable[str]) -> list[bytes]:
    return ["".join(text).encode(errors="surrogateescape")]
