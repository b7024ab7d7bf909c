import re
from contextlib import nullcontext
from pathlib import PurePath

import pytest

import routegen
from routegen.formats.opensm_conf import Paths, Site, render

PATHS = Paths(PurePath("/r/lfts"), PurePath("/r/weights"), PurePath("/r/policy"))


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


@pytest.mark.parametrize(
    "line",
    [
        "routing_engine ar_updn",
        "routing_engine ftree,dfp2",
        "ar_mode 1",
        "shield_mode 3",
        "ar_sl_mask 0xFFFF",
        "adv_routing_engine auto",
        "adaptive_routing TRUE",
        "event_plugin_name ufmapi armgr",
        "sweep_on_trap FALSE",
        "sweep_on_trap true",
        "sweep_interval 0",
    ],
)
def test_adaptive_routing_and_disabled_sweeps_are_refused_by_name(line):
    with pytest.raises(routegen.InputError, match=f"site.conf:2: .*`{line}`"):
        merged(f"sm_priority 1\n{line}\n")


def test_one_refusal_names_every_option_and_its_advice_is_enough():
    site = "routing_engine ar_updn\nar_mode 3\nevent_plugin_name armgr\nsweep_on_trap FALSE\nsweep_interval 0\n"
    with pytest.raises(routegen.InputError) as refusal:
        merged(site)
    advice = re.findall(r"`(\w+) [^`]*` to `([^`]*)`", str(refusal.value))
    assert [key for key, _ in advice] == list(in_force(site))
    assert in_force(merged(site + "".join(f"{key} {value}\n" for key, value in advice)))["ar_mode"] == "0"


@pytest.mark.parametrize(("lanes", "code"), [(2, "2"), (3, "3"), (4, "3"), (5, "4"), (8, "4")])
def test_several_lanes_set_max_op_vls_even_over_an_earlier_merge(lanes, code):
    assert in_force(render(PATHS, 0, lanes))["max_op_vls"] == code
    assert in_force(merged(merged("sm_priority 1\n", lanes=2), lanes=lanes))["max_op_vls"] == code


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("Default=0x7fff, ipoib, sl=1 : ALL=full;", 1),
        ("a=0x2 :\n  mgid=ff12::1 , sl = 0x3\n ALL;", 2),
        ("a=0x2, sl=0 : ALL;\nb=0x3, sl=4 : ALL; # , sl=1\nc=0x4, sl=010 : ALL;", 0),
    ],
)
def test_a_partition_may_not_move_multicast_off_lane_0(tmp_path, text, line):
    (tmp_path / "parts").write_text(text)
    site = f"partition_config_file {tmp_path / 'parts'}\n"
    merged(site)
    with pytest.raises(routegen.InputError, match=f"parts:{line}: `sl=") if line else nullcontext():
        merged(site, lanes=4)


def test_the_options_of_the_first_release_give_way():
    site = "sm_priority 3\n# replaced by routegen: routing_engine updn\n"
    mark = "# Set by routegen. The site's own values for these options are commented out above."
    earlier = f"{site}\n{mark}\nrouting_engine file,no_fallback\nlid_matrix_dump_file /m\nqos TRUE\n\n"
    assert merged(earlier) == merged("sm_priority 3\nrouting_engine updn\n")
    assert in_force(merged(render(PATHS, 0, 4), lanes=4)) == in_force(render(PATHS, 0, 4))
