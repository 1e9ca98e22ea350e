"""Describe `search.items` in `search.summary`, for each kind of target."""

import math

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.logarithm import LN_2, log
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
from treeforge.kernels.search.state import Items, Search, Summary

BITS_PER_NAT = 1 / LN_2


@inline
def weighted_log(weight: float, ratio: float) -> float:
    """`weight * log(ratio)`, and 0 for no weight."""
    return weight * log(ratio) if weight > 0 and ratio > 0 else 0.0


@inline
def _set_residuals(items: Items, summary: Summary, origin: float, offset: float) -> float:
    """Turn the numbers in `items.amount` into moments; return their squared error."""
    weights, numbers, moments, count = items.weight, items.amount, items.moments, items.count
    squares = farthest = splat(0.0, 8)
    for first in range(0, count, 8):
        is_item = lane_numbers(np.int64, 8) < count - first
        # In two steps, to keep small differences.
        residual = where(is_item, load(numbers, first, 8) - origin - offset, 0.0)
        weight = where(is_item, load(weights, first, 8), 0.0)
        weighted = weight * residual
        store_groups(moments, 4 * first, weight, weighted, absolute(weighted), splat(1.0, 8))
        squares += weighted * residual
        farthest = maximum(absolute(residual), farthest)
    summary.mean, summary.max_residual, summary.n_channels = origin + offset, largest(farthest), 0
    return total(squares)


@inline
def _describe_two_classes(search: Search, first: float, second: float) -> None:
    summary = search.summary
    first_share, second_share = first / summary.weight, second / summary.weight
    summary.n_answers, summary.answer_value[0] = 2, first_share
    summary.answer_value[1] = second_share
    summary.cost = 0.0
    if summary.is_pure:
        return
    _set_residuals(search.items, summary, 0.0, second_share)
    summary.cost, summary.scale = 2 * first * second_share, 2.0
    if search.targets.is_logarithmic:
        nats = -weighted_log(first, first_share) - weighted_log(second, second_share)
        summary.cost = nats * BITS_PER_NAT
        summary.scale = BITS_PER_NAT / max(first_share * second_share, 1e-100)


@kernel
def summarise_two_classes(search: Search) -> None:
    """For one output with two classes."""
    items, summary, labels = search.items, search.summary, search.targets.labels
    rows, weights, amounts, count = items.row, items.weight, items.amount, items.count
    firsts = seconds = splat(0.0, 8)
    for start in range(0, count, 8):
        is_item = lane_numbers(np.uint32, 8) < count - start
        label = gather(labels, where(is_item, load(rows, start, 8), 0), np.uint32) & 1
        weight = where(is_item, load(weights, start, 8), 0.0)
        store(amounts, start, convert(label, np.float64))
        firsts += where(label == 0, weight, 0.0)
        seconds += where(label == 1, weight, 0.0)
    first, second = total(firsts), total(seconds)
    summary.weight, summary.rows = first + second, items.count
    summary.is_pure = (first == 0) | (second == 0)
    summary.answer_column[0], summary.answer_column[1] = 0, 1
    _describe_two_classes(search, first, second)


@inline
def _gather_output(search: Search, output: int) -> tuple[float, float, bool]:
    """Put one output into `items.amount`; return its mean as a sum of two, and if it varies."""
    items, numbers = search.items, search.targets.numbers[output * search.targets.n_rows :]
    rows, weights, amounts, count = items.row, items.weight, items.amount, items.count
    origin, lanes_that_vary = numbers[rows[0]], 0
    weights_sum = excesses = splat(0.0, 8)
    for first in range(0, count, 8):
        is_item = lane_numbers(np.uint32, 8) < count - first
        number = gather(numbers, where(is_item, load(rows, first, 8), rows[0]), np.float64)
        store(amounts, first, number)
        weights_sum += where(is_item, load(weights, first, 8), 0.0)
        excesses += where(is_item, load(weights, first, 8) * (number - origin), 0.0)
        lanes_that_vary |= mask_bits(number == origin) ^ 0xFF
    weight, excess, varies = total(weights_sum), total(excesses), lanes_that_vary != 0
    summary = search.summary
    summary.weight, summary.rows, summary.n_answers = weight, items.count, output + 1
    summary.answer_column[output], summary.answer_value[output] = output, origin + excess / weight
    return origin, excess / weight, varies


@inline
def _deviance(items: Items, mean: float) -> float:
    deviance = 0.0
    for item in range(items.count):
        number = items.amount[item]
        ratio = number / max(mean, number * 1e-100)  # uneven weights can round the mean to zero
        deviance += weighted_log(items.weight[item] * number, ratio)
    return max(deviance, 0.0)


@kernel
def summarise_number(search: Search) -> None:
    """For regression on one output."""
    summary = search.summary
    origin, offset, varies = _gather_output(search, 0)
    summary.is_pure, summary.cost, summary.scale = not varies, 0.0, 1.0
    if varies:
        summary.cost = _set_residuals(search.items, summary, origin, offset)
        if search.targets.is_logarithmic:
            summary.cost = _deviance(search.items, summary.mean)
            summary.scale = 1 / summary.mean


