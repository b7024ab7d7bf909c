import re
from dataclasses import replace
from itertools import pairwise, permutations

import numpy as np
import pytest
from hypothesis import given

import routegen
from routegen.analysis.verify import lanes_in_use
from routegen.formats import ibdmchk
from routegen.formats.service_levels import with_levels
from routegen.routing.model import Levels
from routegen.runtime.arrays import ints
from tests.support import naive
from tests.support.fabrics import fabrics, seeds, shortest_paths


@pytest.fixture(scope="module")
def made():
    return routegen.route(routegen.generate("torus:7"), "dor", lanes=2)


@pytest.fixture
def read(made, tmp_path):
    def with_dumps(path_sl=None, sl2vl=None, routing=made):
        texts = {"psl": path_sl, "slvl": sl2vl}
        for name, text in texts.items():
            (tmp_path / name).write_text(text or "")
        bare = replace(routing, levels=Levels.single(made.fabric), multicast=None)
        return with_levels(bare, *(None if text is None else tmp_path / name for name, text in texts.items()))

    return with_dumps


def exported(routing, name):
    return b"".join(ibdmchk.render(routing)[f"opensm.{name}"]).decode()


def on_ports_with(routing, lanes):
    cables = tuple(cable._replace(link=cable.link._replace(lanes=lanes)) for cable in routing.fabric.cables)
    return replace(routing, fabric=replace(routing.fabric, cables=cables))


def kinds(routing):
    return {finding.kind for finding in routegen.verify(routing).findings}


def test_opensms_forms_read_like_ibdmchks(made, read):
    heading = r'Switch \1, base LID 1, "sw"\n#in out : 0 1\n'
    paths = re.sub(
        r"(0x\w+) (\d+) (\d)",
        lambda row: f"{row.expand(heading)}{int(row[2]):#06x} : {row[3]} : 4 : 7",
        exported(made, "psl"),
    )
    maps = re.sub(r"(0x\w+) (\d \d) .*", rf"{heading}\2 : 0  1{'  0' * 14} ", exported(made, "slvl"))
    one, other = read(paths, maps), read(exported(made, "psl"), exported(made, "slvl"))
    assert np.array_equal(one.levels.table, other.levels.table)
    assert np.array_equal(one.sl2vl, other.sl2vl)


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("path_sl", lambda made: "source,destination\nnode[1-16],node17\n", ":1: the file is of another format"),
        ("sl2vl", lambda made: "host0,host2,1\n", ":1: the file is of another format"),
        ("path_sl", lambda made: exported(made, "slvl"), ":1: expected a GUID, a LID"),
        ("sl2vl", lambda made: exported(made, "psl"), ":1: expected a GUID, two ports"),
        ("sl2vl", lambda made: "", "is missing"),
        ("sl2vl", lambda made: exported(made, "slvl")[:-2], "expected a GUID, two ports"),
        (
            "sl2vl",
            lambda made: "".join(exported(made, "slvl").splitlines(True)[:-2]),
            "from port 3 to port 2 is missing",
        ),
        ("sl2vl", lambda made: exported(made, "slvl").replace(" 0 1 ", " 0 9 "), ":2: .* has no port 9"),
        ("path_sl", lambda made: "".join(exported(made, "psl").splitlines(True)[:-14]), "is missing .6 pairs in all"),
        (
            "path_sl",
            lambda made: exported(made, "psl").replace(" 2 ", " 999 "),
            ":2: no port of the fabric has LID 999",
        ),
        ("path_sl", lambda made: exported(made, "psl").replace("\n", "\n> ", 1), ":2: expected"),
    ],
)
def test_a_dump_that_is_partial_or_of_another_format_is_refused(made, read, option, text, message):
    with pytest.raises(routegen.InputError, match=message):
        read(**{option: text(made)})


