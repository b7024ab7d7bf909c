"""The plugin in the real OpenSM, on ibsim. What counts is what the switches hold."""

import json
import signal
import socket
import stat
from contextlib import suppress

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import routegen
from routegen.fabric import Port
from routegen.fabric.failures import trunks_of
from routegen.operations.plugin import protocol
from tests.support.controller import host_cables
from tests.support.fabrics import with_lmc
from tests.support.opensm import wait_for
from tests.support.service import ServedSubnet

pytestmark = pytest.mark.usefixtures("opensm")


def tree():
    return routegen.generate("fattree2:6x3", hosts=3, rate="4xQDR")


def torus():
    return routegen.generate("torus:5x5", hosts=1, rate="4xQDR")


def like(first, in_multicast_too=True):
    names = ["ports", "groups"][: 1 + bool(in_multicast_too)]
    return lambda tables: all(np.array_equal(getattr(tables, name), getattr(first, name)) for name in names)


def uses(tables, cable):
    return any((tables.ports[:, tables.fabric.switch_index[end.node]] == end.number).any() for end in cable[:2])


def is_active(subnet, port):
    lid = subnet.fabric.addresses[port].lid
    with suppress(Exception):
        return "Active" in subnet.run("smpquery", "portinfo", lid, port.number)


@pytest.mark.parametrize("fabric", [tree, lambda: with_lmc(torus(), 1)], ids=["tree", "torus with LMC"])
def test_faults_are_healed_and_the_first_tables_come_back(tmp_path, fabric):
    with ServedSubnet(fabric := fabric(), tmp_path) as subnet:
        manager = subnet.add_manager().start()
        first, trunks = manager.sound(), trunks_of(fabric)
        assert stat.S_IMODE((manager.state / "socket").stat().st_mode) == 0o600
        in_tree = first.fabric.exit_of(np.flatnonzero(first.groups[0])[-1])
        for part in (trunks[-1].a, in_tree, Port(fabric.switches[-1].guid, 0), Port(fabric.switches[2].guid, 0)):
            manager.changed(f"Unlink {subnet.plug(part)}")
            manager.sound()
            assert manager.at_rest(lambda status: status["attention"])["down"]["cables" if part.number else "switches"]
            manager.changed(f"ReLink {subnet.plug(part)}")
            manager.sound(like(first, in_multicast_too=part.number))  # hosts that were off have left their group
        one, other = trunks[3], trunks[-2]
        links = [f"Link {subnet.plug(a.a)} {subnet.plug(b.b)}" for a, b in ((one, other), (other, one))]
        manager.changed(f"Unlink {subnet.plug(one.a)}", f"Unlink {subnet.plug(other.a)}", *links)
        manager.sound(lambda tables: len(tables.fabric.cables) == len(fabric.cables))
        assert not manager.at_rest()["event_counts"].get("failed")


def test_a_lost_cable_is_routed_round_before_opensms_discovery(tmp_path):
    with ServedSubnet(fabric := tree(), tmp_path) as subnet:
        manager = subnet.add_manager(options="log_flags 0x07\n").start()
        before = len(manager.log.read_text())
        manager.changed(f"Unlink {subnet.plug(trunks_of(fabric)[-1].a)}")
        log = manager.log.read_text()[before:]
        assert log.index("routegen tables configured") < log.index("HEAVY SWEEP COMPLETE")


