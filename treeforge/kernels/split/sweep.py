"""Search one feature by trying each cut between its sorted samples. This suits every criterion.

Each sweep offers the cuts within the sorter's `order[start:stop]`, given the sums of all that lies
before. The spread, which is cheap to keep up to date, rules out most cuts before their gain is
worked out.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I64s
from treeforge._jit.scalars import prefetch
from treeforge._jit.simd import lane_numbers, load, splat, store, total, where
from treeforge.kernels.split.data import AHEAD, SAMPLE_BITS, SAMPLE_MASK
from treeforge.kernels.split.left import (
    add_samples,
    add_sums,
    clear_left,
    clear_sums,
    move_samples,
    offer_left,
    spread_may_win,
)
from treeforge.kernels.split.state import RIGHT, Splitter, begin_attempt, turn_to_lane
from treeforge.kernels.trees import THRESHOLD

_ROUNDING = 1 + 2.0**-36


@inline
def cut_follows(order: I64s, position: int) -> bool:
    """Whether the next sample has a higher rank."""
    return order[position] >> SAMPLE_BITS != order[position + 1] >> SAMPLE_BITS


@kernel
def sweep_responses(splitter: Splitter, start: int, stop: int) -> None:
    """For totals without components."""
    order, left, totals = splitter.sorter.order, splitter.left, splitter.totals
    weights, responses = splitter.samples.weight, splitter.samples.response
    weight, residual, rows = left.weight, left.residual, left.rows
    for position in range(start, stop - 1):
        sample = order[position] & SAMPLE_MASK
        later = order[min(position + AHEAD, stop - 1)] & SAMPLE_MASK
        prefetch(weights, later)
        prefetch(responses, later)
        weight, rows = weight + weights[sample], rows + 1.0
        residual += weights[sample] * (responses[sample] - totals.origin - totals.offset)
        if cut_follows(order, position) & spread_may_win(splitter, residual * residual, weight):
            left.weight, left.residual, left.rows = weight, residual, rows
            offer_left(splitter, THRESHOLD, order[position] >> SAMPLE_BITS)


@kernel
def sweep_classes(splitter: Splitter, start: int, stop: int) -> None:
    """Keeps Σ factor (left - weight mean)² as three sums, so many classes cost no more."""
    samples, totals, left = splitter.samples, splitter.totals, splitter.left
    sums, means, factors = left.components, totals.component_mean, totals.component_factor
    left_left = left_mean = mean_mean = splat(0.0, 8)
    for component in range(0, totals.n_components, 8):
        amounts, mean = load(sums, component, 8), load(means, component, 8)
        left_left += load(factors, component, 8) * amounts * amounts
        left_mean += load(factors, component, 8) * amounts * mean
        mean_mean += load(factors, component, 8) * mean * mean
    squares, products, mean_squares = total(left_left), total(left_mean), total(mean_mean)
    order, n_outputs = splitter.sorter.order, splitter.targets.n_outputs
    weights, components, weight, rows = samples.weight, samples.component, left.weight, left.rows
    for position in range(start, stop - 1):
        sample = order[position] & SAMPLE_MASK
        amount, rows = weights[sample], rows + 1.0
        weight += amount
        for place in range(sample * n_outputs, (sample + 1) * n_outputs):
            component = components[place]
            squares += factors[component] * amount * (2 * sums[component] + amount)
            products += factors[component] * amount * means[component]
            sums[component] += amount
        deviations = squares * _ROUNDING - weight * (2 * products - weight * mean_squares)
        if cut_follows(order, position) & spread_may_win(splitter, deviations, weight):
            left.weight, left.rows = weight, rows
            offer_left(splitter, THRESHOLD, order[position] >> SAMPLE_BITS)


@kernel
def sweep_outputs(splitter: Splitter, start: int, stop: int) -> None:
    """For several numbers. A sample adds to every component, so it does that eight at a time."""
    samples, totals, left = splitter.samples, splitter.totals, splitter.left
    sums, means, factors = left.components, totals.component_mean, totals.component_factor
    order, n_outputs, amounts = splitter.sorter.order, totals.n_components, samples.amount
    weight, rows = left.weight, left.rows
    for position in range(start, stop - 1):
        sample, squares = order[position] & SAMPLE_MASK, splat(0.0, 8)
        weight, rows = weight + samples.weight[sample], rows + 1.0
        for first in range(0, n_outputs, 8):
            is_output = lane_numbers(np.int64, 8) < n_outputs - first
            own = where(is_output, load(amounts, sample * n_outputs + first, 8), 0.0)
            added = load(sums, first, 8) + own
            store(sums, first, added)
            deviation = added - load(means, first, 8) * weight
            squares += load(factors, first, 8) * deviation * deviation
        may_win = spread_may_win(splitter, total(squares) * _ROUNDING, weight)
        if cut_follows(order, position) & may_win:
            left.weight, left.rows = weight, rows
            offer_left(splitter, THRESHOLD, order[position] >> SAMPLE_BITS)


@kernel
def sweep_every_cut(splitter: Splitter, start: int, stop: int) -> None:
    """For a criterion that the spread does not bound."""
    order = splitter.sorter.order
    for position in range(start, stop - 1):
        move_samples(splitter, position, position + 1, 1.0)
        if cut_follows(order, position):
            offer_left(splitter, THRESHOLD, order[position] >> SAMPLE_BITS)


@inline
def sweep(splitter: Splitter, start: int, stop: int) -> None:
    """The sweep that suits the node."""
    if splitter.totals.n_components:
        splitter.criterion.sweep_components(splitter, start, stop)
    else:
        splitter.criterion.sweep_responses(splitter, start, stop)


@inline
def move_up_to(splitter: Splitter, rank: int) -> None:
    """Put the known values up to this rank on the left."""
    sorter, left, totals, count = splitter.sorter, splitter.left, splitter.totals, 0
    while count < sorter.n_known and sorter.order[count] >> SAMPLE_BITS <= rank:
        count += 1
    has_zeros = sorter.n_listed < splitter.samples.count
    if not has_zeros or rank < splitter.columns.zero_rank[splitter.attempt.feature]:
        clear_left(splitter)
        move_samples(splitter, 0, count, 1.0)
        return
    left.weight, left.residual, left.rows = totals.weight, 0.0, totals.rows
    for component in range(0, totals.n_components, 8):
        store(left.components, component, load(totals.component_total, component, 8))
    if splitter.attempt.missing_branch == RIGHT:
        add_sums(left, splitter.missing.sums, -1.0, totals.n_components)
    move_samples(splitter, count, sorter.n_known, -1.0)


@kernel
def search_cuts(splitter: Splitter) -> None:
    """Offer all cuts of the listed samples, from the lowest on."""
    sorter, start = splitter.sorter, 0
    clear_left(splitter)
    if sorter.n_listed < splitter.samples.count:
        zero_rank = splitter.columns.zero_rank[splitter.attempt.feature]
        while start < sorter.n_known and sorter.order[start] >> SAMPLE_BITS < zero_rank:
            start += 1
        if start:
            sweep(splitter, 0, start)
        for rank in range(zero_rank - (start > 0), zero_rank + 1):
            move_up_to(splitter, rank)
            offer_left(splitter, THRESHOLD, rank)
    sweep(splitter, start, sorter.n_known)


@inline
def count_known(splitter: Splitter, feature: int) -> int:
    """How many of the listed samples have a value."""
    order, count = splitter.sorter.order, splitter.sorter.n_listed
    while count and order[count - 1] >> SAMPLE_BITS == splitter.columns.missing_rank[feature]:
        count -= 1
    return count


@kernel
def search_listed(splitter: Splitter, lane: int) -> None:
    """Offer the best split of the lane's feature, by which the sorter lists the samples."""
    sorter, attempt, methods = splitter.sorter, splitter.attempt, splitter.methods
    turn_to_lane(splitter, lane)
    is_categorical = splitter.columns.is_categorical[attempt.feature]
    attempt.search = methods.search_categories if is_categorical else methods.search_cuts
    sorter.n_known = count_known(splitter, attempt.feature)
    if sorter.n_known == sorter.n_listed:
        begin_attempt(splitter)
        attempt.search(splitter)
        return
    clear_sums(splitter.missing.sums, splitter.totals.n_components)
    missing = sorter.order[sorter.n_known : sorter.n_listed]
    add_samples(splitter, splitter.missing.sums, missing, 1.0)
    methods.search_missing(splitter)


@inline
def sort_and_search(splitter: Splitter, lane: int) -> bool:
    """Offer the best split of the lane's feature; say whether it varies."""
    if not splitter.methods.list_samples(splitter, splitter.lanes.feature[lane]):
        return False
    splitter.methods.search_listed(splitter, lane)
    return True


@kernel
def search_each_lane(splitter: Splitter) -> int:
    """Sort and search the features in the lanes one by one; say which vary."""
    varying = 0
    for lane in range(splitter.lanes.count):
        varying |= int(sort_and_search(splitter, lane)) << lane
    return varying
