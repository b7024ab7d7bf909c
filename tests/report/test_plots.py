from xml.etree import ElementTree

import numpy as np
import pytest

import routegen
from routegen.report.plots import line_plot, save_plot

NAMES = [r"$\nonsense{$", "_first", "<script>", "交换机"]


def plot():
    return line_plot({name: ([1, 2, 3], [5, None, 9]) for name in NAMES}, "$x$", "$y$", "a\x1b$b$")


def test_text_stays_text_and_none_is_a_gap(tmp_path):
    save_plot(figure := plot(), tmp_path / "plot.svg")
    texts = {each.text for each in ElementTree.parse(tmp_path / "plot.svg").iterfind(".//{*}text")}
    assert texts >= {*NAMES, "$x$", "$y$", r"a\x1b$b$"}
    np.testing.assert_equal(figure.axes[0].lines[0].get_ydata(), [5, np.nan, 9])
    assert figure.axes[0].get_ylim()[0] == 0


@pytest.mark.parametrize(("name", "start"), [("a.svg", b"<?xml"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_the_same_plot_gives_the_same_file(tmp_path, name, start):
    for folder in "12":
        save_plot(plot(), tmp_path / folder / name)
    assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "2" / name).read_bytes()
    assert (tmp_path / "1" / name).read_bytes().startswith(start)


def test_a_wrong_name_or_place_is_a_clear_error(tmp_path):
    with pytest.raises(routegen.InputError, match=r"a\.doc: .* \.svg, \.png, \.pdf"):
        save_plot(plot(), tmp_path / "a.doc")
    (tmp_path / "file").touch()
    with pytest.raises(routegen.OutputError, match="cannot write"):
        save_plot(plot(), tmp_path / "file" / "a.svg")
