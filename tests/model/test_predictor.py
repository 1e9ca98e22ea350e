import numpy as np
import pytest

from tests.random_trees import as_frame, naive_child, naive_leaf, random_model, random_rows
from treeforge import RandomForestRegressor
from treeforge.data.source import bind
from treeforge.kernels.trees import route_values
from treeforge.model.packing import pack


def trees_of(model):
    return [model.tree(index) for index in range(len(model.forest))]


def naive_means(model, rows):
    totals = np.zeros((len(rows), model.forest.width))
    for tree in trees_of(model):
        answers = tree.answer[[naive_leaf(tree, row) for row in rows]]
        totals += np.eye(model.forest.width)[answers.argmax(1)] if model.hard_voting else answers
    return totals / len(model.forest)


@pytest.mark.parametrize("n_rows", [1, 7, 300])
@pytest.mark.parametrize(
    ("n_classes", "hard"), [(None, False), (2, False), (3, False), (9, False), (3, True), (9, True)]
)
def test_answers_equal_a_naive_walk(n_classes, hard, n_rows):
    model = random_model(n_rows, n_trees=5, n_splits=25, n_classes=n_classes, hard_voting=hard)
    rows = random_rows(1, n_rows)
    source = bind(model.schema, as_frame(rows))
    expected = naive_means(model, rows)
    np.testing.assert_array_equal(model.predictor.means(source), expected)
    np.testing.assert_array_equal(model.predict(source), model.decide(expected))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(("n_classes", "n_splits"), [(None, 0), (2, 5), (9, 150)])
def test_a_large_batch_equals_small_ones(n_classes, n_splits, n_jobs):
    model = random_model(2, n_trees=40, n_splits=n_splits, n_classes=n_classes)
    rows = random_rows(3, 30_001)
    rows[:9000] = np.where(np.isnan(rows[:9000]), 0.0, rows[:9000])
    frame = as_frame(rows)
    parts = [
        model.predictor.means(bind(model.schema, frame[i : i + 400])) for i in range(0, 30_001, 400)
    ]
    whole = model.predictor.means(bind(model.schema, frame), n_jobs)
    np.testing.assert_array_equal(whole, np.vstack(parts))


@pytest.mark.parametrize("seed", range(8))
def test_leaves_and_single_steps_equal_a_naive_walk(seed):
    model, rows = random_model(seed, n_trees=3, n_splits=4 * seed), random_rows(seed, 300)
    leaves = model.predictor.leaves(bind(model.schema, as_frame(rows)))
    for index, tree in enumerate(trees_of(model)):
        assert leaves[:, index].tolist() == [naive_leaf(tree, row) for row in rows]
        for node in np.flatnonzero(~tree.is_leaf):
            values, children = rows[:40, tree.feature[node]].copy(), np.empty(40, np.int32)
            route_values(model.forest.native, index, node, values, children)
            assert children.tolist() == [naive_child(tree, node, value) for value in values]


def test_fractional_descent_mixes_branches_by_weight():
    model, rows = random_model(5, fractional=True), random_rows(5, 200)
    tree = model.tree()
    weight = tree.weighted_n_node_samples

    def answer(node, row):
        if tree.is_leaf[node]:
            return tree.answer[node]
        if np.isnan(value := row[tree.feature[node]]):
            return sum(weight[c] / weight[node] * answer(c, row) for c in tree.children_of(node))
        child = naive_child(tree, node, value)
        return tree.answer[node] if child == node else answer(child, row)

    means = model.predictor.means(bind(model.schema, as_frame(rows)))
    np.testing.assert_allclose(means, [answer(0, row) for row in rows], atol=1e-14)


def test_packing_loses_nothing():
    model = random_model(0, n_trees=4)
    for name, array in pack(trees_of(model), "gini").arrays.items():
        np.testing.assert_array_equal(array, model.forest.arrays[name], name)


@pytest.mark.parametrize("offset", [0.0, -1e9, 1e-300])
def test_a_large_batch_tells_neighbouring_floats_apart(offset):
    rng = np.random.default_rng(0)
    X = offset + rng.normal(size=(3000, 3)) * (abs(offset) * 1e-9 or 1)
    forest = RandomForestRegressor(6).fit(X, rng.normal(size=3000))
    tree = forest.estimators_[0].tree_
    rows = X[rng.integers(3000, size=9000)]
    for column in range(3):
        thresholds = rng.choice(tree.threshold[tree.feature == column], 3000)
        near = np.nextafter(thresholds, thresholds + rng.choice([-np.inf, 0, np.inf], 3000))
        rows[column::3, column] = near
    expected = np.concatenate([forest.predict(part) for part in np.split(rows, 90)])
    np.testing.assert_array_equal(forest.predict(rows), expected)
    assert vars(forest.model_.predictor)["_crown"] is not None
