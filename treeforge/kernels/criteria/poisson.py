"""Half the Poisson deviance, for counts. Pearson's statistic, a spread, bounds its gain."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.compile import inline, kernel
from treeforge._jit.logarithm import log
from treeforge.kernels.criteria.base import Floats, NumberCriterion, Task
from treeforge.kernels.split.data import Targets
from treeforge.kernels.split.left import right_weight
from treeforge.kernels.split.ratio import weighted_log
from treeforge.kernels.split.state import NO_GAIN, Splitter

_NO_COUNTS = 1e-12  # the share of a total that is only rounding


@inline
def _deviance(splitter: Splitter, output: int) -> float:
    samples, mean, deviance = splitter.samples, splitter.totals.value[output], 0.0
    numbers, n_outputs = splitter.targets.numbers[output:], splitter.targets.n_outputs
    for sample in range(samples.count):
        number = numbers[samples.row[sample] * n_outputs]
        ratio = number / max(mean, number * 1e-100)  # uneven weights can round the mean to zero
        deviance += weighted_log(samples.weight[sample] * number, ratio)
    return max(deviance, 0.0)


@inline
def _count_from_zero(splitter: Splitter, output: int) -> None:
    """Make an output's amounts its weighted counts, so that a side's zeros add up to zero."""
    samples, totals, targets, whole = splitter.samples, splitter.totals, splitter.targets, 0.0
    for sample in range(samples.count):
        amount = (
            samples.weight[sample]
            * targets.numbers[samples.row[sample] * targets.n_outputs + output]
        )
        samples.amount[sample * targets.n_outputs + output], whole = amount, whole + amount
    totals.component_total[output], totals.component_mean[output] = whole, whole / totals.weight
    totals.component_factor[output] = 1 / max(totals.value[output], 1e-100)


@inline
def measure_poisson(splitter: Splitter) -> None:
    totals, n_outputs = splitter.totals, splitter.targets.n_outputs
    totals.cost, totals.scale = 0.0, 1 / (n_outputs if totals.n_components else totals.mean)
    for output in range(n_outputs):
        totals.cost += _deviance(splitter, output) / n_outputs
    for output in range(totals.n_components):
        _count_from_zero(splitter, output)


@inline
def _gain(splitter: Splitter, sides: int, left: float, mean: float) -> float:
    whole = mean * splitter.totals.weight
    if min(left, whole - left) <= whole * _NO_COUNTS:
        return NO_GAIN  # a side would predict zero, whose deviance is infinite
    on_left = left * log(left / (mean * splitter.left.weight))
    return on_left + (sides - 1) * (whole - left) * log(
        (whole - left) / mean / right_weight(splitter)
    )


@kernel
def poisson_gain(splitter: Splitter, sides: int) -> float:
    totals, left, gain = splitter.totals, splitter.left, 0.0
    if totals.n_components == 0:
        return _gain(splitter, sides, left.residual + totals.mean * left.weight, totals.mean)
    for output in range(totals.n_components):
        gain += _gain(splitter, sides, left.components[output], totals.component_mean[output])
    return gain / totals.n_components


class Poisson(NumberCriterion):
    """No side of a split may have only zeros, so the best subset need not be a cut by the mean."""

    name, orders_categories = "poisson", False
    measure, gain, scaled_spread = measure_poisson, poisson_gain, "bounds the gain"

    def loss(self, y: Floats, prediction: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(y > 0, y * np.log(y / prediction), 0.0) - y + prediction

    def targets(self, y: NDArray[Any], task: Task) -> Targets:
        if y.min() < 0 or not y.any():
            raise ValueError(
                "criterion='poisson' needs a y with no negative value and a positive sum, but its "
                f"lowest value is {y.min():g} and its sum {y.sum():g}."
            )
        return super().targets(y, task)
