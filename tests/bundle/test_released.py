"""Bundles as version 0.1.0 wrote them, in format 1. They must open in every later version, so never write them anew."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import routegen
from routegen.fabric.failures import trunks_of, without

HERE = Path(__file__).parent
# Each folder with its lanes, its LMC, and the LIDs that were replaced.
BUNDLES = [
    ("format-1", 2, 0, []),
    ("released/one-lane", 1, 0, []),
    ("released/lmc", 1, 2, []),
    ("released/moved-switch", 1, 0, [4]),
    ("released/steps", 1, 0, []),
    ("released/steps/step-1", 1, 0, []),
]


@pytest.mark.parametrize(("name", "lanes", "lmc", "former_lids"), BUNDLES)
def test_it_opens_verifies_and_is_repaired(tmp_path, name, lanes, lmc, former_lids):
    routing = routegen.read_bundle(HERE / name)
    addresses = routing.fabric.addresses
    assert (routing.lanes, routing.fabric.lmc) == (lanes, lmc)
    assert [each.former_lid for each in addresses.values() if each.former_lid] == former_lids
    written = [line.split()[:2] for line in (HERE / name / "opensm-lfts.dump").read_text().splitlines()]
    lids = np.flatnonzero(routing.fabric.lid_owner >= 0)
    assert [int(port) for lid, port in written if lid != "Unicast"] == routing.ports[lids].T.ravel().tolist()

    as_dumped = {port: each._replace(lid=each.former_lid or each.lid) for port, each in addresses.items()}
    for fabric in (routing.fabric, replace(routing.fabric, addresses=as_dumped)):
        routegen.write_fabric(fabric, tmp_path / "now")
        found = routegen.audit(tmp_path / "now", HERE / name, strict=True)
        assert (found["safe"], found["changes"]) == (True, {})

    fabric = routing.fabric
    lost = trunks_of(fabric) if len(trunks_of(fabric)) >= len(fabric.switches) else fabric.cables
    routegen.write_fabric(without(fabric, lost[:1]), tmp_path / "now")
    routegen.repair_bundle(tmp_path / "now", HERE / name, tmp_path / "repaired")
    assert routegen.audit(tmp_path / "now", tmp_path / "repaired", strict=True)["safe"]
    repaired = routegen.read_bundle(tmp_path / "repaired").fabric.addresses
    assert all(each.lid == addresses[port].lid for port, each in repaired.items())


def test_the_files_of_a_step_are_checked_too(tmp_path):
    copy = shutil.copytree(HERE / "released" / "steps", tmp_path / "copy")
    (copy / "step-1" / "guid2lid").write_text("")
    with pytest.raises(routegen.InputError, match=r"step-1/guid2lid: .*checksum"):
        routegen.audit(copy / "fabric.ibnetdiscover", copy)
