"""The OpenSM on this host that reads a bundle: whether it runs, when it has swept, and what it found."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from routegen.fabric import Cable, Fabric, Link, Port
from routegen.fabric.lids import lmc_mismatch
from routegen.formats import subnet_list
from routegen.formats.opensm_service import running
from routegen.runtime.errors import InputError

_SEARCH = 2.0  # seconds between searches for the process
_BROKEN = 0.5  # seconds after which a list that nothing writes to is not half-written, but damaged


class Sweeps:
    """OpenSM rewrites its subnet list, in place, at the end of each heavy sweep that had no error."""

    def __init__(self, bundle: Path, named_list: Path | None) -> None:
        self._bundle, self._named_list, self.path = bundle, named_list, named_list
        self.is_running: bool | None = None  # unknown until the process has been seen
        self._process: psutil.Process | None = None
        self._next_search = 0.0
        self._stamp = self._read_stamp = self._stamp_now()
        self._text: bytes | None = None
        self._listed: tuple[Fabric, set[str]] | None = None  # with the lines of its list
        self._broken_at: float | None = None
        self._ends: deque[float] = deque(maxlen=8)  # of the last sweeps, in seconds since 1970
        self._find_process()

    @property
    def are_in_sight(self) -> bool:
        return self._stamp is not None and self.is_running is not False

    @property
    def last_end(self) -> float:
        return self._ends[-1]

    def since(self, moment: float) -> int:
        """How many sweeps are known to have ended since then. All but the first have begun since then too."""
        return sum(end > moment for end in self._ends)

    def has_unread_news(self) -> bool:
        """Says so once if OpenSM has left a list that cannot be read."""
        if self._broken_at is None or time.monotonic() < self._broken_at + _BROKEN:
            return False
        self._broken_at = None
        return True

    def changed_fabric(self, known: Fabric) -> Fabric | None:
        """What a new, whole list shows, if that differs from the last and has a switch of `known`. Call it often."""
        self._find_process()
        earlier, self._stamp = self._stamp, self._stamp_now()
        if not self.path or not self._stamp or self._stamp != earlier or self._stamp == self._read_stamp:
            return None
        self._read_stamp, self._broken_at, fabric = self._stamp, None, None
        try:
            text = self.path.read_bytes()
            if self._stamp_now() != self._stamp:
                return None
            if text != self._text:
                fabric = self._parse(lines := text.decode(errors="backslashreplace").split("\n"))
                if fabric.switch_index.keys().isdisjoint(known.switch_index):
                    return None  # the managers of a host's other ports write to the same file
                self._listed = fabric, set(lines)
        except (OSError, InputError):
            self._broken_at = time.monotonic()
            return None
        self._text = text
        self._ends.append(self._stamp[0] / 1e9)
        return fabric

    def _parse(self, lines: list[str]) -> Fabric:
        """If the list has only lost cables between switches, their lines alone are parsed."""
        if self._listed and (now := set(lines)) < self._listed[1]:
            fabric, earlier = self._listed
            lost = subnet_list.parse_whole([*(earlier - now), ""], str(self.path))
            if len(lost.switches) == len(lost.nodes):
                rest = fabric.with_trunks([cable for cable in fabric.cables if cable.a in lost.far_end])
                if len(set(rest.channels.src.tolist())) == len(rest.switches):
                    return rest
        return subnet_list.parse_whole(lines, str(self.path))

    def _stamp_now(self) -> tuple[int, int, int] | None:
        with suppress(OSError):
            if self.path and (status := self.path.stat()):
                return status.st_mtime_ns, status.st_size, status.st_ino
        return None

    def _find_process(self) -> None:
        if time.monotonic() < self._next_search:
            return
        self._next_search = time.monotonic() + _SEARCH
        with suppress(psutil.Error):
            if self._process and self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE:
                return
        folder = self._bundle.resolve()
        found = next((each for each in running() if each.tables and each.tables.parent.resolve() == folder), None)
        self._process = found.process if found else None
        self.is_running = True if found else self.is_running and False
        if found and not self._named_list and self.path != found.subnet_list:
            self.path = found.subnet_list
            self._stamp = self._read_stamp = self._stamp_now()  # it may be left from an earlier run


def completed(listed: Fabric, known: Sequence[Fabric]) -> Fabric:
    """A subnet list's cabling and LIDs, with all else from the first of the `known` fabrics that has the part.

    The list shows no LMC and no VLs, and an OpenSM prints the rates that it does not know as lower ones.
    """
    first, nodes = known[0], dict(listed.nodes)
    same_port: dict[int, Port] = {}
    links: dict[tuple[Port, Port], Link] = {}
    if cause := lmc_mismatch(listed, first):
        raise InputError(f"{cause}. That takes a new `compute` and a restart of OpenSM", listed.source)
    for fabric in reversed(known):
        same_port |= {address.guid: port for port, address in fabric.addresses.items()}
        nodes |= fabric.nodes
        links |= {cable[:2]: cable.link for cable in fabric.cables}
    # Some dumps have no node GUIDs, and call each port of an adapter a node.
    renamed = {port: same_port.get(each.guid, port) for port, each in listed.addresses.items() if port.number}
    cables = [
        Cable(min(ends := (renamed.get(a, a), renamed.get(b, b))), max(ends), link) for a, b, link in listed.cables
    ]
    rates = Counter((cable.link, links[cable[:2]]) for cable in cables if cable[:2] in links)
    stands_for: dict[Link, Link] = dict(pair for pair, _ in reversed(rates.most_common()))
    addresses = {
        renamed.get(port, port): address._replace(lmc=first.lmc * (port.number > 0))
        for port, address in listed.addresses.items()
    }
    for node, number in (port for cable in cables for port in cable[:2]):
        if number > nodes[node].ports:
            nodes[node] = nodes[node]._replace(ports=number)
    return replace(
        listed,
        nodes={node: nodes[node] for node, _ in addresses},
        cables=tuple(sorted(Cable(a, b, links.get((a, b)) or stands_for.get(link, link)) for a, b, link in cables)),
        addresses=addresses,
        origin=first.origin if any(address.guid == first.origin for address in addresses.values()) else None,
        lmc_known=True,
    )


def with_known_links(fabric: Fabric, known: Fabric) -> Fabric:
    """Dumps differ in whether they show a cable's VLs, which must not look like a new cable."""

    def as_known(a: Port, b: Port, link: Link) -> Cable:
        far, was = known.far_end.get(a, (None, link))
        return Cable(a, b, was if far == b and was[:2] == link[:2] else link)

    cables = tuple(as_known(*cable) for cable in fabric.cables)
    return fabric if cables == fabric.cables else replace(fabric, cables=cables)
