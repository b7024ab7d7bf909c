"""`watch` in-process. Shell commands and files stand in for OpenSM."""

import json
import shlex
import shutil
import threading
import time
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

import routegen
from routegen.analysis.fabric_changes import fabric_changes, moved_to
from routegen.analysis.transition import transition_cycle
from routegen.fabric import Address
from routegen.fabric.failures import trunks_of, without
from routegen.operations.sweeps import Sweeps, completed
from tests.conftest import ROOT
from tests.support.fabrics import with_lmc


def subnet_list(fabric):
    """As OpenSM writes it, with a rate that it does not know."""

    def end(port):
        node = fabric.nodes[port.node]
        address = fabric.addresses.get(port) or fabric.addresses[port._replace(number=0)]
        return (
            f"{{ {'SW' if node.guid in fabric.switch_index else 'CA'} Ports:{node.ports + 2:02X} "
            f"SystemGUID:{node.guid:016x} NodeGUID:{node.guid:016x} PortGUID:{address.guid:016x} VenID:000000 "
            f"DevID:0000 Rev:00000000 {{{node.name}}} LID:{address.lid:04X} PN:{port.number:02X} }}"
        )

    return "".join(f"{end(a)} {end(b)} PHY=4x LOG=ACT SPD=??\n" for a, (b, _) in sorted(fabric.far_end.items()))


class Watched:
    """A fabric whose dump is a file. The reload command keeps a copy of each bundle that it is called for."""

    def __init__(self, folder, routing):
        self.first, self.fabric, self.folder = routing, routing.fabric, folder
        self.bundle, self.dump, self.list = folder / "routes", folder / "dump", folder / "list"
        routegen.write_bundle(routing, self.bundle)
        routegen.write_fabric(self.fabric, self.dump)
        (folder / "loaded").mkdir()
        copy = "cp -a routes loaded/$(ls loaded | wc -l)"
        self.reload = f"cd {shlex.quote(str(folder))} && test ! -e deaf && {copy}"
        self.cut = without(self.fabric, trunks_of(self.fabric)[9:10])
        self.events = None

    def start(self, **options):
        self.stop()
        options = {"file": self.dump, "interval": 0, "settle": 0} | options
        self.events = routegen.watch(self.bundle, self.reload, **options)
        return self

    def stop(self):
        if self.events:
            self.events.close()

    def until(self, *kinds):
        deadline = time.monotonic() + 300
        while (event := next(self.events)).kind not in kinds:
            assert time.monotonic() < deadline, event
        return event

    def see(self, fabric):
        """The first verdict on this dump. After a repair, the controller is left to come to rest."""
        routegen.write_fabric(fabric, self.dump)
        self.event = self.until("unchanged", "repaired", "refused", "failed")
        if self.event.kind == "repaired":
            assert self.until("unchanged", "refused", "failed").kind == "unchanged"
        return self.event.kind

    def loaded(self):
        return sorted((self.folder / "loaded").iterdir(), key=lambda path: int(path.name))

    def installed(self):
        return routegen.read_bundle(self.bundle)

    def has_first_tables(self):
        now = self.installed()
        return np.array_equal(now.ports, self.first.ports) and np.array_equal(now.multicast, self.first.multicast)

    def assert_safe_way(self, before, fabric, since=0):
        """By the full verifier, from the files: no mixture of two steps loops, and no report flatters its step."""
        way = [before]
        for path in self.loaded()[since:]:
            way.append(routegen.read_bundle(path))
            assert json.loads((path / "report.json").read_text())["safe"] == routegen.verify(way[-1]).safe
        assert not any(transition_cycle(*pair) for pair in pairwise(moved_to(each, fabric) for each in way))


@pytest.fixture
def watching(tmp_path):
    found = []

    def make(routing):
        found.append(Watched(tmp_path, routing))
        return found[0]

    yield make
    found[0].stop()


@pytest.fixture
def watched(watching):
    return watching(routegen.route(routegen.generate("fattree2:8x4")))


def test_a_change_is_repaired_at_once_and_the_first_tables_come_back_after_a_restart(watched):
    assert watched.start().see(watched.fabric) == "unchanged"
    assert not watched.loaded()
    assert watched.see(watched.cut) == "repaired"
    assert list(watched.event.changes) == ["cables_lost"]
    watched.assert_safe_way(watched.first, watched.cut)
    assert routegen.audit(watched.dump, watched.bundle, strict=True)["safe"]
    assert json.loads((watched.bundle / "report.json").read_text())["figures"]
    assert len(routegen.status(watched.bundle)["down"]["cables"]) == 1
    assert watched.start().see(watched.fabric) == "repaired"
    assert list(watched.event.changes) == ["cables_added"]
    assert watched.has_first_tables()


