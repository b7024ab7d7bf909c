from collections import Counter

from routegen.engines import ENGINES
from tests.robustness.random_fabrics import check


def test_every_engine_is_safe_and_the_verdict_on_corrupted_tables_is_the_naive_one(tmp_path):
    tally = sum((check(seed, tmp_path) for seed in range(60)), Counter())
    assert all(tally[f"{engine} safe"] for engine in ENGINES)
    assert all(tally[f"corrupted: {verdict}"] for verdict in ("still safe", "credit_loop", "undelivered", "multicast"))
