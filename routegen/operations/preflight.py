"""Whether a bundle suits the fabric as it is now, and whether jobs can run while OpenSM takes it."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from routegen.analysis.fabric_changes import carried_over
from routegen.analysis.verify import verify
from routegen.bundle.deploy import transition_faults
from routegen.bundle.read import read_bundle
from routegen.fabric import Fabric
from routegen.operations.subnet_manager import ReadBack
from routegen.routing.model import Routing
from routegen.runtime.errors import InputError


class Preflight(NamedTuple):
    expected: Routing  # what the switches will hold
    is_held: bool  # they hold it already
    misfit: str  # why the bundle must not be loaded at all
    faults: list[str]  # why jobs must be drained first


def preflight(
    routing: Routing,
    live: Fabric,
    managers: Collection[int],
    in_force: Path | None,
    read_back: ReadBack,
    is_standby: bool,
) -> Preflight:
    """`managers` are the ports that this host's OpenSM uses, and `in_force` the bundle that it is set to read."""
    expected = carried_over(routing, live)
    here = [index for index, guid in enumerate(expected.fabric.endpoints.guid.tolist()) if guid in managers]
    misfit = ""
    if not (verdict := verify(expected)).safe:
        misfit = f"the bundle does not fit the fabric as it is now. {verdict.findings[0].message}. Repair it first"
    elif expected.lanes > 1 and not verify(replace(expected, managers=tuple({*expected.managers, *here}))).safe:
        misfit = "the bundle is not safe with an OpenSM on this host. Compute it again, naming this port with --sm"

    if not any(address.lid for address in live.addresses.values()):
        return Preflight(expected, False, misfit, [])  # no subnet manager has run, so no job does
    moves_hosts = any(
        port.number and now.lid and (now.lid, now.lmc) != (then.lid, then.lmc if live.lmc_known else now.lmc)
        for port, now in live.addresses.items()
        for then in [expected.fabric.addresses[port]]
    )
    is_held = not moves_hosts and not read_back.difference(expected)
    old = None
    with suppress(InputError):
        old = read_bundle(in_force) if in_force else None
    if moves_hosts:
        faults = ["end ports change their LIDs, which breaks their connections"]
    elif old and not read_back.difference(carried_over(old, live)):
        faults = transition_faults(old, routing)
    elif is_held and is_standby:
        faults = []  # the master has made the transition
    else:
        faults = ["the switches are not seen to hold a bundle, so their multicast trees and SLs are not known"]
    return Preflight(expected, is_held, misfit, faults)
