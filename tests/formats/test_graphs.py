import networkx as nx
import pytest
from hypothesis import given

import routegen
from tests.support import naive
from tests.support.fabrics import fabrics


def content(fabric):
    return dict(fabric.nodes), fabric.cables, dict(fabric.addresses)


@given(fabrics)
def test_networkx_and_graphml_lose_nothing(tmp_path_factory, fabric):
    assert content(routegen.from_networkx(routegen.to_networkx(fabric))) == content(fabric)
    file = tmp_path_factory.mktemp("graph") / "fabric.graphml.gz"
    routegen.write_fabric(fabric, file)
    assert content(routegen.read_fabric(file)) == content(fabric)


@pytest.mark.parametrize(("name", "write"), [("g.edges", nx.write_edgelist), ("g.GraphML", nx.write_graphml)])
def test_files_that_networkx_wrote(tmp_path, name, write):
    write(nx.petersen_graph(), tmp_path / name)
    fabric = routegen.read_fabric(tmp_path / name, hosts=3)
    assert nx.is_isomorphic(naive.switch_graph(fabric), nx.MultiGraph(nx.petersen_graph()))
    assert len(fabric.hosts) == 30


def test_an_edge_list_keeps_the_shape_and_networkx_reads_it(tmp_path):
    fabric = routegen.generate("fattree2:3x2", hosts=5, parallel=2, rate="2xNDR")
    routegen.write_fabric(fabric, tmp_path / "tree.edges")
    assert routegen.describe(routegen.read_fabric(tmp_path / "tree.edges")) == routegen.describe(fabric)
    assert nx.read_edgelist(tmp_path / "tree.edges", create_using=nx.MultiGraph).number_of_edges() == 12


def test_an_edge_list_as_people_type_it(tmp_path):
    (tmp_path / "typed.edges").write_text("Source,Target\r\n\r\n a , b \r\nb\tc  1xqdr # slow\r\n")
    assert routegen.describe(routegen.read_fabric(tmp_path / "typed.edges"))["rates"] == {"4xEDR": 4, "1xQDR": 1}


@pytest.mark.parametrize("line", ["# hosts c 4 # gpu", "#Hosts: c=4", "a c # hosts c 4", "## hosts, c, 4"])
def test_no_line_about_hosts_is_passed_over(tmp_path, line):
    (tmp_path / "g.edges").write_text(f"# hosts are listed below\na b\nb c\n# hosts a 4\n{line}\n")
    assert len(routegen.read_fabric(tmp_path / "g.edges").hosts) == 8


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.edges", "a b\nc\n", "g.edges:2: expected two"),
        ("g.edges", "a b 7\n", "g.edges:1: expected two"),
        ("g.edges", "a b 4xGDR\n", "g.edges:1: '4xGDR' is no link rate"),
        ("g.edges", "a b\n# hosts a 4 b 2\n", "g.edges:2: expected `# hosts"),
        ("g.edges", "a b\n# hosts a 4\n# hosts a 2\n", "g.edges:3: an earlier line"),
        ("g.graphml", "<graphml><graph><node id='a'/></graph><graph/></graphml>", "holds 2 graphs"),
        ("g.edges", "# nothing\n", "no cable"),
        ("g.graphml", "<graphml>\n<graph>\n</graphml>", "g.graphml:3: .*XML"),
        ("g.graphml", "<html/>", "not usable GraphML"),
    ],
)
def test_bad_graph_files(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(routegen.InputError, match=message):
        routegen.read_fabric(tmp_path / name)


def test_graphs_past_the_limits_or_with_bad_attributes():
    with pytest.raises(routegen.InputError, match="needs port 255"):
        routegen.from_networkx(nx.star_graph(254))
    with pytest.raises(routegen.InputError, match="no link rate"):
        routegen.from_networkx(nx.Graph([(0, 1, {"rate": "fast"})]))
