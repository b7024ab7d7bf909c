from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import routegen
from routegen.fabric.lids import assign_lids
from tests.support import naive
from tests.support.fabrics import fabrics, with_lmc, with_shuffled_lids


@given(fabrics, st.data())
def test_any_lids_become_ones_that_opensm_accepts(fabric, data):
    lids = st.sampled_from([0, 1, 2, 3, 4, 8, 9, 40, 0xBFFC, 0xBFFE, 0xBFFF, 0xC000, 0xFFFF])
    fabric = replace(
        fabric, addresses={port: each._replace(lid=data.draw(lids)) for port, each in fabric.addresses.items()}
    )
    assigned = assign_lids(fabric)
    owners = [(lid, port) for port in assigned.addresses for lid in naive.lids_of(assigned, port)]
    assert len(dict(owners)) == len(owners)
    assert 1 <= min(owners)[0] <= max(owners)[0] <= 0xBFFF
    for port, address in assigned.addresses.items():
        assert address.lid % (1 << address.lmc) == 0
        assert address.former_lid == (None if address.lid == fabric.addresses[port].lid else fabric.addresses[port].lid)
    assert assign_lids(assigned) is assigned


def test_valid_lids_stay():
    fabric = with_shuffled_lids(routegen.generate("fattree2:6x2", hosts=8))
    assert assign_lids(fabric).addresses == fabric.addresses


def test_more_lids_than_infiniband_has():
    with pytest.raises(routegen.InputError, match="needs 51,202 LIDs, and InfiniBand has 49,151"):
        with_lmc(routegen.generate("mesh:2", hosts=200), 7)
