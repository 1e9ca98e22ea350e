"""Gini impurity and squared error. The first is the second on classes written as zeros and ones."""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.simd import load, splat, total
from treeforge.kernels.criteria.base import ClassCriterion, Floats, NumberCriterion
from treeforge.kernels.split.left import right_weight
from treeforge.kernels.split.state import Splitter


@inline
def measure_gini(splitter: Splitter) -> None:
    totals, cost = splitter.totals, 0.0
    if totals.n_components == 0:
        totals.cost, totals.scale = 2 * totals.component_total[0] * totals.value[1], 2.0
        return
    for component in range(totals.n_components):
        cost -= totals.component_total[component] * (totals.value[component] - 1)
    totals.scale = 1.0 / splitter.targets.n_outputs
    totals.cost = cost * totals.scale


@inline
def measure_squared_error(splitter: Splitter) -> None:
    splitter.totals.scale = 1 / splitter.targets.n_outputs


@kernel
def quadratic_gain(splitter: Splitter, sides: int) -> float:
    totals, left = splitter.totals, splitter.left
    squares = left.residual * left.residual
    if totals.n_components:
        sums = splat(0.0, 8)
        for component in range(0, totals.n_components, 8):
            expected = load(totals.component_mean, component, 8) * left.weight
            deviation = load(left.components, component, 8) - expected
            sums += deviation * deviation
        squares = total(sums)
    return totals.scale * squares * (1 / left.weight + (sides - 1) / right_weight(splitter))


class Gini(ClassCriterion):
    """The chance that two rows, drawn by weight, differ in class."""

    name = "gini"
    measure, gain, scaled_spread = measure_gini, quadratic_gain, "is the gain"

    def impurity(self, shares: Floats) -> Floats:
        return (shares * (1 - shares)).sum(axis=-1)


class SquaredError(NumberCriterion):
    """The variance."""

    name, aliases, is_summable = "squared_error", ("friedman_mse",), True
    measure, gain, scaled_spread = measure_squared_error, quadratic_gain, "is the gain"

    def loss(self, y: Floats, prediction: Floats) -> Floats:
        return np.square(y - prediction)
