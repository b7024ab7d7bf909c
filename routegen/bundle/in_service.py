"""The bundle that OpenSM reads, while a controller replaces it step by step.

A step has been proved already, and routes wait for it. So it is written with no second proof and no figures, and shares
the files that it leaves alone with the bundle before it. It reads like any other bundle.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from routegen.analysis.verdict import Finding, Verdict
from routegen.bundle import layout
from routegen.bundle.contents import add_files, add_report
from routegen.bundle.folder import CURRENT, Draft, remove_files, replacing
from routegen.bundle.jobs import job_entries
from routegen.bundle.manifest import Report
from routegen.bundle.read import reading
from routegen.bundle.write import Destination, publish
from routegen.formats.files import writing
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError

_OWN = ".written"  # names the folders of files that the controller wrote last
_STAGED = ".staged"
_KEPT_IN_REPORT = ("lanes", "study_only", "traffic", "install_dir", "merged_conf")


class BundleInService:
    def __init__(self, folder: Path) -> None:
        """Raises `InputError` unless this is a bundle that OpenSM may read from this very folder."""
        self.folder = folder
        with reading(folder) as (self.routing, self.report):
            self._to, self._generation = Destination.like(folder, self.report, folder), self._current()
        if self.routing.study_only:
            raise InputError("this bundle is for study only", str(folder))
        if self._to.installed.resolve() != folder.resolve():
            raise InputError(f"OpenSM reads this bundle from {self._to.installed}, so watch that", str(folder))
        with writing(folder):
            self.is_own = (folder / _OWN).exists() and self._generation.encode() in (folder / _OWN).read_bytes().split()

    @property
    def is_replaced(self) -> bool:
        """Whether someone else has put another bundle into the folder since."""
        return self._current() != self._generation

    @property
    def is_step(self) -> bool:
        return bool(self.report.get("in_transition"))

    def put_step(self, routing: Routing, findings: Sequence[Finding]) -> None:
        """`findings` are what the step leaves broken. Nothing may change `routing` afterwards."""
        changed = set(self._changed_files(routing))
        conf = self._to.conf(routing.fabric.lmc, routing.lanes) if layout.CONF in changed else ""
        with self._replacing() as draft:
            add_files(draft, routing, conf, bool(self._to.site), changed)
            shared = {name: value for name, value in self.report["checksums"].items() if name not in draft.checksums}
            _link(self.folder, draft, shared)
            more = {key: self.report.get(key) for key in _KEPT_IN_REPORT}
            more |= {"in_transition": True, "figures": None, "checksums": draft.checksums | shared}
            report = add_report(draft, replace(routing, host_order=None), Verdict(tuple(findings)), more)
        self.routing, self.report = routing, report

    def stage(self, routing: Routing, jobs: Sequence[Job]) -> Report:
        """Verify, measure and write an ordinary bundle out of OpenSM's sight. Any thread may do that."""
        noted = job_entries(routing, jobs) if jobs else {}
        return publish(routing, self._to._replace(folder=self.folder / _STAGED), None, {}, **noted)

    def put_staged(self, routing: Routing, report: Report) -> None:
        with self._replacing() as draft:
            _link(self.folder / _STAGED, draft, [*report["checksums"], layout.REPORT])
        self.routing, self.report = routing, report
        self.drop_staged()

    def drop_staged(self) -> None:
        with writing(self.folder):
            remove_files(self.folder / _STAGED, layout.NAMES)

    def _current(self) -> str:
        return (self.folder / CURRENT).resolve().name

    @contextmanager
    def _replacing(self) -> Iterator[Draft]:
        with replacing(self.folder, layout.NAMES) as draft:
            if self.is_replaced:
                raise InputError("another bundle has been installed meanwhile", str(self.folder))
            # Before the swap, and with both names, so that it is true whenever a kill comes.
            note = self.folder / f"{_OWN}.next"
            note.write_text(f"{self._generation * self.is_own}\n{draft.path.name}\n")
            note.replace(self.folder / _OWN)
            yield draft
        self._generation, self.is_own = draft.path.name, True

    def _changed_files(self, new: Routing) -> Iterator[str]:
        old, fabric, is_outdated = self.routing, new.fabric, self.report["format_version"] < layout.FORMAT_VERSION
        has_other_ports = is_outdated or fabric.addresses != old.fabric.addresses
        yield layout.TABLES
        if has_other_ports or fabric.switches != old.fabric.switches or _tree(new) != _tree(old):
            yield from (layout.MATRIX, layout.WEIGHTS)
        if has_other_ports:
            yield layout.LIDS
        if fabric is not old.fabric:
            yield from (layout.FABRIC, layout.POLICY)
        if is_outdated:
            yield layout.CONF


def _tree(routing: Routing) -> list[list[int]]:
    graph = routing.graph
    return [column[routing.multicast].tolist() for column in (graph.src, graph.port, graph.dst)]


def _link(folder: Path, draft: Draft, names: Iterable[str]) -> None:
    for name in names:
        (draft.path / name).hardlink_to((folder / name).resolve())
