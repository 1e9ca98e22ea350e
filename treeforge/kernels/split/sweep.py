"""Try each cut between sorted samples. This suits every criterion; the other searches are faster.

Each sweep offers the cuts within the sorter's `order[start:stop]`, given the left statistics of all
that lies before. The spread, which is cheap to keep up to date, rules out most cuts before their
gain is worked out.
"""

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import I64s
from treeforge._jit.simd import lane_numbers, load, splat, store, total, where
from treeforge.kernels.split.data import ROWS, WEIGHT
from treeforge.kernels.split.left import clear_left, move_sample, offer_left, spread_may_win
from treeforge.kernels.split.moments import moments_of
from treeforge.kernels.split.scratch import SAMPLE_BITS, SAMPLE_MASK
from treeforge.kernels.split.sorting import sort_samples
from treeforge.kernels.split.state import Splitter
from treeforge.kernels.trees import THRESHOLD

_ROUNDING = 1 + 2.0**-36


@inline
def cut_follows(order: I64s, position: int) -> bool:
    """Whether the next sample has a higher rank."""
    return order[position] >> SAMPLE_BITS != order[position + 1] >> SAMPLE_BITS


@kernel
def sweep_moments(splitter: Splitter, start: int, stop: int) -> None:
    """For totals without components."""
    order, left = splitter.sorter.order, splitter.left
    weight, residual, rows = left.weight, left.residual, left.rows
    for position in range(start, stop - 1):
        added = moments_of(splitter, order[position] & SAMPLE_MASK)
        weight, residual, rows = weight + added[0], residual + added[1], rows + added[2]
        if cut_follows(order, position) & spread_may_win(splitter, residual * residual, weight):
            left.weight, left.residual, left.rows = weight, residual, rows
            offer_left(splitter, THRESHOLD, order[position] >> SAMPLE_BITS)


@kernel
def sweep_components(splitter: Splitter, start: int, stop: int) -> None:
    """For classes. Keeps Σ factor (left - weight mean)² as three sums: width costs nothing."""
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
    weight, rows = left.weight, left.rows
    for position in range(start, stop - 1):
        sample = order[position] & SAMPLE_MASK
        weight += samples.moments[4 * sample + WEIGHT]
        rows += samples.moments[4 * sample + ROWS]
        for place in range(sample * n_outputs, (sample + 1) * n_outputs):
            component, amount = samples.component[place], samples.amount[place]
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
            added = load(sums, first, 8) + where(
                is_output, load(amounts, sample * n_outputs + first, 8), 0.0
            )
            store(sums, first, added)
            deviation = added - load(means, first, 8) * weight
            squares += load(factors, first, 8) * deviation * deviation
        if cut_follows(order, position) & spread_may_win(
            splitter, total(squares) * _ROUNDING, weight
        ):
            left.weight, left.rows = weight, rows
            offer_left(splitter, THRESHOLD, order[position] >> SAMPLE_BITS)


@kernel
def sweep_every_cut(splitter: Splitter, start: int, stop: int) -> None:
    """For a criterion that the spread does not bound."""
    order = splitter.sorter.order
    for position in range(start, stop - 1):
        move_sample(splitter, order[position] & SAMPLE_MASK, 1.0)
        if cut_follows(order, position):
            offer_left(splitter, THRESHOLD, order[position] >> SAMPLE_BITS)


@inline
def sweep(splitter: Splitter, start: int, stop: int) -> None:
    """The sweep that suits the node."""
    if splitter.totals.n_components:
        splitter.cut_methods.sweep_components(splitter, start, stop)
    else:
        splitter.cut_methods.sweep_moments(splitter, start, stop)


@inline
def sort_and_sweep(splitter: Splitter, low: int, high: int) -> None:
    """Offer all cuts, from the lowest on."""
    sort_samples(splitter, low, high)
    clear_left(splitter)
    sweep(splitter, 0, splitter.samples.count)
