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
from treeforge.kernels.criteria.base import Floats, NumberCriterion
from treeforge.kernels.split.data import SAMPLE_BITS, SAMPLE_MASK, Targets
from treeforge.kernels.split.state import Extension, Splitter
from treeforge.kernels.split.sweep import sweep_every_cut

_HALF_WAY = 1e-12  # a running weight this close to half lies between two medians
Descent = tuple[int, float, float]


class RankedTargets(Targets):
    ranks: I64s  # of `numbers`


class Medians(Extension):
    cost: float  # of the samples that take part
    place: I32s  # by sample and output
    sorted_values: F64s  # less the median
    sums: F64s


_as_ranked, _as_medians = downcast(RankedTargets), downcast(Medians)


@inline
def _output_part(splitter: Splitter, output: int) -> tuple[F64s, F64s]:
    """An output's sorted values and its tree. Place 0 of the tree holds the totals."""
    medians, size = _as_medians(splitter.criterion.state), splitter.samples.count + 1
    values = medians.sorted_values[output * size : (output + 1) * size - 1]
    return values, medians.sums[4 * output * size : 4 * (output + 1) * size]


@inline
def _place_output(splitter: Splitter, output: int) -> float:
    """Sort one output, enter its median as the value, and return its cost."""
    samples, totals, order = splitter.samples, splitter.totals, splitter.sorter.order
    targets, places = _as_ranked(splitter.targets), _as_medians(splitter.criterion.state).place
    for sample in range(samples.count):
        rank = targets.ranks[samples.row[sample] * targets.n_outputs + output]
        order[sample] = rank << SAMPLE_BITS | sample
    splitter.methods.sort(splitter.sorter, samples.count)
    values, sums = _output_part(splitter, output)
    running, half, lower, upper = 0.0, totals.weight / 2, 0, 0
    for place in range(samples.count):
        sample = order[place] & SAMPLE_MASK
        places[sample * targets.n_outputs + output] = place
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


@inline
def _descend(sums: F64s, size: int, step: int, is_right: bool, half: float, at: Descent) -> Descent:
    """One step towards a side's median: its place so far, and the side's two sums below that."""
    place, weight, amount = at
    node = 4 * min(place + step, size)
    more_weight = weight + (sums[node] - sums[node + 2] if is_right else sums[node + 2])
    more_amount = amount + (sums[node + 1] - sums[node + 3] if is_right else sums[node + 3])
    fits = (place + step < size) & (more_weight <= half)
    place = pick(fits, place + step, place)
    return place, pick(fits, more_weight, weight), pick(fits, more_amount, amount)


@inline
def _cost_about(values: F64s, weight: float, amount: float, median: Descent) -> float:
    return amount - 2 * median[2] + values[median[0]] * (2 * median[1] - weight)


@inline
def _costs(splitter: Splitter) -> tuple[float, float]:
    """Those of the two sides."""
    left_cost, right_cost, n_outputs = 0.0, 0.0, splitter.targets.n_outputs
    for output in range(n_outputs):
        values, sums = _output_part(splitter, output)
        size, on_left, on_right = len(values), sums[2], sums[0] - sums[2]
        left, right, step = (0, 0.0, 0.0), (0, 0.0, 0.0), 1 << bit_length(size) - 1
        while step:  # both at once, since each step waits for the last
            left = _descend(sums, size, step, False, on_left / 2, left)
            right = _descend(sums, size, step, True, on_right / 2, right)
            step >>= 1
        left_cost += _cost_about(values, on_left, sums[3], left)
        right_cost += _cost_about(values, on_right, sums[1] - sums[3], right)
    return left_cost / n_outputs, right_cost / n_outputs


@kernel
def follow_medians(splitter: Splitter, sample: int, sign: float, is_left: bool) -> None:
    medians, n_outputs = _as_medians(splitter.criterion.state), splitter.targets.n_outputs
    for output in range(n_outputs):
        values, sums = _output_part(splitter, output)
        if sample < 0:
            for node in range(len(values) + 1):
                store(sums, 4 * node + 2, splat(0.0, 2))
            continue
        place, weight = medians.place[sample * n_outputs + output], splitter.samples.weight[sample]
        change, node = vector_of(weight, weight * values[place]) * sign, place + 1
        sums = sums[2 * is_left :]
        store(sums, 0, load(sums, 0, 2) + change)
        while node <= len(values):
            store(sums, 4 * node, load(sums, 4 * node, 2) + change)
            node += node & -node
    if sample < 0:
        medians.cost = _costs(splitter)[1]


@kernel
def absolute_gain(splitter: Splitter, sides: int) -> float:
    (left_cost, right_cost), cost = _costs(splitter), _as_medians(splitter.criterion.state).cost
    if sides == 2:
        return cost - left_cost - right_cost
    return cost * splitter.left.weight / splitter.totals.weight - left_cost


class AbsoluteError(NumberCriterion):
    """Leaves hold medians. A split gains nothing unless it moves one."""

    name, centre_name, has_plateaus = "absolute_error", "median", True
    follows_samples = True

    def centre(self, y: Floats, weights: Floats) -> Floats:
        lower, upper = (
            sign * np.quantile(sign * y, 0.5, axis=0, weights=weights, method="inverted_cdf")
            for sign in (1, -1)
        )
        return (lower + upper) / 2

    def loss(self, y: Floats, prediction: Floats) -> Floats:
        return np.abs(y - prediction)

    def targets(self, y: NDArray[Any], n_classes: tuple[int, ...], is_whole: bool) -> Targets:
        ranks = np.unique(y.ravel(), return_inverse=True)[1].astype(np.int64)
        return self._filled(RankedTargets(ranks=ranks), y, n_classes)

    def state(self, n_rows: int, n_outputs: int) -> Extension:
        medians, size = Medians(), (n_rows + 1) * n_outputs
        medians.allocate({"place": size, "sorted_values": size, "sums": 4 * size}, sparing=True)
        return medians

    def kernels(self, n_classes: tuple[int, ...], dtype: type) -> dict[str, Any]:
        found = self._node_kernels(n_classes, measure_absolute_error)
        found = found | dict.fromkeys(("sweep_responses", "sweep_components"), sweep_every_cut)
        return found | {"gain": absolute_gain, "follow": follow_medians}
