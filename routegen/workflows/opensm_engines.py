"""OpenSM's own routing engines, run on ibsim and set up as a careful operator would."""

import re
import sys
import tempfile
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from routegen.cdg.graph import hops_from
from routegen.fabric import Address, Cable, Fabric, Kind, Node, Port
from routegen.fabric.links import Link
from routegen.formats import lfts
from routegen.routing.model import Levels, Routing, graph_of
from routegen.runtime.arrays import Ints, ints
from routegen.runtime.errors import InputError, RoutingError
from routegen.runtime.limits import MAX_LANES
from routegen.workflows import path_queries
from routegen.workflows.emulated_subnet import EmulatedSubnet, last_line, not_installed, wait_for

OPENSM_ENGINES = ("minhop", "updn", "ftree", "dor", "dfsssp", "lash", "nue")
WITH_LANES = ("dfsssp", "lash", "nue")
PATIENCE = 600  # seconds for one run, discovery included
MOST_QUERIES = 2_000_000  # for SLs, in one run

# Log levels by module, which mark the engine's start and end and dump the tables, but do not slow the engine.
_LOG_LEVELS = "osm_ucast_mgr.c 0x04\nosm_req.c 0x10\nosm_dump.c 0x40\n"
_FIRST_GUID = 0x0200_5157_0000_0000  # locally administered, so that no real port has it


class OpenSmRun(NamedTuple):
    routing: Routing
    lanes: int  # that it needs; dfsssp then spreads its paths over all that it has
    seconds: float
    levels_unknown: str = ""  # why the routing has every pair on SL 0, although the engine uses more


def require_opensm() -> None:
    if missing := not_installed(("opensm", "ibsim", "ibsim-run", "setpriv")):
        raise InputError(
            f"OpenSM's engines run on ibsim, but {missing[0]} is not installed. "
            "On Debian: apt-get install opensm ibsim-utils"
        )


def route_with_opensm(
    fabric: Fabric, engine: str, lanes: int, *, patience: float = PATIENCE, most_queries: int = MOST_QUERIES
) -> OpenSmRun:
    """One engine's tables for a fabric with valid LIDs. Raises `RoutingError` with OpenSM's reason if it gives none."""
    twin = _emulable(fabric)
    lanes = 1 << (min(lanes, fabric.lanes or lanes).bit_length() - 1) if engine in WITH_LANES else 1
    with tempfile.TemporaryDirectory(prefix="routegen-") as scratch:
        folder = Path(scratch)
        with EmulatedSubnet(twin, folder, twin.switches[0].guid) as subnet:
            _configure(subnet, engine, lanes, fabric)
            # Bound to a GUID that only the emulation has, OpenSM can never take over a real subnet.
            bound = "-g", hex(twin.switches[0].guid)
            try:
                if engine in ("dfsssp", "lash") and lanes < MAX_LANES:
                    # These take all VLs that the ports run already, so an earlier manager must have lowered them.
                    subnet.start_opensm(*bound, seconds=patience)
                    subnet.manager.kill()
                    subnet.manager.wait()
                is_up = subnet.start_opensm(*bound, "-R", f"{engine},no_fallback", seconds=patience)
            except TimeoutError:
                raise RoutingError(f"OpenSM's {engine} did not finish in {patience:g} s") from None
            log = subnet.log.read_text(errors="replace")
            if not is_up:
                cause = _with_real_guids(_complaint(subnet, log), fabric, twin)
                raise RoutingError(f"OpenSM's {engine} gave no tables: {cause}")
            levels = _path_levels(subnet, engine, most_queries, patience) if lanes > 1 else Levels.single(fabric)
        ports = lfts.read(folder / "opensm-lfts.dump", twin)
    needed = int(found[1]) if (found := re.search(r"Lanes needed: (\d+)", log)) else lanes
    unknown = levels if isinstance(levels, str) and needed > 1 else ""
    levels = Levels.single(fabric) if isinstance(levels, str) else levels
    routing = Routing(fabric, ports, levels, settings={"engine": f"OpenSM {engine}"})
    return OpenSmRun(routing, needed, _engine_seconds(log), unknown)


def _emulable(fabric: Fabric) -> Fabric:
    """The same cabling, LIDs and order of nodes, with the GUIDs, names and speeds that ibsim takes."""
    guid = {old: _FIRST_GUID + 0x100 * number for number, old in enumerate(sorted(fabric.nodes), 1)}

    def moved(port: Port) -> Port:
        return Port(guid[port.node], port.number)

    kind = {Kind.SWITCH: Kind.SWITCH, Kind.ADAPTER: Kind.ADAPTER, Kind.ROUTER: Kind.ADAPTER}
    return Fabric(
        {guid[old]: Node(guid[old], kind[node.kind], f"n{old:x}", node.ports) for old, node in fabric.nodes.items()},
        tuple(Cable(moved(a), moved(b), Link()) for a, b, _ in fabric.cables),
        {
            moved(port): Address(guid[port.node] + port.number, address.lid, address.lmc)
            for port, address in fabric.addresses.items()
        },
    )


