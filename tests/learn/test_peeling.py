"""No tree takes off one row or one category at a time for thousands of levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import treeforge as tf
from tests.tables import assert_same_trees
from treeforge.kernels.trees import SUBSET


def coded(n_categories, n_rows):
    codes = np.arange(n_rows) % n_categories
    labels = np.random.default_rng(0).integers(3, size=n_categories)
    return pd.DataFrame({"code": pd.Categorical(codes)}), labels[codes]


def group_sizes(tree, where=True):
    return np.diff(tree.level_start)[(tree.kind == SUBSET) & where]


@pytest.mark.parametrize(
    "estimator",
    [
        tf.DecisionTreeClassifier(),
        tf.DecisionTreeClassifier(criterion="gain_ratio", missing="learn"),
        tf.DecisionTreeRegressor(),
        tf.DecisionTreeRegressor(max_leaf_nodes=10**6),
        tf.RandomForestRegressor(2, bootstrap=False),
        tf.ExtraTreesClassifier(2),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("n_categories", "n_rows"), [(300, 900), (5000, 5000), (2000, 70_000)])
def test_many_categories_leave_in_groups(estimator, n_categories, n_rows):
    X, y = coded(n_categories, n_rows)
    if estimator.missing == "learn":
        X = X.mask(X == 7)
    model = clone(estimator).fit(X, y)
    tree = model.model_.tree(0)
    assert tree.max_depth < 100
    assert set(group_sizes(tree, tree.depth <= 8)) == {1}
    assert_array_equal(model.predict(X), y)
    assert_same_trees(clone(estimator).set_params(n_jobs=1).fit(X, y), model)


def test_depth_has_no_jump_at_any_number_of_categories():
    counts = [*range(40, 200, 8), 500, 999, 1000, 1001, 1100]
    depths = [tf.DecisionTreeClassifier().fit(*coded(n, 3 * n)).get_depth() for n in counts]
    assert max(depths) < 70
    assert np.abs(np.diff(depths)).max() < 20


def test_one_column_never_changes_the_rule_for_another():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            name: pd.Categorical(random.integers(n, size=6000))
            for name, n in [("a", 60), ("b", 1100)]
        }
    )
    tree = tf.DecisionTreeRegressor().fit(X, random.normal(size=6000)).tree_
    assert set(group_sizes(tree, tree.feature == 0)) == {1}
    assert tree.depth[tree.feature == 0].max() > 16
    assert group_sizes(tree, tree.feature == 1).max() > 1


@pytest.mark.parametrize("categorical_split", ["one_vs_rest", "subset"])
def test_an_unrelated_column_of_many_categories_costs_little(categorical_split):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(12_000, 3)), columns=list("abc"))
    y = X["a"] + np.sin(2 * X["b"]) + 1.3 * random.normal(size=len(X))

    def score(X):
        forest = tf.RandomForestRegressor(20, categorical_split=categorical_split)
        return forest.fit(X[:6000], y[:6000]).score(X[6000:], y[6000:])

    assert (
        score(X.assign(code=pd.Categorical(random.integers(1100, size=len(X))))) > score(X) - 0.02
    )


def test_absolute_error_stops_where_nothing_moves_the_median():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 5))
    y = np.where(random.random(len(X)) < 0.8, 0, random.exponential(1000, len(X)))
    model = tf.DecisionTreeRegressor(criterion="absolute_error").fit(X[:16_000], y[:16_000])
    assert model.get_depth() < 40
    assert np.abs(model.predict(X[16_000:]) - y[16_000:]).mean() < 1.01 * y[16_000:].mean()


@pytest.mark.parametrize("criterion", ["gini", "entropy", "gain_ratio"])
def test_alternating_labels_are_not_peeled_to_the_end(criterion):
    X, y = np.arange(6000)[:, None], np.arange(6000) % 2
    model = tf.DecisionTreeClassifier(criterion=criterion).fit(X, y)
    assert model.get_depth() < 1600
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize(
    "estimator",
    [
        *(tf.DecisionTreeClassifier(criterion=name) for name in ("gini", "entropy", "gain_ratio")),
        *(
            tf.DecisionTreeRegressor(criterion=name)
            for name in ("squared_error", "poisson", "absolute_error")
        ),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("n_columns", "n_values"), [(2, 2), (11, 2), (2, 80)])
def test_exclusive_or_is_learnt(estimator, n_columns, n_values):
    X = np.indices([n_values] * n_columns).reshape(n_columns, -1).T
    y = 1 + (n_values <= 2 * X).sum(axis=1) % 2
    assert_array_equal(clone(estimator).fit(X, y).predict(X), y)
