"""The service's socket, and the plugins that are connected to it."""

import os
import select
import socket
import struct
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from routegen.formats.files import writing
from routegen.operations.plugin.protocol import LISTENER, ROUTING, SOCKET

_STALL = 5.0  # seconds in which a message must come or go. The plugin waits no longer either
_MOST_CONNECTIONS = 16  # of a kind


class PluginServer(ExitStack):
    """A host may run an OpenSM on each of its ports. All of them listen for calls, and the master asks for routes."""

    def __init__(self) -> None:
        super().__init__()
        self._woken, self._waker = map(self.enter_context, socket.socketpair())
        self._server = self.enter_context(socket.socket(socket.AF_UNIX))
        self._connections: dict[socket.socket, bytes | None] = {}  # with what each is for, once it has said so
        self.callback(self._keep_newest, 0, None, ROUTING, LISTENER)
        self._deadline = 0.0

    @property
    def listeners(self) -> list[socket.socket]:
        return self._with_role(LISTENER)

    @property
    def routing(self) -> socket.socket | None:
        return next(iter(self._with_role(ROUTING)), None)

    def listen(self, folder: Path) -> None:
        with writing(folder):
            descriptor = os.open(folder, os.O_RDONLY)
            self.callback(os.close, descriptor)
            path = Path(f"/proc/self/fd/{descriptor}", SOCKET)  # the folder's own path may be too long for a socket
            path.unlink(missing_ok=True)
            self._server.bind(str(path))
            self.callback(path.unlink, missing_ok=True)
            path.chmod(0o600)  # before anyone can connect
            self._server.listen()

    def wake(self) -> None:
        """End `wait` from any thread."""
        with suppress(OSError):
            self._waker.send(b"!", socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)

    def wait(self, seconds: float) -> bool:
        """Serve the connections for a while. Returns whether `routing` has something to `receive`."""
        has_message = False
        for ready in select.select([self._woken, self._server, *self._connections], [], [], seconds)[0]:
            if ready is self._woken:
                ready.recv(64)
            elif ready is self._server:
                self._accept()
            elif ready is self.routing:
                has_message, self._deadline = True, time.monotonic() + _STALL
            elif ready in self._connections:
                has_message &= not self._greet(ready)
        return has_message

    def receive(self, size: int) -> bytearray:
        """Raises `EOFError` or `OSError` if the message is cut off or slow."""
        data, connection = bytearray(), self.routing
        while len(data) < size:
            more = connection.recv(min(size - len(data), 1 << 22)) if connection else b""
            if not more or time.monotonic() > self._deadline:
                raise EOFError
            data += more
        return data

    def answer(self, message: bytes) -> None:
        assert self.routing
        self.routing.sendall(message, socket.MSG_NOSIGNAL)

    def hang_up(self) -> None:
        """The plugin then keeps its last tables, and starts afresh with its next request."""
        self._keep_newest(0, ROUTING)

    def call(self, call: int) -> None:
        for listener in self.listeners:
            with suppress(OSError):
                listener.send(bytes([call]), socket.MSG_NOSIGNAL | socket.MSG_DONTWAIT)

    def _with_role(self, *roles: bytes | None) -> list[socket.socket]:
        return [connection for connection, role in self._connections.items() if role in roles]

    def _keep_newest(self, count: int, *roles: bytes | None) -> None:
        for connection in self._with_role(*roles)[::-1][count:]:
            del self._connections[connection]
            connection.close()

    def _accept(self) -> None:
        connection = self._server.accept()[0]
        _, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if user not in (0, os.geteuid()):
            connection.close()
            return
        connection.settimeout(_STALL)
        self._connections[connection] = None
        self._keep_newest(_MOST_CONNECTIONS, None)

    def _greet(self, connection: socket.socket) -> bool:
        """Learn what a connection is for, and say whether it is the new `routing`. A listener only ever ends."""
        role = b""
        if self._connections.pop(connection) is None:
            with suppress(OSError):
                role = connection.recv(1)
        if role not in (ROUTING, LISTENER):
            connection.close()
            return False
        self._connections[connection] = role
        self._keep_newest(1 if role == ROUTING else _MOST_CONNECTIONS, role)
        return role == ROUTING
