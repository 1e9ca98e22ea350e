"""Small subtrees grown in a block are the ones that the general search grows."""

import numpy as np
import pytest
from sklearn.base import clone

import treeforge as tf
from tests.tables import assert_same_trees, mixed_table
from treeforge.learn import builder, plan


@pytest.mark.parametrize("n_classes", [2, 3, 40, None])
@pytest.mark.parametrize("kind", ["DecisionTree", "RandomForest"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_features": 2, "missing": "random"},
        {"max_features": None, "missing": "learn", "categorical_split": "subset"},
        {"min_samples_leaf": 3, "min_impurity_decrease": 1e-4},
        {"min_weight_fraction_leaf": 0.003, "max_depth": 9},
    ],
    ids=str,
)
def test_the_same_trees(n_classes, kind, options, seed, monkeypatch):
    random = np.random.default_rng([seed, n_classes or 0, len(options)])
    X, y = mixed_table(
        seed, 900, missing_share=random.choice([0, 0.03]), n_classes=n_classes or 200
    )
    X["code"] = random.integers(300, size=len(X))
    X = X.astype({"code": "category"}).assign(few=random.integers(3, size=len(X)), constant=1)
    y = y if n_classes else np.exp(y / 10) * random.choice([1e-30, 1, 1e30])
    model = getattr(tf, kind + ("Classifier" if n_classes else "Regressor"))(**options)
    if kind == "RandomForest":
        model.set_params(n_estimators=3)
    weights = random.choice([0, 1, 2, 300], len(X), p=[0.1, 0.6, 0.28, 0.02])
    found = clone(model).fit(X, y, weights)
    monkeypatch.setattr(builder, "plan_for", plan.Plan)
    monkeypatch.setattr(plan, "subtree_kernel", lambda *arguments: None)
    assert_same_trees(found, clone(model).fit(X, y, weights))
