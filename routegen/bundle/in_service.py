"""The bundle that OpenSM reads, while a controller replaces it step by step.

A step has been proved already, and routes wait for it. So it is written with no second proof and no figures, and shares
the files that it leaves alone with the bundle before it. It reads like any other bundle.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from routegen.analysis.verdict import Finding, Verdict
from routegen.bundle import layout
from routegen.bundle.folder import CURRENT, Draft, remove_files, replacing
from routegen.bundle.jobs import job_entries
from routegen.bundle.manifest import Report
from routegen.bundle.read import reading
from routegen.bundle.write import Destination, publish
from routegen.fabric.lids import moved_ports
from routegen.formats import guid2lid, hop_weights, ibnetdiscover, lfts, lid_matrix, qos_policy
from routegen.formats.files import writing
from routegen.routing.jobs import Job
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError
from routegen.version import __version__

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
        fabric, verdict = routing.fabric, Verdict(tuple(findings))
        with self._replacing() as draft:
            for name, chunks in self._changed_files(routing):
                draft.add(name, chunks, 0o600 if name == layout.CONF and self._to.site else 0o666)
            shared = {name: value for name, value in self.report["checksums"].items() if name not in draft.checksums}
            _link(self.folder, draft, shared)
            report = {
                "format_version": layout.FORMAT_VERSION,
                "routegen": __version__,
                **routing.settings,
                **{key: self.report.get(key) for key in _KEPT_IN_REPORT},
                "managers": [f"{guid:#018x}" for guid in fabric.endpoints.guid[list(routing.managers)].tolist()],
                "fabric": {**fabric.counts(), "hosts": len(fabric.hosts), "lmc": fabric.lmc},
                "assigned_lids": [
                    {"guid": f"{address.guid:#018x}", "former_lid": address.former_lid, "lid": address.lid}
                    for address in map(fabric.addresses.__getitem__, moved_ports(fabric))
                ],
                "virtual_lids": [
                    {"guid": f"{guid:#018x}", "lid": lid} for lid, guid in sorted(fabric.virtual_lids.items())
                ],
                "in_transition": True,
                "safe": verdict.safe,
                "verdict": verdict.as_json(),
                "figures": None,
                "checksums": draft.checksums | shared,
            }
            draft.add(layout.REPORT, _encoded([json.dumps(report, indent=2), "\n"]))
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

    def _changed_files(self, new: Routing) -> Iterator[tuple[str, Iterable[bytes]]]:
        old, fabric, is_outdated = self.routing, new.fabric, self.report["format_version"] < layout.FORMAT_VERSION
        assert new.multicast is not None
        has_other_ports = is_outdated or fabric.addresses != old.fabric.addresses
        yield layout.TABLES, lfts.render(new)
        if has_other_ports or fabric.switches != old.fabric.switches or _tree(new) != _tree(old):
            yield layout.MATRIX, lid_matrix.render(new, new.multicast)
            yield layout.WEIGHTS, _encoded(hop_weights.render(new, new.multicast))
        if has_other_ports:
            yield layout.LIDS, _encoded(guid2lid.render(fabric))
        if fabric is not old.fabric:
            yield layout.FABRIC, _encoded(ibnetdiscover.render(fabric))
        if new.lanes > 1 and fabric is not old.fabric:
            yield layout.POLICY, _encoded(qos_policy.render(fabric, new.levels))
        if is_outdated:
            yield layout.CONF, _encoded([self._to.conf(fabric.lmc, new.lanes)])


def _tree(routing: Routing) -> list[list[int]]:
    graph = routing.graph
    return [column[routing.multicast].tolist() for column in (graph.src, graph.port, graph.dst)]


def _link(folder: Path, draft: Draft, names: Iterable[str]) -> None:
    for name in names:
        (draft.path / name).hardlink_to((folder / name).resolve())


def _encoded(text: Iterable[str]) -> list[bytes]:
    return ["".join(text).encode(errors="surrogateescape")]
