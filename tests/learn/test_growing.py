import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from treeforge import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from treeforge.learn import builder, growing
from treeforge.learn.sampling import Sampling
from treeforge.threads import ordered_map


def assert_same_trees(first, second):
    for name, array in first.model_.forest.arrays.items():
        np.testing.assert_array_equal(array, second.model_.forest.arrays[name], name)


def table(n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "level": rng.integers(0, 12, n_rows)})
    y = (X["x"] + np.sin(X["level"]) + rng.normal(size=n_rows)).round().astype(int)
    return X.astype({"level": str}), y


@pytest.mark.parametrize("style", ["one_vs_rest", "subset", "multiway"])
def test_a_tree_grown_in_subtrees_equals_one_grown_whole(style, monkeypatch):
    X, y = table(3000)
    whole = DecisionTreeClassifier(categorical_split=style).fit(X, y)
    monkeypatch.setattr(builder, "_MIN_SHARED_CELLS", 0)
    assert_same_trees(whole, DecisionTreeClassifier(categorical_split=style, n_jobs=3).fit(X, y))


def test_batches_do_not_change_the_trees(monkeypatch):
    X, y = table(500)
    together = RandomForestClassifier(9).fit(X, y)
    monkeypatch.setattr(growing, "_BATCH_CELLS", (1, 1))
    assert_same_trees(together, RandomForestClassifier(9).fit(X, y))


def test_missing_values_are_shared_out_in_proportion_and_later_follow_the_heavier_child():
    x = np.r_[np.zeros(1000), np.ones(3000), np.full(8000, np.nan)]
    model = DecisionTreeRegressor(max_depth=1, missing="random")
    model.fit(x[:, None], np.nan_to_num(x, nan=0.5))
    left, right = model.tree_.n_node_samples[1:]
    assert left + right == len(x)
    assert left - 1000 == pytest.approx(2000, abs=4 * (8000 * 0.25 * 0.75) ** 0.5)
    assert model.apply([[np.nan]]) == [2]


def test_a_bootstrap_leaves_out_a_share_of_one_over_e():
    counts = Sampling(0, 100_000, 100_000).counts(3)
    assert counts.sum() == 100_000
    assert (counts == 0).mean() == pytest.approx(np.exp(-1), abs=0.005)


def test_weights_are_the_chances_of_being_drawn():
    weights = np.array([0, 1, 0, 0, 5, 2, 1e-9, 0])
    counts = Sampling(0, 8, 80_000, weights, sets_aside=False).counts(0)
    assert counts[weights < 1].sum() == 0
    assert counts == pytest.approx(weights * 10_000, rel=0.03, abs=0.01)


@pytest.mark.parametrize("n_threads", [1, 2, 8])
def test_threads_keep_order_and_pass_on_errors(n_threads):
    assert list(ordered_map(lambda n: n * n, range(100), n_threads)) == [n * n for n in range(100)]
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda n: 1 / (n - 40), range(100), n_threads))


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("missing", ["auto", "learn", "random", None])
@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_a_sparse_table_gives_the_trees_of_a_dense_one(n_classes, missing, splitter, seed):
    rng = np.random.default_rng([seed, n_classes])
    X = rng.normal(size=(5000, 12)).round(2) * (rng.random((5000, 12)) < 0.2)
    y = X[:, :3].sum(axis=1) + rng.normal(size=5000)
    X[rng.random(X.shape) < 0.02 * bool(missing)] = np.nan
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    y = y.round().astype(int) % n_classes if n_classes else y
    model = kind(splitter=splitter, missing=missing or "auto", max_features=10)
    assert_same_trees(clone(model).fit(X, y), model.fit(sparse.csr_array(X), y))
