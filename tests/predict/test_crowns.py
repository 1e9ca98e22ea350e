"""Batches that go through the crowns, against walks that do not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tests.random_trees import as_frame, naive_leaf, random_model, random_rows
from treeforge import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from treeforge.data.source import bind
from treeforge.predict import crowns, layouts
from treeforge.predict.predictor import predict_source, predictor_of


@pytest.fixture(autouse=True)
def crowns_at_once(monkeypatch):
    for name in ("_ROWS_TO_CROWN", "_ROWS_PER_NODE_TO_CROWN", "_MIN_CROWN_ROWS"):
        monkeypatch.setattr(layouts, name, 0)


def assert_crowned_like_leaves(model, X, leaves=None, n_jobs=1):
    source = bind(model.schema, X)
    leaves = predictor_of(model).leaves(source) if leaves is None else leaves
    trees = range(len(model.forest))
    expected = sum(model.tree(tree).flat_value[leaves[:, tree]] for tree in trees) / len(trees)
    assert_array_equal(predictor_of(model).answers(source, n_jobs), expected)
    assert_array_equal(predict_source(model, source, n_jobs), model.decide(expected))
    return predictor_of(model).layouts.for_values(source, 1).crown


@pytest.mark.parametrize("n_rows", [1, 9, 65, 513])
@pytest.mark.parametrize(("n_classes", "n_splits"), [(None, 0), (2, 5), (3, 1), (9, 40), (20, 9)])
def test_every_kind_of_node_equals_a_naive_walk(n_classes, n_splits, n_rows, seed):
    model = random_model(seed, n_trees=11, n_splits=n_splits, n_classes=n_classes)
    rows, trees = random_rows(seed, n_rows), list(map(model.tree, range(11)))
    leaves = np.array([[naive_leaf(tree, row) for tree in trees] for row in rows])
    assert_crowned_like_leaves(model, as_frame(rows), leaves)


def table_with_missing(rng, n_rows):
    table = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    table = table.assign(few=rng.integers(9, size=n_rows), shop=rng.integers(300, size=n_rows))
    return table.assign(shop="shop " + table["shop"].map("{:x}x".format)).mask(
        rng.random(table.shape) < 0.1
    )


@pytest.mark.parametrize("missing", ["random", "learn"])
@pytest.mark.parametrize(("max_depth", "n_classes"), [(9, 2), (9, 30), (None, 2), (None, 30)])
def test_fitted_forests_with_missing_values_and_unseen_categories(
    max_depth, n_classes, missing, seed
):
    rng = np.random.default_rng(seed)
    forest = RandomForestClassifier(19, max_depth=max_depth, missing=missing)
    forest.fit(table_with_missing(rng, 8000), rng.integers(n_classes, size=8000))
    X = table_with_missing(rng, 30_001).replace({"shop": {"shop 7x": "new"}})
    crown = assert_crowned_like_leaves(forest.model_, X, n_jobs=2)
    assert bool(crown.n_rounded_columns) == (max_depth is None)


def near_thresholds(forest, X, rng):
    tree, rows = forest.estimators_[-1].tree_, X[rng.integers(len(X), size=3000 * X.shape[1])]
    for column in range(X.shape[1]):
        thresholds = rng.choice(tree.threshold[tree.feature == column], 3000)
        sides = thresholds + rng.choice([-np.inf, 0, np.inf], 3000)
        rows[column :: X.shape[1], column] = np.nextafter(thresholds, sides)
    return rows


@pytest.mark.parametrize("offset", [0.0, -1e9, 1e-300])
def test_neighbouring_floats_are_told_apart(offset):
    rng = np.random.default_rng(0)
    X = offset + rng.normal(size=(3000, 3)) * (abs(offset) * 1e-9 or 1)
    forest = RandomForestRegressor(11).fit(X, rng.normal(size=3000))
    assert_crowned_like_leaves(forest.model_, near_thresholds(forest, X, rng))


@pytest.mark.parametrize(("n_trees", "is_whole"), [(64, True), (70, False)])
def test_crowns_shrink_when_two_digits_cannot_rank_their_thresholds(n_trees, is_whole):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    forest = ExtraTreesRegressor(n_trees).fit(X, rng.normal(size=1000))
    assert (999 * n_trees <= crowns.MAX_RANK) == is_whole
    crown = assert_crowned_like_leaves(forest.model_, near_thresholds(forest, X, rng))
    assert (not crown.n_rounded_columns) == is_whole
