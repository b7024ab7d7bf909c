"""A repair from files to files."""

import time
from pathlib import Path
from shlex import quote
from typing import Any

from routegen.analysis.fabric_changes import fabric_changes
from routegen.bundle import layout
from routegen.bundle.deploy import deploy_commands
from routegen.bundle.folder import check_usable
from routegen.bundle.manifest import Report
from routegen.bundle.read import reading
from routegen.bundle.sources import is_bundle
from routegen.bundle.write import Destination, publish
from routegen.formats.fabrics import read_fabric
from routegen.formats.files import Source
from routegen.formats.live_tables import read_tables
from routegen.formats.traffic_csv import read_traffic
from routegen.rerouting.addresses import newly_assigned
from routegen.rerouting.reroute import MOST_STEPS
from routegen.runtime.errors import InputError
from routegen.workflows.repair import Repair, repair, repaired_fabric

RELOAD = "systemctl kill --signal=HUP opensm"


def repair_bundle(
    dump: Source,
    tables: Source,
    folder: Source,
    *,
    rebalance: bool | None = None,
    traffic: Source | None = None,
    multicast: Source | None = None,
    opensm_conf: Source | None = None,
    install_dir: Source | None = None,
) -> tuple[Repair, Report]:
    """Read, repair and write. `tables` is a bundle or a running fabric's. Returns also what `repair --json` prints."""
    began, folder, fabric = time.perf_counter(), Path(folder), read_fabric(dump)
    fabric.require_routable()
    noted: dict[str, Any] = {}
    if from_bundle := is_bundle(tables):
        if multicast or opensm_conf:
            raise InputError("a bundle has its own multicast tree and opensm.conf", str(tables))
        with reading(tables) as (old, old_report):
            to = Destination.like(tables, old_report, folder)
        to = to._replace(installed=Path(install_dir or to.installed).absolute())
        noted["repaired_from"] = old_report["checksums"][layout.TABLES]
    else:
        old = read_tables(fabric, tables, multicast=multicast)
        fabric, to = old.fabric, Destination.check(folder, opensm_conf, install_dir, old.fabric.lmc)
    check_usable(folder, [layout.STEP.format(number) for number in range(1, MOST_STEPS)])
    demand = read_traffic(traffic, repaired_fabric(old, fabric)) if traffic else None
    seconds = {"read": time.perf_counter() - began}

    done = repair(old, fabric, rebalance=rebalance, traffic=demand)
    # Where OpenSM reads, the result is in force at its next sweep, so there is no place for steps before it.
    in_place = folder.resolve() == to.installed.resolve()
    steps = () if in_place else done.steps
    report = publish(done.routing, to, demand, seconds | done.seconds, steps, **done.as_json(), **noted)

    restart = newly_assigned(done.routing.fabric, old.fabric)
    if done.routing.study_only:
        commands = []
    elif restart or not from_bundle or str(to.installed) != old_report["install_dir"]:
        commands = deploy_commands(folder, report)
    elif in_place:
        commands = [RELOAD]
    else:
        drained = "" if report["safe_steps"] else " --drained"
        commands = [f"routegen install {quote(str(folder))} --reload {quote(RELOAD)}{drained}"]
    changes = fabric_changes(old.fabric, done.routing.fabric)
    return done, report | {"bundle": str(folder), "changes": changes, "new_lids": restart, "deploy": commands}
