"""The sums that criteria share: the samples' moments and their totals, for each kind of target.

Each `add_up_*` sets all of `Totals` but `scale`. It leaves the squared error as the cost of
numbers, and no cost for classes; and only the weight and the value where the samples are pure.
"""

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.memory import U8s
from treeforge._jit.scalars import lowest_bit
from treeforge._jit.simd import (
    absolute,
    gather,
    lane_numbers,
    largest,
    load,
    mask_bits,
    maximum,
    splat,
    store,
    store_groups,
    total,
    where,
)
from treeforge.kernels.split.data import (
    COUNT_BITS,
    COUNT_MASK,
    RESIDUAL,
    ROWS,
    WEIGHT,
    Samples,
    Totals,
)
from treeforge.kernels.split.state import Splitter
from treeforge.kernels.whole_numbers import Floats, nearest_integers

_SIGN = -(1 << 63)


@inline
def _store_moments(samples: Samples, first: int, weight: Floats, residual: Floats) -> None:
    weighted = weight * residual
    store_groups(samples.moments, 4 * first, weight, weighted, absolute(weighted), splat(1.0, 8))


@inline
def _set_residuals(samples: Samples, totals: Totals, origin: float, offset: float) -> float:
    """Turn the numbers in `samples.amount` into moments; return their squared error."""
    weights, numbers, count = samples.weight, samples.amount, samples.count
    squares = farthest = splat(0.0, 8)
    for first in range(0, count, 8):
        is_sample = lane_numbers(np.int64, 8) < count - first
        # In two steps, to keep small differences.
        residual = where(is_sample, load(numbers, first, 8) - origin - offset, 0.0)
        weight = where(is_sample, load(weights, first, 8), 0.0)
        _store_moments(samples, first, weight, residual)
        squares += weight * residual * residual
        farthest = maximum(absolute(residual), farthest)
    totals.mean, totals.max_residual, totals.n_components = origin + offset, largest(farthest), 0
    return total(squares)


@inline
def set_two_classes(totals: Totals, first: float, second: float) -> None:
    """The totals of two classes with these weights, but for the residuals."""
    totals.weight, totals.is_pure = first + second, (first == 0) | (second == 0)
    totals.component_total[0], totals.component_total[1] = first, second
    totals.value[0], totals.value[1] = first / totals.weight, second / totals.weight
    totals.n_values, totals.cost = 2, 0.0


@inline
def _count_labels(samples: Samples, labels: U8s) -> tuple[float, float]:
    """Fill `counts`, which mean nothing unless the weights suit; return the classes' weights."""
    rows, weights, counts, count = samples.row, samples.weight, samples.counts, samples.count
    firsts = seconds = splat(0.0, 8)
    for start in range(0, count, 8):
        is_sample = lane_numbers(np.uint32, 8) < count - start
        is_second = gather(labels, where(is_sample, load(rows, start, 8), 0), np.uint32) & 1 == 1
        weight = where(is_sample, load(weights, start, 8), 0.0)
        firsts = where(is_second, firsts, firsts + weight)
        seconds = where(is_second, seconds + weight, seconds)
        whole = nearest_integers(weight) & COUNT_MASK
        # The sign marks the class of a weight that is no count; sums of rows never reach it.
        second = where(is_second, whole << COUNT_BITS | _SIGN, 0)
        store(counts, start, second | whole | 1 << 2 * COUNT_BITS)
    return total(firsts), total(seconds)


@inline
def add_up_two_classes(splitter: Splitter) -> None:
    """For one output with two classes."""
    samples, totals = splitter.samples, splitter.totals
    first, second = _count_labels(samples, splitter.targets.labels)
    set_two_classes(totals, first, second)
    totals.rows, totals.value_column[0], totals.value_column[1] = samples.count, 0, 1
    totals.mean, totals.n_components, totals.lacks_moments = totals.value[1], 0, True
    totals.max_residual = max(totals.value[1], 1 - totals.value[1])
    totals.is_counted = splitter.targets.has_whole_weights and totals.weight <= COUNT_MASK
    if not (totals.is_counted or totals.is_pure):
        need_moments(splitter)


