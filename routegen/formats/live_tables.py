"""The routing of a running fabric, from the dumps that its operator has."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from routegen.fabric import Fabric
from routegen.formats import lfts, multicast_tables, service_levels
from routegen.formats.files import Source, name_of
from routegen.routing.model import Levels, Routing
from routegen.runtime.arrays import Bytes
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID, MAX_LMC

# In a folder, files with these names are the parts of one dump; the first that is there counts.
_UNICAST = ("opensm-lfts.dump", "opensm.fdbs")
_MULTICAST = ("opensm.mcfdbs",)
_LEVELS = ("opensm.psl", "opensm-path-records.dump")
_LANES = ("opensm.slvl", "opensm-sl2vl.dump")


def read_tables(
    fabric: Fabric,
    tables: Source,
    *,
    multicast: Source | None = None,
    path_sl: Source | None = None,
    sl2vl: Source | None = None,
) -> Routing:
    """`tables` is a file, a folder of OpenSM's dumps, or a folder of `ibroute` outputs."""
    fabric.require_routable()
    files: list[Source] = [tables]
    if (folder := Path(tables)).is_dir():

        def first(names: tuple[str, ...]) -> Path | None:
            return next((folder / name for name in names if (folder / name).is_file()), None)

        every = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
        files = [unicast] if (unicast := first(_UNICAST)) else list(every)
        multicast, path_sl, sl2vl = multicast or first(_MULTICAST), path_sl or first(_LEVELS), sl2vl or first(_LANES)

    spare = 0 if fabric.lmc_known else 1 << MAX_LMC
    ports, damaged, _ = lfts.read_all(files, fabric, name_of(tables))
    ports = np.pad(ports, ((0, spare), (0, 0)), constant_values=255)
    fabric = fabric if fabric.lmc_known else _with_lmc_of(ports, fabric)
    if fabric.lid_clash:
        raise InputError(f"{fabric.lid_clash}, so no tables can reach it. Is OpenSM running?", fabric.source)
    return Routing(
        fabric,
        np.ascontiguousarray(ports[: len(fabric.lid_owner)]),
        service_levels.read_levels(path_sl, fabric) if path_sl else Levels.single(fabric),
        # A file with no group may as well be a failed copy, so it does not count as a check of multicast.
        groups=(multicast_tables.read(multicast, fabric) or None) if multicast else None,
        sl2vl=service_levels.read_lanes(sl2vl, fabric) if sl2vl else None,
        damaged=damaged,
    )


def _with_lmc_of(ports: Bytes, fabric: Fabric) -> Fabric:
    """The dump does not say, but each LID of an end port leaves its switch by the same port."""
    ends, lmc = fabric.endpoints, 0
    own = np.flatnonzero((ends.exit > 0) & (ends.lid <= MAX_LID) & (ends.lid < len(fabric.lid_owner)))
    while lmc < MAX_LMC and len(own) and not (ends.lid[own] % (2 << lmc)).any():
        if (ports[ends.lid[own] + (1 << lmc), ends.switch[own]] != ends.exit[own]).mean() > 0.5:
            break
        lmc += 1
    addresses = {port: address._replace(lmc=lmc * (port.number > 0)) for port, address in fabric.addresses.items()}
    return replace(fabric, addresses=addresses, lmc_known=True)
