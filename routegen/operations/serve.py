"""`serve`: the service that OpenSM's plugin asks for routes."""

import sys
import time
import traceback
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from routegen.formats.files import Source
from routegen.operations.control.audit import Audit
from routegen.operations.control.controller import Decision, Policy
from routegen.operations.control.files import Event, controlling
from routegen.operations.control.journal import Journal
from routegen.operations.control.usable import trunk_changes
from routegen.operations.control.warm_up import warm_up, warm_up_jobs
from routegen.operations.host import notify_systemd
from routegen.operations.plugin import protocol
from routegen.operations.plugin.server import PluginServer
from routegen.operations.plugin.subnet import SubnetReader
from routegen.operations.plugin.switch_tables import SwitchTables
from routegen.runtime.errors import RoutegenError

_IDLE = 0.25  # seconds between checks of the drains and the clock
_CALL_AGAIN = 5.0  # seconds until OpenSM is called again after a failure
_LATE = 2.0  # seconds, after which an answer may miss the plugin's deadline
_SILENT = 120.0  # seconds without the audit that was called for, after which OpenSM counts as hung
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
    jobs_command: str | None = None,
    jobs_interval: float = 1.0,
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
    jobs_command : str, optional
        A shell command that prints the jobs that run, such as ``squeue --json``. The tables are fitted to each new one.
    jobs_interval : float
        Seconds between its runs. Touching ``control/jobs-changed`` in the folder runs it at once.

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
    with controlling(folder), PluginServer() as server:
        policy = Policy(hold=hold, prune=prune, jobs_command=jobs_command, jobs_interval=jobs_interval)
        journal = Journal(folder, "serve", policy, server.wake)
        server.callback(journal.close)
        journal.snapshot.opensm = False
        journal.tend()
        warm_up()
        if jobs_command:
            warm_up_jobs()
        server.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_GIL_INTERVAL)
        server.listen(Path(folder))
        journal.record(Event("notice", "Waiting for OpenSM"))
        audit = Audit(journal, discover, read_back, audit_interval)
        service = _Service(server, journal, audit, 0 if read_back else audit_interval)
        while True:
            notify_systemd()
            service.tend()
            yield from journal.new_events()
            service.wait_and_answer()


class _Service:
    def __init__(self, server: PluginServer, journal: Journal, audit: Audit, read_back_interval: float) -> None:
        """At that interval, unless it is 0, OpenSM itself reads the switches' tables back."""
        self._server, self._journal, self._audit = server, journal, audit
        self._read_back_interval, self._next_read_back = read_back_interval, time.monotonic() + read_back_interval
        self._next_call, self._doubts_cabling = 0.0, False
        self._reading_back_since: float | None = None
        self._subnet, self._tables = SubnetReader(), SwitchTables()
        self._connection: object = None  # the one that `_tables` belongs to
        self._unconfirmed: tuple[Decision, float] | None = None  # what the plugin is loading, and since when it is due
        # A decision that the plugin may not have waited for, and the tables that it starts from. Deciding anew could be
        # too slow again.
        self._late: tuple[bytes, Decision] | None = None

    def tend(self) -> None:
        """Call OpenSM if there are better tables, if it has not got ours, or if it is time for an audit."""
        journal, server = self._journal, self._server
        self._note_connections()
        due = self._unconfirmed[1] if self._unconfirmed else self._reading_back_since
        is_silent = due and time.monotonic() > due + _SILENT
        journal.trouble("opensm", f"OpenSM has not answered for over {_SILENT:g} s" if is_silent else None)
        if self._unconfirmed:
            if is_silent:
                with suppress(RoutegenError):
                    journal.write_status()
            return
        try:
            journal.tend()
        except Exception as error:
            self._fail(error)
        now, is_wanted = time.monotonic(), journal.controller.has_tables_ready or not server.routing
        if self._audit.found_difference() or self._doubts_cabling:
            server.call(protocol.SWEEP_AND_READ_BACK)
            self._doubts_cabling = False
        elif self._read_back_interval and journal.snapshot.safe and now >= self._next_read_back:
            blocks = journal.controller.in_force.ports.size // protocol.BLOCK
            server.call(min(1 + blocks // _AUDITED_BLOCKS, protocol.SWEEP_AND_READ_BACK - 1))
            self._next_read_back = now + self._read_back_interval
            self._reading_back_since = self._reading_back_since or now
        elif is_wanted and server.listeners and now >= self._next_call:
            server.call(protocol.ASK_AGAIN)
            self._next_call = now + _CALL_AGAIN

    def wait_and_answer(self) -> None:
        if not self._server.wait(_IDLE):
            return
        self._note_connections()
        try:
            if self._unconfirmed:
                self._take_confirmation(*self._unconfirmed)
            else:
                self._answer()
        except (OSError, EOFError):
            self._server.hang_up()
        except Exception as error:
            self._fail(error)

    def _note_connections(self) -> None:
        snapshot = self._journal.snapshot
        if self._connection is not self._server.routing:
            self._connection, self._tables = self._server.routing, SwitchTables()
            self._unconfirmed = self._reading_back_since = snapshot.safe = None
        if snapshot.opensm != bool(self._server.listeners):
            snapshot.opensm, self._next_call = not snapshot.opensm, 0.0
            has_connected, has_ended = Event("notice", "OpenSM has connected"), Event("failed", "OpenSM has ended")
            self._journal.record(has_connected if snapshot.opensm else has_ended)

    def _answer(self) -> None:
        controller, began = self._journal.controller, time.monotonic()
        request = protocol.read_request(self._server.receive)
        if strays := self._tables.update(request):
            self._journal.record(Event("notice", f"The tables of {strays} of the switches were not the ones loaded"))
        before, seen = controller.seen, self._subnet.read(request)
        late, self._late = self._late, None
        if late and seen is before and controller.proof and late[0] == self._tables.digest():
            decision = late[1]
            self._tables.held(controller.in_force.fabric)
        else:
            decision = controller.decide(seen, self._tables.held, unknown=bool(len(request.tables)))
        if late or time.monotonic() > began + _LATE:
            self._late = self._tables.digest(), decision
        self._server.answer(self._tables.answer(controller.in_force.graph, decision.steps, request.taking_over))
        self._unconfirmed = decision, began - request.sweep_seconds
        if decision.steps or seen is not before:
            self._audit.fabric_changed()
        # If a plug moves during a discovery, directed routes end at other switches, and OpenSM records false cables.
        self._doubts_cabling |= bool(before and seen is not before and all(trunk_changes(before, seen)))

    def _take_confirmation(self, decision: Decision, began: float) -> None:
        self._server.receive(1)
        self._unconfirmed, self._late, self._next_call = None, None, 0.0
        self._journal.loaded(decision, time.monotonic() - began)
        if self._reading_back_since:
            self._journal.snapshot.last_audit, self._reading_back_since = time.time(), None

    def _fail(self, error: Exception) -> None:
        """Whatever went wrong, the plugin keeps the last safe tables, and the service goes on."""
        is_expected = isinstance(error, RoutegenError)
        if not is_expected:
            traceback.print_exception(error)
        self._journal.trouble("routing", str(error) if is_expected else f"Internal error: {error!r}")
        self._server.hang_up()
        self._next_call = time.monotonic() + _CALL_AGAIN
