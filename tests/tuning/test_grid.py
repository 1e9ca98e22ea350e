"""The grid's kernels and the shrinkage, against plain walks down readable trees."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.tuning.tables import encode
from treeforge.learn.growing import grow_forest
from treeforge.learn.recipe import Recipe
from treeforge.learn.sampling import Sampling
from treeforge.learn.tuning.assembling import shrink
from treeforge.learn.tuning.choosing import optimism
from treeforge.learn.tuning.grid import LossGrid, predict_cut_back
from treeforge.learn.tuning.judging import Judged, JudgedSample, deal_blocks, left_out
from treeforge.learn.tuning.problem import SHRINKAGES
from treeforge.model.fitted import Model
from treeforge.model.packing import unpack
from treeforge.model.validation import validate
from treeforge.predict.predictor import predictor_of

N_ROWS, N_TREES, SIZES = 90, 7, np.array([200, 32, 9, 2])


def path_of(tree, cells):
    path = [0]
    while not tree.is_leaf[node := path[-1]]:
        value, codes = cells[tree.feature[node]], tree.levels_at(node)
        goes_left = value in codes if len(codes) else value <= tree.threshold[node]
        child = tree.left[node] if goes_left else tree.right[node]
        path.append(tree.missing_child[node] if np.isnan(value) else child)
    return path


def naive_value(tree, path, size, shrinkage):
    values = tree.value.reshape(tree.node_count, -1)
    value = values[0]
    for parent, child in zip(path, path[1:], strict=False):  # noqa: RUF007
        if tree.n_node_samples[parent] < size:
            break
        weight = tree.weighted_n_node_samples[parent]
        value = value + (values[child] - values[parent]) * weight / (weight + shrinkage)
    return value


class Case:
    def __init__(self, kind):
        generator = np.random.default_rng(0)
        X = pd.DataFrame(generator.normal(size=(N_ROWS, 3))).add_prefix("x")
        X["text"] = generator.choice(list("abcdef"), N_ROWS)
        signal = X["x0"] + (X["text"] < "c") + generator.normal(size=N_ROWS)
        y = {
            "two classes": signal > 0,
            "four classes": pd.qcut(signal, 4, labels=False),
            "two outputs": np.column_stack([signal, X["x1"]]),
        }.get(kind, signal)
        X = X.mask(generator.random(X.shape) < 0.1)
        self.training = training = encode(X, y, "classes" in kind)
        recipe = Recipe(
            "gini" if training.classes else "squared_error",
            categorical_split="subset",
            max_features=2,
            monotonic_cst=(1, 0, 0, 0) if kind == "monotonic" else (),
            in_ensemble=True,
        )
        sampling = Sampling(1, N_ROWS, N_ROWS)
        self.forest = grow_forest(training, recipe, sampling, range(N_TREES))
        judged = Judged(training, generator.random(N_ROWS), False, deal_blocks(training, None, 0))
        self.sample = JudgedSample(judged, 0)
        self.is_judge = left_out(sampling, range(N_TREES))
        self.trees = [unpack(self.forest, tree) for tree in range(N_TREES)]
        self.paths = [[path_of(t, row) for row in training.source.dense()] for t in self.trees]

    def values(self, size, shrinkage):
        """[tree, row, column]"""
        pairs = zip(self.trees, self.paths, strict=True)
        return np.array([[naive_value(t, p, size, shrinkage) for p in paths] for t, paths in pairs])

    def grid(self):
        grid = LossGrid(self.sample, self.sample.truth, SIZES, np.array(SHRINKAGES))
        grid.add(self.forest.select(0, 3), self.is_judge[:3], 1)
        grid.add(self.forest.select(3, N_TREES), self.is_judge[3:], 2)
        return grid


KINDS = ["numbers", "monotonic", "two outputs", "two classes", "four classes"]


@pytest.fixture(scope="module", params=KINDS)
def case(request):
    return Case(request.param)


@pytest.mark.parametrize(("size", "lane"), [(0, 2), (1, 0), (2, 7), (3, 0), (3, 3)])
def test_predictions_and_losses_equal_plain_walks(case, size, lane):
    grid, sample, step = case.grid(), case.sample, 1.25
    whole = case.values(SIZES[size], SHRINKAGES[lane])
    votes = case.is_judge.sum(axis=0)
    means = (whole * case.is_judge[..., None]).sum(axis=0) / np.where(votes, votes, np.nan)[:, None]
    assert_allclose(sample.as_predictions(grid.predictions(size, lane)), means, atol=1e-12)
    source = case.training.source
    found = predict_cut_back(case.forest, SIZES[size], SHRINKAGES[lane], source, case.is_judge, 1)
    assert_allclose(found, means, atol=1e-12)

    errors = step * whole[..., sample.first_column :] - sample.truth
    rows = np.flatnonzero(votes > 1)
    own = [errors[case.is_judge[:, row], row] for row in rows]
    shares = sample.weights[rows] / sample.weights[rows].sum()
    budget = [np.mean([a @ b for a, b in combinations(each, 2)]) for each in own]
    variances = [each.var(axis=0, ddof=1).sum() for each in own]
    losses = grid.losses((1.0, step))
    assert_allclose(
        losses.limit[:, size, lane, 1], np.bincount(sample.block[rows], shares * budget)
    )
    assert_allclose(losses.variance[size, lane, 1], shares @ variances, atol=1e-12)


def test_nodes_and_work_are_counted_for_each_size(case):
    grid = case.grid()
    rows = np.concatenate([tree.n_node_samples[~tree.is_leaf] for tree in case.trees])
    assert_allclose(grid.nodes, [1 + 2 * (rows >= size).sum() / N_TREES for size in SIZES])
    assert_allclose(grid.visits, [rows[rows >= size].sum() / N_TREES for size in SIZES])


def test_narrowing_keeps_the_larger_sizes(case):
    whole, narrow = case.grid(), case.grid()
    narrow.narrow(2)
    assert_array_equal(narrow.losses().limit, whole.losses().limit[:, :2])
    assert_array_equal(narrow.nodes, whole.nodes[:2])


def test_a_shrunk_forest_is_sound_and_predicts_the_shrunk_values(case):
    model = Model(case.training.schema, shrink(case.forest, 5.0), case.training.classes)
    validate(model)
    found = predictor_of(model).answers(case.training.source)
    assert_allclose(found, case.values(2, 5.0).mean(axis=0), atol=1e-12)


def test_optimism_undoes_the_choice_among_equal_options():
    costs = np.random.default_rng(0).normal(size=(400, 4, 30))
    least = costs.sum(axis=1).min(axis=1)
    assert least.mean() < -3.5
    assert abs(np.mean(least + [optimism(each) for each in costs])) < 0.4


def test_a_clear_winner_has_no_optimism():
    assert optimism(np.array([[1.0, 3.0, np.inf], [2.0, 2.5, np.inf]] * 2)) == 0
