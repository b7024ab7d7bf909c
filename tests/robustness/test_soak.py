import routegen
from tests.robustness.soak import Soak
from tests.support.service import ServedSubnet


def test_each_kind_of_fault_in_a_row_leaves_the_switches_safe(opensm, tmp_path):
    with ServedSubnet(routegen.generate("torus:4x5", hosts=1), tmp_path) as subnet:
        assert Soak(subnet, seed=1).run(20).counts["judged in passing"]
