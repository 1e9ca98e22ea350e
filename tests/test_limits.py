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


# The tests below run with bounds checks too. Each stands at the edge of a limit or of a reserve.


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("n_classes", [9999, 10_000])
def test_the_most_classes(estimator, n_classes, seed):
    rng, y = np.random.default_rng(seed), np.arange(2 * n_classes) % n_classes
    X = np.column_stack([y + rng.random(len(y)) / 2, rng.random(len(y))])
    model = clone(estimator).fit(X, y)
    assert model.model_.tree(0).weighted_n_node_samples[0] == len(y)
    assert np.median(np.abs(model.predict(X[:500]) - y[:500])) <= 1


@pytest.mark.parametrize("max_depth", [1, None])
def test_the_most_outputs(max_depth, seed):
    rng = np.random.default_rng(seed)
    X, y = np.arange(12.0)[:, None], rng.normal(size=(12, 65_535))
    model = tf.DecisionTreeRegressor(max_depth=max_depth).fit(X, y)
    leaves = model.apply(X)
    np.testing.assert_allclose(model.predict(X[:1])[0], y[leaves == leaves[0]].mean(0), atol=1e-12)


@pytest.mark.parametrize("n_classes", [0, 2, 3, 16, 17, 64, 65, 128, 129])
@pytest.mark.parametrize("n_values", [255, 256, 257, 2500])
@pytest.mark.parametrize("is_categorical", [False, True])
def test_the_edges_of_bins_and_lanes(n_classes, n_values, is_categorical, seed):
    rng = np.random.default_rng([seed, n_classes, n_values])
    n_rows, n_columns = rng.choice([2047, 2048, 2049, 2600]), rng.choice([1, 4, 5, 8, 9])
    X = np.column_stack([rng.permutation(n_rows) % n_values for _ in range(n_columns)]) * 1.0
    y = X[:, 0].astype(int) * 7 % (n_classes or 1000)
    if rng.random() < 0.5:
        X[X == 3] = np.nan
    kind = tf.DecisionTreeClassifier if n_classes else tf.DecisionTreeRegressor
    splitter, categorical = rng.choice(["best", "best", "random"]), [0] * is_categorical
    model = kind(
        splitter=splitter, missing="learn", categorical_features=categorical or "from_dtype"
    )
    assert_array_equal(model.fit(X, y).predict(X), y)


@pytest.mark.parametrize("size", [1e-100, 1e100])
@pytest.mark.parametrize("weight", [1e-40, 1, 32, 33, 2**21, 1e40])
@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "gamma", "gini", "entropy"])
def test_the_extremes_of_targets_and_weights(size, weight, criterion, seed):
    X = np.random.default_rng(seed).normal(size=(3000, 2))
    is_high, is_for_classes = X[:, 1] > 0.3, criterion in ("gini", "entropy")
    kind = tf.DecisionTreeClassifier if is_for_classes else tf.DecisionTreeRegressor
    y = is_high if is_for_classes else size * np.where(is_high, 1, 0.5)
    for n_rows in 50, 3000:
        model = kind(criterion=criterion).fit(X[:n_rows], y[:n_rows], np.full(n_rows, weight))
        assert model.get_n_leaves() == 2
        assert_array_equal(model.predict(X[:n_rows]), y[:n_rows])
