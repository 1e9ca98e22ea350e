"""Try each cut between sorted items. This works for every criterion; the other searches are faster.

Each sweep offers the cuts within `search.order[start:stop]`, given a tally of all that lies before.
The spread, which is cheap to keep up to date, rules out most cuts before their gain is worked out.
"""

from treeforge._jit.compile import inline, kernel
from treeforge._jit.simd import load, splat, total
from treeforge.kernels.search.state import ITEM_BITS, ITEM_MASK, RESIDUAL, ROWS, WEIGHT, Search
from treeforge.kernels.search.summaries import BITS_PER_NAT
from treeforge.kernels.search.tally import (
    move_item,
    offer_tally,
    right_weight,
    spread_may_win,
    x_log_x,
)
from treeforge.kernels.trees import THRESHOLD

_ROUNDING = 1 + 2.0**-36
_DRIFT = 1e-9  # of a running sum of x log x, as a share of its size


@inline
def _may_win(search: Search, position: int, squares: float, left_weight: float) -> bool:
    """Whether a cut follows `position` whose spread does not rule it out."""
    is_cut = search.order[position] >> ITEM_BITS != search.order[position + 1] >> ITEM_BITS
    return is_cut & spread_may_win(search, squares, left_weight)


@kernel
def sweep_moments(search: Search, start: int, stop: int) -> None:
    """For a summary without channels."""
    order, moments = search.order, search.items.moments
    weight, residual, rows = search.left_weight, search.left_residual, search.left_rows
    for position in range(start, stop - 1):
        at = 4 * (order[position] & ITEM_MASK)
        weight, residual = weight + moments[at + WEIGHT], residual + moments[at + RESIDUAL]
        rows += moments[at + ROWS]
        if _may_win(search, position, residual * residual, weight):
            search.left_weight, search.left_residual, search.left_rows = weight, residual, rows
            offer_tally(search, THRESHOLD, order[position] >> ITEM_BITS)


@kernel
def sweep_channels(search: Search, start: int, stop: int) -> None:
    """Keeps Σ factor (left - weight mean)² as three sums, so that width costs nothing."""
    items, summary, n_outputs = search.items, search.summary, search.targets.n_outputs
    left, means, factors = search.left_channels, summary.channel_mean, summary.channel_factor
    left_left = left_mean = mean_mean = splat(0.0, 8)
    for channel in range(0, summary.n_channels, 8):
        amounts, mean = load(left, channel, 8), load(means, channel, 8)
        left_left += load(factors, channel, 8) * amounts * amounts
        left_mean += load(factors, channel, 8) * amounts * mean
        mean_mean += load(factors, channel, 8) * mean * mean
    squares, products, mean_squares = total(left_left), total(left_mean), total(mean_mean)
    order, weight, rows = search.order, search.left_weight, search.left_rows
    for position in range(start, stop - 1):
        item = order[position] & ITEM_MASK
        weight += items.moments[4 * item + WEIGHT]
        rows += items.moments[4 * item + ROWS]
        for place in range(item * n_outputs, (item + 1) * n_outputs):
            channel, amount = items.channel[place], items.amount[place]
            squares += factors[channel] * amount * (2 * left[channel] + amount)
            products += factors[channel] * amount * means[channel]
            left[channel] += amount
        deviations = squares * _ROUNDING - weight * (2 * products - weight * mean_squares)
        if _may_win(search, position, deviations, weight):
            search.left_weight, search.left_rows = weight, rows
            offer_tally(search, THRESHOLD, order[position] >> ITEM_BITS)


@inline
def _class_term(search: Search, channel: int) -> float:
    table, left = search.targets.x_log_x, search.left_channels[channel]
    return x_log_x(table, left) + x_log_x(table, search.summary.channel_total[channel] - left)


@kernel
def sweep_many_classes(search: Search, start: int, stop: int) -> None:
    """For entropy, which the spread bounds loosely among many classes: keeps its sum up to date."""
    items, summary = search.items, search.summary
    order, table = search.order, search.targets.x_log_x
    n_outputs, terms = search.targets.n_outputs, 0.0
    for channel in range(summary.n_channels):
        terms += _class_term(search, channel)
    slack = _DRIFT * (abs(x_log_x(table, summary.weight)) + summary.weight + summary.cost)
    for position in range(start, stop - 1):
        item = order[position] & ITEM_MASK
        for place in range(item * n_outputs, (item + 1) * n_outputs):
            terms -= _class_term(search, items.channel[place])
        move_item(search, item, 1.0)
        for place in range(item * n_outputs, (item + 1) * n_outputs):
            terms += _class_term(search, items.channel[place])
        if order[position] >> ITEM_BITS != order[position + 1] >> ITEM_BITS:
            sides = x_log_x(table, search.left_weight) + x_log_x(table, right_weight(search))
            if summary.cost - (sides - terms / n_outputs) * BITS_PER_NAT + slack > search.bar:
                offer_tally(search, THRESHOLD, order[position] >> ITEM_BITS)


@kernel
def sweep_every_cut(search: Search, start: int, stop: int) -> None:
    """For a criterion that the spread does not bound."""
    order = search.order
    for position in range(start, stop - 1):
        move_item(search, order[position] & ITEM_MASK, 1.0)
        if order[position] >> ITEM_BITS != order[position + 1] >> ITEM_BITS:
            offer_tally(search, THRESHOLD, order[position] >> ITEM_BITS)


@inline
def sweep(search: Search, start: int, stop: int) -> None:
    """The sweep that suits the node."""
    if search.summary.n_channels:
        search.sweep_channels(search, start, stop)
    else:
        search.sweep_moments(search, start, stop)