@inline
def _close_channels(search: Search, n_channels: int) -> None:
    items, summary = search.items, search.summary
    summary.n_channels = n_channels
    store(summary.channel_total, n_channels, splat(0.0, 8))
    store(summary.channel_mean, n_channels, splat(0.0, 8))
    store(summary.channel_factor, n_channels, splat(0.0, 8))
    weights, moments, zeros = items.weight, items.moments, splat(0.0, 8)
    for first in range(0, items.count, 8):
        store_groups(moments, 4 * first, load(weights, first, 8), zeros, zeros, splat(1.0, 8))


@kernel
def summarise_numbers(search: Search) -> None:
    """For regression on several outputs."""
    items, summary, n_outputs = search.items, search.summary, search.targets.n_outputs
    is_poisson = search.targets.is_logarithmic
    summary.is_pure, summary.cost, summary.scale = True, 0.0, 1 / n_outputs
    amounts = items.amount
    items.amount = items.amount[items.count * n_outputs :]  # room for one output at a time
    for output in range(n_outputs):
        origin, offset, varies = _gather_output(search, output)
        summary.is_pure &= not varies
        mean, cost, whole = origin + offset, 0.0, 0.0
        if is_poisson:
            cost, origin, offset = _deviance(items, mean), 0.0, 0.0
        for item in range(items.count):
            residual = items.amount[item] - origin - offset
            amount = amounts[item * n_outputs + output] = items.weight[item] * residual
            items.channel[item * n_outputs + output] = output
            whole += amount
            cost += 0.0 if is_poisson else amount * residual
        summary.cost += cost / n_outputs
        summary.channel_total[output], summary.channel_mean[output] = whole, whole / summary.weight
        summary.channel_factor[output] = 1 / max(mean, 1e-100) if is_poisson else 1.0
    items.amount = amounts
    _close_channels(search, n_outputs)


@inline
def _weigh_classes(search: Search) -> None:
    """Note each item's classes as its channels for now, and add it to their weights."""
    items, n_outputs, classes = search.items, search.targets.n_outputs, search.targets.classes
    rows, weights, channels, amounts = items.row, items.weight, items.channel, items.amount
    class_weight, is_present = search.class_weight, search.class_bits
    for output in range(n_outputs):
        for item in range(items.count):
            column = channels[item * n_outputs + output] = classes[rows[item] * n_outputs + output]
            amounts[item * n_outputs + output] = weights[item]
            class_weight[column] += weights[item]
            is_present[column >> 6] |= 1 << (column & 63)


@inline
def _list_classes(search: Search) -> tuple[int, float]:
    """Make each class that is present a channel; return their number and their total weight."""
    summary, n_present, weight = search.summary, 0, 0.0
    for word in range(len(search.class_bits)):
        bits, search.class_bits[word] = search.class_bits[word], 0
        while bits:
            column = 64 * word + lowest_bit(bits)
            bits ^= 1 << (column & 63)
            summary.answer_column[n_present], search.class_channel[column] = column, n_present
            summary.channel_total[n_present] = search.class_weight[column]
            weight, n_present = weight + search.class_weight[column], n_present + 1
            search.class_weight[column] = 0.0
    return n_present, weight


@kernel
def summarise_classes(search: Search) -> None:
    """For any number of classes and outputs. Only the classes that are present cost time."""
    items, summary, n_outputs = search.items, search.summary, search.targets.n_outputs
    channels, amounts, totals = items.channel, items.amount, summary.channel_total
    _weigh_classes(search)
    n_present, weight = _list_classes(search)
    weight /= n_outputs
    summary.weight, summary.rows, summary.is_pure = weight, items.count, n_present == n_outputs
    if summary.is_pure:
        summary.n_answers, summary.cost = n_outputs, 0.0
        for output in range(n_outputs):
            summary.answer_value[output] = 1.0
        return
    channel_of = search.class_channel
    for place in range(items.count * n_outputs):
        channels[place] = channel_of[channels[place]]

    if n_present == 2 and n_outputs == 1:
        for item in range(items.count):
            amounts[item] = channels[item]
        _describe_two_classes(search, totals[0], totals[1])
        return
    cost, largest_factor, is_entropy = 0.0, 1.0, search.targets.is_logarithmic
    for channel in range(n_present):
        share = summary.answer_value[channel] = totals[channel] / weight
        factor = 1 / max(share, 1e-100) if is_entropy else 1.0
        summary.channel_mean[channel], summary.channel_factor[channel] = share, factor
        cost -= (
            weighted_log(totals[channel], share) if is_entropy else totals[channel] * (share - 1)
        )
        largest_factor = max(largest_factor, factor)
    summary.n_answers, summary.scale = n_present, (BITS_PER_NAT if is_entropy else 1.0) / n_outputs
    summary.cost = cost * summary.scale
    summary.max_residual = math.sqrt(n_outputs * (largest_factor + 1))
    _close_channels(search, n_present)
