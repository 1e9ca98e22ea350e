import numpy as np
import pandas as pd
import pytest

from tests.explain.loans import loans
from treeforge import RandomForestClassifier, RandomForestRegressor
from treeforge.explain import partial_dependence
from treeforge.plot import plot_partial_dependence

X, LATE, RISK = loans()
X["town"] = [f"town {number % 35}" for number in range(len(X))]
X["signed"] = X["opened"].dt.tz_localize("Asia/Tokyo")


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(5).fit(X, LATE)


def tick_labels(axis):
    axis.figure.canvas.draw()
    return [label.get_text() for label in axis.get_ticklabels()]


@pytest.mark.parametrize("column", ["rate", "purpose", "signed", "secured", "waited"])
def test_the_curve_and_the_missing_point_are_the_tables(forest, column):
    ax = plot_partial_dependence(forest, X, column)
    shown = np.concatenate([own.lines[-1].get_ydata() for own in (ax, *ax.child_axes)])
    np.testing.assert_array_equal(shown, partial_dependence(forest, X, column)["prediction"])
    assert [tick_labels(own.xaxis) for own in ax.child_axes] == [["missing"]] * X[column].hasnans
    assert ax.get_ylabel() == "mean probability of late"


def test_axes_show_the_users_own_values(forest):
    def labels(column):
        return tick_labels(plot_partial_dependence(forest, X, column).xaxis)

    assert labels("purpose") == ["$5 to $9", "car", "debt", "home"]
    assert "Jan 2021" in labels("opened")
    ax = plot_partial_dependence(forest, X, "town")
    assert ax.get_xlabel() == "town (the 30 commonest of 35)"
    assert {f"town {number}" for number in range(25)} < set(tick_labels(ax.xaxis))


def test_single_rows_have_their_own_curves(forest):
    ax = plot_partial_dependence(forest, X[:7], "term", kind="individual")
    expected = partial_dependence(forest, X[:7], "term", kind="individual")["prediction"]
    np.testing.assert_array_equal(np.ravel([line.get_ydata() for line in ax.lines]), expected)
    assert len(plot_partial_dependence(forest, X, "term", kind="both", subsample=3).lines) == 4


def test_a_pair_is_a_map_with_strips_for_missing(forest):
    pair = {"column": ["rate", "opened"], "grid_resolution": 4}
    ax = plot_partial_dependence(forest, X, **pair)
    main, top, right, corner = (
        own.collections[0].get_array().T for own in (ax, *ax.child_axes[:3])
    )
    expected = partial_dependence(forest, X, **pair)["prediction"]
    np.testing.assert_array_equal(np.block([[main, top], [right, corner]]).ravel(), expected)


def test_few_categories_or_classes_get_a_curve_each(forest):
    ax = plot_partial_dependence(forest, X, ["grade", "term"])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["C", "B", "A"]
    expected = partial_dependence(forest, X, ["grade", "term"])["prediction"]
    np.testing.assert_array_equal(np.ravel([line.get_ydata() for line in ax.lines]), expected)

    three = RandomForestClassifier(2).fit(X, pd.qcut(RISK, 3, labels=["_a", "b", "c"]))
    legend = plot_partial_dependence(three, X, "term").get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["_a", "b", "c"]
    with pytest.raises(ValueError, match="target="):
        plot_partial_dependence(three, X, "term", kind="both")


def test_one_row_and_no_value():
    model = RandomForestRegressor(2).fit(X, RISK)
    row = X.dropna()[:1]
    plot_partial_dependence(model, row, ["opened", "rate"]).figure.canvas.draw()
    with pytest.raises(ValueError, match="'rate' has no value"):
        plot_partial_dependence(model, X.assign(rate=np.nan), "rate")