def test_what_had_to_be_assumed_is_not_called_checked(made, read):
    paths, maps = exported(made, "psl"), exported(made, "slvl")
    assert read(paths, maps).unchecked == ()
    assert "SL2VL maps" in read(paths).unchecked[0]
    assert "SLs other than 0" in read(None, maps).unchecked[0]
    assert "what switches send" in read(paths, re.sub(r"0x\w+ 0 .*\n", "", maps)).unchecked[0]
    assert kinds(read(paths, re.sub(r"0x\w+ 0 .*\n", "", maps))) == set()
    assert "91 paths" in read("".join(paths.splitlines(True)[7 * 14 :]), maps).unchecked[0]


def test_lanes_are_counted_not_taken_from_the_highest_sl(made, read):
    from_hosts = "".join(exported(made, "psl").splitlines(True)[7 * 14 :])
    assert lanes_in_use(read(re.sub(r"\d\n", "5\n", from_hosts))) == 1
    assert lanes_in_use(read(from_hosts.replace(" 1\n", " 5\n"))) == 2
    assert lanes_in_use(read(from_hosts, exported(made, "slvl").replace("0x01", "0x33"))) == 1


def test_a_map_onto_vl_15_drops_only_the_sls_in_use(made, read):
    paths, maps = exported(made, "psl"), exported(made, "slvl")
    assert kinds(read(paths, maps.replace("0x00 ", "0xff "))) == set()
    assert kinds(read(paths, maps.replace("0x01 ", "0x0f "))) == {"lanes"}
    adapter = f"{made.fabric.endpoints.guid[-1]:#x} 0 1{' 0xff' * 8}\n"
    assert kinds(read(paths, maps + adapter)) == {"lanes"}


def test_ports_that_run_too_few_lanes(made, read):
    paths, maps, narrow = exported(made, "psl"), exported(made, "slvl"), on_ports_with(made, 1)
    assert kinds(on_ports_with(made, 2)) == set()
    assert kinds(narrow) == kinds(read(paths, maps, narrow)) == {"lanes"}
    assert kinds(read(paths, None, narrow)) == {"credit_loop"}
    assert kinds(read(paths.replace(" 1\n", " 8\n"))) == {"credit_loop"}


@given(fabrics, seeds)
def test_a_dropping_map_is_found_exactly_if_a_packet_meets_it(fabric, seed):
    rng, routing = np.random.default_rng(seed), shortest_paths(fabric, seed)
    fabric, ports = routing.fabric, routing.fabric.endpoints.ports
    levels = Levels(*ints(rng.integers(3, size=(2, len(ports)))), rng.integers(3, size=(3, 3), dtype=np.uint8))
    used = set()
    for (one, sender), (other, receiver) in permutations(enumerate(ports), 2):
        for lid in naive.lids_of(fabric, receiver):
            exits = [sender, *naive.path(routing, sender, receiver, lid)]
            exits += [fabric.far_end[receiver][0]] if receiver.number else []
            for before, out in pairwise(exits):
                entry = fabric.far_end[before][0].number if before.number else 0
                for level in (levels.between(one, other), levels.between(other, one)):
                    used.add((fabric.switch_index[out.node], entry, out.number, level))
    size = max(node.ports for node in fabric.switches) + 1
    maps = np.full((len(fabric.switches), size, size, 16), 15, np.uint8)
    for hop in used:
        maps[hop] = 0
    routing = replace(routing, levels=levels, sl2vl=maps)
    assert "lanes" not in kinds(routing)
    maps[sorted(used)[rng.integers(len(used))]] = 15
    assert "lanes" in kinds(routing)


def test_a_map_that_drops_only_multicast():
    routing = routegen.route(routegen.generate("torus:3"), "updown")
    graph, maps = routing.graph, np.zeros((3, 4, 4, 16), np.uint8)
    maps[np.bincount(graph.src[routing.multicast]).argmax(), 2, 3] = 15  # unicast takes no turn on a triangle
    assert kinds(replace(routing, sl2vl=maps, multicast=None)) == set()
    assert kinds(replace(routing, sl2vl=maps)) == {"lanes"}
