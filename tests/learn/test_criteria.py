"""A new criterion takes one file, this one."""

import numpy as np
import pandas as pd
import pytest

import treeforge as tf
from tests import naive_splits
from tests.learn.test_split_search import check_nodes, make_numbers, make_targets, make_weights
from treeforge._jit.generic import generic
from treeforge.kernels.criteria import CRITERIA, ClassCriterion, criterion_named


@generic
def cubic_divergence(deviation, weight, mean):
    """That of the convex function mean³."""
    excess = deviation / weight
    return deviation * excess * (3.0 * mean + excess)


@pytest.fixture
def cubic(monkeypatch):
    class Cubic(ClassCriterion):
        """The chance that three rows are not all of one class."""

        name, divergence = "cubic", cubic_divergence

        def impurity(self, shares):
            return (shares - shares**3).sum(axis=-1)

    def naive_cost(criterion, y, weights):
        return weights.sum() * (
            1 - ((np.bincount(y.astype(int), weights) / weights.sum()) ** 3).sum()
        )

    monkeypatch.setattr(naive_splits, "_column_cost", naive_cost)
    yield Cubic.name
    del CRITERIA[Cubic.name]


@pytest.mark.parametrize("style", ["one_vs_rest", "subset", "multiway"])
@pytest.mark.parametrize(("n_classes", "n_outputs"), [(2, 1), (4, 1), (3, 2)])
def test_a_new_criterion_finds_the_naive_splits(cubic, n_classes, n_outputs, style, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(make_numbers(rng, 150)).add_prefix("x")
    y = make_targets(rng, X["x0"].to_numpy(), (cubic, n_classes, n_outputs))
    X["kind"], weights = rng.choice([*"abcd", None], 150), make_weights(rng, 150)
    model = tf.DecisionTreeClassifier(criterion=cubic, categorical_split=style, missing="learn")
    check_nodes(model.fit(X, y, weights), X, y, weights, max_nodes=8)


def test_a_forest_of_a_new_criterion_is_saved_and_read(cubic, tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 3))
    tf.RandomForestClassifier(3, criterion=cubic).fit(X, X[:, 0] > X[:, 1]).save(tmp_path / "model")
    tree = tf.load(tmp_path / "model").estimators_[0].tree_
    assert tree.impurity[0] == pytest.approx(1 - (tree.value[0] ** 3).sum())


def test_an_unknown_criterion_is_an_error():
    with pytest.raises(ValueError, match="'cubic' is unknown"):
        criterion_named("cubic")
    with pytest.raises(ValueError, match=r"'criterion'.*Got 'poisson'"):
        tf.DecisionTreeClassifier(criterion="poisson").fit([[0], [1]], [0, 1])
