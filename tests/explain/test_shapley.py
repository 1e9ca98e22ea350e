import dataclasses
import itertools
import math
import pickle

import numpy as np
import pytest

from tests.explain.loans import loans
from tests.random_trees import as_frame, naive_child, random_model, random_rows
from treeforge import RandomForestClassifier
from treeforge.data.schema import Column, Schema
from treeforge.data.source import bind
from treeforge.explain import shap_values
from treeforge.kernels.trees import LEAF, THRESHOLD
from treeforge.model.fitted import Model
from treeforge.model.packing import pack
from treeforge.model.tree import Tree
from treeforge.predict.predictor import predict_source, predictor_of


def prediction_knowing(model, tree, node, row, known):
    weight, feature = tree.weighted_n_node_samples, tree.feature[node]
    if not tree.is_leaf[node]:
        if feature not in known or (model.forest.fractional and np.isnan(row[feature])):
            return sum(
                weight[child] / weight[node] * prediction_knowing(model, tree, child, row, known)
                for child in tree.children_of(node)
            )
        if (child := naive_child(tree, node, row[feature])) != node:
            return prediction_knowing(model, tree, child, row, known)
    value = tree.flat_value[node]
    return np.eye(len(value))[value.argmax()] if model.hard_voting else value


def brute_force(model, trees, row):
    n = len(row)
    worth = {
        frozenset(known): np.mean(
            [prediction_knowing(model, t, 0, row, known) for t in trees], axis=0
        )
        for size in range(n + 1)
        for known in itertools.combinations(range(n), size)
    }
    values = [
        sum(
            (worth[known | {column}] - worth[known]) / (n * math.comb(n - 1, len(known)))
            for known in worth
            if column not in known
        )
        for column in range(n)
    ]
    return np.array(values), worth[frozenset()]


def chain(depth, n_features, seed=0):
    """Node 2i splits at 0; its left child is a leaf and its right child goes on."""
    rng, size = np.random.default_rng(seed), 2 * depth + 1
    nodes = np.arange(size)
    is_inner = (nodes % 2 == 0) & (nodes < size - 1)
    weight = np.where(is_inner, 0.0, rng.integers(1, 50, size))
    weight[is_inner] = np.cumsum(weight[::-1])[::-1][is_inner]
    left = np.where(is_inner, nodes + 1, -1)
    tree = Tree(
        feature=np.where(is_inner, nodes // 2 % n_features, -2),
        threshold=np.where(is_inner, 0.0, -2.0),
        left=left,
        right=np.where(is_inner, nodes + 2, -1),
        flat_value=rng.normal(size=(size, 1)),
        kind=np.where(is_inner, THRESHOLD, LEAF),
        missing_child=left,
        level_start=np.zeros(size + 1, int),
        levels=np.zeros(0, int),
        n_node_samples=weight,
        weighted_n_node_samples=weight,
        impurity=np.ones(size),
        n_classes=np.array([1]),
        n_features=n_features,
    )
    schema = Schema(tuple(Column(f"x{i}", "number") for i in range(n_features)), named=False)
    return Model(schema, pack([tree], "squared_error"), None)


@pytest.mark.parametrize("n_splits", [0, 1, 4, 14])
@pytest.mark.parametrize(
    "kind",
    [{}, {"n_classes": None}, {"n_classes": 9}, {"hard_voting": True}, {"fractional": True}],
)
def test_values_equal_brute_force(kind, n_splits):
    model, rows = random_model(n_splits, 2, n_splits, **kind), random_rows(n_splits, 19)
    result, trees = shap_values(model, as_frame(rows)), [model.tree(0), model.tree(1)]
    for row, values, base in zip(rows, result.values, result.base_values, strict=True):
        expected_values, expected_base = brute_force(model, trees, row)
        np.testing.assert_allclose(values, expected_values.reshape(values.shape), atol=1e-13)
        np.testing.assert_allclose(base, expected_base, atol=1e-13)


def test_a_path_with_many_columns_equals_brute_force():
    model = chain(12, 9)
    rows = np.random.default_rng(0).normal(1, 1, (3, 9))
    expected = [brute_force(model, [model.tree()], row)[0][:, 0] for row in rows]
    np.testing.assert_allclose(shap_values(model, rows).values, expected, atol=1e-13)


@pytest.mark.parametrize(("depth", "n_features"), [(150, 150), (150, 7), (1499, 2)])
def test_values_add_up_on_deep_trees(depth, n_features):
    model = chain(depth, n_features)
    rows = np.random.default_rng(0).normal(2.5, 1, (40, n_features))
    rows[0] = 1.0  # reaches the bottom
    result = shap_values(model, rows)
    totals = result.base_values + result.values.sum(axis=1)
    np.testing.assert_allclose(totals, predict_source(model, bind(model.schema, rows)), atol=1e-11)


@pytest.mark.parametrize("seed", range(4))
def test_values_add_up_with_empty_branches(seed):
    model = random_model(seed, n_trees=3, n_splits=20)
    weight = model.forest.arrays["weight"]
    weight[np.random.default_rng(seed).random(len(weight)) < 0.5] = 0.0
    frame = as_frame(random_rows(seed, 200))
    result = shap_values(model, frame)
    means = predictor_of(model).answers(bind(model.schema, frame))
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), means, atol=1e-13)


def test_threads_and_batches_change_no_bit():
    model, frame = random_model(0, n_trees=20, n_splits=40), as_frame(random_rows(0, 700))
    whole = shap_values(model, frame, n_jobs=1).values
    np.testing.assert_array_equal(shap_values(model, frame, n_jobs=3).values, whole)
    np.testing.assert_array_equal(shap_values(model, frame[5:6]).values, whole[5:6])
    assert shap_values(model, frame[:0]).values.shape == (0, 4, 3)


def test_the_explanation_shows_categories_and_plots():
    shap = pytest.importorskip("shap")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    model = dataclasses.replace(random_model(0, n_trees=3), classes=(np.array(["p", "q", "r"]),))
    frame = as_frame(np.array([[1.0, 2.0, 6.0, -1.0], [1.0, np.nan, np.nan, 0.0]]))
    result = shap_values(model, frame)
    explanation = result.to_explanation()
    assert explanation.display_data[:, 2:].tolist() == [["O'Brien", "unseen"], ["missing", "a"]]
    np.testing.assert_array_equal(explanation[:, :, "q"].values, result.values[:, :, 1])
    axes = shap.plots.waterfall(explanation[0, :, 1], show=False)
    texts = [label.get_text() for ax in axes.figure.axes for label in ax.get_yticklabels()]
    pyplot.close("all")
    assert "O'Brien = colour" in texts


def test_dates_stay_dates_in_the_plots():
    shap = pytest.importorskip("shap")
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X, late, _ = loans(60)
    result = shap_values(RandomForestClassifier(3).fit(X, late), X)
    explanation, known = result.to_explanation()[:, :, 1], X["opened"].notna().to_numpy()
    column = pickle.loads(pickle.dumps(explanation))[:, "opened"]
    assert column.display_data[known].tolist() == X["opened"][known].dt.date.tolist()
    axes = shap.plots.scatter(column, show=False)
    ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
    pyplot.close("all")
    assert len(ticks) < 8
    after_new_year = (X["opened"] >= "2021-01-01").sum()
    assert (axes.collections[0].get_offsets()[:, 0] >= ticks["2021"]).sum() == after_new_year
