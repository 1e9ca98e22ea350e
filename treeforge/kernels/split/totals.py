"""Sum up a node's samples, for each kind of target.

Each `add_up_*` sets the totals but for their scale and factors. It leaves the squared error as the
cost, and only the weight and the value where the samples are pure.
"""

import numpy as np

from treeforge._jit.compile import inline
from treeforge._jit.scalars import lowest_bit
from treeforge._jit.simd import (
    absolute,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    store,
    total,
    where,
)
from treeforge.kernels.split.data import Totals
from treeforge.kernels.split.state import Splitter


@inline
def _set_two_classes(totals: Totals, first: float, second: float) -> None:
    whole = totals.weight = first + second
    totals.component_total[0], totals.component_total[1] = first, second
    totals.value[0], totals.value[1] = first / whole, second / whole
    totals.is_pure, totals.n_values, totals.n_components = (first == 0) | (second == 0), 2, 0
    totals.origin, totals.offset, totals.lowest, totals.highest = 0.0, second / whole, 0.0, 1.0
    totals.cost = 2 * first * totals.offset


@inline
def add_up_two_classes(splitter: Splitter) -> None:
    """For one output with two classes."""
    samples, totals = splitter.samples, splitter.totals
    weights, labels, count = samples.weight, samples.target, samples.count
    firsts = seconds = splat(0.0, 8)
    for start in range(0, count, 8):
        weight = where(lane_numbers(np.float64, 8) < count - start, load(weights, start, 8), 0.0)
        second = where(load(labels, start, 8) > 0.0, weight, 0.0)
        firsts, seconds = firsts + (weight - second), seconds + second
    _set_two_classes(totals, total(firsts), total(seconds))
    samples.response, totals.value_column[0], totals.value_column[1] = labels, 0, 1


@inline
def add_up_number(splitter: Splitter) -> None:
    """For regression on one output, or on a response that each node makes afresh."""
    samples, totals, methods = splitter.samples, splitter.totals, splitter.methods
    samples.response = samples.target
    if methods.has_response:
        samples.response = samples.own_response
        methods.respond(samples, methods.response_state)
    weights, responses, count = samples.weight, samples.response, samples.count
    origin = totals.origin = totals.value[0] = responses[0]
    totals.weight, totals.cost, totals.is_pure, totals.n_components = weights[0], 0.0, True, 0
    totals.n_values, totals.value_column[0] = 1, 0
    if count == 1:
        return
    whole = excess = squares = lowest = highest = splat(0.0, 4)
    for first in range(0, count, 4):
        is_sample = lane_numbers(np.float64, 4) < count - first
        weight = where(is_sample, load(weights, first, 4), 0.0)
        difference = where(is_sample, load(responses, first, 4) - origin, 0.0)
        whole, excess = whole + weight, excess + weight * difference
        lowest, highest = minimum(difference, lowest), maximum(difference, highest)
    totals.weight = total(whole)
    offset = totals.offset = total(excess) / totals.weight
    totals.lowest, totals.highest = smallest(lowest), largest(highest)
    totals.value[0], totals.is_pure = origin + offset, totals.lowest == totals.highest
    for first in range(0, count, 4):
        residual = load(responses, first, 4) - origin - offset
        is_sample = lane_numbers(np.float64, 4) < count - first
        squares += where(is_sample, load(weights, first, 4) * residual * residual, 0.0)
    totals.cost = total(squares)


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
        difference = load(numbers, rows[sample] * n_outputs, 8) - origin
        residual = where(is_output, difference - offset, 0.0)
        amount, place = residual * weights[sample], sample * n_outputs + first
        store(samples.amount, place, amount)
        store(samples.component, place, output)
        whole, squares = whole + amount, squares + amount * residual
    store(totals.value_column, first, output)
    store(totals.value, first, where(is_output, origin + offset, 0.0))
    store(totals.component_total, first, whole)
    store(totals.component_mean, first, whole / totals.weight)
    return total(squares), largest(farthest) > 0


@inline
def add_up_numbers(splitter: Splitter) -> None:
    """For regression on several outputs. Amounts are weighted residuals."""
    samples, totals, n_outputs = splitter.samples, splitter.totals, splitter.targets.n_outputs
    totals.weight, totals.n_values, samples.response = 0.0, n_outputs, samples.target
    for sample in range(samples.count):
        totals.weight += samples.weight[sample]
    totals.is_pure, totals.cost = True, 0.0
    # The last outputs go first: their spare lanes spill over into the next sample's first ones.
    for first in range(n_outputs - 1 & -8, -1, -8):
        squares, varies = _add_up_outputs(splitter, first)
        totals.cost = totals.cost + squares / n_outputs
        totals.is_pure = totals.is_pure and not varies
    totals.n_components, totals.origin, totals.offset = n_outputs, 0.0, 0.0


@inline
def _weigh_classes(splitter: Splitter) -> None:
    """Note each sample's classes as its components for now, and add it to their weights."""
    samples, n_outputs = splitter.samples, splitter.targets.n_outputs
    classes = splitter.targets.classes
    weights, components, labels = samples.weight, samples.component, samples.target
    class_weight, is_present = splitter.class_table.weight, splitter.class_table.is_present
    first_classes = 0  # in a register, this word does not make each sample wait for the last
    for place in range(samples.count * n_outputs):
        if n_outputs == 1:
            column, weight = int(labels[place]), weights[place]
        else:
            sample, output = place // n_outputs, place % n_outputs
            column, weight = classes[samples.row[sample] * n_outputs + output], weights[sample]
            samples.amount[place] = weight
        components[place], class_weight[column] = column, class_weight[column] + weight
        if len(is_present) == 1:
            first_classes |= 1 << column
        else:
            is_present[column >> 6] |= 1 << (column & 63)
    is_present[0] |= first_classes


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
    components, sums, responses = samples.component, totals.component_total, samples.own_response
    samples.response, totals.cost = samples.target, 0.0
    if n_outputs == 1:
        samples.amount = samples.weight
        if samples.count == 1:
            totals.weight, totals.is_pure, totals.n_values = samples.weight[0], True, 1
            totals.value_column[0], totals.value[0] = int(samples.target[0]), 1.0
            return
    _weigh_classes(splitter)
    n_present, weight = _list_classes(splitter)
    weight /= n_outputs
    totals.weight, totals.is_pure, totals.n_values = weight, n_present == n_outputs, n_present
    if totals.is_pure:
        for output in range(n_outputs):
            totals.value[output] = 1.0
        return
    if n_present == 2 and n_outputs == 1:
        for sample in range(samples.count):
            responses[sample] = components[sample] == totals.value_column[1]
        samples.response = responses
        _set_two_classes(totals, sums[0], sums[1])
        return
    component_of, costs = splitter.class_table.component, splat(0.0, 8)
    for place in range(samples.count * n_outputs):
        components[place] = component_of[components[place]]
    for first in range(0, n_present, 8):
        own = where(lane_numbers(np.float64, 8) < n_present - first, load(sums, first, 8), 0.0)
        store(sums, first, own)
        store(totals.value, first, own / weight)
        store(totals.component_mean, first, own / weight)
        costs += own - own * (own / weight)
    totals.cost, totals.n_components = total(costs) / n_outputs, n_present
    totals.origin = totals.offset = 0.0
