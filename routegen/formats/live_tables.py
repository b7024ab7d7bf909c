"""The routing of a running fabric, from the dumps that its operator has."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from routegen.fabric import Cable, Fabric
from routegen.formats import ibdiagnet, lfts, multicast_tables, service_levels
from routegen.formats.files import Source, name_of, note_input, table_lines_with
from routegen.routing.extra_lids import with_extra_lids
from routegen.routing.model import Routing
from routegen.runtime.arrays import Bytes
from routegen.runtime.errors import InputError
from routegen.runtime.limits import MAX_LID, MAX_LMC, NO_ROUTE

# How the names of the parts of one dump end, in the folders that OpenSM and ibdiagnet leave.
_UNICAST = ("-lfts.dump", ".fdbs")
_MULTICAST = (".mcfdbs",)
_PATH_SLS = (".psl", "-path-records.dump")
_SL2VL = (".slvl", "-sl2vl.dump")
_ADAPTIVE_TABLES = (".ar", ".far")

# In those of adaptive routing, each LID has a state. All but `Static` let the switch choose among ports.
_ADAPTIVE_STATES = ("Free", "Bounded", "HBF")
_LID_FIRST = re.compile(r"\s*0x")


def read_tables(
    fabric: Fabric,
    tables: Source,
    *,
    multicast: Source | None = None,
    path_sl: Source | None = None,
    sl2vl: Source | None = None,
) -> Routing:
    """Read the linear forwarding tables (LFTs) of a running fabric.

    As in OpenSM, an entry's `portguid` outranks its LID. LIDs that the tables route but the fabric lacks, such as
    those of virtual ports, become the `virtual_lids` of the result's fabric.

    Parameters
    ----------
    fabric : Fabric
        The cabling, dumped at the same time as the tables.
    tables : str or path
        The output of `dump_fts` or `ibroute`, an `opensm-lfts.dump` or a `.fdbs` file. It may also be a folder of such
        files, or the folder that OpenSM or `ibdiagnet` dumps into, whose multicast and SL files are then read too.
    multicast : str or path, optional
        The multicast tables.
    path_sl : str or path, optional
        The service level (SL) of each path. By default all traffic is on SL 0.
    sl2vl : str or path, optional
        The maps from SLs to virtual lanes (VLs). By default SL n runs on VL n.

    Returns
    -------
    Routing
        The tables as they are, safe or not. `verify` names a switch whose table is missing or breaks off.

    Raises
    ------
    InputError
        If a file is not of its format or is damaged, if two tables for one switch differ, or if the dump shows
        adaptive routing or private tables.

    Examples
    --------
    >>> fabric = routegen.generate("torus:5")
    >>> _ = routegen.write_bundle(routegen.route(fabric), "ring.routes")
    >>> routing = routegen.read_tables(fabric, "ring.routes/opensm-lfts.dump")
    >>> routegen.verify(routing).safe
    True
    """
    fabric.require_routable()
    files: list[Source] = [tables]
    if (folder := Path(tables)).is_dir():
        in_folder = _files_in(folder)
        for path in _ending_with(_ADAPTIVE_TABLES, in_folder):
            _require_static(path, fabric)
        files = [*_unicast_files(folder, in_folder)]
        multicast = multicast or _only(_MULTICAST, in_folder, "--multicast")
        path_sl = path_sl or _only(_PATH_SLS, in_folder, "--path-sl")
        sl2vl = sl2vl or _only(_SL2VL, in_folder, "--sl2vl")

    ports, damaged, hidden_lid = lfts.read_all(files, fabric, name_of(tables), tolerant=True)
    if not fabric.lmc_known:
        ports = np.pad(ports, ((0, 1 << MAX_LMC), (0, 0)), constant_values=NO_ROUTE)
        fabric = _with_lmc_of(ports, fabric)
    if fabric.lid_clash:
        raise InputError(f"{fabric.lid_clash}, so no tables can reach it. Is OpenSM running?", fabric.source)
    routing = replace(with_extra_lids(_as_running(fabric), ports), damaged=damaged)
    if hidden_lid:
        routing = _without_hidden(routing, hidden_lid)
    if multicast:
        routing = multicast_tables.with_multicast(routing, multicast)
    return service_levels.with_levels(routing, path_sl, sl2vl)


def _files_in(folder: Path) -> list[Path]:
    note_input(folder)
    try:
        return sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", str(folder)) from None


def _ending_with(endings: tuple[str, ...], files: list[Path]) -> list[Path]:
    return [path for path in files if path.name.lower().removesuffix(".gz").endswith(endings)]


def _only(endings: tuple[str, ...], files: list[Path], option: str) -> Path | None:
    if len(found := _ending_with(endings, files)) > 1:
        cause = f"it has both {found[0].name} and {found[1].name}; choose one with {option}"
        raise InputError(cause, str(found[0].parent))
    return found[0] if found else None


def _unicast_files(folder: Path, files: list[Path]) -> list[Path]:
    """A tool's folder holds logs and much else. In any other, each file is taken for a part of the tables."""
    others = _ending_with(_MULTICAST + _PATH_SLS + _SL2VL + _ADAPTIVE_TABLES, files)
    if named := _ending_with(_UNICAST, files):
        return [path for path in files if path in named or (path not in others and lfts.holds_tables(path))]
    if ibdiagnet.is_output_folder(folder):
        raise InputError("it has no .fdbs file, which `ibdiagnet --routing` writes the tables to", str(folder))
    return [path for path in files if path not in others]


def _require_static(path: Path, fabric: Fabric) -> None:
    for number, line in table_lines_with(_ADAPTIVE_STATES, path, len(fabric.switches) * MAX_LID):
        if _LID_FIRST.match(line):
            raise InputError(f"the switches use {lfts.ADAPTIVE}", str(path), number)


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


def _as_running(fabric: Fabric) -> Fabric:
    """Live tables get the VLs that the ports run now, however many they could."""
    if not fabric.operational_lanes:
        return fabric
    cables = (Cable(a, b, link._replace(lanes=link.operational_lanes or link.lanes)) for a, b, link in fabric.cables)
    return replace(fabric, cables=tuple(cables))


def _without_hidden(routing: Routing, lid: int) -> Routing:
    """Lend the LID the routes of another on its switch. That adds no dependency, so the verdict is that of the rest."""
    fabric, ends = routing.fabric, routing.fabric.endpoints
    owner = fabric.lid_owner[lid]
    alike = np.flatnonzero((ends.switch == ends.switch[owner]) & (ends.lid != lid))
    if not len(alike):
        alike = np.array([owner])
    ports = routing.ports.copy()
    ports[lid] = ports[ends.lid[alike[-1]]]
    ports[lid, ends.switch[owner]] = ends.exit[owner]
    note = f"LID {lid}, which dump_fts and ibroute leave out; OpenSM's and ibdiagnet's dumps have it"
    return replace(routing, ports=ports, hidden_lid=lid, unchecked=(*routing.unchecked, note))
