import pytest

import routegen
from routegen.formats.hostlist import expand


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("node[9-11]", "node9 node10 node11"),
        ("n[08-10,3,1-2]", "n08 n09 n10 n3 n1 n2"),
        ("z, r[2,1]n[1-2]-ib,a", "z r2n1-ib r2n2-ib r1n1-ib r1n2-ib a"),
        ("rack[a,b]*", "rack[a,b]*"),
    ],
)
def test_names_come_in_the_order_written(text, names):
    assert expand(text) == names.split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("node[1-99999999999]", "over the limit"),
        ("n[1-300]x[1-300]", "over the limit"),
        ("n[16-1]", "not a node list"),
        ("n[1-016]", "not a node list"),
        (f"n[1-{'9' * 5000}]", "not a node list"),
    ],
    ids=range(5),
)
def test_refusals(text, message):
    with pytest.raises(routegen.InputError, match=message):
        expand(text)