@inline
def need_moments(splitter: Splitter) -> None:
    """Call this before reading `samples.moments`. The search of a histogram does without."""
    samples, totals = splitter.samples, splitter.totals
    if totals.lacks_moments:
        for first in range(0, samples.count, 8):
            label = where(load(samples.counts, first, 8) < 0, splat(1.0, 8), 0.0)
            _store_moments(samples, first, load(samples.weight, first, 8), label - totals.mean)
        totals.lacks_moments = False


@inline
def moments_of(splitter: Splitter, sample: int) -> tuple[float, float, float]:
    """A sample's weight, weighted residual and rows, whether or not its moments are stored."""
    samples = splitter.samples
    if splitter.totals.lacks_moments:
        weight = samples.weight[sample]
        return weight, weight * ((samples.counts[sample] < 0) - splitter.totals.mean), 1.0
    moments = samples.moments[4 * sample :]
    return moments[WEIGHT], moments[RESIDUAL], moments[ROWS]


@inline
def add_up_number(splitter: Splitter) -> None:
    """For regression on one output."""
    samples, totals, numbers = splitter.samples, splitter.totals, splitter.targets.numbers
    rows, weights, amounts, count = samples.row, samples.weight, samples.amount, samples.count
    origin, lanes_that_vary = numbers[rows[0]], 0
    weights_sum = excesses = splat(0.0, 8)
    for first in range(0, count, 8):
        is_sample = lane_numbers(np.uint32, 8) < count - first
        number = gather(numbers, where(is_sample, load(rows, first, 8), rows[0]), np.float64)
        store(amounts, first, number)
        weights_sum += where(is_sample, load(weights, first, 8), 0.0)
        excesses += where(is_sample, load(weights, first, 8) * (number - origin), 0.0)
        lanes_that_vary |= mask_bits(number == origin) ^ 0xFF
    totals.weight, totals.rows, totals.n_values = total(weights_sum), count, 1
    offset = total(excesses) / totals.weight
    totals.value_column[0], totals.value[0] = 0, origin + offset
    totals.is_pure, totals.cost = lanes_that_vary == 0, 0.0
    if lanes_that_vary:
        totals.cost = _set_residuals(samples, totals, origin, offset)


@inline
def _close_components(samples: Samples, totals: Totals, n_components: int) -> None:
    totals.n_components = n_components
    store(totals.component_total, n_components, splat(0.0, 8))
    store(totals.component_mean, n_components, splat(0.0, 8))
    store(totals.component_factor, n_components, splat(0.0, 8))
    weights, moments, zeros = samples.weight, samples.moments, splat(0.0, 8)
    for first in range(0, samples.count, 8):
        store_groups(moments, 4 * first, load(weights, first, 8), zeros, zeros, splat(1.0, 8))


@inline
def _add_up_outputs(splitter: Splitter, first: int) -> tuple[float, bool]:
    """For the eight outputs from `first` on. Return their squared error, and whether any varies."""
    samples, totals, n_outputs = splitter.samples, splitter.totals, splitter.targets.n_outputs
    rows, weights, numbers = samples.row, samples.weight, splitter.targets.numbers[first:]
    output = lane_numbers(np.int32, 8) + first
    origin, is_output = load(numbers, rows[0] * n_outputs, 8), output < n_outputs
    excess = farthest = whole = squares = splat(0.0, 8)
    for sample in range(samples.count):
        difference = where(is_output, load(numbers, rows[sample] * n_outputs, 8) - origin, 0.0)
        excess += difference * weights[sample]
        farthest = maximum(absolute(difference), farthest)
    offset = excess / totals.weight
    for sample in range(samples.count):
        residual = where(
            is_output, load(numbers, rows[sample] * n_outputs, 8) - origin - offset, 0.0
        )
        amount, place = residual * weights[sample], sample * n_outputs + first
        store(samples.amount, place, amount)
        store(samples.component, place, output)
        whole, squares = whole + amount, squares + amount * residual
    store(totals.value_column, first, output)
    store(totals.value, first, origin + offset)
    store(totals.component_total, first, whole)
    store(totals.component_mean, first, whole / totals.weight)
    store(totals.component_factor, first, splat(1.0, 8))
    return total(squares), largest(farthest) > 0


