import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from tests.export.models import HOSTILE, NAMES, case, chain_model
from treeforge.data.schema import Column
from treeforge.export import to_dot

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def rendered(source):
    svg = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True)
    return ElementTree.fromstring(svg.stdout)


@needs_graphviz
def test_graphviz_shows_the_users_text_as_given():
    categories = (*HOSTILE[:5], "\\N")
    columns = [Column(name, "category", categories) for name in NAMES]
    model = chain_model(columns, [(k % 4, [k], False) for k in range(6)])
    texts = [text.text.strip() for text in rendered(to_dot(model)).iterfind(".//{*}text")]
    assert {*NAMES, "O'Brien", "back\\", "<b>&amp;", "$5 to $9 %s", "\\N"} <= set(texts)


@needs_graphviz
@pytest.mark.parametrize("name", ["tree", "regression", "constant", "two outputs"])
def test_graphviz_draws_every_node(name):
    model = case(name)[0]
    nodes = rendered(to_dot(model, tree=0)).findall(".//{*}g[@class='node']")
    assert len(nodes) == model.tree().node_count


def test_depth():
    assert to_dot(case("deep")[0]).count("->") == 2 * 1499
    assert "1,498 leaves below" in to_dot(case("deep")[0], max_depth=2)
