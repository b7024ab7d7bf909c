from collections import Counter

import pytest

from tests.robustness.mutated_dumps import SHAPES, good_dumps, naively_safe, try_seed


@pytest.mark.parametrize("shape", SHAPES)
def test_the_naive_walk_tells_good_dumps_from_bad(shape):
    fabric, good, others = good_dumps(*shape)
    assert naively_safe(fabric, good)
    assert not naively_safe(fabric, good | {"opensm.mcfdbs": others["opensm.mcfdbs"]})


def test_no_damaged_dump_is_wrongly_called_safe(tmp_path):
    verdicts = Counter(try_seed(seed, tmp_path)[0] for seed in range(300))
    assert min(verdicts[each] for each in ("refused", "unsafe", "safe")) >= 30


@pytest.mark.usefixtures("opensm")
def test_ibdmchk_finds_no_loop_where_we_find_none(tmp_path):
    verdicts = Counter(try_seed(seed, tmp_path, second_opinion=True)[0] for seed in range(300, 360))
    assert verdicts["safe by ibdmchk too"] >= 15
