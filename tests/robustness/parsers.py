"""Every parser with its samples, and what must hold of whatever it accepts. Atheris and Hypothesis share this table."""

import codecs
import json
import math
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

import routegen
from routegen.bundle import layout
from routegen.bundle.deploy import deploy_commands
from routegen.bundle.read import reading
from routegen.bundle.write import Destination
from routegen.cli.simulator_options import _loads
from routegen.fabric import Kind, Link, Port
from routegen.fabric.generate import SHAPES, _seeded, parse_shape
from routegen.formats import (
    edge_list,
    graphml,
    hostlist,
    ibnetdiscover,
    lfts,
    lid_matrix,
    multicast_tables,
    opensm_conf,
    qos_policy,
    service_levels,
)
from routegen.runtime.errors import InputError, RoutegenError
from routegen.runtime.limits import MAX_LID, MAX_LISTED_NAMES, MAX_PORTS, SERVICE_LEVELS
from routegen.sim.arbitration import Arbitration, TrafficClass
from routegen.sim.table_network import TableNetwork
from routegen.sim.traffic import PATTERNS, pattern_named
from tests.robustness import samples
from tests.robustness.samples import exported, in_bundle, rendered, routing
from tests.support import naive_lfts


class Parser(NamedTuple):
    read: Callable  # checks what it has read, and returns it in a form that compares
    samples: Callable
    file: str = "input"  # or nothing, for a parser of strings


