"""Work on more than one machine, through MPI. Without it, the team is this process alone."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from routegen.progress import steps
from routegen.runtime.arrays import Array, Bytes
from routegen.runtime.errors import InputError, RoutegenError
from routegen.runtime.text import printable
from routegen.runtime.threads import cores, slices, spread

Item = TypeVar("Item")
Result = TypeVar("Result")

# What MPICH, Open MPI and Slurm tell the processes that they start.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_GRACE_SECONDS = 10
_PASSING_ON_SECONDS = 0.5  # the launcher drops what it has not passed on when the job is aborted


class Team:
    """The MPI communicator that work is shared over. This base class is a process on its own."""

    rank, size = 0, 1

    def gather(self, value: Item) -> list[Item]:
        """Every rank's value, on every rank."""
        return [value]

    def total(self, values: Array) -> Array:
        return values

    def exchange(self, outgoing: Mapping[int, Bytes]) -> Bytes:
        """Swap bytes with each of some ranks, which all name this one too."""
        return np.empty(0, np.uint8)


class _MpiTeam(Team):
    def __init__(self, mpi: Any) -> None:
        self.mpi, self.world = mpi, mpi.COMM_WORLD
        self.rank, self.size = self.world.rank, self.world.size

    def gather(self, value: Item) -> list[Item]:
        return list(self.world.allgather(value))

    def total(self, values: Array) -> Array:
        total = np.empty_like(values)
        self.world.Allreduce(values, total)
        return total

    def exchange(self, outgoing: Mapping[int, Bytes]) -> Bytes:
        sending = [self.world.Isend(data, rank) for rank, data in outgoing.items()]
        status, incoming = self.mpi.Status(), []
        for rank in outgoing:
            self.world.Probe(rank, status=status)
            incoming.append(np.empty(status.Get_count(), np.uint8))
            self.world.Recv(incoming[-1], rank)
        self.mpi.Request.Waitall(sending)
        return np.concatenate(incoming)


ALONE = Team()
_team: ContextVar[Team] = ContextVar("team", default=ALONE)


def team() -> Team:
    return _team.get()


@contextmanager
def on_all_ranks() -> Iterator[Team]:
    """Share the work of a ``with`` block among the MPI ranks that ``mpiexec`` or ``srun`` started.

    All ranks must make the same calls, and each gets the whole result. If one fails, it says why and ends the job, as
    the others would hang. Without a launcher, the block runs as usual.

    Yields
    ------
    Team
        Its `rank` is this process's number, and its `size` the number of ranks.

    Raises
    ------
    InputError
        If several ranks were started, but mpi4py is missing or belongs to another MPI.

    Examples
    --------
    >>> with routegen.on_all_ranks() as team:
    ...     result = routegen.simulate("mesh:4x4", loads=[0.1, 0.2])
    >>> team.rank, len(result.points)
    (0, 2)
    """
    launched = next((os.environ[name] for name in _SIZE_VARIABLES if name in os.environ), "1")
    if launched == "1":
        yield ALONE
        return
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"running on {launched} ranks needs MPI and routegen's extra `mpi` ({cause})") from None
    everyone = _MpiTeam(MPI)
    if str(everyone.size) != launched:
        raise InputError(f"{launched} ranks were started, but MPI sees {everyone.size}: the launcher is another MPI's")
    token = _team.set(everyone)
    try:
        yield everyone
    except BaseException as error:
        # Bad input fails on every rank, and once is enough to say so.
        time.sleep(_GRACE_SECONDS if everyone.rank and isinstance(error, RoutegenError) else 0)
        if not isinstance(error, RoutegenError | MemoryError | KeyboardInterrupt):
            traceback.print_exc()
        print(printable(f"routegen: rank {everyone.rank}: {str(error) or type(error).__name__}"), file=sys.stderr)
        sys.stderr.flush()
        time.sleep(_PASSING_ON_SECONDS)
        code = error.exit_code if isinstance(error, RoutegenError) else 2
        everyone.world.Abort(code)
        os._exit(code)  # MPICH's abort may return before the launcher has killed this rank
    finally:
        _team.reset(token)


def spread_over_ranks(job: Callable[[Item], Result], items: Sequence[Item], stage: str = "") -> list[Result]:
    """`[job(item) for item in items]`, shared out to the ranks, and by each to its cores. A `stage` shows progress."""
    everyone = team()
    token = _team.set(ALONE)
    try:
        share = items[everyone.rank :: everyone.size]
        batches = steps(stage, slices(len(share), 1, 4 * cores())) if stage else [slice(None)]
        mine = [result for batch in batches for result in spread(job, share[batch])]
    finally:
        _team.reset(token)
    shares = everyone.gather(mine)
    return [shares[at % everyone.size][at // everyone.size] for at in range(len(items))]
