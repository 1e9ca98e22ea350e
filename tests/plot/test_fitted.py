"""The charts of models that were really fitted, against the estimators' own results."""

import numpy as np
import pytest

from tests.tables import mixed_table
from treeforge import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
)
from treeforge.explain import oob_permutation_importance
from treeforge.plot import (
    plot_importances,
    plot_oob_curve,
    plot_pruning_path,
    plot_regions,
    plot_tree,
    tree_svg,
)

X, y = mixed_table(0)


def test_the_ring_marks_the_tree_that_prune_gives():
    model = DecisionTreeClassifier().fit(X, y)
    cost, error, ring = plot_pruning_path(model, X, y, cv=3).lines
    assert cost.get_xdata()[[0, -1]].tolist() == [1, model.get_n_leaves()]
    np.testing.assert_array_equal(error.get_ydata()[::-1], model.pruning_path(X, y, cv=3)["error"])
    assert ring.get_xdata()[0] == model.prune(X, y, cv=3).get_n_leaves()


def test_out_of_bag_charts():
    forest = RandomForestClassifier(30, oob_score=True).fit(X, y)
    assert plot_oob_curve(forest).lines[0].get_xydata()[-1].tolist() == [30, forest.oob_score_]
    result = oob_permutation_importance(forest, X, y)
    ax = plot_importances(result)
    widths = [bar.get_width() for bar in ax.patches]
    shown = dict(zip((label.get_text() for label in ax.get_yticklabels()), widths, strict=True))
    assert shown == dict(zip(X.columns, result.importances_mean, strict=True))


def test_c45_is_drawn():
    model = C45Classifier().fit(X, y)
    plot_tree(model).figure.canvas.draw()
    assert "goes down every branch" in tree_svg(model)


def test_a_tree_of_few_leaves_is_shown_whole():
    steps = np.arange(9)
    model = DecisionTreeClassifier().fit(steps[:, None], steps % 2)
    assert model.get_depth() == 8
    assert tree_svg(model) == tree_svg(model, max_depth=None)


def test_regions_refuse_a_target_of_other_outputs():
    pair = X[["n1", "n2"]]
    with pytest.raises(ValueError, match="2 output"):
        plot_regions(DecisionTreeRegressor(max_depth=2).fit(pair, y), pair, np.c_[y, y])
