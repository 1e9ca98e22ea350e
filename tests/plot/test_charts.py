from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba
from sklearn.utils import Bunch

from tests.explain.loans import loans
from tests.export.models import case, predictions
from treeforge import RandomForestClassifier
from treeforge.explain import oob_permutation_importance
from treeforge.export.colours import class_colour, tint
from treeforge.plot import plot_importances, plot_oob_curve, plot_pruning_path, plot_regions


def bars(ax):
    ax.figure.canvas.draw()
    labels = [label.get_text() for label in ax.get_yticklabels()]
    return list(zip(labels, [bar.get_width() for bar in ax.patches], strict=True))


def test_importances_are_sorted_and_cut():
    fitted = SimpleNamespace(model_=case("tree")[0], feature_importances_=np.array([1, 4, 2, 3]))
    assert bars(plot_importances(fitted, top=2)) == [("y", 4), ("shape", 3)]
    shuffled = Bunch(importances_mean=[-1, 2], importances_std=[1, 1], feature_names=["$\\x$", 7])
    assert bars(plot_importances(shuffled)) == [("7", 2), ("$\\x$", -1)]
    assert bars(plot_importances(pd.Series([1, 2], [1, 0]))) == [("0", 2), ("1", 1)]


def test_pruning_path():
    path = pd.DataFrame({"alpha": [0, 0.1, 0.3], "n_leaves": [5, 2, 1], "cost": [0, 0.2, 0.5]})
    assert plot_pruning_path(path).lines[0].get_xydata().tolist() == [[1, 0.5], [2, 0.2], [5, 0]]
    path = path.assign(error=[0.4, 0.3, 0.6], error_se=0.05, chosen=[False, True, False])
    assert plot_pruning_path(path).lines[-1].get_xydata().tolist() == [[2, 0.3]]
    by_brier = plot_pruning_path(path.assign(brier_gain=[0.1, 0.2, 0]))
    assert by_brier.lines[-1].get_label() == "chosen by Brier score: 2 leaves, alpha 0.1"
    with pytest.raises(TypeError, match="pruning_path"):
        plot_pruning_path([1, 2])


def test_oob_curve():
    ax = plot_oob_curve(pd.Series([0.5, 0.7], [1, 2]))
    assert ax.lines[0].get_xydata().tolist() == [[1, 0.5], [2, 0.7]]


def cell_centres(ax):
    corners = np.asarray(ax.collections[0].get_coordinates())
    return (corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2


@pytest.mark.parametrize("name", ["forest", "regression"])
def test_regions_show_what_predict_says(name):
    model, frame = case(name)
    frame = frame.assign(y=0.5, shape="b")
    ax = plot_regions(model, frame, predictions(model, frame)[0], features=["x", "colour"])
    ax.figure.canvas.draw()
    x, level = cell_centres(ax).T
    colour = [ax.get_yticklabels()[int(k)].get_text() for k in level]
    expected = predictions(model, pd.DataFrame({"x": x, "y": 0.5, "colour": colour, "shape": "b"}))[
        0
    ]
    if model.classes is not None:
        expected = [to_rgba(tint(class_colour(k), 0.25)) for k in expected]
    # Between neighbouring floats a cell has no width, and no centre.
    widths = np.diff(ax.collections[0].get_coordinates()[:-1, :, 0], axis=1).ravel()
    shown = ax.collections[0].get_array().reshape(np.shape(expected))
    assert len(np.unique(shown, axis=0)) > 1
    np.testing.assert_array_equal(shown[widths > 1e-9], np.array(expected)[widths > 1e-9])


@pytest.mark.parametrize("features", [None, ["x"], ["x", "z"], ["x", 0]])
def test_regions_need_two_columns(features):
    with pytest.raises(ValueError, match="features"):
        plot_regions(*case("tree"), features=features)


def test_importances_name_their_measure_and_show_noise():
    X, late, _ = loans(400)
    forest = RandomForestClassifier(20).fit(X, late)
    assert plot_importances(forest).get_xlabel() == "share of the impurity removed"
    ax = plot_importances(forest, X, late, n_repeats=1)
    table = oob_permutation_importance(forest, X, late, n_repeats=1).table
    assert ax.get_xlabel() == "out-of-bag fall in AUC when shuffled"
    assert bars(ax) == list(table["importance"].items())
    np.testing.assert_allclose(
        np.array(ax.collections[0].get_segments())[..., 0], table[["low", "high"]]
    )
    colours = [bar.get_facecolor() for bar in ax.patches]
    assert [colour == colours[0] for colour in colours] == table["above_noise"].tolist()
    assert not table["above_noise"].all()
    with pytest.raises(TypeError, match="both"):
        plot_importances(forest, X)