def _roots(fabric: Fabric) -> Ints:
    """A tree's top level, or else the switch nearest to all hosts."""
    leaves = np.flatnonzero(fabric.hosts_by_switch) if len(fabric.hosts) else [0]
    hops = hops_from(graph_of(fabric), ints(leaves))
    level = hops.min(axis=0)
    top = np.flatnonzero(level == level.max())
    is_tree = level.max() > 0 and (hops[:, top] == level.max()).all(axis=0).any()
    return ints(top if is_tree else [hops.sum(axis=0).argmin()])


def _configure(subnet: EmulatedSubnet, engine: str, lanes: int, fabric: Fabric) -> None:
    """The engine is told the roots, which ports are hosts, and its lanes. The site's own files are left out."""
    folder, guids = subnet.folder, subnet.fabric.endpoints.guid

    def listed(name: str, endpoints: Iterable[int]) -> str:
        (folder / name).write_text("".join(f"{int(guids[each]):#018x}\n" for each in endpoints))
        return name

    subnet.keep_lids()
    (folder / "levels").write_text(_LOG_LEVELS)
    for unwanted in ("opensm.fdbs", "opensm-lid-matrix.dump", "opensm-sl2vl.dump"):
        (folder / unwanted).symlink_to("/dev/null")
    options: dict[str, object] = {"per_module_logging_file": "levels", "transaction_timeout": 60_000, "lmc": fabric.lmc}
    options |= dict.fromkeys(("partition_config_file", "qos_policy_file", "prefix_routes_file"), "absent")
    options |= {"sweep_interval": 0, "max_op_vls": lanes.bit_length(), "qos": "TRUE" if lanes > 1 else "FALSE"}
    if engine == "nue":
        options |= {"nue_max_num_vls": lanes, "nue_include_switches": "TRUE"}
    if engine in ("updn", "ftree"):
        options["root_guid_file"] = listed("roots", _roots(fabric))
    if engine in ("ftree", "dfsssp") and len(fabric.switches) + len(fabric.hosts) < len(guids):
        options["cn_guid_file"] = listed("hosts", fabric.hosts)
    subnet.conf.write_text("".join(f"{name} {value}\n" for name, value in options.items()))


def _complaint(subnet: EmulatedSubnet, log: str) -> str:
    """The engine's first error, without its time and code."""
    routing = log.partition("building routing with")[2].partition("No routing engine able")[0]
    if found := re.search(r"0x0[13] -> (?:\w+: )?(?:ERR \w+: )?(.+)", routing):
        return found[1].strip(" .!")
    if (code := subnet.manager.poll()) is not None and code < 0:
        return f"it crashed with signal {-code}"
    return "the fabric does not suit it" if code is None else last_line(subnet.folder / "opensm.out")


def _with_real_guids(text: str, fabric: Fabric, twin: Fabric) -> str:
    real = dict(zip(twin.endpoints.guid.tolist(), fabric.endpoints.guid.tolist(), strict=True))
    return re.sub(r"0x[0-9a-f]{15,16}", lambda found: f"{real.get(guid := int(found[0], 16), guid):#018x}", text)


def _path_levels(subnet: EmulatedSubnet, engine: str, most_queries: int, patience: float) -> Levels | str:
    """The SL of each pair of ports, or why it is not known. Nue's go by destination, and LASH's by switch."""
    twin, ends = subnet.fabric, subnet.fabric.endpoints
    own = ints(np.arange(len(ends.ports)))
    source, target = {"nue": (0 * own, own), "lash": (ends.switch, ends.switch)}.get(engine, (own, own))
    senders, receivers = (ends.guid[: groups.max() + 1].tolist() for groups in (source, target))
    if twin.lmc and engine != "lash":
        return "its SLs differ between the LIDs of one port, which routegen cannot hold"
    if (queries := len(senders) * len(receivers)) > most_queries:
        return f"its SLs would take {queries:,} path queries to read, and the limit is {most_queries:,}"
    asked, answers, log = (subnet.folder / name for name in ("asked", "answers", "queries.log"))
    asked.write_text("".join(" ".join(map(str, guids)) + "\n" for guids in (senders, receivers)))
    command = ["ibsim-run", sys.executable, "-I", path_queries.__file__, ends.lid[0], asked, answers]
    with subnet.running(command, log, cwd=subnet.folder) as program:
        try:
            wait_for(lambda: program.poll() is not None, "the SLs", patience)
        except TimeoutError:
            return f"its SLs took more than {patience:g} s to read"
    if not answers.exists():
        return f"OpenSM did not give its SLs: {last_line(log)}"
    return Levels(source, target, np.fromfile(answers, np.uint8).reshape(len(senders), -1))


def _engine_seconds(log: str) -> float:
    """From the start of routing to the first table that is sent."""
    began = log.index("building routing with")
    lines = (log[log.rfind("\n", 0, at) + 1 : at] for at in (began, log.index("osm_prepare_req_set", began)))
    first, last = (datetime.strptime(re.findall(r"\d+:\d+:\d+ \d+", line)[0], "%H:%M:%S %f") for line in lines)
    return (last - first).total_seconds() % 86400
