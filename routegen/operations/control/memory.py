"""The tables that the fabric had in its recent states, so that it gets them back with the parts that it had then."""

import io
import json
import zipfile
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from routegen.fabric import Fabric, Port
from routegen.formats import ibnetdiscover
from routegen.formats.files import Source, replace_files
from routegen.operations.control.files import control_folder
from routegen.routing.model import Levels, Routing
from routegen.runtime.errors import InputError

FORMAT_VERSION = 1
WHOLE, IN_FORCE = "whole.npz", "in-force.npz"
_MOST_STATES, _MOST_BYTES = 8, 256 << 20
_GAINED_CABLE = 1.5  # in lost cables. Tables for more cables come nearer, as they use the ones that are back

Cabling = frozenset[tuple[Port, Port, int, str]]


@lru_cache(maxsize=4)  # an idle controller asks for the same few again and again
def cabling_of(fabric: Fabric) -> Cabling:
    """What tables depend on: each cable's two ports and, between switches, its rate."""
    index = fabric.switch_index
    return frozenset(
        (a, b, link.width, link.speed) if a.node in index and b.node in index else (a, b, 0, "")
        for a, b, link in fabric.cables
    )


def same_end_ports(one: Fabric, other: Fabric) -> bool:
    """Whether two fabrics have the same switches, end ports and LIDs, so that their tables have one layout."""
    ends, others = one.endpoints, other.endpoints
    return ends is others or (
        all(np.array_equal(getattr(ends, name), getattr(others, name)) for name in ("guid", "switch", "exit"))
        and np.array_equal(one.lid_owner, other.lid_owner)
    )


class State(NamedTuple):
    routing: Routing
    cabling: Cabling
    name: str  # tells it from every other on disk


class Memory:
    """The states, oldest first. The one with the most cables is never forgotten. It is stored, as is `in_force`."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self.states = folder, list[State]()
        self.in_force: State | None = None  # the newest state, or else its tables with routes for jobs
        self._stored: dict[str, str] = {}

    @property
    def whole(self) -> State | None:
        return max(reversed(self.states), key=lambda state: len(state.cabling), default=None)

    def remember(self, routing: Routing) -> None:
        """Keep these tables, which nothing may change afterwards, as the ones in force."""
        cabling = cabling_of(routing.fabric)
        same = next((state for state in self.states if state.cabling == cabling), None)
        is_known = same and same_end_ports(same.routing.fabric, routing.fabric) and _same_tables(same.routing, routing)
        newest = self.in_force = State(routing, cabling, same.name if same and is_known else uuid4().hex)
        self.states = [*(state for state in self.states if state is not same), newest]
        room, whole = max(min(_MOST_STATES, _MOST_BYTES // routing.ports.nbytes), 2), self.whole
        self.states = [state for age, state in enumerate(reversed(self.states)) if age < room or state is whole][::-1]

    def note_in_force(self, routing: Routing) -> None:
        """Store these tables, but never come back to them."""
        self.in_force = State(routing, cabling_of(routing.fabric), uuid4().hex)

    def nearest(self, fabric: Fabric) -> State | None:
        """The state whose cabling differs least, the newest on a tie."""
        cabling = cabling_of(fabric)

        def distance(state: State) -> float:
            return len(state.cabling - cabling) + _GAINED_CABLE * len(cabling - state.cabling)

        return min(reversed(self.states), key=distance, default=None)

    @property
    def is_stored(self) -> bool:
        whole, newest = self.whole, self.in_force
        return not (self.folder and whole and newest) or self._stored == _names(whole, newest)

    def store(self) -> None:
        """Write what has changed. After lost cables that is only the entries which differ from the whole fabric's."""
        whole, newest = self.whole, self.in_force
        assert self.folder and whole and newest
        if self._stored.get(WHOLE) != whole.name:
            _write(self.folder / WHOLE, whole, None)
        is_part = newest.cabling <= whole.cabling and same_end_ports(newest.routing.fabric, whole.routing.fabric)
        _write(self.folder / IN_FORCE, newest, whole if is_part else None)
        self._stored = _names(whole, newest)

    @classmethod
    def load(cls, folder: Path) -> "Memory":
        """Raises `InputError` if a file is damaged, or is from a newer routegen."""
        memory = cls(folder)
        if whole := _read(folder / WHOLE, None):
            newest = _read(folder / IN_FORCE, whole)
            memory.states = [whole, newest] if newest and newest.cabling != whole.cabling else [whole]
            memory.in_force = newest or whole
            memory._stored = {WHOLE: whole.name, IN_FORCE: newest.name if newest else ""}
        return memory


