"""`serve`: the service that OpenSM's plugin asks for routes."""

import os
import select
import socket
import struct
import sys
import time
import traceback
from collections.abc import Generator
from contextlib import ExitStack, suppress
from pathlib import Path

from routegen.formats.files import Source, writing
from routegen.operations.control.audit import Audit
from routegen.operations.control.controller import Decision, Policy
from routegen.operations.control.files import Event, controlling
from routegen.operations.control.journal import Journal
from routegen.operations.control.rehearsal import rehearse
from routegen.operations.plugin import protocol
from routegen.operations.plugin.subnet import SubnetReader
from routegen.operations.plugin.switch_tables import SwitchTables
from routegen.runtime.errors import RoutegenError

_IDLE = 0.25  # seconds between looks at the drains and the clock
_STALL = 5.0  # seconds in which a message must come or go. The plugin waits no longer either
_CALL_AGAIN = 5.0  # seconds until OpenSM is called again after a failure
_AUDITED_BLOCKS = 20_000  # of LFTs that OpenSM reads back at a time, as no sweep can start meanwhile
_GIL_INTERVAL = 0.0005  # seconds. A repair gives up the interpreter at each kernel, and must get it back quickly


def serve(
    folder: Source,
    *,
    discover: str | None = None,
    read_back: str | None = None,
    audit_interval: float = 60.0,
    hold: float = 300.0,
    prune: bool = False,
) -> Generator[Event, None, None]:
    """Be OpenSM's routing engine: answer its plugin with proved tables, without end.

    It may start before or after OpenSM, and needs no bundle. `build_plugin` makes the plugin in the same folder.

    Parameters
    ----------
    folder : path
        For the socket and the stored state. It is made if it does not exist.
    discover, read_back : str, optional
        Shell commands that print the fabric and the switches' tables, such as ``ibnetdiscover`` and ``dump_fts -n``,
        for the audit. Without `read_back`, OpenSM itself reads the tables for it.
    audit_interval : float
        Seconds between audits of what the switches really hold, or 0 for none.
    hold : float
        Seconds that a cable which keeps dropping must stay up before it is used again.
    prune : bool
        Drop the routes of absent hosts.

    Yields
    ------
    Event
        Each thing that happens. No request is answered while the caller holds one.

    Raises
    ------
    InputError
        If another controller has the folder.
    OutputError
        If the folder cannot be written.

    Examples
    --------
    >>> events = routegen.serve("state")
    >>> next(events).reason
    'Waiting for OpenSM'
    >>> events.close()
    """
    with controlling(folder), ExitStack() as stack:
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        service = _Service(Path(folder), Policy(hold=hold, prune=prune), 0 if read_back else audit_interval, stack)
        audit = Audit(service.journal, discover, read_back, audit_interval)
        service.journal.tend()
        rehearse()
        service.listen()
        sys.setswitchinterval(_GIL_INTERVAL)
        service.journal.record(Event("notice", "Waiting for OpenSM"))
        while True:
            service.tend(audit)
            yield from service.journal.new_events()
            service.wait_and_answer(audit)


