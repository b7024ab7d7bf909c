import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import routegen
from routegen.formats import hostlist
from routegen.formats.squeue import parse_queue
from routegen.routing.collectives import Collective
from routegen.routing.jobs import Job

FABRIC = routegen.generate("mesh:6")
PAIR = ("host00000", "host00001")


def read(tmp_path, text, fabric=FABRIC):
    (tmp_path / "jobs").write_bytes(text.encode())
    return routegen.read_jobs(tmp_path / "jobs", fabric)


@pytest.mark.parametrize(
    "text",
    [
        "7 host[00000-00001] ring:2,all-to-all\n8 \n9_[1-5%2] \n",
        "\ufeff  JOBID NODELIST\r\n\r\n  7\thost00000, host00001   RING:2 All-To-All\r\n8  ring\r\n",
        "# running\n7 host[00000,00001] routegen=ring:2,all-to-all\n8 (Priority)",
        json.dumps(
            {
                "errors": [],
                "jobs": [
                    {"job_id": 6, "job_state": "COMPLETED", "nodes": "gone[1-2]"},
                    {"job_id": 7, "job_state": ["RUNNING"], "nodes": ",".join(PAIR), "comment": "ring:2 all-to-all"},
                    {"job_id": 8, "job_state": "PENDING", "nodes": ""},
                ],
            },
            indent=1,
        ),
    ],
)
def test_forms_of_one_queue(tmp_path, text):
    assert read(tmp_path, text) == [Job("7", PAIR, ("ring:2", "all-to-all"))]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 host[00004-00006]", '"host00006"'),
        ("2 host[00004-00002]", "not a node list"),
        ("2 host[00004-00005", '"host\\[00004'),
        ("2 host00004 tree", '"tree" is no pattern'),
        ("2 host00004 ring:0", '"ring:0" is no pattern'),
        ("2 host00004,HOST00004", "listed twice"),
        ("1 host00004", "listed twice"),
        ("2 sw-0", '"sw-0"'),
        ("2 host[1-99999999]", "limit"),
        ("2 host00004 " + " ".join(f"ring:{n}" for n in range(1, 10)), "limit is 8"),
        ("host[00002-00003]", "expected a job ID"),
        ("JOBID PARTITION NAME", "other columns"),
    ],
)
def test_a_fault_names_its_line(tmp_path, line, cause):
    with pytest.raises(routegen.InputError, match=f"jobs:2: .*{cause}"):
        read(tmp_path, f"1 host00000\n{line}\n")


@given(st.text(max_size=60) | st.sampled_from(["ring: x", "a\n1 b[2-1]", "routegen=tree", "[" * 5000, "(null)"]))
def test_no_comment_is_an_error_or_touches_an_earlier_job(comment):
    listed = [
        {"job_id": 1, "nodes": "a", "comment": comment},
        {"job_id": 2, "nodes": "b", "comment": "x routegen=ring:4"},
    ]
    first, second = parse_queue(json.dumps({"jobs": listed}), "")
    assert (first.nodes, second) == (("a",), Job("2", ("b",), ("ring:4",)))
    assert parse_queue(f"1 a ring\n2 b {comment}", "")[0] == Job("1", ("a",), ("ring",))


@pytest.mark.parametrize(
    "text", ["slurm_load_jobs error: Socket timed out", '{"jobs": [', '{"jobs": [], "errors": [1]}']
)
def test_nonsense_is_no_empty_queue(text):
    with pytest.raises(routegen.InputError):
        parse_queue(text, "squeue")


@given(st.lists(st.from_regex(r"[ab]{1,2}-?[0-9]{0,3}[c]?", fullmatch=True), max_size=12))
def test_a_folded_list_keeps_names_and_order(names):
    assert hostlist.expand(hostlist.fold(names)) == names


def test_a_lost_adapter_leaves_the_other_rails_in_place():
    fabric = routegen.generate("rails:3x2x2")
    lost = next(guid for guid, node in fabric.nodes.items() if node.name == "node001 mlx5_1")
    less = replace(fabric, cables=tuple(each for each in fabric.cables if lost not in (each.a.node, each.b.node)))
    ports = Job("1", ("NODE001.example.org", "node003", "other")).ports(less)
    names = [[each >= 0 and less.nodes[less.endpoints.ports[each].node].name for each in row] for row in ports]
    assert names == [["node001 mlx5_0", False, "node001 mlx5_2"], [f"node003 mlx5_{n}" for n in range(3)], [False] * 3]


@pytest.mark.parametrize("size", [2, 5, 8, 12])
def test_each_collective_brings_every_rank_what_it_needs(size):
    ports = np.arange(size, dtype=np.int32)[:, None]

    def pairs(name):
        rounds = list(Collective.parse(name).rounds(ports))
        assert all(len(set(each.targets)) == len(each.targets) for each in rounds)
        assert not rounds or sum(each.share for each in rounds) == pytest.approx(1)
        return sorted((a, b) for each in rounds for a, b in zip(each.sources, each.targets, strict=True))

    everyone = [(a, b) for a in range(size) for b in range(size) if a != b]
    assert pairs("all-to-all") == everyone
    assert pairs("halving-doubling") == [(a, b) for a, b in everyone if (a ^ b).bit_count() == 1]
    rings = [list(range(first, size, 3)) for first in range(3)]
    assert pairs("ring:3") == sorted((r[n - 1], r[n]) for r in rings if len(r) > 1 for n in range(len(r)))
