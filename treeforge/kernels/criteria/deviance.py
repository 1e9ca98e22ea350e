"""Entropy and the Poisson deviance, which share a divergence; and the gamma deviance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.compile import kernel
from treeforge._jit.generic import generic
from treeforge._jit.logarithm import LN_2, log, logs
from treeforge._jit.simd import load, maximum, minimum, splat, total, vector_of
from treeforge.kernels.criteria.base import ClassCriterion, Floats, NumberCriterion
from treeforge.kernels.split.data import SAMPLE_BITS, SAMPLE_MASK, Targets
from treeforge.kernels.split.left import offer_left
from treeforge.kernels.split.ratio import BITS_PER_NAT, choose_by_ratio
from treeforge.kernels.split.state import Splitter
from treeforge.kernels.split.sweep import cut_follows
from treeforge.kernels.trees import THRESHOLD

FEW_CLASSES = 8
_TINY, _HUGE = 1e-200, 1e200
_DRIFT = 1e-9  # of a running sum of x log x, as a share of its size


@generic
def _nats(deviation: Any, weight: Any, mean: Any) -> Any:
    observed = maximum(weight * mean + deviation, 0.0)
    return observed * log(minimum(maximum(observed / (weight * mean), _TINY), _HUGE)) - deviation


@generic
def _bits(deviation: Any, weight: Any, mean: Any) -> Any:
    return _nats(deviation, weight, mean) * BITS_PER_NAT


@generic
def _relative_error(deviation: Any, weight: Any, mean: Any) -> Any:
    """The divergence of Itakura and Saito. Rounding hides a ratio of means below 1e-16."""
    excess = deviation / (weight * mean)
    return weight * (excess - log(maximum(excess + 1.0, 1e-16)))


@generic
def _pearson_nats(mean: Any) -> Any:
    """Pearson's chi-squared statistic bounds the divergence."""
    return 1.0 / maximum(mean, 1e-100)


@generic
def _pearson_bits(mean: Any) -> Any:
    return _pearson_nats(mean) * BITS_PER_NAT


@generic
def _x_log_x(amounts: Any) -> Any:
    return amounts * log(maximum(amounts, _TINY))


@kernel
def sweep_many_classes(splitter: Splitter, start: int, stop: int) -> None:
    """Among many classes the spread is a loose bound, so this keeps the entropy up to date."""
    samples, totals, left, order = (
        splitter.samples,
        splitter.totals,
        splitter.left,
        splitter.sorter.order,
    )
    n_outputs, sums, wholes = splitter.targets.n_outputs, left.components, totals.component_total
    parted, together = splat(0.0, 4), splat(0.0, 4)
    for at in range(0, totals.n_components, 4):
        parted += _x_log_x(load(sums, at, 4)) + _x_log_x(load(wholes, at, 4) - load(sums, at, 4))
        together += _x_log_x(load(wholes, at, 4))
    size = total(_x_log_x(splat(totals.weight, 1)))
    nats, slack = size + total(parted - together) / n_outputs, _DRIFT * (abs(size) + totals.weight)
    changes = splat(0.0, 4)
    for position in range(start, stop - 1):
        sample = order[position] & SAMPLE_MASK
        weight = samples.weight[sample]
        left.weight, left.rows = left.weight + weight, left.rows + 1
        for place in range(sample * n_outputs, (sample + 1) * n_outputs):
            component = samples.component[place]
            before, right = sums[component], wholes[component] - sums[component]
            terms = _x_log_x(vector_of(before + weight, right - weight, before, right))
            changes, sums[component] = (
                changes + terms * vector_of(1.0, 1.0, -1.0, -1.0),
                before + weight,
            )
        if cut_follows(order, position):
            sides = total(_x_log_x(vector_of(left.weight, totals.weight - left.weight)))
            if (
                nats + total(changes) / n_outputs - sides + slack
            ) * BITS_PER_NAT > splitter.attempt.to_beat:
                offer_left(splitter, THRESHOLD, order[position] >> SAMPLE_BITS)


class Entropy(ClassCriterion):
    """The bits needed to name a row's class."""

    name, aliases, divergence, curvature = "entropy", ("log_loss",), _bits, _pearson_bits

    def impurity(self, shares: Floats) -> Floats:
        return 0.0 - (shares * logs(np.where(shares > 0, shares, 1.0))).sum(axis=-1) / LN_2

    def kernels(self, n_classes: tuple[int, ...], dtype: type) -> dict[str, Any]:
        many = {"sweep_components": sweep_many_classes} if sum(n_classes) > FEW_CLASSES else {}
        return super().kernels(n_classes, dtype) | many


class GainRatio(Entropy):
    """Features compete by their gain in entropy over the entropy of their branches."""

    name, impurity_name, choose = "gain_ratio", "entropy", choose_by_ratio


class Poisson(NumberCriterion):
    """Half the deviance, for counts.

    No side of a split may have only zeros, so the best subset need not be a cut by the mean.
    """

    name, divergence, curvature = "poisson", _nats, _pearson_nats
    needs_positive_sums, orders_categories = True, False

    def loss(self, y: Floats, prediction: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(y > 0, y * np.log(y / prediction), 0.0) - y + prediction

    def targets(self, y: NDArray[Any], n_classes: tuple[int, ...]) -> Targets:
        if y.min() < 0 or not y.any():
            raise ValueError(
                "criterion='poisson' needs a y with no negative value and a positive sum, but its "
                f"lowest value is {y.min():g} and its sum {y.sum():g}."
            )
        return super().targets(y, n_classes)


class Gamma(NumberCriterion):
    """Half the deviance, for costs and other amounts whose spread grows with their size."""

    name, divergence = "gamma", _relative_error

    def loss(self, y: Floats, prediction: Floats) -> Floats:
        return y / prediction - 1 - logs(y / prediction)

    def targets(self, y: NDArray[Any], n_classes: tuple[int, ...]) -> Targets:
        if y.min() <= 0:
            raise ValueError(
                f"criterion='gamma' needs a positive y, but its lowest value is {y.min():g}."
            )
        return super().targets(y, n_classes)
