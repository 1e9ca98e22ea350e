"""Squared error; and Gini impurity, which is that of classes written as zeros and ones."""

import numpy as np

from treeforge.kernels.criteria.base import ClassCriterion, Floats, NumberCriterion, unit_curvature


class Gini(ClassCriterion):
    """The chance that two rows, drawn by weight, differ in class."""

    name, curvature = "gini", unit_curvature

    def impurity(self, shares: Floats) -> Floats:
        return (shares * (1 - shares)).sum(axis=-1)


class SquaredError(NumberCriterion):
    """The variance."""

    name, aliases, is_summable, curvature = "squared_error", ("friedman_mse",), True, unit_curvature

    def loss(self, y: Floats, prediction: Floats) -> Floats:
        return np.square(y - prediction)