@pytest.mark.parametrize(
    ("shape", "options"),
    [("torus:5x5", {}), ("torus:5x5", {"engine": "dor", "lanes": 4}), ("fattree2:6x3", {"lmc": 1})],
)
def test_every_step_is_a_truthful_bundle_with_a_safe_transition(watching, shape, options):
    watched = watching(routegen.route(routegen.generate(shape, hosts=2), **options)).start()
    whole = watched.fabric
    cuts = [without(whole, trunks_of(whole)[1::7]), without(whole, switches=[whole.switches[2].guid])]
    for fabric in (cuts[0], whole, cuts[1], whole):
        before, since = watched.installed(), len(watched.loaded())
        watched.see(fabric)
        watched.assert_safe_way(before, watched.installed().fabric, since)
        assert routegen.audit(watched.dump, watched.bundle, strict=True)["safe"]
    assert watched.has_first_tables()
    assert np.array_equal(
        *(each.table[each.source][:, each.target] for each in (watched.installed().levels, watched.first.levels))
    )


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
    assert not watched.loaded()


def test_absent_hosts_keep_their_routes_and_lids_until_pruned(watched):
    off = without(watched.fabric, watched.fabric.cables[:2])
    both = without(off, trunks_of(off)[9:10])
    assert [watched.start().see(off), watched.see(both)] == ["unchanged", "repaired"]
    assert watched.installed().fabric.addresses == watched.fabric.addresses
    assert watched.see(watched.cut) == "unchanged"
    watched.start(prune=True).see(both)
    assert watched.installed().fabric.addresses == both.addresses


def test_what_needs_a_restart_or_an_operator_is_refused(watched):
    assert watched.start().see(with_lmc(watched.fabric, 1)) == "refused"
    assert "restart of OpenSM" in watched.event.reason
    assert watched.see(without(watched.fabric, switches=list(watched.fabric.switch_index)[1:])) == "refused"
    assert not watched.loaded()
    assert watched.see(watched.fabric) == "unchanged"


def test_a_port_with_no_lid_holds_up_no_repair(watched):
    old = watched.fabric.endpoints.ports[-1]
    cable, host = next(each for each in watched.cut.cables if each.b == old), old._replace(node=old.node + 16)
    cut = without(watched.cut, [cable])

    def with_stranger(lid):
        nodes = {**cut.nodes, host.node: watched.cut.nodes[old.node]._replace(guid=host.node)}
        addresses = {**cut.addresses, host: Address(77, lid)}
        return replace(cut, nodes=nodes, cables=(*cut.cables, cable._replace(b=host)), addresses=addresses)

    assert watched.start().see(with_stranger(0)) == "repaired"
    assert watched.see(with_stranger(99)) == "repaired"
    assert watched.installed().fabric.addresses[host].lid == 99


def test_a_lost_signal_is_sent_again_even_by_the_next_run(watched):
    (watched.folder / "deaf").touch()
    assert watched.start().see(watched.cut) == "failed"
    step = watched.installed()
    watched.stop()
    (watched.folder / "deaf").unlink()
    watched.start().see(watched.cut)
    assert np.array_equal(routegen.read_bundle(watched.loaded()[0]).ports, step.ports)
    watched.assert_safe_way(watched.first, watched.cut)
    assert routegen.audit(watched.dump, watched.bundle, strict=True)["safe"]


def test_no_step_follows_one_that_the_switches_lack_but_a_new_fault_is_still_repaired(watched):
    held = shutil.copy(watched.bundle / "opensm-lfts.dump", watched.folder / "held")
    assert watched.start(read_back=f"cat {shlex.quote(str(held))}").see(watched.cut) == "failed"
    assert "do not hold the new tables" in watched.event.reason
    assert len(watched.loaded()) == 1
    assert routegen.status(watched.bundle)["safe"] is None
    step, worse = watched.installed(), without(watched.cut, trunks_of(watched.cut)[20:21])
    routegen.write_fabric(worse, watched.dump)
    while len(watched.installed().fabric.cables) != len(worse.cables):
        next(watched.events)
    held.unlink()
    held.symlink_to(watched.bundle / "opensm-lfts.dump")
    watched.until("unchanged")
    watched.assert_safe_way(step, worse, since=1)
    assert routegen.audit(watched.dump, watched.bundle, strict=True)["safe"]


def test_a_sweep_wakes_it_and_two_stand_in_for_a_read_back_that_fails(watched):
    """The dump stays as it was, and must not undo what the list has shown."""
    listed = watched.folder / "listed"
    listed.write_text(subnet_list(watched.cut))
    watched.reload += " && sleep 0.05 && cat listed > list"
    watched.start(subnet_list=watched.list, read_back="false", settle=600).see(watched.fabric)
    shutil.copy(listed, watched.list)
    assert list(watched.until("repaired", "failed").changes) == ["cables_lost"]
    assert [watched.until("unchanged", "repaired").kind for _ in range(3)][1:] == ["unchanged"] * 2
    assert watched.installed().fabric.cables == watched.cut.cables
    assert watched.installed().fabric.nodes == watched.cut.nodes


