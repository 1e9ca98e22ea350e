"""Entropy, in bits. The chi-squared statistic, which is a spread, bounds its gain."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.compile import Kernel, inline, kernel
from treeforge._jit.logarithm import LN_2, logs
from treeforge._jit.memory import F64s, downcast
from treeforge.kernels.criteria.base import ClassCriterion, Floats, Task
from treeforge.kernels.split.data import Targets
from treeforge.kernels.split.left import move_sample, offer_left, right_weight
from treeforge.kernels.split.ratio import BITS_PER_NAT, choose_by_ratio, weighted_log
from treeforge.kernels.split.scratch import SAMPLE_BITS, SAMPLE_MASK
from treeforge.kernels.split.state import Splitter
from treeforge.kernels.split.sweep import cut_follows
from treeforge.kernels.trees import THRESHOLD

FEW_CLASSES = 32
_TABLE_SIZE = 1 << 16
_DRIFT = 1e-9  # of a running sum of x log x, as a share of its size


class EntropyTargets(Targets):
    x_log_x: F64s  # a table for whole weights; empty where weights are not whole


_as_own = downcast(EntropyTargets)


@inline
def _x_log_x(table: F64s, amount: float) -> float:
    """Looked up if the table has it. Subtracting large weights can leave an amount below zero."""
    is_listed = (amount >= 0) & (amount + 1 < len(table))
    return table[int(amount + 0.5)] if is_listed else weighted_log(amount, amount)


@inline
def measure_entropy(splitter: Splitter) -> None:
    totals, n_outputs, nats, largest_factor = splitter.totals, splitter.targets.n_outputs, 0.0, 1.0
    for index in range(totals.n_values):
        nats -= weighted_log(totals.component_total[index], totals.value[index])
    totals.scale = BITS_PER_NAT / n_outputs
    totals.cost = nats * totals.scale
    if totals.n_components == 0:
        totals.scale /= max(totals.value[0] * totals.value[1], 1e-100)
        return
    for component in range(totals.n_components):
        factor = totals.component_factor[component] = 1 / max(totals.value[component], 1e-100)
        largest_factor = max(largest_factor, factor)
    totals.max_residual = math.sqrt(n_outputs * (largest_factor + 1))


@kernel
def entropy_gain(splitter: Splitter, sides: int) -> float:
    totals, table, left = splitter.totals, _as_own(splitter.targets).x_log_x, splitter.left.weight
    n_outputs, right, both = splitter.targets.n_outputs, right_weight(splitter), sides - 1.0
    left_cost, right_cost = n_outputs * _x_log_x(table, left), n_outputs * _x_log_x(table, right)
    for component in range(totals.n_components):
        amount = splitter.left.components[component]
        left_cost -= _x_log_x(table, amount)
        right_cost -= _x_log_x(table, totals.component_total[component] - amount)
    if totals.n_components == 0:
        second = splitter.left.residual + totals.mean * left
        others = totals.mean * totals.weight - second
        left_cost = left_cost - _x_log_x(table, second) - _x_log_x(table, left - second)
        right_cost = right_cost - _x_log_x(table, others) - _x_log_x(table, right - others)
    cost = (left_cost + both * right_cost) * BITS_PER_NAT / n_outputs
    return totals.cost * (left + both * right) / totals.weight - cost


@inline
def _class_term(splitter: Splitter, component: int) -> float:
    table, left = _as_own(splitter.targets).x_log_x, splitter.left.components[component]
    right = splitter.totals.component_total[component] - left
    return _x_log_x(table, left) + _x_log_x(table, right)


@kernel
def sweep_many_classes(splitter: Splitter, start: int, stop: int) -> None:
    """Among many classes the spread is a loose bound, so this keeps the entropy up to date."""
    components, totals, order = splitter.samples.component, splitter.totals, splitter.sorter.order
    table, n_outputs, terms = _as_own(splitter.targets).x_log_x, splitter.targets.n_outputs, 0.0
    for component in range(totals.n_components):
        terms += _class_term(splitter, component)
    slack = _DRIFT * (abs(_x_log_x(table, totals.weight)) + totals.weight + totals.cost)
    for position in range(start, stop - 1):
        sample = order[position] & SAMPLE_MASK
        for place in range(sample * n_outputs, (sample + 1) * n_outputs):
            terms -= _class_term(splitter, components[place])
        move_sample(splitter, sample, 1.0)
        for place in range(sample * n_outputs, (sample + 1) * n_outputs):
            terms += _class_term(splitter, components[place])
        if cut_follows(order, position):
            sides = _x_log_x(table, splitter.left.weight) + _x_log_x(table, right_weight(splitter))
            gain = totals.cost - (sides - terms / n_outputs) * BITS_PER_NAT
            if gain + slack > splitter.attempt.to_beat:
                offer_left(splitter, THRESHOLD, order[position] >> SAMPLE_BITS)


class Entropy(ClassCriterion):
    """The bits needed to name a row's class."""

    name, aliases = "entropy", ("log_loss",)
    measure, gain, scaled_spread = measure_entropy, entropy_gain, "bounds the gain"

    def impurity(self, shares: Floats) -> Floats:
        return 0.0 - (shares * logs(np.where(shares > 0, shares, 1.0))).sum(axis=-1) / LN_2

    def targets(self, y: NDArray[Any], task: Task) -> Targets:
        targets = EntropyTargets()
        if task.has_whole_weights:
            whole = np.arange(float(min(_TABLE_SIZE, len(y) + 2)))
            targets.x_log_x = whole * logs(np.maximum(whole, 1))
        return self.fill_targets(targets, y, task)

    def sweeps(self, task: Task) -> tuple[Kernel, Kernel]:
        of_moments, of_components = super().sweeps(task)
        return of_moments, sweep_many_classes if sum(
            task.n_classes
        ) > FEW_CLASSES else of_components


class GainRatio(Entropy):
    """Features compete by their gain in entropy over the entropy of their branches."""

    name, impurity_name, choose = "gain_ratio", "entropy", choose_by_ratio
