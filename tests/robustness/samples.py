"""Small valid inputs for every parser, and the damage that turns them into test cases."""

import random
import re
from functools import cache
from pathlib import Path

import routegen
from routegen.fabric import Kind, Port
from routegen.formats import ibdmchk
from tests.support.fabrics import random_fabric

BUNDLE = Path(__file__).parent.parent / "bundle" / "format-1"

_WORDS = {Kind.SWITCH: ("SW", "Switch"), Kind.ADAPTER: ("CA", "CA"), Kind.ROUTER: ("RT", "Router")}
_NUMBERS = [0, 1, 2, 7, 8, 15, 16, 64, 254, 255, 256, 0xBFFF, 0xC000, 65535, 65536, 2**31, 2**63, 2**64 - 1, 2**64]
_ODD = [
    *(form % number for number in _NUMBERS for form in (b"%d", b"%x", b"0x%x")),
    *b'-1 -0 +1 1_0 1.5 1e3 1e-320 1e308 1e999 nan inf NaN Infinity null true [] {} "" 0x'.split(),
    *b"\" ' # : , ; = * [ ] ( ) { } < & \\ \\ud800 \\u0000 \xff \x1b \x00".split(),
    *(text.encode() for text in ("", " ", "\t", "\r", "\n", "\f", "\u00a0", "\u2028", "\ufeff", "\u00b2", "\u0663")),
    b"9" * 400,
    b"9" * 5000,
]


def damaged(data, rng):
    """One slip of the kind that edits, pastes and cut-off transfers make."""
    parts = data.splitlines(keepends=True) if rng.random() < 0.3 else re.split(rb"(\w+)", data)
    if not parts:
        return rng.choice(_ODD)
    at, other = rng.randrange(len(parts)), rng.randrange(len(parts))
    match rng.randrange(12):
        case 0:
            del parts[at]
        case 1:
            parts.insert(at, parts[other])
        case 2:
            parts[at], parts[other] = parts[other], parts[at]
        case 3:
            return data[: rng.randrange(len(data) + 1)]
        case 4:
            parts[at] = parts[at].swapcase()
        case 5:
            parts[at] = parts[at][:40] * rng.choice([2, 2, 50, 1500])
        case 6:
            return data.replace(parts[at], rng.choice([parts[other], rng.choice(_ODD)])[:40]) if parts[at] else data
        case 7:
            parts[at] += rng.choice(_ODD)
        case _:
            numbers = [each for each, part in enumerate(parts) if part[:1].isdigit()] or [at]
            parts[rng.choice(numbers)] = rng.choice([parts[rng.choice(numbers)], rng.choice(_ODD)])
    return b"".join(parts)


@cache
def routing():
    return routegen.read_bundle(BUNDLE)


def fabrics():
    return [routegen.generate("mesh:2"), *(random_fabric(random.Random(seed), 3) for seed in (1, 2, 5))]


def rendered(render):
    return ["".join(render(fabric)).encode() for fabric in fabrics()]


def files(pattern):
    return [path.read_bytes() for path in sorted((BUNDLE.parents[1] / "formats" / "samples").glob(pattern))]


def in_bundle(name):
    return (BUNDLE / name).read_bytes()


def exported(name, lines=None):
    return b"".join(b"".join(ibdmchk.render(routing())[name]).splitlines(keepends=True)[:lines])


def _ends(fabric):
    """Each cabled port and its far end, as node, port number and address."""
    for port, (far, _) in sorted(fabric.far_end.items()):
        yield [
            (fabric.nodes[end.node], end.number, fabric.addresses.get(end) or fabric.addresses[Port(end.node, 0)])
            for end in (port, far)
        ]


def port_list(fabric):
    for ends in _ends(fabric):
        near, far = (f"{_WORDS[node.kind][0]} {own.lid:5} {number:2} {own.guid:#018x}" for node, number, own in ends)
        yield f"{near} 4x QDR - {far} ( '{ends[0][0].name}' - '{ends[1][0].name}' )\n"


