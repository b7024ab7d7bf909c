"""The service's end of the plugin's socket, with requests made up here."""

import io
import socket
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import routegen
from routegen.fabric import Kind
from routegen.fabric.failures import trunks_of, without
from routegen.operations.control.controller import Controller
from routegen.operations.plugin import protocol
from routegen.operations.plugin.subnet import SubnetReader
from routegen.operations.plugin.switch_tables import SwitchTables
from tests.support.controller import host_cables
from tests.support.fabrics import with_lmc
from tests.support.opensm import wait_for

FABRIC = with_lmc(routegen.generate("fattree2:3x2", hosts=2, rate="4xHDR"), 1)


def request_for(fabric, width=64):
    ends, links = np.zeros(len(fabric.addresses), protocol.END), []
    for end, (port, address) in zip(ends, sorted(fabric.addresses.items()), strict=True):
        node = fabric.nodes[port.node]
        end["guid"], end["node"], end["lid"], end["lmc"] = address.guid, node.guid, address.lid, address.lmc
        end["type"], end["ports"], end["port"] = 1 + (node.kind is Kind.SWITCH), node.ports, port.number
        end["name"] = node.name.encode()
    for port, (far, _) in sorted(fabric.far_end.items()):
        if port.node in fabric.switch_index:
            links.append((port.node, far.node, port.number, far.number, 2, 4, 4, 0, b""))
    tables = b"".join(np.uint64(guid).tobytes() + b"\xff" * width for guid in fabric.switch_index)
    head = np.array([protocol.MAGIC, len(ends), len(links), len(fabric.switches), width, 1, 0], np.uint32)
    return head.tobytes() + ends.tobytes() + np.array(links, protocol.LINK).tobytes() + tables


def parsed(data):
    stream = io.BytesIO(data)

    def receive(size):
        if len(part := stream.read(size)) < size:
            raise EOFError
        return part

    return protocol.read_request(receive)


def test_a_reader_that_keeps_the_last_fabric_gives_what_a_new_one_does():
    reader, trunks = SubnetReader(), trunks_of(FABRIC)
    for lost in ([], [], trunks[:1], trunks[:2], trunks[1:2], [*trunks[1:2], *host_cables(FABRIC)[:1]], []):
        fabric = without(FABRIC, lost)
        found = reader.read(parsed(request_for(fabric)))
        assert (found.nodes, found.cables, found.addresses) == (fabric.nodes, fabric.cables, fabric.addresses)
        assert np.array_equal(found.channels, fabric.channels)


@given(st.lists(st.tuples(st.integers(0, len(request_for(FABRIC)) - 1), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_request_is_refused_or_gives_a_fabric_that_can_be_routed(changes):
    data = bytearray(request_for(FABRIC))
    for at, byte in changes:
        data[at] = byte
    try:
        request = parsed(data)
        (tables := SwitchTables()).update(request)
        fabric = SubnetReader().read(request)
    except (routegen.InputError, EOFError):
        return
    assert tables.held(fabric).ports.shape == routegen.route(fabric, "updown").ports.shape


@pytest.mark.parametrize("field", ["ends", "links", "tables", "width"])
def test_a_request_beyond_the_limits_is_refused_before_it_is_read(field):
    head = np.frombuffer(request_for(FABRIC), protocol.HEAD, 1).copy()
    head[field] = 2**32 - 64
    with pytest.raises(routegen.InputError, match="beyond the limits"):
        parsed(head.tobytes())


def test_the_service_outlives_bad_clients_and_repeats_an_answer_that_came_late(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("routegen.operations.serve._LATE", 0)
    events, stop = [], threading.Event()

    def serve():
        for event in routegen.serve("."):
            events.append(event)
            if stop.is_set():
                return

    def answer_to(data):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect("socket")
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)
            try:
                return client.recv(12, socket.MSG_WAITALL)
            except ConnectionResetError:
                return b""

    (thread := threading.Thread(target=serve, daemon=True)).start()
    wait_for(lambda: events, "the service", 280)
    with pytest.raises(routegen.InputError, match="another"):
        next(routegen.serve("."))
    good = protocol.ROUTING + request_for(FABRIC)
    for bad in (b"", b"GET / HTTP/1.0\r\n\r\n", good[:200], good[:4] + b"\2" + good[5:]):
        assert not answer_to(bad)
    assert np.frombuffer(answer := answer_to(good), np.uint32)[0] == protocol.MAGIC
    monkeypatch.setattr(Controller, "decide", None)
    assert answer_to(good) == answer
    assert any("of another version" in event.reason for event in events)
    stop.set()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.connect("socket")
        listener.send(protocol.LISTENER)  # which is an event
        thread.join(30)
    assert not thread.is_alive()
    assert not (tmp_path / "socket").exists()
