"""Importances and sizes from the forest's arrays, against those of unpacked trees."""

from dataclasses import replace

import numpy as np
import pytest

from tests.random_trees import random_model
from treeforge import RandomForestClassifier, RandomForestRegressor
from treeforge.kernels.criteria import CRITERIA, criterion_named
from treeforge.predict import importances, shapes
from treeforge.predict.importances import feature_importances

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 5))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2]


def fitted(forest, y):
    return forest.set_params(n_estimators=4).fit(X, y, RNG.uniform(0.1, 3, len(X))).model_


MODELS = {
    "two classes": lambda: fitted(RandomForestClassifier(), SIGNAL > 0),
    "impure leaves": lambda: fitted(RandomForestClassifier(max_depth=3), SIGNAL // 1),
    "many classes": lambda: fitted(RandomForestClassifier(), SIGNAL // 0.2),
    "entropy": lambda: fitted(RandomForestClassifier(criterion="entropy"), SIGNAL // 0.2),
    "class outputs": lambda: fitted(RandomForestClassifier(), X[:, :3] > 0),
    "regression": lambda: fitted(RandomForestRegressor(min_samples_leaf=4), SIGNAL),
    "numeric outputs": lambda: fitted(RandomForestRegressor(), np.tile(X[:, :3], 6)),
    "no splits": lambda: fitted(RandomForestRegressor(), np.ones(len(X))),
    "multiway and recorded": lambda: random_model(0, n_trees=4),
}


@pytest.mark.parametrize("name", MODELS)
def test_they_equal_those_of_unpacked_trees(name, monkeypatch):
    monkeypatch.setattr(importances, "_TASK_CELLS", 500)
    monkeypatch.setattr(shapes, "_TASK_NODES", 100)
    monkeypatch.setattr(shapes, "_FIRST_NODES", 2)
    model = MODELS[name]()
    trees = list(map(model.tree, range(len(model.forest))))
    total = sum(tree.compute_feature_importances() for tree in trees)
    found = feature_importances(model.forest)
    np.testing.assert_allclose(found, total / (total.sum() or 1), atol=1e-12)
    np.testing.assert_array_equal(feature_importances(model.forest, n_threads=2), found)
    assert list(map(shapes.tree_depth, model.forest.each())) == [tree.max_depth for tree in trees]
    used = {feature for tree in trees for feature in tree.feature[~tree.is_leaf]}
    assert set(np.flatnonzero(shapes.used_features(model.forest))) == used
    assert shapes.count_leaves(model.forest) == sum(tree.n_leaves for tree in trees)


@pytest.mark.parametrize("name", ["impure leaves", "many classes", "entropy", "regression"])
def test_inner_nodes_have_the_statistics_of_their_rows(name):
    y = SIGNAL if name == "regression" else np.unique(SIGNAL // 0.2, return_inverse=True)[1]
    forest = RandomForestRegressor() if name == "regression" else RandomForestClassifier()
    forest.set_params(n_estimators=1, bootstrap=False, max_depth=3 if "impure" in name else 7)
    forest.set_params(criterion="entropy" if name == "entropy" else forest.criterion)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(X))
    tree = forest.fit(X, y, weights).model_.tree(0)
    passes = forest.decision_path(X)[0].toarray().T
    columns = y[:, None] if name == "regression" else np.eye(y.max() + 1)[y]
    totals = passes @ weights
    means = passes * weights @ columns / totals[:, None]
    if name == "entropy":
        impurity = -(means * np.log2(np.where(means > 0, means, 1))).sum(axis=1)
    else:
        impurity = (passes * weights @ columns**2 / totals[:, None] - means**2).sum(axis=1)
    np.testing.assert_array_equal(tree.n_node_samples, passes.sum(axis=1))
    np.testing.assert_allclose(tree.weighted_n_node_samples, totals)
    np.testing.assert_allclose(tree.flat_value, means, atol=1e-12)
    np.testing.assert_allclose(tree.impurity, impurity, atol=1e-10)


@pytest.mark.parametrize("y", [SIGNAL > 0, SIGNAL // 0.2], ids=["two classes", "many"])
def test_a_users_own_criterion_measures_the_importances(y, monkeypatch):
    class Cubic(type(criterion_named("gini"))):
        def impurity(self, shares):
            return (shares - shares**3).sum(axis=-1)

    monkeypatch.setitem(CRITERIA, "cubic", Cubic())
    gini = fitted(RandomForestClassifier(), y)  # its leaves are pure, by any criterion
    model = replace(gini, forest=replace(gini.forest, criterion="cubic"))
    expected = np.zeros(X.shape[1])
    for tree in map(model.tree, range(4)):
        cost = tree.weighted_n_node_samples * (1 - (tree.flat_value**3).sum(axis=1))
        gains = (cost - cost[tree.left] - cost[tree.right])[~tree.is_leaf]
        expected += np.bincount(tree.feature[~tree.is_leaf], gains, 5) / gains.sum() / 4
    np.testing.assert_allclose(feature_importances(model.forest), expected, atol=1e-12)
