"""Extremely randomised trees: each feature offers one split, drawn at random."""

import math

from treeforge.kernels.jit import inline, kernel
from treeforge.kernels.memory import F64s
from treeforge.kernels.scalars import pick
from treeforge.kernels.search.state import (
    NO_KEY,
    RESIDUAL,
    ROWS,
    WEIGHT,
    Search,
    draw_below,
    draw_fraction,
    offer,
)
from treeforge.kernels.search.subsets import search_placed_levels
from treeforge.kernels.search.tally import admissible_gain, clear_tally, move_item
from treeforge.kernels.trees import THRESHOLD
from treeforge.kernels.vectors import lane, load, splat

_FEW_ITEMS = 16  # looking up each of so few values beats a binary search


@inline
def _last_key_within(search: Search, values: F64s, threshold: float, low: int, high: int) -> int:
    if search.items.count <= _FEW_ITEMS:
        for item in range(search.items.count):
            key = search.items.key[item]
            low = pick((values[key] <= threshold) & (key > low) & (key < high), key, low)
        return low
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
    sums = other_sums = splat(0.0, 4)  # two, so that each add need not wait for the last
    for item in range(items.count):
        sums, other_sums = (
            other_sums,
            sums + load(moments, 4 * item, 4) * pick(keys[item] <= cut, 1.0, 0.0),
        )
    sums += other_sums
    search.left_weight, search.left_residual = lane(sums, WEIGHT), lane(sums, RESIDUAL)
    search.left_rows = lane(sums, ROWS)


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
    offer(search, admissible_gain(search), THRESHOLD, cut, search.left_weight)
    if search.best.attempt == search.attempt:
        search.best.threshold = threshold


@kernel
def search_drawn_levels(search: Search, low: int, high: int) -> None:
    """Offer one drawn level against the rest or, with `groups_levels`, a drawn group of levels."""
    if search.missing_branch == 0:
        return
    n_levels = search.list_levels(search, low, high)
    for level in range(n_levels):
        search.key_table[level] = draw_below(search, 2) if search.groups_levels else 1
    chosen = draw_below(search, n_levels)
    other = (chosen + 1 + draw_below(search, n_levels - 1)) % n_levels
    search.key_table[chosen], search.key_table[other] = 0, 1
    search_placed_levels(search, n_levels, 1)
