import shlex
from dataclasses import replace

import pytest

import routegen
from routegen.fabric.failures import trunks_of, without
from routegen.operations.flaps import Flaps
from tests.support.fabrics import with_lmc


class Watched:
    """A fat tree whose dump is a file. The reload command keeps a copy of each bundle that it is called for."""

    def __init__(self, folder):
        routing = routegen.route(routegen.generate("fattree2:8x4"))
        self.fabric, self.folder, self.bundle, self.dump = routing.fabric, folder, folder / "routes", folder / "dump"
        routegen.write_bundle(routing, self.bundle)
        (folder / "loaded").mkdir()
        self.reload = f"cd {shlex.quote(str(folder))} && test ! -e deaf && cp -a routes loaded/$(ls loaded | wc -l)"
        self.cut = without(self.fabric, trunks_of(self.fabric)[9:10])

    def start(self, **options):
        options = {"file": self.dump, "interval": 0, "settle": 0, "hold": 0} | options
        self.events = routegen.watch(self.bundle, self.reload, **options)
        return self

    def see(self, *fabrics):
        kinds = []
        for fabric in fabrics:
            routegen.write_fabric(fabric, self.dump)
            self.event = next(self.events)
            kinds.append(self.event.kind)
        return kinds

    def loaded(self):
        return [routegen.read_bundle(path) for path in sorted((self.folder / "loaded").iterdir())]


@pytest.fixture
def watched(tmp_path):
    found = Watched(tmp_path)
    yield found
    found.events.close()


def test_a_change_seen_twice_running_is_repaired_in_safe_steps(watched):
    whole, cut = watched.fabric, watched.cut
    assert watched.start().see(whole, cut, whole, cut) == ["unchanged", "waiting", "unchanged", "waiting"]
    assert not watched.loaded()
    assert watched.see(cut, cut) == ["repaired", "unchanged"]
    step, final = watched.loaded()
    assert routegen.verify(step).safe
    assert routegen.diff(step, final)["transition_safe"]
    assert routegen.audit(watched.dump, watched.bundle, strict=True)["safe"]
    assert watched.see(whole, whole) == ["waiting", "repaired"]


def test_a_failed_or_half_discovery_leaves_the_bundle(watched):
    routegen.write_fabric(watched.cut, watched.dump)
    dump = shlex.quote(str(watched.dump))
    for command, cause in [
        (f"cat {dump}; echo no umad >&2; exit 3", "exited with 3: no umad"),
        (f"sed '0,/^\\[6\\]/{{//d}}' {dump}", "whose record lacks it"),
        ("true", "the output of `true`: the file is empty"),
    ]:
        watched.start(file=None, discover=command)
        assert all(event.kind == "failed" and cause in event.reason for event in map(next, [watched.events] * 3))
        watched.events.close()
    assert not watched.loaded()


def test_absent_hosts_keep_their_routes_and_lids_until_pruned(watched):
    off = without(watched.fabric, watched.fabric.cables[:2])
    both = without(off, trunks_of(off)[9:10])
    assert watched.start().see(off, off, both, both) == ["unchanged", "unchanged", "waiting", "repaired"]
    assert watched.loaded()[-1].fabric.addresses == watched.fabric.addresses
    assert watched.see(watched.cut) == ["unchanged"]
    watched.events.close()
    assert watched.start(prune=True).see(both, both) == ["waiting", "repaired"]
    assert watched.loaded()[-1].fabric.addresses == both.addresses


def test_what_needs_a_restart_or_an_operator_is_refused(watched):
    fabric = watched.fabric
    host = fabric.endpoints.ports[-1]
    stranger = replace(fabric, addresses={**fabric.addresses, host: fabric.addresses[host]._replace(guid=77, lid=0)})
    assert watched.start().see(with_lmc(fabric, 1)) == ["refused"]
    assert "restart of OpenSM" in watched.event.reason
    assert watched.see(stranger, stranger) == ["waiting", "refused"]
    assert "restart" in watched.event.reason
    assert watched.see(*[without(fabric, switches=list(fabric.switch_index)[1:])] * 2)[-1] == "refused"
    assert not watched.loaded()
    numbered = replace(stranger, addresses={**stranger.addresses, host: stranger.addresses[host]._replace(lid=99)})
    assert watched.see(numbered, numbered)[-1] == "repaired"
    assert watched.loaded()[-1].fabric.addresses[host].lid == 99


def test_an_unsafe_transition_is_made_unless_the_operator_said_no(watched):
    cables, (one, other) = list(watched.fabric.cables), (0, 8)
    cables[one], cables[other] = cables[one]._replace(b=cables[other].b), cables[other]._replace(b=cables[one].b)
    swapped = replace(watched.fabric, cables=tuple(cables))
    assert watched.start(safe_only=True).see(swapped, swapped)[-1] == "refused"
    watched.events.close()
    assert watched.start().see(swapped, swapped)[-1] == "repaired"
    assert watched.event.repair["safe_steps"] is None


def test_a_lost_signal_is_sent_again_even_by_the_next_run(watched):
    (watched.folder / "deaf").touch()
    assert watched.start().see(watched.cut, watched.cut) == ["waiting", "failed"]
    watched.events.close()
    (watched.folder / "deaf").unlink()
    assert watched.start().see(watched.cut, watched.cut) == ["waiting", "repaired"]
    assert [len(each.fabric.cables) for each in watched.loaded()] == [64, 63]


def test_no_further_step_is_taken_until_the_switches_hold_the_last(watched):
    stale = shlex.quote(str(watched.folder / "loaded" / "0" / "opensm-lfts.dump"))
    assert watched.start(read_back=f"cat {stale}").see(watched.cut, watched.cut) == ["waiting", "failed"]
    assert "do not hold the new tables" in watched.event.reason


def test_one_watcher_per_bundle_and_it_follows_a_replacement(watched):
    watched.start().see(watched.fabric)
    with pytest.raises(routegen.InputError, match="another"):
        next(routegen.watch(watched.bundle, "true", file=watched.dump))
    routegen.write_bundle(routegen.route(watched.cut), watched.bundle)
    assert watched.see(watched.cut) == ["unchanged"]


def test_a_cable_is_used_again_only_after_a_steady_spell():
    whole = routegen.generate("torus:4")
    cut, flaps = without(whole, trunks_of(whole)[:1]), Flaps(hold=100)
    polls = [(0, cut), (10, whole), (50, cut), (60, whole), (149, whole), (150, whole)]
    flaps.steady_part(whole, whole, -1)
    used = [flaps.steady_part(seen, cut, now).cables == whole.cables for now, seen in polls]
    assert used == [False] * 5 + [True]


def test_a_cable_that_keeps_dropping_is_given_up_unless_the_fabric_needs_it():
    for shape, kept in (("torus:4", [True, True, False]), ("mesh:4", [True] * 3)):
        whole, flaps, used = routegen.generate(shape), Flaps(hold=100), []
        for now in range(3):
            flaps.steady_part(without(whole, trunks_of(whole)[:1]), whole, now)
            used.append(flaps.steady_part(whole, whole, now).cables == whole.cables)
        assert used == kept