class _Service:
    def __init__(self, folder: Path, policy: Policy, audit_interval: float, stack: ExitStack) -> None:
        """With an `audit_interval`, OpenSM itself reads the switches' tables back."""
        self._folder, self._stack, self._audit_interval = folder, stack, audit_interval
        self._next_audit, self._is_auditing = time.monotonic() + audit_interval, False
        self._woken, waker = map(stack.enter_context, socket.socketpair())

        def wake() -> None:
            with suppress(OSError):
                waker.send(b"!", socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)

        self.journal = Journal(folder, "serve", policy, wake)
        self.journal.snapshot.opensm = False
        stack.callback(self.journal.close)
        self._server = stack.enter_context(socket.socket(socket.AF_UNIX))
        self._newcomers: list[socket.socket] = []  # that have not said what they are for
        self._connections: dict[bytes, socket.socket] = {}
        stack.callback(self._hang_up)
        self._subnet, self._tables = SubnetReader(), SwitchTables()
        self._is_unconfirmed = False  # the plugin is loading the last decision
        self._decision, self._began = Decision(), 0.0
        self._next_call = 0.0

    def _hang_up(self) -> None:
        for connection in (*self._newcomers, *self._connections.values()):
            connection.close()

    def listen(self) -> None:
        with writing(self._folder):
            descriptor = os.open(self._folder, os.O_RDONLY)
            self._stack.callback(os.close, descriptor)
            path = Path(f"/proc/self/fd/{descriptor}", protocol.SOCKET)  # the folder's own path may be too long
            path.unlink(missing_ok=True)
            self._server.bind(str(path))
            self._stack.callback(path.unlink, missing_ok=True)
            path.chmod(0o600)
            self._server.listen()

    def tend(self, audit: Audit) -> None:
        """Call OpenSM if there are better tables, or if it has not got ours."""
        journal = self.journal
        if self._is_unconfirmed:
            return
        try:
            journal.tend()
        except Exception as error:
            self._fail(error)
        if audit.found_difference():
            self._call(protocol.SWEEP_AND_READ_BACK)
        elif self._audit_interval and journal.snapshot.safe and time.monotonic() >= self._next_audit:
            blocks = journal.controller.in_force.ports.size // protocol.BLOCK
            self._call(min(1 + blocks // _AUDITED_BLOCKS, protocol.SWEEP_AND_READ_BACK - 1))
            self._next_audit, self._is_auditing = time.monotonic() + self._audit_interval, True
        is_wanted = journal.controller.has_tables_ready or protocol.ROUTING not in self._connections
        if is_wanted and time.monotonic() >= self._next_call:
            self._call(protocol.ASK_AGAIN)

    def wait_and_answer(self, audit: Audit) -> None:
        watched = [self._woken, self._server, *self._newcomers, *self._connections.values()]
        for ready in select.select(watched, [], [], _IDLE)[0]:
            if ready is self._woken:
                ready.recv(64)
            elif ready is self._server:
                self._accept()
            elif ready in self._newcomers:
                self._greet(ready)
            elif ready is self._connections.get(protocol.LISTENER):
                self._drop(protocol.LISTENER)  # the plugin never writes to it, so OpenSM has ended
            elif ready is self._connections.get(protocol.ROUTING):
                try:
                    self._converse(ready, audit)
                except (OSError, EOFError):
                    self._drop(protocol.ROUTING)
                except Exception as error:
                    self._fail(error)

    def _accept(self) -> None:
        connection = self._server.accept()[0]
        _, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        connection.settimeout(_STALL)
        self._newcomers.append(connection)
        if user not in (0, os.geteuid()) or len(self._newcomers) > 8:
            self._newcomers.pop(-(user not in (0, os.geteuid()))).close()

    def _greet(self, connection: socket.socket) -> None:
        self._newcomers.remove(connection)
        role = b""
        with suppress(OSError):
            role = connection.recv(1)
        if role not in (protocol.ROUTING, protocol.LISTENER):
            connection.close()
            return
        self._drop(role)
        self._connections[role] = connection
        if role == protocol.LISTENER:
            self.journal.snapshot.opensm, self._next_call = True, 0.0
            self.journal.record(Event("notice", "OpenSM has connected"))

    def _drop(self, role: bytes) -> None:
        if not (connection := self._connections.pop(role, None)):
            return
        connection.close()
        if role == protocol.LISTENER:
            self.journal.snapshot.opensm = False
            self.journal.record(Event("failed", "OpenSM has ended"))
        else:
            self._tables, self._is_unconfirmed, self.journal.snapshot.safe = SwitchTables(), False, None

    def _fail(self, error: Exception) -> None:
        """Whatever went wrong, the plugin keeps the last safe tables, and the next request starts afresh."""
        if not isinstance(error, RoutegenError):
            traceback.print_exception(error)
        self.journal.trouble(
            "routing", str(error) if isinstance(error, RoutegenError) else f"Internal error: {error!r}"
        )
        self._drop(protocol.ROUTING)
        self._next_call = time.monotonic() + _CALL_AGAIN

    def _call(self, call: int) -> None:
        if listener := self._connections.get(protocol.LISTENER):
            self._next_call = time.monotonic() + _CALL_AGAIN
            with suppress(OSError):
                listener.send(bytes([call]), socket.MSG_NOSIGNAL)

    def _converse(self, connection: socket.socket, audit: Audit) -> None:
        """Take the plugin's confirmation of the last answer, or else answer its request."""
        deadline, controller = time.monotonic() + _STALL, self.journal.controller

        def receive(size: int) -> bytearray:
            data = bytearray()
            while len(data) < size:
                if time.monotonic() > deadline or not (more := connection.recv(min(size - len(data), 1 << 22))):
                    raise EOFError
                data += more
            return data

        if self._is_unconfirmed:
            receive(1)
            self._is_unconfirmed, self._next_call = False, 0.0
            self.journal.loaded(self._decision, time.monotonic() - self._began)
            if self._is_auditing:
                self.journal.snapshot.last_audit, self._is_auditing = time.time(), False
            return
        began, request = time.monotonic(), protocol.read_request(receive)
        self._began = began - request.sweep_seconds
        if strays := self._tables.update(request):
            self.journal.record(Event("notice", f"The tables of {strays} of the switches were not the ones loaded"))
        before, seen = controller.seen, self._subnet.read(request)
        self._decision = controller.decide(seen, self._tables.held, unknown=bool(len(request.tables)))
        answer = self._tables.answer(controller.in_force.graph, self._decision.steps, request.taking_over)
        connection.sendall(answer, socket.MSG_NOSIGNAL)
        self._is_unconfirmed = True
        if self._decision.steps or seen is not before:
            audit.fabric_changed()
