"""What people bring by accident is fitted without quadratic work, or refused with the cause."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import treeforge as tf
from tests.tables import assert_same_trees
from treeforge.kernels.criteria import deviance
from treeforge.learn import builder, wiring

CLASSIFIERS = [
    tf.DecisionTreeClassifier(),
    tf.RandomForestClassifier(2),
    tf.ID3Classifier(),
    tf.C45Classifier(),
]


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.arange(2000) / 7, "continuous.*regressor"),
        (np.arange(2000), "2,000 classes in 2,000 rows.*regressor"),
        (np.arange(2000).astype(str), "2,000 classes in 2,000 rows.*identifier"),
        (np.arange(60_000) // 3, "20,000 classes; the limit is 10,000"),
    ],
)
def test_a_quantity_is_not_taken_for_classes(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        clone(estimator).fit(np.arange(len(y))[:, None], y)


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
def test_a_thousand_classes(estimator):
    y = np.arange(20_000) // 20
    assert_array_equal(clone(estimator).fit(y[:, None], y).predict(y[:, None]), y)


@pytest.mark.parametrize("estimator", [tf.ID3Classifier(), tf.C45Classifier()], ids=repr)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_sweep_for_many_classes_finds_the_same_cuts(estimator, is_weighted, seed, monkeypatch):
    random = np.random.default_rng(seed)
    X = random.normal(size=(1500, 3)).round(2)
    y = (X[:, 0] * 10 + random.normal(size=1500) * 8).astype(int)
    if isinstance(estimator, tf.ID3Classifier) and is_weighted:
        y = np.c_[y, y // 5]
    weights = random.random(1500) + 0.5 if is_weighted else None
    found = clone(estimator).fit(X, y, weights)
    monkeypatch.setattr(builder, "wiring_for", wiring.Wiring)
    monkeypatch.setattr(deviance, "FEW_CLASSES", 10**6)
    assert_same_trees(found, clone(estimator).fit(X, y, weights))


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
def test_ten_thousand_columns(estimator):
    y = np.arange(60) % 2
    X = np.zeros((60, 10_000))
    X[:, -1] = y
    model = clone(estimator).fit(X, y)
    assert model.feature_importances_[-1] == 1
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize(
    "estimator",
    [tf.C45Classifier(), tf.C45Classifier(ccp_alpha=1e-9), tf.ID3Classifier(ccp_alpha=1e-9)],
    ids=repr,
)
def test_pruning_holds_no_table_of_nodes_by_classes(estimator):
    y = np.arange(12_000) // 3
    model = clone(estimator).fit(y[:300, None], y[:300])  # compiling takes memory too
    tracemalloc.start()
    try:
        model.fit(y[:, None], y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    forest = model.model_.forest
    assert forest.node_count > 1000
    assert peak < forest.node_count * forest.width * 8 / 4
