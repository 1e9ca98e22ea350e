"""Every split is as good as the best that an exhaustive search finds."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests import naive_splits
from tests.random_trees import naive_child
from treeforge import DecisionTreeClassifier, DecisionTreeRegressor
from treeforge.data.source import bind
from treeforge.learn import builder, wiring

# criterion, classes (None in regression), outputs
TASKS = [
    ("gini", 2, 1),
    ("gini", 5, 1),
    ("gini", 40, 1),
    ("gini", 3, 2),
    ("entropy", 2, 1),
    ("entropy", 6, 1),
    ("entropy", 3, 2),
    ("squared_error", None, 1),
    ("squared_error", None, 3),
    ("poisson", None, 1),
    ("poisson", None, 2),
    ("absolute_error", None, 1),
    ("absolute_error", None, 2),
    ("squared_error", None, 11),
    ("gamma", None, 1),
    ("entropy", 40, 1),
]


def make_targets(rng, signal, task):
    criterion, n_classes, n_outputs = task
    noisy = signal[:, None] * rng.choice([0, 0.3, 3]) + rng.normal(size=(len(signal), n_outputs))
    if n_classes:
        return (noisy.argsort(0).argsort(0) / len(signal)) ** rng.choice([1, 3]) * n_classes // 1
    if criterion == "poisson":
        return rng.poisson(np.exp(noisy.clip(-2, 2))) + (np.arange(len(signal)) == 0)[:, None]
    if criterion == "gamma":
        return np.exp(noisy.clip(-5, 5))
    return noisy ** rng.choice([1, 3]) if rng.random() < 0.7 else noisy.round()


def make_weights(rng, n_rows):
    choices = [np.ones(n_rows), rng.integers(0, 4, n_rows), rng.lognormal(0, 2, n_rows)]
    weights = choices[rng.integers(3)].astype(float)
    weights[0] = 1
    return weights


def make_numbers(rng, n_rows):
    continuous, skewed = rng.normal(size=(2, n_rows))
    tied = rng.integers(0, rng.choice([2, 7, 60]), n_rows)
    return np.column_stack([continuous, tied, np.where(skewed > 0.8, skewed, 0)])


def fit(task, X, y, weights, **parameters):
    estimator = DecisionTreeClassifier if task[1] else DecisionTreeRegressor
    return estimator(criterion=task[0], **parameters).fit(X, y, weights)


def check_nodes(model, X, y, weights, max_nodes):
    """Follow the training rows down, and search each node again."""
    tree, criterion, missing = model.tree_, model.criterion, model.missing
    cells = bind(model.model_.schema, X).dense()
    columns = model.model_.schema.columns
    styles = [model.categorical_split if c.kind == "category" else "threshold" for c in columns]
    limits = (model.min_samples_leaf, model.min_weight_fraction_leaf * weights.sum())
    waiting = [(0, np.flatnonzero(weights))]
    while waiting and (max_nodes := max_nodes - 1) >= 0:
        node, rows = waiting.pop(0 if max_nodes % 2 else -1)
        task = (criterion, y[rows], weights[rows])
        assert tree.n_node_samples[node] == len(rows)
        assert tree.weighted_n_node_samples[node] == pytest.approx(weights[rows].sum())
        cost = naive_splits.cost(*task)
        if np.isinf(cost):
            continue
        assert tree.impurity[node] * weights[rows].sum() == pytest.approx(cost, rel=1e-9, abs=1e-9)
        best = naive_splits.best_gain(criterion, cells[rows], *task[1:], styles, missing, *limits)
        if tree.is_leaf[node]:
            assert best == -np.inf or cost < 1e-9 or (missing == "random" and best < 1e-9)
            continue
        x = cells[rows, tree.feature[node]]
        child = np.array([naive_child(tree, node, value) for value in x])
        is_drawn = np.isnan(x) & (missing == "random")
        found = naive_splits.gain(*task, np.where(is_drawn, -1, child))
        # Small nodes with whole weights are scanned in float32.
        is_single = len(rows) <= 2048 and (weights % 1 == 0).all()
        tie = 1e-9 * cost + 1e-6 * abs(best) * is_single
        assert found == pytest.approx(best, abs=tie), f"node {node}, {len(rows)} rows"
        if not is_drawn.any():
            waiting += [(each, rows[child == each]) for each in tree.children_of(node)]


def make_limits(rng):
    return [{}, {}, {"min_samples_leaf": 4}, {"min_weight_fraction_leaf": 0.0713}][rng.integers(4)]


@pytest.fixture(params=["sorted", "binned"])
def method(request, monkeypatch):
    """Nodes of any size take the search that is meant for small ones, or for large ones."""
    monkeypatch.setattr(builder, "wiring_for", wiring.Wiring)
    size = 2048 if request.param == "sorted" else 1
    monkeypatch.setattr(wiring, "_SMALL_NODES", (size, size))


@pytest.mark.parametrize("n_rows", [3, 16, 45, 130, 700])
@pytest.mark.parametrize("task", TASKS, ids=str)
def test_thresholds(task, n_rows, seed, method):
    rng = np.random.default_rng([seed, n_rows, TASKS.index(task)])
    X = make_numbers(rng, n_rows)
    y, weights = make_targets(rng, X[:, 0] * (X[:, 1] > 0), task), make_weights(rng, n_rows)
    model = fit(task, X, y, weights, **make_limits(rng))
    check_nodes(model, X, y, weights, max_nodes=4 if n_rows > 200 else 10)


@pytest.mark.parametrize("task", [TASKS[0], TASKS[1], TASKS[4], TASKS[7]], ids=str)
def test_large_nodes(task, seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.integers(0, 3000, 5000), rng.normal(size=5000).round(2)]) * 0.5
    y, weights = make_targets(rng, X[:, 1], task), make_weights(rng, 5000)
    check_nodes(fit(task, X, y, weights), X, y, weights, max_nodes=2)


@pytest.mark.parametrize("missing", ["random", "learn"])
@pytest.mark.parametrize("style", ["one_vs_rest", "subset", "multiway"])
@pytest.mark.parametrize("task", TASKS, ids=str)
def test_categories_and_missing_values(task, style, missing, seed, method):
    if style == "subset" and task[0] == "absolute_error":
        pytest.skip("levels are ordered by their means, which is a heuristic for medians")
    rng = np.random.default_rng([seed, TASKS.index(task), len(style), len(missing)])
    n_rows, n_levels = rng.choice([12, 40, 250]), 6 if style == "subset" else rng.choice([5, 90])
    codes = np.column_stack([rng.integers(0, n_levels, n_rows), rng.integers(0, 3, n_rows)])
    X = pd.DataFrame({"many": codes[:, 0].astype(str), "few": codes[:, 1].astype(str)})
    X["number"] = rng.integers(0, 25, n_rows) / 7
    X = X.mask(rng.random(X.shape) < rng.choice([0, 0.25], 3))
    signal = rng.normal(size=n_levels)[codes[:, 0]] + X.isna().to_numpy() @ rng.normal(size=3)
    y, weights = make_targets(rng, signal, task), make_weights(rng, n_rows)
    model = fit(task, X, y, weights, categorical_split=style, missing=missing, **make_limits(rng))
    check_nodes(model, X, y, weights, max_nodes=6)


@pytest.mark.parametrize("missing", ["random", "learn"])
@pytest.mark.parametrize("task", [TASKS[i] for i in (0, 1, 4, 7, 9)], ids=str)
def test_more_values_than_bins_with_missing_ones(task, missing, seed, method):
    rng = np.random.default_rng([seed, TASKS.index(task), len(missing)])
    codes, x = rng.integers(0, 400, 700), rng.normal(size=700)
    X = pd.DataFrame({"many": codes.astype(str), "number": np.where(x > 1.2, 0, x)})
    X = X.mask(rng.random(X.shape) < 0.15)
    y, weights = make_targets(rng, x + 3 * (codes < 9), task), make_weights(rng, 700)
    model = fit(task, X, y, weights, missing=missing, **make_limits(rng))
    check_nodes(model, X, y, weights, max_nodes=3)


@pytest.mark.parametrize("task", [TASKS[0], TASKS[4], TASKS[7]], ids=str)
def test_subsets_of_more_levels_than_are_enumerated(task, seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 11, 150)
    X, y = pd.DataFrame({"level": codes.astype(str)}), make_targets(rng, np.sin(codes), task)
    weights = make_weights(rng, 150)
    check_nodes(fit(task, X, y, weights, categorical_split="subset"), X, y, weights, max_nodes=2)


@pytest.mark.parametrize("task", TASKS, ids=str)
def test_sparse_columns(task, seed):
    rng = np.random.default_rng([seed, TASKS.index(task)])
    X = rng.normal(size=(300, 5)).round(2) * (rng.random((300, 5)) < [0.02, 0.1, 0.2, 0.4, 0.05])
    X[rng.random(300) < 0.05, 4] = np.nan
    y, weights = make_targets(rng, X[:, 1] + X[:, 2], task), make_weights(rng, 300)
    model = fit(task, sparse.csr_array(X), y, weights, missing="learn", **make_limits(rng))
    check_nodes(model, X, y, weights, max_nodes=6)


def test_gain_ratio_chooses_the_feature_and_gain_the_cut(seed):
    rng = np.random.default_rng(seed)
    X = make_numbers(rng, 90)
    y, weights = make_targets(rng, X.sum(axis=1), TASKS[5]), np.ones(90)

    def ratio(branch):
        information = naive_splits.cost("entropy", branch[:, None], weights)
        return naive_splits.gain("entropy", y, weights, branch) / information

    def best_cut(x):
        cuts = naive_splits.candidates(x, "threshold", "random")
        return max(cuts, key=lambda branch: naive_splits.gain("entropy", y, weights, branch))

    tree = DecisionTreeClassifier(criterion="gain_ratio", max_depth=1).fit(X, y).tree_
    found = ratio((X[:, tree.feature[0]] > tree.threshold[0]).astype(int))
    assert found == pytest.approx(max(ratio(best_cut(x)) for x in X.T))


@pytest.mark.parametrize("n_rows", [8, 40, 400])
def test_ties_go_to_the_first_column_and_cut(n_rows):
    x = np.random.default_rng(0).permutation(n_rows)
    y = 0.1 * ((x >= n_rows // 4) & (x < n_rows * 3 // 4))
    tree = DecisionTreeRegressor(max_depth=1).fit(np.column_stack([x, -x, x]), y).tree_
    assert (tree.feature[0], tree.threshold[0]) == (0, n_rows // 4 - 0.5)
