from dataclasses import replace

import numpy as np
from hypothesis import given

from routegen.fabric.failures import trunks_of
from tests.support.fabrics import fabrics


@given(fabrics)
def test_the_channels_that_are_carried_over_are_those_of_a_fresh_fabric(fabric):
    changed = fabric.with_trunks(trunks_of(fabric)[::3])
    assert "channels" in vars(changed)
    assert all(map(np.array_equal, changed.channels, replace(changed).channels))
