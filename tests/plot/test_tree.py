from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest

from tests.export.models import CASES, HOSTILE, NAMES, case, chain, chain_model
from tests.random_trees import random_model
from treeforge.data.schema import Column, Schema
from treeforge.export.view import TreeView
from treeforge.kernels.trees import LEAF, MULTIWAY
from treeforge.model.fitted import Model
from treeforge.model.packing import pack
from treeforge.plot import plot_tree, tree_svg
from treeforge.plot.artists import measure
from treeforge.plot.layout import tree_scene
from treeforge.plot.shapes import wrapped


def texts_of(svg):
    return [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def long_names(seed):
    model = random_model(seed, n_splits=9, n_classes=(None, 3, 26)[seed % 3])
    columns = [
        replace(c, name=f"{c.name} " * 9, categories=tuple(f"{v} " * 12 for v in c.categories))
        for c in model.schema.columns
    ]
    return replace(model, schema=Schema(tuple(columns), True))


@pytest.mark.parametrize("seed", range(3))
def test_no_drawn_text_overlaps_another_or_leaves_the_axes(seed):
    ax = plt.subplots(figsize=(9, 9), dpi=150)[1] if seed == 1 else None
    ax = plot_tree(long_names(seed), ax=ax)
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) > 20
    assert not any(a.overlaps(b) for a, b in combinations([box.padded(-1) for box in boxes], 2))
    assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)


@pytest.mark.parametrize("seed", range(9))
def test_no_card_overlaps_another(seed):
    view = TreeView(long_names(seed))
    cards = [box for box in tree_scene(view, None, True, measure).boxes if box.radius == 4]
    assert len(cards) == view.tree.node_count
    for a, b in combinations(cards, 2):
        across = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
        assert across < 0 or min(a.y + a.height, b.y + b.height) < max(a.y, b.y)


@pytest.mark.parametrize("name", CASES)
def test_every_kind_of_model_has_a_picture(name):
    assert any("row" in text for text in texts_of(tree_svg(case(name)[0], tree=0)))


@pytest.mark.filterwarnings("ignore:Glyph")
def test_users_text_stays_text():
    categories = (*HOSTILE[:5], "$\\frac$", "\x01")
    columns = [Column(name, "category", categories) for name in NAMES]
    model = chain_model(columns, [(k % 4, [k], False) for k in range(7)], classes=("<script>", "_"))
    expected = {*NAMES, "<script>", "O'Brien", "<b>&amp;", "$\\frac$", "\\x01"}
    assert expected <= set(texts_of(tree_svg(model, max_depth=None)))
    ax = plot_tree(model, max_depth=None)
    ax.figure.canvas.draw()
    assert expected <= {text.get_text() for text in ax.texts}


def test_a_deep_tree_is_cut_or_refused():
    assert "1,495 leaves below" in texts_of(tree_svg(case("deep")[0]))
    with pytest.raises(ValueError, match="smaller max_depth"):
        tree_svg(case("deep")[0], max_depth=None)


def test_a_wide_root_shows_its_largest_branches():
    star, n = chain([(0, 0.5, False)] * 50), 100
    tree = replace(
        star,
        kind=np.array([MULTIWAY] + [LEAF] * n, np.uint8),
        left=np.array([1] + [-1] * n, np.int32),
        missing_child=np.array([1] + [-1] * n, np.int32),
        level_start=np.array([0] + [n] * (n + 1)),
        levels=np.arange(n, dtype=np.int32),
        n_node_samples=np.array([5050, *range(1, n + 1)], np.int32),
    )
    schema = Schema((Column("c", "category", tuple(f"k{k}" for k in range(n))),), True)
    texts = texts_of(tree_svg(Model(schema, pack([tree], "gini"), (np.arange(2),))))
    assert {"k99", "k77", "77 more branches", "3,003 rows"} <= set(texts)
    assert "k76" not in texts


def test_wrapping_keeps_both_ends_of_a_name():
    assert wrapped("months_since_the_last_payment") == ["months_since_the_last_", "payment"]
    lines = wrapped("first " + "word " * 50 + "last")
    assert len(lines) == 3
    assert lines[0].startswith("first")
    assert lines[-1].endswith("last")