def exercise(name, data, folder):
    """Whether the parser accepts this. Any exception is a fault."""
    parser = PARSERS[name]

    def read(content):
        if not parser.file:
            return parser.read(content.decode(errors="surrogateescape").replace("\0", ""))
        (folder / parser.file).write_bytes(content)
        return parser.read(folder / parser.file)

    try:
        found = read(data)
    except InputError as error:
        assert str(error).isprintable(), "the message can steer a terminal"
        assert not parser.file or str(folder) in str(error), "the message names no file"
        return False
    if parser.file and b"\r" not in data and not data.startswith((codecs.BOM_UTF8[:1], b"\x1f\x8b")):
        assert read(codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n")) == found, "Windows' form reads differently"
    return True


def _fabric(path):
    fabric = routegen.read_fabric(path)
    used = [port for cable in fabric.cables for port in cable[:2]]
    assert len(set(used)) == len(used), "a port has two cables"
    assert all(1 <= port.number <= fabric.nodes[port.node].ports <= MAX_PORTS for port in used)
    addressed = {port for port in used if fabric.nodes[port.node].kind is not Kind.SWITCH}
    assert fabric.addresses.keys() == addressed | {Port(guid, 0) for guid in fabric.switch_index}
    assert len({address.guid for address in fabric.addresses.values()}) == len(fabric.addresses)
    if len(fabric.nodes) < 100:
        _survives_a_bundle("".join(ibnetdiscover.render(fabric)), *_records(fabric))
    return _records(fabric)


def _records(fabric):
    cables = ((a, b, str(link)) for a, b, link in fabric.cables)
    return frozenset(fabric.nodes.items()), frozenset(cables), frozenset(fabric.addresses.items())


_routed = set()


def _survives_a_bundle(text, *records):
    if (key := hash(text)) in _routed:
        return
    _routed.add(key)
    try:
        fabric = ibnetdiscover.parse(text.split("\n"))
    except InputError as error:
        raise AssertionError(f"the fabric cannot be read back: {error}") from None
    assert _records(fabric) == records, "the fabric reads back differently"
    with suppress(RoutegenError):
        json.dumps(routegen.describe(fabric), allow_nan=False)
        made = routegen.route(fabric, "updown")
        assert len(fabric.switches) > 63 or routegen.verify(made).safe
        routegen.measure(made)


def _tables(path):
    """With a plain twin of the kernel that reads the entries."""
    ports = lfts.read(path, routing().fabric)
    assert np.array_equal(ports, naive_lfts.read(path, routing().fabric)), "an entry is misread"
    return ports.tobytes()


def _matrix(path):
    return lid_matrix.read(path, routing().fabric).tobytes()


def _multicast(path):
    return multicast_tables.read_mfts(path, routing().fabric)


def _by_pair(levels):
    assert levels.table.max() < SERVICE_LEVELS
    return levels.table[levels.source][:, levels.target].tobytes()


def _policy(path):
    fabric = routing().fabric
    levels = qos_policy.read(path, fabric)
    found = _by_pair(levels)
    path.write_text("".join(qos_policy.render(fabric, levels)))
    assert _by_pair(qos_policy.read(path, fabric)) == found, "the policy reads back differently"
    return found


def _path_levels(path):
    return _by_pair(service_levels.with_levels(routing(), path, None).levels)


def _lanes(path):
    lanes = service_levels.with_levels(routing(), None, path).sl2vl
    assert lanes.max() < SERVICE_LEVELS
    return lanes.tobytes()


def _site_conf(path):
    paths, site = opensm_conf.Paths(*map(PurePath, ("/t", "/m", "/p"))), opensm_conf.Site.read(path)
    merged = opensm_conf.render(paths, 0, 2, site)
    again = site._replace(lines=merged.split("\n"))
    assert opensm_conf.render(paths, 0, 2, again) == merged, "merging again changes the file"
    before, after = ({key: value for _, key, value in each.options()} for each in (site, again))
    assert after == before | opensm_conf._ours(paths, 0, 2), "an option is lost or overridden"
    return merged


def _traffic(path):
    traffic = routegen.read_traffic(path, routing().fabric)
    assert np.isfinite(traffic.supply).all() and traffic.supply.min() >= 0 < traffic.supply.max()
    return [part.tobytes() for part in traffic]


@cache
def _network():
    return TableNetwork(routing())


def _flows(text):
    network = _network()
    flows = pattern_named(str(text), network, 1)(np.arange(network.hosts))
    sender, first, length, amount = np.broadcast_arrays(*flows[:4])
    assert np.all((sender >= 0) & (sender < network.hosts) & (first >= 0) & (first + length <= network.hosts))
    assert np.all(np.isfinite(amount) & (amount >= 0))
    return [part.tobytes() for part in (sender, first, length, amount)]


def _pattern(text):
    """Any other text would name a file."""
    return None if text == "-" or "/" in text or os.path.lexists(text) else _flows(text)


def _delays(path):
    delays = _network()._delays(path)
    assert np.array_equal(delays, delays[routing().fabric.channels.reverse]) and delays.max() <= 1000
    return delays.tobytes()


def _report(path):
    if not (path.parent / layout.TABLES).exists():
        shutil.copytree(samples.BUNDLE, path.parent, ignore=lambda *_: [path.name], dirs_exist_ok=True)
    with reading(path.parent) as (found, report):
        assert np.array_equal(found.ports, routing().ports)
        assert _by_pair(found.levels) == _by_pair(routing().levels), "the lanes are not those that OpenSM loads"
        assert found.study_only == report["study_only"]
        json.dumps(found.settings, allow_nan=False)
        "".join(deploy_commands(path.parent, report)).encode(errors="surrogateescape")
        Destination.like(path.parent, report, path.parent / "next").installed.resolve()
        return found.managers, found.settings, found.fabric.addresses


def _shape(text):
    name, sizes = parse_shape(text)
    assert parse_shape(f"{name}:{'x'.join(map(str, sizes))}") == (name, sizes)
    if not 20 < SHAPES[name].layout(*sizes, **_seeded(name, 1)).switches <= MAX_LID:
        routegen.generate(text, hosts=1).require_routable()


def _classes(text):
    classes = [TrafficClass.parse(each) for each in text.split("\n")]
    assert all(each.name and (each.share is None or 0 < each.share < math.inf) for each in classes)
    if len(classes) > 1:
        assert math.isclose(Arbitration.of(classes, 4096).shares().sum(), 1)


def _load_list(text):
    assert _loads(text)


def _rate(text):
    assert Link.parse(str(Link.parse(text))).gbps > 0


def _node_list(text):
    assert len(hostlist.expand(text)) <= MAX_LISTED_NAMES


def _strings(text):
    return lambda: [each.encode() for each in text.split("|")]


PARSERS = {
    "ibnetdiscover": Parser(_fabric, lambda: [*rendered(ibnetdiscover.render), samples.IBSIM]),
    "port list": Parser(_fabric, lambda: rendered(samples.port_list)),
    "subnet list": Parser(_fabric, lambda: rendered(samples.subnet_list)),
    "older subnet list": Parser(_fabric, lambda: samples.files("*.lst")),
    "older iblinkinfo": Parser(_fabric, lambda: samples.files("*.iblinkinfo")),
    "db_csv": Parser(_fabric, lambda: [*samples.files("*.db_csv"), *rendered(samples.db_csv)]),
    "net_dump": Parser(_fabric, lambda: samples.files("*.net_dump")),
    "topo plan": Parser(_fabric, lambda: samples.files("*.topo")),
    "iblinkinfo": Parser(
        _fabric, lambda: [text for by in (0, 1) for text in rendered(partial(samples.link_info, by_node=by))]
    ),
    "edge list": Parser(_fabric, lambda: [*rendered(edge_list.render), samples.EDGES], "input.edges"),
    "graphml": Parser(_fabric, lambda: [*rendered(graphml.render)[:2], samples.GRAPHML], "input.graphml"),
    "forwarding tables": Parser(_tables, lambda: [in_bundle(layout.TABLES), exported("opensm.fdbs")]),
    "hop matrix": Parser(_matrix, lambda: [in_bundle(layout.MATRIX)]),
    "multicast tables": Parser(_multicast, lambda: [exported("opensm.mcfdbs")]),
    "qos policy": Parser(_policy, lambda: [in_bundle(layout.POLICY)]),
    "path levels": Parser(_path_levels, lambda: [exported("opensm.psl")]),
    "sl2vl": Parser(_lanes, lambda: [exported("opensm.slvl")]),
    "traffic": Parser(_traffic, lambda: samples.TRAFFIC),
    "simulated traffic": Parser(_flows, lambda: samples.TRAFFIC),
    "cable delays": Parser(_delays, lambda: samples.DELAYS),
    "report": Parser(_report, lambda: [in_bundle(layout.REPORT)], layout.REPORT),
    "opensm.conf": Parser(_site_conf, lambda: [samples.SITE_CONF]),
    "shape": Parser(_shape, _strings("torus:3x2|fattree3:2x2x1|kary:2x2|dragonfly:2x1x3|kautz:2x2|random:6x3"), ""),
    "classes": Parser(_classes, _strings("mpi:50%,high\nio:50,traffic=shift:2,load=0.5|a:high"), ""),
    "pattern": Parser(_pattern, _strings("|".join([*PATTERNS, "shift:2", "hotspot:0.5", "incast:0.3"])), ""),
    "loads": Parser(_load_list, _strings("0.1,0.2 0.3|0.1:0.9:0.2"), ""),
    "node list": Parser(_node_list, _strings("node[1-16]|a,r[1-2]n[08-11,3]-ib"), ""),
    "rate": Parser(_rate, _strings("4xHDR|12x FDR10"), ""),
}