def test_status_metrics_drain_and_save(tmp_path, cli):
    with ServedSubnet(fabric := tree(), tmp_path / "subnet") as subnet:
        manager = subnet.add_manager().start()
        first, cable, spine = manager.sound(), trunks_of(fabric)[7], fabric.switches[fabric.hosts_by_switch.argmin()]
        assert cli("status", manager.state).stdout.startswith("Safe: every LID of 9 switches and 18 host ports")

        assert "drained" in cli("drain", manager.state, "--cable", f"{cable.b.node:#x}:{cable.b.number}").stdout
        assert not uses(manager.sound(), cable)
        changed = len(routegen.status(manager.state)["events"])
        manager.changed(f"Unlink {subnet.plug(cable.a)}")
        status = manager.at_rest(lambda status: status["drained"][0]["state"] == "down")
        assert not status["attention"]
        assert not any(event["repair"] for event in status["events"][changed:])
        manager.changed(f"ReLink {subnet.plug(cable.a)}")
        routegen.drain(manager.state, switches=[spine.name])
        drained = manager.sound()
        assert sum(uses(drained, each) for each in trunks_of(fabric) if spine.guid in (each.a.node, each.b.node)) == 1
        cli("save", manager.state, "-o", "now.routes")
        assert np.array_equal(routegen.read_bundle(tmp_path / "now.routes").ports, drained.ports)
        assert cli("undrain", manager.state).stdout == "Nothing is drained.\n"
        assert like(first)(manager.sound())

        manager.changed(f"Unlink {subnet.plug(cable.a)}")
        manager.at_rest(lambda status: status["attention"])
        status = json.loads(cli("status", manager.state, "--json", code=1).stdout)
        assert any(0 < (event["outage"] or 0) < 30 for event in status["events"])
        families = text_string_to_metric_families(cli("status", manager.state, "--metrics").stdout)
        samples = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
        assert (samples["routegen_safe",], samples["routegen_down_parts", "cables"]) == (1, 1)
        manager.kill("opensm")
        wait_for(lambda: routegen.status(manager.state)["opensm"] is False, "the service to miss OpenSM")


def test_without_the_service_the_last_tables_stay_and_hosts_come_up(tmp_path):
    with ServedSubnet(fabric := torus(), tmp_path) as subnet:
        manager = subnet.add_manager().start()
        first, trunks = manager.sound(), trunks_of(fabric)
        host = max(host_cables(fabric)[-1][:2], key=lambda port: port in fabric.addresses)

        def reboot(part):
            manager.changed(f"Unlink {subnet.plug(part)}")
            manager.changed(f"ReLink {subnet.plug(part)}")
            manager.wait(lambda: is_active(subnet, host), "the host")
            assert np.array_equal(manager.held().ports, first.ports)

        manager.service.send_signal(signal.SIGSTOP)
        subnet.emulator.stdin.write(f"Unlink {subnet.plug(host)}\nReLink {subnet.plug(host)}\n".encode())
        assert "PathRecord" in manager.wait(lambda: subnet.run("saquery", "--src-to-dst", "1:2"), "a path")
        manager.wait(lambda: "the last tables stay" in manager.log.read_text(), "the deadline")
        manager.kill("service")
        assert not routegen.status(manager.state)["running"]
        reboot(host)
        reboot(Port(fabric.far_end[host][0].node, 0))
        manager.kill("opensm")
        manager.start_opensm()
        manager.wait(manager.sweeps, "OpenSM")
        reboot(host)

        # Entries into cables that the proof did not cover go, since they could close a loop.
        one, other = trunks[3], trunks[-2]
        links = [f"Link {subnet.plug(a.a)} {subnet.plug(b.b)}" for a, b in ((one, other), (other, one))]
        manager.changed(f"Unlink {subnet.plug(one.a)}", f"Unlink {subnet.plug(other.a)}", *links)
        manager.wait(lambda: not uses(manager.held(), one) and not uses(manager.held(), other), "the withdrawal")
        assert "minhop" not in manager.log.read_text()
        manager.start_service()
        manager.sound()


def _bad_answers():
    def answer(steps=1, count=1, magic=protocol.MAGIC, **fields):
        records = np.zeros(1, protocol.RECORD)
        for name, value in fields.items():
            records[name] = value
        return np.array([magic, steps, count], np.uint32).tobytes() + records.tobytes()

    yield from (b"", answer()[:7], answer()[:-1], answer() + b"more", answer(magic=protocol.MAGIC + (1 << 24)))
    yield from (
        answer(count=2**32 - 1),
        answer(steps=2**31, count=2**31),
        answer(step=1),
        answer(to=9),
        answer(block=1),
    )
    yield from (answer(ports=200), answer(is_uplink=1, ports=200))
    yield from (np.random.default_rng(seed).bytes(82) for seed in range(3))


