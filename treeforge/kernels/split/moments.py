"""The sums that criteria share: the samples' moments and their totals, for each kind of target.

Each `add_up_*` sets all of `Totals` but `scale`. It leaves the squared error as the cost of
numbers, and no cost for classes; and only the weight and the value where the samples are pure.
"""

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.scalars import lowest_bit
from treeforge._jit.simd import (
    absolute,
    convert,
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
from treeforge.kernels.split.data import Samples, Totals
from treeforge.kernels.split.state import Splitter


@inline
def _set_residuals(samples: Samples, totals: Totals, origin: float, offset: float) -> float:
    """Turn the numbers in `samples.amount` into moments; return their squared error."""
    weights, numbers, moments = samples.weight, samples.amount, samples.moments
    squares = farthest = splat(0.0, 8)
    count = samples.count
    for first in range(0, count, 8):
        is_sample = lane_numbers(np.int64, 8) < count - first
        # In two steps, to keep small differences.
        residual = where(is_sample, load(numbers, first, 8) - origin - offset, 0.0)
        weight = where(is_sample, load(weights, first, 8), 0.0)
        weighted = weight * residual
        store_groups(moments, 4 * first, weight, weighted, absolute(weighted), splat(1.0, 8))
        squares += weighted * residual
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
def add_up_two_classes(splitter: Splitter) -> None:
    """For one output with two classes."""
    samples, totals, labels = splitter.samples, splitter.totals, splitter.targets.labels
    rows, weights, amounts, count = samples.row, samples.weight, samples.amount, samples.count
    firsts = seconds = splat(0.0, 8)
    for start in range(0, count, 8):
        is_sample = lane_numbers(np.uint32, 8) < count - start
        label = gather(labels, where(is_sample, load(rows, start, 8), 0), np.uint32) & 1
        weight = where(is_sample, load(weights, start, 8), 0.0)
        store(amounts, start, convert(label, np.float64))
        firsts += where(label == 0, weight, 0.0)
        seconds += where(label == 1, weight, 0.0)
    set_two_classes(totals, total(firsts), total(seconds))
    totals.rows, totals.value_column[0], totals.value_column[1] = count, 0, 1
    if not totals.is_pure:
        _set_residuals(samples, totals, 0.0, totals.value[1])


@inline
def _gather_output(splitter: Splitter, output: int) -> tuple[float, float, bool]:
    """Put one output into `samples.amount`; return its mean as a sum of two, and if it varies."""
    samples, totals, targets = splitter.samples, splitter.totals, splitter.targets
    rows, weights, amounts, count = samples.row, samples.weight, samples.amount, samples.count
    numbers = targets.numbers[output * targets.n_rows :]
    origin, lanes_that_vary = numbers[rows[0]], 0
    weights_sum = excesses = splat(0.0, 8)
    for first in range(0, count, 8):
        is_sample = lane_numbers(np.uint32, 8) < count - first
        number = gather(numbers, where(is_sample, load(rows, first, 8), rows[0]), np.float64)
        store(amounts, first, number)
        weights_sum += where(is_sample, load(weights, first, 8), 0.0)
        excesses += where(is_sample, load(weights, first, 8) * (number - origin), 0.0)
        lanes_that_vary |= mask_bits(number == origin) ^ 0xFF
    weight, excess = total(weights_sum), total(excesses)
    totals.weight, totals.rows, totals.n_values = weight, count, output + 1
    totals.value_column[output], totals.value[output] = output, origin + excess / weight
    return origin, excess / weight, lanes_that_vary != 0


@inline
def add_up_number(splitter: Splitter) -> None:
    """For regression on one output."""
    totals = splitter.totals
    origin, offset, varies = _gather_output(splitter, 0)
    totals.is_pure, totals.cost = not varies, 0.0
    if varies:
        totals.cost = _set_residuals(splitter.samples, totals, origin, offset)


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
def add_up_numbers(splitter: Splitter) -> None:
    """For regression on several outputs. Amounts are weighted residuals."""
    samples, totals, n_outputs = splitter.samples, splitter.totals, splitter.targets.n_outputs
    totals.is_pure, totals.cost, amounts = True, 0.0, samples.amount
    samples.amount = amounts[samples.count * n_outputs :]  # room for one output at a time
    for output in range(n_outputs):
        origin, offset, varies = _gather_output(splitter, output)
        totals.is_pure &= not varies
        cost = whole = 0.0
        for sample in range(samples.count):
            residual = samples.amount[sample] - origin - offset
            amount = amounts[sample * n_outputs + output] = samples.weight[sample] * residual
            samples.component[sample * n_outputs + output] = output
            whole += amount
            cost += amount * residual
        totals.cost += cost / n_outputs
        totals.component_total[output], totals.component_mean[output] = whole, whole / totals.weight
        totals.component_factor[output] = 1.0
    samples.amount = amounts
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