def test_only_a_whole_list_of_this_fabric_counts(tmp_path):
    whole = routegen.route(routegen.generate("fattree2:3x2", hosts=1), "updown", lmc=1).fabric
    cut, path = without(whole, trunks_of(whole)[:1]), tmp_path / "list"
    sweeps, text = Sweeps(tmp_path, path), subnet_list(cut)

    def shown(text):
        path.write_text(text)
        return sweeps.changed_fabric(whole) or sweeps.changed_fabric(whole)

    ends = {at + step for at, letter in enumerate(text) if letter == "\n" for step in (-40, 0, 1)} - {len(text)}
    assert not any(shown(text[:end]) for end in sorted({0, *ends}))
    assert not shown(text.replace("GUID:0", "GUID:7"))
    assert (sweeps.since(0), sweeps.is_running) == (0, None)
    found = completed(shown(text), [whole])
    assert (found.nodes, found.cables, found.lmc, fabric_changes(cut, found)) == (cut.nodes, cut.cables, 1, {})
    assert completed(shown(subnet_list(whole)), [cut]).cables == whole.cables
    # Now that it has a list to compare with, which makes lost cables quick to read.
    text = subnet_list(whole)
    assert not any(shown(text[: at + 1]) for at, letter in enumerate(text[:-1]) if letter == "\n")
    spine = whole.switches[int(whole.hosts_by_switch.argmin())].guid
    host_cable = next(cable for cable in cut.cables if cable not in trunks_of(cut))
    for less in (cut, without(cut, switches=[spine]), whole, without(whole, [host_cable])):
        found = completed(shown(subnet_list(less)), [whole])
        assert (found.nodes, found.cables) == (less.nodes, less.cables)


def test_one_watcher_per_bundle_and_it_goes_on_from_a_replacement(watched):
    watched.start().see(watched.fabric)
    with pytest.raises(routegen.InputError, match="another"):
        next(routegen.watch(watched.bundle, "true", file=watched.dump))
    old, watched.first = watched.first, routegen.route(watched.fabric, "nue")
    assert not np.array_equal(old.ports, watched.first.ports)
    routegen.write_bundle(watched.first, watched.bundle)
    assert list(map(watched.see, (watched.fabric, watched.cut))) == ["unchanged", "repaired"]
    watched.see(watched.fabric)
    assert watched.has_first_tables()


def test_a_switch_is_drained_and_taken_back(watched):
    spine = watched.fabric.switches[int(watched.fabric.hosts_by_switch.argmin())]
    watched.start().see(watched.fabric)

    def asked(command, **parts):
        found = {}
        asking = threading.Thread(target=lambda: found.update(command(watched.bundle, **parts)))
        asking.start()
        while asking.is_alive():
            next(watched.events)
        watched.until("unchanged")
        return [each["state"] for each in found["drained"]]

    assert asked(routegen.drain, switches=[spine.name]) == ["drained"]
    now = watched.installed()
    into_spine = np.flatnonzero(now.graph.dst == now.fabric.switch_index[spine.guid])
    to_hosts = now.ports[now.fabric.endpoints.lid[now.fabric.hosts]]
    assert not (to_hosts[:, now.graph.src[into_spine]] == now.graph.port[into_spine]).any()
    assert asked(routegen.undrain) == []
    assert watched.has_first_tables()


@pytest.mark.parametrize("name", ["format-1", "released/lmc", "released/moved-switch"])
def test_a_bundle_of_format_1_is_repaired_into_one_of_today(watching, name):
    released = ROOT / "tests" / "bundle" / name
    watched = watching(routegen.read_bundle(released))
    generation = (watched.bundle / ".current").resolve()
    for path in list(generation.iterdir()):
        shutil.copy(released / path.name, path) if (released / path.name).exists() else path.unlink()
    report = json.loads((released / "report.json").read_text()) | {"install_dir": str(watched.bundle)}
    (generation / "report.json").write_text(json.dumps(report))
    cut = without(watched.fabric, trunks_of(watched.fabric)[:1])
    assert watched.start().see(cut) == "repaired"
    watched.assert_safe_way(watched.first, cut)
    assert all((path / "opensm-hop-weights.conf").exists() for path in watched.loaded())
    watched.see(watched.fabric)
    assert watched.has_first_tables()


def test_virtual_lids_keep_their_routes(watching):
    whole = routegen.route(routegen.generate("fattree2:8x4")).fabric
    virtual = {200: int(whole.endpoints.guid[-1])}
    watched = watching(routegen.route(replace(whole, virtual_lids=virtual)))
    assert watched.start().see(watched.cut) == "repaired"
    assert all(routegen.read_bundle(path).fabric.virtual_lids == virtual for path in watched.loaded())
    assert routegen.verify(watched.installed()).safe
    watched.see(whole)
    assert watched.has_first_tables()
