"""A new criterion takes one file, this one. And no record of the kernels grows too wide."""

from typing import get_type_hints

import numpy as np
import pandas as pd
import pytest

import treeforge as tf
from tests import naive_splits
from tests.learn.test_split_search import check_nodes, make_numbers, make_targets, make_weights
from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import Struct
from treeforge.cli.compiling import all_kernels
from treeforge.kernels.criteria import CRITERIA, ClassCriterion, criterion_named
from treeforge.kernels.split.left import left_total, right_weight
from treeforge.kernels.split.state import Splitter


@inline
def term(weight: float, whole: float) -> float:
    """A class's part of the cost of a side."""
    return weight - weight**3 / whole**2


@inline
def measure_cubic(splitter: Splitter) -> None:
    totals = splitter.totals
    for index in range(totals.n_values):
        cost = term(totals.component_total[index], totals.weight)
        totals.cost += cost / splitter.targets.n_outputs


@kernel
def cubic_gain(splitter: Splitter, sides: int) -> float:
    totals, left, right, cost = splitter.totals, splitter.left.weight, right_weight(splitter), 0.0
    for index in range(totals.n_values):
        on_left = left_total(splitter, index)
        cost += term(on_left, left)
        cost += (sides - 1) * term(totals.component_total[index] - on_left, right)
    before = totals.cost * (left + (sides - 1) * right) / totals.weight
    return before - cost / splitter.targets.n_outputs


@pytest.fixture
def cubic(monkeypatch):
    class Cubic(ClassCriterion):
        """The chance that three rows are not all of one class."""

        name = "cubic"
        measure, gain, scaled_spread = measure_cubic, cubic_gain, "says nothing"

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


def test_no_record_has_over_25_fields():
    assert all_kernels()  # which imports them all
    records, widths = [Struct], {}
    while records:
        records += (record := records.pop()).__subclasses__()
        widths[record.__name__] = len(get_type_hints(record))
    assert "Splitter" in widths
    assert {name: width for name, width in widths.items() if width > 25} == {}
