"""Absolute error. Its cost is not a function of sums, so each side's median is followed.

For each output the samples are placed by value, and a Fenwick tree over the places holds four sums:
weight and weight * value, for all samples and for those on the left. A side's weighted median and
its cost then take one descent. The means still order categories and bound monotonic splits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s, I32s, I64s, downcast
from treeforge._jit.scalars import bit_length, pick
from treeforge._jit.simd import load, splat, store, vector_of
from treeforge.kernels.criteria.base import Floats, NumberCriterion, Task
from treeforge.kernels.split.data import Targets, Totals
from treeforge.kernels.split.left import right_weight
from treeforge.kernels.split.scratch import SAMPLE_BITS, SAMPLE_MASK
from treeforge.kernels.split.state import CriterionKernels, Splitter

_HALF_WAY = 1e-12  # a running weight this close to half lies between two medians
Descent = tuple[int, float, float]


class RankedTargets(Targets):
    ranks: I64s  # of `numbers`


class Medians(Totals):
    place: I32s  # by sample and output
    sorted_values: F64s  # less the median
    sums: F64s


_as_ranked, _as_medians = downcast(RankedTargets), downcast(Medians)


@inline
def _output_part(splitter: Splitter, output: int) -> tuple[F64s, F64s]:
    """An output's sorted values and its tree. Place 0 of the tree holds the totals."""
    medians, size = _as_medians(splitter.totals), splitter.samples.count + 1
    values = medians.sorted_values[output * size : (output + 1) * size - 1]
    return values, medians.sums[4 * output * size : 4 * (output + 1) * size]


@inline
def _place_output(splitter: Splitter, output: int) -> float:
    """Sort one output, enter its median as the value, and return its cost."""
    samples, totals, order = splitter.samples, _as_medians(splitter.totals), splitter.sorter.order
    targets, low, high = _as_ranked(splitter.targets), 1 << 32, 0
    for sample in range(samples.count):
        rank = targets.ranks[samples.row[sample] * targets.n_outputs + output]
        order[sample], low, high = rank << SAMPLE_BITS | sample, min(low, rank), max(high, rank)
    splitter.cut_methods.sort(splitter.sorter, samples.count, low, high)
    values, sums = _output_part(splitter, output)
    running, half, lower, upper = 0.0, totals.weight / 2, 0, 0
    for place in range(samples.count):
        sample = order[place] & SAMPLE_MASK
        totals.place[sample * targets.n_outputs + output] = place
        values[place] = targets.numbers[samples.row[sample] * targets.n_outputs + output]
        lower = pick(running < half * (1 - _HALF_WAY), place, lower)
        upper = pick(running <= half * (1 + _HALF_WAY), place, upper)
        running += samples.weight[sample]
    median = totals.value[output] = values[lower] / 2 + values[upper] / 2
    cost = balance = 0.0
    for place in range(samples.count):
        weight = samples.weight[order[place] & SAMPLE_MASK]
        values[place] -= median
        store(sums, 4 * place + 4, vector_of(weight, weight * values[place], 0.0, 0.0))
        cost, balance = cost + weight * abs(values[place]), balance + weight * values[place]
    store(sums, 0, vector_of(totals.weight, balance, 0.0, 0.0))
    for node in range(1, samples.count + 1):
        above = node + (node & -node)
        if above <= samples.count:
            store(sums, 4 * above, load(sums, 4 * above, 4) + load(sums, 4 * node, 4))
    return cost


@inline
def measure_absolute_error(splitter: Splitter) -> None:
    splitter.totals.cost = 0.0
    for output in range(splitter.targets.n_outputs):
        splitter.totals.cost += _place_output(splitter, output) / splitter.targets.n_outputs


@kernel
def follow_medians(splitter: Splitter, sample: int, sign: float) -> None:
    n_outputs, count = splitter.targets.n_outputs, splitter.samples.count
    for output in range(n_outputs):
        values, sums = _output_part(splitter, output)
        if sample < 0:
            for node in range(count + 1):
                store(sums, 4 * node + 2, splat(0.0, 2))
            continue
        place = _as_medians(splitter.totals).place[sample * n_outputs + output]
        weight = splitter.samples.weight[sample]
        change, node = vector_of(weight, weight * values[place]) * sign, place + 1
        store(sums, 2, load(sums, 2, 2) + change)
        while node <= count:
            store(sums, 4 * node + 2, load(sums, 4 * node + 2, 2) + change)
            node += node & -node


@inline
def _descend(sums: F64s, size: int, step: int, is_right: bool, half: float, at: Descent) -> Descent:
    """One step towards a side's median: its place so far, and the side's two sums below that."""
    place, weight, amount = at
    node = 4 * min(place + step, size)
    more_weight = weight + (sums[node] - sums[node + 2] if is_right else sums[node + 2])
    more_amount = amount + (sums[node + 1] - sums[node + 3] if is_right else sums[node + 3])
    fits = (place + step < size) & (more_weight <= half)
    return (
        pick(fits, place + step, place),
        pick(fits, more_weight, weight),
        pick(fits, more_amount, amount),
    )


@inline
def _cost_about(values: F64s, weight: float, amount: float, median: Descent) -> float:
    return amount - 2 * median[2] + values[median[0]] * (2 * median[1] - weight)


@kernel
def absolute_gain(splitter: Splitter, sides: int) -> float:
    totals, n_outputs = splitter.totals, splitter.targets.n_outputs
    cost, weight = 0.0, splitter.left.weight + (sides - 1) * right_weight(splitter)
    for output in range(n_outputs):
        values, sums = _output_part(splitter, output)
        size, on_left, on_right = len(values), sums[2], sums[0] - sums[2]
        left, right, step = (0, 0.0, 0.0), (0, 0.0, 0.0), 1 << bit_length(size) - 1
        while step:  # both at once, since each step waits for the last
            left = _descend(sums, size, step, False, on_left / 2, left)
            right = _descend(sums, size, step, True, on_right / 2, right)
            step >>= 1
        right_cost = _cost_about(values, on_right, sums[1] - sums[3], right)
        cost += _cost_about(values, on_left, sums[3], left) + (sides - 1) * right_cost
    return totals.cost * weight / totals.weight - cost / n_outputs


class AbsoluteError(NumberCriterion):
    """Leaves hold medians. A split gains nothing unless it moves one."""

    name, centre_name, has_plateaus = "absolute_error", "median", True
    measure, gain, scaled_spread = measure_absolute_error, absolute_gain, "says nothing"

    def centre(self, y: Floats, weights: Floats) -> Floats:
        lower, upper = (
            sign * np.quantile(sign * y, 0.5, axis=0, weights=weights, method="inverted_cdf")
            for sign in (1, -1)
        )
        return (lower + upper) / 2

    def loss(self, y: Floats, prediction: Floats) -> Floats:
        return np.abs(y - prediction)

    def targets(self, y: NDArray[Any], task: Task) -> Targets:
        ranks = np.unique(y.ravel(), return_inverse=True)[1].astype(np.int64)
        return self.fill_targets(RankedTargets(ranks=ranks), y, task)

    def totals(self, n_rows: int, task: Task) -> Totals:
        medians, size = Medians(), (n_rows + 1) * len(task.n_classes)
        medians.allocate({"place": size, "sorted_values": size, "sums": 4 * size}, sparing=True)
        return self.fill_totals(medians, task)

    def kernels(self, task: Task) -> CriterionKernels:
        kernels = super().kernels(task)
        kernels.update({"follows_samples": True, "follow": follow_medians})
        return kernels