@inline
def add_up_numbers(splitter: Splitter) -> None:
    """For regression on several outputs. Amounts are weighted residuals."""
    samples, totals, n_outputs = splitter.samples, splitter.totals, splitter.targets.n_outputs
    totals.weight, totals.rows, totals.n_values = 0.0, samples.count, n_outputs
    for sample in range(samples.count):
        totals.weight += samples.weight[sample]
    totals.is_pure, totals.cost = True, 0.0
    # The last outputs go first: their spare lanes spill over into the next sample's first ones.
    for first in range(n_outputs - 1 & -8, -1, -8):
        squares, varies = _add_up_outputs(splitter, first)
        totals.cost = totals.cost + squares / n_outputs
        totals.is_pure = totals.is_pure and not varies
    _close_components(samples, totals, n_outputs)


@inline
def _weigh_classes(splitter: Splitter) -> None:
    """Note each sample's classes as its components for now, and add it to their weights."""
    samples, n_outputs = splitter.samples, splitter.targets.n_outputs
    rows, weights = samples.row, samples.weight
    components, amounts, classes = samples.component, samples.amount, splitter.targets.classes
    class_weight, is_present = splitter.class_table.weight, splitter.class_table.is_present
    for output in range(n_outputs):
        for sample in range(samples.count):
            column = classes[rows[sample] * n_outputs + output]
            components[sample * n_outputs + output] = column
            amounts[sample * n_outputs + output] = weights[sample]
            class_weight[column] += weights[sample]
            is_present[column >> 6] |= 1 << (column & 63)


@inline
def _list_classes(splitter: Splitter) -> tuple[int, float]:
    """Make each class that is present a component; return their number and their total weight."""
    totals, table, n_present, weight = splitter.totals, splitter.class_table, 0, 0.0
    for word in range(len(table.is_present)):
        bits, table.is_present[word] = table.is_present[word], 0
        while bits:
            column = 64 * word + lowest_bit(bits)
            bits ^= 1 << (column & 63)
            totals.value_column[n_present], table.component[column] = column, n_present
            totals.component_total[n_present] = table.weight[column]
            weight, n_present = weight + table.weight[column], n_present + 1
            table.weight[column] = 0.0
    return n_present, weight


@inline
def add_up_classes(splitter: Splitter) -> None:
    """For any number of classes and outputs. Only the classes that are present cost time."""
    samples, totals, n_outputs = splitter.samples, splitter.totals, splitter.targets.n_outputs
    components, amounts, sums = samples.component, samples.amount, totals.component_total
    _weigh_classes(splitter)
    n_present, weight = _list_classes(splitter)
    weight /= n_outputs
    totals.weight, totals.rows, totals.is_pure = weight, samples.count, n_present == n_outputs
    totals.n_values, totals.cost = n_present, 0.0
    if totals.is_pure:
        for output in range(n_outputs):
            totals.value[output] = 1.0
        return
    component_of = splitter.class_table.component
    for place in range(samples.count * n_outputs):
        components[place] = component_of[components[place]]
    if n_present == 2 and n_outputs == 1:
        for sample in range(samples.count):
            amounts[sample] = components[sample]
        set_two_classes(totals, sums[0], sums[1])
        _set_residuals(samples, totals, 0.0, totals.value[1])
        return
    for component in range(n_present):
        totals.value[component] = totals.component_mean[component] = sums[component] / weight
        totals.component_factor[component] = 1.0
    totals.max_residual = np.sqrt(2.0 * n_outputs)
    _close_components(samples, totals, n_present)