def subnet_list(fabric):
    return map(bytes.decode, ibdmchk._subnet(fabric))


def link_info(fabric, by_node):
    last = None
    for (node, number, own), (far_node, far_number, far) in _ends(fabric):
        is_switch = node.kind is Kind.SWITCH
        near = f"{own.lid:4} {number:4}[  ] ==( 4X  25.78125 Gbps Active/  LinkUp)==>"
        beyond = f'{far.lid:4} {far_number:4}[  ] "{far_node.name}" ( )\n'
        if not by_node:
            yield f'{own.guid:#018x} "{node.name}" {near} {far.guid:#018x} {beyond}'
            continue
        if node != last:
            yield f"{_WORDS[node.kind][1]}: {f'{node.guid:#018x} ' * is_switch}{node.name}:\n"
        last = node
        yield f"      {f'{own.guid:#018x}' * (not is_switch)} {near} {beyond}"


def db_csv(fabric):
    yield "START_NODES\nNodeGUID,NodeDesc,NumPorts,NodeType\n"
    for node in fabric.nodes.values():
        kind = {Kind.ADAPTER: 1, Kind.SWITCH: 2, Kind.ROUTER: 3}[node.kind]
        yield f'{node.guid:#x},"{node.name}",{node.ports},{kind}\n'
    yield "END_NODES\nSTART_PORTS\nNodeGuid,PortNum,PortGuid,LID,LMC,LinkWidthActv,LinkSpeedActv,VLCap,OpVLs\n"
    for port in sorted({*fabric.addresses, *fabric.far_end}):
        own = fabric.addresses.get(port) or fabric.addresses[Port(port.node, 0)]
        yield f"{port.node:#x},{port.number},{own.guid:#x},{own.lid},{own.lmc},2,1024,4,3\n"
    yield "END_PORTS\nSTART_SWITCHES\nNodeGUID,LinearFDBCap\n"
    yield from (f"{node.guid:#x},49152\n" for node in fabric.switches)
    yield "END_SWITCHES\nSTART_LINKS\nNodeGuid1,PortNum1,NodeGuid2,PortNum2\n"
    yield from (f"{a.node:#x},{a.number},{b.node:#x},{b.number}\n" for a, b, _ in fabric.cables)
    yield "END_LINKS\n"


def under_a_heading(rows):
    """OpenSM's form of path records and SL2VL maps."""
    return f'Switch {routing().fabric.switches[0].guid:#018x}, base LID 6, "sw"\n# heading\n#\n{rows}'.encode()


IBSIM = b'Switch 4 "a"\n[1] "h"[1] w=2 s=4\n[2] "b"[1]\n\nSwitch 2 "b"\n[1] "a"[2]\n\nHca 2 "h"\n[1] "a"[1]\n'
EDGES = b"source,target\na,b\nb c 4xHDR\nc a {'rate': '1xSDR', 'weight': 2}\n# hosts a 2\n"
GRAPHML = (
    b'<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><key id="h" for="node" attr.name="hosts" attr.type="int">'
    b'<default>1</default></key>\n<graph edgedefault="directed">\n<node id="a"><data key="h">2</data></node>\n'
    b'<node id="b"/>\n<edge source="a" target="b"/>\n</graph></graphml>\n'
)
SITE_CONF = b"# site\nm_key 0x1\nrouting_engine ftree # ours\nlmc 0\nqos FALSE\nmax_op_vls 4\nqos_ca_sl2vl (null)\n"
TRAFFIC = [
    b"host00000,host[00001-00002,00004],2\nhost00002,host*\n",
    b'Title\nto;from;bytes\n"host00001";host0000[2-4];1e3\n# note\n\n',
    b"\thost00000\thost00001\nhost00002\t1.5\t\nhost00003\t0\t2\n",
]
DELAYS = [b"sw-0,sw-1,20\nsw-2,sw-*,3\n", b"switch,switch,cycles\nsw-4,sw-0,1000\n"]
