"""Extremely randomised trees: each feature offers one split, drawn at random."""

import math

import numpy as np

from treeforge._jit.compile import inline, kernel
from treeforge._jit.memory import F64s
from treeforge._jit.scalars import pick
from treeforge._jit.simd import (
    gather,
    lane_numbers,
    largest,
    load,
    load_groups,
    maximum,
    splat,
    total,
    where,
)
from treeforge.kernels.search.state import (
    NO_KEY,
    Search,
    draw_below,
    draw_fraction,
    offer,
)
from treeforge.kernels.search.subsets import search_placed_levels
from treeforge.kernels.search.tally import admissible_gain, clear_tally, move_item, spread_may_win
from treeforge.kernels.trees import THRESHOLD

_FEW_ITEMS = 256  # looking up each of so few values beats a binary search


@inline
def _last_key_within(search: Search, values: F64s, threshold: float, low: int, high: int) -> int:
    if search.items.count <= _FEW_ITEMS:
        keys, count, last = search.items.key, search.items.count, splat(np.uint32(low), 8)
        for first in range(0, count, 8):
            key = load(keys, first, 8)
            key = where((lane_numbers(np.uint32, 8) < count - first) & (key < high), key, low)
            last = where(gather(values, key, np.float64) <= threshold, maximum(key, last), last)
        return largest(last)
    while high - low > 1:
        middle = (low + high) >> 1
        is_within = values[middle] <= threshold
        low, high = pick(is_within, middle, low), pick(is_within, high, middle)
    return low


@inline
def _tally_up_to(search: Search, cut: int) -> None:
    items = search.items
    keys, moments = items.key, items.moments
    clear_tally(search)
    if search.is_median or search.summary.n_channels:
        order, count = search.order, 0
        for item in range(items.count):
            order[count] = item
            count += keys[item] <= cut
        for position in range(count):
            move_item(search, order[position], 1.0)
        return
    weights = residuals = rows = splat(0.0, 8)
    for first in range(0, items.count, 8):
        is_left = (load(keys, first, 8) <= cut) & (lane_numbers(np.uint32, 8) < items.count - first)
        weight, residual, _, row = load_groups(moments, 4 * first, 4)
        weights += where(is_left, weight, 0.0)
        residuals += where(is_left, residual, 0.0)
        rows += where(is_left, row, 0.0)
    search.left_weight, search.left_residual = total(weights), total(residuals)
    search.left_rows = total(rows)


@kernel
def search_drawn_cut(search: Search, low: int, high: int) -> None:
    """Offer a threshold drawn evenly between the node's lowest and highest value."""
    if search.gap_key != NO_KEY:
        low, high = low + (low == search.gap_key), high - (high == search.gap_key)
    values = search.columns.values[search.columns.value_start[search.feature] :]
    fraction = draw_fraction(search)
    threshold = (1 - fraction) * values[low] + fraction * values[high]
    if values[low] <= threshold < values[high]:
        cut = _last_key_within(search, values, threshold, low, high)
    else:  # infinities, neighbouring floats, or one value and gaps
        cut, threshold = low + draw_below(search, high - low), math.nan
    _tally_up_to(search, cut)
    is_bounded = not search.is_median and search.summary.n_channels == 0
    if is_bounded and not spread_may_win(
        search, search.left_residual * search.left_residual, search.left_weight
    ):
        return
    offer(search, admissible_gain(search), THRESHOLD, cut, search.left_weight)
    if search.best.attempt == search.attempt:
        search.best.threshold = threshold


@kernel
def search_drawn_levels(search: Search, low: int, high: int) -> None:
    """Offer one drawn level against the rest or, with `groups_levels`, a drawn group of levels."""
    if search.missing_branch == 0:
        return
    n_levels = search.list_levels(search, low, high)
    share = search.group_share or 0.5 * search.groups_levels
    for level in range(n_levels):
        search.key_table[level] = draw_fraction(search) >= share if share else 1
    chosen = draw_below(search, n_levels)
    other = (chosen + 1 + draw_below(search, n_levels - 1)) % n_levels
    search.key_table[chosen], search.key_table[other] = 0, 1
    search_placed_levels(search, n_levels, 1, 0.0)
