"""Entropy and the Poisson deviance, which share a divergence; and the gamma deviance."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.compile import inline, kernel
from treeforge._jit.generic import generic
from treeforge._jit.logarithm import LN_2, log, logs
from treeforge._jit.memory import F64s, downcast
from treeforge._jit.simd import maximum, minimum
from treeforge.kernels.criteria.base import ClassCriterion, Floats, NumberCriterion
from treeforge.kernels.split.data import SAMPLE_BITS, SAMPLE_MASK, Targets
from treeforge.kernels.split.left import offer_left
from treeforge.kernels.split.ratio import BITS_PER_NAT, choose_by_ratio, weighted_log
from treeforge.kernels.split.state import Splitter
from treeforge.kernels.split.sweep import cut_follows
from treeforge.kernels.trees import THRESHOLD

FEW_CLASSES = 32
_TABLE_SIZE = 1 << 20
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


class EntropyTargets(Targets):
    x_log_x: F64s  # of whole numbers; empty where weights are not whole


_as_own = downcast(EntropyTargets)


@inline
def _x_log_x(table: F64s, amount: float) -> float:
    """Looked up if the table has it. Subtracting large weights can leave an amount below zero."""
    is_listed = (amount > -0.5) & (amount + 1 < len(table))
    return table[int(amount + 0.5)] if is_listed else weighted_log(amount, amount)


@inline
def _both_sides(table: F64s, left: float, whole: float) -> float:
    return _x_log_x(table, left) + _x_log_x(table, whole - left)


@kernel
def sweep_entropy(splitter: Splitter, start: int, stop: int) -> None:
    """The spread bounds the entropy's gain only loosely, so this keeps the gain up to date."""
    samples, totals, left = splitter.samples, splitter.totals, splitter.left
    order = splitter.sorter.order
    table, n_outputs = _as_own(splitter.targets).x_log_x, splitter.targets.n_outputs
    wholes = totals.component_total
    seconds, terms = totals.weight * totals.offset, 0.0
    for component in range(totals.n_components):
        terms += _both_sides(table, left.components[component], wholes[component])
        terms -= _x_log_x(table, wholes[component])
    size = _x_log_x(table, totals.weight)
    nats = size + _DRIFT * (abs(size) + totals.weight)
    nats -= _both_sides(table, seconds, totals.weight) * (totals.n_components == 0)
    weight, second, rows = left.weight, left.residual + left.weight * totals.offset, left.rows
    for position in range(start, stop - 1):
        sample = order[position] & SAMPLE_MASK
        own = samples.weight[sample]
        weight, second, rows = weight + own, second + own * samples.response[sample], rows + 1
        for place in range(sample * n_outputs, (sample + (totals.n_components > 0)) * n_outputs):
            before = left.components[samples.component[place]]
            whole = wholes[samples.component[place]]
            terms += _both_sides(table, before + own, whole) - _both_sides(table, before, whole)
            left.components[samples.component[place]] = before + own
        if cut_follows(order, position):
            if totals.n_components == 0:
                terms = _both_sides(table, second, seconds)
                terms += _both_sides(table, weight - second, totals.weight - seconds)
            gain = nats + terms / n_outputs - _both_sides(table, weight, totals.weight)
            if gain * BITS_PER_NAT > splitter.attempt.to_beat:
                left.weight, left.rows = weight, rows
                left.residual = (second - weight * totals.offset) * (totals.n_components == 0)
                offer_left(splitter, THRESHOLD, order[position] >> SAMPLE_BITS)


class Entropy(ClassCriterion):
    """The bits needed to name a row's class."""

    name, aliases, divergence, curvature = "entropy", ("log_loss",), _bits, _pearson_bits

    def impurity(self, shares: Floats) -> Floats:
        return 0.0 - (shares * logs(np.where(shares > 0, shares, 1.0))).sum(axis=-1) / LN_2

    def targets(self, y: NDArray[Any], n_classes: tuple[int, ...], is_whole: bool) -> Targets:
        whole = np.arange(float(min(_TABLE_SIZE, len(y) + 2) * is_whole))
        targets = EntropyTargets(x_log_x=whole * logs(np.maximum(whole, 1)))
        return self._filled(targets, y, n_classes)

    def kernels(self, n_classes: tuple[int, ...], dtype: type) -> dict[str, Any]:
        is_quicker = dtype is np.float32 or sum(n_classes) > FEW_CLASSES  # than the spread's filter
        sweeps = {"sweep_responses": sweep_entropy, "sweep_components": sweep_entropy}
        return super().kernels(n_classes, dtype) | (sweeps if is_quicker else {})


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

    def targets(self, y: NDArray[Any], n_classes: tuple[int, ...], is_whole: bool) -> Targets:
        if y.min() < 0 or not y.any():
            raise ValueError(
                "criterion='poisson' needs a y with no negative value and a positive sum, but its "
                f"lowest value is {y.min():g} and its sum {y.sum():g}."
            )
        return super().targets(y, n_classes, is_whole)


class Gamma(NumberCriterion):
    """Half the deviance, for costs and other amounts whose spread grows with their size."""

    name, divergence = "gamma", _relative_error

    def loss(self, y: Floats, prediction: Floats) -> Floats:
        return y / prediction - 1 - logs(y / prediction)

    def targets(self, y: NDArray[Any], n_classes: tuple[int, ...], is_whole: bool) -> Targets:
        if y.min() <= 0:
            raise ValueError(
                f"criterion='gamma' needs a positive y, but its lowest value is {y.min():g}."
            )
        return super().targets(y, n_classes, is_whole)