def test_answers_that_are_cut_off_too_long_or_of_another_version_change_nothing(tmp_path, monkeypatch):
    with ServedSubnet(tree(), tmp_path) as subnet:
        manager = subnet.add_manager().start()
        first = manager.sound()
        manager.kill("service")
        monkeypatch.chdir(manager.state)
        (manager.state / "socket").unlink()
        with socket.socket(socket.AF_UNIX) as server:
            server.bind("socket")
            server.listen()
            server.settimeout(30)
            for answer in _bad_answers():
                sweeps = manager.sweeps()
                manager.opensm.send_signal(signal.SIGHUP)
                while (connection := subnet.enter_context(server.accept()[0])).recv(1) != protocol.ROUTING:
                    pass
                protocol.read_request(lambda size, connection=connection: connection.recv(size, socket.MSG_WAITALL))
                connection.sendall(answer)
                connection.shutdown(socket.SHUT_WR)
                with suppress(ConnectionResetError):
                    assert not connection.recv(1), "the plugin has confirmed it"
                manager.wait(lambda sweeps=sweeps: manager.sweeps() > sweeps, "the sweep")
        assert like(first)(manager.held())
        manager.opensm.terminate()
        assert manager.opensm.wait(60) == 0, manager.output("opensm")


def test_it_takes_over_from_an_engine_that_loops_says_so_and_audits_the_switches(tmp_path):
    with ServedSubnet(torus(), tmp_path) as subnet:
        assert subnet.start_opensm("-R", "minhop")
        subnet.manager.kill()
        subnet.manager.wait()
        manager = subnet.add_manager()
        assert "credit_loop" in {finding.kind for finding in routegen.verify(manager.held()).findings}
        manager.start_opensm()
        manager.wait(manager.sweeps, "OpenSM")
        manager.start_service("--audit-interval", 0.5)
        first = manager.sound(lambda _: routegen.status(manager.state)["settled"])
        assert any("had a credit loop" in event["reason"] for event in manager.at_rest()["events"])
        manager.at_rest(lambda status: status["last_audit"])

        subnet.overwrite_block(first.fabric.endpoints.lid[7])
        manager.at_rest(lambda status: any("not the ones loaded" in event["reason"] for event in status["events"]))
        manager.sound(like(first))


def test_a_standby_takes_over_from_what_the_switches_hold(tmp_path):
    with ServedSubnet(fabric := torus(), tmp_path) as subnet:
        # On ibsim, an OpenSM with any engine may wait for ever if it sweeps while another is starting.
        master = subnet.add_manager(options="sm_priority 9\nsweep_on_trap FALSE\n").start()
        quick = "sminfo_polling_timeout 300\npolling_retry_number 2\n"
        standby = subnet.add_manager(
            "standby", fabric.endpoints.ports[fabric.hosts[-1]].node, f"sm_priority 1\n{quick}"
        )
        standby.start_service()
        standby.start_opensm()
        standby.wait(lambda: "STANDBY" in standby.log.read_text(), "the standby")
        subnet.console("Unlink", trunks_of(fabric)[9].a)
        master.wait(lambda: len(master.held().fabric.cables) < len(fabric.cables), "the cable to go")
        master.opensm.send_signal(signal.SIGHUP)
        master.sound()
        status = routegen.status(standby.state)
        assert (status["attention"], status["safe"]) == ([], None)
        master.kill("opensm")
        events = standby.at_rest()["events"]
        assert not any("credit loop" in event["reason"] for event in events)
        done = next(event["repair"] for event in events if event["repair"])
        assert 0 < done["changed_entries"] < done["entries"], "it has read the switches' tables"
        standby.sound()


def test_a_plug_that_has_moved_is_confirmed_by_another_sweep(tmp_path):
    with ServedSubnet(fabric := torus(), tmp_path) as subnet:
        manager = subnet.add_manager(options="sweep_on_trap FALSE\nsweep_interval 0\n").start()
        one, other, sweeps = trunks_of(fabric)[9], trunks_of(fabric)[-1], manager.sweeps()
        subnet.console("Unlink", one.a)
        subnet.console("Unlink", other.a)
        subnet.emulator.stdin.write(f"Link {subnet.plug(one.a)} {subnet.plug(other.b)}\n".encode())
        manager.wait(lambda: manager.held().fabric.far_end.get(one.a, [None])[0] == other.b, "the plug")
        manager.opensm.send_signal(signal.SIGHUP)
        manager.wait(lambda: manager.sweeps() >= sweeps + 2, "the second sweep")
        manager.sound()
