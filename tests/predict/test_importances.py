"""Importances and sizes from the forest's arrays, against those of unpacked trees."""

import numpy as np
import pytest

from tests.random_trees import random_model
from treeforge import RandomForestClassifier, RandomForestRegressor
from treeforge.predict import shapes
from treeforge.predict.importances import feature_importances

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 5))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2]


def fitted(forest, y):
    return forest.set_params(n_estimators=4).fit(X, y, RNG.uniform(0.1, 3, len(X))).model_


MODELS = {
    "two classes": lambda: fitted(RandomForestClassifier(), SIGNAL > 0),
    "impure leaves": lambda: fitted(RandomForestClassifier(max_depth=3), SIGNAL // 1),
    "several slabs": lambda: fitted(RandomForestClassifier(), SIGNAL // 0.2),
    "entropy": lambda: fitted(RandomForestClassifier(criterion="entropy"), SIGNAL // 0.2),
    "class outputs": lambda: fitted(RandomForestClassifier(), X[:, :3] > 0),
    "regression": lambda: fitted(RandomForestRegressor(min_samples_leaf=4), SIGNAL),
    "numeric outputs": lambda: fitted(RandomForestRegressor(), np.tile(X[:, :3], 6)),
    "no splits": lambda: fitted(RandomForestRegressor(), np.ones(len(X))),
    "multiway and recorded": lambda: random_model(0, n_trees=4),
}


@pytest.mark.parametrize("name", MODELS)
def test_they_equal_those_of_unpacked_trees(name, monkeypatch):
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
