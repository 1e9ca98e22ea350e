"""The default treatment of missing values loses no signal."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeRegressor

import treeforge as tf


@pytest.mark.parametrize(
    "estimator",
    [
        tf.DecisionTreeClassifier,
        tf.ID3Classifier,
        tf.RandomForestClassifier,
        tf.ExtraTreesClassifier,
        tf.BaggingClassifier,
        tf.RandomForestRegressor,
    ],
)
@pytest.mark.parametrize("filled", ["Y", 1.5, True, pd.Timestamp("2020-01-01")], ids=repr)
def test_a_column_that_is_filled_or_blank(estimator, filled):
    X, y = pd.DataFrame({"flag": [filled, None] * 500}), [1, 0] * 500
    assert estimator().fit(X, y).score(X, y) == 1


def test_exclusive_or_with_being_missing():
    X = np.array([[0, 1], [0, np.nan], [1, 1], [1, np.nan]] * 10)
    y = [0, 1, 1, 0] * 10
    assert tf.DecisionTreeClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("n_classes", [2, 5])
def test_being_missing_is_a_split_where_it_tells(n_classes):
    random = np.random.default_rng(0)
    y = random.integers(n_classes, size=600)
    x = np.where(y == 1, np.nan, random.normal(size=600))
    tree = tf.DecisionTreeClassifier(max_depth=1).fit(x[:, None], y).tree_
    assert tree.threshold[0] == np.inf


@pytest.mark.parametrize("n_classes", [2, 5])
def test_missing_values_that_tell_nothing_are_assigned_at_random(n_classes):
    random, n_same = np.random.default_rng(0), 0
    for _ in range(40):
        X, y = random.normal(size=(300, 1)), random.integers(n_classes, size=300)
        X[:30] = np.nan
        auto, drawn = (
            tf.DecisionTreeClassifier(max_depth=1, missing=missing).fit(X, y).tree_
            for missing in ("auto", "random")
        )
        n_same += np.array_equal(auto.value, drawn.value)
    assert n_same >= 36


def test_censored_values():
    random = np.random.default_rng(0)
    X = random.normal(size=(10_000, 20))
    y = (X[:, :5] > 1).sum(axis=1) + 0.3 * X[:, 5] + 0.3 * random.normal(size=len(X)) > 0.8
    X[(X > 1) & (random.random(X.shape) < 0.7)] = np.nan

    def brier(**options):
        forest = tf.RandomForestClassifier(**options).fit(X[:5000], y[:5000])
        return np.mean((forest.predict_proba(X[5000:])[:, 1] - y[5000:]) ** 2)

    assert brier() < 1.03 * brier(missing="learn") < 0.6 * brier(missing="random")


def test_one_tree_on_values_missing_at_random():
    def score(seed, **options):
        X, y = make_friedman1(8000, noise=1, random_state=seed)
        X[np.random.default_rng(seed).random(X.shape) < 0.1] = np.nan
        tree = tf.DecisionTreeRegressor(max_depth=10, **options).fit(X[:4000], y[:4000])
        return tree.score(X[4000:], y[4000:])

    assert sum(score(seed) - score(seed, missing="learn") for seed in range(20)) >= 0


def test_learn_sends_a_first_missing_value_where_scikit_learn_does(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(300, 1)).astype(np.float32), random.normal(size=300)
    for weights in (random.integers(1, 9, 300), random.random(300)):
        ours = tf.DecisionTreeRegressor(missing="learn").fit(X, y, weights).tree_
        theirs = DecisionTreeRegressor().fit(X, y, weights).tree_
        found, expected = (
            sorted(
                zip(
                    tree.n_node_samples,
                    tree.value.ravel().round(9),
                    tree.missing_go_to_left,
                    strict=True,
                )
            )
            for tree in (ours, theirs)
        )
        assert [node for node in found if node[0] > 1] == [node for node in expected if node[0] > 1]
