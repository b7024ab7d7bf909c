from pathlib import PurePath

import pytest

import routegen
from routegen.formats.opensm_conf import Paths, Site, render

PATHS = Paths(PurePath("/r/lfts"), PurePath("/r/matrix"), PurePath("/r/policy"))


def merged(text, lmc=0, lanes=1):
    return render(PATHS, lmc, lanes, Site("site.conf", text.split("\n")))


def in_force(text):
    return {key: value for _, key, value in Site("", text.split("\n")).options()}


def test_the_sites_other_lines_survive_and_its_engine_gives_way():
    text = merged("# ours\nm_key 0x1234\n  routing_engine\tftree,updn # why\nlfts_file (null)\nlmc 0x0")
    assert text.startswith("# ours\nm_key 0x1234\n# replaced by routegen:   routing_engine\tftree,updn # why\n")
    assert in_force(text) == {"m_key": "0x1234"} | in_force(render(PATHS, 0, 1))
    assert in_force(text)["routing_engine"] == "file,no_fallback"


@pytest.mark.parametrize("lanes", [1, 4])
def test_merging_again_changes_nothing(lanes):
    once = merged(
        "sm_priority 3\nqos FALSE\nqos_ca_max_vls 0\nqos_swe_high_limit -1\nqos_rtr_sl2vl (null)\n", lanes=lanes
    )
    assert merged(once, lanes=lanes) == once


def test_going_back_to_one_lane_drops_our_policy_but_not_a_line_added_after_ours():
    options = in_force(merged(merged("sm_priority 3\n", lanes=4).rstrip() + "\nm_key 0x7\n"))
    assert options == {"sm_priority": "3", "m_key": "0x7"} | in_force(render(PATHS, 0, 1))


def test_a_sites_own_policy_stays_on_one_lane():
    assert in_force(merged("qos TRUE\nqos_policy_file /theirs\n"))["qos_policy_file"] == "/theirs"


@pytest.mark.parametrize(
    ("line", "lmc", "lanes"),
    [
        ("lmc 2", 0, 1),
        ("lmc 0", 1, 1),
        ("reassign_lids TRUE", 0, 1),
        ("use_ucast_cache TRUE", 0, 1),
        ("lmc_esp0 TRUE", 1, 1),
        ("qos TRUE", 0, 2),
        ("sm_sl 3", 0, 2),
        ("max_op_vls 2", 0, 3),
        ("qos_swe_sl2vl 0,0,0,0", 0, 2),
    ],
)
def test_conflicts_are_refused(line, lmc, lanes):
    with pytest.raises(routegen.InputError, match=f"site.conf:2: `{line}` conflicts"):
        merged(f"sm_priority 1\n{line}\n", lmc, lanes)


@pytest.mark.parametrize("folder", ["/a#b", "/a\nm_key 0", "/" + "a" * 1000])
def test_a_path_cannot_break_or_fake_a_line(folder):
    with pytest.raises(routegen.InputError, match="--install-dir"):
        render(PATHS._replace(tables=PurePath(folder)), 0, 1)
