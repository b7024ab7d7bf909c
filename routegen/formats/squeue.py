"""Jobs as Slurm's `squeue` prints them: lines of `ID NODELIST [PATTERN...]`, or the output of `squeue --json`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from routegen.fabric import Fabric
from routegen.fabric.model import Port
from routegen.formats import hostlist
from routegen.formats.files import Source, name_of, plain, read_lines
from routegen.routing.collectives import Collective
from routegen.routing.jobs import Job, adapters_of
from routegen.runtime.errors import InputError

MAX_JOB_NODES = 1 << 18  # in all jobs together, where a node counts once for each of its jobs
MAX_JOB_PATTERNS = 8  # that one job declares
MAX_RAILS = 64  # ports of one node

_LINE = re.compile(r"(\S+)\s*((?:\[[^][]*\]|,\s*|\S)*)\s*(.*)", re.DOTALL)
_SLURM_ID = re.compile(r"[0-9]+(?:[_+]\S+)?")  # plain, of an array's tasks, or of a part of a heterogeneous job
_DECLARATION = re.compile(r"(?:^|[\s;])routegen=([^\s;]+)", re.IGNORECASE)
_UNSET = ("(null)", "n/a")  # what `squeue` prints for no comment
_HOLDS_NODES = {"RUNNING", "CONFIGURING", "COMPLETING", "SUSPENDED", "STOPPED", "RESIZING", "SIGNALING", "STAGE_OUT"}
_MAX_COMMENT = 1024  # characters that are looked at


class _Entry(NamedTuple):
    line: int
    id: str
    nodes: str
    declared: str


class _JsonJob(msgspec.Struct):
    job_id: int | str
    nodes: str | None = None
    job_state: str | list[str] = "RUNNING"  # a list from Slurm 23.11 on
    comment: str | None = None


class _JsonQueue(msgspec.Struct):
    jobs: list[_JsonJob]
    errors: list[object] = []


def read_jobs(source: Source, fabric: Fabric) -> list[Job]:
    """Read the jobs that run on a fabric, as Slurm's `squeue` prints them.

    A line is `ID NODELIST [PATTERN...]`, as from `squeue -h -o '%i %N'`. The output of `squeue --json` is read too, and
    a job then declares its patterns in its comment. Jobs that have no nodes yet are passed over.

    Parameters
    ----------
    source : str or path
        The file, or `-` for standard input.
    fabric : Fabric
        The fabric. A node's name is the first word of its adapters' node descriptions.

    Returns
    -------
    list of Job
        In the order of the file.

    Raises
    ------
    InputError
        If a node list is broken, or a node or pattern is unknown. The message names the line.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("jobs.txt").write_text("17 host[00000-00001] ring")
    >>> routegen.read_jobs("jobs.txt", routegen.generate("mesh:4"))
    [Job(id='17', nodes=('host00000', 'host00001'), patterns=('ring',))]
    """
    return _read(source, [fabric])


def _read(source: Source, fabrics: Sequence[Fabric]) -> list[Job]:
    def refuse(error: InputError, entry: _Entry) -> None:
        raise InputError(f"job {entry.id[:80]}: {error}", name_of(source), entry.line) from None

    entries = _entries(read_lines(source), name_of(source))
    return _jobs(
        entries, lambda entry: _checked(_job(entry, _patterns(entry.declared)), fabrics), refuse, name_of(source)
    )


def jobs_from(given: Source | Iterable[Job], *fabrics: Fabric) -> list[Job]:
    """The jobs of a file, or jobs that a program has made, whose every node is in one of the fabrics."""
    if isinstance(given, str | os.PathLike):
        return _read(given, fabrics)
    jobs = []
    for job in given:
        try:
            jobs.append(_checked(Job(str(job.id), tuple(job.nodes), _patterns(" ".join(job.patterns))), fabrics))
        except InputError as error:
            raise InputError(f"job {job.id[:80]}: {error}") from None
    return jobs


def parse_queue(text: str, source: str) -> list[Job]:
    """The jobs in the output of a command that a service runs again and again.

    What follows a node list is its owner's comment, which can be anything, so it is never an error. A comment may hold
    line ends, so a line that is no job is passed over too, unless it is the first. Nodes are not looked up.
    """
    entries = list(_entries(text.split("\n"), source))
    if entries and not _SLURM_ID.fullmatch(entries[0].id):
        raise InputError(f'"{entries[0].id[:80]}" is no job ID', source, entries[0].line)
    listed = (entry for entry in entries if _SLURM_ID.fullmatch(entry.id))
    return _jobs(listed, lambda entry: _job(entry, _patterns_in_comment(entry.declared)), lambda *_: None, source)


def _checked(job: Job, fabrics: Sequence[Fabric]) -> Job:
    """The job itself, if some fabric has each of its nodes."""
    seen: set[Port] = set()
    for node in job.nodes:
        ports = {fabric.endpoints.ports[each] for fabric in fabrics for each in adapters_of(fabric, node).values()}
        if not ports:
            raise InputError(f'no adapter of the fabric has a node description that starts with "{node[:80]}"')
        if len(ports) > MAX_RAILS:
            raise InputError(f'"{node[:80]}" describes {len(ports):,} ports, and the limit is {MAX_RAILS} for a node')
        if not seen.isdisjoint(ports):
            raise InputError(f'the node "{node[:80]}" is listed twice')
        seen.update(ports)
    return job


def _jobs(
    entries: Iterable[_Entry],
    make: Callable[[_Entry], Job],
    on_fault: Callable[[InputError, _Entry], None],
    source: str,
) -> list[Job]:
    jobs: dict[str, Job] = {}
    nodes = 0
    for entry in entries:
        try:
            if entry.id in jobs:
                raise InputError("this ID is listed twice")
            if (job := make(entry)).nodes:
                jobs[entry.id] = job
                nodes += len(job.nodes)
        except InputError as error:
            on_fault(error, entry)
        if nodes > MAX_JOB_NODES:
            raise InputError(f"the jobs are over the limit of {MAX_JOB_NODES:,} nodes in all", source, entry.line)
    return list(jobs.values())


def _job(entry: _Entry, patterns: tuple[str, ...]) -> Job:
    return Job(entry.id, tuple(hostlist.expand(entry.nodes)), patterns)


def _entries(lines: Sequence[str], source: str) -> Iterator[_Entry]:
    rows = [(number, text) for number, line in enumerate(lines, 1) if (text := plain(line)) and text[0] != "#"]
    if rows and rows[0][1].startswith("{"):
        yield from _json_entries("\n".join(text for _, text in rows), source)
        return
    for number, text in rows:
        job, nodes, declared = _LINE.findall(text)[0]
        if job.upper() == "JOBID":
            if nodes.upper() not in ("NODELIST", "NODELIST(REASON)"):
                raise InputError("these are other columns than those of squeue -h -o '%i %N'", source, number)
        elif not nodes and not _SLURM_ID.fullmatch(job):
            raise InputError(f'expected a job ID and a node list, but the line is "{job[:80]}"', source, number)
        elif not nodes.startswith("(") and not _patterns_in_comment(nodes):  # else a job that waits, with its comment
            yield _Entry(number, job, nodes, declared)


def _json_entries(text: str, source: str) -> Iterator[_Entry]:
    try:
        queue = msgspec.json.decode(text, type=_JsonQueue)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"this is not the output of squeue --json: {error}", source) from None
    if queue.errors:
        raise InputError(f"squeue reports an error: {str(queue.errors[0])[:200]}", source)
    for job in queue.jobs:
        if _HOLDS_NODES.intersection([job.job_state] if isinstance(job.job_state, str) else job.job_state[:1]):
            yield _Entry(0, str(job.job_id), job.nodes or "", " ".join(_patterns_in_comment(job.comment or "")))


def _patterns(text: str) -> tuple[str, ...]:
    words = [] if text.casefold() in _UNSET else (_DECLARATION.sub(r" \1", text)).replace(",", " ").split()
    patterns = tuple(dict.fromkeys(str(Collective.parse(word)) for word in words))
    if len(patterns) > MAX_JOB_PATTERNS:
        raise InputError(f"it declares {len(patterns):,} patterns, and the limit is {MAX_JOB_PATTERNS}")
    return patterns


def _patterns_in_comment(comment: str) -> tuple[str, ...]:
    """Those that are the whole comment, or that follow `routegen=` in it. Anything else declares nothing."""
    marked = _DECLARATION.search(comment[:_MAX_COMMENT])
    with suppress(InputError):
        return _patterns(marked[1] if marked else comment[:_MAX_COMMENT])
    return ()
