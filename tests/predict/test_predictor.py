import numpy as np
import pytest

from tests.random_trees import as_frame, naive_child, naive_leaf, random_model, random_rows
from treeforge.data.source import bind
from treeforge.kernels.trees import route_values
from treeforge.model.packing import pack
from treeforge.predict.predictor import predict_source, predictor_of


def trees_of(model):
    return [model.tree(index) for index in range(len(model.forest))]


def naive_means(model, rows):
    totals = np.zeros((len(rows), model.forest.width))
    for tree in trees_of(model):
        values = tree.flat_value[[naive_leaf(tree, row) for row in rows]]
        totals += np.eye(model.forest.width)[values.argmax(1)] if model.hard_voting else values
    return totals / len(model.forest)


@pytest.mark.parametrize("n_rows", [1, 7, 300])
@pytest.mark.parametrize(
    ("n_classes", "hard"), [(None, False), (2, False), (3, False), (9, False), (3, True), (9, True)]
)
def test_values_equal_a_naive_walk(n_classes, hard, n_rows):
    model = random_model(n_rows, n_trees=5, n_splits=25, n_classes=n_classes, hard_voting=hard)
    rows = random_rows(1, n_rows)
    source = bind(model.schema, as_frame(rows))
    expected = naive_means(model, rows)
    np.testing.assert_array_equal(predictor_of(model).answers(source), expected)
    np.testing.assert_array_equal(predict_source(model, source), model.decide(expected))


@pytest.mark.parametrize("seed", range(8))
def test_leaves_and_single_steps_equal_a_naive_walk(seed):
    model, rows = random_model(seed, n_trees=3, n_splits=4 * seed), random_rows(seed, 300)
    leaves = predictor_of(model).leaves(bind(model.schema, as_frame(rows)))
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

    def mixed(node, row):
        if tree.is_leaf[node]:
            return tree.flat_value[node]
        if np.isnan(value := row[tree.feature[node]]):
            return sum(weight[c] / weight[node] * mixed(c, row) for c in tree.children_of(node))
        child = naive_child(tree, node, value)
        return tree.flat_value[node] if child == node else mixed(child, row)

    means = predictor_of(model).answers(bind(model.schema, as_frame(rows)))
    np.testing.assert_allclose(means, [mixed(0, row) for row in rows], atol=1e-14)


def test_packing_loses_nothing():
    model = random_model(0, n_trees=4)
    for name, array in pack(trees_of(model), "gini").arrays.items():
        np.testing.assert_array_equal(array, model.forest.arrays[name], name)
