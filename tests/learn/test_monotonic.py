"""Monotonic leaves are the nearest to their rows that keep the constraints everywhere."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn.base import clone, is_classifier

import treeforge as tf
from treeforge.learn import monotonic

DIRECTIONS = {"a": 1, "b": -1}
LEVELS = {"a": [*range(6), np.nan], "b": [*range(4), np.nan], "c": [0, 1, 2, np.nan]}
KINDS = [*"pqrs", "new", None]


def table(seed, kinds=KINDS[:4], n_rows=400):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({name: rng.choice(levels, n_rows) for name, levels in LEVELS.items()})
    X["kind"] = rng.choice(kinds, n_rows)
    known = X.fillna(2)
    signal = known["a"] * (1 - known["c"] / 1.5) - known["b"] + 2 * (known["kind"] < "q")
    return X, (signal + rng.normal(size=n_rows)).to_numpy(), rng.uniform(0.5, 3, n_rows)


def every_row(kinds=KINDS):
    return pd.DataFrame(product(*LEVELS.values(), kinds), columns=[*LEVELS, "kind"])


def steps(by_row):
    """For each step along a constrained column, what must be the lower and the higher."""
    grid = by_row.reshape(*map(len, LEVELS.values()), -1)
    sides = (grid[:5], grid[:, 1:4]), (grid[1:6], grid[:, :3])
    return [np.concatenate([part.ravel() for part in side]) for side in sides]


def scores(model, rows):
    return model.predict_proba(rows)[:, 1] if is_classifier(model) else model.predict(rows)


def assert_monotonic(model, rows):
    low, high = steps(scores(model, rows))
    assert (low <= high + 1e-12).all()
    assert (low < high).any()


def isotonic(model, X, y, weights):
    """Each leaf's best value, from the dual of the quadratic programme."""
    leaves, size = model.apply(X), model.tree_.node_count
    totals = np.maximum(np.bincount(leaves, weights, size), 1e-9)
    means = np.bincount(leaves, weights * y, size) / totals
    pairs = np.unique(np.transpose(steps(model.apply(every_row()))), axis=0)
    rises = (np.eye(size)[pairs[:, 1]] - np.eye(size)[pairs[:, 0]]).T
    flows = nnls(rises / totals[:, None] ** 0.5, -means * totals**0.5)[0]
    return means, means + rises @ flows / totals


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("style", ["one_vs_rest", "subset"])
@pytest.mark.parametrize("kind", [tf.DecisionTreeRegressor, tf.DecisionTreeClassifier])
def test_leaves_are_the_isotonic_regression_of_their_rows(kind, style, seed, tmp_path):
    X, y, weights = table(seed)
    model = kind(monotonic_cst=DIRECTIONS, missing="learn", categorical_split=style, max_depth=6)
    y = y > 0 if is_classifier(model) else y
    model.fit(X, y, weights).save(tmp_path / "tree.tforge")
    means, best = isotonic(model, X, y, weights)
    assert np.abs(best - means)[model.apply(X)].max() > 0.01
    for tree in model, tf.load(tmp_path / "tree.tforge").prune(n_leaves=12):
        (means, best), leaves = isotonic(tree, X, y, weights), tree.apply(X)
        assert_allclose(scores(tree, X), best[leaves], atol=1e-6)
        assert_allclose(tree.model_.observed[leaves], means[leaves], atol=1e-9)
        assert tree.tree_.flat_value[0, -1] == pytest.approx(np.average(y, weights=weights))


@pytest.mark.parametrize("n_kinds", [4, 70])
@pytest.mark.parametrize("style", ["subset", "multiway"])
@pytest.mark.parametrize(
    "model",
    [
        tf.DecisionTreeRegressor(),
        tf.DecisionTreeRegressor(criterion="absolute_error", ccp_alpha=0.002),
        tf.DecisionTreeClassifier(missing="random"),
        tf.RandomForestRegressor(4, honest=True),
        tf.ExtraTreesClassifier(3),
    ],
    ids=repr,
)
def test_every_row_keeps_the_constraints(model, style, n_kinds):
    kinds = [f"{letter}{k}" for k, letter in zip(range(n_kinds), "pq" * 35, strict=False)]
    (X, y, _), rows = table(0, kinds), every_row([*kinds, "new", None])
    model = clone(model).set_params(monotonic_cst=DIRECTIONS, categorical_split=style)
    model.fit(X, y > 0 if is_classifier(model) else y)
    for tree in getattr(model, "estimators_", [model]):
        for each in tree, tree.prune(n_leaves=tree.get_n_leaves() // 2):
            low, high = steps(scores(each, rows))
            assert (low <= high + 1e-12).all()
    assert_monotonic(model, rows)


def test_a_pruned_member_of_a_bag_keeps_its_own_columns_constraints():
    X, y, _ = table(0)
    bag = tf.BaggingRegressor(tf.DecisionTreeRegressor(monotonic_cst=DIRECTIONS), 4, max_features=3)
    rows = every_row()
    for tree, own in zip(bag.fit(X, y), bag.estimators_features_, strict=True):
        low, high = steps(tree.prune(n_leaves=20).predict(rows.iloc[:, own]))
        assert (low <= high + 1e-12).all()


def test_fitted_leaves_beat_bounded_ones_which_serve_when_pairs_are_too_many(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    y = 2 * X[:, 0] + 2 * np.sin(20 * X[:, 1]) + 0.3 * rng.normal(size=3000)
    forest = tf.ExtraTreesRegressor(10, max_features=1, monotonic_cst=[1, 0])
    fitted = clone(forest).fit(X[:2000], y[:2000])
    assert_array_equal(
        clone(forest).set_params(n_jobs=1).fit(X[:2000], y[:2000]).predict(X), fitted.predict(X)
    )
    monkeypatch.setattr(monotonic, "_MOST_PAIRS", 10)
    assert (
        fitted.score(X[2000:], y[2000:])
        > forest.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) + 0.05
    )
    assert_monotonic(tf.DecisionTreeRegressor(monotonic_cst=DIRECTIONS).fit(*table(0)), every_row())