def stored_states(folder: Source) -> list[State]:
    """The whole fabric's and the one in force, as the controller of a folder has stored them."""
    memory = Memory.load(control_folder(folder))
    if not (memory.whole and memory.in_force):
        raise InputError("the controller has not routed a fabric yet", str(folder))
    return [memory.whole, memory.in_force]


def _names(whole: State, newest: State) -> dict[str, str]:
    return {WHOLE: whole.name, IN_FORCE: newest.name}


def _same_tables(one: Routing, other: Routing) -> bool:
    return np.array_equal(one.ports, other.ports) and np.array_equal(one.multicast, other.multicast)  # type: ignore[arg-type]


def _write(path: Path, state: State, base: State | None) -> None:
    routing, data = state.routing, io.BytesIO()
    about: dict[str, Any] = {"format_version": FORMAT_VERSION, "name": state.name, "settings": routing.settings}
    arrays: dict[str, Any] = {"multicast": routing.multicast}
    if base:
        about |= {"base": base.name, "lost": sorted(cable[0] for cable in base.cabling - state.cabling)}
        arrays["changed"] = np.flatnonzero(routing.ports != base.routing.ports)
        arrays["ports"] = routing.ports.flat[arrays["changed"]]
    else:
        about |= {"managers": routing.managers, "virtual_lids": list(routing.fabric.virtual_lids.items())}
        about["fabric"] = "".join(ibnetdiscover.render(routing.fabric))
        arrays |= {"ports": routing.ports, **routing.levels._asdict()}
    np.savez(data, about=np.frombuffer(json.dumps(about).encode(), np.uint8), **arrays)
    replace_files({path: [data.getvalue()]})


def _read(path: Path, base: State | None) -> State | None:
    """Nothing if there is no such file, or if a kill left it behind the one that it is based on."""
    if not path.exists():
        return None
    try:
        with path.open("rb") as stream, np.load(stream) as arrays:
            about = json.loads(arrays["about"].tobytes())
            if about["format_version"] > FORMAT_VERSION:
                raise InputError(f"its format is version {about['format_version']}, which needs a newer routegen")
            if "base" not in about:
                fabric = ibnetdiscover.parse(about["fabric"].split("\n"))
                fabric = replace(fabric, virtual_lids=dict(about["virtual_lids"]))
                levels = Levels(*(arrays[name] for name in Levels._fields))
                routing = Routing(fabric, arrays["ports"], levels, managers=tuple(about["managers"]))
            elif base and about["base"] == base.name:
                lost, ports = {Port(*port) for port in about["lost"]}, base.routing.ports.copy()
                ports.flat[arrays["changed"]] = arrays["ports"]
                fabric = base.routing.fabric.with_trunks(
                    [each for each in base.routing.fabric.cables if each.a in lost]
                )
                routing = replace(base.routing, fabric=fabric, ports=ports)
            else:
                return None
            routing = replace(routing, multicast=arrays["multicast"], settings=about["settings"])
    except InputError as error:
        raise InputError(str(error), str(path)) from None
    except (OSError, EOFError, ValueError, LookupError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"this file is damaged ({error})", str(path)) from None
    return State(routing, cabling_of(fabric), about["name"])
