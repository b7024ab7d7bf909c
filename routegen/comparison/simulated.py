"""The simulator's part in a comparison."""

from dataclasses import replace

from routegen.comparison.results import Entry
from routegen.errors import InputError
from routegen.fabric import Fabric
from routegen.sim.settings import require_whole
from routegen.sim.sweep import simulate

_HOST_CYCLES = 20_000_000  # for each run; a search and a sweep then take some seconds
_FEWEST, _MOST = 2_000, 10_000  # shorter runs cannot tell a backlog from chance


def cycles_for(fabric: Fabric, asked: int | None) -> int:
    """Large fabrics run for fewer cycles, as their many hosts give as many samples."""
    if asked is not None:
        require_whole("cycles", asked, 100, 10_000_000)
    return asked or min(max(round(_HOST_CYCLES // max(len(fabric.hosts), 1), -2), _FEWEST), _MOST)


def simulated(entry: Entry, cycles: int, seed: int) -> Entry:
    """Uniform traffic, up to just past the saturation point."""
    if not entry.routing or not entry.figures:
        return entry
    try:
        return replace(entry, simulation=simulate(entry.routing, cycles=cycles, seed=seed))
    except InputError as error:
        return replace(entry, not_simulated=str(error))
